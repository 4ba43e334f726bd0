"""Passes over a Dask frame; and a Parquet folder four times larger than a memory cap.

python -m benchmarks.speed_streaming [passes | capped_folder]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq

import shrinkwise as sw
from benchmarks.harness import Ratio
from benchmarks.speed_survey import generate

CAP = 1e9  # bytes of resident memory
PART_ROWS, WIDTH = 250_000, 10
COMMANDS = {
    "`means`, REML": ["means", "--estimate", "y", "--se", "se", "--method", "reml"],
    "`means`, default": ["means", "--estimate", "y", "--se", "se"],
    "`means --top`": ["means", "--estimate", "y", "--se", "se", "--top", "1000"],
    "`means --benchmark`": ["means", "--estimate", "y", "--se", "se", "--benchmark", "0"],
    "`regress`, default": ["regress", "y ~ . - se"],
}
ONE = {"estimate": "y1", "se": "se"}
FITS = {
    "`means`": (sw.means, ONE),
    "`means`, a covariate and `follow`": (sw.means, ONE | {"covariates": "x", "follow": "n"}),
    "`means`, two outcomes": (sw.means, {"estimate": ["y1", "y2"], "se": ["se", "se"], "corr": 0}),
    "`means`, a factor": (sw.means, ONE | {"covariates": "x + region"}),
    "`rates`": (sw.rates, {"successes": "common", "trials": "n"}),
    "`rates`, rare counts": (sw.rates, {"successes": "rare", "trials": "n", "covariates": "x"}),
}


def passes() -> Iterator[Ratio]:
    data, reads = generate(400_000), []
    data["y2"] = np.random.default_rng(1).normal(data.truth, np.hypot(1, data.se))

    def read(half: int) -> pd.DataFrame:
        reads.append(half)
        return data[half::2]

    for work, (fit, options) in FITS.items():
        reads.clear()
        fit(dd.from_map(read, [0, 1], meta=data[:0]), **options).summary()
        yield Ratio(f"Passes: {work}, with the summary", reads.count(0), "one pass", 1, 6)


def write_folder(folder: Path) -> int:
    rng, rows = np.random.default_rng(0), 0
    while sum(part.stat().st_size for part in folder.iterdir()) < 4 * CAP:
        part = pd.DataFrame({f"x{k}": rng.normal(size=PART_ROWS) for k in range(WIDTH)})
        part["se"] = rng.uniform(0.5, 1.5, PART_ROWS)
        part["y"] = rng.normal(part.x0, part.se)
        part.to_parquet(folder / f"{rows:012}.parquet", use_dictionary=False)
        rows += PART_ROWS
    return rows


def run_capped(words: list[str]) -> tuple[dict, float, float]:
    """The summary, seconds and peak memory of a command that is killed if it passes the cap."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as out:
        process = psutil.Popen([sys.executable, "-m", "shrinkwise", *words, "--json"], stdout=out)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            if peak > CAP:
                process.kill()
            time.sleep(0.01)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, words)
        out.seek(0)
        return json.load(out), time.perf_counter() - start, peak


def capped_folder() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as name:
        rows = write_folder(Path(name))
        start = time.perf_counter()
        for part in Path(name).iterdir():
            pq.read_table(part)
        reading = time.perf_counter() - start
        for work, (command, *options) in COMMANDS.items():
            summary, elapsed, peak = run_capped([command, name, *options])
            if command == "means":
                assert np.allclose(summary["prior"]["cov"], 1, atol=0.03)
            else:
                assert np.isclose(summary["coef"]["x0"], 1, atol=0.01)
            yield Ratio(f"{work}, {rows:,} rows", elapsed, "Arrow reading all once", reading)
            yield Ratio("Its peak memory, GB", peak / 1e9, "a quarter of the folder", CAP / 1e9, 1)


ROWS = {"passes": passes, "capped_folder": capped_folder}


def ratios(names=ROWS) -> Iterator[Ratio]:
    for name in names:
        yield from ROWS[name]()


if __name__ == "__main__":
    for ratio in ratios(sys.argv[1:] or ROWS):
        print(ratio, flush=True)
