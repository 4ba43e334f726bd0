"""Rows that summarise other rows, and would be counted twice if they were taken for data.

A label alone may mislead, since Total is also a company, and so may a sum among small counts.
So each finding is weighed by the chance that it is a coincidence.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.errors import listing
from shrinkwise.data.totals.labels import (
    HAS_TOTAL,
    STATISTIC,
    SUBTOTAL,
    SUMMARY,
    TOTAL,
    any_marked,
    marked,
)
from shrinkwise.data.totals.subtotals import find_subtotals
from shrinkwise.data.totals.sums_of_rows import (
    Amounts,
    columns_summed_by,
    is_pooled,
    looks_pooled,
    row_that_pools,
    row_that_sums,
)

KEEP_TOTALS = "keep_totals"  # in a pandas frame's attrs, it says that every row is data

_LEAST_ROWS = 3  # two rows and their total
_END_ROWS = 2_000  # a longer table is searched only in the columns whose ends show a sign
_FOOT_ROWS = 20  # more than any block of statistics under a table
_MOST_COLUMNS = 50  # of those that a fit does not use
_MOST_USED_COLUMNS = 100  # a row that totals the others shows it within so many


class Rows(Protocol):
    """What is needed here of a `Table`."""

    @property
    def frame(self) -> Any: ...
    @property
    def columns(self) -> list[Any]: ...
    @property
    def float_columns(self) -> dict[Hashable, Floats]: ...
    def __len__(self) -> int: ...
    def rows(self, start: int, stop: int) -> Rows: ...
    def series(self, name: Hashable) -> pd.Series: ...
    def numbers(self, name: Hashable) -> Floats: ...
    def name_rows(self, where: Bools) -> str: ...


@dataclass(frozen=True)
class Totals:
    """Some rows that look like totals, and the evidence."""

    rows: Bools
    reason: str
    labelled_in: tuple[Any, ...] = ()
    summed_in: tuple[Any, ...] = ()
    is_certain: bool = True  # or else there is only the label to go by

    def describe(self, table: Rows) -> str:
        """A sentence that names the rows and the reason."""
        what = "is a totals row" if self.rows.sum() == 1 else "are totals rows"
        return f"It looks as if {table.name_rows(self.rows)} {what}: {self.reason}."


def find_totals(table: Rows, used: Sequence[Hashable], outcome: Hashable = None) -> Totals | None:
    """The rows that total others, if any.

    `used` are the number columns that a fit reads. `outcome` is the column that names a long
    table's outcomes, of which a total score may well be one.
    """
    if len(table) < _LEAST_ROWS:
        return None
    ends, used = [table], used[:_MOST_USED_COLUMNS]
    if len(table) > 2 * _END_ROWS:
        ends = [table.rows(0, _END_ROWS), table.rows(len(table) - _END_ROWS, len(table))]
    labels, amounts = _read_columns(table, ends, used)
    if outcome is not None:
        labels.pop(outcome, None)
    found = [_labelled(name, texts, amounts, used) for name, texts in labels.items()]
    if certain := [each for each in found if each is not None and each.is_certain]:
        return certain[0]
    return _unlabelled(amounts, used, len(table)) or next(filter(None, found), None)


def _unlabelled(amounts: Amounts, used: Sequence[Hashable], length: int) -> Totals | None:
    """The totals that the numbers show by themselves."""

    def totals(rows: Bools, reason: str, columns: list[Any]) -> Totals:
        return Totals(rows, f"{reason} in {_listed(columns)}", summed_in=tuple(columns))

    if found := row_that_sums(amounts, used):
        return totals(np.arange(length) == found[0], "it is the sum of the other rows", found[1])
    if length > 2 * _END_ROWS:
        return None
    fitted = {name: amounts[name] for name in used}
    if found := row_that_pools(fitted):
        return totals(np.arange(length) == found[0], "it pools the other rows", found[1])
    if subtotals := find_subtotals(fitted):
        return totals(subtotals.rows, "other rows add up to exactly that", subtotals.columns)
    return None


def _read_columns(
    table: Rows, ends: list[Rows], used: Sequence[Hashable]
) -> tuple[dict[Any, pd.Series], dict[Any, Floats]]:
    """The columns in which some label is like a total's, and those in which a sum may be."""
    is_short, wanted = len(ends) == 1, set(used)
    others = [name for name, count in Counter(table.columns).items() if count == 1]
    labels: dict[Any, pd.Series] = {}
    amounts: dict[Any, Floats] = {}
    for name in [name for name in others if name not in wanted][:_MOST_COLUMNS]:
        dtype = table.frame[name].dtype
        if dtype.kind in "fiu" if hasattr(dtype, "kind") else dtype.is_numeric():
            amounts |= {name: table.numbers(name)} if is_short else {}
        elif is_short and (numbers := _spelt_numbers(table.series(name))) is not None:
            amounts[name] = numbers
        elif any(any_marked(end.series(name)) for end in ends):
            labels[name] = table.series(name)
    is_pandas = isinstance(table.frame, pd.DataFrame)
    if is_pandas and any(any_marked(end.frame.index) for end in ends):
        labels[None] = table.frame.index.to_series()
    for name in used:
        values = table.float_columns.get(name)
        if is_short or labels or _stands_out(_at_ends(ends, name, values)):
            amounts[name] = table.numbers(name) if values is None else values
    return labels, amounts


def _at_ends(ends: list[Rows], name: Hashable, whole: Floats | None) -> Floats:
    if whole is None:
        return np.concatenate([end.numbers(name) for end in ends])
    return np.concatenate([whole[:_END_ROWS], whole[-_END_ROWS:]])


def _spelt_numbers(column: pd.Series) -> Floats | None:
    """A file's unused columns are still text."""
    if not isinstance(column.dtype, pd.StringDtype) or not str(column.iloc[0])[-1:].isdigit():
        return None
    try:
        return np.asarray(pc.replace_substring(pa.array(column), ",", "").cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _stands_out(values: Floats) -> bool:
    """Whether one value is twice the size of any other, as the total of a long column is."""
    second, first = np.partition(np.fmax(np.abs(values), 0), -2)[-2:]
    return bool(first > 2 * second)


def _labelled(
    name: Any, column: pd.Series, amounts: Amounts, used: Sequence[Hashable]
) -> Totals | None:
    """The totals that a column's labels point to, if the numbers or their place bear them out."""
    is_marked = marked(column)
    texts = pd.Series(column[is_marked].astype("str").to_numpy(), np.flatnonzero(is_marked))

    def rows_with(labels: list[str]) -> Bools:
        return column.isin(labels).to_numpy(bool)

    def totals(labels: list[str], evidence: str = "", is_certain: bool = True) -> Totals:
        where = "the index" if name is None else f"column {name!r}"
        reason = f"{where} reads {listing([repr(each) for each in labels], shown=3)}{evidence}"
        return Totals(rows_with(labels), reason, (name,), is_certain=is_certain)

    counts = texts.value_counts(sort=False)
    worded = [label for label in counts.index if HAS_TOTAL.search(label)]
    for labels in [worded, *([label] for label in counts.index[:_MOST_COLUMNS])]:
        rows = rows_with(labels)
        # A subtotal adds up a run of rows, but a run may also add up to a row by chance.
        if labels and (summed := columns_summed_by(rows, amounts, in_runs=labels is worded)):
            return totals(labels, f", and other rows add up to it in {_listed(summed)}")
    if subtotals := [label for label in worded if SUBTOTAL.search(label)]:
        return totals(subtotals)
    # A word that recurs in its column may be a category, so these take a lone one.
    foot, fitted = _foot_of_statistics(column), {each: amounts[each] for each in used}
    for position, label in texts[texts.map(counts) == 1].items():
        is_at_end, is_total = position in (0, len(column) - 1), TOTAL.fullmatch(label)
        if label in foot and (is_total or SUMMARY.fullmatch(label)):
            return totals(foot)
        if is_total and is_at_end:
            return totals([label])
        if (is_total and any(is_pooled(values, position) for values in fitted.values())) or (
            is_at_end and looks_pooled(fitted, position)
        ):
            return totals([label], ", and its numbers pool the others")
    bare = [label for label in worded if TOTAL.fullmatch(label)]
    return totals(bare, is_certain=False) if bare else None


def _foot_of_statistics(column: pd.Series) -> list[str]:
    """The labels at the end that are like Mean, SD and Max, unless most of the table is so."""
    last = column.iloc[::-1].iloc[:_FOOT_ROWS].tolist()
    foot = list(takewhile(lambda cell: STATISTIC.fullmatch(str(cell)), last))
    return foot[::-1] if 2 * len(foot) < len(column) else []


def _listed(names: Sequence[Any]) -> str:
    return listing([repr(name) for name in names])
