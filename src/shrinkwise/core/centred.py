"""Centred sums of products, and how those of separate rows are merged without losing digits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats, Ints


@dataclass(frozen=True)
class CentredSums:
    """The count, means and centred cross-products of d columns. Leading axes hold separate sets.

    If every row is complete, `count` is (..., 1, 1) and `mean` is (..., d, 1). With missing
    values both are (..., d, d): entry (a, b) is column a's, over the rows that also have b.
    """

    count: Floats  # or the sum of the rows' weights
    mean: Floats
    products: Floats  # (..., d, d)

    @classmethod
    def of(cls, columns: Floats) -> CentredSums:
        """The sums of complete rows, given as (d, rows)."""
        count = np.full((1, 1), float(columns.shape[1]))
        mean = _average(columns.sum(axis=1, keepdims=True), count)
        centred = columns - mean
        return cls(count, mean, centred @ centred.T)

    def about(self, point: Floats) -> Floats:
        """The products of deviations from `point` instead of from the mean."""
        gap = self.mean - point
        return self.products + self.count * gap * gap.mT

    def __add__(self, other: CentredSums) -> CentredSums:
        count = self.count + other.count
        mean = self.mean + _average(other.count, count) * (other.mean - self.mean)
        return CentredSums(count, mean, self.about(mean) + other.about(mean))

    def by_group(self, group: Ints, groups: int) -> CentredSums:
        """Merge the sets along the first axis that have the same number in `group`."""
        count = sum_by_group(self.count, group, groups)
        mean = _average(sum_by_group(self.count * self.mean, group, groups), count)
        return CentredSums(count, mean, sum_by_group(self.about(mean[group]), group, groups))


def sum_by_group(values: Floats, group: Ints, groups: int) -> Floats:
    """(groups, ...): the sums of the rows of `values` that have the same number in `group`."""
    columns = values.reshape(len(group), int(np.prod(values.shape[1:]))).T
    sums = np.column_stack([np.bincount(group, column, groups) for column in columns])
    return sums.reshape(groups, *values.shape[1:])


def _average(total: Floats, count: Floats) -> Floats:
    return total / np.where(count > 0, count, 1)
