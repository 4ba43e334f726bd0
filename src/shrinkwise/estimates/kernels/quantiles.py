"""Quantiles of one-dimensional mixtures of normals. Here the lanes hold components."""

import math

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import helper, lean_kernel
from shrinkwise.estimates.kernels import lanes
from shrinkwise.estimates.kernels.simd import WIDTH, fill, read, sqrt, total, where, write

# The normal tail over the density, within 7.5e-8 (Abramowitz and Stegun 26.2.17).
_TAIL_SERIES = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
_TAIL_SCALE = 0.2316419
_DENSITY = 1 / math.sqrt(2 * math.pi)
_NEGLIGIBLE = 1e-9


@lean_kernel
def mixture_interval(
    weight: Floats, mean: Floats, var: Floats, tail: float, normal_quantile: float,
    work: Floats, out: Floats,
) -> None:  # fmt: skip
    """Fill out[0] and out[1] with the points that leave `tail` below and above each mixture.

    Inputs are (components, mixtures); `work` is (3, components + WIDTH).
    """
    share, centre, sharpness = work[0], work[1], work[2]
    for i in range(weight.shape[1]):
        used, average, second = 0, 0.0, 0.0
        for k in range(len(weight)):
            share[used], centre[used], sharpness[used] = weight[k, i], mean[k, i], var[k, i]
            average += weight[k, i] * mean[k, i]
            used += weight[k, i] > _NEGLIGIBLE
        for row in range(3):
            write(work[row], used, fill(0.0))
        for at in range(0, used, WIDTH):
            apart = read(centre, at) - average
            second += total(read(share, at) * (apart * apart + read(sharpness, at)))
            write(centre, at, apart)
        for at in range(0, used, WIDTH):
            write(sharpness, at, 1.0 / sqrt(abs(read(sharpness, at)) + 1e-10 * second))
        for side in range(2):
            sign = 2.0 * side - 1
            reach = _reach(work, used, sign, math.sqrt(second), tail, normal_quantile)
            out[side, i] = average + sign * reach


@helper
def _reach(work: Floats, used: int, sign: float, sd: float, tail: float, guess: float) -> float:
    """The quantile's distance from the mean, by Halley's method inside a shrinking bracket."""
    # Cantelli's inequality gives the first bracket.
    near, far = -sd * math.sqrt(tail / (1 - tail)), sd * math.sqrt((1 - tail) / tail)
    point = guess * sd
    for _ in range(60 if sd > 0 else 0):
        beyond = density = bend = fill(0.0)
        for at in range(0, used, WIDTH):
            share, sharpness = read(work[0], at), read(work[2], at)
            z = (point - sign * read(work[1], at)) * sharpness
            height = share * _DENSITY * lanes.exp(where(abs(z) < 14.0, -0.5 * z * z, -100.0))
            t, series = 1.0 / (1.0 + _TAIL_SCALE * abs(z)), fill(0.0)
            for power in range(len(_TAIL_SERIES)):
                series = (series + _TAIL_SERIES[power]) * t
            beyond += where(z, height * series, share - height * series)
            density += height * sharpness
            bend += height * z * sharpness * sharpness
        # The logarithm of a tail is far closer to straight than the tail itself.
        miss, hazard = math.log(total(beyond) / tail), total(density) / total(beyond)
        near, far = (point, far) if miss > 0 else (near, point)
        damping = 1 - 0.5 * miss * (total(bend) / total(density) - hazard) / hazard
        point += miss / hazard / min(max(damping, 0.5), 2.0)
        if abs(miss) < 2e-3 and near <= point <= far:
            break
        if not near < point < far:
            point = (near + far) / 2
    return point
