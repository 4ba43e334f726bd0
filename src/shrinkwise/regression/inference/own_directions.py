"""The directions of the design that a single group of rows decides: one cluster, or one time.

Each group gets a different mark. A direction is one group's own just if the mark is constant over
the rows that have a part in it. It is then an eigenvector of the design's products weighted by the
marks, so one decomposition finds them all, however many groups there are.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats, Ints

FULL_LEVERAGE = 1 - 1e-7  # beyond it, a direction is the group's own
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples' fractions lie as far apart as any can


@dataclass(frozen=True)
class MarkedProducts:
    """The whitened design's products, weighted by the rows' marks and by their squares."""

    by_mark: Floats
    by_square: Floats

    @classmethod
    def of(cls, whitened: Floats, groups: Ints) -> MarkedProducts:
        """Those of a (columns, rows) matrix, given the rank of each row's group."""
        root_marks = np.sqrt(1 + groups * _GOLDEN_RATIO % 1)
        marked = whitened * root_marks
        by_mark = marked @ marked.T
        marked *= root_marks
        return cls(by_mark, marked @ marked.T)

    def __add__(self, other: MarkedProducts) -> MarkedProducts:
        return MarkedProducts(self.by_mark + other.by_mark, self.by_square + other.by_square)

    def own_directions(self) -> Floats:
        """Orthonormal rows: the directions in which one group has leverage 1."""
        means, directions = np.linalg.eigh(self.by_mark)
        mean_squares = (self.by_square @ directions * directions).sum(axis=0)
        # A direction that a spline's penalty all but removes has a mean of mere rounding error.
        is_own = (means > FULL_LEVERAGE) & (means**2 > FULL_LEVERAGE * mean_squares)
        return directions.T[is_own]
