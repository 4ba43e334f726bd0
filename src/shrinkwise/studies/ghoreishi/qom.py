"""The application: predict a university's second semester from its first (the paper's Table 3)."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import check_whole
from shrinkwise.datasets import qom as qom_data
from shrinkwise.estimates.reading.counts.trials import arcsine
from shrinkwise.results.means.entry import means
from shrinkwise.studies.ghoreishi.figures import tse_against_c
from shrinkwise.studies.ghoreishi.methods import PAPER_METHODS, covariances
from shrinkwise.studies.ghoreishi.oracle import oracle_loss
from shrinkwise.studies.options import Progress, checked_progress
from shrinkwise.studies.study import Study

C_VALUES = (0.25, 1, 2, 5, 10)  # of the constant in the correlation, which the paper varies

_SURE = PAPER_METHODS["SURE"]
_METHODS: dict[str, dict[str, Any]] = {
    "SURE": _SURE,
    "SURE, grand mean": _SURE | {"toward": "mean"},
    "SURE, full": _SURE | {"prior_cov": "full"},
    "SURE, full, grand mean": _SURE | {"prior_cov": "full", "toward": "mean"},
    "moments": PAPER_METHODS["moments"],
    "ML": PAPER_METHODS["ML"],
    "default": {"loss": "raw"},
}


class Semester(NamedTuple):
    """Each department's excellent and poor students, (N, 2), and all its students, (N, 1)."""

    counts: Floats
    total: Floats

    @classmethod
    def read(cls, number: int) -> Semester:
        """Semester 1 or 2 of the bundled data."""
        grades = qom_data()
        counts = grades[[f"excellent{number}", f"poor{number}"]].to_numpy(float)
        return cls(counts, grades[[f"total{number}"]].to_numpy(float))

    @property
    def y(self) -> Floats:
        """The two shares on the arcsine scale."""
        return arcsine(self.counts, self.total)

    @property
    def se(self) -> Floats:
        """The standard errors of `y`."""
        return np.tile(0.5 / np.sqrt(self.total), 2)

    def corr(self, c: float) -> Floats:
        """The paper's equation 5.1. `rates` uses another, which cannot reach −1."""
        return -np.sqrt(np.prod((self.counts + c) / (self.total - self.counts + c), axis=1))


def qom(*, seed: int = 0, progress: Progress | None = None) -> Study:
    """Fit 24 departments' shares of excellent and poor students, and score on the next semester.

    The score is TSE, the total squared error on the arcsine scale less the second semester's own
    noise. c is the constant in the paper's formula for the correlation of the two shares.

    Parameters
    ----------
    seed : int, default 0
        For the folds of the default method. No other method is random.
    progress : callable, optional
        Called as ``progress(done, total)``.

    Returns
    -------
    Study
        The table `tse` has a row for each method and a column for each c. Λ is diagonal and the
        centre free, unless the row says otherwise. "hindsight" is the least TSE that any such
        prior gives. The figure `tse` plots the table.
    """
    check_whole("seed", seed, 0)
    progress = checked_progress(progress)
    first, second = Semester.read(1), Semester.read(2)
    columns = {}
    for done, c in enumerate(C_VALUES, start=1):
        columns[f"c={c:g}"] = _scores(first, second, c, seed)
        progress(done, len(C_VALUES))
    table = pd.DataFrame(columns).reset_index(names="method")
    return Study({"tse": table}, {"tse": partial(tse_against_c, table, C_VALUES)}, decimals=3)


def _scores(first: Semester, second: Semester, c: float, seed: int) -> pd.Series:
    tse = {}
    for name, options in _METHODS.items():
        fit = means(estimate=first.y, se=first.se, corr=first.corr(c), seed=seed, **options)
        score = fit.score(estimate=second.y, se=second.se, corr=second.corr(c))
        tse[name] = score["tse"]
    least = oracle_loss(first.y, covariances(first.se, first.corr(c)), truth=second.y)
    return pd.Series({"raw": score["raw_tse"], **tse, "hindsight": least - np.sum(second.se**2)})
