"""The lasso's exact path, which is piecewise linear in λ.

Active columns have a correlation of ±λ with the residual. Each step lowers λ to where a column
enters or leaves, and updates the inverse of the active columns' Gram matrix.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.jit import helper, lean_kernel

_STEPS_PER_COLUMN = 100  # a path takes one or two; so many more means that it is cycling
_LEAST_CLOSING = 1e-9  # a correlation that nears λ more slowly is tied with it, as a copy's is
_LEAST_DIRECTION = 1e-12  # a slope that nears 0 more slowly is standing still
_LEAST_PIVOT = 1e-10  # a column with less of its variance its own is a sum of the active ones
_INACTIVE, _ACTIVE, _DEPENDENT = 0, 1, 2
_NONE = -1


class _ActiveSet(NamedTuple):
    """The active columns, which fill the leading places of each array but `status`."""

    status: Ints  # of every column
    columns: Ints
    signs: Floats
    slopes: Floats
    directions: Floats  # how fast each slope grows as λ falls
    inverse: Floats  # of their Gram matrix
    overlaps: Floats  # their products with the column that is entering
    border: Floats  # the vector of the rank-one update of `inverse`


def lasso_path(gram: Floats, target: Floats, grid: Floats, most_active: int) -> Floats:
    """(columns, penalties): the b that minimises b' gram b / 2 - target'b + λ Σ |b|."""
    width = len(target)
    most = min(width, most_active)
    active = _ActiveSet(
        status=np.zeros(width, dtype=np.int64),
        columns=np.zeros(most, dtype=np.int64),
        signs=np.zeros(most),
        slopes=np.zeros(most),
        directions=np.zeros(most),
        inverse=np.empty((most, most)),
        overlaps=np.zeros(most),
        border=np.zeros(most),
    )
    path, most_steps = np.zeros((len(grid), width)), _STEPS_PER_COLUMN * (width + 1)
    correlations, rates = np.array(target), np.zeros(width)
    if not _follow_path(gram, np.array(grid), correlations, rates, active, most_steps, path):
        raise ShrinkwiseError(
            "The lasso's path did not end, as can happen when columns are all but copies of "
            "each other. Remove the copies, or use estimator='ridge'."
        )
    return path.T


@lean_kernel
def _follow_path(
    gram: Floats,
    grid: Floats,
    correlations: Floats,
    rates: Floats,
    active: _ActiveSet,
    most_steps: int,
    path: Floats,
) -> bool:
    """Fill `path`, and say whether the end of the falling `grid` was reached."""
    count, penalty, point = 0, 0.0, 0
    for column in range(len(correlations)):
        penalty = max(penalty, abs(correlations[column]))
    for _ in range(most_steps):
        _find_directions(gram, active, count, rates)
        step, entering, sign = _next_to_enter(correlations, rates, active.status, penalty)
        step, leaving = _next_to_leave(active, count, step)

        while grid[point] >= penalty - step:
            for place in range(count):
                growth = (penalty - grid[point]) * active.directions[place]
                path[point, active.columns[place]] = active.slopes[place] + growth
            point += 1
            if point == len(grid):
                return True
        penalty -= step
        for place in range(count):
            active.slopes[place] += step * active.directions[place]
        for column in range(len(correlations)):
            correlations[column] -= step * rates[column]

        if leaving != _NONE:
            _remove(active, count, leaving)
            count -= 1
        elif _admit(gram, active, count, entering, sign):
            count += 1
    return False


@helper
def _find_directions(gram: Floats, active: _ActiveSet, count: int, rates: Floats) -> None:
    """Set the slopes' directions, and the rate at which each correlation falls with λ."""
    for column in range(len(rates)):
        rates[column] = 0.0
    for place in range(count):
        direction = 0.0
        for other in range(count):
            direction += active.inverse[place, other] * active.signs[other]
        active.directions[place], row = direction, active.columns[place]
        for column in range(len(rates)):
            rates[column] += direction * gram[row, column]


@helper
def _next_to_enter(
    correlations: Floats, rates: Floats, status: Ints, penalty: float
) -> tuple[float, int, float]:
    """How far λ falls before a correlation reaches it, that column, and its sign."""
    step, entering, entering_sign = penalty, _NONE, 0.0
    for column in range(len(status)):
        if status[column] == _INACTIVE:
            for sign in (1.0, -1.0):
                closing, gap = 1.0 - sign * rates[column], penalty - sign * correlations[column]
                if closing > _LEAST_CLOSING and gap < step * closing:
                    step, entering, entering_sign = max(gap / closing, 0.0), column, sign
    return step, entering, entering_sign


@helper
def _next_to_leave(active: _ActiveSet, count: int, step: float) -> tuple[float, int]:
    """Shorten the step if a slope reaches 0 within it, and give that slope's place."""
    leaving = _NONE
    for place in range(count):
        slope, direction = active.slopes[place], active.directions[place]
        is_shrinking = direction * active.signs[place] < -_LEAST_DIRECTION
        if is_shrinking and abs(slope) < step * abs(direction):
            step, leaving = abs(slope / direction), place
    return step, leaving


@helper
def _admit(gram: Floats, active: _ActiveSet, count: int, column: int, sign: float) -> bool:
    """Make a column active, unless it is a sum of the active ones."""
    for place in range(count):
        active.overlaps[place] = gram[column, active.columns[place]]
    pivot = gram[column, column]
    for place in range(count):
        total = 0.0
        for other in range(count):
            total += active.inverse[place, other] * active.overlaps[other]
        active.border[place] = total
        pivot -= total * active.overlaps[place]
    if count == len(active.columns) or pivot <= _LEAST_PIVOT * gram[column, column]:
        active.status[column] = _DEPENDENT
        return False
    _update_inverse(active, count, pivot)
    for place in range(count):
        active.inverse[place, count] = active.inverse[count, place] = -active.border[place] / pivot
    active.inverse[count, count] = 1.0 / pivot
    active.columns[count], active.signs[count], active.slopes[count] = column, sign, 0.0
    active.status[column] = _ACTIVE
    return True


@helper
def _remove(active: _ActiveSet, count: int, leaving: int) -> None:
    """Drop the column at a place, and move the last active one into it."""
    for place in range(count):
        active.border[place] = active.inverse[leaving, place]
    _update_inverse(active, count, -active.border[leaving])
    for column in range(len(active.status)):
        if active.status[column] == _DEPENDENT:  # perhaps on the column that leaves
            active.status[column] = _INACTIVE
    active.status[active.columns[leaving]] = _INACTIVE
    last = count - 1
    active.columns[leaving] = active.columns[last]
    active.signs[leaving] = active.signs[last]
    active.slopes[leaving] = active.slopes[last]
    for place in range(count):
        active.inverse[leaving, place] = active.inverse[last, place]
    for place in range(last):
        active.inverse[place, leaving] = active.inverse[place, last]


@helper
def _update_inverse(active: _ActiveSet, count: int, pivot: float) -> None:
    """Add border × border' / pivot."""
    for place in range(count):
        factor = active.border[place] / pivot
        for other in range(count):
            active.inverse[place, other] += factor * active.border[other]
