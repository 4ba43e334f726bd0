"""`coefficients()` and `heterogeneity()`, against metafor, closed forms and simulation."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import shrinkwise as sw
from shrinkwise.estimates.fitting.methods import METHODS
from shrinkwise.results.saved.file import checksum

Y = {"estimate": "y", "se": "se"}
BOTH = {"estimate": ["y", "z"], "se": ["se", "se"], "corr": 0.2}
FITS = {
    **{name: lambda data, name=name: sw.means(data, **Y, method=name) for name in METHODS},
    "mean": lambda data: sw.means(data, **Y, toward="mean", method="reml"),
    "student": lambda data: sw.means(data, **Y, df=5),
    "summaries": lambda data: sw.means(data, estimate="y", sd="sd", n="n"),
    "factor": lambda data: sw.means(data, **Y, covariates="~ x + g"),
    "follow": lambda data: sw.means(data, **Y, follow="n", method="reml"),
    "several": lambda data: sw.means(data, **BOTH, covariates="~ x", follow="n"),
    "common": lambda data: sw.rates(data, successes="hits", trials="n"),
    "rare": lambda data: sw.rates(data, successes="rare", trials="n", covariates="~ g"),
    "events": lambda data: sw.rates(data, events="rare", exposure="n", per=1000, covariates="~ x"),
    "categories": lambda data: sw.rates(data, successes=["rare", "hits"], trials="n"),
    "skewed": lambda data: sw.groups(data.assign(v=np.exp(3 * data.y)), value="v", by="g"),
}


@pytest.mark.parametrize("case", range(6))
def test_results_equal_metafor(metafor, case):
    expected = metafor["analyses"][case]
    covariates = None if expected["covariates"] == "~ 1" else expected["covariates"]
    fit = sw.means(expected["data"], **Y, covariates=covariates, method=expected["method"])
    for name in ("estimate", "se"):
        assert_allclose(fit.coefficients()[name], expected[name], rtol=1e-5, atol=1e-7)
    for name, value in expected["heterogeneity"].items():
        assert fit.heterogeneity()[name] == pytest.approx(value, rel=1e-5, abs=1e-7), name
    assert_allclose(fit.standardised_residuals()[:, 0], expected["residuals"], atol=1e-5)


def test_several_outcomes_equal_metafor(metafor):
    expected, options = metafor["joint"], {"covariates": "~ x", "method": "reml"}
    fit = sw.means(expected["data"], **Y, id="study", outcome="outcome", corr=0.4, **options)
    assert_allclose(fit.coefficients().se, expected["se"], rtol=1e-5)
    assert_allclose(fit.heterogeneity().tau, expected["tau"], rtol=1e-5)
    pd.testing.assert_frame_equal(fit.coefficients("q"), fit.coefficients().loc["q"])
    pd.testing.assert_series_equal(fit.heterogeneity(1), fit.heterogeneity().loc["q"])


@pytest.mark.parametrize("level", [0.8, 0.95, 0.99])
@pytest.mark.parametrize("count", [2, 3, 8, 50])
def test_with_negligible_errors_the_intervals_are_students(rng, count, level):
    y = rng.normal(0.5, 1, count)
    fit = sw.means(estimate=y, se=1e-4, method="reml", level=level)
    found, test = fit.coefficients().iloc[0], stats.ttest_1samp(y, 0)
    assert_allclose([found.lower, found.upper], test.confidence_interval(level), rtol=1e-4)
    assert found.p_value == pytest.approx(test.pvalue, rel=1e-3)
    new = stats.t.interval(level, count - 1, y.mean(), y.std(ddof=1) * np.sqrt(1 + 1 / count))
    assert_allclose(fit.heterogeneity()[["new_lower", "new_upper"]], new, rtol=1e-4)


def test_the_pooled_interval_covers_when_one_of_three_studies_dominates(rng):
    """Here ± 1.96 se, and Hartung and Knapp's interval, cover about 83% or less."""
    se, covered = np.array([0.04, 0.35, 0.35]), []
    for y in rng.normal(0, np.hypot(se, 0.3), (300, 3)):
        found = sw.means(estimate=y, se=se, method="reml").coefficients().iloc[0]
        covered.append(found.lower < 0 < found.upper)
        assert covered[-1] == (found.p_value > 0.05)
    assert np.mean(covered) > 0.91


@settings(max_examples=15, deadline=None)
@given(st.integers(3, 12), st.sampled_from([1e-9, 1.0, 1e12]), st.sampled_from([0, 1e6]))
def test_units_offset_and_row_order_change_nothing(count, scale, offset):
    rng = np.random.default_rng(count)
    y, se = rng.normal(0, 2, count), rng.lognormal(0, 0.5, count)
    plain = sw.means(estimate=y, se=se, method="reml")
    moved = sw.means(estimate=(y[::-1] + offset) * scale, se=se[::-1] * scale, method="reml")
    columns = ["estimate", "lower", "upper"]
    found = moved.coefficients()[columns] / scale - offset
    assert_allclose(found, plain.coefficients()[columns], atol=1e-5)
    found = moved.heterogeneity() / [*[scale] * 3, 1, 1, 1, scale, scale] - [
        *[0] * 6,
        offset,
        offset,
    ]
    assert_allclose(found, plain.heterogeneity(), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kind", FITS)
def test_every_kind_of_fit_has_them_and_saves_them(studies, tmp_path, kind):
    fit = FITS[kind](studies)
    table, spread = fit.coefficients(), fit.heterogeneity()
    assert list(table.columns) == ["estimate", "se", "lower", "upper", "p_value"]
    assert ((table.lower < table.estimate) & (table.estimate < table.upper) & (table.se > 0)).all()
    assert np.all((spread.tau_lower <= spread.tau) & (spread.tau <= spread.tau_upper))
    typical = np.median(fit.by_unit.estimate, axis=0)
    assert np.all((spread.new_lower < typical) & (typical < spread.new_upper))
    if not fit.model.layout.follow:
        assert_allclose(table.estimate, fit.prior.coef)
    fit.save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    for other in (
        model,
        model.predict(fit.table() if kind != "skewed" else studies.assign(v=studies.n)),
    ):
        assert other.coefficients().equals(table)
        assert other.heterogeneity().equals(spread)


def test_following_the_size_leaves_the_intercept_the_pooled_effect(rng):
    n = rng.integers(20, 2000, 300)
    truth = np.log(n) + rng.normal(0, 0.2, 300)
    for method, terms in (("auto", 1), ("reml", 3)):
        fit = sw.means(estimate=rng.normal(truth, n**-0.5), se=n**-0.5, follow=n, method=method)
        table = fit.coefficients()
        assert len(table) == terms
        assert table.lower.iloc[0] < truth.mean() < table.upper.iloc[0] < truth.mean() + 0.1
        assert fit.heterogeneity().tau == pytest.approx(truth.std(), rel=0.05)


def test_rare_counts_are_pooled_on_the_log_odds_and_predicted_as_rates(rng):
    n, law = rng.integers(50, 400, 3000), stats.beta(2, 198)
    fit = sw.rates(successes=rng.binomial(n, law.rvs(3000, rng)), trials=n, follow=False)
    found, spread = fit.coefficients().iloc[0], fit.heterogeneity()
    assert found.lower < np.log(2 / 198) < found.upper
    assert spread.tau_lower < law.std() / law.mean() < spread.tau_upper
    assert law.cdf(spread.new_upper) - law.cdf(spread.new_lower) == pytest.approx(0.95, abs=0.02)


def test_suppression_widens_the_intervals_only_a_little(rng):
    exposure = rng.uniform(1, 20, 1500)
    events = rng.poisson(exposure * rng.gamma(6, 1 / 6, 1500))
    known = sw.rates(events=events, exposure=exposure, follow=False)
    events = np.where(events < 10, np.nan, events)
    fit = sw.rates(events=events, exposure=exposure, suppressed=(0, 9), follow=False)
    assert 1 < fit.coefficients().se.iloc[0] / known.coefficients().se.iloc[0] < 1.5
    spread = fit.heterogeneity()
    assert spread.tau_lower < spread.tau < spread.tau_upper
    assert spread.q == pytest.approx(known.heterogeneity().q, rel=0.15)
    assert (np.isnan(fit.standardised_residuals()[:, 0]) == np.isnan(events)).all()


def test_a_fixed_centre_has_heterogeneity_but_no_coefficients(studies):
    fit = sw.means(studies, **Y, toward=1, method="reml")
    with pytest.raises(sw.ShrinkwiseError, match="fixed by toward="):
        fit.coefficients()
    q = (((studies.y - 1) / studies.se) ** 2).sum()
    assert_allclose(fit.heterogeneity()[["q", "p_value"]], [q, stats.chi2.sf(q, 40)])


def test_equal_estimates_have_the_error_of_a_common_effect():
    fit = sw.means(estimate=[2, 2, 2, 2], se=1)
    found = fit.coefficients().iloc[0]
    assert_allclose([found.estimate, found.se], [2, 0.5])
    assert 1.96 * 0.5 < found.upper - 2 < stats.t.ppf(0.975, 3) * 0.5
    assert_allclose(fit.heterogeneity()[["tau", "q", "p_value"]], [0, 0, 1], atol=1e-6)


@pytest.mark.parametrize("count", [30, 2000])
def test_no_events_leave_the_spread_in_doubt(count):
    assert sw.rates(successes=np.zeros(count), trials=100).heterogeneity().tau_upper > 0.5


def test_a_level_that_an_outcome_lacks_has_no_error(studies):
    studies.loc[studies.g == "c", "z"] = np.nan
    table = sw.means(studies, **BOTH, covariates="~ g", method="reml").coefficients()
    assert table.index[table.se.isna()].tolist() == [("z", "g[T.c]")]


def test_many_units_match_a_direct_calculation_also_on_dask(rng):
    se = rng.lognormal(0, 0.7, 70_000)
    table = pd.DataFrame({"y": rng.normal(0, np.hypot(se, 0.5)), "se": se})

    def q(tau):
        weight = 1 / (se**2 + tau**2)
        return weight @ (table.y - np.average(table.y, weights=weight)) ** 2

    quantiles = stats.chi2.ppf([0.975, 0.025], len(se) - 1)
    limits = [optimize.brentq(lambda tau, to=to: q(tau) - to, 0, 2) for to in quantiles]
    for data in (table, dd.from_pandas(table, npartitions=3)):
        fit = sw.means(data, **Y, method="reml")
        found = fit.heterogeneity()
        assert found.q == pytest.approx(q(0))
        assert_allclose([found.tau_lower, found.tau_upper], limits, rtol=1e-3)
        assert fit.coefficients().se.iloc[0] == pytest.approx(
            np.sum(1 / (se**2 + found.tau**2)) ** -0.5
        )


def test_nothing_is_pooled_until_it_is_asked_for(studies, monkeypatch):
    monkeypatch.delattr("shrinkwise.results.means.fit.pool")
    fit = sw.means(studies, **Y, method="reml")
    assert len(fit.table()) == len(fit.prob_above(0)) == len(fit.ranks())


def test_the_summary_has_them_but_not_a_hundred_levels(rng):
    table = pd.DataFrame({"g": np.arange(400) % 100, "x": rng.normal(size=400), "se": 1.0})
    table["y"] = rng.normal(table.x, 2)
    summary = sw.means(table, **Y, covariates="~ C(g) + x", method="reml").summary()
    assert {"Pooled", "Spread", "New unit"} <= set(summary.facts)
    assert list(summary.tables["Coefficients"].index) == ["Intercept", "x"]
    assert "C(g)[" not in summary
    assert "99 coefficient(s) are not shown" in summary
    assert len(summary.to_dict()["coefficients"]) == 101


def test_a_model_of_format_1_says_what_it_lacks(tmp_path):
    old = sw.load(Path(__file__).parents[1] / "estimates" / "fixtures" / "robust-1.json")
    predicted = old.predict(estimate=[1.0, 2.0], se=1)
    predicted.save(tmp_path / "again.json")
    for each in (old, predicted, sw.load(tmp_path / "again.json")):
        assert "format 1" in " ".join(each.summary().notes)
        for method in (each.coefficients, each.heterogeneity):
            with pytest.raises(sw.ShrinkwiseError, match=r"format 1.*save it again"):
                method()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda saved: saved.update(terms=["other"]), "terms must be those of the centre"),
        (lambda saved: saved["outcomes"].pop(), "must have 1 item"),
        (lambda saved: saved["outcomes"][0]["heterogeneity"].update(i2=50), "i2 must be a number"),
        (lambda saved: saved["outcomes"][0]["effect"].update(lower=9), "not exceed upper"),
        (lambda saved: saved["outcomes"][0]["coefficients"][0].update(estimate=None), "estimate"),
    ],
)
def test_an_edited_field_is_named(studies, tmp_path, edit, message):
    path = tmp_path / "model.json"
    FITS["reml"](studies).save(path)
    document = json.loads(path.read_text())
    edit(document["model"]["pooled"])
    path.write_text(json.dumps(document | {"checksum": checksum(document["model"])}))
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.load(path)


def test_the_summary_says_when_the_interval_for_tau_was_stretched():
    """Precise studies that differ, beside many noisy ones that agree better than they should."""
    y, se = np.append(np.linspace(-2, 2, 8), np.zeros(60)), np.append(np.full(8, 0.1), [5.0] * 60)
    fit = sw.means(estimate=y, se=se, method="reml")
    assert "was stretched" in " ".join(str(fit.summary()).split())
    assert "stretched" not in str(sw.means(estimate=y[:8], se=se[:8], method="reml").summary())
