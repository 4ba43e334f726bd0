"""Rows that summarise other rows, and would be counted twice if they were taken for data.

A label alone may mislead, since Total is also a company, and so may a sum among small counts.
So each finding is weighed by the chance that it is a coincidence.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.errors import listing

KEEP_TOTALS = "keep_totals"  # in a pandas frame's attrs, it says that every row is data

_LEAST_ROWS = 3  # two rows and their total
_LEAST_ROWS_FOR_SUM = 5  # with fewer, chance alone would often give a sum
_END_ROWS = 2_000  # a longer table is searched only in the columns whose ends show a sign
_MOST_COLUMNS = 50  # of those that a fit does not use
# The greatest chance of a coincidence: for any row, the first or the last, and a labelled one.
_CHANCE_ANYWHERE, _CHANCE_AT_END, _CHANCE_IF_LABELLED = 1e-5, 1e-4, 5e-3
_CHANCE_IF_SIGNED = 1e-3  # the least: terms that cancel hide how coarse the numbers are
_NEAR = 0.1  # of a total: rounded or suppressed terms explain no larger gap
_UNLISTED = 1e-3  # of a total: the share that may belong to no row, such as "address unknown"
_DECIMALS = 9  # beyond them, a gap is the rounding of floats
_POOLED_ERROR = 0.75  # of the least standard error: one that pools several rows is below it

_NAME = r"\W*(?:{})(?:\s*\(.*\))?\W*"
_TOTAL = re.compile(_NAME.format("totals?|overall|all"), re.IGNORECASE)
_SUBTOTAL = re.compile(r".*\b(?:grand|sub|overall)[ -]?totals?\b.*", re.IGNORECASE)
_SUMMARY = re.compile(_NAME.format("sum|average|mean"), re.IGNORECASE)
_HAS_TOTAL = re.compile(r"\b(?:sub)?totals?\b|\boverall\b", re.IGNORECASE)
_ANY_LABEL = r"(?i)\b(?:sub)?totals?\b|^\W*(?:all|overall|sum|average|mean|both sexes)\b"


class Rows(Protocol):
    """What is needed here of a `Table`."""

    @property
    def frame(self) -> Any: ...
    @property
    def columns(self) -> list[Any]: ...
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
    ends = [table]
    if len(table) > 2 * _END_ROWS:
        ends = [table.rows(0, _END_ROWS), table.rows(len(table) - _END_ROWS, len(table))]
    labels, amounts = _read_columns(table, ends, used)
    if outcome is not None:
        labels.pop(outcome, None)
    found = [_labelled(name, texts, amounts, used) for name, texts in labels.items()]
    certain = (each for each in found if each is not None and each.is_certain)
    return next(certain, None) or _unlabelled(amounts, used) or next(filter(None, found), None)


def _read_columns(
    table: Rows, ends: list[Rows], used: Sequence[Hashable]
) -> tuple[dict[Any, pd.Series], dict[Any, Floats]]:
    """The columns in which some label is like a total's, and those in which a sum may be."""
    names = pd.Index(table.columns, tupleize_cols=False)
    others = [name for name in names[~names.duplicated(keep=False)] if name not in used]
    labels, amounts = {}, {}
    for name in others[:_MOST_COLUMNS]:
        samples = [end.series(name) for end in ends]
        if len(ends) == 1 and (numbers := _as_numbers(samples[0])) is not None:
            amounts[name] = numbers
        elif any(_has_label(sample).any() for sample in samples):
            labels[name] = table.series(name)
    index = table.frame.index if isinstance(table.frame, pd.DataFrame) else None
    if index is not None and any(_has_label(end.frame.index).any() for end in ends):
        labels[None] = index.to_series()
    for name in used:
        if len(ends) == 1 or labels or _stands_out(np.hstack([end.numbers(name) for end in ends])):
            amounts[name] = table.numbers(name)
    return labels, amounts


def _as_numbers(column: pd.Series) -> Floats | None:
    if column.dtype.kind in "fiu":
        return column.to_numpy(float, na_value=np.nan)
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    try:
        return np.asarray(pc.replace_substring(pa.array(column), ",", "").cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _has_label(column: pd.Series | pd.Index) -> Bools:
    if column.dtype.kind not in "OU" or isinstance(column, pd.MultiIndex):
        return np.zeros(len(column), bool)
    if not isinstance(column.dtype, pd.StringDtype):
        column = pd.Index([cell if isinstance(cell, str) else "" for cell in column], dtype="str")
    return np.asarray(pc.match_substring_regex(pa.array(column), _ANY_LABEL).fill_null(False))


def _stands_out(values: Floats) -> bool:
    """Whether one value is twice the size of any other, as the total of a long column is."""
    second, first = np.partition(np.nan_to_num(np.abs(values)), -2)[-2:]
    return bool(first > 2 * second)


def _labelled(
    name: Any, column: pd.Series, amounts: dict[Any, Floats], used: Sequence[Hashable]
) -> Totals | None:
    """The totals that a column's labels point to, if the numbers or their place bear them out."""
    is_marked = _has_label(column)
    texts = pd.Series(column[is_marked].astype("str").to_numpy(), np.flatnonzero(is_marked))

    def rows_with(labels: list[str]) -> Bools:
        return np.isin(np.arange(len(column)), texts.index[texts.isin(labels)])

    def totals(labels: list[str], evidence: str = "", is_certain: bool = True) -> Totals:
        where = "the index" if name is None else f"column {name!r}"
        reason = f"{where} reads {listing([repr(each) for each in labels], shown=3)}{evidence}"
        return Totals(rows_with(labels), reason, (name,), is_certain=is_certain)

    counts = texts.value_counts(sort=False)
    worded = [label for label in counts.index if _HAS_TOTAL.search(label)]
    for labels in [worded, *([label] for label in counts.index[:_MOST_COLUMNS])]:
        rows = rows_with(labels)
        # A subtotal adds up a run of rows, but a run may also add up to a row by chance.
        if labels and (summed := _summed_in(rows, amounts, in_runs=labels is worded)):
            return totals(labels, f", and other rows add up to it in {_listed(summed)}")
    if subtotals := [label for label in worded if _SUBTOTAL.fullmatch(label)]:
        return totals(subtotals)
    # A word that recurs in its column may be a category, so these take a lone one.
    for position, label in texts[texts.map(counts) == 1].items():
        is_last, is_total = position == len(column) - 1, _TOTAL.fullmatch(label)
        if (is_last and _SUMMARY.fullmatch(label)) or (is_total and (is_last or position == 0)):
            return totals([label])
        if is_total and any(_is_pooled(amounts[each], position) for each in used):
            return totals([label], ", and its numbers pool the others")
    bare = [label for label in worded if _TOTAL.fullmatch(label)]
    return totals(bare, is_certain=False) if bare else None


def _summed_in(rows: Bools, amounts: dict[Any, Floats], in_runs: bool) -> list[Any]:
    """The columns that show these rows to add up the others, if that is beyond coincidence."""
    if np.count_nonzero(~rows) < 2 * np.count_nonzero(rows):  # each total needs two terms
        return []
    chances = {}
    for name, values in amounts.items():
        values = np.nan_to_num(values, posinf=0, neginf=0)
        pairs = _totals_and_sums(values, rows, in_runs)
        unit = _resolution(values)
        chances[name] = min(_chance(totals, sums, unit) for totals, sums in pairs)
    return _convincing(chances, _CHANCE_IF_LABELLED)


def _totals_and_sums(values: Floats, rows: Bools, in_runs: bool) -> Iterator[tuple[Floats, Floats]]:
    """The ways in which marked rows may total the rest: all together, or each its own run."""
    marked, rest = values[rows].sum(keepdims=True), values[~rows].sum(keepdims=True)
    yield marked, rest
    if in_runs and np.count_nonzero(rows) > 1:
        yield marked, 2 * rest  # subtotals, and a grand total
        run = np.cumsum(rows)[~rows]
        sizes = np.bincount(run, minlength=np.count_nonzero(rows) + 1)
        sums = np.bincount(run, values[~rows], len(sizes))
        for side in (slice(None, -1), slice(1, None)):  # the run above each, and the run below
            has_terms = sizes[side] > 1
            yield values[rows][has_terms], sums[side][has_terms]


def _unlabelled(amounts: dict[Any, Floats], used: Sequence[Hashable]) -> Totals | None:
    """The one row that is the sum of all the others."""
    candidates: dict[int, dict[Any, float]] = {}
    length = 0
    for name, given in amounts.items():
        is_known = np.isfinite(given)
        values, length = np.where(is_known, given, 0), len(given)
        rest = values.sum() - values
        at = int(np.argmin(np.abs(values - rest)))
        if _may_be_total(values, at, has_gaps=not is_known.all()):
            chance = _chance(values[[at]], rest[[at]], _resolution(values))
            if values.min() < 0:  # any row could then have come as near
                chance = max(chance * length, _CHANCE_IF_SIGNED)
            candidates.setdefault(at, {})[name] = chance
    for at, chances in candidates.items() if length >= _LEAST_ROWS_FOR_SUM else ():
        summed = _convincing(chances, _CHANCE_AT_END if at in (0, length - 1) else _CHANCE_ANYWHERE)
        is_exact = (name in chances and _is_sum(amounts[name], at) for name in used)
        if not summed and at == length - 1 and len(used) > 1 and all(is_exact):
            summed = list(used)
        if summed:
            reason = f"it is the sum of the other rows in {_listed(summed)}"
            return Totals(np.arange(length) == at, reason, summed_in=tuple(summed))
    return None


def _may_be_total(values: Floats, at: int, has_gaps: bool) -> bool:
    """Whether a value is the sum of the others, but for what rounding or gaps would explain."""
    total = values[at]
    excess = 2 * total - values.sum()
    if abs(excess) >= _NEAR * abs(total) or np.count_nonzero(values) < _LEAST_ROWS:
        return False
    unit = _resolution(values)
    if unit == 1 and np.abs(values).max() < 10.0**_DECIMALS:
        unit = float(np.gcd.reduce(np.delete(values, at).astype(np.int64)))
    rounding = 0.0 if unit == 1 else unit * np.sqrt(len(values))  # counts are exact
    return bool(abs(excess) <= max(rounding, _UNLISTED * abs(total)) or (has_gaps and excess > 0))


def _is_sum(values: Floats, at: int) -> bool:
    return bool(np.isclose(2 * values[at], np.nansum(values), rtol=10.0**-_DECIMALS, atol=0))


def _is_pooled(values: Floats, at: int) -> bool:
    """Whether a value is the mean of the others, or a standard error far below theirs."""
    others = np.delete(values, at)
    others = others[np.isfinite(others)]
    if len(others) < 2 or others.min() == others.max():
        return False
    gap = abs(values[at] - others.mean())
    is_mean = gap <= _resolution(others) / 2 and gap < _CHANCE_IF_LABELLED * others.std()
    return bool(is_mean or 0 < values[at] < _POOLED_ERROR * others.min())


def _resolution(values: Floats) -> float:
    """The last decimal place that a column's first values use."""
    first = values[:_END_ROWS]
    exact = (places for places in range(_DECIMALS) if (first.round(places) == first).all())
    return 10.0 ** -next(exact, _DECIMALS)


def _chance(totals: Floats, sums: Floats, resolution: float) -> float:
    """Roughly, the probability that unrelated numbers of this size would come as near."""
    size, gap = np.abs(totals).sum(), np.abs(totals - sums).sum()
    return min(max(gap, resolution) / size, 1.0) if gap < _NEAR * size else 1.0


def _convincing(chances: dict[Any, float], limit: float) -> list[Any]:
    """The two best columns, if they pass. More would overstate it, as columns are correlated."""
    best = sorted((name for name in chances if chances[name] < 1), key=chances.__getitem__)[:2]
    return best if np.prod([chances[name] for name in best]) <= limit else []


def _listed(names: Sequence[Any]) -> str:
    return listing([repr(name) for name in names])
