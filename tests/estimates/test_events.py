"""Events over exposure, and suppressed counts."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize

import shrinkwise as sw
from shrinkwise.estimates.likelihoods.exact.beta_scale import BetaScale
from shrinkwise.estimates.likelihoods.exact.gamma_scale import GammaScale
from shrinkwise.estimates.priors.counts.laws import Counts
from shrinkwise.estimates.priors.counts.mixture import BetaMixture, GammaMixture
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.units import HEADROOM, Units

COLUMNS = {"events": "k", "exposure": "years"}


def towns(rng, units=300, mean_count=5.0):
    truth, years = rng.gamma(5, 1 / 5, units), mean_count * rng.lognormal(-0.3, 0.8, units)
    return pd.DataFrame({"k": rng.poisson(truth * years), "years": years, "truth": truth})


def coverage(fit, truth):
    return np.mean((fit.lower <= truth) & (truth <= fit.upper))


def oracle_loglik(form, a, b, events, size):
    if form is BetaMixture:
        return stats.betabinom.logpmf(events, size, a, b)
    return stats.nbinom.logpmf(events, a, b / (b + size))


@pytest.mark.parametrize("form", [BetaMixture, GammaMixture])
@given(st.floats(-3, 7), st.floats(-2, 7), st.integers(0, 400), st.integers(0, 40))
def test_the_likelihood_and_its_derivatives_are_scipys(form, log_a, log_b, least, headroom):
    point, size = np.exp([log_a, log_b]), 450
    rest = size - form.law.depletion * least
    counts = Counts(np.array([least * 1.0]), np.array([rest]), np.array([0]), np.array([headroom]))

    def ours(a, b):
        return form.law.loglik(np.array([[a]]), np.array([[b]]), counts)[:, 0, 0]

    def theirs(a, b):
        values = least + np.arange(headroom + 1)
        return np.logaddexp.reduce(oracle_loglik(form, a, b, values, size))

    assert ours(*point)[0] - ours(2, 3)[0] == pytest.approx(theirs(*point) - theirs(2, 3), abs=1e-6)
    slopes = [
        (theirs(*point * (1 + h)) - theirs(*point * (1 - h))) / 2e-4 for h in 1e-4 * np.eye(2)
    ]
    assert_allclose(ours(*point)[1:] * point, slopes, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("form", "scale"), [(BetaMixture, BetaScale()), (GammaMixture, GammaScale())]
)
@pytest.mark.parametrize("dispersion", [0.05, 2.0])
def test_a_suppressed_counts_posterior_is_bayess(form, scale, dispersion):
    prior = form.single(np.array([-2.0]), 0, dispersion)
    names = ("successes", "trials") if form is BetaMixture else ("events", "exposure")
    data = dict(zip([*names, HEADROOM], np.array([0.0, 80, 9]).reshape(3, 1, 1), strict=True))
    units = Units.of(np.ones((1, 1)), np.ones((1, 1)), statistics=data)
    posterior, (a, b) = prior.posterior(units), np.ravel(prior.shapes(units))
    k = np.arange(10)
    weight = np.exp(oracle_loglik(form, a, b, k, 80))
    weight /= weight.sum()
    exact = (
        stats.beta(a + k, b + 80 - k)
        if form is BetaMixture
        else stats.gamma(a + k, 0, 1 / (b + 80))
    )
    assert_allclose(posterior.expectation, weight @ exact.mean())
    assert_allclose(
        posterior.variance + posterior.expectation**2, weight @ (exact.var() + exact.mean() ** 2)
    )
    tails = [weight @ exact.cdf(limit) for limit in scale.interval(posterior, 0.025).ravel()]
    assert_allclose(tails, [0.025, 0.975], atol=5e-4)


@given(
    st.lists(
        st.tuples(st.floats(-9, 0), st.floats(-3, 12), st.floats(-4, 4)), min_size=1, max_size=5
    ),
    st.sampled_from([0.25, 0.025, 0.0005]),
)
def test_limits_leave_the_tail_of_any_mixture_of_gammas(components, tail):
    weight, shape, mean = np.exp(components).T
    weight /= weight.sum()
    posterior = Posterior(*(part[:, None, None] for part in (weight, mean, mean**2 / shape)))
    lower, upper = GammaScale().interval(posterior, tail).ravel()
    law = stats.gamma(shape, scale=mean / shape)
    assert_allclose([weight @ law.cdf(lower), weight @ law.sf(upper)], tail, rtol=0.01)


def test_on_gamma_rates_it_is_the_maximum_likelihood_fit(rng):
    data = towns(rng, 1_000)

    def deviance(point):
        return -oracle_loglik(GammaMixture, *np.exp(point), data.k, data.years).sum()

    shape, rate = np.exp(minimize(deviance, [1, 1]).x)
    fit = sw.rates(data, **COLUMNS, follow=False)
    assert_allclose(fit.estimate, (shape + data.k) / (rate + data.years), rtol=0.02)
    limits = stats.gamma.interval(0.95, shape + data.k, scale=1 / (rate + data.years))
    assert np.median(np.abs(np.log(np.divide([fit.lower, fit.upper], limits)))) < 0.02
    assert fit.total("years").estimate == pytest.approx(data.k.sum(), rel=0.01)


def test_a_few_units_apart_are_left_there(rng):
    truth, years = np.where(np.arange(400) < 16, 4.0, 1.0), rng.uniform(5, 15, 400)
    fit = sw.rates(events=rng.poisson(truth * years), exposure=years)
    assert fit.estimate[:16].mean() == pytest.approx(4, abs=0.4)
    assert fit.estimate[16:].std() < 0.08


@pytest.mark.parametrize("factor", [1e-12, 1e15])
def test_units_of_exposure_and_row_order_change_nothing(rng, factor):
    data = towns(rng, 60)
    fit, other = sw.rates(data, **COLUMNS), data[::-1].assign(years=data.years * factor)
    for changed, unit in [
        (sw.rates(other, **COLUMNS), factor),
        (sw.rates(other, **COLUMNS, per=factor), 1),
    ]:
        assert_allclose(changed.estimate[::-1] * unit, fit.estimate, rtol=1e-6)
        assert_allclose(changed.upper[::-1] * unit, fit.upper, rtol=1e-4)
        assert changed.risk.relative == pytest.approx(fit.risk.relative, rel=1e-4)


@pytest.mark.parametrize("events", [[0, 0], [0] * 40, [0] * 39 + [1], [7] * 40, [0] * 39 + [10**9]])
def test_degenerate_counts_get_sound_answers(events):
    fit = sw.rates(events=events, exposure=50)
    assert np.all((fit.lower >= 0) & (fit.lower < fit.upper) & (fit.upper < np.inf))
    assert np.mean(events) / 50 <= fit.upper[-1] < (1.1 * events[-1] + 8) / 50
    assert fit.estimate.sum() * 50 == pytest.approx(sum(events), rel=0.02, abs=1.5)
    assert fit.summary()


def test_covariates_and_levels_are_on_the_log_scale(rng):
    data = towns(rng, 600, 20).assign(x=rng.normal(size=600), region=np.arange(600) % 30)
    data["truth"] *= np.exp(0.5 * data.x + rng.normal(0, 0.4, 30)[data.region])
    data["k"] = rng.poisson(data.truth * data.years)
    data["k"] = data.k.where(data.k > 9)
    fit = sw.rates(data, **COLUMNS, covariates="~ x + C(region)", suppressed=(0, 9))
    assert fit.prior.table().loc["x", "k"] == pytest.approx(0.5, abs=0.07)
    assert coverage(fit, data.truth) > 0.92
    with pytest.warns(sw.ShrinkwiseWarning, match="region"):
        new = fit.predict(data[:3].assign(region=99, k=12))
    assert new.table().status.str.contains("new level").all()


@pytest.mark.parametrize("names", [("events", "exposure"), ("successes", "trials")])
def test_suppressed_counts_leave_the_average_right(rng, names):
    size, truth = np.ceil(rng.lognormal(5.3, 0.8, 2_000)), rng.beta(5, 95, 2_000)
    counts = (
        rng.poisson(truth * size) if "events" in names else rng.binomial(size.astype(int), truth)
    )
    is_hidden = counts < 10
    given = dict(zip(names, [np.where(is_hidden, np.nan, counts), size], strict=True))
    fit, dropped = sw.rates(**given, suppressed=(0, 9)), sw.rates(**given)
    assert 0.4 < is_hidden.mean() < 0.6
    assert fit.estimate.mean() == pytest.approx(truth.mean(), rel=0.02)
    assert coverage(fit, truth) > 0.93
    assert dropped.estimate.mean() > 1.1 * truth.mean()
    assert "suppressed=(0, 9)" in str(dropped.summary())
    table = fit.table()
    assert (table.status.str.startswith("suppressed") == is_hidden).all()
    assert table[is_hidden][[names[0], f"{names[0]}_raw"]].isna().all(axis=None)


def test_a_range_of_one_value_is_that_value(rng):
    data = towns(rng, 50, 2)
    blank = sw.rates(data.assign(k=data.k.where(data.k > 0)), **COLUMNS, suppressed=(0, 0))
    assert_allclose(blank.estimate, sw.rates(data, **COLUMNS).estimate)


def test_a_range_that_says_nothing_is_a_missing_count(rng):
    data = towns(rng, 60).assign(k=lambda data: data.k.where(data.index % 3 > 0))
    wide = sw.rates(data, **COLUMNS, suppressed=(0, 1_000), follow=False)
    assert_allclose(wide.estimate, sw.rates(data, **COLUMNS, follow=False).estimate, rtol=0.02)
    assert np.isfinite(wide.upper).all()


def test_rows_with_no_exposure_are_predicted(rng):
    data = towns(rng, 40).astype(float)
    data.loc[:2, ["k", "years"]] = [[0, 0], [3, np.nan], [np.nan, 0]]
    fit = sw.rates(data, **COLUMNS, suppressed=(1, 4))
    assert (fit.table().status[:3] == "no exposure: predicted").all()
    assert_allclose(fit.estimate[:3], fit.target[:3])


def test_several_kinds_of_event_are_each_fitted(rng):
    data = towns(rng, 80).assign(other=lambda data: rng.poisson(data.years / 4))
    both = sw.rates(data, events=["k", "other"], exposure="years", follow=False)
    assert_allclose(both.estimate[:, 0], sw.rates(data, **COLUMNS).estimate, rtol=0.05)


def test_a_dask_frame_gives_the_same(rng):
    data = towns(rng, 500).assign(k=lambda data: data.k.where(data.k > 2))
    options = COLUMNS | {"suppressed": (0, 2), "per": 100}
    lazy, fit = sw.rates(dd.from_pandas(data, 3), **options), sw.rates(data, **options)
    table = lazy.table().compute()
    assert_allclose(table.k_shrunk, fit.estimate, rtol=0.02)
    assert_allclose(table.k_upper, fit.upper, rtol=0.04)


def test_shrinking_predicts_north_carolinas_second_period():
    counties = sw.datasets.nc_sids()
    fit = sw.rates(counties, events="deaths74", exposure="births74", per=1000)
    later = 1000 * counties.deaths79 / counties.births79
    score = fit.score(counties, events="deaths79", exposure="births79")
    expected = ((later - fit.estimate) ** 2 - 1000 * later / counties.births79).sum()
    assert score.tse == pytest.approx(expected, rel=1e-4)
    assert score.ratio < 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": [1, 2.5, 3]}, "'events' has something other than a count.*2.5"),
        ({"events": [1, -2, 3]}, "other than a count"),
        ({"exposure": [1, -1, 2]}, "'exposure' has a negative or infinite exposure"),
        ({"exposure": [1, 0, 2]}, "events with no exposure"),
        ({"exposure": None}, "exposure= is needed"),
        ({"trials": 9}, "Give one pair"),
        ({"per": 0}, "per=0 must be"),
        ({"toward": 0}, "a rate above 0"),
        ({"method": "reml"}, "Leave out method="),
        ({"suppressed": (9, 0)}, "two whole numbers"),
        ({"suppressed": 9}, "two whole numbers"),
        ({"suppressed": (0, 9), "events": [np.nan] * 3}, "Every count in 'events' is missing"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.rates(**{"events": [1, 2, 3], "exposure": [4, 5, 6]} | options)


def test_a_suppressed_count_cannot_exceed_its_trials():
    with pytest.raises(sw.ShrinkwiseError, match="fewer than 5 trials"):
        sw.rates(successes=[np.nan, 12, 14], trials=[3, 40, 50], suppressed=(5, 9))
