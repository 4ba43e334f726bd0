"""The few rows and columns of a table of results that a terminal shows."""

from collections.abc import Sequence

import pandas as pd

from shrinkwise.data.files.write import with_numbers
from shrinkwise.data.source import is_dask
from shrinkwise.views.excerpts import leading_rows, main_columns
from shrinkwise.views.text import format_table

# About one screen.
_PREVIEW_ROWS = 25
_PREVIEW_WIDTH = 100
# The endings of the columns that a preview gives up, in turn, until it fits.
_DETAILS = (
    ("_sd", "_target", "_moved", "_rank_mean"),
    ("_rank_lower", "_rank_upper"),
    ("_lower", "_upper"),
)


def preview(table: pd.DataFrame, labels: Sequence[str]) -> str:
    """The main columns of the first rows, or of the selected ones, as text."""
    which = "rows"
    if _has_selected_rows(table):
        table, which = table[table.iloc[:, -1]].iloc[:, :-1], "selected rows"
    rows = leading_rows(table, _PREVIEW_ROWS + 1)
    caption = f"The first {_PREVIEW_ROWS} {which}" if len(rows) > _PREVIEW_ROWS else f"All {which}"
    rows = rows.iloc[:_PREVIEW_ROWS, main_columns(rows, labels)].reset_index(drop=True)
    rows = with_numbers(rows, set(labels))
    is_informative = [name != "status" or (cells != "ok").any() for name, cells in rows.items()]
    return f"{caption}\n{_narrowed(rows.loc[:, is_informative], labels)}"


def _has_selected_rows(table: pd.DataFrame) -> bool:
    """A selection is the last column. Its name has underscores added if the input had one."""
    last = str(table.columns[-1]).rstrip("_")
    return not is_dask(table) and last == "selected" and bool(table.iloc[:, -1].any())


def _narrowed(rows: pd.DataFrame, labels: Sequence[str]) -> str:
    for endings in _DETAILS:
        rows = rows.loc[:, [name in labels or not name.endswith(endings) for name in rows.columns]]
        text = format_table(rows)
        header = text.partition("\n")[0]
        if len(header) <= _PREVIEW_WIDTH:
            break
    return text
