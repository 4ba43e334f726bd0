"""Loading units into lanes, and the small matrix algebra that kernels share.

Lanes past the last unit hold a unit with every outcome missing, which adds nothing to any sum.
Once loaded, an outcome is observed where its standard error, in `errors`, is above 0.
"""

import math

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import helper
from shrinkwise.estimates.kernels import simd
from shrinkwise.estimates.kernels.simd import WIDTH, Lanes, both, fill, is_number, total, where

# Unrolled loops mean compiling once more, which only many units with few outcomes repay.
_UNROLLED_FROM_UNITS, _UNROLLED_TO_OUTCOMES = 16_384, 2

# The most that any kernel needs, of length d and of shape (d, d).
_VECTORS, _MATRICES = 9, 6
_carve_vectors, _carve_matrices = simd.carver(_VECTORS), simd.carver(_MATRICES)
_carve_design = simd.carver(1)

_LN2 = math.log(2)
_EXP_LIMIT = 700.0  # e to this power, or to its negative, is still a normal double
# Highest power first. On the reduced arguments, the first term left out is below rounding.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


def scratch(units: int, outcomes: int, terms: int) -> tuple[tuple[int, ...], Floats]:
    """A kernel's `known` and `memory`.

    Numba compiles once for each length of `known`. For many units with one or two outcomes, that
    length is the number of outcomes, so that the loops over them unroll.
    """
    unrolled = outcomes <= _UNROLLED_TO_OUTCOMES and units >= _UNROLLED_FROM_UNITS
    known = (0,) * outcomes if unrolled else ()
    *_, design_at = _offsets.__wrapped__(outcomes)  # type: ignore[attr-defined]
    return known, simd.workspace(design_at + terms)


@helper
def _offsets(d: int) -> tuple[int, int, int]:
    """The rows of `memory` at which the vectors, the matrices and the design start."""
    vectors_at = 1  # after the spare row
    matrices_at = vectors_at + _VECTORS * d
    return vectors_at, matrices_at, matrices_at + _MATRICES * d * d


@helper
def divide(memory: Floats, d: int, terms: int) -> tuple[Floats, Lanes, Lanes, Lanes]:
    """`memory` as a spare row of floats, a tuple of vectors, a tuple of matrices, and the design.

    Each kernel names as many of the vectors and matrices as it needs.
    """
    vectors_at, matrices_at, design_at = _offsets(d)
    vectors = _carve_vectors(memory, vectors_at, (d,))
    matrices = _carve_matrices(memory, matrices_at, (d, d))
    (design,) = _carve_design(memory, design_at, (terms,))
    return simd.first_row(memory), vectors, matrices, design


@helper
def exp(x: Lanes) -> Lanes:
    """eˣ = 2ᵏ · e^(x − k log 2), with the argument held within ±700."""
    x = where(x < -_EXP_LIMIT, -_EXP_LIMIT, where(x > _EXP_LIMIT, _EXP_LIMIT, x))
    doublings = simd.floor(x * (1 / _LN2) + 0.5)
    rest, series = x - doublings * _LN2, fill(0.0)
    for power in range(len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[power]
    return series * simd.power_of_two(doublings)


@helper
def log(x: Lanes) -> Lanes:
    """log(2ᵏ m) = k log 2 + 2 atanh((m − 1) / (m + 1)), for x from 2⁻¹⁰²² to 2¹⁰²².

    NaN unless the argument is positive.
    """
    doublings = simd.binary_exponent(x * math.sqrt(2))
    mantissa = x * simd.power_of_two(-doublings)
    ratio, series = (mantissa - 1.0) / (mantissa + 1.0), fill(0.0)
    for power in range(len(_ATANH_SERIES)):
        series = series * (ratio * ratio) + _ATANH_SERIES[power]
    return where(x > 0.0, doublings * _LN2 + ratio * series, np.nan)


@helper
def column(array: Floats, start: int, at: int, padding: float, spare: Floats) -> Lanes:
    """Column `at` of the rows from `start` on, with `padding` in the lanes past the last row."""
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

    A missing outcome has value, standard error and noise 0. The answer is False only where
    reusing the last inverse is worth a test: with one shared `corr` and more than two outcomes.
    """
    d, same_errors = len(values), True
    for a in range(d):
        value, error = column(y, start, a, np.nan, spare), column(se, start, a, np.nan, spare)
        seen = both(is_number(value), error < np.inf)
        values[a], error = where(seen, value, 0.0), where(seen, error, 0.0)
        same_errors &= simd.all_of(error == errors[a])
        errors[a] = error
    design[0] = fill(1.0)
    for term in range(1, len(design)):
        design[term] = column(x, start, term - 1, 0.0, spare)
    if start > 0 and len(corr) == 1 and d > 2 and same_errors:
        return False
    pair = 0
    for a in range(d):
        noise[a, a] = errors[a] * errors[a]
        for b in range(a + 1, d):
            rho = fill(corr[0, pair]) if len(corr) == 1 else column(corr, start, pair, 0.0, spare)
            noise[a, b] = noise[b, a] = rho * errors[a] * errors[b]
            pair += 1
    return True


@helper
def load_weight(weights: Floats, start: int, weighting: int, spare: Floats) -> Lanes:
    """The units' weights, or ones if there are none."""
    return column(weights, start, weighting, 0.0, spare) if weights.shape[1] > 0 else fill(1.0)


@helper
def load_spread(follow: Floats, start: int, slope: float, spare: Floats) -> Lanes:
    """The factor on the prior covariance: exp(slope · follow)."""
    return exp(slope * column(follow, start, 0, 0.0, spare)) if slope != 0 else fill(1.0)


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
            both_observed = errors[a] * errors[b] > 0.0
            out[a, b] = where(both_observed, noise[a, b] + spread * cov[a, b], 0.0)
    for k in range(d):
        observed = errors[k] > 0.0
        pivots[k] = where(observed, out[k, k], 1.0)
        inverse = where(observed, 1.0 / pivots[k], 0.0)
        for a in range(d):
            row[a] = out[max(a, k), min(a, k)]
        for a in range(d):
            multiple = row[a] * inverse
            for b in range(a + 1):
                if a != k:  # tested in here, where it does not keep the loops from unrolling
                    out[a, b] -= multiple * row[b]
        for a in range(d):
            out[max(a, k), min(a, k)] = row[a] * inverse
        out[k, k] = -inverse
    for a in range(d):
        for b in range(a + 1):
            out[a, b] = out[b, a] = -out[a, b]


@helper
def log_product(pivots: Lanes) -> Lanes:
    """Σ log pivots, two at a time: half the logarithms, with no long product to overflow."""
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
                terms_in_lower_half = j + 1 if b <= a else j
                for k in range(terms_in_lower_half):
                    information[j * d + a, k * d + b] += total(entry * design[k])


@helper
def combine(numbers: Floats, vector: Lanes) -> Lanes:
    """Σ numbers · vector, for numbers that all units share."""
    result = numbers[0] * vector[0]
    for k in range(1, len(vector)):
        result += numbers[k] * vector[k]
    return result
