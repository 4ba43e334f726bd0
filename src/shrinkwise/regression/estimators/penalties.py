"""Lasso and ridge on the candidate columns, solved exactly along a grid of penalties.

The lasso minimises RSS / 2n + λ Σ sd_j |b_j|, and ridge RSS / 2n + λ Σ (sd_j b_j)² / 2.
Other losses have their deviance in place of RSS.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.grams import squared_lengths
from shrinkwise.core.shifted import solve_shifted
from shrinkwise.core.triangles import GRAM_RESOLUTION
from shrinkwise.regression.estimators.lasso import lasso_path
from shrinkwise.regression.estimators.least_squares import LeastSquares

GRID_POINTS = 100  # as in glmnet
# A grid ends where it barely shrinks even the least certain direction: the lasso by this many
# of its standard errors, and ridge by this share of what the signal and the noise call for.
_NEGLIGIBLE_SHARE = 0.05
_SMALLEST_END = 1e-12  # for a perfect fit, which has no noise
_DEFAULT_END = 1e-3  # when there are too few rows to measure the noise; the lasso's is never higher
_RIDGE_START = 1e3  # times the largest eigenvalue of uncorrelated columns: it leaves a thousandth
# Pivots and eigenvalues of a correlation matrix that are no more than rounding error.
_PIVOT_RESOLUTION, _EIGENVALUE_RESOLUTION = 1e-12, 1e-13
# Ridge needs no eigenvectors, which are slow from so many columns on, if no λ is near rounding.
_TRIDIAGONAL_COLUMNS, _TRIDIAGONAL_PENALTY = 150, 1e-8


@dataclass(frozen=True)
class PathSolutions:
    """Solutions along a grid of penalties."""

    coefficients: Floats  # (working columns, penalties)
    nonzero: Bools  # (penalised columns, penalties)

    @classmethod
    def joined(cls, parts: Sequence[PathSolutions]) -> PathSolutions:
        """Those of several grids, end to end."""
        coefficients = np.hstack([part.coefficients for part in parts])
        return cls(coefficients, np.hstack([part.nonzero for part in parts]))

    def at(self, points: slice | Ints) -> PathSolutions:
        """Those at some places on the grid."""
        return PathSolutions(self.coefficients[:, points], self.nonzero[:, points])


class Standardised:
    """The penalised columns at unit variance, less what the fixed columns explain.

    `target` is their products with the response, per unit weight. `curvature` is a typical row's
    working weight over its own.
    """

    def __init__(self, solver: LeastSquares) -> None:
        self.solver, working, shrunk = solver, solver.working, solver.working.shrunk_columns
        gram = solver.expansion.design_gram if solver.expansion else solver.gram
        overall = working.gram.diagonal()[:-1]
        overall_squares = np.append(overall[shrunk.plain], overall @ shrunk.levels**2)
        self.squares = np.append(
            gram.diagonal()[shrunk.plain], squared_lengths(gram, shrunk.levels)
        )
        self.weight = working.weight_of(gram, solver.count)
        variances = self.squares / self.weight
        if working.design.has_intercept:
            variances -= (shrunk.of(gram[0, :-1]) / self.weight) ** 2
        own_squares, products, response_squares = self._less_fixed()
        usable = (own_squares > GRAM_RESOLUTION * overall_squares) & (variances > 0)
        self.per_sd = np.zeros(len(usable))
        self.per_sd[usable] = 1 / np.sqrt(variances[usable])
        self.curvature = solver.expansion.curvature if solver.expansion else 1.0
        self.target = products * self.per_sd / self.weight
        self.noise_sd = np.sqrt(solver.error / max(solver.df, 1) / self.weight)
        self.response_sd = np.sqrt(max(response_squares, 0) / self.weight)

    def _less_fixed(self) -> tuple[Floats, Floats, float]:
        """The columns' squares, their products with the response, and its own square."""
        working, reduced = self.solver.working, self.solver.reduced
        shrunk, fixed = working.shrunk_columns, working.fixed
        self._unscaled = shrunk.gram(reduced[:-1, :-1], fixed)
        return self._unscaled.diagonal(), shrunk.of(reduced[-1, :-1], fixed), reduced[-1, -1]

    @cached_property
    def inner(self) -> Floats:
        """Their Gram matrix, per unit weight."""
        inner = np.multiply(self._unscaled, self.per_sd, order="C")
        inner *= self.per_sd[:, None] / self.weight
        return inner

    @cached_property
    def inflation(self) -> float:
        """How far collinearity raises the variance of the least certain direction."""
        values = np.linalg.eigvalsh(self.inner)
        seen = values[values > _PIVOT_RESOLUTION * values.max(initial=0)]
        return 1 / seen.min(initial=self.curvature)

    def solve(self, penalty: Penalty, grid: Floats) -> PathSolutions:
        """The solution at each of the falling penalties."""
        scaled = penalty.solve(self, grid) if len(self.target) else np.zeros((0, len(grid)))
        return self.completed(scaled)

    def completed(self, scaled: Floats) -> PathSolutions:
        """The solutions in which the columns have these standardised slopes."""
        working = self.solver.working
        slopes = working.shrunk_columns.in_working(scaled * self.per_sd[:, None])[working.fixed :]
        return PathSolutions(self.solver.complete(slopes), scaled != 0)


@dataclass(frozen=True)
class Penalty:
    """A penalty on the standardised coefficients."""

    name: str
    # From a λ that leaves nothing to one that leaves all, given the columns at those two models.
    grid: Callable[[Standardised, Standardised], Floats]
    solve: Callable[[Standardised, Floats], Floats]  # (columns, penalties)


def _lasso_grid(minimal: Standardised, columns: Standardised) -> Floats:
    start, end = float(abs(minimal.target).max(initial=0)) or 1.0, _DEFAULT_END
    if not columns.solver.is_wide:
        negligible = (
            _NEGLIGIBLE_SHARE * columns.noise_sd / np.sqrt(columns.solver.count * columns.inflation)
        )
        end = np.clip(negligible / start, _SMALLEST_END, _DEFAULT_END)
    return start * np.geomspace(1, end, GRID_POINTS)


def _solve_lasso(columns: Standardised, grid: Floats) -> Floats:
    return lasso_path(columns.inner, columns.target, grid, most_active=columns.solver.count)


def _ridge_grid(minimal: Standardised, columns: Standardised) -> Floats:
    start, end = _RIDGE_START * max(len(columns.target) / columns.solver.count, 1), _DEFAULT_END
    start, end = minimal.curvature * start, minimal.curvature * end
    if not columns.solver.is_wide:
        noise_share = (columns.noise_sd / columns.response_sd) ** 2 if columns.response_sd else 1.0
        columns_per_row = min(np.count_nonzero(columns.per_sd) / columns.solver.count, 1)
        usual = noise_share * columns_per_row / columns.inflation
        end = max(_NEGLIGIBLE_SHARE * usual, _SMALLEST_END * minimal.curvature)
    return np.geomspace(start, end, GRID_POINTS)


def _solve_ridge(columns: Standardised, grid: Floats) -> Floats:
    if columns.solver.count < len(columns.target):
        root, pivots, rank, _ = lapack.dpstrf(columns.inner, tol=_PIVOT_RESOLUTION)
        return ridge_of_rows(np.triu(root)[:rank, np.argsort(pivots)], columns.target, grid)
    if len(columns.target) >= _TRIDIAGONAL_COLUMNS and grid.min() > _TRIDIAGONAL_PENALTY:
        return solve_shifted(columns.inner, columns.target, grid)
    values, vectors = _seen_spectrum(columns.inner)
    return vectors @ ((columns.target @ vectors)[:, None] / (values[:, None] + grid))


def ridge_of_rows(rows: Floats, target: Floats, grid: Floats) -> Floats:
    """Ridge for the Gram matrix rows.T @ rows, by decomposing the smaller rows @ rows.T."""
    values, vectors = _seen_spectrum(rows @ rows.T)
    shares = (rows @ target) @ vectors / values
    return rows.T @ (vectors @ (shares[:, None] / (values[:, None] + grid)))


def _seen_spectrum(gram: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(gram)
    seen = values > _EIGENVALUE_RESOLUTION * values.max(initial=0)
    return values[seen], vectors[:, seen]


LASSO = Penalty("lasso", _lasso_grid, _solve_lasso)
RIDGE = Penalty("ridge", _ridge_grid, _solve_ridge)
PENALTIES = {penalty.name: penalty for penalty in (LASSO, RIDGE)}
