"""Exact zeros: false discovery rates by simulation, and one posterior behind every decision."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import shrinkwise as sw
from tests.estimates.test_student import replicated


def false_share(picked, truth):
    return np.sum(truth[picked] <= 0) / max(picked.sum(), 1)


def sparse(rng, units, zeros):
    return np.where(rng.random(units) < zeros, 0, np.abs(rng.normal(3, 1, units)))


@pytest.mark.parametrize(
    ("units", "zeros", "repeats"), [(5, 0.5, 60), (20, 0.8, 50), (20, 1, 30), (400, 0.5, 6)]
)
def test_the_rate_holds_at_every_size(rng, units, zeros, repeats):
    shares = []
    for _ in range(repeats):
        truth = sparse(rng, units, zeros)
        shares.append(
            false_share(sw.means(estimate=rng.normal(truth), se=1).select(fdr=0.1), truth)
        )
    assert np.mean(shares) <= 0.1 + 2 * stats.sem(shares)


def test_the_rate_holds_with_three_replicates(rng):
    shares = []
    for _ in range(3):
        truth = np.where(rng.random(2_000) < 0.1, rng.normal(0, 2, 2_000), 0)
        shares.append(false_share(sw.means(**replicated(rng, truth)).select(fdr=0.05), truth))
    assert np.mean(shares) < 0.09


def test_many_units_give_the_probabilities_of_the_true_prior(rng):
    y = rng.normal(np.where(rng.random(20_000) < 0.8, 0, rng.normal(0, 4, 20_000)))
    real = 0.2 * stats.norm.pdf(y, 0, 17**0.5)
    exact = real / (real + 0.8 * stats.norm.pdf(y)) * stats.norm.cdf(y * (16 / 17) ** 0.5)
    gap = np.abs(sw.means(estimate=y, se=1).prob_above(0) - exact)
    assert gap[exact > 0.5].mean() < 0.02
    assert gap.mean() < 0.1


@pytest.mark.parametrize("units", [24, 25, 99, 100])
def test_selection_is_the_plain_rule_on_the_probabilities(rng, units):
    fit = sw.means(estimate=rng.normal(sparse(rng, units, 0.8)), se=1)
    false = 1 - fit.prob_above(0)
    count = np.sum(np.cumsum(np.sort(false)) / np.arange(1, units + 1) <= 0.1)
    assert_array_equal(np.flatnonzero(fit.select(fdr=0.1)), np.sort(np.argsort(false)[:count]))


def test_probabilities_fall_as_the_threshold_rises(rng):
    fit = sw.means(estimate=rng.normal(sparse(rng, 40, 0.8)), se=1)
    above = np.array([fit.prob_above(each) for each in (-2, -0.1, -1e-9, 0, 1e-9, 0.1, 2)])
    assert (np.diff(above, axis=0) <= 1e-9).all()
    assert_allclose(above[3], above[4], atol=1e-6)


def test_a_trend_through_zero_is_not_taken_for_zeros(rng):
    data = pd.DataFrame({"x": rng.standard_t(3, 300)})
    truth = rng.normal(data.x, 0.3)
    fit = sw.means(data.assign(y=rng.normal(truth)), estimate="y", se=1, covariates="~ x")
    assert fit.select(fdr=0.1).sum() > 0.8 * np.sum(truth > 0)


def test_rates_need_a_threshold(rng):
    fit = sw.rates(successes=rng.binomial(200, rng.beta(4, 40, 50)), trials=200)
    with pytest.raises(sw.ShrinkwiseError, match="needs a threshold"):
        fit.select(fdr=0.1)
    assert 0 < fit.select(fdr=0.1, above=0.1).sum() < 25


@pytest.mark.parametrize("tail", [1, -1])
def test_the_rate_holds_on_skewed_rows(rng, tail):
    shares, found, group = [], 0, np.arange(300).repeat(8)
    for _ in range(8):
        truth = sparse(rng, 300, zeros=0.9)
        rows = {"g": group, "y": truth[group] + tail * (rng.exponential(2, len(group)) - 2)}
        picked = sw.groups(rows, value="y", by="g").select(fdr=0.1)
        shares.append(false_share(picked, truth))
        found += np.mean(picked[truth > 0]) / 8
    assert np.mean(shares) <= 0.1 + 2 * stats.sem(shares)
    assert found > 0.5
