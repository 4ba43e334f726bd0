"""Speed of s(.) and of many splines, with every timed answer checked."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import shrinkwise as sw
from benchmarks.harness import Ratio, run_r, seconds

ROWS = 10_000
BAM = """
data <- data.frame(x)
formula <- reformulate(sprintf("s(%s)", names(data)), "y")
data$y <- y
loadNamespace("mgcv")
out <- list(default = seconds(function() fit <<- mgcv::bam(formula, data = data, select = TRUE)),
  discrete = seconds(function() mgcv::bam(formula, data = data, select = TRUE, discrete = TRUE)))
out$fitted <- unname(fitted(fit))
"""


def generate(width):
    """Three curved columns, two straight ones and the rest absent; and the true means."""
    rng = np.random.default_rng(width)
    x = rng.uniform(size=(width, ROWS))
    means = np.sin(6 * x[0]) + 4 * (x[1] - 0.5) ** 2 + np.exp(2 * x[2]) + x[3] + 0.5 * x[4]
    return pd.DataFrame(x.T).add_prefix("x").assign(y=rng.normal(means)), means


def against_bam() -> Iterator[Ratio]:
    frame, means = generate(10)
    r = run_r(BAM, x=frame.drop(columns="y"), y=frame.y)
    assert np.std(sw.regress("y ~ s(.)", frame).fitted - means) < 1.5 * np.std(r["fitted"] - means)
    work, ours = f"s(.), {ROWS:,} × 10", seconds(lambda: sw.regress("y ~ s(.)", frame).coef)
    yield Ratio(work, ours, "mgcv bam with selection", r["default"], 1 / 10)
    yield Ratio(work, ours, "the same with discrete=TRUE", r["discrete"])


def many_splines() -> Iterator[Ratio]:
    frame, means = generate(40)
    named = " + ".join(f"s({name})" for name in frame.columns[:-1])
    for work, terms in [("s(.) on 40 columns", "s(.)"), ("40 named splines", named)]:
        fit = sw.regress(f"y ~ {terms}", frame)
        assert np.std(fit.fitted - means) < 0.15
        matrix = np.random.default_rng(0).normal(size=(ROWS, len(fit.coef)))
        ours = seconds(lambda terms=terms: sw.regress(f"y ~ {terms}", frame).summary())
        product = seconds(lambda matrix=matrix: matrix.T @ matrix)
        yield Ratio(f"{work} and the summary, {ROWS:,} rows", ours, "X.T @ X", product, 40)


def ratios() -> Iterator[Ratio]:
    yield from against_bam()
    yield from many_splines()
