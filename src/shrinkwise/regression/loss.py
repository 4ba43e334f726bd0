"""What a regression minimises. Estimators know the data only through this."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.sums.fold_grams import Held
from shrinkwise.regression.sums.passes import TrainingRows

NONE_HELD: Held = frozenset()


@dataclass(frozen=True)
class Quadratic:
    """The deviance of `count` rows near a point: v' gram v, for v = (coefficients, -1)."""

    gram: Floats  # (size + 1, size + 1), of the working columns and the working response
    count: int
    is_exact: bool  # whether it is the deviance everywhere, so that one solve is enough
    triangle: Floats | None = None  # rows whose Gram matrix is `gram`, when that lacks the digits


class Loss(Protocol):
    """A deviance of working coefficients, which are (size,) for one fit and (size, k) for k."""

    def quadratic(self, held: Held, at: Floats | None) -> Quadratic:
        """The expansion at some coefficients, or at a start, of the rows outside `held`."""

    def deviance(self, coefficients: Floats) -> float:
        """That of one fit on all rows."""

    def null_deviance(self) -> float:
        """That of the intercept alone, or of 0 if there is no intercept."""

    def log_likelihood(self, coefficients: Floats) -> float:
        """That of one fit on all rows."""

    def fold_deviances(self, fits: Floats, fold: int) -> Floats:
        """(k,): that of each fit on one fold."""

    def fold_products(self, fits: Floats, fold: int) -> Floats:
        """(k, k): Q such that w'Qw is a fold's deviance of the fits averaged with weights w."""


@dataclass(frozen=True)
class SquaredLoss:
    """The weighted sum of squared residuals, all of which comes from the Gram matrices."""

    rows: TrainingRows

    def quadratic(self, held: Held, at: Floats | None) -> Quadratic:
        """The same at every point: all rows' Gram matrix, less those of the folds held out."""
        working = self.rows.working
        if not held:
            return Quadratic(working.gram, working.count, is_exact=True, triangle=working.triangle)
        return Quadratic(*self.rows.by_fold.without(held), is_exact=True)

    def deviance(self, coefficients: Floats) -> float:
        """The residual sum of squares."""
        working, vector = self.rows.working, np.append(coefficients, -1.0)
        if working.triangle is not None:
            return float(((working.triangle @ vector) ** 2).sum())
        return max(float(vector @ working.gram @ vector), 0.0)

    def null_deviance(self) -> float:
        """The total sum of squares."""
        return float(self.rows.working.gram[-1, -1])

    def log_likelihood(self, coefficients: Floats) -> float:
        """The normal one, at the variance that maximises it."""
        count, error = self.rows.working.count, self.deviance(coefficients)
        if error == 0:
            return math.inf
        return (self.rows.log_weights - count * (math.log(2 * math.pi * error / count) + 1)) / 2

    def fold_deviances(self, fits: Floats, fold: int) -> Floats:
        """Each fit's sum of squared residuals."""
        vectors = _with_response(fits)
        return np.maximum((vectors * (self.rows.by_fold.grams[fold] @ vectors)).sum(axis=0), 0)

    def fold_products(self, fits: Floats, fold: int) -> Floats:
        """The sums of products of the fits' residuals."""
        vectors = _with_response(fits)
        return vectors.T @ (self.rows.by_fold.grams[fold] @ vectors)


def _with_response(fits: Floats) -> Floats:
    return np.vstack([fits, np.full(fits.shape[1], -1.0)])
