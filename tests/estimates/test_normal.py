"""The normal prior against dense formulas, closed forms, metafor and many random starts."""

import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import shrinkwise as sw
from shrinkwise.core.blocks import InMemory
from shrinkwise.estimates import sampling
from shrinkwise.estimates.fitting.crossfit import Scores
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.priors.tuning.criteria import Ml, Reml, Sure
from shrinkwise.estimates.priors.tuning.moments import MomentCriterion
from shrinkwise.estimates.priors.tuning.sums import NormalPriors
from tests.estimates import dense

TUNINGS = {each.name: each for each in (Ml, Reml, Sure, MomentCriterion)}
METHODS = ["sure", "reml", "ml", "moments"]
METAFOR = json.loads((Path(__file__).parent / "fixtures" / "metafor.json").read_text())


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_one_outcome_agrees_with_metafor(method):
    data, expected = pd.DataFrame(METAFOR["one"]), METAFOR["univariate"][method]
    fit = sw.means(data, estimate="y", var="v", covariates="~ x", method=method)
    assert_allclose(fit.prior.coef, expected["coef"], atol=1e-7)
    assert_allclose(fit.prior.cov, [[expected["variance"]]], atol=1e-7)
    assert_allclose(fit.estimate, expected["blup"], atol=1e-7)
    # Ours also carries the doubt about the prior variance.
    assert 1 < np.mean(fit.sd / expected["blup_se"]) < 1.2


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_a_long_table_with_gaps_agrees_with_metafor(method):
    data, expected = pd.DataFrame(METAFOR["two"]), METAFOR["bivariate"][method]
    fit = sw.means(
        data, estimate="y", var="v", id="unit", outcome="outcome", corr=0.4, method=method
    )
    assert_allclose(fit.prior.coef, [expected["coef"]], atol=1e-5)
    assert_allclose(fit.prior.cov, expected["cov"], atol=1e-5)
    assert_allclose(fit.estimate, expected["blup"], atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("d", [1, 2, 5])
def test_centre_and_estimates_match_dense_formulas(rng, method, d):
    _, y, cov = dense.simulate(rng, 70, d, missing=0.2, spread=0.3)
    fit = sw.means(estimate=y, cov=cov, method=method)
    centre = dense.criterion(method, y, cov, fit.prior.cov, dense.scaled_loss(y, cov))[1]
    assert_allclose(fit.prior.coef.ravel(), centre, atol=1e-7)
    assert_allclose(fit.estimate, dense.posterior(y, cov, fit.prior.cov, centre)[0], atol=1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rank", [0, 1, 2])
def test_the_optimiser_does_as_well_as_random_starts(method, rank):
    rng = np.random.default_rng(rank)
    _, y, cov = dense.simulate(rng, 16, 2, missing=0.1, rank=rank, spread=0.3)
    loss = dense.scaled_loss(y, cov)

    def value(entries):
        root = np.array([[entries[0], 0], entries[1:]])
        return dense.criterion(method, y, cov, root @ root.T, loss)[0]

    best = min(minimize(value, start).fun for start in rng.normal(size=(50, 3)))
    ours = sw.means(estimate=y, cov=cov, method=method).prior.cov
    assert dense.criterion(method, y, cov, ours, loss)[0] <= best + 1e-8


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("toward", ["fitted", "mean", 0.5])
def test_gradients_match_finite_differences(rng, method, toward):
    _, y, cov = dense.simulate(rng, 45, 3, missing=0.2)
    loss, size = np.eye(3) + 0.3, rng.uniform(1, 9, 45)
    fit = sw.means(estimate=y, cov=cov, method="reml", toward=toward, loss=loss, follow=size)
    training = fit._blend.training
    criterion = Normal(TUNINGS[method], follows=2).criterion(training, training.source, 45)
    prior, change = np.eye(3) + 0.4, rng.normal(size=(3, 3))
    change, step = change + change.T, 1e-6
    covs = np.array([prior, prior + step * change, prior - step * change, prior, prior])
    slopes = 0.3 + step * np.array([0, 0, 0, 1, -1])
    values, in_cov, in_slope = criterion(NormalPriors(np.zeros(5, int), covs, slopes))
    assert (values[1] - values[2]) / (2 * step) == pytest.approx((in_cov[0] * change).sum(), 1e-5)
    if method in ("ml", "reml"):
        assert (values[3] - values[4]) / (2 * step) == pytest.approx(in_slope[0], 1e-5)


def test_sure_at_a_fixed_prior_is_unbiased_for_the_loss(rng):
    """With a wrong prior, a mixture, a full loss and missing outcomes."""
    truth, y, cov = dense.simulate(rng, 200_000, 2, missing=0.2, spread=0.2)
    units = sw.means(estimate=y, cov=cov, method="ml")._blend.training.source.whole
    shifts, covs = np.array([[0.0, 1], [2, 0]]), np.array([np.eye(2) / 4, np.eye(2) + 0.5])
    prior = GaussianMixture(np.zeros((1, 2)), 0.0, np.array([0.3, 0.7]), shifts, covs)
    loss = np.array([[1, 0.4], [0.4, 2]])
    scores = Scores.of([prior], units, loss)
    error = np.where(np.isnan(y), 0, scores.mean[0] - truth)
    gaps = scores.sure(units, loss, np.ones((1, 1))) - (error @ loss * error).sum(axis=1)
    assert abs(gaps.mean()) < 3 * gaps.std() / np.sqrt(len(gaps)) < 0.05


def test_posterior_variances_match_dense_formulas(rng):
    _, y, cov = dense.simulate(rng, 40, 4, missing=0.3)
    fit = sw.means(estimate=y, cov=cov, method="ml")
    posterior = fit.model.ensemble.priors[0].posterior(fit._blend.training.source.whole)
    expected = dense.posterior(y, cov, fit.prior.cov, fit.prior.coef[0])[1]
    assert_allclose(posterior.variance.T, np.diagonal(expected, axis1=1, axis2=2), atol=1e-9)


@pytest.mark.parametrize("excess", [1e-5, 1e-3, 0.05, -0.2])
@pytest.mark.parametrize("n", [12, 50_000])
def test_equal_errors_give_the_closed_form_even_for_a_tiny_variance(rng, excess, n):
    y = rng.normal(size=n)
    y *= np.sqrt(1 + excess) / y.std()
    variance = sw.means(estimate=y, se=1, method="ml").prior.cov[0, 0]
    assert variance == pytest.approx(max(excess, 0), abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_polishing_a_pilot_reaches_the_optimum_of_all_units(rng, method):
    _, y, cov = dense.simulate(rng, 60_000, 2, missing=0.1, spread=0.3)
    data = {"x": rng.normal(size=len(y))}
    fit = sw.means(data, estimate=y, cov=cov, covariates="~ x", method=method)
    training = fit._blend.training
    assert len(training.pilot) < training.census.used
    criterion = Normal(TUNINGS[method]).criterion(training, InMemory(training.source.whole), len(y))
    priors = NormalPriors(np.zeros(1, int), fit.prior.cov[None], np.zeros(1))
    assert np.abs(criterion(priors)[1]).max() < 1e-6
    assert_allclose(fit.model.ensemble.priors[0].coef, criterion.centre(priors)[0], atol=1e-7)


@pytest.mark.parametrize(("toward", "fitted"), [(2.0, 0), ("fitted", 1)])
def test_james_stein_is_the_textbook_formula(rng, toward, fitted):
    se = rng.uniform(0.5, 2, 15)
    y = rng.normal(2, 1.5 * se)
    centre = np.average(y, weights=se**-2) if fitted else toward
    kept = 1 - (15 - fitted - 2) / np.sum((y - centre) ** 2 / se**2)
    fit = sw.means(estimate=y, se=se, method="james-stein", toward=toward)
    assert_allclose(fit.estimate, centre + max(kept, 0) * (y - centre), atol=1e-8)


def test_a_diagonal_prior_with_independent_errors_is_the_separate_fits(rng):
    y, se = rng.normal(0, 2, (60, 3)), rng.uniform(0.5, 2, (60, 3))
    joint = sw.means(estimate=y, se=se, corr=0, method="reml", prior_cov="diagonal")
    apart = [sw.means(estimate=y[:, j], se=se[:, j], method="reml").estimate for j in range(3)]
    assert_allclose(joint.estimate.T, apart, atol=1e-7)


def test_sixty_four_outcomes_with_equal_noise_give_the_closed_form(rng):
    y = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 64)) + rng.normal(size=(300, 64))
    variances, axes = np.linalg.eigh(np.cov(y.T, bias=True))
    fit = sw.means(estimate=y, se=1, corr=0, method="ml")
    assert_allclose(fit.prior.cov, axes * np.maximum(variances - 1, 0) @ axes.T, atol=1e-4)


def test_a_search_that_is_cut_short_says_so(rng, monkeypatch):
    monkeypatch.setattr("shrinkwise.core.optimise._NEWTON_STEPS", 1)
    _, y, cov = dense.simulate(rng, 30, 2)
    with pytest.warns(sw.ShrinkwiseWarning, match="did not converge"):
        sw.means(estimate=y, cov=cov, method="reml")


def test_a_sure_with_no_minimum_says_so():
    rng = np.random.default_rng([0, 2, 8])
    _, y, cov = dense.simulate(rng, 8, 2, rank=rng.integers(0, 3), spread=1)
    with pytest.warns(sw.ShrinkwiseWarning, match="centre moves far from the data"):
        sw.means(estimate=y, cov=cov, method="sure")


@pytest.mark.parametrize("method", ["reml", "sure"])
def test_a_pilot_that_misses_a_level_and_an_outlier_does_not_mislead(rng, method):
    n = 300_000
    se, rare = np.sort(np.exp(rng.normal(0, 0.4, n))), np.isin(np.arange(n), [1, 2, 3])
    y = rng.normal(0, np.hypot(0.3, se)) + 9 * rare + 400 * (np.arange(n) == 5)
    fit = sw.means({"g": rare * 1.0}, estimate=y, se=se, covariates="~ g", method=method)
    training = fit._blend.training
    assert np.ptp(training.pilot.x) == 0
    criterion = Normal(TUNINGS[method]).criterion(training, training.source, n)
    priors = NormalPriors(np.zeros(1, int), fit.prior.cov[None], np.zeros(1))
    assert np.abs(criterion(priors)[1]).max() < 1e-6
    assert_allclose(fit.model.ensemble.priors[0].coef, criterion.centre(priors)[0], atol=1e-7)


@pytest.mark.parametrize("method", ["reml", "sure"])
def test_a_named_method_estimates_many_units_without_sorting_them(rng, monkeypatch, method):
    order = Mock(wraps=sampling.canonical_order)
    monkeypatch.setattr(sampling, "canonical_order", order)
    y = rng.normal(0, 2, 200_000)
    assert_allclose(sw.means(estimate=y, se=1, method=method).estimate, 0.75 * y, atol=0.05)
    order.assert_not_called()
