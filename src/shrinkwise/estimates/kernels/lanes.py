"""Loading units into lanes, and the small matrix algebra that kernels share.

Lanes past the last unit hold a unit with every outcome missing, which adds nothing to any sum.
"""

import math

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import helper
from shrinkwise.estimates.kernels import simd
from shrinkwise.estimates.kernels.simd import WIDTH, Lanes, fill, total, where

_WORTH_UNROLLING = 16_384
_LN2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


def scratch(units: int, outcomes: int, terms: int) -> tuple[tuple[int, ...], Floats]:
    """A kernel's `known` and `memory`.

    Numba compiles once for each length of `known`. For many units with one or two outcomes, that
    length is the number of outcomes, so that the loops over them unroll.
    """
    known = (0,) * outcomes if outcomes <= 2 and units >= _WORTH_UNROLLING else ()
    return known, simd.workspace(1 + 9 * outcomes + 6 * outcomes**2 + terms)


@helper
def exp(x: Lanes) -> Lanes:
    """With the argument held within ±700."""
    x = where(x < -700.0, -700.0, where(x > 700.0, 700.0, x))
    doublings = simd.floor(x * (1 / _LN2) + 0.5)
    rest, series = x - doublings * _LN2, fill(0.0)
    for power in range(len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[power]
    return series * simd.power_of_two(doublings)


@helper
def log(x: Lanes) -> Lanes:
    """NaN unless the argument is positive."""
    doublings = simd.binary_exponent(x * math.sqrt(2))
    mantissa = x * simd.power_of_two(-doublings)
    ratio, series = (mantissa - 1.0) / (mantissa + 1.0), fill(0.0)
    for power in range(len(_ATANH_SERIES)):
        series = series * (ratio * ratio) + _ATANH_SERIES[power]
    return where(x, doublings * _LN2 + ratio * series, np.nan)


@helper
def column(array: Floats, start: int, at: int, padding: float, spare: Floats) -> Lanes:
    """One column of the rows from `start` on."""
    rows, width = array.shape
    if rows - start > WIDTH and width == 1:
        return simd.read(array, start)
    if rows - start > WIDTH and width == 2:
        return simd.read_alternate(array, 2 * start + at)
    simd.write(spare, 0, fill(padding))
    for lane in range(min(WIDTH, rows - start)):
        spare[lane] = array[start + lane, at]
    return simd.read(spare, 0)


@helper
def store(out: Floats, row: int, start: int, value: Lanes, spare: Floats) -> None:
    """Write to one row of `out`, from column `start` on."""
    units = out.shape[1]
    if units - start >= WIDTH:
        simd.write(out, row * units + start, value)
    else:
        simd.write(spare, 0, value)
        for lane in range(units - start):
            out[row, start + lane] = spare[lane]


@helper
def load(
    y: Floats, se: Floats, corr: Floats, x: Floats, start: int, spare: Floats,
    values: Lanes, errors: Lanes, noise: Lanes, design: Lanes,
) -> bool:  # fmt: skip
    """Load the units from `start` on, and say whether their noise differs from the last ones'.

    A missing outcome has value, standard error and noise 0.
    """
    d, changes = len(values), fill(0.0)
    for a in range(d):
        value, error = column(y, start, a, np.nan, spare), column(se, start, a, np.nan, spare)
        seen = (value == value) * (error < np.inf)
        values[a], error = where(seen, value, 0.0), where(seen, error, 0.0)
        changes += 1.0 - (error == errors[a])
        errors[a] = error
    design[0] = fill(1.0)
    for term in range(1, len(design)):
        design[term] = column(x, start, term - 1, 0.0, spare)
    if start > 0 and len(corr) == 1 and d > 2 and total(changes) == 0:
        return False
    pair = 0
    for a in range(d):
        noise[a, a] = errors[a] * errors[a]
        for b in range(a + 1, d):
            both = fill(corr[0, pair]) if len(corr) == 1 else column(corr, start, pair, 0.0, spare)
            noise[a, b] = noise[b, a] = both * errors[a] * errors[b]
            pair += 1
    return True


@helper
def load_weight(weights: Floats, start: int, weighting: int, spare: Floats) -> Lanes:
    """The units' weights, or ones if there are none."""
    return column(weights, start, weighting, 0.0, spare) if weights.shape[1] else fill(1.0)


@helper
def load_spread(follow: Floats, start: int, slope: float, spare: Floats) -> Lanes:
    """The factor on the prior covariance."""
    return exp(slope * column(follow, start, 0, 0.0, spare)) if slope else fill(1.0)


@helper
def predict(design: Lanes, coef: Floats, outcome: int) -> Lanes:
    """One outcome's centre."""
    centre = fill(coef[0, outcome])
    for term in range(1, len(design)):
        centre += coef[term, outcome] * design[term]
    return centre


@helper
def invert_marginal(
    cov: Floats, spread: Lanes, noise: Lanes, errors: Lanes, out: Lanes, pivots: Lanes, row: Lanes
) -> None:
    """out = (noise + spread · cov)⁻¹ on the observed outcomes and 0 elsewhere, by sweeping.

    The product of `pivots` is the determinant.
    """
    d = len(out)
    for a in range(d):
        for b in range(a + 1):
            out[a, b] = where(errors[a] * errors[b], noise[a, b] + spread * cov[a, b], 0.0)
    for k in range(d):
        pivots[k] = where(errors[k], out[k, k], 1.0)
        inverse = where(errors[k], 1.0 / pivots[k], 0.0)
        for a in range(d):
            row[a] = out[max(a, k), min(a, k)]
        for a in range(d):
            multiple = row[a] * inverse
            for b in range(a + 1 if a != k else 0):
                out[a, b] -= multiple * row[b]
        for a in range(d):
            out[max(a, k), min(a, k)] = row[a] * inverse
        out[k, k] = -inverse
    for a in range(d):
        for b in range(a + 1):
            out[a, b] = out[b, a] = -out[a, b]


@helper
def log_product(pivots: Lanes) -> Lanes:
    """Two at a time, which halves the logarithms and cannot overflow."""
    result = fill(0.0)
    for k in range(0, len(pivots), 2):
        result += log(pivots[k] * pivots[k + 1] if k + 1 < len(pivots) else pivots[k])
    return result


@helper
def dot(left: Lanes, right: Lanes) -> Lanes:
    """Σ left · right."""
    result = left[0] * right[0]
    for k in range(1, len(left)):
        result += left[k] * right[k]
    return result


@helper
def apply(matrix: Lanes, vector: Lanes, out: Lanes) -> None:
    """out = matrix · vector."""
    for a in range(len(out)):
        out[a] = dot(matrix[a], vector)


@helper
def sandwich(outer: Lanes, inner: Lanes, out: Lanes, row: Lanes) -> None:
    """out = outer · inner · outer', for a symmetric `inner`."""
    for a in range(len(out)):
        apply(inner, outer[a], row)
        for b in range(a + 1):
            out[a, b] = out[b, a] = dot(outer[b], row)


@helper
def add_normal_equations(
    matrix: Lanes, vector: Lanes, design: Lanes, weight: Lanes, information: Floats, score: Floats
) -> None:
    """Add Σ w xx' ⊗ matrix to the lower half of `information`, and Σ w x ⊗ vector to `score`."""
    d = len(vector)
    for j in range(len(design)):
        weighted = weight * design[j]
        for a in range(d):
            score[j * d + a] += total(weighted * vector[a])
            for b in range(d):
                entry = weighted * matrix[a, b]
                for k in range(j + (b <= a)):
                    information[j * d + a, k * d + b] += total(entry * design[k])


@helper
def combine(numbers: Floats, vector: Lanes) -> Lanes:
    """Σ numbers · vector, for numbers that all units share."""
    result = numbers[0] * vector[0]
    for k in range(1, len(vector)):
        result += numbers[k] * vector[k]
    return result
