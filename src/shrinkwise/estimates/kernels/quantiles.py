"""Quantiles of one-dimensional mixtures of normals."""

import math

import numpy as np

from shrinkwise.arrays import Floats
from shrinkwise.estimates.kernels import lanes
from shrinkwise.jit import kernel

# The normal tail over the density, within 7.5e-8 (Abramowitz and Stegun 26.2.17).
_TAIL_SERIES = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
_TAIL_SCALE = 0.2316419
_DENSITY = 1 / math.sqrt(2 * math.pi)
_NEGLIGIBLE = 1e-9
_VECTOR = 32


@kernel
def mixture_interval(
    weight: Floats, mean: Floats, var: Floats, tail: float, normal_quantile: float, out: Floats
) -> None:
    """Fill out[0] and out[1] with the points that leave `tail` below and above each mixture.

    Inputs are (components, mixtures). Halley's method is kept inside a shrinking bracket.
    """
    count = len(weight)
    work = np.zeros((3, count + _VECTOR))
    share, centre, sharpness = work[0], work[1], work[2]
    for i in range(weight.shape[1]):
        used, average, second = 0, 0.0, 0.0
        for k in range(count):
            share[used], centre[used], sharpness[used] = weight[k, i], mean[k, i], var[k, i]
            used += weight[k, i] > _NEGLIGIBLE
        average = lanes.dot(share, centre, used)
        for k in range(used):
            centre[k] -= average
            second += share[k] * (centre[k] * centre[k] + sharpness[k])
        sd = math.sqrt(second)
        padded = (used + _VECTOR - 1) // _VECTOR * _VECTOR
        for k in range(used, padded):
            share[k], centre[k], sharpness[k] = 0.0, 0.0, second
        for k in range(padded):
            sharpness[k] = 1 / math.sqrt(sharpness[k] + 1e-10 * second)

        for side in range(2):
            sign = 2.0 * side - 1
            # Cantelli's inequality brackets the quantile.
            near, far = -sd * math.sqrt(tail / (1 - tail)), sd * math.sqrt((1 - tail) / tail)
            point = normal_quantile * sd
            for _ in range(60 if sd > 0 else 0):
                beyond, density, bend = 0.0, 0.0, 0.0
                for k in range(padded):
                    z = (point - sign * centre[k]) * sharpness[k]
                    height = share[k] * _DENSITY * lanes.exp(-0.5 * min(z * z, 200.0))
                    t, series = 1 / (1 + _TAIL_SCALE * abs(z)), 0.0
                    for coefficient in _TAIL_SERIES:
                        series = (series + coefficient) * t
                    beyond += height * series if z > 0 else share[k] - height * series
                    density += height * sharpness[k]
                    bend += height * z * sharpness[k] * sharpness[k]
                near, far = (point, far) if beyond > tail else (near, point)
                # The logarithm of a tail is far closer to straight than the tail itself.
                miss, hazard = math.log(beyond / tail), density / beyond
                damping = 1 - 0.5 * miss * (bend / density - hazard) / hazard
                point += miss / hazard / min(max(damping, 0.5), 2.0)
                if abs(miss) < 2e-3 and near <= point <= far:
                    break
                if not near < point < far:
                    point = (near + far) / 2
            out[side, i] = average + sign * point
