"""A table as escaped HTML rows that fit a budget of bytes."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from shrinkwise.core.errors import listing
from shrinkwise.views.text import format_cell, printable

# Beyond these a browser sorts slowly, and nobody reads on.
MOST_ROWS = 2_000
MOST_COLUMNS = 40
_LONGEST_CELL = 80  # characters


class HtmlColumn(NamedTuple):
    """A heading, and whether its cells sort and align as numbers."""

    name: str
    is_number: bool


@dataclass(frozen=True)
class HtmlTable:
    """What the template needs to show a table, with a sentence on what it leaves out."""

    columns: list[HtmlColumn]
    rows: list[Markup]
    left_out: str

    @classmethod
    def of(
        cls, table: pd.DataFrame, budget: int, by: str | None = None, total: int | None = None
    ) -> HtmlTable:
        """Keep all rows if they fit; otherwise the extremes of the column `by`, or the first.

        `total` is the number of rows that `table` is the start of, if it is not whole.
        """
        shown = table.iloc[:, :MOST_COLUMNS]
        columns = [
            HtmlColumn(_short(name), cells.dtype.kind in "fiu") for name, cells in shown.items()
        ]
        wanted = np.arange(len(table)) if by is None else _from_both_ends(table[by])
        wanted = wanted[:MOST_ROWS]
        rows = [
            "<tr>" + "".join(map(_cell, cells, columns)) + "</tr>"
            for cells in shown.iloc[wanted].itertuples(index=False, name=None)
        ]
        sizes = np.cumsum([len(row.encode()) for row in rows])
        count_that_fits = np.searchsorted(sizes, budget)
        kept = np.argsort(wanted[:count_that_fits])  # back in the table's own order

        gaps = []
        total = len(table) if total is None else total
        if len(kept) < total:
            which = "the first" if by is None else f"those with the highest and lowest {_short(by)}"
            gaps.append(f"This table shows {len(kept):,} of {total:,} rows: {which}.")
        if hidden := [_short(name) for name in table.columns[MOST_COLUMNS:]]:
            gaps.append(f"It leaves out the columns {listing(hidden)}.")
        return cls(columns, [Markup(rows[at]) for at in kept], " ".join(gaps))


def _from_both_ends(values: pd.Series) -> np.ndarray:
    """Positions of the highest, the lowest, the second highest, and so on."""
    order = np.argsort(values.to_numpy(float))
    return np.column_stack([order[::-1], order]).ravel()[: len(order)]


def _short(value: object) -> str:
    text = printable(value)
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"


def _cell(value: object, column: HtmlColumn) -> str:
    if pd.isna(value) is True:
        return "<td></td>"
    if not column.is_number:
        return f'<td class="text">{escape(_short(format_cell(value)))}</td>'
    # The text is rounded, so sorting uses the value; JSON spells infinity as JavaScript does.
    exact = f' data-value="{json.dumps(value)}"' if isinstance(value, float) else ""
    return f"<td{exact}>{format_cell(value)}</td>"
