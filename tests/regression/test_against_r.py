"""Agreement with R on generated data: lm, sandwich, leaps, glmnet and mgcv."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw

SPLINE = "s(t, knots=[3, 5, 7])"
FORMULA = f"y ~ x1 + x2 + g + poly(x3, 2) + scale(x4) + log(u) + {SPLINE} + x1:g"
LINEAR = "y ~ " + " + ".join(f"x{number}" for number in range(1, 9))


@pytest.mark.parametrize(("name", "weights"), [("plain", None), ("weighted", "w")])
def test_least_squares(data, from_r, name, weights):
    fit = sw.regress(FORMULA, data, estimator="full", weights=weights)
    assert_allclose(fit.coef, from_r[name]["coef"], rtol=1e-9)
    assert_allclose(fit.fitted, from_r[name]["fitted"], rtol=1e-9)
    assert_allclose(fit.residuals, data.y - fit.fitted, atol=1e-12)
    assert fit.loglik == pytest.approx(from_r[name]["loglik"], rel=1e-11)


@pytest.mark.parametrize(("name", "weights"), [("plain", None), ("weighted", "w")])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("hc3", {}),
        ("classical", {"se": "classical"}),
        ("clustered", {"cluster": "firm", "se": "cr1"}),
    ],
)
def test_standard_errors(data, from_r, name, weights, kind, options):
    table = sw.regress(FORMULA, data, estimator="full", weights=weights, **options).table()
    assert_allclose(table.full_se, from_r[name][kind], rtol=1e-9)


def test_prediction_intervals(data, from_r):
    fit = sw.regress(FORMULA, data, estimator="full")
    assert_allclose(fit.predict(data[:5], interval=True), from_r["interval"], rtol=1e-9)


def test_a_plain_splines_nonlinearity_is_the_f_test(data, from_r):
    curve = sw.regress(FORMULA, data, estimator="full").curves()[SPLINE]
    assert curve.p_value == pytest.approx(from_r["nonlinearity"], rel=1e-6, abs=0)
    assert curve.edf == 6


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_best_subsets(data, from_r, criterion):
    fit = sw.regress(LINEAR, data, estimator="sub", select=criterion)
    assert fit.sub_terms == from_r[criterion]


def test_weighted_lasso(data, from_r):
    for penalty, expected in zip([0.2, 0.03], from_r["lasso"], strict=True):
        fit = sw.regress(LINEAR, data, estimator="lasso", penalty=penalty, weights="w")
        assert_allclose(fit.coef, expected, atol=1e-9)


def test_two_p_splines_by_reml(data, from_r):
    formula = "y ~ x1 + x2 + s(t, bs='ps', k=12) + s(u, bs='ps', k=8)"
    fit, expected = sw.regress(formula, data, estimator="full", se="classical"), from_r["additive"]
    assert_allclose(fit.fitted, expected["fitted"], atol=1e-4)
    assert_allclose([curve.edf for curve in fit.curves().values()], expected["edf"], atol=1e-3)
    assert_allclose(np.array(fit.table().full_se[["x1", "x2"]]), expected["se"], rtol=1e-4)
