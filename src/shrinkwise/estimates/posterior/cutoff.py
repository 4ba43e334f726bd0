"""Where to cut scores that are too many to sort: by histograms of an ever narrower range."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import Source, reduce_whole

_BIN_BITS = 16  # a float has 64, so four passes always suffice
_MAGNITUDE = np.iinfo(np.int64).max  # all bits but the sign

# From the number and the sum of the lowest scores, to whether they may all be taken.
IsAllowed = Callable[[Floats, Floats], Bools]


class Cutoff(NamedTuple):
    """The lowest score that cannot be taken, and the number and the sum of those below it."""

    score: float
    count_below: int
    sum_below: float


class _Histogram(NamedTuple):
    counts: Floats
    sums: Floats
    least: Floats
    greatest: Floats

    @classmethod
    def of(cls, scores: Floats, low: float, high: float) -> _Histogram:
        scores, bins = scores[(scores >= low) & (scores <= high)], 2**_BIN_BITS
        first, last = _places(np.array([low, high])).tolist()
        shift = max((last - first).bit_length() - _BIN_BITS, 0)
        at = ((_places(scores) - first).view(np.uint64) >> shift).astype(int)
        least, greatest = np.full(bins, np.inf), np.full(bins, -np.inf)
        np.minimum.at(least, at, scores)
        np.maximum.at(greatest, at, scores)
        counts = np.bincount(at, minlength=bins).astype(float)
        return cls(counts, np.bincount(at, scores, bins).astype(float), least, greatest)

    def merged(self, other: _Histogram) -> _Histogram:
        extremes = np.minimum(self.least, other.least), np.maximum(self.greatest, other.greatest)
        return _Histogram(self.counts + other.counts, self.sums + other.sums, *extremes)


def find_cutoff(scores: Source[Floats], is_allowed: IsAllowed) -> Cutoff:
    """In at most four passes. Equal scores are taken together or not at all."""
    low, high, count, total = -np.inf, np.inf, 0.0, 0.0
    while low < high and is_allowed(np.array(count + 1), np.array(total + low)):
        found = reduce_whole(scores, partial(_Histogram.of, low=low, high=high), _Histogram.merged)
        counts = np.cumsum(np.append(count, found.counts))
        sums = np.cumsum(np.append(total, found.sums))
        is_too_far = ~is_allowed(counts[1:], sums[1:]) & (found.counts > 0)
        if not is_too_far.any():
            return Cutoff(float(np.nextafter(high, np.inf)), int(counts[-1]), float(sums[-1]))
        at = int(is_too_far.argmax())
        low, high, count, total = found.least[at], found.greatest[at], counts[at], sums[at]
    return Cutoff(float(low), int(count), float(total))


def _places(scores: Floats) -> Ints:
    """Whole numbers in the same order, with neighbouring floats 1 apart."""
    bits = np.ascontiguousarray(scores).view(np.int64)
    return np.where(bits < 0, -(bits & _MAGNITUDE), bits)
