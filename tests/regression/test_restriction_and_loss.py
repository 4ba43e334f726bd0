"""The estimators under any restriction Rβ = r, and under a loss that is not quadratic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw
from shrinkwise.regression.estimators import lasso
from shrinkwise.regression.estimators.restriction import LinearRestriction
from shrinkwise.regression.estimators.smoothing import variances
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.inference.risk import LocalTheory

FORMULA = "y ~ x1 + x2 + x3 + x4 + x5"
# x1 + x2 = 0.5, x3 = 2 x4, and the intercept + x5 = 1
MATRIX = np.array([[0, 1, 1, 0, 0, 0], [0, 0, 0, 1, -2, 0], [1, 0, 0, 0, 0, 1.0]])
VALUES = np.array([0.5, 0, 1])


def restricted(fit, matrix, values):
    base = fit._fitted
    restriction = LinearRestriction.of(base.working, np.array(matrix), np.array(values))
    return FittedRegression(base.rows, base.loss, base.options, restriction)


@pytest.mark.parametrize("test", ["F", "robust"])
def test_a_restricted_fit_equals_the_closed_form(data, test):
    fit = sw.regress(FORMULA, data, estimator="positive", test=test, weights="w")
    ours = restricted(fit, MATRIX, VALUES)

    root = np.sqrt(data.w.to_numpy())
    x, y = np.c_[np.ones(len(data)), data.loc[:, "x1":"x5"]] * root[:, None], data.y * root
    inverse, df = np.linalg.inv(x.T @ x), len(y) - 6
    full = inverse @ x.T @ y
    gap, residuals = MATRIX @ full - VALUES, (y - x @ full).to_numpy()
    sub = full - inverse @ MATRIX.T @ np.linalg.solve(MATRIX @ inverse @ MATRIX.T, gap)
    covariance, constant = inverse * (residuals @ residuals) / df, df / (df + 2)
    if test == "robust":
        scores = x @ inverse * (residuals / (1 - ((x @ inverse) * x).sum(axis=1)))[:, None]
        covariance, constant = scores.T @ scores, 1
    statistic = gap @ np.linalg.solve(MATRIX @ covariance @ MATRIX.T, gap)

    assert_allclose(ours.working.in_design(ours.line.sub), sub, rtol=1e-10)
    assert ours.line.statistic == pytest.approx(statistic, rel=1e-10)
    shrunk = sub + (1 - constant / statistic) * (full - sub)
    assert_allclose(ours.working.in_design(ours.coefficients), shrunk, rtol=1e-10)


@pytest.mark.parametrize("estimator", ["positive", "blend"])
def test_dropping_terms_is_the_special_case(data, estimator):
    fit = sw.regress(f"{FORMULA} + s(t, k=5)", data, sub="~ x1 + x2", estimator=estimator)
    general = restricted(fit, np.eye(10)[3:6], np.zeros(3))
    assert_allclose(general.working.in_design(general.coefficients), fit.coef, atol=1e-10)
    theory = LocalTheory.of(general.whole, general.line)
    assert_allclose(theory.prediction_risk(), fit.risk_curve(), rtol=1e-9)


def test_repeated_equations_count_once_and_contradictions_are_refused(data):
    fit, twice = sw.regress(FORMULA, data, estimator="sub"), np.vstack([MATRIX, 2 * MATRIX[0]])
    assert restricted(fit, twice, [*VALUES, 1]).line.rule.restrictions == 3
    with pytest.raises(sw.ShrinkwiseError, match="contradict"):
        restricted(fit, twice, [*VALUES, 2])


def test_a_fold_that_lacks_a_level_meets_the_restriction_but_cannot_test_it(data):
    data.loc[0, "g"] = "once"
    matrix, values = [[0, 0, 0, 1, -1], [0, 1, 0, 0, 0]], [0, 1]  # "once" is as "c", and x1 = 1
    ours = restricted(sw.regress("y ~ x1 + g", data, estimator="sub"), matrix, values)
    lines = [ours.fitter.line(ours.fitter.selector, 0, frozenset([fold])) for fold in range(10)]
    assert sorted(line.rule.restrictions for line in lines) == [1] + [2] * 9
    for line in lines:
        assert_allclose(matrix @ ours.working.in_design(line.sub), values, atol=1e-10)


def test_a_lasso_path_that_does_not_end_is_reported(data, monkeypatch):
    monkeypatch.setattr(lasso, "_STEPS_PER_COLUMN", 0)
    with pytest.raises(sw.ShrinkwiseError, match="path did not end"):
        sw.regress(FORMULA, data, estimator="lasso")


def test_smoothness_that_does_not_settle_is_reported(data, monkeypatch):
    monkeypatch.setattr(variances, "_MOST_STEPS", 1)
    with pytest.warns(sw.ShrinkwiseWarning, match="did not settle"):
        sw.regress("y ~ s(t) + s(u)", data, estimator="full")
