"""Reading a clean file, with every check, against pandas with none."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import shrinkwise as sw
from benchmarks.harness import Ratio, seconds
from benchmarks.speed_survey import generate

FORMATS = {
    "csv": (10**6, pd.DataFrame.to_csv, pd.read_csv),
    "xlsx": (5 * 10**4, pd.DataFrame.to_excel, partial(pd.read_excel, engine="calamine")),
}


def ratios() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        for kind, (rows, write, read) in FORMATS.items():
            path = Path(folder, f"table.{kind}")
            write(generate(rows), path, index=False)
            ours, theirs = seconds(partial(sw.read, path)), seconds(partial(read, path))
            yield Ratio(f"`read`, {rows:,} rows of {kind}", ours, "pandas", theirs)
