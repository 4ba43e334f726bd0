"""Speed of `means` and `rates` when the problem is wide, with each answer checked.

python -m benchmarks.speed_wide_means [ROW ...]
"""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import shrinkwise as sw
from benchmarks.harness import Ratio, seconds
from benchmarks.speed_survey import generate

UNITS, LEVELS = 10_000, 500
ONE_RUN = 0.01  # a budget, in seconds


def _with_levels():
    rng = np.random.default_rng(8)
    level, n = rng.integers(0, LEVELS, UNITS), rng.integers(20, 200, UNITS)
    truth = 0.7 * rng.normal(size=LEVELS)[level] + 0.5 * rng.standard_t(5, UNITS)
    se, rate = 7 / np.sqrt(n), 1 / (1 + np.exp(1 - truth / 2))
    data = pd.DataFrame({"level": level.astype(str), "y": rng.normal(truth, se), "se": se})
    return data.assign(truth=truth, n=n, rate=rate, successes=rng.binomial(n, rate))


def _against_gram(work, make, truth, raw, target=None) -> Ratio:
    def whole():
        fit = make(covariates="~ C(level)")
        fit.summary()
        fit.table()
        assert np.mean((fit.estimate - truth) ** 2) < 0.8 * np.mean((raw - truth) ** 2)

    x = np.random.default_rng(8).normal(size=(UNITS, LEVELS))
    work = f"{work}, {UNITS:,} units, {LEVELS} levels, with summary and table"
    return Ratio(work, seconds(whole, ONE_RUN), "`X.T @ X`", seconds(lambda: x.T @ x, 0.5), target)


def _means(method, target=None) -> Ratio:
    data = _with_levels()
    make = partial(sw.means, data, estimate="y", se="se", method=method)
    return _against_gram(f"`{method}`", make, data.truth, data.y, target)


def _rates() -> Ratio:
    data = _with_levels()
    make = partial(sw.rates, data, successes="successes", trials="n")
    return _against_gram("`rates`", make, data.rate, data.successes / data.n)


def _outcomes(d=50, units=2_000) -> Ratio:
    """The yardstick is the least that a method which treats each unit on its own must do, once."""
    data, names = generate(units, d), [f"y{k + 1}" for k in range(d)]
    data.loc[::10, names[-1]] = np.nan

    def whole():
        fit = sw.means(data, estimate=names, se=["se"] * d, corr=0)
        assert np.mean((fit.lower[:, 0] <= data.truth) & (data.truth <= fit.upper[:, 0])) > 0.93

    marginals = np.ones((d, d)) + data.se.to_numpy()[:, None, None] ** 2 * np.eye(d)
    work = f"Default with intervals, {d} outcomes with gaps, {units:,} units"
    inverses = seconds(lambda: np.linalg.inv(marginals), 0.5)
    return Ratio(work, seconds(whole, ONE_RUN), "an inverse for each unit", inverses)


ROWS = {
    "levels": partial(_means, "auto", 40),
    "reml": partial(_means, "reml"),
    "rates": _rates,
    "outcomes": _outcomes,
}


def ratios() -> Iterator[Ratio]:
    for row in ROWS.values():
        yield row()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    for name in parser.parse_args().rows or ROWS:
        print(ROWS[name](), flush=True)
