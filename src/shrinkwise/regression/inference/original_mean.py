"""Means on the original scale, and their correction against the responses of training rows.

Averaging the inverse over the errors' law trusts that law far into its tail, where an exponential
magnifies every flaw. So the means are checked. Where they miss, the law is confined to the range of
the responses, and shifted until the means add up to them, as in Wooldridge's ratio estimator.
Shifts are in units of each row's spread, so a row without noise is left alone.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.formula.inverse import Inverse
from shrinkwise.regression.inference.error_law import SCORES, hats

_SCORE_WEIGHTS = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
_FEWEST_ROWS = 10
# Each grid's knots, as quantiles of the predictions. They crowd at the top, where means are large.
_GRIDS = (
    (0, 1),
    (0, 0.5, 1),
    (0, 0.25, 0.5, 0.75, 1),
    (0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 1),
)
_ROWS_PER_SEGMENT = 10  # in the one with the fewest
_TOTAL_LIMIT = 2.0  # standard errors by which the total may miss
_SHAPE_LEVEL = 0.001  # of the test that means miss in some range of the predictions
_TOTAL_TOLERANCE = 0.01
_MOST_STEPS, _LONGEST_STEP, _SETTLED_STEP, _NUDGE = 40, 1.0, 1e-3, 1e-4


@dataclass(frozen=True)
class MeanShift:
    """A broken line in the prediction, flat beyond its knots, which span the training rows."""

    knots: Floats
    heights: Floats
    limits: Floats  # the range of the transformed responses

    def confine(self, draws: Floats, predictions: Floats) -> Floats:
        """Keep to the limits. They move with a prediction beyond the knots, so trends go on."""
        beyond = predictions - np.clip(predictions, self.knots[0], self.knots[-1])
        low, high = self.limits
        return np.clip(draws, low + np.minimum(beyond, 0), high + np.maximum(beyond, 0))


class Smearing(NamedTuple):
    """Rows whose transformed response, less any offset, is centre + spread × Z."""

    inverse: Inverse
    predictions: Floats
    centres: Floats
    spreads: Floats
    nodes: Floats  # Z at `SCORES`

    def means(self, shift: MeanShift | None, offset: Floats | float = 0.0) -> Floats:
        """Those of the original response, with `shift` added to Z."""
        draws = self.centres + self.nodes[:, None] * self.spreads
        if shift is not None:
            draws += np.interp(self.predictions, shift.knots, shift.heights) * self.spreads
            draws = shift.confine(draws, self.predictions)
        return _SCORE_WEIGHTS @ self.inverse(draws + offset)


def fit_mean_shift(smearing: Smearing, responses: Floats) -> MeanShift | None:
    """The simplest shift under which the means fit these transformed responses. None if they do."""
    predictions, observed = smearing.predictions, smearing.inverse(responses)
    count = len(observed)
    if count < _FEWEST_ROWS:
        return None
    shares = [grid for grid in _GRIDS if np.diff(grid).min() * count >= _ROWS_PER_SEGMENT]
    grids = [np.unique(np.quantile(predictions, grid, method="nearest")) for grid in shares]
    finest = hats(predictions, grids[-1])
    limits = np.array([responses.min(), responses.max()])
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        unshifted = MeanShift(grids[0], np.zeros(len(grids[0])), limits)
        shift = _solve(smearing, observed, unshifted, np.ones((count, 1)))
        if shift is None:
            return None
        plain_misses, misses = observed - smearing.means(None), observed - smearing.means(shift)
        # The error is that of the shifted means, or one absurd mean would be its own excuse.
        is_total_right = abs(plain_misses.sum()) <= _TOTAL_LIMIT * np.linalg.norm(misses)
        if is_total_right and _is_shape_right(plain_misses, finest):
            return None
        constant = shift.heights[0]
        for knots in grids:
            if _is_shape_right(misses, finest):
                break
            start = MeanShift(knots, np.full(len(knots), constant), limits)
            shift = _solve(smearing, observed, start, hats(predictions, knots)) or shift
            misses = observed - smearing.means(shift)
    return shift


def _solve(
    smearing: Smearing, observed: Floats, shift: MeanShift, columns: Floats
) -> MeanShift | None:
    """Move the heights until the misses add up to 0 along each column, by Newton's method.

    There is a column for each knot, or one that moves them all together.
    """
    step, longest = np.zeros(columns.shape[1]), np.full(columns.shape[1], _LONGEST_STEP)
    for _ in range(_MOST_STEPS):
        means = smearing.means(shift)
        slopes = (smearing.means(replace(shift, heights=shift.heights + _NUDGE)) - means) / _NUDGE
        jacobian, misses = (columns.T * slopes) @ columns, (observed - means) @ columns
        if not (np.isfinite(jacobian).all() and np.isfinite(misses).all()):
            return None
        wanted = np.linalg.lstsq(jacobian, misses)[0]
        longest[wanted * step < 0] /= 2  # means flatten at the limits, where steps overshoot
        step = np.clip(wanted, -longest, longest)
        shift = replace(shift, heights=shift.heights + step)
        if abs(step).max() < _SETTLED_STEP:
            break
    # Only the total must be met: a knot among responses at a limit may never settle.
    missed = abs((observed - smearing.means(shift)).sum())
    return shift if missed <= _TOTAL_TOLERANCE * abs(observed).sum() else None


def _is_shape_right(misses: Floats, columns: Floats) -> bool:
    """A score test, robust to unequal variances, that the misses about each knot average 0."""
    from scipy.special import chdtrc

    scores = columns * misses[:, None]
    if not np.isfinite(scores).all():
        return False
    sizes = abs(scores).max(axis=0)
    scores /= np.where(sizes > 0, sizes, 1.0)
    statistic = (scores @ np.linalg.lstsq(scores, np.ones(len(scores)))[0]).sum()
    return bool(chdtrc(columns.shape[1], max(statistic, 0.0)) > _SHAPE_LEVEL)
