"""What each decision adds to a summary and a table."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Ints
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.views.result_columns import UnitResult
from shrinkwise.views.summary import Passage


@dataclass
class Decided:
    """The decisions add to it in turn, the most telling first."""

    passages: list[Passage] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    values: dict[str, object] = field(default_factory=dict)
    # The columns of ranks and benchmarks, for a batch of units.
    results: list[Callable[[Batch], list[UnitResult]]] = field(default_factory=list)
    meanings: dict[str, str] = field(default_factory=dict)  # of each part that is added to a table
    selected: Callable[[Batch], Bools] | None = None
    count_selected: int = 0
    winners: dict[int, Ints] = field(default_factory=dict)  # by outcome, best first
    thresholds: dict[int, float] = field(default_factory=dict)  # by outcome, if units share them

    def copy(self) -> Decided:
        """One that can be added to, and leave this as it is."""
        return Decided(**{name: copy(part) for name, part in vars(self).items()})

    def select(self, outcome: int, chosen: Ints, units: int) -> None:
        """Record the units that were picked, best first."""
        is_chosen = np.isin(np.arange(units), chosen)
        self.select_lazily(outcome, lambda _: is_chosen, len(chosen))
        self.winners[outcome] = chosen

    def select_lazily(self, outcome: int, selected: Callable[[Batch], Bools], count: int) -> None:
        """Record how to find the units that were picked."""
        self.selected, self.winners[outcome] = selected, np.empty(0, int)
        self.values["selected"] = self.count_selected = count
        self.meanings["selected"] = "whether it was chosen"
