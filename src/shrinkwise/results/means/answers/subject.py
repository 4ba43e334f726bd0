"""A fit as an answer speaks of it: the names of its outcomes and units, and a few units' rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeVar

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Ints
from shrinkwise.core.blocks import Source, header, reduce_whole
from shrinkwise.data.levels import as_number, level_label
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.layout import Batch, Layout
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.results.wording import counted
from shrinkwise.views.text import format_apart, percent, places_apart

Result = TypeVar("Result")

_NAMING_COLUMNS = 2  # as for a first name and a surname
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Subject:
    """`rule` has draws. Counting the units may take a pass."""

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
        return _labelled(layout.long.column, name) if layout.long else name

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


def unit_rows(rule: ShrinkageRule, batch: Batch, outcome: int, positions: Ints) -> pd.DataFrame:
    """A few units: `outcome`, `position`, `name`, `raw`, `estimate`, `lower` and `upper`."""
    units, values = batch.units.take(positions), np.empty((4, 0))
    if len(positions):
        estimate = rule.ensemble.estimates(units)
        _, lower, upper = rule.spreads(units, estimate)
        raw = rule.likelihood.raw_values(units)[0]
        values = np.array([raw, estimate, lower, upper])[:, :, outcome]
    columns = dict(zip(["raw", "estimate", "lower", "upper"], values, strict=True))
    names = unit_names(rule.layout, batch, positions)
    return pd.DataFrame({"outcome": outcome, "position": positions, "name": names, **columns})


def furthest(
    subject: Subject, outcome: int, lead: Callable[[Batch], np.ndarray], count: int
) -> pd.DataFrame:
    """The `unit_rows` of so many units with the largest `lead`, NaN aside, and that: one pass."""
    rule = subject.rule

    def of_batch(batch: Batch) -> pd.DataFrame:
        leads = lead(batch)
        known = np.flatnonzero(~np.isnan(leads))
        first = known[largest(leads[known], count)]
        return unit_rows(rule, batch, outcome, first).assign(lead=leads[first])

    def merged(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
        both = pd.concat([left, right], ignore_index=True)
        return both.iloc[largest(both["lead"].to_numpy(), count)].reset_index(drop=True)

    return subject.gather(of_batch, merged)


def largest(scores: np.ndarray, count: int) -> Ints:
    """The positions of so many of the largest scores, in falling order. Ties keep their order."""
    contenders = np.arange(len(scores))
    if len(scores) > count:
        contenders = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:count]]


def unit_names(layout: Layout, batch: Batch, positions: Ints) -> list[str]:
    """By the ids or, without any, by the row and whatever text it starts with."""
    if not len(positions):
        return []
    if layout.ids:
        return _joined({name: batch.ids[name].iloc[positions] for name in layout.ids})
    table = batch.table
    if table is None:
        return [f"row {position}" for position in positions]
    rows = _row_names(table, positions)
    leading = [name for name in table.columns[:_NAMING_COLUMNS] if table.columns.count(name) == 1]
    names = list(takewhile(lambda name: _is_text(table.series(name).iloc[0]), leading))
    if not names:
        return rows
    texts = _joined({name: table.series(name).iloc[positions] for name in names})
    return [f"{text} ({row})" for text, row in zip(texts, rows, strict=True)]


def _row_names(table: Table, positions: Ints) -> list[str]:
    index = (
        table.frame.index if isinstance(table.frame, pd.DataFrame) else pd.RangeIndex(len(table))
    )
    if index.nlevels > 1:
        return _joined(dict(index[positions].to_frame(allow_duplicates=True).items()))
    # Each partition may count its rows from 0.
    place = f" of partition {table.partition}" if table.partition and index[0] == 0 else ""
    return [_labelled(str(index.name or "row"), label) + place for label in index[positions]]


def _is_text(cell: object) -> bool:
    return isinstance(cell, str) and as_number(cell) is None


def _joined(columns: dict[str, pd.Series]) -> list[str]:
    parts = [[_labelled(name, cell) for cell in cells] for name, cells in columns.items()]
    names = map(" ".join, zip(*parts, strict=True))
    return [name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "…" for name in names]


def _labelled(column: str, cell: object) -> str:
    """A bare number would be taken for a result, so it follows its column's name."""
    label = level_label(cell)
    if isinstance(cell, pd.Timestamp):
        return label.removesuffix(" 00:00:00")
    return f"{column} {label}" if label.isdigit() else label
