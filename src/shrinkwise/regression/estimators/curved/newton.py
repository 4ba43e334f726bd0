"""Newton's method, by which every estimator of a quadratic serves for any other loss."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.loss import TRUSTED_STEP, CurvedLoss, Expansion
from shrinkwise.regression.sums.fold_grams import Held

Estimate = Callable[[LeastSquares], Floats]

_MOST_STEPS = 200  # a finite minimum takes about ten, and one for each factor of e in a far row
_MOST_HALVINGS = 60
# Root mean square changes in the linear predictor. A step leaves an error of about its square,
# and the covariance is that of its start. A pass over a large table is worth fewer digits.
_SETTLED_STEP, _SETTLED_STREAMED_STEP, _SETTLED_COLUMN_STEP = 1e-8, 2e-5, 4e-4
# Smoothness is chosen afresh at each step until they are this short, or so many have been taken.
_SETTLED_SMOOTHING_STEP, _MOST_SMOOTHING_STEPS = 0.01, 12
# A step that moves only rows with so little variance left is heading for infinity.
_VANISHING_VARIANCE = 1e-8
_ROUNDING = 1e-11  # of a deviance


class _NoMinimum(Exception):
    """Some coefficient grows without bound."""

    def __init__(self, step: Floats) -> None:
        self.step = step


def full_model(loss: CurvedLoss, held: Held, near: LeastSquares | None) -> LeastSquares:
    """The quadratic at the full model's minimum, or at that of the fixed columns if it is wide."""
    start = near.expansion.point if near and near.expansion else None
    if start is None and (pilot := loss.pilot()) is not None:
        start = minimum(pilot, held, _full, None, penalties=None).full
    return minimum(loss, held, _full, start, penalties=None, near=near)


def _full(solver: LeastSquares) -> Floats:
    return minimal(solver) if solver.is_wide else solver.full


def minimal(solver: LeastSquares) -> Floats:
    """The fit of the fixed columns, with no care for what these rows cannot tell apart."""
    return solver.complete(np.zeros(len(solver.working.candidate_terms)))


def minimum(
    loss: CurvedLoss,
    held: Held,
    estimate: Estimate,
    start: Floats | None,
    penalties: Floats | None,
    near: LeastSquares | None = None,
) -> LeastSquares:
    """The quadratic whose `estimate` is also that of the loss, on the rows outside `held`.

    If there is none, as under separation, it is that of the loss with a weak prior. A fold's fit
    is only ever scored, so it stops at the first step that the quadratic can be trusted for.
    """
    try:
        return _descend(loss, held, estimate, start, penalties, near)
    except _NoMinimum as found:
        if loss.has_prior:
            raise ShrinkwiseError(
                f"The fit did not converge in {_MOST_STEPS} steps. Look for far-out values among "
                "the predictors and the offsets, or use fewer terms."
            ) from None
        solver = minimum(loss.with_prior, held, estimate, None, penalties, near)
        solver.endless_step = found.step
        return solver


def _descend(
    loss: CurvedLoss,
    held: Held,
    estimate: Estimate,
    start: Floats | None,
    penalties: Floats | None,
    near: LeastSquares | None,
) -> LeastSquares:
    working, solver = loss.working, near
    expansion = loss.quadratic(held, start, _reach(loss, held) if held else 0.0)
    for steps in range(_MOST_STEPS):
        if working.triangle is not None and not held:
            expansion = replace(expansion, triangle=loss.triangle(expansion.point))
        solver = LeastSquares(working, expansion, penalties, near=solver)
        target = estimate(solver)
        if _is_settled(expansion, held, target):
            return solver
        if not loss.has_prior and _heads_for_infinity(expansion, target):
            break
        distance = expansion.distances(target)
        if held or distance < _SETTLED_SMOOTHING_STEP or steps >= _MOST_SMOOTHING_STEPS:
            penalties = solver.penalties
        expansion = advance(expansion, held, target, is_rough=bool(held))
    raise _NoMinimum(target - expansion.point)


def _is_settled(expansion: Expansion, held: Held, target: Floats) -> bool:
    loss = expansion.loss
    if held:
        return bool(expansion.informed_distances(target) <= loss.slack(held))
    distance = expansion.distances(target)
    if loss.is_streamed and distance <= _SETTLED_STREAMED_STEP:  # a rare level hides in that mean
        steps = loss.working.coordinates.lift(target - expansion.point)
        ranges = np.ptp(loss.rows.limits[:, :-1], axis=0)
        if (abs(steps) * ranges).max() <= _SETTLED_COLUMN_STEP:
            return True
    return bool(distance <= _SETTLED_STEP)


def _reach(loss: CurvedLoss, held: Held) -> float:
    """How far from its target a rough step may end, to use an expansion made for another fit."""
    return loss.slack(held) - TRUSTED_STEP / 2


def _heads_for_infinity(expansion: Expansion, target: Floats) -> bool:
    working = expansion.loss.working
    mean_response = working.design_gram[0, -1] / working.total_weight
    variance = expansion.second_order(target) / expansion.distances(target) ** 2 / expansion.weight
    return bool(variance < _VANISHING_VARIANCE * min(mean_response, 1.0))


def advance(expansion: Expansion, held: Held, target: Floats, is_rough: bool = True) -> Expansion:
    """The expansion at `target`, or as far toward it as this one foretells the deviance.

    A step toward a minimum then gains at least half of what it promised, whatever the penalty.
    One that `is_rough` may end near its target, if that saves a pass.
    """
    rounding = _ROUNDING * (expansion.deviance + expansion.gram[0, 0])
    within = _reach(expansion.loss, held) if is_rough else 0.0
    for _ in range(_MOST_HALVINGS):
        moved = expansion.loss.quadratic(held, target, within)
        excess = moved.deviance - expansion.deviance_at(moved.point)
        if excess <= expansion.second_order(moved.point) / 2 + rounding:
            break
        target, within = (target + expansion.point) / 2, 0.0
    return moved
