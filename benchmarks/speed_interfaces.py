"""Every kind of fit, with its summary and table, through each interface and at three sizes.

python -m benchmarks.speed_interfaces [FEATURE ...]

Each row is against pandas at the same size, and pandas against a tenth of the rows.
"""

import contextlib
import io
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from numpy.testing import assert_allclose

import shrinkwise as sw
from benchmarks.harness import Ratio, seconds
from shrinkwise.cli import main

SMALL, USUAL, LARGE = 300, 30_000, 300_000
BUDGET = 0.1  # seconds
ONE = {"estimate": "y", "se": "se"}
LINEAR = "y ~ x + z + region"
FEATURES = {
    "means": ("means", ONE),
    "covariates": ("means", ONE | {"covariates": "x + region", "follow": "n"}),
    "student": ("means", ONE | {"df": "n"}),
    "summaries": ("means", {"estimate": "y", "sd": "sd", "n": "n"}),
    "outcomes": ("means", {"estimate": ["y", "y2"], "se": ["se", "se"], "corr": 0}),
    "nested-units": ("means", ONE | {"covariates": "x + (1|area)"}),
    "binomial": ("rates", {"successes": "successes", "trials": "n"}),
    "rare": ("rates", {"successes": "events", "trials": "n"}),
    "poisson": ("rates", {"events": "events", "exposure": "n", "covariates": "x"}),
    "groups": ("groups", {"value": "y", "by": "team"}),
    "skewed-groups": ("groups", {"value": "cost", "by": "team"}),
    "adjusted-groups": ("groups", {"value": "y", "by": "team", "adjust": "x + region"}),
    "yes-no-groups": ("groups", {"value": "won", "by": "team", "adjust": "x"}),
    "regress": ("regress", {"formula": LINEAR}),
    "lasso": ("regress", {"formula": LINEAR, "estimator": "lasso"}),
    "splines": ("regress", {"formula": "y ~ s(x) + s(z) + region"}),
    "log-response": ("regress", {"formula": "log(cost) ~ x + z + region"}),
    "clusters": ("regress", {"formula": LINEAR, "cluster": "area"}),
    "time": ("regress", {"formula": LINEAR, "time": "period"}),
    "absorbed": ("regress", {"formula": LINEAR, "absorb": "team"}),
    "shrunk-levels": ("regress", {"formula": f"{LINEAR} + (1|team)"}),
    "logistic": ("regress", {"formula": "won ~ x + z + region"}),
    "counts": ("regress", {"formula": "events ~ x + region", "family": "poisson", "exposure": "n"}),
}


def generate(rows) -> pd.DataFrame:
    rng = np.random.default_rng([rows, 19])
    n, (x, z) = rng.integers(5, 300, rows), rng.normal(size=(2, rows))
    team = rng.integers(0, rows // 12, rows)
    area = team % int(np.sqrt(rows))
    truth = 0.4 * x + 0.2 * np.sin(2 * z) + 0.3 * rng.laplace(size=rows)
    truth += 0.3 * rng.normal(size=rows)[team] + 0.2 * rng.normal(size=rows)[area]
    chance = 1 / (1 + np.exp(1 - truth / 2))
    columns = {
        "period": np.arange(rows),
        "team": np.char.add("t", team.astype(str)),
        "area": np.char.add("a", area.astype(str)),
        "region": rng.choice(["north", "south", "east", "west", "centre"], rows),
        "n": n,
        "x": x,
        "z": z,
        "se": 5 / np.sqrt(n),
        "sd": 5 * np.sqrt(rng.chisquare(n - 1) / (n - 1)),
        "y": rng.normal(truth, 5 / np.sqrt(n)),
        "y2": rng.normal(truth / 2, 5 / np.sqrt(n)),
        "cost": rng.lognormal(truth),
        "won": rng.binomial(1, chance),
        "successes": rng.binomial(n, chance),
        "events": rng.binomial(n, chance / 50),
    }
    return pd.DataFrame(columns)


def in_python(command, options, data):
    fit = getattr(sw, command)(data=data, **options)
    fit.summary()
    return fit.table()


def from_command_line(command, options, source: Path, out: Path):
    """In this process, since `speed_commands` times the start."""
    words = [command, str(source), "--out", str(out)]
    for name, value in options.items():
        for each in value if isinstance(value, list) else [value]:
            words += [str(each)] if name == "formula" else [f"--{name}", str(each)]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        main(words)
    return out


def _peak_bytes(work) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _interfaces(name, data, folder: Path, base: float) -> Iterator[Ratio]:
    (command, options), source = FEATURES[name], folder / f"{len(data)}.csv"
    arrays, polars = {key: data[key].to_numpy() for key in data}, pl.from_pandas(data)
    ways = {
        "arrays": lambda: in_python(command, options, arrays),
        "polars": lambda: in_python(command, options, polars),
        "CSV": lambda: from_command_line(command, options, source, folder / f"{name}.csv"),
    }
    expected = in_python(command, options, data).select_dtypes(float).iloc[:, -1]
    for way, work in ways.items():
        found = work()
        found = pd.read_csv(found) if isinstance(found, Path) else found
        assert_allclose(found[expected.name], expected, rtol=1e-4, atol=1e-6)
        yield Ratio(f"{name}, {len(data):,} rows, {way}", seconds(work, BUDGET), "pandas", base)


def ratios(names=FEATURES) -> Iterator[Ratio]:
    tables = {rows: generate(rows) for rows in (SMALL, USUAL, LARGE)}
    with tempfile.TemporaryDirectory() as folder:
        for rows, data in tables.items():
            data.to_csv(Path(folder, f"{rows}.csv"), index=False)
        for name in names:
            work = {
                rows: lambda name=name, data=data: in_python(*FEATURES[name], data)
                for rows, data in tables.items()
            }
            times = {rows: seconds(each, BUDGET) for rows, each in work.items()}
            for rows in (SMALL, LARGE):
                yield from _interfaces(name, tables[rows], Path(folder), times[rows])
            peaks, tenth = [_peak_bytes(work[rows]) / 1e6 for rows in (LARGE, USUAL)], "a tenth"
            yield Ratio(f"{name}, {LARGE:,} rows, pandas", times[LARGE], tenth, times[USUAL], 12)
            yield Ratio(f"{name}, {LARGE:,} rows, peak MB", peaks[0], tenth, peaks[1], 12)


if __name__ == "__main__":
    for ratio in ratios(sys.argv[1:] or FEATURES):
        print(ratio, flush=True)
