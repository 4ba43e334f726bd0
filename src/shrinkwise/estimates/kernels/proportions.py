"""Maximum-likelihood proportions of a mixture whose components are fixed."""

import math

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.jit import helper, lean_kernel

_MAX_STEPS = 300  # a safeguard: the caller judges the gap that is left
_TOLERANCE = 1e-9  # in the optimality gap, which bounds the mean log-likelihood still to gain
_DAMPING = 1e-12  # of the Hessian's diagonal: keeps neighbouring, nearly equal components solvable

# The line search. Newton's method is slow to recover a unit whose density it has let collapse.
_MOST_DENSITY_LOST = 0.95
_SUFFICIENT_GAIN = 0.1  # Armijo's rule: the part of the predicted gain that a step must achieve
_GAIN_ROUNDING = 1e-15  # in a weighted mean of logarithms
_MAX_HALVINGS = 40  # by then the step is 1e-12 of Newton's

# The quadratic subproblem.
_CHANGES_PER_COMPONENT = 10  # a safeguard against an active set that cycles by rounding
_LEAST_DESCENT = 1e-11  # frees a component; below `_TOLERANCE`, so that the gap can get there
_LEAST_PIVOT, _TINY = 1e-14, 1e-300  # relative and absolute: a pivot lost to rounding stays above 0


def maximise_proportions(likelihood: Floats, weight: Floats, shares: Floats) -> float:
    """Maximise Σ weight · log(shares · likelihood) in place, and return the optimality gap.

    `likelihood` is (components, units) and `weight` sums to 1. Each Newton step works on the
    components in use and on the local peaks of the gradient, so its cost is linear in the rest.
    The constraint Σ shares = 1 is replaced by subtracting Σ shares, which has the same optimum.
    """
    count, n = likelihood.shape
    by_unit, by_component = np.zeros((4, n)), np.empty((4, count))
    matrices, indices = np.empty((2, count, count)), np.empty((2, count), np.int64)
    return _maximise(likelihood, weight, shares, by_unit, by_component, matrices, indices)


@lean_kernel
def _maximise(
    likelihood: Floats, weight: Floats, shares: Floats,
    by_unit: Floats, by_component: Floats, matrices: Floats, indices: Ints,
) -> float:  # fmt: skip
    """`gradient` is that of the log-likelihood alone: 1, at the optimum, for components in use."""
    count, n = likelihood.shape
    # Indexed, since rows that are unpacked lose their contiguous type and do not vectorise.
    density, density_change, ratio, scaled = by_unit[0], by_unit[1], by_unit[2], by_unit[3]
    gradient, target = by_component[0], by_component[1]
    linear, solution = by_component[2], by_component[3]
    hessian, factor = matrices[0], matrices[1]
    working, free = indices[0], indices[1]
    for k in range(count):
        _add_multiple(shares[k], likelihood[k], density)

    gap = np.inf
    for _ in range(_MAX_STEPS):
        for i in range(n):
            ratio[i] = weight[i] / density[i]
        gap = 0.0
        for k in range(count):
            gradient[k] = _dot(likelihood[k], ratio, n)
            gap = max(gap, abs(gradient[k] - 1) if shares[k] > 0 else gradient[k] - 1)
        if gap < _TOLERANCE:
            break
        size = 0
        for k in range(count):
            before, after = max(k - 1, 0), min(k + 1, count - 1)
            peak = gradient[k] >= max(1.0, gradient[before], gradient[after])
            beside_one_in_use = shares[before] + shares[after] > 0
            if shares[k] > 0 or peak or (beside_one_in_use and gradient[k] > 1):
                working[size], target[size], linear[size] = k, shares[k], 2 * gradient[k] - 1
                for i in range(n):
                    scaled[i] = likelihood[k, i] * ratio[i] / density[i]
                for j in range(size + 1):
                    entry = _dot(scaled, likelihood[working[j]], n)
                    hessian[size, j] = hessian[j, size] = entry
                linear[size] += _DAMPING * hessian[size, size] * shares[k]
                hessian[size, size] *= 1 + _DAMPING
                size += 1
        _nonnegative_quadratic(hessian, linear, size, target, factor, solution, free)

        shares_added, predicted_gain = 0.0, 0.0
        for i in range(n):
            density_change[i] = 0.0
        for j in range(size):
            change = target[j] - shares[working[j]]
            shares_added += change
            predicted_gain += change * (gradient[working[j]] - 1)
            _add_multiple(change, likelihood[working[j]], density_change)
        step = _step_length(density, density_change, weight, shares_added, predicted_gain)
        _add_multiple(step, density_change, density)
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
    if factor != 0:
        for i in range(len(out)):
            out[i] += factor * values[i]


@helper
def _step_length(
    density: Floats, change: Floats, weight: Floats, shares_added: float, predicted_gain: float
) -> float:
    """The part of the Newton step to take, by backtracking."""
    step = 1.0
    for i in range(len(density)):
        if step * change[i] < -_MOST_DENSITY_LOST * density[i]:
            step = -_MOST_DENSITY_LOST * density[i] / change[i]
    for _ in range(_MAX_HALVINGS):
        gain = -step * shares_added
        for i in range(len(density)):
            gain += weight[i] * math.log1p(step * change[i] / density[i])
        if gain >= _SUFFICIENT_GAIN * step * predicted_gain - _GAIN_ROUNDING:
            break
        step /= 2
    return step


@helper
def _nonnegative_quadratic(
    hessian: Floats,
    linear: Floats,
    size: int,
    point: Floats,
    factor: Floats,
    solution: Floats,
    free: Ints,
) -> None:
    """Minimise x'Hx / 2 − linear'x over x ≥ 0 by active sets, from `point`, in place.

    The last three arguments are scratch.
    """
    count = size
    for j in range(size):
        free[j] = j
    for _ in range(_CHANGES_PER_COMPONENT * size):
        _solve(hessian, linear, free, count, factor, solution)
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
        steepest, entering = _LEAST_DESCENT, -1
        for j in range(count, size):
            descent = linear[free[j]] - _dot(hessian[free[j]], point, size)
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
            floor = _LEAST_PIVOT * matrix[index[a], index[a]] + _TINY
            factor[a, b] = rest / factor[b, b] if b < a else math.sqrt(max(rest, floor))
        out[a] = (right[index[a]] - _dot(factor[a], out, a)) / factor[a, a]
    for a in range(count - 1, -1, -1):
        out[a] /= factor[a, a]
        for b in range(a):
            out[b] -= factor[a, b] * out[a]
