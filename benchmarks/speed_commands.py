"""The command line, from a cold start, on small files and large.

python -m benchmarks.speed_commands [first_runs | later_runs | million_rows | large_files]
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import shrinkwise as sw
from benchmarks.harness import Ratio, seconds
from benchmarks.speed_survey import generate

COMMANDS = {
    "means": ["--estimate", "y1", "--se", "se"],
    "rates": ["--successes", "common", "--trials", "n"],
    "groups": ["--value", "y1", "--by", "team"],
    "rates, rare": ["--successes", "rare", "--trials", "n"],
    "means, hierarchy": ["--estimate", "y1", "--se", "se", "--covariates", "x + (1|region)"],
    "regress": ["y1 ~ x + region + se + s(n)"],
}
YARDSTICK = "`import statsmodels.api`"
COPY_WITH_ARROW = "import sys, pyarrow.csv as c; c.write_csv(c.read_csv(sys.argv[1]), sys.argv[2])"


def run(*words, **environment):
    command = [sys.executable, *map(str, words)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


def importing() -> float:
    return seconds(lambda: run("-c", "import statsmodels.api"), 4)


def small_commands(folder: Path) -> Iterator[tuple[str, list]]:
    generate(200).to_csv(folder / "small.csv", index=False)
    for name, options in COMMANDS.items():
        yield name, ["-m", "shrinkwise", name.partition(",")[0], folder / "small.csv", *options]
    yield "demo", ["-m", "shrinkwise", "demo"]


def first_runs(folder: Path) -> Iterator[Ratio]:
    yardstick = importing()
    for name, words in small_commands(folder):
        start = time.perf_counter()
        run(*words, NUMBA_CACHE_DIR=str(folder / name))
        yield Ratio(f"`{name}`, first run", time.perf_counter() - start, YARDSTICK, yardstick, 5)


def later_runs(folder: Path) -> Iterator[Ratio]:
    yardstick = importing()
    helping = seconds(lambda: run("-m", "shrinkwise", "--help"))
    yield Ratio("`--help`", helping, YARDSTICK, yardstick)
    for name, words in small_commands(folder):
        later = seconds(lambda words=words: run(*words), 4)
        yield Ratio(f"`{name}`, later runs", later, YARDSTICK, yardstick, 1.5)


def million_rows(folder: Path) -> Iterator[Ratio]:
    source, out = folder / "million.csv", folder / "shrunk.csv"
    generate(10**6).to_csv(source, index=False)
    words = ["-m", "shrinkwise", "means", source, *COMMANDS["means"], "--out", out]
    ours = seconds(lambda: run(*words))
    theirs = seconds(lambda: run("-c", COPY_WITH_ARROW, out, folder / "copy.csv"))
    peer = "starting Python, and Arrow reading and writing the result"
    yield Ratio("`means`, 1,000,000 rows of csv in and out", ours, peer, theirs, 2)


def large_files(folder: Path) -> Iterator[Ratio]:
    for rows, kind in [(10**6, "csv"), (10**6, "parquet"), (10**5, "xlsx")]:
        data, source, out = generate(rows), folder / f"in.{kind}", folder / f"out.{kind}"
        suffix = "excel" if kind == "xlsx" else kind
        read, write = getattr(pd, f"read_{suffix}"), getattr(pd.DataFrame, f"to_{suffix}")
        write(data, source, index=False)
        words = ["-m", "shrinkwise", "means", source, *COMMANDS["means"], "--out", out]
        ours = seconds(lambda words=words: run(*words))
        start = time.perf_counter()
        result = read(out)
        write(result, folder / f"again.{kind}", index=False)
        theirs = time.perf_counter() - start
        assert np.allclose(result.y1_shrunk, sw.means(data, estimate="y1", se="se").estimate)
        work = f"`means`, {rows:,} rows of {kind} in and out"
        yield Ratio(work, ours, "pandas reading and writing the result", theirs)


ROWS = {each.__name__: each for each in (first_runs, later_runs, million_rows, large_files)}


def ratios(names=ROWS) -> Iterator[Ratio]:
    compileall.compile_dir(sw.__path__[0], quiet=1)  # as pip does on installing
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            yield from ROWS[name](Path(folder))


if __name__ == "__main__":
    for ratio in ratios(sys.argv[1:] or ROWS):
        print(ratio, flush=True)
