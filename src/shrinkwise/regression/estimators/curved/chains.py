"""A penalty's path for a loss that is not quadratic: a chain of its expansions' exact paths."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.regression.estimators.curved.newton import advance
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.estimators.penalties import PathSolutions, Penalty, Standardised
from shrinkwise.regression.loss import TRUSTED_STEP
from shrinkwise.regression.sums.fold_grams import Held

# A path ends where it leaves this share of the deviance at its start, and of that of mere noise.
_SATURATED = 0.02
_POINTS_AHEAD = 40  # solved at once: the far end of a path costs most, and is seldom trusted
_MOST_EXPANSIONS_PER_POINT = 5  # one serves several points, unless rounding has taken over


def follow_path(
    minimal: LeastSquares, full: LeastSquares, held: Held, penalty: Penalty, grid: Floats
) -> PathSolutions:
    """The solutions on a falling grid, each within a trusted step of the expansion it came from.

    `minimal` and `full` are the quadratics at the path's two ends. The second serves all that it
    can, because precise data call for the most digits there.
    """
    assert full.expansion is not None
    if full.is_wide or full.expansion.loss.has_prior:
        return _chain(minimal, held, penalty, grid)
    from_full = Standardised(full).solve(penalty, grid)
    is_near = full.expansion.informed_distances(from_full.coefficients) <= TRUSTED_STEP
    far = len(grid) - _leading(is_near[::-1])
    if not far:
        return from_full
    chained = _chain(minimal, held, penalty, grid[:far])
    return PathSolutions.joined([chained, from_full.at(slice(far, None))])


def _chain(start: LeastSquares, held: Held, penalty: Penalty, grid: Floats) -> PathSolutions:
    """Each expansion is made a step beyond what the last one served, to serve both its sides."""
    solver, expansion, parts, done = start, start.expansion, [], 0
    assert expansion is not None
    first_deviance = expansion.deviance
    for _ in range(_MOST_EXPANSIONS_PER_POINT * len(grid)):
        ahead = Standardised(solver).solve(penalty, grid[done : done + _POINTS_AHEAD])
        distances = expansion.informed_distances(ahead.coefficients)
        # A shared expansion may lie beside this path, and then serves as much of it from there.
        limit = min(max(distances[0] + TRUSTED_STEP / 2, TRUSTED_STEP), expansion.loss.slack(held))
        trusted = _leading(distances <= limit)
        if trusted:
            parts.append(ahead.at(slice(trusted)))
            done += trusted
        least_deviance = _SATURATED * min(first_deviance, expansion.dispersion * expansion.count)
        if done == len(grid) or (parts and expansion.deviance < least_deviance):
            break
        if trusted == len(distances):
            continue
        aim = max(_leading(distances <= limit + TRUSTED_STEP) - 1, trusted) if trusted else 0
        expansion = advance(expansion, held, ahead.coefficients[:, aim])
        solver = LeastSquares(start.working, expansion, start.penalties)
    return PathSolutions.joined(parts or [ahead]).at(np.arange(len(grid)).clip(max=done - 1))


def _leading(holds: Bools) -> int:
    """How many hold before the first that does not."""
    return len(holds) if holds.all() else int(holds.argmin())
