"""Local minimisation of many small problems side by side."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints

# Points (m, p) and the problem that each belongs to, to values (m,) and gradients (m, p).
Objective = Callable[[Floats, Ints], tuple[Floats, Floats]]

# Safeguards. A problem that uses them all up is reported as not converged.
_NEWTON_STEPS, _BFGS_STEPS = 200, 1_000

# When to stop.
_ROUNDING = 1e-14  # relative, in a value that is a sum over many units
_SHORT_STEP = 1e-3  # is safe to take unchecked, when rounding would hide its decrease
_STALLED = 0.01  # roundings: a step cut down to so small a decrease cannot be judged
_STALLED_AT_MINIMUM = 1e6  # roundings: a stall with less than this left to gain has converged

# The line search.
_SUFFICIENT_DECREASE = 1e-4  # Armijo's rule, with its customary constant
_BACKTRACK = 0.3  # shortens a refused step; below a half, since each trial is a pass over the data
_LEAST_RADIUS = 0.5  # a move is at most the size of the point, or this much near the origin
_GROWTH = 2.0  # lengthens BFGS's steps where the objective is concave, and no update is possible

# Hessians by differences.
_DIFFERENCE_STEP = 1e-6  # relative: balances truncation against rounding in the gradient
_LEAST_SIZE = 0.01  # added to a parameter's size, so that one at 0 is moved too
_LEAST_CURVATURE, _TINY = 1e-12, 1e-100  # relative and absolute: keeps flat directions invertible


class Minima(NamedTuple):
    """A row per problem."""

    point: Floats
    value: Floats
    converged: Bools


class _Inverse(NamedTuple):
    """Inverse Hessians as base + left' right, which spares large problems a dense update."""

    base: Floats  # (m, p, p), or (m, p) for a diagonal
    left: Floats  # (m, rank, p)
    right: Floats

    def times(self, vector: Floats) -> Floats:
        column = vector[:, :, None]
        product = self.base * vector if self.base.ndim == 2 else (self.base @ column)[:, :, 0]
        if self.left.shape[1] > 0:
            product += (self.left.mT @ (self.right @ column))[:, :, 0]
        return product

    def updated(self, move: Floats, change: Floats, accepted: Bools) -> "_Inverse":
        """BFGS, for the problems whose move was accepted."""
        curvature = (move * change).sum(axis=1)
        convex = accepted & (curvature > 0)
        weight = np.divide(1, curvature, out=np.zeros(len(move)), where=convex)[:, None]
        change = np.where(convex[:, None], change, 0)
        implied_move = self.times(change)
        stretch = 1 + weight * (change * implied_move).sum(axis=1)[:, None]
        # The update is half · move' + move · half'.
        half = weight * (stretch * move / 2 - implied_move)
        left = np.concatenate([self.left, half[:, None], move[:, None]], axis=1)
        right = np.concatenate([self.right, move[:, None], half[:, None]], axis=1)
        growth = np.where(accepted & ~convex, _GROWTH, 1.0)
        return _Inverse((self.base.T * growth).T, left * growth[:, None, None], right)


def minimise(
    objective: Objective, start: Floats, tolerance: float, guess: Floats | None = None
) -> Minima:
    """Descend from each row of `start` until the next step is below `tolerance`, and take it.

    Without `guess`, this is Newton's method on differences of the gradient. With a guess at each
    inverse Hessian, or at its diagonal, it is BFGS. Parameters should be of order one.
    """
    newton, active = guess is None, np.arange(len(start))
    result = Minima(start.copy(), np.empty(len(start)), np.zeros(len(start), bool))
    point, length = start.copy(), np.ones(len(start))
    if guess is None:
        value, gradient, guess = local_shape(objective, point, active)
    else:
        value, gradient = objective(point, active)
    no_updates = np.empty((len(start), 0, start.shape[1]))
    inverse = _Inverse(guess, no_updates, no_updates)

    for _ in range(_NEWTON_STEPS if newton else _BFGS_STEPS):
        step = -inverse.times(gradient)
        size, predicted_decrease = np.abs(step).max(axis=1), -(step * gradient).sum(axis=1)
        rounding = _ROUNDING * np.abs(value)
        small = (size < tolerance) | ((predicted_decrease < rounding) & (size < _SHORT_STEP))
        stalled = ~(length * predicted_decrease > _STALLED * rounding)  # as is a NaN
        done = small | stalled
        if done.any():
            finished, going = active[done], ~done
            near_minimum = predicted_decrease < _STALLED_AT_MINIMUM * rounding
            result.point[finished] = (point + np.where(small[:, None], step, 0))[done]
            result.value[finished] = value[done]
            result.converged[finished] = (small | near_minimum)[done]
            if not going.any():
                return result
            active, length = active[going], length[going]
            point, value, gradient = point[going], value[going], gradient[going]
            inverse = _Inverse(*(part[going] for part in inverse))
            continue

        radius = np.maximum(np.abs(point).max(axis=1), _LEAST_RADIUS)
        length = np.minimum(length, radius / size)
        move = length[:, None] * step
        acceptable = value - _SUFFICIENT_DECREASE * length * predicted_decrease + rounding
        if newton:
            new_value, new_gradient, new_inverse = local_shape(objective, point + move, active)
            better = new_value <= acceptable
            inverse.base[better] = new_inverse[better]
        else:
            new_value, new_gradient = objective(point + move, active)
            better = new_value <= acceptable
            inverse = inverse.updated(move, new_gradient - gradient, better)
        point[better] += move[better]
        value[better], gradient[better] = new_value[better], new_gradient[better]
        length = np.where(better, 1.0, _BACKTRACK * length)

    result.point[active], result.value[active] = point, value
    return result


def local_shape(
    objective: Objective, point: Floats, problem: Ints
) -> tuple[Floats, Floats, Floats]:
    """Values, gradients and inverse Hessians, the last made positive so that steps descend."""
    count, p = point.shape
    increment = _DIFFERENCE_STEP * (np.abs(point) + _LEAST_SIZE)
    # Each point, followed by its p neighbours.
    nearby = point[:, None, :] + increment[:, None, :] * np.eye(p + 1, p, -1)
    values, gradients = objective(nearby.reshape(-1, p), problem.repeat(p + 1))
    gradients = gradients.reshape(count, p + 1, p)
    hessian = (gradients[:, 1:] - gradients[:, :1]) / increment[:, :, None]
    hessian[~np.isfinite(hessian)] = 0
    curvature, axes = np.linalg.eigh(hessian + hessian.mT)
    curvature = np.abs(curvature) / 2
    curvature += _LEAST_CURVATURE * curvature.max(axis=1, keepdims=True) + _TINY
    return values[:: p + 1].copy(), gradients[:, 0].copy(), (axes / curvature[:, None]) @ axes.mT
