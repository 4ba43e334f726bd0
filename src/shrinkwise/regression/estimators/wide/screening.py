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
_ROUNDING = 1e-12  # of the greatest correlation
# Shares of it at which the path also stops, on the way down to a grid that starts lower.
_APPROACH = np.geomspace(1, _ROUNDING, 120)[1:]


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
        ratios = columns.correlations(columns.response[:, None] - values @ path)
        ratios /= (penalties + _ROUNDING * (greatest or 1.0))[:, None]
        inside, ratios[:, tried] = ratios[:, tried], 0.0
        accepted = int(np.append(ratios.max(axis=1, initial=0) > 1, True).argmax())
        ratios[:, tried] = inside
        # The last solution shows what enters next, and the first that failed what was missed.
        nearness = ratios[max(accepted - 1, 0) : accepted + 1].max(axis=0)
        if accepted:  # or else the columns that were tried stay, so that the search must end
            stretches.append((tried, path[:, :accepted]))
            slopes[tried] = path[:, accepted - 1]
            tried = np.flatnonzero(slopes)
        done, length = done + accepted, max(2 * accepted, _SHORTEST_STRETCH)
    used, path = _joined(stretches)
    return used, path[:, -asked:]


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
