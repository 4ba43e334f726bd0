"""Counts of successes in trials, and their arcsine transform."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.core.schema import Field, Json
from shrinkwise.data.arguments import Arguments, Bound, ColumnsArgument
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.columns import read_bound
from shrinkwise.estimates.reading.counts.suppression import Suppressible, read_counts, reported
from shrinkwise.estimates.reading.numbers import refuse
from shrinkwise.estimates.units import Units


def arcsine(successes: Floats, trials: Floats) -> Floats:
    """The transform whose variance is close to 1 / (4 · trials) whatever the rate."""
    return np.arcsin(np.sqrt((successes + 0.25) / (trials + 0.5)))


def count_units(successes: Floats, trials: Floats) -> Units:
    """Units from checked counts, (n, d) each."""
    tried = np.where(trials > 0, trials, np.nan)
    return Units.of(
        np.ascontiguousarray(arcsine(successes, tried)),
        np.ascontiguousarray(0.5 / np.sqrt(tried)),
        statistics={"successes": successes, "trials": trials},
    )


@dataclass(frozen=True)
class CountColumns(Suppressible):
    """Where the counts are."""

    main_option = "successes"

    trials: Bound

    @property
    def names(self) -> list[str]:
        return [*self.values, self.trials] if isinstance(self.trials, str) else list(self.values)

    @property
    def statistics(self) -> tuple[str, ...]:
        return "successes", "trials", *self.suppression_statistics

    @property
    def size(self) -> tuple[str, Bound]:
        return "trials", self.trials

    def describe(self) -> str:
        successes = listing([repr(name) for name in self.values])
        return f"successes {successes}; trials {self.trials!r}{self.describe_suppression()}"

    def read(self, table: Table) -> Units:
        successes, trials = read_counts(table, self.values), read_counts(table, [self.trials])
        fix = f"Check that successes and trials ({self.trials!r}) are not swapped."
        refuse(table, successes > trials, self.values, "more successes than trials", fix)
        total = np.nansum(successes, axis=1)
        if (over := total > trials[:, 0]).any():
            raise ShrinkwiseError(
                f"The categories {listing([repr(name) for name in self.values])} add up to more "
                f"than the trials, {self.trials!r}, at {table.name_rows(over, total)}. Correct "
                "those rows. If the categories overlap, fit each on its own."
            )
        trials = np.broadcast_to(trials, successes.shape)
        return self.units_of(table, count_units, successes, trials, most=trials)

    def as_input(self, units: Units, raw: Floats, se: Floats) -> dict[str, Floats]:
        successes = dict(zip(self.values, reported(units, "successes").T, strict=True))
        return successes | {"trials": units.statistics["trials"][:, 0]}

    def other_options(self, is_long: bool) -> list[str]:
        return ["trials"]

    def rebound(
        self, arguments: Arguments, given: Mapping[str, ColumnsArgument], is_long: bool
    ) -> Self:
        return replace(self, trials=arguments.column("trials", given.get("trials", self.trials)))

    def saved(self) -> Json:
        return {"trials": self.trials, "suppressed": self.suppressed}

    @classmethod
    def restored(cls, saved: Field, values: tuple[str, ...], is_long: bool) -> Self:
        saved.require(not is_long, "not be those of a long table")
        return cls(values, read_bound(saved["trials"]), suppressed=cls.restored_range(saved))
