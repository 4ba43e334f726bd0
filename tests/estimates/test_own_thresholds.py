"""Thresholds that are each unit's own, and benchmarks within regions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw

FITS = {
    "means": lambda data: sw.means(data, estimate="y", se=0.05, covariates="~ x"),
    "zeros": lambda data: sw.means(data, estimate="sparse", se=0.05),
    "arcsine": lambda data: sw.rates(data, successes="common", trials="n"),
    "binomial": lambda data: sw.rates(data, successes="rare", trials=20),
    "poisson": lambda data: sw.rates(data, events="rare", exposure="n", covariates="~ x"),
}


@pytest.fixture
def data(rng):
    x, n = rng.normal(size=120), rng.integers(20, 60, 120)
    return pd.DataFrame(
        {
            "x": x,
            "n": n,
            "y": rng.normal(x / 10, 0.1),
            "sparse": rng.normal(np.where(x > 1.3, 0.3, 0), 0.05),
            "common": rng.binomial(n, rng.beta(5, 20, 120)),
            "rare": rng.binomial(20, rng.beta(1, 20, 120)),
            "goal": rng.choice([-0.05, 0, 0.04, 0.2], 120),
            "region": rng.choice(["east", "north", "west"], 120),
        }
    )


@pytest.mark.parametrize("kind", FITS)
def test_each_unit_gets_what_its_threshold_would_give_alone(data, kind):
    fit = FITS[kind](data)
    own = fit.prob_above("goal")
    for goal, rows in data.groupby("goal").indices.items():
        assert_allclose(own[rows], fit.prob_above(goal)[rows], atol=1e-12)
    assert_allclose(fit.prob_above(data.goal), own)
    assert_allclose(fit.prob_above("target"), fit.prob_above(fit.target))
    assert_allclose(fit.prob_above(fit.upper), 0.025, atol=0.026 if kind == "zeros" else 1e-4)


def test_selecting_those_worse_than_expected_holds_its_rate(rng):
    x, years = rng.normal(size=3_000), rng.uniform(5, 40, 3_000)
    excess = rng.gamma(8, 1 / 8, 3_000)
    data = pd.DataFrame({"x": x, "years": years, "k": rng.poisson(years * excess * np.exp(x / 2))})
    fit = sw.rates(data, events="k", exposure="years", covariates="~ x")
    for side, is_false in [("above", excess < 1), ("below", excess > 1)]:
        assert is_false[fit.select(fdr=0.1, **{side: "target"})].mean() == pytest.approx(
            0.1, abs=0.03
        )


def test_several_outcomes_long_tables_and_dask(data):
    wide = sw.means(data, estimate=["y", "sparse"], se=0.05, corr=0, method="reml")
    assert_allclose(wide.prob_above(wide.lower), 0.975, atol=1e-4)
    assert_allclose(wide.prob_above(["goal", "x"])[:, 1], wide.prob_above("x")[:, 1])
    rows = data.assign(unit=np.arange(120) // 2, metric=np.arange(120) % 2)[1:]
    long = sw.means(rows, estimate="y", se=0.05, id="unit", outcome="metric", corr=0, method="reml")
    assert_allclose(long.prob_above(long.lower), 0.975, atol=1e-4)
    fit = FITS["poisson"](data)
    lazy = fit.predict(dd.from_pandas(data, 2))
    for threshold in ("goal", "target"):
        assert_allclose(lazy.prob_above(threshold).compute(), fit.prob_above(threshold))


def test_bad_thresholds_are_named(data):
    fit = FITS["means"](data.assign(target=1, gaps=data.goal.where(data.index != 7)))
    for threshold, message in [
        ("target", "could mean"),
        ("gaps", "'gaps' has no value at.*7"),
        ("gaol", "goal"),
        (np.ones(5), "each of the 120 units"),
        (data.goal[::-1], "another order"),
    ]:
        with pytest.raises(sw.ShrinkwiseError, match=message):
            fit.prob_above(threshold)


def test_each_region_meets_its_own_total(data):
    totals = 1.1 * data.groupby("region").rare.sum()
    fit = FITS["poisson"](data.assign(known=data.region.map(totals)))
    adjusted = fit.benchmark(totals, "n", by="region")
    assert_allclose((adjusted.estimate * data.n).groupby(data.region).sum(), totals)
    is_east = data.region == "east"
    alone = fit.benchmark(totals["east"], data.n.where(is_east, 0))
    assert_allclose(adjusted[is_east], alone[is_east])
    assert_allclose(fit.benchmark("known", "n", by="region"), adjusted)
    assert_allclose(fit.benchmark(totals.to_dict(), "n", by=data.region.tolist()), adjusted)
    for total, message in [
        (totals[:2], "no finite number for 'west'"),
        (5, "each region's own"),
        ("x", "'x' varies within"),
        (-totals, "No estimates in '"),
    ]:
        with pytest.raises(sw.ShrinkwiseError, match=message):
            fit.benchmark(total, "n", by="region")
