"""Speed of `regress` on wide designs, with every timed answer checked.

python -m benchmarks.speed_wide_regression [ROW ...]
"""

import sys
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import shrinkwise as sw
from benchmarks import speed_curves
from benchmarks.harness import Ratio, run_r, seconds

SLOPES = np.linspace(1, 0.1, 10)
GLMNET = """
loadNamespace("glmnet")
out <- list(seconds = seconds(function() glmnet::cv.glmnet(x, y, nfolds = 10)))
out$coef <- as.numeric(coef(glmnet::glmnet(x, y, lambda = penalty, thresh = 1e-14, maxit = 1e7)))
"""


def generate(rows, width):
    """The response and then the columns, of which ten matter."""
    rng = np.random.default_rng(rows + width)
    x = rng.normal(size=(rows, width))
    return np.column_stack([rng.normal(x[:, : len(SLOPES)] @ SLOPES), x])


def timed_once(*arguments, **options):
    """A fit, and the seconds that it and its summary take. No formula is parsed beforehand."""
    sw.regress(generate(20_000, 30)).summary()  # loads the kernels
    start = time.perf_counter()
    fit = sw.regress(*arguments, **options)
    fit.summary()
    return fit, time.perf_counter() - start


def product(rows, width):
    matrix = np.random.default_rng(0).normal(size=(rows, width))
    return seconds(lambda: matrix.T @ matrix, budget=0.5)


def factor(rows=20_000, levels=1_000) -> Iterator[Ratio]:
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=rows), rng.integers(levels, size=rows)
    means = x + rng.normal(0, 0.5, levels)[codes]
    frame = pd.DataFrame({"y": rng.normal(means), "x": x, "g": [f"g{code}" for code in codes]})
    fit, ours = timed_once("y ~ x + g", frame)
    assert np.std(fit.fitted - means) < 0.25
    work = f"Blend and summary, {rows:,} rows, a factor of {levels:,} levels"
    yield Ratio(work, ours, "X.T @ X", product(rows, levels), 12)


def columns(rows=5_000, width=1_500) -> Iterator[Ratio]:
    fit, ours = timed_once(generate(rows, width))
    assert_allclose(fit.coef[1:11], SLOPES, atol=0.1)
    yield Ratio(
        f"Blend and summary, {rows:,} × {width:,}", ours, "X.T @ X", product(rows, width), 40
    )


def lasso(rows=100, width=20_000) -> Iterator[Ratio]:
    matrix = generate(rows, width)
    fit, ours = timed_once(matrix, estimator="lasso")
    r = run_r(GLMNET, x=matrix[:, 1:], y=matrix[:, 0], penalty=np.array([fit.penalty]))
    assert_allclose(fit.coef, r["coef"], atol=1e-4)
    work = f"Cross-validated lasso and summary, {rows:,} × {width:,}"
    yield Ratio(work, ours, "cv.glmnet", r["seconds"], 1 / 2)


ROWS = {"factor": factor, "columns": columns, "splines": speed_curves.many_splines, "lasso": lasso}


def ratios(names=("factor", "columns", "lasso")) -> Iterator[Ratio]:
    """The splines are timed with the other curves, unless they are asked for."""
    for name in names:
        yield from ROWS[name]()


if __name__ == "__main__":
    for ratio in ratios(sys.argv[1:] or ROWS):
        print(ratio, flush=True)
