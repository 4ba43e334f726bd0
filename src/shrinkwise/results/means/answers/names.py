"""What an answer calls a unit."""

from __future__ import annotations

from itertools import takewhile

import pandas as pd

from shrinkwise.core.arrays import Ints
from shrinkwise.data.levels import as_number, level_label
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.layout import Batch, Layout

_NAMING_COLUMNS = 2  # as for a first name and a surname
_LONGEST_NAME = 60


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
    return [labelled(str(index.name or "row"), label) + place for label in index[positions]]


def _is_text(cell: object) -> bool:
    return isinstance(cell, str) and as_number(cell) is None


def _joined(columns: dict[str, pd.Series]) -> list[str]:
    parts = [[labelled(name, cell) for cell in cells] for name, cells in columns.items()]
    names = map(" ".join, zip(*parts, strict=True))
    return [name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "…" for name in names]


def labelled(column: str, cell: object) -> str:
    """A bare number would be taken for a result, so it follows its column's name."""
    label = level_label(cell)
    if isinstance(cell, pd.Timestamp):
        return label.removesuffix(" 00:00:00")
    return f"{column} {label}" if as_number(label) is not None else label
