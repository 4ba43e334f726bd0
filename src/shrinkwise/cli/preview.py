"""The few rows and columns of a table of results that a terminal shows."""

from collections.abc import Sequence

import pandas as pd

from shrinkwise.data.files.write import with_numbers
from shrinkwise.data.source import is_dask
from shrinkwise.views.tables.digits import as_text
from shrinkwise.views.tables.order import column_order, leading_rows, outcomes_in_order
from shrinkwise.views.tables.parts import find_last
from shrinkwise.views.text import format_table

# About one screen.
_PREVIEW_ROWS = 25
_PREVIEW_WIDTH = 100
# The endings of the columns that a preview gives up, in turn, until it fits.
_DETAILS = (("_rank_lower", "_rank_upper"), ("_lower", "_upper"))


def preview(table: pd.DataFrame, labels: Sequence[str]) -> str:
    """The main columns of the first rows, or of the selected ones, as text."""
    which = "rows"
    if (selected := _selected_rows(table)) is not None:
        table, which = selected, "selected rows"
    rows = leading_rows(table, _PREVIEW_ROWS + 1)
    caption = f"The first {_PREVIEW_ROWS} {which}" if len(rows) > _PREVIEW_ROWS else f"All {which}"
    rows = with_numbers(rows.iloc[:_PREVIEW_ROWS], set(labels)).reset_index(drop=True)
    order = column_order(rows, labels)
    statuses = [at for at in find_last(rows, "status") if (rows.iloc[:, at] != "ok").any()]
    shown = as_text(rows).iloc[:, [*order.names, *order.main, *statuses]]
    return f"{caption}\n{_narrowed(shown, labels)}"


def _selected_rows(table: pd.DataFrame) -> pd.DataFrame | None:
    """A selection is the last column. Its rows go from the furthest out inward."""
    outcomes = outcomes_in_order(table)
    is_last = find_last(table, "selected") == [table.shape[1] - 1]
    if is_dask(table) or not (outcomes and is_last and table.iloc[:, -1].any()):
        return None
    estimates, is_selected = table.iloc[:, outcomes[0].estimate], table.iloc[:, -1].to_numpy(bool)
    selects_low = estimates[is_selected].mean() < estimates.mean()
    # In a long table, ranks are there only for the outcome that was selected on.
    ranks = outcomes[0].positions(("rank",))
    heights = (-table.iloc[:, ranks[0]] if ranks else estimates)[is_selected].to_numpy(float)
    return table[is_selected].iloc[(heights if selects_low else -heights).argsort(kind="stable")]


def _narrowed(rows: pd.DataFrame, labels: Sequence[str]) -> str:
    for endings in _DETAILS:
        header = format_table(rows).partition("\n")[0]
        if len(header) > _PREVIEW_WIDTH:
            is_kept = [name in labels or not name.endswith(endings) for name in rows.columns]
            rows = rows.loc[:, is_kept]
    return format_table(rows)
