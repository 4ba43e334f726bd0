"""The restricted likelihood of one spline's smoothing parameter, with all else held."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.triangles import (
    GRAM_RESOLUTION,
    invert_upper,
    ordered_cholesky,
)
from shrinkwise.regression.estimators.smoothing.variances import LEAST_ERROR_SHARE

# Logs of the smoothing parameter, near 0 when half of a spline's columns are smoothed away.
_LOG_STEP = 0.5
LOG_SMOOTHING = np.arange(-14.0, 30.1, _LOG_STEP)
# A Gram matrix cannot tell a smaller share of a sum of squares from rounding error.
GRAM_ERROR_RESOLUTION = 1e-14
# Of the data's and the penalty's information, which add up to 1 in each direction.
LEAST_INFORMATION = 1e-12
_RIDGE = 1e-14  # keeps a direction that neither of them reaches from failing the Cholesky
_MOST_NEWTON_STEPS, _SETTLED_LOG = 8, 1e-5  # from within a step of the scan, three or four do


@dataclass(frozen=True)
class Spectrum:
    """One spline's penalised directions, with all other columns projected out.

    In direction i the data's information is `data[i]`, the penalty's is λ `penalty[i]`, and
    the response's score is `scores[i]`.
    """

    data: Floats
    penalty: Floats
    scores: Floats
    directions: Floats  # as coefficients of the spline's penalised columns
    straight_error: float  # the penalised sum of squares when the spline is a line
    df: float

    @classmethod
    def of(cls, reduced: Floats, rough: Floats, df: float) -> Spectrum:
        """From the Gram matrix of those columns and the response, and their penalties at λ = 1."""
        both = reduced[:-1, :-1] + np.diag(rough + _RIDGE)
        whitening = invert_upper(np.linalg.cholesky(both).T)
        _, roots, rotation = np.linalg.svd(np.sqrt(rough)[:, None] * whitening)
        directions, penalty = whitening @ rotation.T, roots**2
        data = np.maximum(((reduced[:-1, :-1] @ directions) * directions).sum(axis=0), 0)
        scores = np.where(data > LEAST_INFORMATION, directions.T @ reduced[:-1, -1], 0.0)
        return cls(data, penalty, scores, directions, float(reduced[-1, -1]), df)

    def deviance(self, logs: Floats, explained: Floats | None = None) -> Floats:
        """-2 log restricted likelihood at each log λ, less that of the straight line.

        `explained` holds squared scores over the straight line's error, by default our own.
        """
        if explained is None:
            explained = self.scores**2 / self.straight_error
        penalties = np.exp(logs)[:, None] * self.penalty
        left = np.maximum(1 - explained @ (1 / (self.data + penalties)).T, LEAST_ERROR_SHARE)
        return self.df * np.log(left) + np.log1p(self.data / penalties).sum(axis=1)

    def best_log_smoothing(self) -> float:
        """Scan, since there may be several minima, then polish by Newton's method."""
        if not self.straight_error > 0:
            return float(LOG_SMOOTHING[-1])
        best = int(self.deviance(LOG_SMOOTHING).argmin())
        log = start = float(LOG_SMOOTHING[best])
        if best in (0, len(LOG_SMOOTHING) - 1):
            return log
        for _ in range(_MOST_NEWTON_STEPS):
            penalties = np.exp(log) * self.penalty
            total = self.data + penalties
            smoothed, gains = penalties / total, self.scores**2 / total
            error = max(self.straight_error - gains.sum(), LEAST_ERROR_SHARE * self.straight_error)
            rise = gains @ smoothed / error
            gradient = self.df * rise - (1 - smoothed).sum()
            curvature = self.df * (gains @ (smoothed * (1 - 2 * smoothed)) / error - rise**2)
            curvature += smoothed @ (1 - smoothed)
            if not curvature > 0:
                break
            log = min(max(log - gradient / curvature, start - _LOG_STEP), start + _LOG_STEP)
            if abs(gradient / curvature) < _SETTLED_LOG:
                break
        return log


def remove_unpenalised(gram: Floats, free: Ints, penalised: Ints) -> tuple[Floats, int]:
    """The Gram matrix of penalised columns and response, less what the `free` ones explain.

    Also returns the rank of those.
    """
    order = np.concatenate([free, penalised, [len(gram) - 1]])
    rank, reduced = _eliminate(gram[np.ix_(order, order)], GRAM_RESOLUTION * gram.diagonal()[free])
    if reduced[-1, -1] <= GRAM_ERROR_RESOLUTION * gram[-1, -1]:
        reduced[-1] = reduced[:, -1] = 0.0  # lines fit perfectly, and the rest is rounding
    return reduced, rank


def each_alone(reduced: Floats, sizes: Sequence[int], penalties: Floats) -> list[Floats]:
    """For each run of columns, its Gram matrix with the response's, less what the others explain.

    Those keep their `penalties`. Halving the runs takes about as long as one factorisation.
    """
    if len(sizes) == 1:
        return [reduced]
    half, found = len(sizes) // 2, []
    first, second = np.split(np.arange(len(penalties)), [sum(sizes[:half])])
    for own, others, runs in ((first, second, sizes[:half]), (second, first, sizes[half:])):
        order = np.concatenate([others, own, [len(penalties)]])
        part = reduced[np.ix_(order, order)]
        part[range(len(others)), range(len(others))] += penalties[others]
        found += each_alone(_eliminate(part, np.zeros(len(others)))[1], runs, penalties[own])
    return found


def _eliminate(gram: Floats, floors: Floats) -> tuple[int, Floats]:
    kept, rows = ordered_cholesky(gram, floors)
    rest = rows[:, len(floors) :]
    return int(np.count_nonzero(kept)), gram[len(floors) :, len(floors) :] - rest.T @ rest
