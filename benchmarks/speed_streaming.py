"""A Parquet folder four times larger than a memory cap, through the command line."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq

from benchmarks.harness import Ratio

CAP = 1e9  # bytes of resident memory
PART_ROWS, WIDTH = 250_000, 10
COMMANDS = {
    "`means`, REML": ["means", "--estimate", "y", "--se", "se", "--method", "reml"],
    "`means`, default": ["means", "--estimate", "y", "--se", "se"],
    "`regress`, default": ["regress", "y ~ . - se"],
}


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


def ratios() -> Iterator[Ratio]:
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
