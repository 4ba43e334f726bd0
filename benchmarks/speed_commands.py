"""The command line, from a cold start, on small files and large."""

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
    "regress": ["y1 ~ x + region + se + s(n)"],
}
YARDSTICK = "`import statsmodels.api`"


def run(*words, **environment):
    command = [sys.executable, *map(str, words)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


def ratios() -> Iterator[Ratio]:
    importing = seconds(lambda: run("-c", "import statsmodels.api"), 4)
    yield Ratio(
        "`--help`", seconds(lambda: run("-m", "shrinkwise", "--help")), YARDSTICK, importing
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generate(200).to_csv(folder / "small.csv", index=False)
        for command, options in [*COMMANDS.items(), ("demo", None)]:
            words = [
                "-m",
                "shrinkwise",
                command,
                *([folder / "small.csv", *options] if options else []),
            ]
            start = time.perf_counter()
            run(*words, NUMBA_CACHE_DIR=str(folder / command))
            yield Ratio(
                f"`{command}`, first run", time.perf_counter() - start, YARDSTICK, importing, 10
            )
            later = seconds(lambda words=words: run(*words), 4)
            yield Ratio(f"`{command}`, later runs", later, YARDSTICK, importing, 1.5)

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
