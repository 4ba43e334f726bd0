"""Columns of counts, in which an empty cell may stand for a range."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.schema import Field
from shrinkwise.data.arguments import Bound
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.numbers import gather, refuse
from shrinkwise.estimates.units import HEADROOM, Units

Range = tuple[int, int]  # the least and the greatest value, both included

_LARGEST_COUNT = 10**15  # floats hold whole numbers exactly up to about here
_WIDEST_RANGE = 1_000  # the likelihood is summed over it; agencies stop far below this

_MAY_BE_SUPPRESSED = (
    "{:,} count(s) are missing. If they were suppressed for being small, leaving them out makes "
    "every rate too high: give their range, as in suppressed=(0, 9)."
)


class _Kinds(NamedTuple):
    """How many counts there are of each kind, among units that have a size."""

    reported: Ints  # for each outcome
    within: int  # reported, though in the suppressed range
    suppressed: int
    missing: int


@dataclass(frozen=True)
class Suppressible(UnitColumns):
    """Counts, some perhaps withheld. The `statistics` begin with them and their sizes."""

    suppressed: Range | None = field(default=None, kw_only=True)

    @property
    def suppression_statistics(self) -> tuple[str, ...]:
        """What suppression adds to `statistics`."""
        return (HEADROOM,) if self.suppressed else ()

    def describe_suppression(self) -> str:
        """The end of `describe`."""
        return "; a missing count is {} to {}".format(*self.suppressed) if self.suppressed else ""

    def units_of(
        self,
        table: Table,
        make: Callable[[Floats, Floats], Units],
        counts: Floats,
        sizes: Floats,
        most: Floats | float = np.inf,
    ) -> Units:
        """`make(counts, sizes)`, with each suppressed count at the least of its range."""
        if not self.suppressed:
            return make(counts, sizes)
        (low, high), is_withheld = self.suppressed, np.isnan(counts) & (sizes > 0)
        problem = f"a missing count with fewer than {low} trials"
        fix = f"It cannot be {low} to {high}, as suppressed= says. Fill it in, or widen the range."
        refuse(table, is_withheld & (most < low), self.values, problem, fix)
        headroom = np.where(is_withheld, np.minimum(high, most) - low, np.nan)
        least = make(np.where(is_withheld, low, counts), sizes)
        # The rough estimate, which only starts and scales a fit, is the middle of the range.
        middle = make(np.where(is_withheld, low + headroom / 2, counts), sizes)
        return replace(middle, statistics={**least.statistics, HEADROOM: headroom})

    def require_reported(self, units: Source[Units]) -> None:
        """Refuse an outcome whose counts are all suppressed."""
        if not self.suppressed:
            return
        for name, count in zip(self.values, units.reduce(self._kinds).reported, strict=True):
            if not count:
                raise ShrinkwiseError(
                    f"Every count in {name!r} is missing, so nothing says where in the suppressed "
                    "range they lie. Add larger units or more periods, whose counts are reported."
                )

    def notes(self, units: Source[Units]) -> list[str]:
        kinds = units.reduce(self._kinds)
        if not self.suppressed:
            return [_MAY_BE_SUPPRESSED.format(kinds.missing)] if kinds.missing else []
        low, high = self.suppressed
        notes = [
            f"{kinds.suppressed:,} missing count(s) were taken to be {low} to {high}. They are "
            "used in the fit, and their estimates rest on that range and the prior."
        ]
        if kinds.suppressed and kinds.within:
            notes.append(
                f"{kinds.within:,} reported count(s) are also {low} to {high}. If some of those "
                "values are never suppressed, as often holds for 0, leave them out of the range."
            )
        return notes

    def _kinds(self, units: Units) -> _Kinds:
        counts, sizes = (units.statistics[name] for name in self.statistics[:2])
        is_withheld, (low, high) = is_suppressed(units), self.suppressed or (0, 0)
        is_reported = units.seen & ~is_withheld
        return _Kinds(
            np.count_nonzero(is_reported, axis=0),
            int(np.count_nonzero(is_reported & (counts >= low) & (counts <= high))),
            int(np.count_nonzero(is_withheld)),
            int(np.count_nonzero(np.isnan(counts) & (sizes > 0))),
        )

    @staticmethod
    def restored_range(saved: Field) -> Range | None:
        """The range among the fields of `saved`."""
        if not (limits := saved.optional("suppressed")):
            return None
        first, last = limits.items(2)
        low = first.whole(0, _LARGEST_COUNT)
        return low, last.whole(low, low + _WIDEST_RANGE)


def checked_range(suppressed: Sequence[int] | None) -> Range | None:
    """The user's `suppressed=`."""
    if suppressed is None:
        return None
    try:
        low, high = np.asarray(suppressed, float).reshape(2)
    except (TypeError, ValueError):
        low = high = np.nan
    if not (0 <= low <= high < _LARGEST_COUNT and low.is_integer() and high.is_integer()):
        raise ShrinkwiseError(
            f"suppressed={suppressed!r} must be two whole numbers, the least and the greatest that "
            "a missing count can be, such as suppressed=(0, 9) for counts under 10."
        )
    if high - low > _WIDEST_RANGE:
        raise ShrinkwiseError(
            f"suppressed={suppressed!r} spans more than {_WIDEST_RANGE:,} counts. Narrow it or, if "
            "a missing count could be anything, leave it out."
        )
    return int(low), int(high)


def read_counts(table: Table, columns: Sequence[Bound]) -> Floats:
    """(n, columns): whole numbers from 0, or NaN."""
    counts, least, greatest = gather(table, columns)
    is_bad = counts > np.floor(counts)
    if least < 0 or greatest >= _LARGEST_COUNT:
        is_bad |= (counts < 0) | (counts >= _LARGEST_COUNT)
    fix = "Give counts, not rates or percentages; empty a cell that is missing."
    refuse(table, is_bad, columns, "something other than a count", fix)
    return counts


def is_suppressed(units: Units) -> Bools:
    """(n, d): where only a range is known."""
    if HEADROOM not in units.statistics:
        return np.zeros(units.y.shape, bool)
    return ~np.isnan(units.statistics[HEADROOM])


def reported(units: Units, counts: str) -> Floats:
    """(n, d): a statistic as the table had it, and so NaN where it is suppressed."""
    return np.where(is_suppressed(units), np.nan, units.statistics[counts])
