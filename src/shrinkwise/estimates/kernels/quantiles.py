"""Quantiles of one-dimensional mixtures of normals. Here the lanes hold components."""

import math

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import helper, lean_kernel
from shrinkwise.estimates.kernels import lanes
from shrinkwise.estimates.kernels.simd import WIDTH, fill, read, sqrt, total, where, write

# The normal tail over the density, within 7.5e-8 (Abramowitz and Stegun 26.2.17).
_TAIL_SERIES = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
_TAIL_SCALE = 0.2316419
_PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)
# Beyond this z the log density is held at a floor, since subnormal numbers are slow.
_FAR_Z, _FAR_LOG_DENSITY = 14.0, -100.0

_NEGLIGIBLE_SHARE = 1e-9  # well below the error of the series
_LEAST_VARIANCE = 1e-10  # times the mixture's: gives a point mass a density to work with
# Far from every component Halley's steps crawl. Bisection then takes over, and reaches rounding.
_HALLEY_STEPS, _BISECTIONS = 60, 60
# In the log of the tail. One more step follows, which cubes the error where the tail is smooth.
_TOLERANCE = 2e-3
_MOST_CORRECTION = 2.0  # Halley's step stays within this factor of Newton's


@lean_kernel
def mixture_interval(
    weight: Floats, mean: Floats, var: Floats, tail: float, normal_quantile: float,
    work: Floats, out: Floats,
) -> None:  # fmt: skip
    """Fill out[0] and out[1] with the points that leave `tail` below and above each mixture.

    Inputs are (components, mixtures); `work` is (3, components + WIDTH).
    """
    share, centre, variance = work[0], work[1], work[2]
    inverse_sd = variance  # overwrites it, once the mixture's own variance is known
    for i in range(weight.shape[1]):
        used, mixture_mean, mixture_var = 0, 0.0, 0.0
        for k in range(len(weight)):
            share[used], centre[used], variance[used] = weight[k, i], mean[k, i], var[k, i]
            mixture_mean += weight[k, i] * mean[k, i]
            if weight[k, i] > _NEGLIGIBLE_SHARE:
                used += 1
        for row in range(len(work)):  # the lanes past the last component hold zeros
            write(work[row], used, fill(0.0))
        for at in range(0, used, WIDTH):
            deviation = read(centre, at) - mixture_mean
            mixture_var += total(read(share, at) * (deviation * deviation + read(variance, at)))
            write(centre, at, deviation)
        for at in range(0, used, WIDTH):
            sd = sqrt(abs(read(variance, at)) + _LEAST_VARIANCE * mixture_var)
            write(inverse_sd, at, 1.0 / sd)
        for side in range(2):
            sign = -1.0 if side == 0 else 1.0
            distance = _distance_to_quantile(
                share, centre, inverse_sd, used, sign, math.sqrt(mixture_var), tail, normal_quantile
            )
            out[side, i] = mixture_mean + sign * distance


@helper
def _distance_to_quantile(
    shares: Floats, centres: Floats, inverse_sds: Floats, used: int,
    sign: float, sd: float, tail: float, normal_quantile: float,
) -> float:  # fmt: skip
    """From a mixture's mean of 0 in the direction `sign`, by Halley's method inside a bracket."""
    point = normal_quantile * sd
    if not sd > 0:
        return point
    # Cantelli's inequality gives the first bracket.
    near, far = -sd * math.sqrt(tail / (1 - tail)), sd * math.sqrt((1 - tail) / tail)
    for step in range(_HALLEY_STEPS + _BISECTIONS):
        beyond = density = density_slope = fill(0.0)
        for at in range(0, used, WIDTH):
            share, inverse_sd = read(shares, at), read(inverse_sds, at)
            z = (point - sign * read(centres, at)) * inverse_sd
            log_density = where(abs(z) < _FAR_Z, -0.5 * z * z, _FAR_LOG_DENSITY)
            height = share * _PEAK_DENSITY * lanes.exp(log_density)
            t, series = 1.0 / (1.0 + _TAIL_SCALE * abs(z)), fill(0.0)
            for power in range(len(_TAIL_SERIES)):
                series = (series + _TAIL_SERIES[power]) * t
            beyond += where(z > 0.0, height * series, share - height * series)
            density += height * inverse_sd
            density_slope -= height * z * inverse_sd * inverse_sd
        # The logarithm of a tail is far closer to straight than the tail itself.
        log_excess, hazard = math.log(total(beyond) / tail), total(density) / total(beyond)
        near, far = (point, far) if log_excess > 0 else (near, point)
        log_hazard_slope = total(density_slope) / total(density) + hazard
        correction = 1 + 0.5 * log_excess * log_hazard_slope / hazard
        point += log_excess / hazard / min(max(correction, 1 / _MOST_CORRECTION), _MOST_CORRECTION)
        if abs(log_excess) < _TOLERANCE and near <= point <= far:
            break
        if step >= _HALLEY_STEPS or not near < point < far:
            point = (near + far) / 2
    return point
