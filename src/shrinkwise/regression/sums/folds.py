"""Dealing rows to cross-validation folds, in the same way in memory and across partitions."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, field

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.splines import SeenValues
from shrinkwise.regression.sums.rows import Roles, label_ids

# Up to this many rows are dealt by their values, so that their order changes nothing. More are
# dealt by position, with a random pattern of this prime length.
SORTED_ROWS = 20_011
_SORT_KEYS = 12  # columns that break ties; rows alike in so many are all but interchangeable
FEWEST_FOLDS = 3  # one to score, one to tune on and one to fit
MOST_FOLDS = 50  # nested cross-validation fits every pair of folds
# Folds that run forward start with this share of the times, which is only ever trained on: a
# forecast from less says little about one from all the rows. With more, forecasts are too few and
# too short to catch a curve that only now and then runs away.
_FIRST_SHARE = 0.25
TUNING_BLOCKS = 1  # comes next, so that the first forecast that is scored can be tuned too


@dataclass(frozen=True)
class FoldPlan:
    """The folds that were asked for."""

    count: int
    seed: int
    is_needed: bool  # by the fit itself, rather than only by a later comparison


@dataclass(frozen=True)
class FoldKeys:
    """What dealing needs to know about some rows. Adding two gives that of both, in order."""

    lengths: dict[int, int] = field(default_factory=dict)  # by partition
    sort_keys: Floats | None = None  # (keys, rows), NaN in rows left out; None for too many rows
    clusters: SeenValues | None = None
    times: SeenValues | None = None

    @classmethod
    def of(cls, roles: Roles, rows: Columns, used: Bools) -> FoldKeys:
        """Those of one block."""
        lengths = {rows.whole.partition or 0: len(rows)}
        if roles.cluster or roles.time:
            clusters = SeenValues.of(roles.cluster_ids(rows)[used]) if roles.cluster else None
            times = SeenValues.of(roles.times(rows)[used]) if roles.time else None
            return cls(lengths, None, clusters, times)
        if len(rows.whole) > SORTED_ROWS:
            return cls(lengths)
        names = [*roles.response.columns, *sorted(roles.predictors)][:_SORT_KEYS]
        return cls(lengths, np.where(used, [sort_key(rows, name) for name in names], np.nan))

    @property
    def is_used(self) -> Bools:
        """Whether each row is, if they are few enough to be sorted."""
        assert self.sort_keys is not None
        return ~np.isnan(self.sort_keys[0])

    def __add__(self, other: FoldKeys) -> FoldKeys:
        lengths = self.lengths | {
            partition: self.lengths.get(partition, 0) + length
            for partition, length in other.lengths.items()
        }
        if self.clusters or self.times:
            clusters = self.clusters + other.clusters if self.clusters and other.clusters else None
            times = self.times + other.times if self.times and other.times else None
            return FoldKeys(lengths, None, clusters, times)
        if self.sort_keys is None or other.sort_keys is None or sum(lengths.values()) > SORTED_ROWS:
            return FoldKeys(lengths)
        return FoldKeys(lengths, np.hstack([self.sort_keys, other.sort_keys]))


def sort_key(rows: Columns, name: str) -> Floats:
    """A column as numbers that are equal where its values are."""
    if name in rows.views or rows.series(name).dtype.kind in "fiub":
        return rows.numbers(name)
    return label_ids(rows, name)


def shuffled_folds(size: int, count: int, seed: int) -> Ints:
    """A fold for each of `size` things, as many in one as in another."""
    return (np.random.default_rng(seed).permutation(size) % count).astype(np.int8)


@dataclass(frozen=True)
class Folds:
    """A pattern of folds, indexed by a row's position or its cluster's rank; or blocks of time."""

    count: int
    pattern: Ints
    offsets: dict[int, int]  # the position of each partition's first row
    clusters: Floats | None = None
    starts: Floats | None = None  # the time at which each block but the first starts

    def single(self) -> Folds:
        """All rows together, for a fit that does not cross-validate."""
        return Folds(1, np.zeros(1, dtype=np.int8), self.offsets)

    @classmethod
    def deal(cls, keys: FoldKeys, count: int, seed: int, originals: Ints | None) -> Folds:
        """Balanced folds. Sorted rows are shuffled first: dealing them in turn would leak.

        Rows that have the same number among the `originals` get the same fold.
        """
        starts = itertools.accumulate(keys.lengths.values(), initial=0)
        offsets = dict(zip(keys.lengths, starts, strict=False))
        shuffled = functools.partial(shuffled_folds, count=count, seed=seed)

        ids = keys.clusters.values if keys.clusters else None
        if keys.times is not None:
            times = keys.times.values
            shares = np.linspace(_FIRST_SHARE, 1, count + TUNING_BLOCKS, endpoint=False)
            ranks = np.unique((shares * len(times)).round().astype(int).clip(max=len(times) - 1))
            later = times[ranks[ranks > 0]]
            return cls(len(later) + 1, np.zeros(1, dtype=np.int8), offsets, ids, later)
        if ids is not None:
            return cls(min(count, len(ids)), shuffled(len(ids)), offsets, ids)
        if keys.sort_keys is None:
            return cls(count, shuffled(SORTED_ROWS), offsets)
        used = np.flatnonzero(keys.is_used)
        pattern = np.zeros(keys.sort_keys.shape[1], dtype=np.int8)
        if originals is not None:
            distinct = int(originals.max()) + 1
            pattern[used] = shuffled(distinct)[originals]
            return cls(min(count, distinct), pattern, offsets)
        order = np.argsort(keys.sort_keys[0, used])
        if (np.diff(keys.sort_keys[0, used[order]]) == 0).any():
            order = np.lexsort(keys.sort_keys[::-1, used])
        pattern[used[order]] = shuffled(len(used))
        return cls(min(count, len(used)), pattern, offsets)

    def of(self, rows: Columns, roles: Roles) -> Ints:
        """The fold of each row."""
        if self.starts is not None:
            return np.searchsorted(self.starts, roles.times(rows), side="right").astype(np.int8)
        if self.clusters is not None:
            ranks = np.searchsorted(self.clusters, roles.cluster_ids(rows))
            return self.pattern.take(ranks, mode="clip")
        if self.count == 1:
            return np.zeros(len(rows), dtype=np.int8)
        return np.resize(np.roll(self.pattern, -self.position(rows)), len(rows))

    def position(self, rows: Columns) -> int:
        """That of the first of these rows in the whole table."""
        return self.offsets.get(rows.whole.partition or 0, 0) + rows.start
