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

    @classmethod
    def of_gram(cls, gram: Floats) -> CentredSums:
        """From the (..., d + 1, d + 1) Gram matrix of (1, columns), which is overwritten."""
        count, totals, products = gram[..., :1, :1], gram[..., 1:, :1], gram[..., 1:, 1:]
        mean = _average(totals, count)
        for at in np.ndindex(gram.shape[:-2]):  # all sets at once would double the memory
            products[at] -= totals[at] * mean[at].T
        return cls(count, mean, products)

    def gram(self, point: Floats) -> Floats:
        """The (..., d + 1, d + 1) Gram matrix of (1, columns - point), for complete rows."""
        *sets, width, _ = self.products.shape
        gram, totals = np.empty((*sets, width + 1, width + 1)), self.count * (self.mean - point)
        gram[..., :1, :1], gram[..., 1:, :1], gram[..., :1, 1:] = self.count, totals, totals.mT
        self.about(point, out=gram[..., 1:, 1:])
        return gram

    def about(self, point: Floats, out: Floats | None = None) -> Floats:
        """The products of deviations from `point` instead of from the mean."""
        gap = self.mean - point
        return np.add(self.products, np.multiply(self.count * gap, gap.mT, out=out), out=out)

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
