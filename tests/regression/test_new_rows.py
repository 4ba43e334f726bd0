"""Predictions: their intervals, their scale, and rows unlike those of training."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw

pytestmark = pytest.mark.filterwarnings("ignore:Far beyond")

ERRORS = {
    "growing": lambda rng, rows: np.exp(0.6 * rows.x) * rng.normal(size=len(rows)),
    "skewed": lambda rng, rows: rng.exponential(size=len(rows)) - 1,
    "a missed bend": lambda rng, rows: rows.x**2 + rng.normal(0, 0.5, len(rows)),
    "by group": lambda rng, rows: np.where(rows.g == "a", 3, 1) * rng.normal(size=len(rows)),
}


def draw(rng, count):
    return pd.DataFrame({"x": rng.normal(size=count), "g": rng.choice(list("abcde"), count)})


@pytest.mark.parametrize("estimator", ["auto", "full"])
@pytest.mark.parametrize("errors", ERRORS)
def test_intervals_cover_throughout(rng, errors, estimator):
    rows = draw(rng, 12_000)
    rows["y"] = 3 * rows.x + ERRORS[errors](rng, rows)
    new = rows[2_000:]
    made = sw.regress("y ~ x + g", rows[:2_000], estimator=estimator).predict(new, interval=True)
    hits = new.y.between(made.lower, made.upper)
    assert 0.93 < hits.mean() < 0.985
    assert hits.groupby(pd.qcut(made.prediction, 5)).mean().min() > 0.88
    assert hits.groupby(new.g).mean().min() > 0.9
    assert max((new.y < made.lower).mean(), (new.y > made.upper).mean()) < 0.042


def test_classical_errors_give_intervals_of_normal_theory(rng):
    rows = draw(rng, 500)
    fit = sw.regress("y ~ x", rows.assign(y=rng.exponential(size=500)), se="classical")
    made = fit.predict(rows, interval=True)
    assert_allclose(made.upper - made.prediction, made.prediction - made.lower)


@pytest.mark.parametrize(
    ("response", "undo"),
    [
        ("log(y)", np.exp),
        ("np.log10(y + 2)", lambda z: 10**z - 2),
        ("log1p(y / 100)", lambda z: 100 * np.expm1(z)),
        ("sqrt(y)", lambda z: (z + 1) ** 2),
        ("I(y ** (1/3))", lambda z: (z + 1) ** 3),
        ("scale(log(y))", np.exp),
    ],
)
@pytest.mark.parametrize("errors", ["skewed", "by group"])
def test_the_original_scale_has_no_bias(rng, response, undo, errors):
    rows = draw(rng, 15_000)
    rows["y"] = undo(2 + 0.1 * rows.x + 0.15 * ERRORS[errors](rng, rows))
    fit = sw.regress(f"{response} ~ x + g", rows)
    made = fit.predict(rows, scale="original", interval=True)
    assert made.prediction.mean() == pytest.approx(rows.y.mean(), rel=0.03)
    assert_allclose(made.prediction.groupby(rows.g).mean(), rows.y.groupby(rows.g).mean(), 0.08)
    assert rows.y.between(made.lower, made.upper).mean() == pytest.approx(0.95, abs=0.01)
    assert_allclose(fit.predict_table(rows).y_predicted, made.prediction)


def test_normal_errors_give_the_lognormal_mean(rng, data):
    data = data.assign(u=np.exp(rng.normal(0.3 * data.x1, 0.5)))
    fit = sw.regress("log(u) ~ x1", data, estimator="full", se="classical")
    variance = (fit.residuals**2).sum() / (len(data) - 2)
    expected = np.exp(fit.fitted + variance / 2)
    assert_allclose(fit.predict(data, scale="original"), expected, rtol=1e-5)


def test_what_cannot_be_undone_is_refused(data):
    assert_allclose((fit := sw.regress("y ~ x1", data)).predict(data, scale="original"), fit.fitted)
    with pytest.raises(sw.ShrinkwiseError, match=r"cannot undo abs\(y\)"):
        sw.regress("log(abs(y)) ~ x1", data).predict(data, scale="original")


@pytest.mark.parametrize("terms", ["x1 + g", "x1 * g", "0 + g + x1", "C(g, 'c') + x1"])
def test_an_unseen_level_gets_the_average_effect(data, terms):
    fit = sw.regress(f"y ~ {terms} + C(firm > 9)", data)
    new = pd.DataFrame({"x1": 0.5, "firm": 1, "g": ["a", "b", "c", "z", "zz", None]})
    with pytest.warns(sw.ShrinkwiseWarning, match=r"'g' at rows 3 \('z'\), 4 \('zz'\)") as caught:
        table = fit.predict_table(new)
    assert len(caught) == 1
    assert table.status.tolist() == ["ok"] * 3 + ["unseen level"] * 2 + ["missing value"]
    shares = data.g.value_counts(normalize=True).sort_index().to_numpy()
    assert table.y_predicted[3] == pytest.approx(shares @ table.y_predicted[:3])
    widths = table.y_upper - table.y_lower
    assert widths[3] > shares @ widths[:3]


@pytest.mark.filterwarnings("ignore:Levels unseen")
def test_intervals_cover_new_levels(rng):
    level = np.repeat(range(400), 8)
    rows = pd.DataFrame({"g": level, "y": rng.normal(rng.normal(0, 3, 400)[level])})
    new, made = rows[480:], sw.regress("y ~ C(g)", rows[:480]).predict(rows[480:], interval=True)
    assert 0.89 < new.y.between(made.lower, made.upper).mean() < 0.99


@pytest.mark.parametrize("terms", ["x1", "poly(x1, 2)", "x1:g", "x2 + I(2 * x1)"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_far_row_is_flagged(data, terms, weights):
    fit = sw.regress(f"y ~ {terms}", data, weights=weights)
    assert (fit.predict_table(data).status == "ok").all()
    with pytest.warns(sw.ShrinkwiseWarning, match="Far beyond the range.*x1.*row"):
        table = fit.predict_table(data[:3].assign(x1=[0.0, 50, -50]))
    assert table.status.tolist() == ["ok", "extrapolated", "extrapolated"]


@pytest.mark.filterwarnings("ignore::shrinkwise.ShrinkwiseWarning")
def test_everything_is_saved(rng, tmp_path):
    rows = draw(rng, 900).assign(date=pd.date_range("2020-01-01", periods=900).strftime("%d/%m/%Y"))
    rows["y"] = np.exp(0.3 * (rows.x + ERRORS["growing"](rng, rows)))
    rows.loc[::7, "x"] = np.nan
    fit = sw.regress("log(y) ~ x + g + date", rows, missing="impute")
    fit.save(tmp_path / "model.json")
    new = pd.DataFrame({"x": [0, np.nan, 0, 99], "g": list("aaza"), "date": "01/02/2021"})
    table = sw.load(tmp_path / "model.json").predict_table(new)
    pd.testing.assert_frame_equal(table, fit.predict_table(new))
    assert table.status.tolist() == ["ok", "imputed", "unseen level", "extrapolated"]
    assert_allclose(fit.predict(new.assign(date="2021-02-01")), table["log(y)_predicted"])
