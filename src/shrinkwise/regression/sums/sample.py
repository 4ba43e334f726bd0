"""A bounded sample of the training rows, set aside while they are summed.

It shows what sums cannot, such as the shape of the errors, without another pass.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.regression.sums.folds import SORTED_ROWS

_SAMPLED_ROWS = 8_000  # of a large table: they place a 95% interval's coverage to 0.25%
_MOST_CELLS = 8_000_000  # 64 MB
_RUN = 17  # neighbours are taken together, to show serial correlation; a prime, to miss cycles


def sample_stride(rows: int, width: int) -> int:
    """One row in this many is taken: all of a table whose order is to change nothing."""
    wanted = min(SORTED_ROWS if rows <= SORTED_ROWS else _SAMPLED_ROWS, _MOST_CELLS // width)
    return max(math.ceil(rows / wanted), 1)


def is_sampled(first: int, count: int, stride: int) -> Bools:
    """Which of `count` rows are taken, from the position `first` on."""
    period = _RUN * stride
    starts = np.arange(-(first % period), count, period)
    places = (starts[:, None] + np.arange(_RUN)).ravel()
    taken = np.zeros(count, dtype=bool)
    taken[places[(places >= 0) & (places < count)]] = True
    return taken


class SamplePart(NamedTuple):
    """The rows taken from one chunk, measured from its own origin."""

    values: Floats
    origin: Floats
    folds: Ints
    positions: Ints


@dataclass(frozen=True)
class RowSample:
    """Rows that the fit uses, in no particular order."""

    values: Floats  # (width, rows): (1, design, response) less the shift, times the root weight
    folds: Ints
    positions: Ints  # in the table

    @classmethod
    def of(cls, parts: Sequence[SamplePart], shift: Floats) -> RowSample:
        """Join the parts, measured from `shift`."""
        folds = np.concatenate([part.folds for part in parts])
        values, ends = np.empty((len(shift), len(folds))), np.cumsum([len(p.folds) for p in parts])
        for part, own in zip(parts, np.split(values, ends[:-1], axis=1), strict=True):
            np.multiply.outer(part.origin - shift, part.values[0], out=own)
            own += part.values
        return cls(values, folds, np.concatenate([part.positions for part in parts]))

    def residuals(self, slopes: Floats) -> Floats:
        """Those of coefficients of (1, design), times the root of each row's weight."""
        return self.values[-1] - slopes @ self.values[:-1]
