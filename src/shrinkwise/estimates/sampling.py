"""Bounded samples of the units that have data."""

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import InMemory, Partitioned, Source
from shrinkwise.estimates.units import Units

# Up to this many units, folds and draws follow one fixed design, since chance would show.
FEW_UNITS = 1_000

# Sample sizes, in values (units times outcomes). Past these, a prior's own error is negligible.
SAMPLE_VALUES = 2**17
PILOT_VALUES = 2**15  # for a search's start, and for folds and resamples
_FEWEST_SAMPLED_UNITS = 4_096
_FEWEST_HELD_UNITS = 20_000  # no sample that is sized in units is larger
_LEAST_HELD_SHARE = 0.5  # a held sample that has lost more of its data is drawn anew


def units_for(values: int, outcomes: int) -> int:
    """The size of a sample of about so many values."""
    return max(values // outcomes, _FEWEST_SAMPLED_UNITS)


def seed_for(units: int, seed: int) -> int:
    """The seed of the folds and draws of so many units."""
    return 0 if units <= FEW_UNITS else seed


def canonical_order(keys: list[Floats]) -> Ints:
    """An order that depends on the values alone: by the first key, with ties by the others."""
    order = np.argsort(keys[0])
    tied, run = np.arange(len(order)), np.zeros(len(order), int)  # places, and which tie each is in
    for at, key in enumerate(keys):
        values = key[order[tied]]
        if at and (_changes(values) & (np.diff(run) == 0)).any():
            within = np.lexsort((values, run))
            order[tied], values = order[tied[within]], values[within]
        starts = np.concatenate([[True], _changes(values) | (np.diff(run) > 0), [True]])
        is_tied = ~(starts[:-1] & starts[1:])[: len(tied)]
        tied, run = tied[is_tied], np.cumsum(starts[: len(tied)][is_tied])
    # Units that are alike in every key stay in the order of their rows.
    order[tied] = np.sort(run * len(order) + order[tied]) % max(len(order), 1)
    return order


def _changes(values: Floats) -> Bools:
    """Whether each value differs from the next. NaNs are alike."""
    is_missing = np.isnan(values)
    return (values[1:] != values[:-1]) & ~(is_missing[1:] & is_missing[:-1])


def random_sample(source: Source[Units], size: int, seed: int) -> Units:
    """At most `size` units, shuffled. In memory the result does not depend on the row order.

    Sorting alone would not do: folds dealt from sorted units share information.
    """
    units = source.whole if isinstance(source, InMemory) else _gathered(source, size, seed)
    parts = [units.y, units.se, units.follow, units.x, units.corr, *units.statistics.values()]
    order = canonical_order([key for part in parts if len(part) == len(units) for key in part.T])
    order = order[_has_data(units)[order]]
    rng = np.random.default_rng(seed_for(len(order), seed))
    picks = rng.choice(len(order), min(size, len(order)), replace=False)
    return units.take(order[picks])


def sample_to_hold(source: Source[Units], outcomes: int, seed: int) -> Units | None:
    """On Dask, one sample that is large enough for all later ones to be drawn from it."""
    if isinstance(source, InMemory):
        return None
    return _reservoir(source, max(units_for(SAMPLE_VALUES, outcomes), _FEWEST_HELD_UNITS), seed)


def even_sample(units: Units, size: int, with_data: bool = True) -> Units:
    """At most `size` evenly spaced units, found without a pass over them."""
    if len(units) > size:
        units = units.take(np.linspace(0, len(units) - 1, size).astype(int))
    has_data = _has_data(units)
    return units if has_data.all() or not with_data else units.take(has_data)


def _has_data(units: Units) -> np.ndarray:
    return np.logical_or.reduce(list(units.seen.T))


@dataclass(frozen=True)
class _Reservoir:
    """Units with random keys. Those with the lowest keys are a uniform sample."""

    units: Units
    keys: Floats

    def lowest(self, size: int) -> "_Reservoir":
        if len(self.keys) <= size:
            return self
        kept = np.argpartition(self.keys, size)[:size]
        return _Reservoir(self.units.take(kept), self.keys[kept])


def _gathered(source: Partitioned[Units], size: int, seed: int) -> Units:
    held = source.sample() if source.sample else None
    if held is not None and np.count_nonzero(_has_data(held)) >= _LEAST_HELD_SHARE * len(held):
        return held
    return _reservoir(source, size, seed)


def _reservoir(source: Partitioned[Units], size: int, seed: int) -> Units:
    def of_block(units: Units) -> _Reservoir:
        units = units.take(_has_data(units))
        # Seeded by its own values, a block draws the same keys on whichever worker it runs.
        salt = int(np.bitwise_xor.reduce(units.y.view(np.uint64), axis=None))
        keys = np.random.default_rng([seed, salt]).random(len(units))
        return _Reservoir(units, keys).lowest(size)

    def merge(left: _Reservoir, right: _Reservoir) -> _Reservoir:
        keys = np.concatenate([left.keys, right.keys])
        return _Reservoir(left.units.join(right.units), keys).lowest(size)

    return source.reduce(of_block, merge).units
