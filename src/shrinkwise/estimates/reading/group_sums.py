"""The pass over a row per observation, which leaves sums by group."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source, header
from shrinkwise.core.centred import CentredSums, sum_by_group
from shrinkwise.data.table import FIX_CELLS, Table
from shrinkwise.estimates.reading.bounds import Extremes
from shrinkwise.estimates.reading.long import refuse_varying, unit_codes
from shrinkwise.estimates.reading.numbers import LARGEST, gather, refuse

_BLOCK_CELLS, _SHORTEST_BLOCK = 2**21, 4_096
_SQUARED_ROUNDING = 1e-28  # a relative variance below this is the rounding of equal values
_LARGEST_WEIGHT = 1e30  # with the largest value, its sums of squares stay finite


@dataclass(frozen=True)
class GroupSums:
    """A row per group, or per group and block until `merged`."""

    labels: pd.DataFrame  # the group's key, and the columns that describe it
    rows: Floats  # (groups,)
    pairs: Floats  # (groups, d, d) the rows that have both outcomes
    sums: CentredSums  # (groups, d, d) weighted, over those rows
    extremes: Extremes  # over all groups

    @property
    def counts(self) -> Floats:
        """(groups, d): the values that are not missing."""
        return diagonals(self.pairs)

    @property
    def weights(self) -> Floats:
        """(groups, d): their total weight."""
        return diagonals(self.sums.count)

    @property
    def means(self) -> Floats:
        """(groups, d), and NaN where there is no value."""
        return np.where(self.counts > 0, diagonals(self.sums.mean), np.nan)

    @property
    def variances(self) -> Floats:
        """(groups, d): those of a row of weight 1, and 0 with fewer than two values."""
        squares = diagonals(self.sums.products)
        is_rounding = squares <= _SQUARED_ROUNDING * self.weights * diagonals(self.sums.mean) ** 2
        return np.where(is_rounding, 0, squares) / np.maximum(self.counts - 1, 1)

    @property
    def pooled_covariance(self) -> Floats:
        """(d, d): within groups, of a row of weight 1."""
        freedom = np.maximum(self.pairs - 1, 0).sum(axis=0)
        return self.sums.products.sum(axis=0) / np.maximum(freedom, 1)

    @property
    def overall(self) -> CentredSums:
        """The sums of all rows, as one group."""
        return self.sums.by_group(np.zeros(len(self.rows), int), 1)

    @property
    def empty_cells(self) -> int:
        """The number of values that are missing, or have a weight of 0."""
        return int((self.rows[:, None] - self.counts).sum())

    def merged(self, by: Sequence[str]) -> GroupSums:
        """Combine the rows that share a key."""
        table = Table.of(self.labels)
        group, first = unit_codes(table, tuple(by))
        fix = "It must describe the whole group: average it by group first, or leave it out."
        refuse_varying(table, by, self.labels.columns, (group, first), fix)
        sums = self.sums.by_group(group, len(first))
        is_unweighted = self.pairs is self.sums.count
        pairs = sums.count if is_unweighted else sum_by_group(self.pairs, group, len(first))
        rows = sum_by_group(self.rows, group, len(first))
        return GroupSums(self.labels.iloc[first], rows, pairs, sums, self.extremes)

    def joined(self, other: GroupSums) -> GroupSums:
        """These rows, then those."""
        return GroupSums(
            pd.concat([self.labels, other.labels]),
            np.concatenate([self.rows, other.rows]),
            np.concatenate([self.pairs, other.pairs]),
            CentredSums(
                np.concatenate([self.sums.count, other.sums.count]),
                np.concatenate([self.sums.mean, other.sums.mean]),
                np.concatenate([self.sums.products, other.sums.products]),
            ),
            self.extremes + other.extremes,
        )


def sum_groups(
    source: Source[Table],
    values: Sequence[str],
    by: Sequence[str],
    weights: str | None,
    carried: Sequence[str] = (),
    transform: Callable[[Floats], Floats] | None = None,
) -> GroupSums:
    """One pass. `carried` names the columns that must be constant within a group.

    With `transform`, the sums are of what it makes of the values (rows, d).
    """
    names = list(dict.fromkeys([*by, *carried]))

    def block(table: Table) -> GroupSums:
        numbers, low, high = gather(table, values)
        if max(-low, high) > LARGEST:
            problem = "an infinite value, or a huge one,"
            refuse(table, np.abs(numbers) > LARGEST, values, problem, FIX_CELLS)
        weight = read_weights(table, weights, numbers) if weights else None
        if weight is not None:
            numbers[weight == 0] = np.nan
        numbers = transform(numbers) if transform else numbers
        labels = pd.DataFrame({name: table.series(name) for name in names})
        if not isinstance(table.frame, pd.DataFrame):
            labels.index += table.start
        seen = ~np.isnan(numbers)
        has_both = seen[:, :, None] & seen[:, None, :]
        pairs, mean = np.where(has_both, 1.0, 0.0), np.where(has_both, numbers[:, :, None], 0.0)
        count = pairs if weight is None else pairs * weight[:, None, None]
        sums = CentredSums(count, mean, np.zeros_like(count))
        return GroupSums(labels, np.ones(len(table)), pairs, sums, Extremes.of(numbers)).merged(by)

    for name in (*values, *names):
        header(source).require(name)
    size = max(_BLOCK_CELLS // len(values) ** 2, _SHORTEST_BLOCK)
    return source.reduce(block, lambda left, right: left.joined(right).merged(by), size)


def diagonals(matrices: Floats) -> Floats:
    """(..., d), from (..., d, d)."""
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def read_weights(table: Table, column: str, numbers: Floats, noun: str = "weight") -> Floats:
    """A row with no value needs no weight."""
    weight, has_value = table.numbers(column), ~np.isnan(numbers).all(axis=1)
    is_usable = (weight == 0) | ((weight > 1 / _LARGEST_WEIGHT) & (weight < _LARGEST_WEIGHT))
    fix = f"Give each row a positive {noun}, or 0 to leave it out."
    table.refuse(has_value & ~is_usable, column, f"a missing, negative or extreme {noun}", fix)
    return np.where(has_value, weight, 0.0)
