"""Speed and memory of absorbed factors against pyfixest, with every timed answer checked."""

import tracemalloc
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyfixest
from numpy.testing import assert_allclose

import shrinkwise as sw
from benchmarks.harness import Ratio, seconds

ROWS, FIRST_LEVELS, SECOND_LEVELS = 1_000_000, 20_000, 5_000
FORMULA = "y ~ x1 + x2 + x3 + x4 + x5"


def generate():
    """Two factors crossed at random, whose effects are correlated with the five covariates."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, FIRST_LEVELS, ROWS), rng.integers(0, SECOND_LEVELS, ROWS)
    effects = rng.normal(size=FIRST_LEVELS)[a] + rng.normal(size=SECOND_LEVELS)[b]
    x = rng.normal(size=(5, ROWS)) + 0.3 * effects
    y = [1, 0.5, 0.2, 0, 0] @ x + effects + rng.normal(size=ROWS)
    return pd.DataFrame({"y": y, **{f"x{at + 1}": own for at, own in enumerate(x)}, "a": a, "b": b})


def ratios() -> Iterator[Ratio]:
    frame = generate()

    def ours(cluster, estimator="full"):
        return sw.regress(
            FORMULA, frame, absorb=["a", "b"], cluster=cluster, estimator=estimator
        ).table()

    def theirs(cluster):
        return pyfixest.feols(f"{FORMULA} | a + b", frame, vcov={"CRV1": "+".join(cluster)})

    for cluster, name, at_most in ((["a"], "clustered", 0.5), (["a", "b"], "two-way", None)):
        table, peer = ours(cluster), theirs(cluster)
        assert_allclose(table[["full", "full_se"]], np.c_[peer.coef(), peer.se()], rtol=1e-5)
        work, peer_time = (
            f"Two absorbed factors, 10⁶ rows, {name}",
            seconds(lambda at=cluster: theirs(at)),
        )
        yield Ratio(work, seconds(lambda at=cluster: ours(at)), "pyfixest", peer_time, at_most)
        if at_most:
            blend_time = seconds(lambda at=cluster: ours(at, "blend"))
            yield Ratio("The same, with the default blend", blend_time, "pyfixest", peer_time)

    tracemalloc.start()
    ours(["a"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = frame.memory_usage().sum()
    yield Ratio(
        "Peak memory beyond the input, clustered (MB)", peak / 1e6, "the input", size / 1e6, 2
    )
