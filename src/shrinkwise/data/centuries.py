"""Years that are written with two digits: which century they are in, and whether they are years."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.errors import ShrinkwiseError

CENTURY = 100
USUAL_FIRST_YEAR = 1969  # as in POSIX, the year 68 is 2068 and 69 is 1969
_TYPICAL_YEAR = 1990  # with nothing else to go by, a column's middle is within 50 years of it
_CLEAR_GAP = 2  # times the next longest run of years without a date
_LONGEST_MONTH, _MONTHS = 31, 12
_QUARTER = 3  # months
_MOST_YEARS_OF_MONTHS = 19  # any more different numbers could be a month's working days


def in_full(years: Ints, first_year: int) -> Ints:
    """Two-digit years as those of the hundred from `first_year`. Others stay as they are."""
    return np.where(years < CENTURY, first_year + (years - first_year) % CENTURY, years)


@dataclass(frozen=True)
class SeenYears:
    """The different years in a column, as written. Adding two gives those of both."""

    years: frozenset[int] = frozenset()

    def __add__(self, other: SeenYears) -> SeenYears:
        return SeenYears(self.years | other.years)

    def first_year(self, name: str) -> int:
        """The first of the hundred years that are centred on the column's shortest reading."""
        years = np.array(sorted(self.years), dtype=np.int64)
        short, full = years[years < CENTURY], years[years >= CENTURY]
        middle = (full[0] + full[-1]) / 2 if len(full) else _TYPICAL_YEAR
        if len(short):
            start, span = _shortest_run(short, name)
            own = start + span / 2
            middle = own + CENTURY * round((middle - own) / CENTURY)
        return int(middle - CENTURY / 2 + 1)


def _shortest_run(years: Ints, name: str) -> tuple[int, int]:
    """The first of some sorted two-digit years, and how much later the last is."""
    gaps: Floats = np.diff(years, prepend=years[-1] - CENTURY).astype(float)
    first = int(np.argmax(gaps))
    runner_up = np.delete(gaps, first).max(initial=0)
    is_usual = first == np.argmin(in_full(years, USUAL_FIRST_YEAR))
    if gaps[first] <= _CLEAR_GAP * runner_up and not (is_usual and gaps[first] > runner_up):
        raise ShrinkwiseError(
            f"Column {name!r} has dates with two-digit years, spread so widely that their "
            "centuries cannot be told. Write the years in full, as in 1968-01-31."
        )
    return int(years[first]), CENTURY - int(gaps[first])


def are_months_of_years(pairs: frozenset[tuple[int, int]]) -> bool:
    """Whether (number, month) pairs, as in Jan-10, are months of years and not days of months."""
    numbers = {number for number, _ in pairs}
    if min(numbers) == 0 or max(numbers) > _LONGEST_MONTH:
        return True
    steps = np.diff(sorted(number * _MONTHS + month for number, month in pairs))
    if len(steps) == 0:
        return False
    if len(numbers) > _MOST_YEARS_OF_MONTHS:  # days would skip Feb-30, or weekends
        return bool(steps.min() == steps.max() <= _QUARTER)
    return bool(np.median(steps) <= _QUARTER)
