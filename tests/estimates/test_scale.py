"""The same answers on threads, after a fork, and on Dask."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

import shrinkwise as sw
from shrinkwise.core.threads import thread_count

PAIR = {"estimate": ["a", "b"], "se": ["se", "se"], "corr": 0.3}


def generate(rows):
    rng = np.random.default_rng(rows)
    data = pd.DataFrame(
        {"n": rng.integers(5, 100, rows), "g": np.sort(rng.choice(list("uvw"), rows))}
    )
    truth = rng.standard_t(4, rows) + (data.g == "v")
    data["se"] = 5 / np.sqrt(data.n)
    data["a"], data["b"] = rng.normal(truth, data.se), rng.normal(rng.normal(truth), data.se)
    data["k"], data["team"] = (
        rng.binomial(data.n, rng.beta(1, 100, rows)),
        rng.integers(0, 40, rows),
    )
    return data.assign(b=data.b.mask(data.index % 9 == 0))


def partitioned(data):
    """With an empty partition, and levels that some partitions lack."""
    cuts = [0, len(data) // 4, len(data) // 4, len(data) // 2, len(data)]
    return dd.from_map(lambda k: data[cuts[k] : cuts[k + 1]], range(4), meta=data[:0])


def upper_limits(_=None):
    return sw.means(generate(80_000), **PAIR, method="reml").upper


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    data, results = generate(80_000), []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
        assert thread_count() == int(threads)
        results.append(sw.means(data, estimate="a", se="se").upper)
    assert_array_equal(*results)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fits_are_safe_from_several_threads_and_after_a_fork():
    expected, blas = upper_limits(), threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(list(pool.map(upper_limits, range(3))), [expected] * 3)
    assert threadpool_info() == blas
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(upper_limits).get(120), expected)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("method", ["reml", "sure"])
def test_normal_priors_match_on_a_cluster(cluster, method):
    data, options = generate(90_000), PAIR | {"covariates": "~ g", "method": method}
    expected = sw.means(data, **options)
    with dask.config.set(scheduler=cluster):
        fit = sw.means(partitioned(data), **options)
        assert_allclose(fit.prior.cov, expected.prior.cov, atol=1e-6)
        assert_allclose(fit.estimate.compute(), expected.estimate, atol=1e-6)


def test_the_blend_matches_on_a_cluster_within_sampling_noise(cluster):
    data = generate(200_000)
    expected = sw.means(data, estimate="a", se="se", follow="n")
    with dask.config.set(scheduler=cluster):
        fit = sw.means(partitioned(data), estimate="a", se="se", follow="n")
        assert np.std(fit.table().compute().a_shrunk - expected.estimate) < 0.01
        assert fit.risk.shrunk == pytest.approx(expected.risk.shrunk, abs=0.002)


def test_a_worker_killed_mid_fit_changes_nothing(cluster):
    data, options = generate(90_000), PAIR | {"method": "reml"}
    victim, passes = next(iter(cluster.run(os.getpid).values())), []

    def scheduler(*args, **keywords):
        passes.append(1)
        if len(passes) == 4:
            threading.Timer(0.02, os.kill, (victim, signal.SIGKILL)).start()
        return cluster.get(*args, **keywords)

    with dask.config.set(scheduler=scheduler):
        fit = sw.means(partitioned(data), **options)
    with dask.config.set(scheduler="sync"):
        assert_array_equal(fit.prior.cov, sw.means(partitioned(data), **options).prior.cov)
    assert victim not in cluster.run(os.getpid).values()
    assert len(passes) <= 9


@pytest.mark.parametrize("make", [
    lambda data: sw.means(data, **PAIR, covariates="~ g", df="n"),
    lambda data: sw.rates(data, successes="k", trials="n"),
])  # fmt: skip
def test_small_partitioned_tables_match_exactly(make):
    data = generate(900)
    fit, expected = make(partitioned(data)), make(data)
    table = fit.table().compute()
    pd.testing.assert_frame_equal(table, expected.table(), atol=1e-6, check_dtype=False)
    assert_allclose(fit.prob_above(0.1).compute(), expected.prob_above(0.1), atol=1e-6)
    assert fit.total("n", 0).sd == pytest.approx(expected.total("n", 0).sd)
    assert_allclose(expected.predict(partitioned(data)).upper.compute(), expected.upper)
    assert fit.summary().finding == expected.summary().finding
    with pytest.raises(sw.ShrinkwiseError, match="needs all units in one process"):
        fit.ranks(0)


def test_groups_and_long_tables_may_span_partitions():
    data = generate(900)
    fits = [sw.groups(each, value=["a", "b"], by="team") for each in (partitioned(data), data)]
    pd.testing.assert_frame_equal(fits[0].table(), fits[1].table(), atol=1e-7)
    long = data.assign(unit=data.index % 300, metric=data.index // 300, row=data.index)
    options = {"estimate": "a", "se": "se", "id": "unit", "outcome": "metric", "corr": 0}
    table = sw.means(partitioned(long), **options).table().compute().sort_values("row")
    assert_allclose(table.a_shrunk, sw.means(long, **options).estimate, atol=1e-6)


def test_a_bad_row_in_a_partition_is_named():
    data = generate(900).assign(se=lambda data: data.se.mask(data.index == 700, 0))
    with pytest.raises(sw.ShrinkwiseError, match=r"row 700 \(0.0\) of partition 3"):
        sw.means(partitioned(data), estimate="a", se="se")
