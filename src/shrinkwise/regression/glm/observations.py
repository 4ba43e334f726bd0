"""Training rows as a family's likelihood needs them, and their sums at some coefficients."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.regression.glm.families import Family
from shrinkwise.regression.sums.sample import is_sampled

LEAST_VARIANCE = 1e-200  # far enough out, a variance underflows to 0


class Derivatives(NamedTuple):
    """The deviance of some rows, and its first two derivatives over −2 and 2."""

    information: Floats
    score: Floats
    deviance: Floats
    pearson: Floats  # the sum of squared residuals, each over its variance


@dataclass(frozen=True)
class Observations:
    """Rows that a fit uses. The last axis of each array runs over them."""

    family: Family
    columns: Floats  # the working columns
    responses: Floats  # for trials, the share that succeeded
    weights: Floats  # times the trials
    trials: Floats
    offsets: Floats
    folds: Ints  # the label of each row's fold
    positions: Ints  # in the table

    @classmethod
    def joined(cls, parts: Sequence[Observations]) -> Observations:
        """All the rows of several parts."""
        arrays = zip(*(part._arrays for part in parts), strict=True)
        return cls(parts[0].family, *(np.concatenate(each, axis=-1) for each in arrays))

    @property
    def _arrays(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)[1:]]

    def __len__(self) -> int:
        return len(self.responses)

    def only(self, rows: Bools | Ints | slice) -> Observations:
        """Some of the rows."""
        return Observations(self.family, *(each[..., rows] for each in self._arrays))

    def sampled(self, stride: int) -> Observations:
        """About one row in `stride`, in runs of neighbours."""
        if stride == 1 or not len(self):
            return self
        first, last = self.positions.min(), self.positions.max()
        taken = is_sampled(first, last - first + 1, stride)[self.positions - first]
        return self.only(np.flatnonzero(taken))

    def predictors(self, fits: Floats) -> Floats:
        """η in each row for one fit, or (k, rows) for k."""
        return fits.T @ self.columns + self.offsets

    @cached_property
    def saturated(self) -> Floats:
        """Each row's log-likelihood, but for a constant, if it were fitted exactly."""
        return self.family.saturated(self.responses)

    def deviances(self, fits: Floats) -> Floats:
        """That of one fit, or of each of several."""
        predictors = self.predictors(fits)
        losses = self._losses(predictors, self.family.moments(predictors)[0])
        return np.maximum(losses @ self.weights, 0)

    def _losses(self, predictors: Floats, cumulants: Floats) -> Floats:
        return 2 * (cumulants - self.responses * predictors + self.saturated)

    def linearised(self, predictors: Floats) -> tuple[Floats, Floats, Floats]:
        """The root of each row's working weight, its Pearson residual and its deviance."""
        cumulants, means, variances = self.family.moments(predictors)
        variances = np.maximum(variances, LEAST_VARIANCE)
        roots = np.sqrt(self.weights * variances)
        residuals = (self.responses - means) * (roots / variances)
        return roots, residuals, self.weights * self._losses(predictors, cumulants)

    def derivatives(self, at: Floats) -> Derivatives:
        """Those at some coefficients."""
        roots, residuals, deviances = self.linearised(self.predictors(at))
        weighted = self.columns * roots
        return Derivatives(
            weighted @ weighted.T, weighted @ residuals, deviances.sum(), residuals @ residuals
        )

    def derivatives_by_fold(self, at: Floats, folds: int) -> Derivatives:
        """Those of each fold, along a first axis. The rows must be in order of their folds."""
        roots, residuals, deviances = self.linearised(self.predictors(at))
        weighted = np.empty((len(at) + 1, len(self)))
        np.multiply(self.columns, roots, out=weighted[:-1])
        weighted[-1] = residuals
        ends = np.searchsorted(self.folds, np.arange(folds + 1)).tolist()
        parts = (weighted[:, start:stop] for start, stop in itertools.pairwise(ends))
        grams = np.array([part @ part.T for part in parts])
        by_fold = np.bincount(self.folds, deviances, folds)
        return Derivatives(grams[:, :-1, :-1], grams[:, -1, :-1], by_fold, grams[:, -1, -1])

    def working_rows(self, at: Floats) -> Floats:
        """(size + 1, rows): the least-squares problem that one Newton step from `at` solves."""
        roots, residuals, _ = self.linearised(self.predictors(at))
        weighted = self.columns * roots
        return np.vstack([weighted, at @ weighted + residuals])
