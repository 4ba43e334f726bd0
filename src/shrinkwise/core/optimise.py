"""Local minimisation of many small problems side by side."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints

# Points (m, p) and the problem that each belongs to, to values (m,) and gradients (m, p).
Objective = Callable[[Floats, Ints], tuple[Floats, Floats]]

_NEWTON_STEPS, _BFGS_STEPS = 200, 1_000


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
        if self.left.shape[1]:
            product += (self.left.mT @ (self.right @ column))[:, :, 0]
        return product

    def updated(self, move: Floats, change: Floats, accepted: Bools) -> "_Inverse":
        """BFGS, for the problems whose move was accepted."""
        curvature = (move * change).sum(axis=1)
        convex = accepted & (curvature > 0)
        weight = np.divide(1, curvature, out=np.zeros(len(move)), where=convex)[:, None]
        change = np.where(convex[:, None], change, 0)
        pushed = self.times(change)
        half = weight * ((1 + weight * (change * pushed).sum(axis=1)[:, None]) * move / 2 - pushed)
        left = np.concatenate([self.left, half[:, None], move[:, None]], axis=1)
        right = np.concatenate([self.right, move[:, None], half[:, None]], axis=1)
        # Where the objective curves the wrong way, the steps were too timid.
        growth = np.where(accepted & ~convex, 2.0, 1.0)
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
    inverse = _Inverse(guess, *np.empty((2, len(start), 0, start.shape[1])))

    for _ in range(_NEWTON_STEPS if newton else _BFGS_STEPS):
        step = -inverse.times(gradient)
        size, promise = np.abs(step).max(axis=1), -(step * gradient).sum(axis=1)
        rounding = 1e-14 * np.abs(value)
        small = (size < tolerance) | ((promise < rounding) & (size < 1e-3))
        stalled = ~(length * promise > rounding / 100)
        if (done := small | stalled).any():
            finished, going = active[done], ~done
            result.point[finished] = (point + np.where(small[:, None], step, 0))[done]
            result.value[finished] = value[done]
            result.converged[finished] = (small | (promise < 1e6 * rounding))[done]
            if not going.any():
                return result
            active, length = active[going], length[going]
            point, value, gradient = point[going], value[going], gradient[going]
            inverse = _Inverse(*(part[going] for part in inverse))
            continue

        length = np.minimum(length, np.maximum(np.abs(point).max(axis=1), 0.5) / size)
        move = length[:, None] * step
        new_value, new_gradient, *shape = (
            local_shape(objective, point + move, active)
            if newton
            else objective(point + move, active)
        )
        better = new_value <= value - 1e-4 * length * promise + rounding
        if newton:
            inverse.base[better] = shape[0][better]
        else:
            inverse = inverse.updated(move, new_gradient - gradient, better)
        point[better] += move[better]
        value[better], gradient[better] = new_value[better], new_gradient[better]
        length = np.where(better, 1.0, 0.3 * length)

    result.point[active], result.value[active] = point, value
    return result


def local_shape(
    objective: Objective, point: Floats, problem: Ints
) -> tuple[Floats, Floats, Floats]:
    """Values, gradients and inverse Hessians, the last made positive so that steps descend."""
    count, p = point.shape
    nudge = 1e-6 * (np.abs(point) + 0.01)
    nearby = point[:, None, :] + nudge[:, None, :] * np.eye(p + 1, p, -1)
    values, gradients = objective(nearby.reshape(-1, p), problem.repeat(p + 1))
    gradients = gradients.reshape(count, p + 1, p)
    hessian = (gradients[:, 1:] - gradients[:, :1]) / nudge[:, :, None]
    hessian[~np.isfinite(hessian)] = 0
    curvature, axes = np.linalg.eigh(hessian + hessian.mT)
    curvature = np.abs(curvature) / 2
    curvature += 1e-12 * curvature.max(axis=1, keepdims=True) + 1e-100
    return values[:: p + 1].copy(), gradients[:, 0].copy(), (axes / curvature[:, None]) @ axes.mT
