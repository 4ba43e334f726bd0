"""The default, the mixtures, honest risk and intervals, by simulation against exact Bayes rules."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import shrinkwise as sw
from benchmarks.scenarios import SCENARIOS
from shrinkwise.core.simplex import simplex_weights
from shrinkwise.estimates.likelihoods.arcsine import ArcsineScale
from shrinkwise.estimates.likelihoods.exact.beta_scale import BetaScale
from shrinkwise.estimates.likelihoods.scale import NormalScale
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.priors.proportions import best_proportions

SEEDS = st.integers(0, 2**32 - 1)


def fits(name, n, repeats, d=1, joint=True, **options):
    rng, scenario = np.random.default_rng([n, d]), SCENARIOS[name]
    for _ in range(repeats):
        data = scenario.draw(rng, n, d, joint)
        yield data, data.fit(scenario.follows, **options)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_default_is_near_the_bayes_rule_and_covers(name):
    data, fit = next(fits(name, 2_000, 1))
    excess = np.mean((fit.estimate - data.truth) ** 2 - (data.bayes - data.truth) ** 2)
    assert excess < 0.02 * data.variance.mean()
    assert np.mean((fit.lower <= data.truth) & (data.truth <= fit.upper)) > 0.92
    assert np.mean(fit.upper - fit.lower) < 3.92 * np.sqrt(data.variance).mean()


@pytest.mark.parametrize(
    ("name", "d", "joint"),
    [
        ("sparse", 20, True),
        ("sparse", 12, False),
        ("two clusters", 5, True),
        ("three clusters", 2, False),
    ],
)
def test_several_outcomes_are_near_the_bayes_rule(name, d, joint):
    data, fit = next(fits(name, 800, 1, d, joint))
    assert np.mean((fit.estimate - data.bayes) ** 2) < 0.04 * data.variance.mean()
    assert np.mean((fit.lower <= data.truth) & (data.truth <= fit.upper)) > 0.93


@pytest.mark.parametrize("method", ["auto", "scale-mixture", "npmle"])
def test_mixtures_take_covariates_follow_and_missing_outcomes(rng, method):
    n = 600
    x, size = rng.normal(size=n), rng.integers(5, 200, n)
    truth = (2 * x + 0.5 * np.log(size) + 2 * rng.choice([-1, 0, 0, 0, 0, 1], n))[:, None] * [1, -1]
    y = truth + rng.normal(0, 0.5, (n, 2))
    gaps = (np.arange(n) % 4 == 0)[:, None] & [False, True]
    fit = sw.means(
        {"x": x},
        estimate=np.where(gaps, np.nan, y),
        se=0.5,
        corr=0,
        covariates="~ x",
        follow=size,
        method=method,
    )
    assert_allclose(fit.prior.coef[1], [2, -2], atol=0.15)
    assert np.mean((fit.estimate - truth)[gaps] ** 2) < 0.25


@pytest.mark.parametrize(
    "method", ["auto", "reml", "ml", "sure", "moments", "james-stein", "npmle"]
)
def test_intervals_cover_with_ten_units(method):
    covered = [
        np.mean((fit.lower <= data.truth) & (data.truth <= fit.upper))
        for data, fit in fits("normal", 10, 150, method=method)
    ]
    assert np.mean(covered) > 0.93


@pytest.mark.parametrize("name", ["equal errors", "sparse"])
@pytest.mark.parametrize("method", ["auto", "sure"])
def test_the_reported_risk_matches_the_true_one(name, method):
    gaps, errors = np.transpose(
        [
            (
                fit.risk.shrunk - np.mean((fit.estimate - data.truth) ** 2) / data.variance.mean(),
                fit.risk.se,
            )
            for data, fit in fits(name, 200, 50, method=method)
        ]
    )
    assert abs(gaps.mean()) < 3 * gaps.std() / np.sqrt(50) + 0.01
    assert 0.7 < errors.mean() / gaps.std() < 1.6


def test_the_risk_of_more_units_than_the_sample_uses_them_all():
    data, fit = next(fits("sparse", 150_000, 1))
    true = np.mean((fit.estimate - data.truth) ** 2) / data.variance.mean()
    assert abs(fit.risk.shrunk - true) < 3 * fit.risk.se < 0.015
    assert fit.risk.removed == pytest.approx(1 - fit.risk.shrunk)


def test_compare_shows_each_family_and_the_blend():
    table = next(fits("two clusters", 400, 1))[1].compare()
    assert table.relative["npmle"] < 0.6 < table.relative["reml"] < table.relative["raw"] == 1
    assert table.weight["npmle"] > 0.9
    assert table.weight.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sparse", "heavy tails"),
        ("two clusters", "clusters"),
        ("small is worse", "Precision predicts"),
    ],
)
def test_the_summary_says_what_was_found(name, words):
    assert words in " ".join(next(fits(name, 500, 1))[1].summary().notes)
    assert not next(fits("normal", 500, 1))[1].summary().notes


@pytest.mark.parametrize("name", ["sparse", "two clusters", "normal"])
def test_robust_intervals_cover_whatever_the_shape(name):
    data, fit = next(fits(name, 20_000, 1, method="reml", interval="robust"))
    assert np.mean((fit.lower <= data.truth) & (data.truth <= fit.upper)) > 0.945
    assert_allclose(fit.upper - fit.estimate, fit.estimate - fit.lower)


@pytest.mark.parametrize(("m2", "kappa"), [(0.5, 3), (4, 1.5), (4, 1e3), (25, 5)])
def test_cva_agrees_with_a_linear_programme(m2, kappa):
    chi, bias = sw.cva(m2, kappa), np.linspace(0, 40, 8_001)
    miss = stats.norm.cdf(-chi - bias) + stats.norm.cdf(bias - chi)
    worst = optimize.linprog(-miss, [bias**4], [kappa * m2**2], [bias**0, bias**2], [1, m2])
    assert -worst.fun == pytest.approx(0.05, abs=2e-6)


def test_fay_herriot_mse_matches_simulation(rng):
    se, errors, estimates = np.linspace(0.5, 1.5, 30), [], []
    for _ in range(400):
        truth = rng.normal(size=30)
        fit = sw.means(estimate=rng.normal(truth, se), se=se, method="reml")
        errors.append((fit.estimate - truth) ** 2)
        estimates.append(fit.mse)
    assert np.mean(estimates) == pytest.approx(np.mean(errors), rel=0.05)


@given(SEEDS)
def test_mixture_proportions_satisfy_their_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    y, weight = rng.standard_t(2, 80), rng.exponential(size=80)
    density = stats.norm.logpdf(y, np.linspace(y.min(), y.max(), 40)[:, None])
    shares, likelihood = best_proportions(density, weight).shares, np.exp(density)
    assert (likelihood @ (weight / (shares @ likelihood))).max() < weight.sum() * (1 + 1e-7)
    assert shares.min() >= 0


@given(SEEDS, st.integers(1, 9))
def test_simplex_weights_satisfy_their_optimality_conditions(seed, count):
    rng = np.random.default_rng(seed)
    factor, linear = rng.normal(size=(count, 4)), rng.normal(size=count)
    weights = simplex_weights(factor @ factor.T, linear)
    gradient = factor @ factor.T @ weights + linear
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert gradient.min() > gradient @ weights - 1e-8


@given(SEEDS, st.integers(1, 70))
def test_interval_limits_are_the_mixtures_quantiles(seed, count):
    rng = np.random.default_rng(seed)
    weight, shape = rng.dirichlet(np.full(count, 0.3), 5).T[:, None], (count, 1, 5)
    mean, sd = rng.normal(0, 3, shape), np.exp(rng.normal(0, 2, shape))
    a, b = np.exp(rng.normal(0.5, 1, shape)), np.exp(rng.normal(4, 1, shape))
    for scale, law in [(NormalScale, stats.norm(mean, sd)), (BetaScale, stats.beta(a, b))]:
        limits = scale().interval(Posterior(weight, law.mean(), law.var()), 0.025)
        shares = [(weight * law.cdf(limit)).sum(axis=0) for limit in limits]
        assert_allclose(np.subtract(shares, [[[0.025]], [[0.975]]]), 0, atol=1e-4)


def test_arcsine_moments_match_quadrature():
    law, shape = stats.norm(0.3, 0.2), np.ones((1, 1, 1))
    rate = ArcsineScale().reported(Posterior(shape, 0.3 * shape, 0.04 * shape))
    mean = law.expect(lambda angle: np.sin(angle) ** 2)
    assert rate.mean.item() == pytest.approx(mean)
    assert rate.var.item() == pytest.approx(
        law.expect(lambda angle: (np.sin(angle) ** 2 - mean) ** 2)
    )


def test_intervals_allow_for_a_trend_that_few_units_cannot_prove():
    pairs = fits("larger tests, smaller effects", 30, 40)
    inside = [(fit.lower <= data.truth) & (data.truth <= fit.upper) for data, fit in pairs]
    assert np.mean(inside) > 0.915
