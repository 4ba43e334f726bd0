"""s(.), s(.)^2, surfaces and curves by level: what they find, and what they cost."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import shrinkwise as sw
from shrinkwise.regression.estimators.smoothing.spectrum import each_alone
from shrinkwise.regression.estimators.smoothing.variances import VarianceProblem

pytestmark = pytest.mark.filterwarnings("ignore::shrinkwise.ShrinkwiseWarning")


def inputs(count, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.uniform(-2, 2, size=(count, 4)), columns=list("abcd"))
    return rows.assign(g=rng.choice(["p", "q", "r"], count)), rng


def additive(rows):
    return np.sin(2 * rows.a) + rows.b


def with_pair(rows):
    return additive(rows) + rows.b * rows.c


def observed(mean, count=400, seed=0):
    rows, rng = inputs(count, seed)
    return rows.assign(y=mean(rows) + rng.normal(0, 0.5, count))


def excess_error(fit, mean):
    """In noise variances."""
    new, _ = inputs(2000, seed=99)
    return np.mean((fit.predict(new) - mean(new)) ** 2) / 0.25


def hint(fit):
    return " ".join(note for note in fit.summary().notes if "s(.)" in note)


@pytest.fixture(scope="module")
def paired():
    rows = observed(with_pair)
    return rows, sw.regress("y ~ s(.)^2", rows)


def test_each_column_is_found_absent_straight_or_curved():
    fit = sw.regress("y ~ s(.)", observed(additive))
    expected = {"a": "curved", "b": "straight", "c": "absent", "d": "absent"}
    assert fit.shapes()["shape"].to_dict() == fit.summary().values["shapes"] == expected
    assert fit.summary().facts["Absent"] == "c, d"
    assert excess_error(fit, additive) < 0.06
    assert fit.coef["b"] == pytest.approx(1, abs=0.07)
    curve = fit.curves()["s(a)"].table
    assert np.std(curve.estimate - np.sin(2 * curve.x)) < 0.1


def test_only_the_true_pair_is_claimed(paired):
    _, fit = paired
    assert fit.summary().values["pairs"] == ["s(b, c)"]
    assert fit.shapes()["shape"].tolist() == ["curved", "straight", "only in pairs", "absent"]
    assert list(fit.curves()) == ["s(a)", "s(b)", "s(c)", "s(d)", "s(b, c)"]
    assert excess_error(fit, with_pair) < 0.1
    grid = fit.curves()["s(b, c)"].table
    assert np.std(grid.estimate - grid.x - grid.x * grid.x2) < 0.12


def test_a_pair_with_no_main_effects_is_found_among_too_many(rng):
    rows = pd.DataFrame(rng.normal(size=(300, 14))).add_prefix("x")
    rows["y"] = rows.iloc[:, :10].sum(axis=1) + rows.x12 * rows.x13 + rng.normal(0, 0.5, 300)
    summary = sw.regress("y ~ s(.)^2", rows, estimator="full").summary()
    assert summary.facts["Pairs"] == "s(x12, x13), of 44 tried"


def test_trying_curves_costs_little_when_there_are_none():
    def line(rows):
        return rows.a + 0.5 * rows.b

    errors = np.zeros(2)
    for seed in range(5):
        rows = observed(line, 150, seed)
        fits = [sw.regress(formula, rows) for formula in ("y ~ .", "y ~ s(.)^2")]
        errors += [1 + excess_error(fit, line) for fit in fits]
    assert errors[1] < 1.02 * errors[0]


def test_the_straight_candidate_is_the_blend_of_the_plain_formula():
    rows = observed(additive)
    fitted = sw.regress("y ~ s(.)", rows)._fitted
    straight = fitted.estimator.tune(fitted.fitter)[-1][0].fit(fitted.fitter, frozenset())
    expected = sw.regress("y ~ .", rows).coef
    assert_allclose(fitted.working.in_design(straight)[: len(expected)], expected, atol=1e-9)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_yes_no_and_counts_find_their_curves(family):
    rows, rng = inputs(700, seed=1)
    odds = np.exp(1.5 * additive(rows) if family == "binomial" else additive(rows) / 2)
    rows["y"] = rng.binomial(1, odds / (1 + odds)) if family == "binomial" else rng.poisson(odds)
    shapes = sw.regress("y ~ s(.)", rows, family=family).shapes()["shape"]
    assert shapes.tolist() == ["curved", "straight", "absent", "absent"]
    assert "bend in a." in hint(sw.regress("y ~ .", rows, family=family, estimator="full"))


def test_a_surface():
    def hill(rows):
        return 3 * np.exp(-((rows.a - 0.5) ** 2) - (rows.b - rows.a / 2) ** 2)

    rows = observed(hill, 600)
    fit = sw.regress("y ~ s(a, b)", rows)
    assert excess_error(fit, hill) < 0.12
    assert_allclose(sw.regress("y ~ s(b, a)", rows).fitted, fit.fitted, atol=1e-3)
    grid = fit.curves()["s(a, b)"].table.rename(columns={"x": "a", "x2": "b"})
    assert (hill(grid) - hill(rows).mean()).between(grid.lower, grid.upper).mean() > 0.9


def test_a_curve_for_each_level():
    def by_level(rows):
        return np.select(
            [rows.g == "p", rows.g == "q"], [np.sin(2 * rows.a), 3 - rows.a**2], rows.a
        )

    rows = observed(by_level, 600)
    fit = sw.regress("y ~ s(a, by=g)", rows)
    assert excess_error(fit, by_level) < 0.08
    grid = fit.curves()["s(a, by=g)"].table.rename(columns={"x": "a", "level": "g"})
    assert_allclose(grid.estimate + fit.fitted.mean(), fit.predict(grid), atol=1e-8)
    coded = rows.assign(g=rows.g.map({"p": 30, "q": 10, "r": 20}))
    assert_allclose(sw.regress("y ~ g + s(a, by=g)", coded).fitted, fit.fitted, atol=0.02)
    new = fit.predict_table(pd.DataFrame({"a": [0.0], "g": ["new"]}))
    assert new.status.tolist() == ["unseen level"]
    assert np.isfinite(new.y_predicted).all()


def test_a_map_of_covariates():
    places, rng = inputs(400, seed=2)
    truth = 2 * np.cos(places.a * places.b) + rng.normal(0, 0.2, 400)
    places = places.assign(y=truth + rng.normal(size=400), se=1.0)
    fits = [
        sw.means(places, estimate="y", se="se", covariates=terms, method="reml")
        for terms in ("~ s(a, b)", "~ s(a) + s(b)")
    ]
    with_map, without = (np.mean((fit.table().y_shrunk - truth) ** 2) for fit in fits)
    assert with_map < 0.6 * without
    assert "s(a, b)[" not in str(fits[0].summary())


def test_pieces_stay_out_of_the_table(paired):
    _, fit = paired
    assert fit.table().index.tolist() == ["Intercept", *"abcd", "g[T.q]", "g[T.r]"]
    assert "s(a)[1]" in fit.coef
    assert "s(a)[1]" not in str(fit.summary())


def test_a_plain_formula_is_told_of_a_clear_curve_only():
    assert "bend in a. Write s(a)" in hint(sw.regress("y ~ .", observed(additive)))
    assert not hint(sw.regress("y ~ . + s(a)", observed(additive)))
    for seed in range(10):
        assert not hint(sw.regress("y ~ .", observed(lambda rows: rows.b, seed=seed), sub="~ b"))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e300, 1e300), min_size=4, max_size=4))
def test_no_new_row_gets_a_wild_prediction(paired, values):
    rows, fit = paired
    new = pd.DataFrame([values], columns=list("abcd")).assign(g="p")
    assert abs(fit.predict(new)[0] - rows.y.mean()) < 1.5 * np.ptp(rows.y)


def test_a_trend_goes_on_past_the_data_and_a_far_row_is_marked():
    fit = sw.regress("y ~ s(.)", observed(additive))
    table = fit.predict_table(pd.DataFrame({"a": 0, "b": [0, 3, 1e9], "c": 0, "d": 0, "g": "p"}))
    assert_allclose(table.y_predicted, [0, 3, 6], atol=0.4)
    assert table.status.tolist() == ["ok", "ok", "extrapolated"]


def test_a_far_row_in_training_does_not_hide_a_curve():
    rows = observed(additive)
    rows.loc[0, ["a", "y"]] = -5.0, 4.0
    assert sw.regress("y ~ s(.)", rows, estimator="full").shapes().loc["a", "shape"] == "curved"


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows[::-1],
        pl.from_pandas,
        lambda rows: dd.from_pandas(rows, npartitions=3),
        lambda rows: rows[["g", "d", "c", "b", "a", "y"]],
    ],
    ids=["row order", "polars", "Dask", "column order"],
)
def test_the_form_of_the_table_changes_nothing(paired, change):
    rows, fit = paired
    assert_allclose(sw.regress("y ~ s(.)^2", change(rows)).predict(rows), fit.fitted, atol=1e-5)


def test_units_change_nothing(paired):
    rows, fit = paired
    other = rows.assign(a=1e6 * rows.a + 1e9, b=-1e-9 * rows.b)
    assert_allclose(sw.regress("y ~ s(.)^2", other).fitted, fit.fitted, atol=0.02)


def test_gaps_constants_and_more_columns_than_rows(rng):
    rows = observed(additive).assign(same=1.0, flag=rng.integers(0, 2, 400))
    rows.loc[::9, "a"] = np.nan
    fit = sw.regress("y ~ s(.)^2", rows, missing="impute", estimator="full")
    assert np.isfinite(fit.predict(rows)).all()
    assert fit.shapes()["shape"][["a", "same"]].tolist() == ["curved", "absent"]
    wide = pd.DataFrame(rng.normal(size=(40, 45))).add_prefix("x")
    wide["y"] = 3 * wide.x0**2 + 3 * wide.x1 + rng.normal(size=40)
    assert sw.regress("y ~ s(.)", wide, folds=3).shapes()["shape"][:2].tolist() == [
        "curved",
        "straight",
    ]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("s(.) - c - g", "a b d s(a) s(b) s(d)"),
        ("s(. - c - g)", "a b d s(a) s(b) s(d)"),
        ("s(.) - s(a) - c - d", "a b g s(b)"),
        ("s(.) + s(a,k=9) - c - d", "b g s(a,k=9) s(b)"),
        ("(s(.) - c - d - g)^2", "a b s(a) s(b) s(a,b)"),
        ("s(a,by=g) + . - c - d", "g s(a,by=g) b"),
    ],
)
def test_terms(terms, expected):
    fit = sw.regress(f"y ~ {terms}", observed(additive, 60), estimator="full")
    assert [label.replace(" ", "") for label in fit.model.design.labels] == expected.split()


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(.) * g", "cannot be multiplied out"),
        ("s(.)^3", "cannot be multiplied out"),
        ("s(., k=5)", "takes no options"),
        ("s(a, g)", r"'g' holds text.*s\(a, by=g\)"),
        ("s(a, by=b)", r"the limit is 100.*s\(a, b\)"),
        ("s(a, a)", "same column twice"),
        ("s(a, b, c)", "too many columns"),
        ("s(a, by='g')", "no quotes"),
        ("s(a, b, bs='ps')", "k= alone"),
        ("s(y, a)", "both sides"),
    ],
)
def test_mistakes(terms, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.regress(f"y ~ {terms}", observed(additive, 120))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_variances_minimise_the_dense_likelihood(seed):
    rng = np.random.default_rng(seed)
    columns, loadings = (
        rng.normal(size=(40, 9)),
        np.repeat(np.eye(3), 3, axis=1) + np.c_[[0, 0, 0.1]],
    )
    y, prices = columns[:, :4] @ rng.normal(size=4) + rng.normal(size=40), np.array([0, 1.0, 0])
    both = np.column_stack([columns, y])
    problem = VarianceProblem(both.T @ both, loadings, prices, df=40)

    def deviance(logs):
        covariance = np.eye(40) + columns * problem.variances(logs) @ columns.T
        misfit = 40 * np.log(y @ np.linalg.solve(covariance, y))
        return misfit + np.linalg.slogdet(covariance)[1] + prices @ logs

    best = minimize(deviance, np.full(3, 3.0), bounds=[(0, 20)] * 3)
    assert deviance(problem.solve()) < best.fun + 1e-3


def test_each_run_of_columns_has_the_others_taken_out(rng):
    values, penalties = rng.normal(size=(30, 8)), rng.uniform(size=7)
    gram, own, others = values.T @ values, [2, 3, 4, 7], [0, 1, 5, 6]
    rest = gram[np.ix_(others, others)] + np.diag(penalties[others])
    cross = gram[np.ix_(others, own)]
    expected = gram[np.ix_(own, own)] - cross.T @ np.linalg.solve(rest, cross)
    assert_allclose(each_alone(gram, [2, 3, 2], penalties)[1], expected)


def test_several_splines_escape_a_skewed_columns_local_minimum():
    rng = np.random.default_rng(2)
    (a, b), skewed = rng.uniform(size=(2, 150)), rng.lognormal(0, 2.5, 150)
    copy, mean = a + 0.02 * rng.normal(size=150), np.sin(30 * a) + b**2 + np.log1p(skewed)
    rows = {"a": a, "b": b, "skewed": skewed, "copy": copy, "y": mean + rng.normal(size=150)}
    fit = sw.regress("y ~ s(a) + s(b) + s(skewed) + s(copy)", rows, estimator="full")
    assert np.std(fit.fitted - mean) < 0.8  # at the nearer minimum it is 0.96
