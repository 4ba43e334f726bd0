"""The table of a row per unit, as it is written and as it is previewed."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.cli.decisions import Decided, Decisions, by_row
from shrinkwise.core.errors import listing, warn
from shrinkwise.data.files.request import InputTable
from shrinkwise.data.files.write import with_numbers
from shrinkwise.data.levels import factorize, find_levels
from shrinkwise.data.source import is_dask
from shrinkwise.data.table import Table, free_name
from shrinkwise.views.excerpts import leading_rows, main_columns
from shrinkwise.views.text import format_table

_CLASH = re.compile(r"_(shrunk|predicted)_+$")  # how `free_name` renames a taken column
_PREVIEW_ROWS = 25
_PREVIEW_WIDTH = 100
# The endings of the columns that a preview gives up, in turn, until it fits.
_DETAILS = (
    ("_sd", "_target", "_moved", "_rank_mean"),
    ("_rank_lower", "_rank_upper"),
    ("_lower", "_upper"),
)


def with_decisions(fit: Any, decisions: Decisions, decided: Decided) -> Any:
    """The fit's table, with a column for each decision."""
    table, model = fit.table(), fit.model
    if not is_dask(table):
        return _with_columns(table, _probabilities(fit, decisions) | _per_unit(fit, table, decided))
    if decisions.prob_above is None and not decisions.prob_wrong_sign:
        return table

    # Assigning the fit's lazy arrays to its lazy table makes Dask build a cyclic graph.
    def with_probabilities(part: pd.DataFrame) -> pd.DataFrame:
        # Marked as a partition, so that its last row is not examined as a totals row.
        rows = Table.of(part, partition=0)
        return _with_columns(part, _probabilities(model.predict(rows), decisions))

    return table.map_partitions(with_probabilities, meta=with_probabilities(table._meta))


def _probabilities(fit: Any, decisions: Decisions) -> dict[str, Any]:
    found = {}
    if decisions.prob_above is not None:
        found["prob_above"] = fit.prob_above(decisions.prob_above)
    if decisions.prob_wrong_sign:
        found["prob_wrong_sign"] = fit.prob_wrong_sign()
    return {
        f"{stem}_{name}": values if values.ndim == 1 else values[:, at]
        for name, values in found.items()
        for at, stem in enumerate(fit.model.layout.columns.values)
    }


def _per_unit(fit: Any, table: pd.DataFrame, decided: Decided) -> dict[str, Any]:
    layout = fit.model.layout
    added: dict[str, Any] = {}
    for (outcome, name), values in decided.columns.items():
        column = pd.Series(by_row(fit, values), table.index)
        if outcome is None:
            added[name] = column
        elif layout.long is None:
            added[f"{outcome}_{name}"] = column
        else:  # one column serves all outcomes, each on its own rows
            codes, labels = factorize(table[layout.long.column], layout.long.column)
            is_own = np.isin(codes, find_levels([outcome], labels))
            shared_name = f"{layout.columns.values[0]}_{name}"
            added[shared_name] = column.where(is_own, added.get(shared_name, np.nan))
    return added


def _with_columns(table: pd.DataFrame, added: dict[str, Any]) -> pd.DataFrame:
    table = table.copy(deep=False)
    for name, column in added.items():
        table[free_name(name, table.columns)] = column  # the input may be an earlier output
    return table


def as_typed(table: Any, file: InputTable) -> Any:
    """Put the file's own names and cells back in a table that starts with the input's columns."""
    given = list(file.data.columns)
    if renamed := [name for name in table.columns[len(given) :] if _CLASH.search(name)]:
        warn(
            f"The input already has results. They are kept; the new ones are in {listing(renamed)}."
        )
    if is_dask(table):
        return table.rename(columns=dict(zip(given, file.as_typed.columns, strict=True)))
    return pd.concat([file.as_typed, table.iloc[:, len(given) :].set_axis(file.data.index)], axis=1)


def preview(table: Any, labels: Sequence[str]) -> str:
    """The main columns of the first rows, or of the selected ones, as text."""
    which, last = "rows", str(table.columns[-1]).rstrip("_")
    if not is_dask(table) and last == "selected" and table.iloc[:, -1].any():
        table, which = table[table.iloc[:, -1]].iloc[:, :-1], "selected rows"
    rows = leading_rows(table, _PREVIEW_ROWS + 1)
    caption = f"The first {_PREVIEW_ROWS} {which}" if len(rows) > _PREVIEW_ROWS else f"All {which}"
    rows = rows.iloc[:_PREVIEW_ROWS, main_columns(rows, labels)].reset_index(drop=True)
    rows = with_numbers(rows, set(labels))
    rows = rows.loc[:, [name != "status" or (cells != "ok").any() for name, cells in rows.items()]]
    for endings in _DETAILS:
        rows = rows.loc[:, [name in labels or not name.endswith(endings) for name in rows.columns]]
        text = format_table(rows)
        if len(text.partition("\n")[0]) <= _PREVIEW_WIDTH:
            break
    return f"{caption}\n{text}"
