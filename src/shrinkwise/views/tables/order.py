"""The order of a table's rows and columns, for someone who will see only part of it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Ints
from shrinkwise.data.source import is_dask
from shrinkwise.views.tables.parts import (
    DECISIONS,
    DETAILS,
    FINDINGS,
    Outcome,
    find_last,
    find_outcomes,
    is_number,
)


class ColumnOrder(NamedTuple):
    """The positions of all columns of a table, in groups from left to right."""

    names: list[int]
    main: list[int]  # the decisions, then the estimates with their intervals and raw values
    details: list[int]
    others: list[int]  # of the input


class RowOrder(NamedTuple):
    """The positions of a table's rows from top to bottom, and the order in which to keep them."""

    shown: Ints
    kept: Ints


def leading_rows(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first rows of a table. Of a Dask one, no more partitions are computed than needed."""
    if not is_dask(table):
        return table.head(count)
    parts: list[pd.DataFrame] = []
    for partition in table.to_delayed():
        if sum(map(len, parts)) >= count:
            break
        parts.append(partition.head(count).compute())
    return pd.concat(parts).head(count) if parts else table._meta


def outcomes_in_order(table: pd.DataFrame) -> list[Outcome]:
    """Those with decisions come first."""
    return sorted(find_outcomes(table), key=lambda outcome: not outcome.positions(DECISIONS))


def column_order(
    table: pd.DataFrame, labels: Sequence[str], asked: Collection[str] = ()
) -> ColumnOrder:
    """`labels` are the columns that name a row, and `asked` any that a decision added."""
    headings = [str(name).strip().casefold() for name in table.columns]
    outcomes = outcomes_in_order(table)
    decisions, findings, details = (
        [at for outcome in outcomes for at in outcome.positions(parts)]
        for parts in (DECISIONS, FINDINGS, DETAILS)
    )
    details += find_last(table, "selected") + find_last(table, "status")
    known = {*decisions, *findings, *details}
    decisions += [at for at, name in enumerate(table.columns) if name in asked and at not in known]
    wanted = dict.fromkeys(label.strip().casefold() for label in labels)
    names = [headings.index(label) for label in wanted if label in headings]
    if not names and 0 not in known and not is_number(table, 0, "f"):
        names = [0]
    main = [at for at in decisions + findings if at not in names]
    details = [at for at in details if at not in names]
    placed = {*names, *main, *details}
    return ColumnOrder(
        names, main, details, [at for at in range(len(headings)) if at not in placed]
    )


def row_order(estimates: pd.Series, outcome_codes: Ints, selected: Ints) -> RowOrder:
    """The selected rows, then each outcome's others, starting from the same end as the selected.

    Of too many rows, the selected are kept, and then both ends of each outcome.
    """
    values = pd.Series(estimates.to_numpy(float, na_value=np.nan))
    by_outcome = values.groupby(outcome_codes)
    from_top = by_outcome.rank(method="first", ascending=False, na_option="bottom").to_numpy()
    from_bottom = by_outcome.transform("size").to_numpy() + 1 - from_top
    selects_low = from_bottom[selected].sum() < from_top[selected].sum()
    shown = np.lexsort((from_bottom if selects_low else from_top, outcome_codes))
    kept = np.argsort(np.minimum(from_top, from_bottom), kind="stable")
    return RowOrder(
        *(np.append(selected, each[~np.isin(each, selected)]) for each in (shown, kept))
    )
