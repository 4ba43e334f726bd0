"""Bounded samples of the units that have data."""

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import InMemory, Partitioned, Source
from shrinkwise.estimates.units import Units


def canonical_order(keys: list[Floats]) -> Ints:
    """An order that depends on the values alone: by the first key, with ties by the others."""
    order = np.argsort(keys[0])
    if (np.diff(keys[0][order]) > 0).all():
        return order
    return np.lexsort(keys[::-1])


def random_sample(source: Source[Units], size: int, seed: int) -> Units:
    """At most `size` units, shuffled. In memory the result does not depend on the row order.

    Sorting alone would not do: folds dealt from sorted units share information.
    """
    units = source.whole if isinstance(source, InMemory) else _reservoir(source, size, seed)
    parts = [units.y, units.se, units.follow, units.x, units.corr]
    order = canonical_order([key for part in parts if len(part) == len(units) for key in part.T])
    order = order[_has_data(units)[order]]
    picks = np.random.default_rng(seed).choice(len(order), min(size, len(order)), replace=False)
    return units.take(order[picks])


def even_sample(units: Units, size: int, with_data: bool = True) -> Units:
    """At most `size` evenly spaced units, found without a pass over them."""
    if len(units) > size:
        units = units.take(np.linspace(0, len(units) - 1, size).astype(int))
    has_data = _has_data(units)
    return units if has_data.all() or not with_data else units.take(has_data)


def _has_data(units: Units) -> np.ndarray:
    return np.logical_or.reduce(list(units.seen.T))


@dataclass(frozen=True)
class _Lottery:
    """Units with random tickets; the lowest tickets win."""

    units: Units
    tickets: Floats

    def winners(self, size: int) -> "_Lottery":
        if len(self.tickets) <= size:
            return self
        lowest = np.argpartition(self.tickets, size)[:size]
        return _Lottery(self.units.take(lowest), self.tickets[lowest])


def _reservoir(source: Partitioned[Units], size: int, seed: int) -> Units:
    def enter(units: Units) -> _Lottery:
        units = units.take(_has_data(units))
        # Seeded by its own values, a block draws the same tickets on whichever worker it runs.
        salt = int(np.bitwise_xor.reduce(units.y.view(np.uint64), axis=None))
        tickets = np.random.default_rng([seed, salt]).random(len(units))
        return _Lottery(units, tickets).winners(size)

    def merge(left: _Lottery, right: _Lottery) -> _Lottery:
        tickets = np.concatenate([left.tickets, right.tickets])
        return _Lottery(left.units.join(right.units), tickets).winners(size)

    return source.reduce(enter, merge).units
