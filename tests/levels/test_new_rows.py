"""Predictions for known and new levels, from a fit and from its saved model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw
from shrinkwise.results.saved.file import checksum

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = {
    "shrunk": ("y ~ x + (1|a) + (1|b)", None),
    "nested": ("y ~ x + (1|top/a) + (1|b)", None),
    "absorbed": ("y ~ x", ["a", "b"]),
    "both": ("y ~ x + (1|a)", "b"),
}


def skewed_rows(rng, effects, first, last, count):
    a, b = rng.integers(first, last, count), rng.integers(0, 12, count)
    x = rng.normal(size=count) + a % 3
    y = x + effects[a] + 0.2 * b + rng.exponential(size=count)
    return pd.DataFrame({"y": y, "x": x, "a": a, "b": b, "top": a // 10})


@pytest.mark.filterwarnings("ignore:Levels unseen")
@pytest.mark.parametrize("name", MODELS)
def test_intervals_cover_known_and_new_levels(name):
    rng = np.random.default_rng(0)
    effects = 2 * rng.normal(size=4_000) + rng.normal(size=400).repeat(10)
    formula, absorb = MODELS[name]
    fit = sw.regress(formula, skewed_rows(rng, effects, 0, 600, 3_600), absorb=absorb)
    for first, last, widest in ((0, 600, 4.8), (600, 4_000, 10.5)):
        new = skewed_rows(rng, effects, first, last, 6_000)
        made = fit.predict(new, interval=True)
        assert 0.93 < new.y.between(made.lower, made.upper).mean() < 0.97
        assert (made.upper - made.lower).median() < widest


@pytest.mark.filterwarnings("ignore:Levels unseen")
@pytest.mark.parametrize(
    ("formula", "absorb"), [("y ~ 1", ["a", "b"]), ("y ~ (1|a) + (1|b)", None)]
)
def test_intervals_widen_for_a_new_pair_of_weakly_linked_levels(formula, absorb):
    rng = np.random.default_rng(2)
    workers, firms, usual = (
        rng.normal(size=2_000),
        rng.normal(size=500),
        rng.integers(0, 500, 2_000),
    )

    def rows(moving):
        a = rng.integers(0, 2_000, 8_000)
        b = np.where(rng.random(8_000) < moving, rng.integers(0, 500, 8_000), usual[a])
        return pd.DataFrame({"a": a, "b": b, "y": rng.normal(workers[a] + firms[b], 0.5)})

    fit = sw.regress(formula, rows(0.1), absorb=absorb)
    for moving in (0, 1):
        table = fit.predict_table(rows(moving)).query("status == 'ok'")
        assert 0.925 < table.y.between(table.y_lower, table.y_upper).mean() < 0.975


def test_classical_intervals_are_those_with_dummies(panel):
    options = {"estimator": "full", "se": "classical"}
    new = panel[panel.groupby("firm").y.transform("size") > 2].assign(x1=4.0)
    made = sw.regress("y ~ x1 + x2", panel, absorb="firm", **options).predict(new, interval=True)
    wide = sw.regress("y ~ x1 + x2 + C(firm)", panel, **options)
    assert_allclose(made, wide.predict(new, interval=True), atol=0.003)


def test_new_and_missing_labels_have_a_status(panel):
    fit = sw.regress("y ~ x1 + (1|region/firm)", panel, estimator="full")
    new = pd.DataFrame({"x1": 0.0, "region": [5, 5, 99, 5], "firm": ["5", "new", "new", None]})
    with pytest.warns(sw.ShrinkwiseWarning, match=r"'firm:region' at rows 1 \('new'\), 2"):
        table = fit.predict_table(new)
    assert table.status.tolist() == ["ok", "unseen level", "unseen level", "missing value"]
    region, firm = fit.effects("region").estimate[5], fit.effects("region:firm").estimate[5, 5]
    expected = fit.coef["Intercept"] + np.array([region + firm, region, 0, np.nan])
    assert_allclose(table.y_predicted, expected)
    assert (np.diff((table.y_upper - table.y_lower)[:3]) > 0).all()


def test_levels_that_no_rows_link_are_not_taken_as_known(panel):
    data = panel.assign(year=panel.year + 100 * (panel.firm % 2))
    fit = sw.regress("y ~ x1", data, absorb=["firm", "year"])
    assert "2 sets that no row links" in str(fit.summary())
    with pytest.warns(sw.ShrinkwiseWarning, match="no rows link, at row 1"):
        table = fit.predict_table({"x1": [0, 0], "firm": [5, 5], "year": [101, 1]})
    assert table.status.tolist() == ["ok", "unseen level"]


@pytest.mark.filterwarnings("ignore:Levels unseen")
def test_means_on_the_original_scale_allow_for_a_new_levels_spread():
    rng = np.random.default_rng(1)
    level = np.arange(6_000) % 1_500
    data = pd.DataFrame(
        {"g": level, "y": np.exp(rng.normal(size=1_500)[level] + rng.normal(0, 0.5, 6_000))}
    )
    fit = sw.regress("log(y) ~ (1|g)", data)
    assert fit.predict({"g": -1}, scale="original")[0] == pytest.approx(np.exp(0.625), rel=0.1)
    assert fit.predict(data, scale="original").mean() == pytest.approx(data.y.mean(), rel=0.05)


@pytest.mark.filterwarnings("ignore:Levels unseen")
def test_a_saved_model_predicts_as_its_fit(panel, tmp_path):
    data = panel.assign(firm="firm " + panel.firm.astype(str))
    fit = sw.regress(
        "y ~ x1 + g + (1|firm)", data[:500], absorb=["worker", "region:year"], weights="w"
    )
    fit.save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(model.predict_table(data), fit.predict_table(data))
    pd.testing.assert_frame_equal(
        model.effects("firm"), fit.effects("firm"), check_index_type=False
    )
    pd.testing.assert_series_equal(model.variances, fit.variances)


@pytest.mark.filterwarnings("ignore::shrinkwise.ShrinkwiseWarning")
@pytest.mark.parametrize("value", [None, "x", [], [1.0], -1, 1e9, {}], ids=repr)
def test_an_edited_model_predicts_or_is_refused(panel, tmp_path, value):
    path = tmp_path / "model.json"
    sw.regress("y ~ x1 + (1|region)", panel, absorb="year", estimator="full").save(path)
    text, refused = path.read_text(), 0
    for key in json.loads(text)["model"]["levels"]["factors"][0]:
        document = json.loads(text)
        document["model"]["levels"]["factors"][0][key] = value
        path.write_text(json.dumps(document | {"checksum": checksum(document["model"])}))
        try:
            assert np.isfinite(sw.load(path).predict(panel[:3], interval=True)).all(axis=None)
        except sw.ShrinkwiseError as error:
            assert "levels" in str(error)
            refused += 1
    assert refused >= 8


def test_a_saved_model_does_not_show_the_terms_of_a_lone_row(panel, tmp_path):
    sw.regress("y ~ x1", panel, absorb="worker").save(tmp_path / "model.json")
    (factor,) = json.loads((tmp_path / "model.json").read_text())["model"]["levels"]["factors"]
    assert np.array(factor["loadings"]).any(axis=1).tolist() == [
        rows > 2 for rows in factor["rows"]
    ]


@pytest.mark.filterwarnings("ignore:Levels unseen")
def test_a_model_of_format_2_predicts_as_when_it_was_saved(panel):
    made = sw.load(FIXTURES / "levels-2.json").predict(panel[-8:], interval=True)
    assert_allclose(made, json.loads((FIXTURES / "predictions-2.json").read_text()), rtol=1e-9)
