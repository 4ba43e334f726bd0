"""Whether some rows add up others, and how likely that is to be a coincidence."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Bools, Floats

Amounts = Mapping[Any, Floats]  # a table's columns of numbers, by name

LEAST_ROWS = 5  # with fewer, chance alone would often give a sum
LEAST_TERMS = 2
_FIRST_VALUES = 1_000  # enough to show a column's decimal places
# The greatest chance of a coincidence: for any row, the first or the last, and a labelled one.
_CHANCE_ANYWHERE, CHANCE_AT_END, _CHANCE_IF_LABELLED = 1e-5, 1e-4, 5e-3
_CHANCE_IF_SIGNED = 1e-3  # the least: terms that cancel hide how coarse the numbers are
_NEAR = 0.1  # of a total: rounded or suppressed terms explain no larger gap
_UNLISTED = 1e-3  # of a total: the share that may belong to no row, such as "address unknown"
_MOST_UNEVEN = 3  # values on one side of a middling one, for each on the other
_DECIMALS = 9  # beyond them, a gap is the rounding of floats
_POOLED_ERROR = 0.75  # of the least standard error: one that pools several rows is below it
_ROUNDED_ERROR, _ROUNDED_MEAN = 0.05, 0.1  # of a pooled standard error: what rounding explains
# Cochran's Q for each row. Values that scatter far less than these errors say are not theirs.
_LEAST_Q = 0.03


def columns_summed_by(rows: Bools, amounts: Amounts, in_runs: bool) -> list[Any]:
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


def row_that_sums(amounts: Amounts, used: Sequence[Hashable]) -> tuple[int, list[Any]] | None:
    """The position of the one row that is the sum of all others, and the columns that show it."""
    length = len(next(iter(amounts.values()), ()))
    if length < LEAST_ROWS:
        return None
    candidates: dict[int, dict[Any, float]] = {}
    for name, given in amounts.items():
        if (2 + _NEAR) * np.abs(given).max() < abs(given.sum()):
            continue  # the usual case, and quick
        is_known = np.isfinite(given)
        values = np.where(is_known, given, 0)
        total = values.sum()
        at = int(np.argmin(np.abs(2 * values - total)))
        if _may_be_total(values, at, has_gaps=not is_known.all()):
            chance = _chance(values[[at]], total - values[[at]], _resolution(values))
            if values.min() < 0:  # any row could then have come as near
                chance = max(chance * length, _CHANCE_IF_SIGNED)
            # Even under a heavy tail, the largest value is k times the next one time in k.
            lead = abs(values[at]) / np.abs(np.delete(values, at)).max()
            candidates.setdefault(at, {})[name] = chance / max(lead / LEAST_TERMS, 1)
    for at, chances in candidates.items():
        limit = CHANCE_AT_END if at in (0, length - 1) else _CHANCE_ANYWHERE
        if summed := _convincing(chances, limit):
            return at, summed
        # However small the counts, a last row that is exact in every column is suspect.
        is_exact = (name in chances and _is_sum(amounts[name], at) for name in used)
        if at == length - 1 and len(used) > 1 and all(is_exact):
            return at, list(used)
    return None


def _may_be_total(values: Floats, at: int, has_gaps: bool) -> bool:
    """Whether a value is the sum of the others, but for what rounding or gaps would explain."""
    total = values[at]
    excess = 2 * total - values.sum()
    if abs(excess) >= _NEAR * abs(total) or np.count_nonzero(values) <= LEAST_TERMS:
        return False
    unit = _resolution(values)
    if unit == 1 and np.abs(values).max() < 10.0**_DECIMALS:
        unit = float(np.gcd.reduce(np.delete(values, at).astype(np.int64)))
    rounding = 0.0 if unit == 1 else unit * np.sqrt(len(values))  # counts are exact
    return bool(abs(excess) <= max(rounding, _UNLISTED * abs(total)) or (has_gaps and excess > 0))


def _is_sum(values: Floats, at: int) -> bool:
    return bool(np.isclose(2 * values[at], np.nansum(values), rtol=10.0**-_DECIMALS, atol=0))


def is_pooled(values: Floats, at: int) -> bool:
    """Whether a value is the mean of the others, or a standard error far below theirs."""
    others = np.delete(values, at)
    others = others[np.isfinite(others)]
    if len(others) < 2 or others.min() == others.max():
        return False
    gap = abs(values[at] - others.mean())
    is_mean = gap <= _resolution(others) / 2 and gap < _CHANCE_IF_LABELLED * others.std()
    return bool(is_mean or _is_pooled_error(values[at], others))


def row_that_pools(amounts: Amounts) -> tuple[int, list[Any]] | None:
    """The first or last row, if in two columns it is the others' weighted mean and its error."""
    for at in (-1, 0):
        others = slice(None, -1) if at else slice(1, None)
        for name, errors in amounts.items():
            if len(errors) < LEAST_ROWS or not _is_pooled_error(errors[at], errors[others]):
                continue
            weights = np.nan_to_num((errors[at] / errors[others]) ** 2)
            if abs(np.sqrt(weights.sum()) - 1) > _ROUNDED_ERROR:
                continue
            for other, values in amounts.items():
                if not _is_central(values, at) or np.isinf(values).any():
                    continue
                distances = values[others] - values[at]
                gap = np.nansum(weights * distances) / weights.sum()
                scatters = np.nansum((distances / errors[others]) ** 2) > _LEAST_Q * len(distances)
                if scatters and abs(gap) <= _ROUNDED_MEAN * errors[at]:
                    return at % len(errors), [other, name]
    return None


def looks_pooled(amounts: Amounts, at: int) -> bool:
    """Whether a row has a middling value, and a standard error far below those of the others."""
    return any(_is_central(values, at) for values in amounts.values()) and any(
        values[at] % 1 > 0 and _is_pooled_error(values[at], np.delete(values, at))
        for values in amounts.values()
    )


def _is_central(values: Floats, at: int) -> bool:
    """Whether at least a quarter of the other values lie on each side of one."""
    below, above = np.count_nonzero(values < values[at]), np.count_nonzero(values > values[at])
    return bool(0 < max(below, above) <= _MOST_UNEVEN * min(below, above))


def _is_pooled_error(error: float, others: Floats) -> bool:
    return bool(0 < error < _POOLED_ERROR * np.fmin.reduce(others))


def _resolution(values: Floats) -> float:
    """The last decimal place that a column's first values use."""
    first = values[:_FIRST_VALUES]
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
