"""Counts of events over an exposure, such as person-years or an expected count."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import listing
from shrinkwise.core.schema import Field, Json
from shrinkwise.data.arguments import Arguments, Bound, ColumnsArgument
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.columns import read_bound
from shrinkwise.estimates.reading.counts.suppression import Suppressible, read_counts, reported
from shrinkwise.estimates.reading.numbers import gather, refuse
from shrinkwise.estimates.units import Units

# Of an exposure and of `per`: whatever the counts, the rates' fourth powers then stay finite.
SMALLEST_SIZE, LARGEST_SIZE = 1e-25, 1e25

# Keeps the standard error of no events above 0. It is tiny, so that se² stays unbiased.
_LEAST_EVENTS = 1e-6


def event_units(events: Floats, exposure: Floats) -> Units:
    """Units from checked counts and exposures, (n, d) each."""
    exposed = np.where(exposure > 0, exposure, np.nan)
    return Units.of(
        events / exposed,
        np.sqrt(np.maximum(events, _LEAST_EVENTS)) / exposed,
        statistics={"events": events, "exposure": exposure},
    )


@dataclass(frozen=True)
class EventColumns(Suppressible):
    """Where the events and their exposure are. Units hold the exposure in multiples of `per`."""

    main_option = "events"

    exposure: Bound
    per: float

    @property
    def names(self) -> list[str]:
        return [*self.values, *([self.exposure] if isinstance(self.exposure, str) else [])]

    @property
    def statistics(self) -> tuple[str, ...]:
        return "events", "exposure", *self.suppression_statistics

    @property
    def size(self) -> tuple[str, Bound]:
        return "exposure", self.exposure

    def describe(self) -> str:
        events = listing([repr(name) for name in self.values])
        per = "" if self.per == 1 else f"; rates per {self.per:,.12g}"
        return f"events {events}; exposure {self.exposure!r}{per}{self.describe_suppression()}"

    def read(self, table: Table) -> Units:
        events = read_counts(table, self.values)
        exposure, least, greatest = gather(table, [self.exposure])
        if least < SMALLEST_SIZE or greatest > LARGEST_SIZE:
            self._check_exposure(table, events, exposure)
        exposure = np.broadcast_to(exposure / self.per, events.shape)
        return self.units_of(table, event_units, events, exposure)

    def _check_exposure(self, table: Table, events: Floats, exposure: Floats) -> None:
        column, is_bad = [self.exposure], (exposure < 0) | np.isinf(exposure)
        fix = "Give the time at risk or the expected count itself, not its logarithm."
        refuse(table, is_bad, column, "a negative or infinite exposure", fix)
        is_extreme = (exposure > LARGEST_SIZE) | ((exposure > 0) & (exposure < SMALLEST_SIZE))
        fix = f"Change its units, so that it is between {SMALLEST_SIZE:g} and {LARGEST_SIZE:g}."
        refuse(table, is_extreme, column, "an extreme exposure", fix)
        fix = f"Correct the exposure ({self.exposure!r}), or empty it if it is not known."
        refuse(table, (events > 0) & (exposure == 0), self.values, "events with no exposure", fix)

    def as_input(self, units: Units, raw: Floats, se: Floats) -> dict[str, Floats]:
        events = dict(zip(self.values, reported(units, "events").T, strict=True))
        return events | {"exposure": units.statistics["exposure"][:, 0] * self.per}

    def other_options(self, is_long: bool) -> list[str]:
        return ["exposure"]

    def rebound(
        self, arguments: Arguments, given: Mapping[str, ColumnsArgument], is_long: bool
    ) -> Self:
        exposure = arguments.column("exposure", given.get("exposure", self.exposure))
        return replace(self, exposure=exposure)

    def saved(self) -> Json:
        return {"exposure": self.exposure, "per": self.per, "suppressed": self.suppressed}

    @classmethod
    def restored(cls, saved: Field, values: tuple[str, ...], is_long: bool) -> Self:
        saved.require(not is_long, "not be those of a long table")
        exposure, per = saved["exposure"], saved["per"].number(SMALLEST_SIZE, LARGEST_SIZE)
        return cls(values, read_bound(exposure), per, suppressed=cls.restored_range(saved))
