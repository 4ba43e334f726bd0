"""On Dask: few passes, and decisions that need no unit on the driver."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import shrinkwise as sw
from shrinkwise.core.blocks import InMemory, sharing_passes
from shrinkwise.data.source import open_source
from shrinkwise.estimates import sampling
from shrinkwise.estimates.posterior.cutoff import find_cutoff
from shrinkwise.estimates.posterior.selection import select_at_rate
from shrinkwise.estimates.priors import training

MOST_PASSES = 6


@pytest.fixture(autouse=True)
def on_one_thread():
    with dask.config.set(scheduler="sync"):
        yield


def generate(rows):
    rng = np.random.default_rng(rows)
    data = pd.DataFrame({"n": rng.integers(20, 400, rows), "x": rng.normal(size=rows)})
    truth = data.x + rng.standard_t(5, rows)
    data["se"], data["region"] = 10 / np.sqrt(data.n), rng.choice(list("uvw"), rows)
    data["a"], data["b"] = rng.normal(truth, data.se), rng.normal(rng.normal(truth), data.se)
    data["common"] = rng.binomial(data.n, rng.beta(20, 40, rows))
    data["rare"] = rng.binomial(data.n, rng.beta(2, 400, rows))
    return data.assign(b=data.b.mask(data.index % 9 == 0))


def counting(data):
    """A Dask frame with an empty partition, and a list that grows with each pass over it."""
    cuts, passes = [0, len(data) // 3, len(data) // 3, len(data)], []

    def read(at):
        passes.extend([at] if at == 0 else [])
        return data[cuts[at] : cuts[at + 1]]

    return dd.from_map(read, range(3), meta=data[:0]), passes


@pytest.fixture
def small_samples(monkeypatch):
    """So that a small table has far more units than its samples."""
    for module in (sampling, training):
        monkeypatch.setattr(module, "SAMPLE_VALUES", 2**13)
    monkeypatch.setattr(training, "PILOT_VALUES", 2**12)


@pytest.mark.parametrize("fit", [
    lambda data: sw.means(data, estimate="a", se="se", covariates="x", follow="n"),
    lambda data: sw.means(data, estimate=["a", "b"], se=["se", "se"], corr=0),
    lambda data: sw.rates(data, successes="common", trials="n", covariates="x"),
    lambda data: sw.rates(data, events="rare", exposure="n", covariates="x"),
])  # fmt: skip
def test_the_default_and_its_summary_take_few_passes(small_samples, fit):
    data = generate(40_000)
    lazy, passes = counting(data)
    found, expected = fit(lazy), fit(data)
    found.summary()
    assert len(passes) <= MOST_PASSES
    assert np.std(found.estimate.compute() - expected.estimate) < 0.03 * expected.estimate.std()


@pytest.mark.parametrize("fit", [
    lambda data: sw.means(data, estimate="a", se="se", covariates="x + odd"),
    lambda data: sw.rates(data, successes="rare", trials="n", covariates="x + odd"),
])  # fmt: skip
@pytest.mark.parametrize("effect", [0, 12])
def test_one_pass_finds_the_prior_of_all_units_even_with_a_rare_covariate(
    small_samples, fit, effect
):
    data = generate(40_000)
    data["odd"] = np.where(data.index % 10_000 == 7, 1.0, 0.0) if effect else data.n / 400
    data["a"] += effect * data.odd
    data["rare"] += (effect * data.odd).astype(int)
    blends = fit(counting(data)[0])._blend, fit(data)._blend
    found, expected = (each.families[0].priors(each.training)[0].moments() for each in blends)
    assert_allclose(found[0], expected[0], atol=2e-3)
    assert_allclose(found[1], expected[1], rtol=5e-3)


def test_jobs_share_passes_and_an_error_ends_them_all():
    lazy, passes = counting(generate(30))
    source = open_source(lazy)

    def count(times):
        return [source.reduce(len) for _ in range(times)]

    def nested():
        return sharing_passes(source, lambda: count(2), lambda: count(0))

    assert sharing_passes(source, lambda: count(1), nested) == [[30], [[30, 30], []]]
    assert len(passes) == 2
    with pytest.raises(IndexError):
        sharing_passes(source, lambda: count(1)[1], lambda: count(5))
    assert len(passes) == 3


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(-1e300, 1e300) | st.sampled_from([0.0, -0.0, 1.0]), min_size=1), st.data()
)
def test_a_cutoff_is_that_of_sorting(scores, data):
    scores, count = np.array(scores), data.draw(st.integers(0, len(scores)))
    cutoff = find_cutoff(InMemory(scores), lambda taken, _: taken <= count)
    assert_array_equal(scores < cutoff.score, scores < np.append(np.sort(scores), np.inf)[count])
    assert cutoff.count_below == np.count_nonzero(scores < cutoff.score)
    chances = np.abs(np.sin(scores))
    cutoff = find_cutoff(InMemory(chances), lambda taken, false: false <= 0.3217 * taken)
    assert_array_equal(chances < cutoff.score, select_at_rate(chances, 0.3217))


@pytest.fixture(scope="module")
def fits():
    """One model on Dask and in memory. Few sizes and rare counts make many ties."""
    data = generate(600).assign(n=lambda data: 100 + data.n // 200 * 100)
    data["known"] = data.region.map({"u": 5.0, "v": 150.0, "w": 900.0})
    fit = sw.rates(data, successes="rare", trials="n")
    return fit.predict(counting(data)[0]), fit.predict(data)


@pytest.mark.parametrize("rule", [
    {"top": 70}, {"bottom": 300}, {"top": 600}, {"fdr": 0.3, "above": 0.005},
    {"fdr": 0.35, "below": "target"}, {"fdr": 0.01, "above": 0.9},
])  # fmt: skip
def test_selection_is_that_in_memory(fits, rule):
    lazy, fit = fits
    assert_array_equal(lazy.select(**rule).compute(), fit.select(**rule))
    assert_array_equal(lazy.table(**rule).compute().selected, fit.select(**rule))
    found, expected = (each.summary(**rule, total=True, weights="n") for each in fits)
    assert found.facts["Selected"] == expected.facts["Selected"]
    assert found.values["total"]["rare"] == pytest.approx(expected.values["total"]["rare"])


@pytest.mark.parametrize(("total", "by"), [(30.0, None), ("known", "region")])
def test_a_benchmark_is_that_in_memory_and_stays_within_the_support(fits, total, by):
    lazy, fit = fits
    found, table = lazy.benchmark(total, "n", by=by).compute(), fit.table()
    pd.testing.assert_frame_equal(found, fit.benchmark(total, "n", by=by))
    sums = (found.estimate * table.n).groupby(table[by] if by else np.zeros(len(table))).sum()
    assert_allclose(sums, [5, 150, 900] if by else [30])
    assert found.estimate.min() == 0
    asked = {"benchmark": total, "weights": "n", "benchmark_by": by}
    assert_allclose(lazy.table(**asked).compute().rare_benchmarked, found.estimate)
    assert lazy.summary(**asked).answer[0].text == fit.summary(**asked).answer[0].text


def test_a_regions_total_must_agree_across_partitions():
    data = generate(90).assign(known=np.repeat([1.0, 2.0, 2.0], 30))
    fit = sw.means(counting(data)[0], estimate="a", se="se")
    with pytest.raises(sw.ShrinkwiseError, match="'known' varies within"):
        fit.benchmark("known", by="region")
    with pytest.raises(sw.ShrinkwiseError, match="array of regions needs all units"):
        fit.benchmark({"u": 1}, by=data.region)
