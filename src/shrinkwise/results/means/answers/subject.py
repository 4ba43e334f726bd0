"""A fit as an answer speaks of it: what its outcomes are called, and how its units are shown."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from shrinkwise.core.blocks import Source, header, reduce_whole
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.results.means.answers.names import labelled
from shrinkwise.results.wording import counted
from shrinkwise.views.text import format_apart, percent, places_apart

Result = TypeVar("Result")


@dataclass(frozen=True)
class Subject:
    """The fit that an answer is about. `rule` has draws. Counting the units may take a pass."""

    rule: ShrinkageRule
    batches: Source[Batch]
    count_units: Callable[[], int]

    @property
    def count(self) -> int:
        """The number of units."""
        return self.count_units()

    @property
    def noun(self) -> str:
        """What a unit is called."""
        return "group" if self.rule.layout.grouping else "unit"

    @property
    def all_units(self) -> str:
        """Such as "929 units"."""
        return counted(self.count, self.noun)

    @property
    def outcomes(self) -> range:
        """Their positions."""
        return range(len(self.rule.layout.outcomes))

    def outcome_name(self, outcome: int) -> str:
        """Its column or, in a long table, its label."""
        layout = self.rule.layout
        name = layout.outcomes[outcome]
        return labelled(layout.long.column, name) if layout.long else name

    def measure(self, outcome: int) -> str:
        """What is estimated, such as "rate of deaths per 1,000"."""
        layout, likelihood = self.rule.layout, self.rule.likelihood
        text = layout.columns.values[0 if layout.long else outcome]
        if likelihood.noun == "rate":
            tally = likelihood.tally(header(self.batches).units.rows(0, 0))
            text = f"rate of {text}{tally.describe_per() if tally else ''}"
        elif layout.grouping:
            text = f"mean {text}"
        if self._is_adjusted:
            text = f"adjusted {text}"
        return f"{text} for {self.outcome_name(outcome)}" if layout.long else text

    def gather(
        self, of_batch: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass, which takes each batch whole."""
        return reduce_whole(self.batches, of_batch, merge)

    def shown(self, rows: pd.DataFrame, reference: str = "") -> pd.DataFrame:
        """The `unit_rows` as text, with their `reference` under that heading if one is given."""
        numbers = rows.reindex(columns=["estimate", "lower", "upper", "raw", "reference"])
        cells = numbers.astype(object)
        for _, own in numbers.groupby(rows["outcome"]):
            values = own.to_numpy()
            # To the decimals that the narrowest interval needs.
            places = places_apart(values[np.argmin(values[:, 2] - values[:, 1]), :3])
            cells.loc[own.index] = [format_apart(each, places) for each in values.tolist()]
        table = pd.DataFrame({"Name": rows["name"]})
        if rows["outcome"].nunique() > 1:
            table["Outcome"] = rows["outcome"].map(self.outcome_name)
        table["Estimate"] = cells["estimate"]
        if reference:
            table[reference] = cells["reference"]
        table[self._interval] = cells["lower"] + " to " + cells["upper"]
        table[self._raw] = cells["raw"].where(rows["raw"].notna(), "none")
        return table

    @property
    def key(self) -> str:
        """What the columns of `shown` mean."""
        own = "its own data, adjusted," if self._is_adjusted else "its own data alone"
        return (
            f"Estimate is the best guess of the true value, after shrinking, and the "
            f"{self._interval} is where that value probably lies. {self._raw} is what {own} say."
        )

    @property
    def _interval(self) -> str:
        return f"{percent(self.rule.level)} interval"

    @property
    def _raw(self) -> str:
        return "Unshrunk" if self._is_adjusted else "Raw"

    @property
    def _is_adjusted(self) -> bool:
        adjusted = self.rule.layout.adjusted
        return bool(adjusted and adjusted.adjusted_for)
