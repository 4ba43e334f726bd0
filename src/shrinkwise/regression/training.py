"""Least squares on one set of rows, all of them or a fold's training rows, from their sums."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.triangles import (
    GRAM_RESOLUTION,
    invert_upper,
    ordered_cholesky,
    solve_upper,
    upper_triangle,
)
from shrinkwise.regression.problem import Problem
from shrinkwise.regression.smoothing import reml_penalties

_FEWEST_DF_FOR_SMOOTHING = 5


@dataclass(frozen=True)
class LeastSquares:
    """A model's coefficients on the candidate columns, and its error beyond the full model's."""

    slopes: Floats
    extra_error: float
    dropped: Bools  # the candidate columns that it gives up and the full model has


class Training:
    """The penalised Gram matrix of some rows, factorised once for every estimator.

    Estimators choose `slopes` for the candidate columns, and `complete` refits the fixed ones.
    """

    def __init__(self, problem: Problem, gram: Floats | None = None, count: int = 0) -> None:
        self.problem, self.is_whole = problem, gram is None
        self.gram, self.count = (problem.gram, problem.count) if gram is None else (gram, count)
        self.is_wide = self.count <= problem.unpenalised
        self.penalties = self._smoothing_penalties()
        fixed = problem.fixed
        if self.is_whole and problem.triangle is not None and not self.is_wide:
            root = upper_triangle(np.vstack([problem.triangle, np.diag(np.sqrt(self.penalties))]))
            self.kept, self.rows = np.ones(problem.size, dtype=bool), root[:-1]
            self.reduced = root[fixed:, fixed:].T @ root[fixed:, fixed:]
            error, resolution = root[-1, -1] ** 2, 1e-26
        else:
            penalised = self.gram + np.diag(self.penalties)
            floors = GRAM_RESOLUTION * problem.gram.diagonal()[: fixed if self.is_wide else -1]
            self.kept, self.rows = ordered_cholesky(penalised, floors)
            explained = self.rows[: self.kept[:fixed].sum(), fixed:]
            self.reduced = penalised[fixed:, fixed:] - explained.T @ explained
            error, resolution = penalised[-1, -1] - self.rows[:, -1] @ self.rows[:, -1], 1e-14
        # The floor keeps a perfect fit from dividing by zero.
        self.error = max(float(error), resolution * float(problem.gram[-1, -1]), 1e-290)
        self.columns = np.flatnonzero(self.kept)
        self.fixed_rank = int(self.kept[:fixed].sum())
        self.inverse_root = invert_upper(self.rows[:, self.columns])
        smoothed = self.penalties[self.columns] * (self.inverse_root**2).sum(axis=1)
        self.column_edf = 1 - smoothed
        self.df = max(self.count - float(self.column_edf.sum()), 0.1)

    def _smoothing_penalties(self) -> Floats:
        problem, roughness = self.problem, self.problem.coordinates.roughness
        if not problem.smooths:
            return np.zeros(len(self.gram))
        supported = self.count >= problem.unpenalised + _FEWEST_DF_FOR_SMOOTHING
        free = np.flatnonzero(roughness[: problem.size if supported else problem.fixed] == 0)
        return reml_penalties(self.gram, self.count, free, problem.smooths, roughness)

    def least_squares(self, terms: Bools | None = None) -> LeastSquares:
        """Refit with the candidates of a mask over terms, by default with all."""
        usable = self.kept[self.problem.fixed :]
        chosen = usable if terms is None else usable & terms[self.problem.candidate_terms]
        columns = np.append(self.problem.fixed + np.flatnonzero(chosen), self.problem.size)
        root, extra_error = self.rows[self.fixed_rank :, columns], 0.0
        if len(root) >= len(columns):
            root = upper_triangle(root)
            root, extra_error = root[:-1], float(root[-1, -1] ** 2)
        slopes = np.zeros(len(usable))
        slopes[chosen] = solve_upper(root[:, :-1], root[:, -1])
        return LeastSquares(slopes, extra_error, usable & ~chosen)

    def complete(self, slopes: Floats) -> Floats:
        """All working coefficients, for slopes that are a vector or a matrix of columns."""
        fixed, rows = self.problem.fixed, self.rows[: self.fixed_rank]
        columns = self.columns[: self.fixed_rank]
        coefficients = np.zeros((self.problem.size, *slopes.shape[1:]))
        coefficients[fixed:] = slopes
        left = (rows[:, -1] - (rows[:, fixed:-1] @ slopes).T).T
        coefficients[columns] = solve_upper(rows[:, columns], left)
        return coefficients

    def settle(self, coefficients: Floats) -> Floats:
        """Give a level that these rows lack the average effect, whichever level is the baseline.

        Moves only along directions that these rows cannot see, so their fit is unchanged.
        """
        unseen = np.flatnonzero(~self.kept)
        if not len(unseen):
            return coefficients
        problem = self.problem
        blind = np.zeros((problem.size, len(unseen)))
        blind[self.columns] = -self.inverse_root @ self.rows[:, unseen]
        blind[unseen, range(len(unseen))] = 1.0
        spread = problem.gram[:-1, :-1] * (problem.families[:, None] == problem.families)
        spread[: problem.design.has_intercept] = 0.0
        pull = blind.T @ spread
        return coefficients - blind @ np.linalg.lstsq(pull @ blind, pull @ coefficients)[0]
