"""Accuracy of `regress`: the default's prediction risk, and spline curves against mgcv's.

python -m benchmarks.accuracy_regression [blend | splines] [--repeats N] [--seed N]
"""

import argparse
import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

import shrinkwise as sw
from benchmarks.harness import run_r
from shrinkwise.data.table import Table

SIZES = (60, 200, 2_000)
NOISES = ("normal", "heteroscedastic", "t3")
RIVALS = ("full", "lasso", "ridge")
OVER_FULL, OVER_BEST, OVER_MGCV = 1.03, 1.10, 1.10
TEST_ROWS = 2_000


@dataclass(frozen=True)
class Scenario:
    """A formula, and a function (rng, rows to draw, training size) -> (predictors, true mean)."""

    formula: str
    draw: Callable[[np.random.Generator, int, int], tuple[pd.DataFrame, np.ndarray]]


def correlated(rng, rows, width, correlation):
    lags = abs(np.subtract.outer(range(width), range(width)))
    values = rng.normal(size=(rows, width)) @ np.linalg.cholesky(correlation**lags).T
    return pd.DataFrame(values, columns=[f"x{number + 1}" for number in range(width)])


def linear(coefficients, correlation=0.4):
    def draw(rng, rows, size):
        beta = np.array(coefficients(size), dtype=float)
        predictors = correlated(rng, rows, len(beta), correlation)
        return predictors, predictors.to_numpy() @ beta

    return Scenario("y ~ .", draw)


def with_factors(rng, rows, size):
    data = correlated(rng, rows, 6, 0.4)
    a, b, c = (rng.integers(levels, size=rows) for levels in (3, 4, 5))
    mean = data.x1 * (0.8 + 0.4 * (a == 1)) + 0.3 * data.x2 + 0.5 * a + 0.15 * (b % 2)
    return data.assign(a=a, b=b, c=c), mean.to_numpy()


def with_curve(rng, rows, size):
    data, t = correlated(rng, rows, 12, 0.4), rng.uniform(size=rows)
    data["x2"] += 2 * t
    mean = data.x1 + 0.5 * data.x2 + 0.2 * data.x3 + 0.1 * data.x4 + np.sin(6 * t)
    return data.assign(t=t), mean.to_numpy()


MAIN = [1, 0.8, 0.6, 0.5]
SCENARIOS = {
    "four, then zeros": linear(lambda n: MAIN + [0] * 16),
    "four, then 1/√n": linear(lambda n: MAIN + [n**-0.5] * 16),
    "±2/√n": linear(lambda n: [2 * n**-0.5, -2 * n**-0.5] * 10),
    "1/j": linear(lambda n: 1 / np.arange(1, 21)),
    "all 8/√n": linear(lambda n: [8 * n**-0.5] * 20),
    "all zero": linear(lambda n: [0] * 20),
    "correlation 0.9": linear(lambda n: [0.5, 0, 0, -0.5, 0] * 4, correlation=0.9),
    "five, all large": linear(lambda n: [2, -1.5, 1, 1, -1], correlation=0.0),
    "factors": Scenario("y ~ (x1 + x2) * C(a) + x3 + x4 + x5 + x6 + C(b) + C(c)", with_factors),
    "a curve": Scenario("y ~ . + s(t)", with_curve),
}


def noise(rng, kind, predictors):
    """Errors of variance 1."""
    if kind == "t3":
        return rng.standard_t(3, len(predictors)) / np.sqrt(3)
    scale = np.sqrt(0.2 + 0.8 * predictors.x1.to_numpy() ** 2) if kind != "normal" else 1.0
    return scale * rng.normal(size=len(predictors))


def prediction_losses(scenario, size, kind, rng):
    """One data set's squared error against the true mean of new rows, by estimator."""
    predictors, mean = scenario.draw(rng, size + TEST_ROWS, size)
    train, new = predictors[:size], predictors[size:]
    fit = sw.regress(scenario.formula, train.assign(y=mean[:size] + noise(rng, kind, train)))
    coefficients = fit.coefficients(["blend", *RIVALS])
    matrix = design_matrix(fit, new)
    return ((matrix @ coefficients.to_numpy() - mean[size:, None]) ** 2).mean(axis=0)


def design_matrix(fit, new):
    design = fit.model.design
    with warnings.catch_warnings(action="ignore", category=sw.ShrinkwiseWarning):
        matrix = pd.DataFrame(design.matrix(Table.of(new)), columns=design.names)
    return matrix.assign(Intercept=1.0)[fit.coef.index].to_numpy()


def ratio(ours, theirs):
    """The ratio of two paired means, and its Monte Carlo standard error."""
    value = ours.mean() / theirs.mean()
    return value, (ours - value * theirs).std(ddof=1) / theirs.mean() / np.sqrt(len(ours))


def verdict(value, error, limit):
    mark = "" if value <= limit else " (within error)" if value - 2 * error <= limit else " MISSED"
    return f"{value:.2f} ± {error:.2f}{mark}"


def blend_rows(repeats, seed) -> Iterator[str]:
    yield "| Truth | n | Noise | Over full | Best rival | Over the best |"
    yield "|---|---|---|---|---|---|"
    for cell, (name, size, kind) in enumerate(itertools.product(SCENARIOS, SIZES, NOISES)):
        rng = np.random.default_rng([seed, cell])
        draws = [prediction_losses(SCENARIOS[name], size, kind, rng) for _ in range(repeats)]
        blend, *rivals = np.transpose(draws)
        best = int(np.argmin([losses.mean() for losses in rivals]))
        over_full = verdict(*ratio(blend, rivals[0]), OVER_FULL)
        over_best = verdict(*ratio(blend, rivals[best]), OVER_BEST)
        yield f"| {name} | {size:,} | {kind} | {over_full} | {RIVALS[best]} | {over_best} |"


CURVES = {
    "straight": lambda u: 2 * u,
    "smooth": lambda u: np.sin(2 * np.pi * u),
    "wiggly": lambda u: np.sin(8 * np.pi * u),
    "a bump": lambda u: 2 * np.exp(-200 * (u - 0.3) ** 2),
}
SPACINGS = {
    "uniform": lambda rng, shape: rng.uniform(size=shape),
    "skewed": lambda rng, shape: rng.lognormal(-1.6, 0.7, size=shape),
}
MGCV = """
out <- list(fitted = sapply(seq_len(ncol(x)), function(j) {
  fitted(mgcv::gam(y ~ s(x), data = data.frame(x = x[, j], y = y[, j]), method = "REML"))
}))
"""


def spline_rows(repeats, seed) -> Iterator[str]:
    yield "| Truth | x | n | Squared error over mgcv's |"
    yield "|---|---|---|---|"
    for cell, (name, spacing, size) in enumerate(itertools.product(CURVES, SPACINGS, (100, 500))):
        rng = np.random.default_rng([seed, cell])
        x = SPACINGS[spacing](rng, (size, repeats))
        truth = CURVES[name](x)
        y = truth + 0.5 * rng.normal(size=x.shape)
        samples = ({"x": each_x, "y": each_y} for each_x, each_y in zip(x.T, y.T, strict=True))
        ours = np.column_stack([sw.regress("y ~ s(x)", sample).fitted for sample in samples])
        theirs = np.array(run_r(MGCV, x=x, y=y)["fitted"])
        errors = [((fitted - truth) ** 2).mean(axis=0) for fitted in (ours, theirs)]
        yield f"| {name} | {spacing} | {size} | {verdict(*ratio(*errors), OVER_MGCV)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["blend", "splines"])
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for part, rows in {"blend": blend_rows, "splines": spline_rows}.items():
        if arguments.part in (None, part):
            for row in rows(arguments.repeats, arguments.seed):
                print(row, flush=True)
            print()


if __name__ == "__main__":
    main()
