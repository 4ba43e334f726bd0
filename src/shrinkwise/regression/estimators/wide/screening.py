"""The lasso's exact path among very many columns, a stretch at a time on the likeliest few.

A solution is accepted only if no other column's correlation with its residual exceeds λ, so that
it is also the solution among all columns.
"""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.regression.estimators.lasso import lasso_path
from shrinkwise.regression.estimators.wide.columns import RowColumns

_SPARE_COLUMNS = 200  # that are tried beside the active ones, or as many as those if that is more
_FIRST_STRETCH, _SHORTEST_STRETCH = 4, 2  # points of the grid
_STRETCH_GROWTH = 2  # the next is so many times the points that were accepted
_ANCHORS = 8  # points of a stretch at which every column is checked
_ROUNDING = 1e-12  # of the greatest correlation
# Shares of it at which the path also stops, on the way down to a grid that starts lower.
_APPROACH_POINTS = 120  # ten for each factor of ten
_APPROACH = np.geomspace(1, _ROUNDING, _APPROACH_POINTS)[1:]


def screened_path(columns: RowColumns, grid: Floats) -> tuple[Ints, Floats]:
    """The columns that ever have a slope, and their (used, penalties) slopes."""
    nearness, asked = abs(columns.target), len(grid)
    greatest = nearness.max(initial=0)
    grid = np.append(greatest * _APPROACH[greatest * _APPROACH > grid[0]], grid)
    slopes = np.zeros(len(nearness))
    tried: Ints = np.zeros(0, dtype=np.int64)
    stretches: list[tuple[Ints, Floats]] = []
    done, length = 0, _FIRST_STRETCH
    while done < len(grid):
        tried = _with_nearest(tried, nearness)
        values, penalties = columns.columns(tried), grid[done : done + length]
        gram, target = values.T @ values, columns.target[tried]
        path = lasso_path(gram, target, penalties, columns.solver.count, slopes[tried])
        residuals = columns.response[:, None] - values @ path
        residuals /= penalties + _ROUNDING * (greatest or 1.0)
        accepted, nearness = _check(columns, residuals, tried)
        if accepted:  # or else the columns that were tried stay, so that the search must end
            stretches.append((tried, path[:, :accepted]))
            slopes[tried] = path[:, accepted - 1]
            tried = np.flatnonzero(slopes)
        done, length = done + accepted, max(_STRETCH_GROWTH * accepted, _SHORTEST_STRETCH)
    used, path = _joined(stretches)
    return used, path[:, -asked:]


def _check(columns: RowColumns, residuals: Floats, tried: Ints) -> tuple[int, Floats]:
    """How many of the residuals, each over its λ, come before one that an untried column exceeds.

    Also returns how near each column is to entering there. All columns are checked only at a few
    anchors. Between those a correlation can gain no more than the residual strays from a line.
    """
    count = residuals.shape[1]
    anchors = np.linspace(0, count - 1, min(_ANCHORS, count)).round().astype(int)
    shares = np.array([np.interp(range(count), anchors, each) for each in np.eye(len(anchors))])
    straying = np.linalg.norm(residuals - residuals[:, anchors] @ shares, axis=0).max()
    at_anchors = columns.correlations(residuals[:, anchors], slice(None))
    may_exceed = at_anchors.max(axis=0) + straying > 1
    may_exceed[tried] = False
    suspects = np.flatnonzero(may_exceed)
    ratios = columns.correlations(residuals, suspects)
    accepted = int(np.append(ratios.max(axis=1, initial=0) > 1, True).argmax())
    # The last solution shows what enters next, and the first that failed what was missed.
    nearness = at_anchors[np.searchsorted(anchors, accepted - 1)]
    nearness[suspects] = ratios[max(accepted - 1, 0) : accepted + 1].max(axis=0)
    return accepted, nearness


def _with_nearest(kept: Ints, nearness: Floats) -> Ints:
    """These columns, and the others that are nearest to entering."""
    nearness, count = nearness.copy(), len(kept) + max(_SPARE_COLUMNS, len(kept))
    if count >= len(nearness):
        return np.arange(len(nearness))
    nearness[kept] = np.inf
    return np.sort(np.argpartition(-nearness, count)[:count])


def _joined(stretches: list[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    used = np.unique(np.concatenate([tried[path.any(axis=1)] for tried, path in stretches]))
    parts = []
    for tried, path in stretches:
        is_used, part = path.any(axis=1), np.zeros((len(used), path.shape[1]))
        part[np.searchsorted(used, tried[is_used])] = path[is_used]
        parts.append(part)
    return used, np.hstack(parts)
