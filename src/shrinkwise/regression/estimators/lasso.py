"""The lasso's exact path, which is piecewise linear in λ.

Active columns have a correlation of ±λ with the residual. Each step lowers λ to where a column
enters or leaves, and sweeps the Gram matrix on it. A step reads only that column, so the sweeps'
rank-one updates wait, and many are made by one matrix product.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.jit import helper, lean_kernel
from shrinkwise.core.triangles import add_products
from shrinkwise.regression.estimators.sweep import SweptGram

_STEPS_PER_COLUMN = 100  # a path takes one or two; so many more means that it is cycling
_WAITING_STEPS = 64  # enough for a fast product, and few enough to stay in cache
_LEAST_CLOSING = 1e-9  # a correlation that nears λ more slowly is tied with it, as a copy's is
_LEAST_DIRECTION = 1e-12  # a slope that nears 0 more slowly is standing still
_LEAST_PIVOT = 1e-10  # a column with less of its variance its own is a sum of the active ones
_INACTIVE, _ACTIVE, _DEPENDENT = 0, 1, 2


class _Tableau(NamedTuple):
    """Where the path stands. The last axis of each array but `pivots` runs over the columns."""

    status: Ints
    signs: Floats  # of the active slopes
    values: Floats  # an active column's slope, and any other's correlation
    rates: Floats  # how fast those fall with λ
    variances: Floats
    swept: Floats  # upper triangle: the Gram matrix, swept on the active columns but for what waits
    borders: Floats  # each of which takes border × border' / pivot from it
    pivots: Floats


def lasso_path(
    gram: Floats, target: Floats, grid: Floats, most_active: int, start: Floats | None = None
) -> Floats:
    """(columns, penalties): the b that minimises b' gram b / 2 - target'b + λ Σ |b|.

    The path sets out from 0, or from a `start` that is the solution at some λ above the grid.
    """
    width, grid = len(target), np.array(grid)
    tableau = _Tableau(
        status=np.full(width, _INACTIVE, dtype=np.int64),
        signs=np.zeros(width),
        values=np.array(target),
        rates=np.zeros(width),
        variances=np.array(gram.diagonal()),
        swept=np.array(gram, order="C"),
        borders=np.empty((_WAITING_STEPS, width)),
        pivots=np.empty(_WAITING_STEPS),
    )
    if start is not None:
        tableau.values[:] -= gram @ start
    penalty = float(abs(tableau.values).max(initial=0))
    if start is not None and start.any():
        _activate(tableau, start)

    path, point = np.zeros((len(grid), width)), 0
    for _ in range(0, _STEPS_PER_COLUMN * (width + 1), _WAITING_STEPS):
        penalty, point, waiting = _follow_path(tableau, grid, penalty, point, most_active, path)
        if point == len(grid):
            return path.T
        pivots = tableau.pivots[:waiting]
        borders = tableau.borders[:waiting]
        borders /= np.sqrt(abs(pivots))[:, None]
        add_products(tableau.swept, borders[pivots > 0].T, -1.0)
        add_products(tableau.swept, borders[pivots < 0].T)
    raise ShrinkwiseError(
        "The lasso's path did not end, as can happen when columns are all but copies of "
        "each other. Remove the copies, or use estimator='ridge'."
    )


def _activate(tableau: _Tableau, slopes: Floats) -> None:
    active, swept = np.flatnonzero(slopes), SweptGram(tableau.swept)
    swept.sweep(active)
    tableau.status[active], tableau.values[active] = _ACTIVE, slopes[active]
    tableau.signs[:] = np.sign(slopes)
    tableau.rates[:] = tableau.signs @ swept.whole()


@lean_kernel
def _follow_path(
    tableau: _Tableau, grid: Floats, penalty: float, point: int, most_active: int, path: Floats
) -> tuple[float, int, int]:
    """Fill `path` from `point` on, for as many steps as can wait.

    Returns the λ and the point that it reached, and the number of updates that wait.
    """
    status, values, rates = tableau.status, tableau.values, tableau.rates
    waiting, active = 0, 0
    for column in range(len(status)):
        if status[column] == _ACTIVE:
            active += 1
    for _ in range(len(tableau.pivots)):
        step, moving, sign = _next_move(tableau, penalty)
        while grid[point] >= penalty - step:
            for column in range(len(status)):
                if status[column] == _ACTIVE:
                    path[point, column] = values[column] - (penalty - grid[point]) * rates[column]
            point += 1
            if point == len(grid):
                return penalty, point, waiting
        penalty -= step
        for column in range(len(status)):
            values[column] -= step * rates[column]

        pivot = _read_border(tableau, waiting, moving)
        if status[moving] == _ACTIVE:
            _leave(tableau, waiting, moving, penalty)
            active, waiting = active - 1, waiting + 1
        elif active < most_active and pivot > _LEAST_PIVOT * tableau.variances[moving]:
            _enter(tableau, waiting, moving, sign)
            active, waiting = active + 1, waiting + 1
        else:
            status[moving] = _DEPENDENT
    return penalty, point, waiting


@helper
def _next_move(tableau: _Tableau, penalty: float) -> tuple[float, int, float]:
    """How far λ falls before a correlation reaches it or a slope 0; that column; and its sign."""
    step, moving, moving_sign = penalty, 0, 0.0
    for column in range(len(tableau.status)):
        value, rate = tableau.values[column], tableau.rates[column]
        if tableau.status[column] == _INACTIVE:
            for sign in (1.0, -1.0):
                closing, gap = 1.0 - sign * rate, penalty - sign * value
                if closing > _LEAST_CLOSING and gap < step * closing:
                    step, moving, moving_sign = max(gap / closing, 0.0), column, sign
        elif tableau.status[column] == _ACTIVE:
            is_shrinking = rate * tableau.signs[column] > _LEAST_DIRECTION
            if is_shrinking and abs(value) < step * abs(rate):
                step, moving = abs(value / rate), column
    return step, moving, moving_sign


@helper
def _read_border(tableau: _Tableau, waiting: int, moving: int) -> float:
    """Bring one column of the swept matrix up to date as the next border, and give its pivot."""
    border = tableau.borders[waiting]
    for column in range(len(border)):
        border[column] = tableau.swept[min(moving, column), max(moving, column)]
    for update in range(waiting):
        earlier = tableau.borders[update]
        factor = earlier[moving] / tableau.pivots[update]
        for column in range(len(border)):
            border[column] -= factor * earlier[column]
    tableau.pivots[waiting] = border[moving]
    return border[moving]


@helper
def _enter(tableau: _Tableau, waiting: int, moving: int, sign: float) -> None:
    growth = (sign - tableau.rates[moving]) / tableau.pivots[waiting]
    _sweep(tableau, waiting, moving, growth, 1.0)
    tableau.status[moving], tableau.signs[moving] = _ACTIVE, sign
    tableau.values[moving], tableau.rates[moving] = 0.0, -growth


@helper
def _leave(tableau: _Tableau, waiting: int, moving: int, penalty: float) -> None:
    change, sign = -tableau.rates[moving] / tableau.pivots[waiting], tableau.signs[moving]
    _sweep(tableau, waiting, moving, change, -1.0)
    for column in range(len(tableau.status)):
        if tableau.status[column] == _DEPENDENT:  # perhaps on the column that leaves
            tableau.status[column] = _INACTIVE
    tableau.status[moving] = _INACTIVE
    tableau.values[moving], tableau.rates[moving] = sign * penalty, sign + change


@helper
def _sweep(tableau: _Tableau, waiting: int, moving: int, change: float, direction: float) -> None:
    """Move the rates along the border, and sweep the column's own row in (1) or out (−1)."""
    border, scale = tableau.borders[waiting], direction / tableau.pivots[waiting]
    for column in range(len(border)):
        tableau.rates[column] += change * border[column]
        tableau.swept[min(moving, column), max(moving, column)] = scale * border[column]
    tableau.swept[moving, moving] = -1.0 / tableau.pivots[waiting]
    for update in range(waiting + 1):  # its row is now up to date
        tableau.borders[update, moving] = 0.0
