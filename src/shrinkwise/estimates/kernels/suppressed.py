"""Sums over the values that a suppressed count may have."""

import math

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import lean_kernel

_RESCALE_ABOVE = 1e100  # leaves room for the next ratio
_LEAST_MASS = 1e-200  # the reciprocal of much less would overflow
_IMPOSSIBLE = -1e300  # the log of no mass, which can still be added and subtracted


@lean_kernel
def sum_over_range(
    a: Floats, b: Floats, events: Floats, rest: Floats, first: int, last: Floats,
    depletion: float, out: Floats,
) -> None:  # fmt: skip
    """Sum the law of a count from `events` + `first` to `events` + `last`, by its recurrence.

    The prior's shapes are (m, n) and the counts (n,). `out` (5, m, n) gets the log of the sum over
    the probability of `events` itself, the derivatives of that in `a` and `b`, and the mean and
    variance of the events added.
    """
    for row in range(len(a)):
        for i in range(len(events)):
            term, log_scale, in_a, in_b = 1.0, 0.0, 0.0, 0.0
            mass = sum_a = sum_b = sum_added = sum_squares = 0.0
            for added in range(int(last[i]) + 1):
                if added > 0:
                    count, left = events[i] + added, rest[i] - depletion * (added - 1)
                    shape, over_rate = a[row, i] + (count - 1), 1 / (b[row, i] + (left - depletion))
                    term *= shape / count * left * over_rate
                    in_a, in_b = in_a + 1 / shape, in_b - over_rate
                if term > _RESCALE_ABOVE:
                    mass, sum_a, sum_b = mass / term, sum_a / term, sum_b / term
                    sum_added, sum_squares = sum_added / term, sum_squares / term
                    term, log_scale = 1.0, log_scale + math.log(term)
                if added >= first:
                    mass, sum_a, sum_b = mass + term, sum_a + term * in_a, sum_b + term * in_b
                    sum_added, sum_squares = sum_added + term * added, sum_squares + term * added**2
            out[0, row, i] = log_scale + math.log(mass) if mass > _LEAST_MASS else _IMPOSSIBLE
            mass = mass if mass > _LEAST_MASS else 1.0
            out[1, row, i], out[2, row, i] = sum_a / mass, sum_b / mass
            out[3, row, i] = sum_added / mass
            out[4, row, i] = max(sum_squares / mass - (sum_added / mass) ** 2, 0.0)
