"""Counts in which one of success and failure hardly ever happened."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.counts.mixture import successes_and_failures
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.sampling import canonical_order
from shrinkwise.estimates.units import Units

# With fewer events the posterior of the log odds is far from normal, and the prior on it matters.
_FEW_EVENTS = 10
_EMPTY_UNITS = 256  # enough to stand for all those with no event


@dataclass(frozen=True)
class FewEvents:
    """Under ten events, and none in at least half of the units."""

    units: Units  # a few, weighted to stand for all
    count: float  # of the events

    @classmethod
    def find(cls, training: Training) -> FewEvents | None:
        """None for ordinary counts. It takes a pass only if the pilot has few events."""
        training = training.parent or training
        if cls._found not in training.fits:
            training.fits[cls._found] = cls._found(training)
        return training.fits[cls._found]

    @classmethod
    def _found(cls, training: Training) -> FewEvents | None:
        if training.goal.has_fixed_centre or _totals(training.pilot).min() >= _FEW_EVENTS:
            return None
        totals = training.source.reduce(_totals)
        if totals.min() >= _FEW_EVENTS:
            return None
        side = int(totals.argmin())
        struck = training.source.reduce(partial(_with_events, side=side), Units.join)
        if 2 * len(struck) > training.census.used:
            return None
        struck = struck.take(canonical_order([*struck.y.T, *struck.se.T, *struck.x.T]))
        empty = _empty_units(training.refit_sample, side, totals.sum() - _totals(struck).sum())
        return cls(replace(struck, weights=np.ones((len(struck), 1))).join(empty), totals.min())


def _totals(units: Units) -> Floats:
    return np.sum(successes_and_failures(units), axis=1)


def _with_events(units: Units, side: int) -> Units:
    return units.take(successes_and_failures(units)[side] > 0)


def _empty_units(sample: Units, side: int, total_trials: float) -> Units:
    """Units with no event, picked in proportion to their trials, and weighted to have them all."""
    counts = successes_and_failures(sample)
    picks = np.flatnonzero((counts[side] == 0) & (counts[1 - side] > 0))
    trials, weight = counts[1 - side], np.ones(len(picks))
    if len(picks) > _EMPTY_UNITS:
        picks = picks[np.argsort(trials[picks], kind="stable")]
        running = np.cumsum(trials[picks])
        marks = (np.arange(_EMPTY_UNITS) + 0.5) / _EMPTY_UNITS * running[-1]
        picks = picks[np.searchsorted(running, marks)]
        weight = 1 / trials[picks]
    weight *= total_trials / (weight @ trials[picks])
    return replace(sample.take(picks), weights=weight[:, None])
