"""Counts of successes in trials, and their arcsine transform."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.numbers import gather, refuse
from shrinkwise.estimates.units import Units


def arcsine(successes: Floats, trials: Floats) -> Floats:
    """The transform whose variance is close to 1 / (4 · trials) whatever the rate."""
    return np.arcsin(np.sqrt((successes + 0.25) / (trials + 0.5)))


class CountTotals(NamedTuple):
    """What decides how counts are modelled."""

    observed: Floats  # (d,)
    rare: Floats  # (d,) units with at most one success, or at most one failure
    remainder: float  # trials in no category, over units with every count
    complete: int
    repeated: int  # units with data from more than one trial

    @classmethod
    def of(cls, units: Units) -> CountTotals:
        """The totals of one block."""
        seen = units.seen
        rare = seen & (np.minimum(units.successes, units.trials - units.successes) <= 1)
        left = (units.trials[:, 0] - units.successes.sum(axis=1))[seen.all(axis=1)]
        repeated = np.count_nonzero(seen.any(axis=1) & (units.trials[:, 0] > 1))
        return cls(seen.sum(axis=0), rare.sum(axis=0), left.sum(), len(left), int(repeated))

    @property
    def exhaustive(self) -> bool:
        """Whether several categories account for every trial."""
        return len(self.observed) > 1 and self.complete > 0 and self.remainder == 0

    @property
    def is_rare(self) -> bool:
        """Whether the arcsine would be biased. Categories lose more by being fitted apart."""
        return bool((self.rare > self.observed * (0.1 if len(self.rare) == 1 else 1 / 3)).any())


@dataclass(frozen=True)
class CountColumns:
    """Where the counts are."""

    values: tuple[str, ...]
    trials: str | float
    c: float
    exhaustive: bool = False

    @property
    def names(self) -> list[str]:
        """The columns read."""
        return [*self.values, self.trials] if isinstance(self.trials, str) else list(self.values)

    def describe(self) -> str:
        """How the input is read, in words."""
        text = f"successes {listing([repr(name) for name in self.values])}; trials {self.trials!r}"
        if len(self.values) == 1:
            return text
        return f"{text}; categories of one multinomial, c = {self.c:g}"

    def read(self, table: Table) -> Units:
        """A unit for each row, as yet without correlations."""
        successes, trials = gather(table, self.values)[0], gather(table, [self.trials])[0]
        for counts, columns in ((successes, self.values), (trials, [self.trials])):
            whole = (counts >= 0) & (counts < 1e15) & (counts == np.round(counts))
            fix = "Give counts, not rates or percentages; empty a cell that is missing."
            refuse(table, ~whole & ~np.isnan(counts), columns, "something other than a count", fix)
        fix = f"Check that successes and trials ({self.trials!r}) are not swapped."
        refuse(table, successes > trials, self.values, "more successes than trials", fix)
        total = np.nansum(successes, axis=1)
        if (over := total > trials[:, 0]).any():
            raise ShrinkwiseError(
                f"The categories {listing([repr(name) for name in self.values])} add up to more "
                f"than the trials, {self.trials!r}, at {table.name_rows(over, total)}. Correct "
                "those rows. If the categories overlap, fit each on its own."
            )
        tried = np.where(trials > 0, trials, np.nan)
        se = np.repeat(0.5 / np.sqrt(tried), len(self.values), axis=1)
        return Units.of(arcsine(successes, tried), se, successes=successes, trials=trials)

    def with_correlations(self, units: Units) -> Units:
        """Those of a multinomial whose every category, the remainder too, has c extra trials."""
        if units.d == 1:
            return units
        first, second = np.triu_indices(units.d, 1)
        share = (units.successes + self.c) / (
            units.trials + (units.d + 1 - self.exhaustive) * self.c
        )
        odds = np.sqrt(np.nan_to_num(share / (1 - share)))
        if self.exhaustive:
            odds[:, -1] = 0  # it is fitted apart
        return replace(units, corr=np.ascontiguousarray(-odds[:, first] * odds[:, second]))
