"""What each decision adds to a summary and a table."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Ints
from shrinkwise.views.result_columns import UnitResult
from shrinkwise.views.summary import Passage


@dataclass
class Decided:
    """The decisions add to it in turn, the most telling first."""

    passages: list[Passage] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    values: dict[str, object] = field(default_factory=dict)
    results: list[UnitResult] = field(default_factory=list)  # the columns of ranks and benchmarks
    meanings: dict[str, str] = field(default_factory=dict)  # of each part that is added to a table
    selected: Bools | None = None
    winners: dict[int, Ints] = field(default_factory=dict)  # by outcome, best first
    thresholds: dict[int, float] = field(default_factory=dict)  # by outcome, if units share them

    def select(self, outcome: int, chosen: Ints, units: int) -> None:
        """Record the units that were picked, best first."""
        self.selected, self.winners[outcome] = np.isin(np.arange(units), chosen), chosen
        self.values["selected"] = len(chosen)
        self.meanings["selected"] = "whether it was chosen"
