"""What a summary's answer singles out, for the report's table and plots to show first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Ints


@dataclass(frozen=True)
class Highlights:
    """The columns and rows that answer the user's question. A lazy table has no `rows` or `units`.

    Attributes
    ----------
    columns : mapping of str to str
        The columns that a decision added to the table, the most telling first, each with what it
        means. Those that hold probabilities are also in `probabilities`.
    probabilities : frozenset of str
    rows : ndarray of int
        Positions in the table of the rows that were selected, or passed a threshold, best first.
    units : mapping of int to ndarray of int
        By the position of an outcome: positions in `by_unit` of the units that were selected,
        passed, or else stand out, best first.
    thresholds : mapping of int to float
        By the position of an outcome: what its true values are compared with, if that is one
        number for all units.
    named : DataFrame, optional
        In place of `units`, for a lazy table: the `outcome`, `name`, `raw`, `estimate`, `lower`
        and `upper` of those that stand out, the furthest first.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    probabilities: frozenset[str] = frozenset()
    rows: Ints = field(default_factory=lambda: np.empty(0, int))
    units: Mapping[int, Ints] = field(default_factory=dict)
    thresholds: Mapping[int, float] = field(default_factory=dict)
    named: pd.DataFrame | None = None
