"""Estimates given that their weighted sum is known, in each region: the least certain move most."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source, reduce_whole
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.arguments import ColumnArgument
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.results.means.regions import Region, Totals, regions, uneven_totals
from shrinkwise.results.means.unit_values import unit_weights


class _Reached(NamedTuple):
    """How near a region's units are to its total."""

    total: float
    reached: float
    slope: float  # of `reached`, in the region's multiplier
    stopped: int  # the units that have met an end of the support


_ByRegion = dict[str | None, _Reached]


@dataclass(frozen=True)
class Benchmark:
    """Within `bounds`, a unit moves by its covariance with the sum times a Lagrange multiplier."""

    posterior: Callable[[Batch], Sequence[Floats]]  # estimate, sd, lower and upper, each (n, d)
    bounds: tuple[float, float]
    outcome: int
    totals: Totals
    weights: ColumnArgument | None
    by: ColumnArgument | None
    multipliers: Mapping[str | None, float] = field(default_factory=dict)

    def solved(self, batches: Source[Batch]) -> Benchmark:
        """By Newton's method, a pass to a step. A step that stops no further unit is exact."""
        benchmark, stopped = self, dict[str | None, int]()
        while True:
            found = reduce_whole(batches, benchmark._reached, self._merged)
            steps = {
                name: _step(name, own)
                for name, own in found.items()
                if own.stopped > stopped.get(name, -1)
            }
            multipliers = {
                name: benchmark.multipliers.get(name, 0) + steps.get(name, 0) for name in found
            }
            benchmark = replace(self, multipliers=multipliers)
            if not steps or all(map(math.isinf, self.bounds)):
                return benchmark
            stopped = {name: own.stopped for name, own in found.items()}

    def of(self, batch: Batch) -> pd.DataFrame:
        """The columns of `Decisions.benchmark`, for one batch."""
        estimate, sd, lower, upper = (each[:, self.outcome] for each in self.posterior(batch))
        adjusted = np.clip(self._moved(batch, estimate, sd)[0], *self.bounds)
        shift = adjusted - estimate
        wider = np.hypot(sd, shift)
        limits = adjusted + (np.array([lower, upper]) - estimate) * wider / sd
        lower, upper = np.clip(limits, *self.bounds)
        columns = {"estimate": adjusted, "sd": wider, "lower": lower, "upper": upper}
        return pd.DataFrame(columns | {"adjustment": shift})

    def _moved(
        self, batch: Batch, estimate: Floats, sd: Floats
    ) -> tuple[Floats, Floats, list[Region]]:
        """The estimates before the bounds apply, their weights, and their regions."""
        weight, multiplier = (
            unit_weights(batch, self.weights, self.outcome),
            np.zeros(len(estimate)),
        )
        own = regions(batch, self.totals, self.by, self.outcome) if len(estimate) else []
        for region in own:
            multiplier[region.units] = self.multipliers.get(region.name, 0)
        return estimate + multiplier * weight * sd**2, weight, own

    def _reached(self, batch: Batch) -> _ByRegion:
        estimate, sd = (each[:, self.outcome] for each in self.posterior(batch)[:2])
        moved, weight, own = self._moved(batch, estimate, sd)
        adjusted = np.clip(moved, *self.bounds)
        is_free = adjusted == moved
        reached, slope = weight * adjusted, np.where(is_free, (weight * sd) ** 2, 0)
        return {
            name: _Reached(
                total, reached[at].sum(), slope[at].sum(), int(np.count_nonzero(~is_free[at]))
            )
            for name, at, total in own
        }

    def _merged(self, left: _ByRegion, right: _ByRegion) -> _ByRegion:
        merged = left | right
        for name in left.keys() & right.keys():
            a, b = left[name], right[name]
            if a.total != b.total:
                raise uneven_totals(str(self.totals), [str(name)])
            sums = a.reached + b.reached, a.slope + b.slope, a.stopped + b.stopped
            merged[name] = _Reached(a.total, *sums)
        return merged


def _step(name: str | None, region: _Reached) -> float:
    if not region.slope:
        where = "" if name is None else f" in {name!r}"
        raise ShrinkwiseError(
            f"No estimates{where} can add up to {region.total:g} with these weights. For rates, "
            "pass the population sizes as weights= to match a total count."
        )
    return (region.total - region.reached) / region.slope
