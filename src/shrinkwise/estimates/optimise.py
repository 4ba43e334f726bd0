"""Local minimisation of many small problems side by side."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkwise.arrays import Bools, Floats, Ints

# Points (m, p) and the problem that each belongs to, to values (m,) and gradients (m, p).
Objective = Callable[[Floats, Ints], tuple[Floats, Floats]]

_NEWTON_STEPS, _BFGS_STEPS = 150, 2_000


class Minima(NamedTuple):
    """A row per problem."""

    point: Floats
    value: Floats
    converged: Bools


def minimise(
    objective: Objective, start: Floats, tolerance: float, inverse: Floats | None = None
) -> Minima:
    """Descend from each row of `start` until the next step is below `tolerance`, and take it.

    Without `inverse`, this is Newton's method on differences of the gradient. With a first
    guess at each inverse Hessian, it is BFGS. Parameters should be of order one.
    """
    newton = inverse is None
    active = np.arange(len(start))
    result = Minima(start.copy(), np.empty(len(start)), np.zeros(len(start), bool))
    point, length = start.copy(), np.ones(len(start))
    if inverse is None:
        value, gradient, inverse = local_shape(objective, point, active)
    else:
        value, gradient = objective(point, active)
        inverse = inverse.copy()

    for _ in range(_NEWTON_STEPS if newton else _BFGS_STEPS):
        step = -(inverse @ gradient[:, :, None])[:, :, 0]
        size = np.abs(step).max(axis=1)
        promise = -(step * gradient).sum(axis=1)
        rounding = 1e-14 * np.abs(value)
        small = (size < tolerance) | ((promise < rounding) & (size < 1e-3))
        stalled = ~(length * promise > rounding / 100)
        if (done := small | stalled).any():
            finished = active[done]
            result.point[finished] = (point + np.where(small[:, None], step, 0))[done]
            result.value[finished] = value[done]
            result.converged[finished] = (small | (promise < 1e6 * rounding))[done]
            if done.all():
                return result
            active, point, value, gradient, inverse, length, step, size, promise, rounding = (
                part[~done]
                for part in (
                    active, point, value, gradient, inverse, length, step, size, promise, rounding,
                )
            )  # fmt: skip

        reach = np.maximum(np.abs(point).max(axis=1), 0.5)
        length = np.minimum(length, reach / size)
        move = length[:, None] * step
        if newton:
            new_value, new_gradient, new_inverse = local_shape(objective, point + move, active)
        else:
            new_value, new_gradient = objective(point + move, active)
            new_inverse = _bfgs_update(inverse, move, new_gradient - gradient)
        better = new_value <= value - 1e-4 * length * promise + rounding
        point[better] += move[better]
        value[better], gradient[better] = new_value[better], new_gradient[better]
        inverse[better] = new_inverse[better]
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


def _bfgs_update(inverse: Floats, move: Floats, change: Floats) -> Floats:
    curvature = (move * change).sum(axis=1)
    convex = curvature > 0
    weight = np.divide(1, curvature, out=np.zeros(len(move)), where=convex)[:, None]
    change = np.where(convex[:, None], change, 0)
    pushed = (inverse @ change[:, :, None])[:, :, 0]
    bulge = 1 + weight * (change * pushed).sum(axis=1, keepdims=True)
    half = (weight * (bulge * move / 2 - pushed))[:, :, None] * move[:, None, :]
    # Where the objective curves the wrong way, the steps were too timid.
    return inverse * np.where(convex, 1, 2)[:, None, None] + half + half.mT
