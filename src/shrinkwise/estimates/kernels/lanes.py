"""Small matrix algebra on a tile of units at once.

The last axis of every tile array is the unit, or lane. Each innermost loop runs along it, so
the same code vectorises for any number of outcomes. Only the first `n` lanes are in use.
"""

import math

import numpy as np

from shrinkwise.arrays import Floats
from shrinkwise.jit import kernel

_LN2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


def lane_count(outcomes: int) -> int:
    """Lanes per tile: as many as keep a tile's matrices in cache."""
    return 256 if outcomes <= 2 else 64 if outcomes <= 12 else 32


@kernel
def exp(x: float) -> float:
    """`math.exp` in a form that vectorises. The argument is held within ±700."""
    x = min(max(x, -700.0), 700.0)
    doublings = np.floor(x / _LN2 + 0.5)
    rest, series = x - doublings * _LN2, 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return series * np.int64((np.int64(doublings) + 1023) << 52).view(np.float64)


@kernel
def log(x: float) -> float:
    """`math.log` in a form that vectorises. NaN unless the argument is positive."""
    bits = np.float64(x).view(np.int64)
    doublings = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (doublings << 52)).view(np.float64)
    ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return doublings * _LN2 + ratio * series if x > 0 else np.nan


@kernel
def load(
    y: Floats, se: Floats, corr: Floats, x: Floats, start: int, n: int,
    seen: Floats, values: Floats, noise: Floats, design: Floats,
) -> None:  # fmt: skip
    """Fill a tile from rows `start` onward. A missing outcome has `seen`, value and noise 0."""
    first = np.uint64(start)  # unsigned, so that indexing needs no wrap-around check
    d = y.shape[1]
    for a in range(d):
        for i in range(n):
            value, error = y[first + np.uint64(i), a], se[first + np.uint64(i), a]
            present = (value == value) & (error < np.inf)
            seen[a, i] = present
            values[a, i] = value if present else 0.0
            noise[a, a, i] = error if present else 0.0
    pair, step = 0, np.uint64(len(corr) > 1)
    for a in range(d):
        for b in range(a + 1, d):
            for i in range(n):
                product = noise[a, a, i] * noise[b, b, i]
                covariance = product * corr[step * (first + np.uint64(i)), pair]
                noise[a, b, i] = noise[b, a, i] = covariance
            pair += 1
        for i in range(n):
            noise[a, a, i] *= noise[a, a, i]
    for j in range(len(design)):
        for i in range(n):
            design[j, i] = x[first + np.uint64(i), j - 1] if j else 1.0


@kernel
def load_spread(follow: Floats, slope: float, start: int, n: int, spread: Floats) -> None:
    """The factor on the prior covariance of each unit."""
    if slope == 0:
        for i in range(n):
            spread[i] = 1.0
    else:
        for i in range(n):
            spread[i] = exp(slope * follow[np.uint64(start + i), 0])


@kernel
def predict(design: Floats, coef: Floats, n: int, out: Floats) -> None:
    """out = design' coef, for coefficients that all units share."""
    for a in range(len(out)):
        for i in range(n):
            out[a, i] = coef[0, a]
        for j in range(1, len(design)):
            for i in range(n):
                out[a, i] += coef[j, a] * design[j, i]


@kernel
def invert_marginal(
    cov: Floats, spread: Floats, noise: Floats, seen: Floats, n: int,
    out: Floats, logdet: Floats, scratch: Floats,
) -> None:  # fmt: skip
    """out = (noise + spread · cov)⁻¹ on the observed outcomes and 0 elsewhere, by sweeping.

    `logdet` is skipped if it is empty.
    """
    d = len(cov)
    for a in range(d):
        for b in range(a + 1):
            for i in range(n):
                out[a, b, i] = noise[a, b, i] + seen[a, i] * seen[b, i] * spread[i] * cov[a, b]
    for k in range(d):
        if len(logdet):
            for i in range(n):
                logdet[i] = (logdet[i] if k else 0.0) + log(out[k, k, i] if seen[k, i] else 1.0)
        for i in range(n):
            out[k, k, i] = -1 / out[k, k, i] if seen[k, i] else 0.0
        for a in range(d):
            if a != k:
                row, column = max(a, k), min(a, k)
                for i in range(n):
                    scratch[a, i] = out[row, column, i]
                    out[row, column, i] *= -out[k, k, i]
                for b in range(a + 1):
                    if b != k:
                        for i in range(n):
                            out[a, b, i] -= out[row, column, i] * scratch[b, i]
    for a in range(d):
        for b in range(a + 1):
            for i in range(n):
                out[a, b, i] = out[b, a, i] = -out[a, b, i]


@kernel
def apply(matrix: Floats, vector: Floats, n: int, out: Floats) -> None:
    """out = matrix · vector."""
    for a in range(len(vector)):
        for i in range(n):
            out[a, i] = matrix[a, 0, i] * vector[0, i]
        for b in range(1, len(vector)):
            for i in range(n):
                out[a, i] += matrix[a, b, i] * vector[b, i]


@kernel
def sandwich(outer: Floats, inner: Floats, n: int, out: Floats, scratch: Floats) -> None:
    """out = outer · inner · outer', for a symmetric `inner`."""
    for a in range(len(outer)):
        apply(inner, outer[a], n, scratch)
        apply(outer, scratch, n, out[a])


@kernel
def dot(left: Floats, right: Floats, n: int) -> float:
    """The sum over lanes of left · right."""
    total = 0.0
    for i in range(n):
        total += left[i] * right[i]
    return total


@kernel
def add_normal_equations(
    matrix: Floats, vector: Floats, design: Floats, weight: Floats, n: int,
    information: Floats, score: Floats, scratch: Floats,
) -> None:  # fmt: skip
    """Add Σ w xx' ⊗ matrix to the lower half of `information`, and Σ w x ⊗ vector to `score`."""
    d = len(vector)
    for j in range(len(design)):
        for a in range(d):
            for i in range(n):
                scratch[i] = weight[i] * design[j, i]
            score[j * d + a] += dot(scratch, vector[a], n)
            for k in range(j + 1):
                for b in range(d if k < j else a + 1):
                    total = 0.0
                    for i in range(n):
                        total += scratch[i] * design[k, i] * matrix[a, b, i]
                    information[j * d + a, k * d + b] += total


@kernel
def load_weight(weights: Floats, column: int, start: int, n: int, out: Floats) -> None:
    """One column of the units' weights, or ones if there are none."""
    for i in range(n):
        out[i] = weights[np.uint64(start + i), column] if weights.shape[1] else 1.0
