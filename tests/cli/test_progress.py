"""What a terminal shows while a fit runs."""

import io

import dask.dataframe as dd
import pandas as pd
from rich.progress import Progress

import shrinkwise as sw
from shrinkwise.cli import console


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_reads_and_the_priors_tried_are_named(monkeypatch, rng):
    shown = []
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", Terminal())
    monkeypatch.setattr(Progress, "update", lambda _, task, **parts: shown.append(parts))
    data = pd.DataFrame({"y": rng.normal(0, 2, 50)})
    with console.progress("Fitting"):
        sw.means(dd.from_pandas(data, 2), estimate="y", se=1)
    assert {"Step 1", "Step 2", "Trying reml"} <= {each.get("description") for each in shown}
    assert any(0 < each["completed"] < each["total"] for each in shown if "total" in each)
