"""The minimum of a loss on one set of rows: all of them, or those outside some folds."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.triangles import (
    GRAM_RESOLUTION,
    invert_upper,
    ordered_cholesky,
    solve_upper,
    upper_triangle,
)
from shrinkwise.regression.estimators.smoothing.reml import Smoothing, reml_smoothing
from shrinkwise.regression.estimators.smoothing.spectrum import GRAM_ERROR_RESOLUTION
from shrinkwise.regression.loss import Expansion, Quadratic
from shrinkwise.regression.sums.working import WorkingDesign

# Floors on an error and on its degrees of freedom, so that a perfect fit does not divide by 0.
LEAST_ERROR, _LEAST_DF = 1e-290, 0.1
_QR_ERROR_RESOLUTION = 1e-26  # as a share of the total: QR keeps twice a Gram matrix's digits
# With a smaller share of the rows left as degrees of freedom, the full model's variance says
# little about a shrunk fit's.
_LEAST_DF_SHARE = 0.25


class LeastSquares:
    """A quadratic and the splines' penalties, factorised once for every estimator.

    Estimators choose `slopes` for the candidate columns, and `complete` refits the fixed ones.
    Penalties that are not given are searched for, from those of a solver that is `near`.

    Attributes
    ----------
    kept, columns
        The working columns that these rows tell apart, as a mask and as places.
    root : (rank, size + 1)
        Their rows of the upper Cholesky factor, across all columns and the response.
    error, df
        The full model's penalised sum of squares, and its residual degrees of freedom. For
        an expansion, the error is that of rows whose variance is its dispersion.
    endless_step
        If the loss had no minimum without a prior, the direction in which it kept falling.
    """

    endless_step: Floats | None = None

    def __init__(
        self,
        working: WorkingDesign,
        quadratic: Quadratic,
        penalties: Floats | None = None,
        near: LeastSquares | None = None,
    ) -> None:
        self.working, self.gram, self.count = working, quadratic.gram, quadratic.count
        self.has_all_rows = self.count == working.count
        self.expansion = quadratic if isinstance(quadratic, Expansion) else None
        self.is_wide = self.count <= working.unpenalised
        if self.expansion:  # a family gives the variance, so no row need be spared for it
            self.is_wide = self.count < working.unpenalised
        if penalties is None:
            start = near.smoothing.logs if near else None
            self.smoothing: Smoothing = reml_smoothing(working, self.gram, self.count, start)
        else:
            self.smoothing = Smoothing(penalties)
        self.penalties = self.smoothing.penalties
        if quadratic.triangle is not None and not self.is_wide:
            error, resolution = self._factorise_triangle(quadratic.triangle), _QR_ERROR_RESOLUTION
        else:
            error, resolution = self._factorise_gram(), GRAM_ERROR_RESOLUTION
        self.error = max(error, resolution * float(working.gram[-1, -1]), LEAST_ERROR)
        self.columns = np.flatnonzero(self.kept)
        self.fixed_rank = np.count_nonzero(self.kept[: working.fixed])
        self.column_edf = np.ones(len(self.columns))
        if self.penalties.any():
            self.column_edf -= self.penalties[self.columns] * (self.inverse_root**2).sum(axis=1)
        self.df = max(self.count - float(self.column_edf.sum()), _LEAST_DF)
        if self.expansion:
            self.error = self.expansion.dispersion * self.df

    def _factorise_triangle(self, triangle: Floats) -> float:
        fixed = self.working.fixed
        root = upper_triangle(np.vstack([triangle, np.diag(np.sqrt(self.penalties))]))
        self.kept, self.root = np.ones(self.working.size, dtype=bool), root[:-1]
        self.reduced = root[fixed:, fixed:].T @ root[fixed:, fixed:]
        return float(root[-1, -1] ** 2)

    def _factorise_gram(self) -> float:
        solvable = self.working.fixed if self.is_wide else self.working.size
        floors = GRAM_RESOLUTION * self.working.gram.diagonal()[:solvable]
        self.kept, self.root = ordered_cholesky(self._penalised_rows(solvable), floors)
        return float(self.gram[-1, -1] - self.root[:, -1] @ self.root[:, -1])

    def _penalised_rows(self, count: int) -> Floats:
        rows = self.gram[:count]
        return rows + np.diag(self.penalties)[:count] if self.penalties.any() else rows

    @cached_property
    def reduced(self) -> Floats:
        """The Gram matrix of candidates and response, less what the fixed columns explain."""
        fixed = self.working.fixed
        explained = self.root[: self.fixed_rank, fixed:]
        products = np.dot(explained.T.copy(), explained)  # a copy, or NumPy would mirror it slowly
        return np.subtract(self._penalised_rows(len(self.gram))[fixed:, fixed:], products, products)

    @cached_property
    def inverse_root(self) -> Floats:
        """That of the columns that are kept."""
        return invert_upper(
            self.root[:, :-1] if self._has_every_column else self.root[:, self.columns]
        )

    @property
    def _has_every_column(self) -> bool:
        return len(self.columns) == self.working.size

    @property
    def noise_df(self) -> float:
        """The degrees of freedom of error / df, which are infinite if a family gives it."""
        return math.inf if self.expansion and self.expansion.dispersion == 1 else self.df

    def penalised_deviance(self, coefficients: Floats) -> float:
        """That which the expansion foretells, with the splines' penalties."""
        assert self.expansion is not None
        return self.expansion.deviance_at(coefficients) + self.penalties[:-1] @ coefficients**2

    def term_edf(self, term: int) -> float:
        """The effective degrees of freedom of one term."""
        return float(self.column_edf[self.working.coordinates.terms[self.columns] == term].sum())

    @property
    def has_enough_df(self) -> bool:
        """Whether the full model's variance can judge a shrunk fit."""
        return self.df >= _LEAST_DF_SHARE * self.count

    @property
    def usable(self) -> Bools:
        """The candidate columns that these rows tell apart."""
        return self.kept[self.working.fixed :]

    @cached_property
    def full(self) -> Floats:
        """The full model's working coefficients."""
        return self.refit(self.usable)[0]

    @property
    def minimal(self) -> Floats:
        """The working coefficients of the model that has only the fixed columns."""
        return self.average_unseen(self.complete(np.zeros(len(self.working.candidate_terms))))

    def refit(self, chosen: Bools) -> tuple[Floats, float]:
        """The coefficients with only some usable candidates, and what that adds to the error."""
        columns = np.append(self.working.fixed + np.flatnonzero(chosen), self.working.size)
        root, extra_error = self.root[self.fixed_rank :].take(columns, axis=1), 0.0
        if len(root) >= len(columns):
            root = upper_triangle(root)
            root, extra_error = root[:-1], float(root[-1, -1] ** 2)
        slopes = np.zeros(len(chosen))
        slopes[chosen] = solve_upper(root[:, :-1], root[:, -1])
        return self.average_unseen(self.complete(slopes)), extra_error

    def complete(self, slopes: Floats) -> Floats:
        """All working coefficients, for slopes that are a vector or a matrix of columns."""
        fixed, root = self.working.fixed, self.root[: self.fixed_rank]
        columns = self.columns[: self.fixed_rank]
        coefficients = np.zeros((self.working.size, *slopes.shape[1:]))
        coefficients[fixed:] = slopes
        unexplained = (root[:, -1] - (root[:, fixed:-1] @ slopes).T).T
        coefficients[columns] = solve_upper(root[:, columns], unexplained)
        return coefficients

    def null_space(self) -> Floats:
        """(size, size - rank): the directions in which coefficients do not change this fit."""
        unseen = np.flatnonzero(~self.kept)
        directions = np.zeros((self.working.size, len(unseen)))
        directions[self.columns] = -self.inverse_root @ self.root[:, unseen]
        directions[unseen, range(len(unseen))] = 1.0
        return directions

    def average_unseen(self, coefficients: Floats) -> Floats:
        """Give a level that these rows lack the average effect, whichever level is the baseline.

        It moves within the null space to where the effects vary least over all rows.
        """
        if len(self.columns) == len(self.kept):
            return coefficients
        working, null = self.working, self.null_space()
        related = working.families[:, None] == working.families
        spread = np.where(related, working.gram[:-1, :-1], 0.0)
        if working.design.has_intercept:
            spread[0] = 0.0
        curvature, gradient = null.T @ spread @ null, null.T @ (spread @ coefficients)
        return coefficients - null @ np.linalg.lstsq(curvature, gradient)[0]
