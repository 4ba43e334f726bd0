"""Quantiles of mixtures of gammas, found on the log scale."""

import math

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import helper, lean_kernel

_NEGLIGIBLE_SHARE = 1e-3  # of the tail sought: the most that all components left out may weigh
# From this shape on, a gamma's cube root is normal to 5e-5 (Wilson and Hilferty).
_NORMAL_SHAPE = 100.0
_LAST_TERM = 1e-5  # of the incomplete gamma's series, as a share of the tail sought
_FAR_LOG_DENSITY = -35.0  # a component so low here has all its mass on one side
_LEAST_CUBE_ROOT = 0.3  # below this, the first term of the series is the better start
_BRACKET = 700.0  # in log rates, beyond which they round to 0 or overflow
# In the log of the tail. One more of Halley's steps follows, which cubes the error.
_TOLERANCE, _NARROWEST_BRACKET, _MOST_STEPS = 2e-2, 1e-12, 120
_MOST_CORRECTION = 2.0  # Halley's step stays within this factor of Newton's
_TINY = 1e-300


@lean_kernel
def gamma_interval(
    weight: Floats, mean: Floats, var: Floats, tail: float, normal_quantile: float,
    work: Floats, out: Floats,
) -> None:  # fmt: skip
    """Fill out[0] and out[1] with the points that leave `tail` below and above each mixture.

    Inputs are (components, mixtures); `work` is (4, components).
    """
    shares, shapes, log_means, constants = work[0], work[1], work[2], work[3]
    for i in range(weight.shape[1]):
        used, first, second = 0, 0.0, 0.0
        for k in range(len(weight)):
            if weight[k, i] > _NEGLIGIBLE_SHARE * tail / len(weight):
                shape = mean[k, i] ** 2 / max(var[k, i], _TINY)
                shares[used], shapes[used] = weight[k, i], shape
                log_means[used] = math.log(mean[k, i])
                if shape < _NORMAL_SHAPE:
                    constants[used] = shape * math.log(shape) - math.lgamma(shape)
                first += weight[k, i] * mean[k, i]
                used += 1
        for k in range(len(weight)):
            second += weight[k, i] * (var[k, i] + (mean[k, i] - first) ** 2)
        for side in range(2):
            sign = -1.0 if side == 0 else 1.0
            start = _start(first**2 / max(second, _TINY), sign, tail, normal_quantile)
            out[side, i] = math.exp(_log_quantile(work, used, sign, tail, math.log(first) + start))


@helper
def _start(shape: float, sign: float, tail: float, normal_quantile: float) -> float:
    """Roughly the log of the quantile of one gamma with mean 1."""
    root = 1 - 1 / (9 * shape) + sign * normal_quantile / (3 * math.sqrt(shape))
    if root > _LEAST_CUBE_ROOT:
        return 3 * math.log(root)
    below = tail if sign < 0 else 1 - tail
    return max((math.log(below) + math.lgamma(shape + 1)) / shape - math.log(shape), -_BRACKET / 2)


@helper
def _log_quantile(work: Floats, used: int, sign: float, tail: float, point: float) -> float:
    """Halley's method on the logarithm of the tail in the direction `sign`, inside a bracket."""
    low, high, reach = -_BRACKET, _BRACKET, 1.0
    for _ in range(_MOST_STEPS):
        beyond = density = slope = 0.0
        for k in range(used):
            below, height, log_slope = _gamma(work[1, k], point - work[2, k], work[3, k], tail)
            beyond += work[0, k] * (below if sign < 0 else 1 - below)
            density += work[0, k] * height
            slope += work[0, k] * height * log_slope
        beyond, density = max(beyond, _TINY), max(density, _TINY)
        excess, hazard = math.log(beyond / tail), density / beyond
        low, high = (point, high) if sign * excess > 0 else (low, point)
        correction = 1 + 0.5 * excess * (sign * slope / density + hazard) / hazard
        step = sign * excess / hazard / min(max(correction, 1 / _MOST_CORRECTION), _MOST_CORRECTION)
        is_smooth = 1 / _MOST_CORRECTION < correction < _MOST_CORRECTION
        if abs(excess) < _TOLERANCE and is_smooth and low <= point + step <= high:
            return point + step
        if high - low < _NARROWEST_BRACKET:
            break
        point, reach = point + min(max(step, -reach), reach), 2 * reach
        if not low < point < high:
            point = (low + high) / 2
    return point


@helper
def _gamma(shape: float, point: float, constant: float, tail: float) -> tuple[float, float, float]:
    """For the log of a gamma with mean 1: the mass below, the density, and the slope of its log."""
    if shape >= _NORMAL_SHAPE:
        root, precision = math.exp(min(point, -_FAR_LOG_DENSITY) / 3), math.sqrt(shape)
        z = 3 * precision * (root - 1 + 1 / (9 * shape))
        if -z * z / 2 < _FAR_LOG_DENSITY:
            return (1.0 if z > 0 else 0.0), 0.0, 0.0
        height = math.exp(-z * z / 2) / math.sqrt(2 * math.pi) * precision * root
        return math.erfc(-z / math.sqrt(2)) / 2, height, 1 / 3 - z * precision * root
    value = shape * math.exp(min(point, _BRACKET / 2))
    log_height = constant + shape * point - value
    if log_height < _FAR_LOG_DENSITY:
        return (1.0 if point > 0 else 0.0), 0.0, 0.0
    height = math.exp(log_height)
    below = term = height / shape
    divisor = shape + 1
    while divisor < value or term > _LAST_TERM * tail:
        term *= value / divisor
        below, divisor = below + term, divisor + 1
    return min(below, 1.0), height, shape - value
