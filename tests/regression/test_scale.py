"""Many rows: threads, memory and Dask."""

import os
import tracemalloc
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import shrinkwise as sw

FORMULA = "y ~ x1 + x2 + x3 + x4 + g + s(t)"


def many_rows(count):
    rng = np.random.default_rng(count)
    frame = pd.DataFrame(rng.normal(size=(count, 4)), columns=["x1", "x2", "x3", "x4"])
    frame = frame.assign(
        t=np.linspace(0, 6, count),
        g=np.sort(rng.choice(list("abc"), count)),  # so no partition sees every level
        firm=rng.integers(200, size=count),
        w=rng.uniform(1, 2, count),
    )
    frame["y"] = frame.x1 + np.sin(frame.t) + (frame.g == "b") + rng.normal(size=count)
    frame.loc[rng.integers(count, size=5), "x2"] = np.nan
    return frame


def partitioned(frame):
    cuts = [0, 0, len(frame) // 7, len(frame) // 2, len(frame) // 2, len(frame)]
    parts = [dask.delayed(frame[start:stop]) for start, stop in pairwise(cuts)]
    return dd.from_delayed(parts, meta=frame[:0])


@pytest.mark.parametrize("rows", [600, 70_000])
@pytest.mark.parametrize("options", [{}, {"sub": "~ x1", "cluster": "firm", "weights": "w"}])
def test_dask_gives_the_same_fit(rows, options):
    frame = many_rows(rows)
    fit, spread = (sw.regress(FORMULA, each, **options) for each in (frame, partitioned(frame)))
    assert_allclose(spread.table(), fit.table(), atol=1e-9)
    assert_allclose(spread.compare(), fit.compare(), rtol=1e-6)
    assert_allclose(spread.residuals.compute(), fit.residuals, atol=1e-9)
    assert spread.rows_left_out == fit.rows_left_out > 0


def test_a_cluster_of_two_processes_fits_and_predicts_though_a_worker_dies(tmp_path):
    frame, marker = many_rows(3_000).dropna(), tmp_path / "died"

    def die_once(part):
        if len(part) > 1_000 and not marker.exists():
            marker.touch()
            os._exit(1)
        return part

    fit = sw.regress(FORMULA, frame)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster):
        spread = sw.regress(FORMULA, partitioned(frame).map_partitions(die_once, meta=frame[:0]))
        table = spread.model.predict_table(partitioned(frame)).compute()
    assert marker.exists()
    assert_allclose(spread.coef, fit.coef, atol=1e-9)
    assert_allclose(table.y_upper, fit.predict(frame, interval=True).upper, atol=1e-9)


def test_passes_over_a_dask_frame():
    frame, reads = many_rows(600), []
    lazy = dd.from_map(lambda number: reads.append(number) or frame, [0], meta=frame[:0])
    with dask.config.set(scheduler="synchronous"):
        fit = sw.regress(FORMULA, lazy)
        fit.compare(), fit.path(), fit.predict(lazy), fit.fitted
        assert len(reads) == 2
        fit.summary(), fit.table(), fit.curves()
        assert len(reads) == 3


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    frame, tables = many_rows(140_000), []
    for threads in ("1", "3"):
        monkeypatch.setattr(
            "shrinkwise.core.threads.thread_count", lambda count=threads: int(count)
        )
        tables.append(sw.regress(FORMULA, frame).table())
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize("kind", [np.float64, np.int64])
def test_memory_stays_under_half_the_input(rng, monkeypatch, kind):
    monkeypatch.setattr("shrinkwise.core.threads.thread_count", lambda: 2)
    frame = pd.DataFrame((100 * rng.normal(size=(300_000, 31))).astype(kind)).add_prefix("x")
    sw.regress("x0 ~ . + s(x1)", frame[:500]).summary()
    tracemalloc.start()
    sw.regress("x0 ~ . + s(x1)", frame).table()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * frame.memory_usage().sum()


def test_a_dask_frame_is_streamed():
    rows, parts = 30_000, 40
    part = many_rows(rows)
    lazy = dd.from_map(lambda _: part.copy(), range(parts), meta=part[:0])
    sw.regress(FORMULA, part).table()
    tracemalloc.start()
    with dask.config.set(scheduler="synchronous"):
        fit = sw.regress(FORMULA, lazy)
        fit.table()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.rows_used + fit.rows_left_out == rows * parts
    assert peak < parts * part.memory_usage().sum() / 4


def test_a_wide_fit_deals_its_folds_only_when_asked(simulate):
    frame = simulate(600, [1] + [0] * 140)
    lazy, eager = (
        sw.regress("y ~ .", frame, sub="~ x1", estimator=name) for name in ("sub", "blend")
    )
    assert_allclose(lazy.compare(["sub", "full"]), eager.compare(["sub", "full"]))
