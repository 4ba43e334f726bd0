"""Dealing rows to cross-validation folds, in the same way in memory and across partitions."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.splines import SeenValues
from shrinkwise.regression.rows import Roles, label_ids

# Up to this many rows are dealt by their values, so that their order changes nothing. More are
# dealt by position, with a random pattern of this prime length.
SORTED_ROWS = 20_011
_SORT_KEYS = 12


@dataclass(frozen=True)
class Census:
    """What dealing needs to know about some rows. Adding two gives that of both, in order."""

    lengths: dict[int, int] = field(default_factory=dict)  # by partition
    keys: Floats | None = None  # (keys, rows), NaN in rows left out; None for too many rows
    clusters: SeenValues | None = None

    @classmethod
    def of(cls, roles: Roles, rows: Columns, used: Bools) -> Census:
        """The census of one block."""
        lengths = {rows.whole.partition or 0: len(rows)}
        if roles.cluster is not None:
            return cls(lengths, clusters=SeenValues.of(roles.cluster_ids(rows)[used]))
        if len(rows.whole) > SORTED_ROWS:
            return cls(lengths)
        names = [*roles.response.columns, *sorted(roles.predictors)][:_SORT_KEYS]
        return cls(lengths, np.where(used, [_sort_key(rows, name) for name in names], np.nan))

    def __add__(self, other: Census) -> Census:
        lengths = self.lengths | {
            partition: self.lengths.get(partition, 0) + length
            for partition, length in other.lengths.items()
        }
        if self.clusters and other.clusters:
            return Census(lengths, clusters=self.clusters + other.clusters)
        if self.keys is None or other.keys is None or sum(lengths.values()) > SORTED_ROWS:
            return Census(lengths)
        return Census(lengths, np.hstack([self.keys, other.keys]))


def _sort_key(rows: Columns, name: str) -> Floats:
    if name in rows.views or rows.series(name).dtype.kind in "fiub":
        return rows.numbers(name)
    return label_ids(rows, name)


@dataclass(frozen=True)
class Folds:
    """A pattern of folds, indexed by a row's position or by its cluster's rank."""

    count: int
    pattern: Ints
    offsets: dict[int, int]  # the position of each partition's first row
    clusters: Floats | None = None

    @classmethod
    def single(cls) -> Folds:
        """All rows together, for a fit that does not cross-validate."""
        return cls(1, np.zeros(1, dtype=np.int8), {})

    @classmethod
    def deal(cls, census: Census, count: int, seed: int) -> Folds:
        """Balanced folds. Sorted rows are shuffled first: dealing them in turn would leak."""
        starts = itertools.accumulate(census.lengths.values(), initial=0)
        offsets = dict(zip(census.lengths, starts, strict=False))

        def shuffled(size: int) -> Ints:
            return (np.random.default_rng(seed).permutation(size) % count).astype(np.int8)

        if census.clusters is not None:
            ids = census.clusters.values
            return cls(min(count, len(ids)), shuffled(len(ids)), offsets, ids)
        if census.keys is None:
            return cls(count, shuffled(SORTED_ROWS), offsets)
        used = np.flatnonzero(~np.isnan(census.keys[0]))
        order = np.argsort(census.keys[0, used])
        if (np.diff(census.keys[0, used[order]]) == 0).any():
            order = np.lexsort(census.keys[::-1, used])
        pattern = np.zeros(census.keys.shape[1], dtype=np.int8)
        pattern[used[order]] = shuffled(len(used))
        return cls(min(count, len(used)), pattern, offsets)

    def of(self, rows: Columns, roles: Roles) -> Ints:
        """The fold of each row."""
        if self.clusters is not None:
            ranks = np.searchsorted(self.clusters, roles.cluster_ids(rows))
            return self.pattern.take(ranks, mode="clip")
        if self.count == 1:
            return np.zeros(len(rows), dtype=np.int8)
        first = self.offsets.get(rows.whole.partition or 0, 0) + rows.start
        return np.resize(np.roll(self.pattern, -first), len(rows))
