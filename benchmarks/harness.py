"""Timing of our work and of a peer's, in one run."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# ashr, mixsqp and mashr come from conda-forge, in an R of their own.
CONDA_RSCRIPT = Path(os.environ.get("SHRINKWISE_PEERS", ".peers")) / "bin" / "Rscript"


@dataclass(frozen=True)
class Ratio:
    """One measurement of ours against a peer's or a yardstick's, in the same unit."""

    work: str
    ours: float
    peer: str
    theirs: float
    at_most: float | None = None  # the target for ours / theirs

    def __str__(self) -> str:
        ratio = self.ours / self.theirs
        verdict = ""
        if self.at_most is not None:
            verdict = f"{_phrase(self.at_most)}: {'met' if ratio <= self.at_most else 'MISSED'}"
        cells = [self.work, f"{self.ours:.3g}", self.peer, f"{self.theirs:.3g}", _phrase(ratio)]
        return f"| {' | '.join(cells)} | {verdict} |"


def _phrase(ratio: float) -> str:
    return f"{ratio:.3g}×" if ratio >= 0.5 else f"1/{1 / ratio:,.3g}"


def seconds(work: Callable[[], object], budget: float = 1.5) -> float:
    """The fastest warm run of `work`, repeated for about `budget` seconds."""
    work()
    times: list[float] = []
    while sum(times) < budget and len(times) < 200:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


_R_PRELUDE = """
folder <- commandArgs(TRUE)[1]
shapes <- jsonlite::fromJSON(file.path(folder, "shapes.json"), simplifyVector = FALSE)
for (name in names(shapes)) {
  shape <- unlist(shapes[[name]])
  values <- readBin(file.path(folder, name), "double", prod(shape))
  assign(name, if (length(shape) > 1) array(values, shape) else values)
}
seconds <- function(work, budget = 1.5) {
  once <- function() { start <- Sys.time(); work(); as.numeric(Sys.time() - start, units = "secs") }
  times <- once()
  while ((length(times) < 2 && times[1] < 10) || (sum(times) < budget && length(times) < 200))
    times <- c(times, once())
  min(times)
}
"""
_R_ENDING = 'jsonlite::write_json(out, file.path(folder, "out"), digits = NA, auto_unbox = TRUE)'


def run_r(code: str, rscript: str | Path = "Rscript", **arrays: np.ndarray) -> dict:
    """Run R code that sees `arrays` and `seconds(function)`, and return its list `out`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for key, array in arrays.items():
            np.asarray(array, float).ravel(order="F").tofile(folder / key)
        (folder / "shapes.json").write_text(json.dumps({k: np.shape(v) for k, v in arrays.items()}))
        (folder / "code.R").write_text(f"{_R_PRELUDE}\n{code}\n{_R_ENDING}\n")
        done = subprocess.run([rscript, folder / "code.R", folder], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"R failed; `make peers` installs the peers.\n{done.stderr}")
        return json.loads((folder / "out").read_text())
