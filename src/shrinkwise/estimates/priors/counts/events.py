"""Counts in which events, or else failures, hardly ever happened."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.counts.laws import CountLaw
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.sampling import canonical_order
from shrinkwise.estimates.units import Units

# With fewer events the posterior of the centre is far from normal, and the prior on it matters.
_FEW_EVENTS = 10
_EMPTY_UNITS = 256  # enough to stand for all those with no event


@dataclass(frozen=True)
class FewEvents:
    """Under ten events, and none in at least half of the units."""

    units: Units  # a few, weighted to stand for all
    count: float  # of the events

    @classmethod
    def find(cls, law: CountLaw, training: Training) -> FewEvents | None:
        """None for ordinary counts. It takes a pass only if the pilot has few events."""
        training = training.parent or training
        if cls._found not in training.fits:
            training.fits[cls._found] = cls._found(law, training)
        return training.fits[cls._found]

    @classmethod
    def _found(cls, law: CountLaw, training: Training) -> FewEvents | None:
        if training.goal.has_fixed_centre or _totals(law, training.pilot).min() >= _FEW_EVENTS:
            return None
        totals = training.source.reduce(partial(_totals, law))
        if totals.min() >= _FEW_EVENTS:
            return None
        side = int(totals.argmin())
        struck = training.source.reduce(partial(_with_events, law, side), Units.join)
        if 2 * len(struck) > training.census.used:
            return None
        struck = struck.take(canonical_order([*struck.y.T, *struck.se.T, *struck.x.T]))
        in_all = training.source.reduce(partial(_size_of_empty, law, side))
        empty = _empty_units(law, training.refit_sample, side, in_all)
        return cls(replace(struck, weights=np.ones((len(struck), 1))).join(empty), totals.min())


def _totals(law: CountLaw, units: Units) -> Floats:
    return law.tallies(units).sum(axis=1)


def _with_events(law: CountLaw, side: int, units: Units) -> Units:
    return units.take(law.tallies(units)[side] > 0)


def _size_of_empty(law: CountLaw, side: int, units: Units) -> float:
    counts = law.rough_counts(units)
    return float(counts[1 - side][counts[side] == 0].sum())


def _empty_units(law: CountLaw, sample: Units, side: int, total_size: float) -> Units:
    """Units with no event, picked in proportion to their size, and weighted to have it all."""
    counts = law.rough_counts(sample)
    picks = np.flatnonzero((counts[side] == 0) & (counts[1 - side] > 0))
    sizes, weight = counts[1 - side], np.ones(len(picks))
    if len(picks) > _EMPTY_UNITS:
        picks = picks[np.argsort(sizes[picks], kind="stable")]
        running = np.cumsum(sizes[picks])
        marks = (np.arange(_EMPTY_UNITS) + 0.5) / _EMPTY_UNITS * running[-1]
        picks = picks[np.searchsorted(running, marks)]
        weight = 1 / sizes[picks]
    weight *= total_size / (weight @ sizes[picks])
    return replace(sample.take(picks), weights=weight[:, None])
