"""Speed of `means` and `rates` when the problem is wide, with each answer checked.

python -m benchmarks.speed_wide_means [ROW ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import shrinkwise as sw
from benchmarks.harness import Ratio, seconds

UNITS, LEVELS = 10_000, 500
FIRST_RELEASE = "33ddbd8"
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


_FIT_OUTCOMES = """
import sys, time, numpy as np, shrinkwise as sw
y, se, truth = np.load(sys.argv[1])
sw.means(estimate=y[:, -3:], se=se[:, -3:], corr=0).lower  # which compiles
start = time.perf_counter()
fit = sw.means(estimate=y, se=se, corr=0)
assert np.mean((fit.lower <= truth) & (truth <= fit.upper)) > 0.93
print(time.perf_counter() - start)
"""


def _outcomes(is_proportional, target=None, d=50, units=2_000) -> Ratio:
    """No peer fits this, so the yardstick is the first release, taken from git."""
    rng = np.random.default_rng(8)
    truth = 0.5 * rng.standard_t(4, (units, 1)) + 0.2 * rng.normal(size=(units, d))
    se = 7 / np.sqrt(rng.integers(10, 400, (units, 1 if is_proportional else d))) * np.ones(d)
    y = rng.normal(truth, se)
    y[::10, -1] = np.nan
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.npy")
        np.save(data, [y, se, truth])
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "src"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        command = [sys.executable, "-c", _FIT_OUTCOMES, data]
        ours, theirs = (
            float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": source}))
            for source in ("", f"{folder}/src")
        )
    errors = "proportional" if is_proportional else "unrelated"
    work = f"Default with intervals, {d} outcomes, {errors} errors, {units:,} units"
    return Ratio(work, ours, "version 0.1.0", theirs, target)


ROWS = {
    "levels": partial(_means, "auto", 40),
    "reml": partial(_means, "reml"),
    "rates": _rates,
    "outcomes": partial(_outcomes, True, 1 / 5),
    "unrelated": partial(_outcomes, False),
}


def ratios() -> Iterator[Ratio]:
    for row in ROWS.values():
        yield row()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    for name in parser.parse_args().rows or ROWS:
        print(ROWS[name](), flush=True)
