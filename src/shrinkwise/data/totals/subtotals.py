"""Subtotals that no label gives away, as regions among states, found by exact sums of counts."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammainc

from shrinkwise.core.arrays import LARGEST_EXACT_WHOLE, Bools, Floats, Ints
from shrinkwise.data.totals.sums_of_rows import CHANCE_AT_END, LEAST_ROWS, LEAST_TERMS, Amounts

_MOST_COLUMNS = 6  # of counts
_ROUND_NUMBERS = np.outer(10.0 ** np.arange(7), [1, 2, 5]).ravel()
_MOST_LEVELS = 5  # under a grand total


class Subtotals(NamedTuple):
    """Some rows that add up others, and the evidence."""

    chance: float  # of a coincidence
    rows: Bools
    columns: list[Any]


class _Sums(NamedTuple):
    """Some equations between runs of rows: `times` the run `own` is the run `terms`."""

    own: Ints  # (equations, 2): start and stop
    terms: Ints
    times: int
    tries: int  # the places at which such an equation was looked for

    def hold_in(self, values: Floats) -> Bools:
        sums = np.append(0, values.cumsum())
        own, terms = np.diff(sums[self.own])[:, 0], np.diff(sums[self.terms])[:, 0]
        return (self.times * own == terms) & (own > 0)


def find_subtotals(amounts: Amounts) -> Subtotals | None:
    """The rows that add up others, if that is beyond coincidence."""
    counts = dict(islice(_counts(amounts), _MOST_COLUMNS))
    if not counts:
        return None
    lead = max(counts, key=lambda name: counts[name].sum())
    found = [
        each
        for sums in _candidates(counts[lead])
        if len(sums.own)
        for each in _weighed(sums, lead, counts)
    ]
    best = min(found, key=lambda each: each.chance, default=None)
    return best if best and best.chance <= CHANCE_AT_END else None


def _counts(amounts: Amounts) -> Iterator[tuple[Any, Floats]]:
    """The columns of whole numbers that are not negative, in their largest common unit."""
    for name, given in amounts.items():
        if len(given) < LEAST_ROWS or given[0] % 1 > 0:
            continue
        values = np.where(np.isfinite(given), given, 0)
        if values.min() >= 0 and 0 < values.sum() < LARGEST_EXACT_WHOLE and not (values % 1).any():
            yield name, values / np.gcd.reduce(values.astype(np.int64))


def _candidates(values: Floats) -> Iterator[_Sums]:
    length, sums = len(values), np.append(0, values.cumsum())
    rows, filled = np.arange(length), np.append(0, np.cumsum(values > 0))
    own = np.column_stack([rows, rows + 1])
    below = np.column_stack([rows + 1, np.searchsorted(sums, sums[1:] + values).clip(max=length)])
    above = np.column_stack([np.searchsorted(sums, sums[:-1] - values), rows])
    for terms in (below, above):  # each subtotal next to its run
        is_sum = _Sums(own, terms, 1, length).hold_in(values)
        is_sum &= np.diff(filled[terms])[:, 0] >= LEAST_TERMS
        yield _Sums(own[is_sum], terms[is_sum], 1, length)
    whole = np.array([[0, length]])
    half = int(np.searchsorted(sums, sums[-1] / 2))  # all subtotals together, at one end
    shorter = [0, half] if 2 * half < length else [half, length]
    if 2 * sums[half] == sums[-1] and (shorter[1] - shorter[0]) * (LEAST_TERMS + 1) <= length:
        yield _Sums(np.array([shorter]), whole, 2, 1)
    levels, rest = divmod(sums[-1], values.max())  # a grand total over several levels
    if not rest and levels - 1 <= min(_MOST_LEVELS, length / (LEAST_TERMS + 1)):
        yield _Sums(own[[values.argmax()]], whole, int(levels), 1)


def _weighed(sums: _Sums, lead: Any, counts: dict[Any, Floats]) -> Iterator[Subtotals]:
    """The equations that hold in the lead column alone, and each other that agrees with most."""
    first = counts[lead]
    for name, values in counts.items():
        holds = sums.hold_in(values)
        if 2 * holds.sum() < len(holds) or (name != lead and np.array_equal(values, first)):
            continue
        distinct = len(np.unique(first[sums.own[holds, 0]]))  # a design may repeat 1, 2, 3
        # Round numbers often add up, so the sums of a single column must span most of it.
        if name == lead and (distinct < 2 or 2 * np.diff(sums.terms).sum() < len(first)):
            continue
        # A sum meets a given number about once in the size of its terms, counted in their grain.
        expected = sums.tries * np.mean(1 / first[first > 0]) * _grain(first[first > 0])
        if name != lead:  # columns are correlated, so a second counts only by the noise in its sums
            expected /= np.sqrt(values[sums.own[holds, 0]].min().clip(min=1))
        rows = np.zeros(len(first), bool)
        for start, stop in sums.own[holds]:
            rows[start:stop] = True
        yield Subtotals(gammainc(distinct, expected), rows, list(dict.fromkeys([lead, name])))


def _grain(values: Floats) -> float:
    """How much more often sums meet because most values, such as prices, are round."""
    shares = np.mean(values % _ROUND_NUMBERS[:, None] == 0, axis=1)
    return float(np.max(_ROUND_NUMBERS * shares ** (LEAST_TERMS + 1)))
