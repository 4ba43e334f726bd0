"""`df=`: Student's t about the moderated variance, against quadrature and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import shrinkwise as sw
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.student.noise import NOISE_FREEDOM
from shrinkwise.estimates.units import Units

GRID = np.linspace(-40, 40, 8_001)


def t_units(y, freedom):
    """With a scale of 1."""
    freedom = np.broadcast_to(np.asarray(freedom, float), y.shape)
    se = np.sqrt(freedom / np.maximum(freedom - 2, freedom / 3))
    return Units.of(y, se, statistics={NOISE_FREEDOM: freedom})


def replicated(rng, truth, replicates=3):
    """Means and standard errors, with true variances worth four degrees of freedom."""
    spread = np.sqrt(4 / rng.chisquare(4, truth.shape))
    rows = rng.normal(truth, spread, (replicates, *truth.shape))
    return {"estimate": rows.mean(axis=0), "se": stats.sem(rows), "df": replicates - 1}


@pytest.mark.parametrize("freedom", [1.5, 3, 6, 25, 120])
@pytest.mark.parametrize("outcomes", [1, 2])
def test_the_posterior_matches_quadrature(freedom, outcomes):
    values = np.array([0.0, 0.7, -2, 4, 6])
    y = np.column_stack([values, values[::-1]])[:, :outcomes].copy()
    shares, sds = np.array([0.8, 0.2]), np.array([0.3, 3])
    cov = sds[:, None, None] ** 2 * np.eye(outcomes)
    prior = GaussianMixture(np.zeros((1, outcomes)), 0.0, shares, np.zeros((2, outcomes)), cov)
    posterior = prior.posterior(t_units(y, freedom), np.eye(outcomes))

    joint = stats.norm.pdf(GRID, 0, sds[:, None, None, None])
    joint = joint * stats.t.pdf(y.T[:, :, None] - GRID, freedom)
    density = np.trapezoid(joint, GRID)
    weight = shares[:, None] * density.prod(axis=1)
    means = np.trapezoid(joint * GRID, GRID) / density
    assert_allclose(posterior.loglik, np.log(weight.sum(axis=0)), atol=0.05)
    expected = (weight[:, None] * means).sum(axis=0) / weight.sum(axis=0)
    assert_allclose(posterior.expectation, expected, atol=0.05)


def test_ml_maximises_the_t_likelihood(rng):
    data = replicated(rng, rng.normal(1, 0.6, 400))
    fit = sw.means(**data, method="ml")
    variances = fit.model.likelihood.variances[0]
    freedom = variances.freedom + 2
    scale = np.sqrt((variances.freedom * variances.scale + 2 * data["se"] ** 2) / freedom)
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)

    def deviance(point):
        truth = point[0] + point[1] * nodes[:, None]
        return -np.log(weights @ stats.t.pdf(data["estimate"], freedom, truth, scale)).sum()

    best = optimize.minimize(deviance, [1, 0.6]).x
    assert_allclose([fit.prior.coef[0], np.sqrt(fit.prior.cov[0, 0])], best, atol=0.006)


@pytest.mark.parametrize("freedom", [100, 10_000])
def test_many_degrees_of_freedom_give_the_normal_answer(rng, freedom):
    se = rng.lognormal(0, 0.5, 200)
    y = rng.normal(rng.normal(size=200), se)
    student, normal = (sw.means(estimate=y, se=se, df=df, method="reml") for df in (freedom, None))
    assert_allclose([student.estimate, student.upper], [normal.estimate, normal.upper], atol=0.1)


@pytest.mark.parametrize("method", ["auto", "reml", "sure", "james-stein", "npmle"])
def test_intervals_cover_and_the_risk_is_right(rng, method):
    truth = rng.normal(0, 0.6, 1_000)
    data = replicated(rng, truth)
    fit = sw.means(**data, method=method)
    assert np.mean((fit.lower <= truth) & (truth <= fit.upper)) > 0.93
    errors = [np.mean((each - truth) ** 2) for each in (fit.estimate, data["estimate"])]
    assert fit.risk.relative == pytest.approx(errors[0] / errors[1], abs=0.1)


@pytest.mark.parametrize("method", ["auto", "reml", "sure"])
def test_large_effects_are_not_taken_for_noise(rng, method):
    truth = np.r_[np.full(6, 10.0), rng.normal(0, 0.7, 294)]
    fit = sw.means(**replicated(rng, truth), method=method)
    assert np.median(fit.estimate[:6]) > 8


def test_a_standard_error_of_zero_is_an_ordinary_value(rng):
    data = replicated(rng, rng.normal(size=50))
    data["se"][0] = 0
    assert sw.means(**data).sd[0] > 0.1
