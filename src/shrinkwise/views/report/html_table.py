"""A table as escaped HTML rows that fit a budget of bytes, with a key to its columns."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from shrinkwise.core.errors import listing
from shrinkwise.views.tables.digits import as_text
from shrinkwise.views.tables.order import ColumnOrder, RowOrder
from shrinkwise.views.tables.parts import find_outcomes, is_number
from shrinkwise.views.text import printable

# Beyond these a browser sorts slowly, and nobody reads on.
MOST_ROWS, MOST_COLUMNS = 2_000, 40
MOST_SELECTED = 50_000  # a browser could not open many more
_LONGEST_CELL = 2_000  # characters
_LONGEST_LINE = 60  # characters: a longer text may wrap, even in print


class HtmlColumn(NamedTuple):
    """A heading, and how its cells behave."""

    name: str
    style: str  # its classes: "text" sorts by the alphabet, and "name" stays pinned
    meaning: str
    outcome: str  # in a table with columns for each of several outcomes


@dataclass(frozen=True)
class Reading:
    """How a table is to be read. By default, as it stands."""

    columns: ColumnOrder | None = None
    rows: RowOrder | None = None
    selected: int = 0  # the number of rows, at the start of both their orders
    total: int = 0  # the number of rows, if the table is only their start
    outcome_column: int | None = None  # of a long table
    meanings: Sequence[str] = ()  # of each column
    legend: str = ""  # of all of them at once
    probabilities: Collection[str] = ()


@dataclass(frozen=True)
class HtmlTable:
    """What the template needs to show a table, with a sentence on what it leaves out."""

    columns: list[HtmlColumn]
    rows: list[Markup]
    selected: int
    left_out: str
    legend: str

    @classmethod
    def of(cls, table: pd.DataFrame, budget: int, reading: Reading) -> HtmlTable:
        """Selected rows are kept whatever the `budget`; the lesser columns give way to them."""
        order = reading.columns or ColumnOrder([0], [*range(1, table.shape[1])], [], [])
        shown, kept = reading.rows or (np.arange(len(table)),) * 2
        selected = min(reading.selected, MOST_SELECTED)
        kept = kept[: max(MOST_ROWS, selected)]
        cells = _Cells(table.iloc[kept], order.names, reading)
        every_column = [at for group in order for at in group]
        positions = every_column[:MOST_COLUMNS]
        rows = cells.rows(positions)
        if _count_that_fits(rows, budget) < selected:
            positions = [*order.names, *order.main][:MOST_COLUMNS]
            rows = cells.rows(positions)
        count = max(_count_that_fits(rows, budget), selected)
        row_at = dict(zip(kept[:count], rows, strict=False))

        gaps = [_rows_left_out(count, max(len(table), reading.total), reading)]
        if hidden := [_short(table.columns[at]) for at in every_column[len(positions) :]]:
            gaps.append(f"It leaves out the columns {listing(hidden)}.")
        in_order = [Markup(row_at[at]) for at in shown[np.isin(shown, kept[:count])]]
        left_out, legend = " ".join(gaps).strip(), printable(reading.legend)
        return cls(cells.columns(positions), in_order, selected, left_out, legend)

    @property
    def key(self) -> dict[str, list[str]]:
        """Each meaning, with the columns that have it."""
        key: dict[str, list[str]] = {}
        for column in self.columns:
            if column.meaning:
                key.setdefault(column.meaning, []).append(column.name)
        return key


class _Cells:
    """The markup of some rows, of which the first are the selected."""

    def __init__(self, table: pd.DataFrame, names: Sequence[int], reading: Reading) -> None:
        self._table, self._names, self._reading = table, names, reading
        self._texts = as_text(table, reading.probabilities)

    def columns(self, positions: Sequence[int]) -> list[HtmlColumn]:
        table, reading = self._table, self._reading
        outcomes = find_outcomes(table)
        owners = {at: each.name for each in outcomes for at in each.parts.values()}
        return [
            HtmlColumn(
                _short(table.columns[at]),
                self._style(at),
                printable(reading.meanings[at]) if reading.meanings else "",
                _short(owners.get(at, "")) if len(outcomes) > 1 else "",
            )
            for at in positions
        ]

    def rows(self, positions: Sequence[int]) -> list[str]:
        starts = []
        for row in range(len(self._table)):
            marks = ' class="selected"' if row < self._reading.selected else ""
            if (at := self._reading.outcome_column) is not None:
                marks += f' data-outcome="{escape(_short(self._table.iat[row, at]))}"'
            starts.append(f"<tr{marks}>")
        columns = map(self._column, positions)
        return ["".join(cells) + "</tr>" for cells in zip(starts, *columns, strict=True)]

    def _style(self, at: int) -> str:
        if at in self._names:
            return "text name"
        return "" if is_number(self._table, at) else "text"

    def _column(self, at: int) -> list[str]:
        values, texts = self._table.iloc[:, at], self._texts.iloc[:, at]
        if at in self._names:  # an id that is a number is not to be rounded
            texts = values.astype(object).where(values.notna(), "")
        if style := self._style(at):
            return [_text_cell(_short(text), style) for text in texts]
        # The text is rounded, so sorting goes by the rank of the value.
        ranks = values.astype(float).rank(method="dense")
        return [
            f'<td data-rank="{rank:.0f}">{escape(text)}</td>' if text else "<td></td>"
            for rank, text in zip(ranks, texts, strict=True)
        ]


def _text_cell(text: str, style: str) -> str:
    content = f"<span>{escape(text)}</span>" if "name" in style else escape(text)
    return f'<td class="{style}{" long" if len(text) > _LONGEST_LINE else ""}">{content}</td>'


def _count_that_fits(rows: Sequence[str], budget: int) -> int:
    return int(np.searchsorted(np.cumsum([len(row.encode()) for row in rows]), budget))


def _rows_left_out(count: int, total: int, reading: Reading) -> str:
    if count == total:
        return ""
    if count <= reading.selected:
        which = "the selected" if count == reading.selected else "the best of the selected"
    elif reading.rows is None:
        which = "the first"
    else:
        which = "those with the highest and lowest estimates"
        which = f"all the selected, and {which}" if reading.selected else which
    return f"This table shows {count:,} of {total:,} rows: {which}."


def _short(value: object) -> str:
    text = printable(value)
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"
