"""Counts that are all, or nearly all, at one end."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinkwise as sw


def exact_upper(events, trials):
    """Clopper and Pearson's, for all the trials together."""
    return stats.beta.isf(0.025, events + 1, trials - events)


def assert_near_the_exact_limit(upper, trials):
    assert (upper > 0.6 * exact_upper(0, trials)).all()
    assert (upper < 1.6 * exact_upper(0, trials)).all()


@pytest.mark.parametrize("units", [2, 3, 50, 2_000, 70_000])
def test_with_no_successes_the_limits_are_near_the_pooled_ones(units):
    fit = sw.rates(successes=np.zeros(units), trials=np.full(units, 20))
    assert_allclose(fit.estimate, 0.5 / (20 * units + 1), rtol=0.15)
    assert_near_the_exact_limit(fit.upper, 20 * units)
    assert (fit.lower < 1e-3 * fit.upper).all()


@pytest.mark.parametrize(
    "options",
    [
        {"method": "reml"},
        {"method": "james-stein", "interval": "robust"},
        {"method": "npmle", "covariates": "~ g"},
        {"covariates": "~ t"},
        {"toward": "mean"},
    ],
)
def test_so_they_are_with_any_options(rng, options):
    data = pd.DataFrame({"x": 0, "n": rng.integers(5, 50, 60), "t": rng.random(60)})
    fit = sw.rates(data.assign(g=list("abc") * 20), successes="x", trials="n", **options)
    assert_near_the_exact_limit(np.median(fit.upper), data.n.sum())
    assert "exact binomial" in fit.summary()


def test_all_successes_mirror_none():
    none, every = (sw.rates(successes=np.full(5, x), trials=np.full(5, 20)) for x in (0, 20))
    assert_allclose(1 - every.estimate, none.estimate, rtol=0.02)
    assert_allclose(1 - every.lower, none.upper, rtol=0.05)


@pytest.mark.parametrize("method", ["auto", "ml"])
def test_one_category_may_be_empty(rng, method):
    counts = np.column_stack([np.zeros(30), rng.binomial(40, 0.4, 30)])
    fit = sw.rates(successes=counts, trials=np.full(30, 40), method=method)
    assert_near_the_exact_limit(fit.upper[:, 0], 1_200)
    assert_allclose(fit.estimate[:, 1], 0.4, atol=0.1)


@pytest.mark.parametrize("events", [1, 3, 6])
def test_a_few_events_have_limits_that_hold_the_pooled_ones(events):
    fit = sw.rates(successes=np.where(np.arange(200) < events, 1, 0), trials=np.full(200, 20))
    assert_allclose(fit.estimate.mean(), (events + 0.5) / 4_000, rtol=0.1)
    assert (fit.lower < stats.beta.ppf(0.025, events + 0.5, 4_000)).all()
    assert (fit.upper > 0.75 * exact_upper(events, 4_000)).all()
    assert (fit.upper < 5 * exact_upper(events, 4_000)).all()


def test_one_unit_may_have_all_the_events():
    fit = sw.rates(successes=np.r_[9, np.zeros(99)], trials=np.full(100, 20))
    assert fit.lower[0] < 9 / 20 < fit.upper[0]
    assert fit.estimate[1:].max() < 0.002
