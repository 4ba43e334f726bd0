"""Calls that would mislead if they passed in silence, and sound ones that must."""

import warnings

import numpy as np
import pandas as pd
import pytest

import shrinkwise as sw

NAMES = {"estimate": "y", "se": "se", "method": "reml"}


@pytest.fixture
def units(rng):
    n = rng.integers(20, 200, 60)
    frame = pd.DataFrame({"unit": rng.permutation(60), "n": n, "se": 3 / np.sqrt(n)})
    truth = rng.normal(size=60)
    return frame.assign(
        y=rng.normal(truth, frame.se),
        z=rng.normal(truth, frame.se),
        hits=rng.binomial(n, rng.beta(8, 20, 60)),
    )


@pytest.mark.parametrize("method", ["auto", "reml"])
def test_very_noisy_units_raise_no_false_alarm(rng, method):
    se = 10 ** rng.uniform(-6, 6, 80)
    y = rng.normal(rng.normal(size=80), se)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit = sw.means(estimate=y, se=se, method=method)
        assert np.abs(fit.estimate).max() < 5


def test_a_series_in_another_order_is_refused(units):
    for data in (units, None):
        with pytest.raises(sw.ShrinkwiseError, match="se= has the rows' labels in another order"):
            sw.means(data, estimate=units.y, se=units.se.sort_values())
    ordered = units.sort_values("se")
    fit = sw.means(estimate=ordered.y, se=ordered.se, method="reml")
    assert fit.total(ordered.n).estimate == pytest.approx(fit.estimate @ ordered.n)


def test_weights_in_another_order_are_refused(units):
    fit = sw.means(units, id="unit", **NAMES)
    rank = fit.ranks()["rank"]
    assert fit.total(rank <= 5) == fit.total(fit.select(top=5))
    assert fit.total(units.n) == fit.total("n")
    for weights in (rank.sort_values() <= 5, rank.sort_index() <= 5, units.n.sort_values()):
        with pytest.raises(sw.ShrinkwiseError, match="weights= has the rows' labels"):
            fit.total(weights)


def test_follow_must_name_sizes(units):
    with pytest.raises(sw.ShrinkwiseError, match="takes column names"):
        sw.groups(units, value="y", by="unit", follow=units.n)
    with pytest.raises(sw.ShrinkwiseError, match="follow=True must be a column"):
        sw.rates(units, successes="hits", trials="n", follow=True)
    fit = sw.means(units.assign(n=30), follow="n", **NAMES)
    assert "'n' is the same for every unit, so it is not followed." in fit.summary().notes


def test_options_with_no_effect_are_refused(units):
    with pytest.raises(sw.ShrinkwiseError, match=r"use level=0\.9"):
        sw.means(units, ci_level=0.9, **NAMES)
    with pytest.raises(sw.ShrinkwiseError, match="follow= is not an option here"):
        sw.means(units, **NAMES).predict(units, follow="n")
    long = units.melt(["unit", "se"], ["y", "z"], "metric", "lift")
    fit = sw.means(
        long, estimate="lift", se="se", id="unit", outcome="metric", corr=0, method="reml"
    )
    with pytest.raises(sw.ShrinkwiseError, match="corr= is not an option here"):
        fit.predict(long, se="se", corr=0.5)


def test_single_trials_cannot_show_a_spread():
    with pytest.raises(sw.ShrinkwiseError, match="No unit has more than 1 in trials"):
        sw.rates(successes=[0, 1, 1, 0, 0, 1], trials=1)


def test_outcomes_never_seen_together_are_noted(units):
    def notes(data, **options):
        options |= {"estimate": ["y", "z"], "se": ["se", "se"], "corr": 0, "method": "reml"}
        return " ".join(sw.means(data, **options).summary().notes)

    apart = units.assign(y=units.y[:31], z=units.z[29:])
    assert "'y' with 'z' in 2" in notes(apart)
    assert "Few units have both" not in notes(apart, prior_cov="diagonal")
    assert "Few units have both" not in notes(units.assign(z=units.z[29:]))


def test_scoring_on_few_trials_warns(units, rng):
    fit = sw.rates(units, successes="hits", trials="n", method="reml")
    with pytest.warns(sw.ShrinkwiseWarning, match=r"60 unit\(s\) have fewer than 10 trials"):
        score = fit.score(successes=rng.binomial(1, 0.3, 60), trials=1)
    assert score.raw_tse < 0
    assert np.isnan(score.ratio)


def test_a_small_standard_error_is_not_rounded_to_zero(rng):
    fit = sw.rates(successes=rng.binomial(50, 0.002, 2_000), trials=50)
    assert "(standard error under 1%)" in fit.summary().finding


def test_a_long_table_needs_outcomes_and_a_shared_correlation(units):
    long = units.melt(["unit", "se"], ["y", "z"], "metric", "lift")
    names = {"estimate": "lift", "se": "se", "id": "unit", "outcome": "metric"}
    with pytest.raises(sw.ShrinkwiseError, match="'metric' names no outcome"):
        sw.means(long[:0], corr=0, **names)
    with pytest.raises(sw.ShrinkwiseError, match="one number or a matrix, 2 × 2"):
        sw.means(long, corr=np.zeros(120), **names)


def test_an_estimate_cannot_predict_itself(units):
    with pytest.raises(sw.ShrinkwiseError, match="'y' is being shrunk"):
        sw.means(units, covariates="~ n + y", **NAMES)
    with pytest.raises(sw.ShrinkwiseError, match="'hits' is being shrunk"):
        sw.rates(units, successes="hits", trials="n", follow="hits")


def test_a_huge_observation_is_named(units):
    data = units.assign(y=units.y.where(units.index != 7, 1e200), group=units.unit // 4)
    with pytest.raises(sw.ShrinkwiseError, match=r"a huge one, at row 7 \(1e\+200\)"):
        sw.groups(data, value="y", by="group")


def test_one_number_serves_for_what_predictions_follow(units):
    fit = sw.rates(units, successes="hits", trials="n")
    expected = fit.predict({"hits": [3, 20], "n": [50, 50]}).estimate
    assert fit.predict(successes=[3, 20], trials=50).estimate == pytest.approx(expected)
    fit = sw.means(units, follow="n", **NAMES)
    expected = fit.predict(units.assign(n=50)).estimate
    assert fit.predict(units, follow=50).estimate == pytest.approx(expected)


def test_a_total_of_rates_stays_possible(rng):
    fit = sw.rates(successes=rng.binomial(40, rng.beta(0.5, 100, 60)), trials=40)
    first = (np.arange(60) == 0) * 100.0
    total, negated = fit.total(first), fit.total(-first)
    assert 0 == total.lower < total.estimate < total.upper
    assert (negated.lower, negated.upper) == pytest.approx((-total.upper, 0))


def test_a_discovery_threshold_is_checked(units):
    with pytest.raises(sw.ShrinkwiseError, match="a finite number for each of the 60 units"):
        sw.means(units, **NAMES).select(fdr=0.1, above=np.ones(59))


@pytest.mark.parametrize("index", [np.arange(60) + 100, np.arange(60) + 30])
def test_a_series_with_other_labels_is_refused_by_both_jobs(units, index):
    foreign = units.se.set_axis(index)
    fit = sw.means(units, estimate="y", se=foreign.to_numpy(), method="reml")
    for call in (
        lambda: sw.means(units, estimate="y", se=foreign),
        lambda: sw.regress("y ~ z", units, weights=foreign),
        lambda: fit.total(foreign),
    ):
        with pytest.raises(sw.ShrinkwiseError, match=r"other labels.*to_numpy"):
            call()


def test_a_beta_prior_that_is_cut_short_says_so(rng, monkeypatch):
    monkeypatch.setattr("shrinkwise.core.optimise._BFGS_STEPS", 1)
    with pytest.warns(sw.ShrinkwiseWarning, match="beta-binomial prior did not converge"):
        sw.rates(successes=rng.binomial(50, rng.beta(1, 60, 200)), trials=50)


def test_a_mixture_that_is_cut_short_says_so(rng, monkeypatch):
    monkeypatch.setattr("shrinkwise.estimates.priors.proportions._OPTIMALITY_GAP", 0)
    with pytest.warns(sw.ShrinkwiseWarning, match="mixture prior did not converge"):
        sw.means(estimate=rng.standard_t(2, 50), se=1, method="npmle")
