"""Maximum-likelihood proportions of a mixture whose components are fixed."""

import math

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.jit import helper, lean_kernel

_MAX_STEPS = 300
_TOLERANCE = 1e-9


def maximise_proportions(likelihood: Floats, weight: Floats, shares: Floats) -> float:
    """Maximise Σ weight · log(shares · likelihood) in place, and return the optimality gap.

    `likelihood` is (components, units) and `weight` sums to 1. Each Newton step works on the
    components in use and on the local peaks of the gradient, so its cost is linear in the rest.
    The constraint Σ shares = 1 is replaced by subtracting Σ shares, which has the same optimum.
    """
    count, n = likelihood.shape
    work = np.zeros((4, n)), np.empty((4, count)), np.empty((2, count, count))
    return _maximise(likelihood, weight, shares, *work, np.empty((2, count), np.int64))


@lean_kernel
def _maximise(
    likelihood: Floats, weight: Floats, shares: Floats,
    rows: Floats, numbers: Floats, matrices: Floats, indices: Ints,
) -> float:  # fmt: skip
    count, n = likelihood.shape
    density, proposal, ratio, scaled = rows[0], rows[1], rows[2], rows[3]
    pull, target, linear, curvature, working = (
        numbers[0], numbers[1], numbers[2], matrices[0], indices[0],
    )  # fmt: skip
    for k in range(count):
        _add_multiple(shares[k], likelihood[k], density)

    gap = np.inf
    for _ in range(_MAX_STEPS):
        for i in range(n):
            ratio[i] = weight[i] / density[i]
        gap = 0.0
        for k in range(count):
            pull[k] = _dot(likelihood[k], ratio, n)
            gap = max(gap, abs(pull[k] - 1) if shares[k] > 0 else pull[k] - 1)
        if gap < _TOLERANCE:
            break
        size = 0
        for k in range(count):
            peak = pull[k] >= max(1.0, pull[max(k - 1, 0)], pull[min(k + 1, count - 1)])
            beside = shares[max(k - 1, 0)] + shares[min(k + 1, count - 1)] > 0
            if shares[k] > 0 or peak or (beside and pull[k] > 1):
                working[size], target[size], linear[size] = k, shares[k], 2 * pull[k] - 1
                for i in range(n):
                    scaled[i] = likelihood[k, i] * ratio[i] / density[i]
                for j in range(size + 1):
                    entry = _dot(scaled, likelihood[working[j]], n)
                    curvature[size, j] = curvature[j, size] = entry
                # A trace of damping keeps neighbouring, nearly equal components solvable.
                linear[size] += 1e-12 * curvature[size, size] * shares[k]
                curvature[size, size] *= 1 + 1e-12
                size += 1
        _nonnegative_quadratic(curvature, linear, size, target, matrices[1], numbers[3], indices[1])

        added, promise = 0.0, 0.0
        for i in range(n):
            proposal[i] = 0.0
        for j in range(size):
            change = target[j] - shares[working[j]]
            added, promise = added + change, promise + change * (pull[working[j]] - 1)
            _add_multiple(change, likelihood[working[j]], proposal)
        step = _step_length(density, proposal, weight, added, promise)
        _add_multiple(step, proposal, density)
        for j in range(size):
            shares[working[j]] = (1 - step) * shares[working[j]] + step * target[j]
    return gap


@helper
def _dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@helper
def _add_multiple(factor: float, values: Floats, out: Floats) -> None:
    for i in range(len(out) if factor else 0):
        out[i] += factor * values[i]


@helper
def _step_length(
    density: Floats, change: Floats, weight: Floats, added: float, promise: float
) -> float:
    # Newton's method is slow to recover a unit whose density it has let collapse.
    step = 1.0
    for i in range(len(density)):
        if step * change[i] < -0.95 * density[i]:
            step = -0.95 * density[i] / change[i]
    for _ in range(40):
        gain = -step * added
        for i in range(len(density)):
            gain += weight[i] * math.log1p(step * change[i] / density[i])
        if gain >= 0.1 * step * promise - 1e-15:
            break
        step /= 2
    return step


@helper
def _nonnegative_quadratic(
    curvature: Floats,
    linear: Floats,
    size: int,
    point: Floats,
    factor: Floats,
    solution: Floats,
    free: Ints,
) -> None:
    """Minimise x'Cx / 2 − linear'x over x ≥ 0 by active sets, from `point`, in place.

    The last three arguments are scratch.
    """
    count = size
    for j in range(size):
        free[j] = j
    for _ in range(10 * size):
        _solve(curvature, linear, free, count, factor, solution)
        step, blocking = 1.0, -1
        for j in range(count):
            if solution[j] < 0 and point[free[j]] < step * (point[free[j]] - solution[j]):
                step, blocking = point[free[j]] / (point[free[j]] - solution[j]), j
        for j in range(count):
            point[free[j]] = max(point[free[j]] + step * (solution[j] - point[free[j]]), 0.0)
        if blocking >= 0:
            count -= 1
            point[free[blocking]] = 0.0
            free[blocking], free[count] = free[count], free[blocking]
            continue
        steepest, entering = 1e-11, -1
        for j in range(count, size):
            descent = linear[free[j]] - _dot(curvature[free[j]], point, size)
            if descent > steepest:
                steepest, entering = descent, j
        if entering < 0:
            return
        free[entering], free[count] = free[count], free[entering]
        count += 1


@helper
def _solve(
    matrix: Floats, right: Floats, index: Ints, count: int, factor: Floats, out: Floats
) -> None:
    """Solve the system restricted to `index[:count]` by Cholesky."""
    for a in range(count):
        for b in range(a + 1):
            rest = matrix[index[a], index[b]] - _dot(factor[a], factor[b], b)
            floor = 1e-14 * matrix[index[a], index[a]] + 1e-300
            factor[a, b] = rest / factor[b, b] if b < a else math.sqrt(max(rest, floor))
        out[a] = (right[index[a]] - _dot(factor[a], out, a)) / factor[a, a]
    for a in range(count - 1, -1, -1):
        out[a] /= factor[a, a]
        for b in range(a):
            out[b] -= factor[a, b] * out[a]
