"""Blend weights: the minimum of a convex quadratic over the simplex."""

import numpy as np

from shrinkwise.core.arrays import Floats

# The first two are relative to the objective's largest coefficient.
_RIDGE = 1e-11  # keeps the system solvable when candidates are identical
_LEAST_GAIN = 1e-13  # admits a candidate; below the ridge, so that an identical one gets in
_CHANGES_PER_CANDIDATE = 20  # a safeguard against an active set that cycles by rounding


def simplex_weights(quadratic: Floats, linear: Floats | None = None) -> Floats:
    """Minimise `w @ quadratic @ w + 2 * linear @ w` over w ≥ 0 with sum 1, by active sets.

    A trace of ridge makes identical candidates share their weight equally.
    """
    count = len(quadratic)
    if linear is not None:
        quadratic = quadratic + linear[:, None] + linear[None, :]
    best = int(np.argmin(np.diag(quadratic)))
    # On the simplex, measuring from the best candidate shifts the objective by a constant only.
    slope = quadratic[best] - quadratic[best, best]
    curvature = quadratic - quadratic[best] - quadratic[:, [best]] + quadratic[best, best]
    scale = max(np.abs(curvature).max(), np.abs(slope).max())
    if not scale > 0:
        return np.full(count, 1 / count)
    curvature, slope = curvature / scale + _RIDGE * np.eye(count), slope / scale

    weights = np.zeros(count)
    weights[best] = 1.0
    free = weights > 0
    for _ in range(_CHANGES_PER_CANDIDATE * count):
        target = np.zeros(count)
        target[free] = _minimum_on_plane(curvature[np.ix_(free, free)], slope[free])
        if target.min() < 0:
            room = np.divide(
                weights, weights - target, out=np.full(count, np.inf), where=target < 0
            )
            blocking = int(room.argmin())
            weights = np.maximum(weights + room[blocking] * (target - weights), 0)
            weights[blocking], free[blocking] = 0.0, False
            continue
        weights = target
        gradient = curvature @ weights + slope
        gain = np.where(free, 0, gradient @ weights - gradient)
        if gain.max() <= _LEAST_GAIN:
            break
        free[gain.argmax()] = True
    return weights / weights.sum()


def _minimum_on_plane(curvature: Floats, slope: Floats) -> Floats:
    """The minimum among weights of any sign that add up to 1, by a Lagrange multiplier."""
    size = len(slope)
    system = np.ones((size + 1, size + 1))
    system[:size, :size], system[size, size] = curvature, 0
    return np.linalg.solve(system, np.append(-slope, 1))[:size]
