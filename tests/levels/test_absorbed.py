"""Absorbed factors against the same factors as columns of the design."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import shrinkwise as sw

TERMS, DUMMIES = "y ~ x1 + x2 + g", " + C(firm) + C(year)"
BOTH = ["firm", "year"]


@pytest.mark.parametrize("estimator", ["full", "sub", "stein", "positive", "pretest"])
def test_steins_estimators_are_those_with_dummies(panel, estimator):
    options = {"estimator": estimator, "weights": "w"}
    fit = sw.regress(TERMS, panel, absorb=BOTH, sub="~ x1", **options)
    wide = sw.regress(TERMS + DUMMIES, panel, sub="~ x1" + DUMMIES, **options)
    assert_allclose(fit.coef, wide.coef[fit.coef.index], atol=1e-8)
    assert_allclose(fit.fitted, wide.fitted, atol=1e-5)
    assert_allclose(fit.residuals, wide.residuals, atol=1e-5)
    assert (fit.statistic, fit.p_value, fit.loglik) == pytest.approx(
        (wide.statistic, wide.p_value, wide.loglik)
    )
    assert fit.rows_used == len(panel)


def test_a_spline_is_smoothed_as_with_dummies(panel):
    data = panel.assign(y=panel.y + np.sin(2 * panel.x2))
    fit = sw.regress("y ~ x1 + s(x2)", data, absorb=BOTH, estimator="full")
    wide = sw.regress("y ~ x1 + s(x2)" + DUMMIES, data, estimator="full")
    assert fit.curves()["s(x2)"].edf == pytest.approx(wide.curves()["s(x2)"].edf, rel=1e-3)
    assert_allclose(fit.fitted, wide.fitted, atol=1e-3)


def test_the_lasso_is_that_of_the_demeaned_columns(panel):
    columns = panel[["y", "x1", "x2", "w"]]
    demeaned = columns - columns.groupby(panel.firm).transform("mean")
    options = {"estimator": "lasso", "penalty": 0.1}
    fit = sw.regress("y ~ x1 + x2 + w", panel, absorb="firm", **options)
    assert_allclose(fit.coef, sw.regress("y ~ .", demeaned, **options).coef[1:], atol=1e-9)
    assert fit.coef["w"] == 0


def test_one_factors_effects_are_its_dummies_coefficients(panel):
    fit = sw.regress("y ~ x1 + x2", panel, absorb="firm", estimator="full")
    wide = sw.regress("y ~ 0 + C(firm) + x1 + x2", panel, estimator="full", se="classical")
    expected, effects = wide.table().filter(like="firm", axis=0), fit.effects()
    assert_allclose(effects.estimate, expected.full)
    assert_allclose(effects.se, expected.full_se, rtol=0.01)
    assert effects.rows.to_dict() == panel.firm.value_counts().to_dict()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 25), min_size=1, max_size=3), st.integers(0, 10**6))
def test_terms_and_effects_add_up_to_least_squares(sizes, seed):
    """Sparse enough for singletons, and for sets of levels that nothing links."""
    rng = np.random.default_rng(seed)
    codes = {f"f{at}": rng.integers(0, size, 90) for at, size in enumerate(sizes)}
    data = pd.DataFrame({"y": rng.normal(size=90), "x": rng.normal(size=90), **codes})
    fit = sw.regress("y ~ x", data, absorb=list(codes), estimator="full")
    matrix = np.column_stack([data.x, *(np.eye(25)[own] for own in codes.values())])
    assert_allclose(fit.fitted, matrix @ np.linalg.lstsq(matrix, data.y)[0], atol=1e-5)
    effects = sum(fit.effects(name).estimate[own].to_numpy() for name, own in codes.items())
    assert_allclose(fit.coef["x"] * data.x + effects, fit.fitted, atol=1e-9)
    assert_allclose(fit.predict(data), fit.fitted, atol=1e-9)


@pytest.mark.parametrize("estimator", ["full", "blend"])
def test_what_the_factors_explain_is_left_out_and_named(panel, estimator):
    data = panel.assign(age=panel.year - panel["size"], x3=panel.x1 + panel.year)
    fit = sw.regress("y ~ x1 + size + age + x3 + C(region)", data, absorb=BOTH, estimator=estimator)
    assert list(fit.coef.index) == ["x1"]
    assert {"size", "age", "x3"} < set(fit.aliased)
    assert "or the absorbed factors" in str(fit.summary())
    alone = sw.regress("y ~ x1", data, absorb=BOTH, estimator=estimator)
    assert fit.coef["x1"] == pytest.approx(alone.coef["x1"])


def test_a_factor_within_another_adds_nothing(panel):
    fit = sw.regress(TERMS, panel, absorb=["region", "firm"], estimator="full")
    assert_allclose(fit.fitted, sw.regress(TERMS, panel, absorb="firm", estimator="full").fitted)


def test_cr2_is_that_with_dummies(panel):
    options = {"estimator": "full", "cluster": "region", "se": "cr2"}
    table = sw.regress("y ~ x1 + x2", panel, absorb="firm", **options).table()
    assert_allclose(
        table, sw.regress("y ~ x1 + x2 + C(firm)", panel, **options).table().loc[table.index]
    )


def test_driscoll_kraay_errors_are_those_with_dummies(panel):
    options = {"estimator": "full", "time": "year", "lags": 1}
    data = panel[panel.groupby("firm").y.transform("size") > 1]
    table = sw.regress("y ~ x1 + x2", data, absorb=BOTH, **options).table()
    wide = sw.regress("y ~ x1 + x2" + DUMMIES, data, **options).table()
    assert_allclose(table.full_se, wide.full_se[table.index], rtol=0.005)


def test_what_one_cluster_decides_has_no_standard_error(panel):
    data = panel.assign(treated=(panel.region == 3) & (panel.year > 4))
    fit = sw.regress("y ~ x1 + treated", data, absorb="firm", cluster="region", estimator="full")
    assert fit.table().full_se.isna().tolist() == [False, True]


def test_two_way_errors_are_never_negative_variances():
    rng, checked = np.random.default_rng(0), 0
    for _ in range(15):
        data = pd.DataFrame(rng.normal(size=(64, 5)), columns=["y", *"pqrs"])
        data = data.assign(a=np.arange(64) % 4, b=np.arange(64) // 16)
        fit = sw.regress("y ~ .", data, cluster=["a", "b"], estimator="full")
        assert (fit.table().full_se > 0).all()
        checked += abs(np.linalg.eigvalsh(fit.vcov)).min() < 1e-12
    assert checked  # some had to be repaired


def test_cross_validation_is_honest_with_two_rows_in_a_level():
    """Each demeaned row mirrors the other, so folds of single rows would reward fitting noise."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 41)), columns=["y", *(f"x{at}" for at in range(40))])
    data = data.assign(pair=np.arange(400) // 2)
    errors = sw.regress("y ~ .", data, absorb="pair").compare(["full", "lasso"]).cv_error
    noise = data.groupby("pair").y.var().mean()
    assert errors["lasso"] == pytest.approx(noise, rel=0.04)
    assert errors["full"] == pytest.approx(noise * (1 + 40 / 139), rel=0.12)


def test_many_more_levels_than_a_design_could_hold():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"county": np.arange(8_788) % 2_197, "x": rng.normal(size=8_788)})
    data["y"] = 2 * data.x + rng.normal(size=2_197)[data.county] + rng.normal(size=8_788)
    with pytest.raises(sw.ShrinkwiseError, match=r"\(1\|g\).*absorb="):
        sw.regress("y ~ x + C(county)", data)
    assert sw.regress("y ~ x", data, absorb="county").coef["x"] == pytest.approx(2, abs=0.04)
