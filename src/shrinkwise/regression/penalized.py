"""Lasso and ridge on the candidate columns, solved exactly along a grid of penalties.

The lasso minimises RSS / 2n + λ Σ sd_j |b_j|, and ridge RSS / 2n + λ Σ (sd_j b_j)² / 2.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.jit import kernel
from shrinkwise.core.triangles import GRAM_RESOLUTION
from shrinkwise.regression.training import Training

GRID_POINTS = 100


@dataclass(frozen=True)
class Path:
    """Solutions along a grid of penalties."""

    coefficients: Floats  # (working columns, penalties)
    nonzero: Bools  # (penalised columns, penalties)


class Standardised:
    """The penalised columns at unit variance, less what the fixed columns explain."""

    def __init__(self, training: Training) -> None:
        self.training = training
        problem, gram, reduced = training.problem, training.gram, training.reduced
        self.expansion = problem.shrunk_columns[0]
        # With an intercept the first entry is the total weight. Without, scale it from all rows.
        has_intercept = problem.design.has_intercept
        weight = problem.design_gram[0, 0] * training.count / problem.count
        weight = gram[0, 0] if has_intercept else weight
        if self.expansion is None:
            own = slice(problem.fixed, -1)
            squares, sums = gram.diagonal()[own], gram[0, own]
            overall, inner, target = (
                problem.gram.diagonal()[own],
                reduced[:-1, :-1],
                reduced[:-1, -1],
            )
        else:
            whole, own_part = self.expansion, self.expansion[problem.fixed :]
            squares, sums = ((gram[:-1, :-1] @ whole) * whole).sum(axis=0), gram[0, :-1] @ whole
            overall = problem.gram.diagonal()[:-1] @ whole**2
            inner, target = own_part.T @ reduced[:-1, :-1] @ own_part, reduced[-1, :-1] @ own_part
        variances = (squares - has_intercept * sums**2 / weight) / weight
        usable = (inner.diagonal() > GRAM_RESOLUTION * overall) & (variances > 0)
        self.per_sd = usable / np.sqrt(np.where(usable, variances, 1.0))
        self.inner = np.ascontiguousarray(inner * self.per_sd * (self.per_sd[:, None] / weight))
        self.target = target * self.per_sd / weight
        self.noise = np.sqrt(training.error / max(training.df, 1) / weight)
        self.spread = np.sqrt(max(reduced[-1, -1], 0) / weight)

    def grid(self, estimator: str) -> Floats:
        """Falling penalties, from one that leaves nothing to one that barely shrinks."""
        top = float(abs(self.target).max(initial=0))
        if estimator == "lasso":
            top = top or 1.0
            low = 1e-3 if self.training.is_wide else np.clip(0.01 * self.noise / top, 1e-12, 1e-3)
            return top * np.geomspace(1, low, GRID_POINTS)
        precision = (self.noise / self.spread) ** 2 if self.spread else 1.0
        low = 1e-3 if self.training.is_wide else max(0.01 * precision, 1e-12)
        return np.geomspace(1e3 * max(len(self.target) / self.training.count, 1), low, GRID_POINTS)

    def path(self, estimator: str, grid: Floats) -> Path:
        """The solution at each of the falling penalties."""
        if not len(self.target):
            scaled: Floats = np.zeros((0, len(grid)))
        else:
            scaled = self._lasso(grid) if estimator == "lasso" else self._ridge(grid)
        slopes = scaled * self.per_sd[:, None]
        if self.expansion is not None:
            slopes = self.expansion[self.training.problem.fixed :] @ slopes
        return Path(self.training.complete(slopes), scaled != 0)

    def _lasso(self, grid: Floats) -> Floats:
        width = len(self.target)
        most = min(width, self.training.count)
        path, places = np.zeros((len(grid), width)), np.zeros((2, width), dtype=np.int64)
        vectors = np.zeros((6, width))
        vectors[0] = self.target
        if not _follow_lasso(
            self.inner, np.array(grid), vectors, places, np.empty((most, most)), path
        ):
            raise ShrinkwiseError(
                "The lasso's path did not end, as can happen when columns are all but copies of "
                "each other. Remove the copies, or use estimator='ridge'."
            )
        return path.T

    def _ridge(self, grid: Floats) -> Floats:
        if self.training.count < len(self.target):  # decompose the smaller, rows by rows, matrix
            root, pivots, rank, _ = lapack.dpstrf(self.inner, tol=1e-12)
            root = np.triu(root)[:rank, np.argsort(pivots)]
            values, vectors = np.linalg.eigh(root @ root.T)
            vectors = root.T @ vectors / np.sqrt(np.maximum(values, 1e-300))
        else:
            values, vectors = np.linalg.eigh(self.inner)
        seen = values > 1e-13 * values.max(initial=0)
        values, vectors = values[seen], vectors[:, seen]
        return vectors @ ((self.target @ vectors)[:, None] / (values[:, None] + grid))


@kernel
def _follow_lasso(
    gram: Floats, grid: Floats, vectors: Floats, places: Ints, inverse: Floats, path: Floats
) -> bool:
    """Follow the piecewise linear solution as λ falls, and say whether the grid's end was reached.

    Active columns have a correlation of ±λ with the residual. Each step runs to the next λ at
    which one enters or leaves, and updates `inverse`, the inverse of their Gram matrix.
    `vectors[0]` starts as the correlations with the response; all else is room to work in.
    """
    correlation, drift, scratch = vectors[0], vectors[1], vectors[2]
    sign, slope, direction = vectors[3], vectors[4], vectors[5]  # of the active columns
    active, status = places[0], places[1]  # status: 0 may enter, 1 active, 2 a sum of active ones
    width, count, level, point = len(correlation), 0, 0.0, 0
    for column in range(width):
        level = max(level, abs(correlation[column]))
    for _ in range(100 * width + 100):
        for column in range(width):
            drift[column] = 0.0
        for i in range(count):
            total = 0.0
            for j in range(count):
                total += inverse[i, j] * sign[j]
            direction[i], row = total, active[i]
            for column in range(width):
                drift[column] += total * gram[row, column]

        step, entering, leaving, side = level, -1, -1, 0.0
        for column in range(width):
            if status[column] == 0:
                for way in (1.0, -1.0):
                    closing, gap = 1.0 - way * drift[column], level - way * correlation[column]
                    if closing > 1e-9 and gap < step * closing:
                        step, entering, side = max(gap / closing, 0.0), column, way
        for i in range(count):
            if direction[i] * sign[i] < -1e-12 and abs(slope[i]) < step * abs(direction[i]):
                step, entering, leaving = abs(slope[i] / direction[i]), -1, i

        while grid[point] >= level - step:
            for i in range(count):
                path[point, active[i]] = slope[i] + (level - grid[point]) * direction[i]
            point += 1
            if point == len(grid):
                return True
        level -= step
        for i in range(count):
            slope[i] += step * direction[i]
        for column in range(width):
            correlation[column] -= step * drift[column]

        if leaving >= 0:
            for i in range(count):
                scratch[i] = inverse[leaving, i]
            pivot = -scratch[leaving]
        else:
            for i in range(count):
                drift[i] = gram[entering, active[i]]
            pivot = gram[entering, entering]
            for i in range(count):
                total = 0.0
                for j in range(count):
                    total += inverse[i, j] * drift[j]
                scratch[i] = total
                pivot -= total * drift[i]
            if count == len(inverse) or pivot <= 1e-10 * gram[entering, entering]:
                status[entering] = 2
                continue
        for i in range(count):
            factor = scratch[i] / pivot
            for j in range(count):
                inverse[i, j] += factor * scratch[j]
        if leaving >= 0:
            count -= 1
            for column in range(width):
                status[column] &= 1
            status[active[leaving]] = 0
            active[leaving], sign[leaving], slope[leaving] = (
                active[count],
                sign[count],
                slope[count],
            )
            for i in range(count + 1):
                inverse[leaving, i] = inverse[count, i]
            for i in range(count):
                inverse[i, leaving] = inverse[i, count]
        else:
            for i in range(count):
                inverse[i, count] = inverse[count, i] = -scratch[i] / pivot
            inverse[count, count] = 1.0 / pivot
            active[count], sign[count], slope[count], status[entering] = entering, side, 0.0, 1
            count += 1
    return False
