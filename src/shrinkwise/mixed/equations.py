"""Henderson's equations for y = Xβ + Zu + noise, at given variances.

A row of weight w has the noise variance `scale` / w. Every other variance is held as its ratio to
`scale`, and so is every covariance here.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkwise.core.arrays import Floats
from shrinkwise.core.triangles import GRAM_RESOLUTION, invert_upper, ordered_cholesky
from shrinkwise.mixed.elimination import Elimination, LevelSolver
from shrinkwise.mixed.sums import LevelSums


class Effects(NamedTuple):
    """A value, or a row of values, for each level and each column of X."""

    levels: Floats
    coef: Floats


class Combinations(NamedTuple):
    """Linear combinations of the effects, one in each row."""

    levels: sparse.csr_array
    columns: Floats

    def of(self, effects: Effects) -> Floats:
        """Their values."""
        return self.levels @ effects.levels + self.columns @ effects.coef


@dataclass(frozen=True)
class Assumptions:
    """All that a model says beyond its factors and columns."""

    names: tuple[str, ...]  # of the factors
    knows_scale: bool  # whether the weights are exact precisions, so that `scale` is 1
    is_restricted: bool = True  # REML, or else ML
    ridge: Floats | float = 0.0  # each coefficient's prior precision
    excess: Floats | float = 0.0  # what each level's variance has beyond that of its factor
    held_factors: int = 0  # so many, from the first, keep the variances that a search starts with


@dataclass(frozen=True, eq=False)
class MixedEquations:
    """The response is the last column of the sums."""

    sums: LevelSums
    assumptions: Assumptions
    # The slope in the effects of a further term of the deviance, which Laplace's method adds.
    tilt: Effects | None = None

    @cached_property
    def elimination(self) -> Elimination:
        """The order in which factors are solved."""
        return Elimination.of(self.sums)

    @cached_property
    def ridge(self) -> Floats:
        """Each coefficient's prior precision."""
        return np.broadcast_to(self.assumptions.ridge, len(self.sums.gram) - 1)

    @cached_property
    def kept(self) -> np.ndarray:
        """The columns that those before them do not explain. The others get a coefficient of 0."""
        gram = self.sums.gram[:-1, :-1] + np.diag(self.ridge)
        return np.flatnonzero(ordered_cholesky(gram, GRAM_RESOLUTION * gram.diagonal())[0])

    @property
    def freedom(self) -> int:
        """The rows, less any coefficients that the likelihood is restricted for."""
        free = int(np.count_nonzero(self.ridge[self.kept] == 0))
        return self.sums.rows - free if self.assumptions.is_restricted else self.sums.rows

    def solved(self, ratios: Floats) -> Solution:
        """The effects and their errors, given each factor's variance."""
        sums, kept = self.sums, self.kept
        precision = 1 / (np.repeat(ratios, sums.sizes) + self.assumptions.excess)
        solver = self.elimination.solver(precision)
        fitted = solver.solve(sums.by_level)
        gram = sums.gram - sums.by_level.T @ fitted
        if not solver.is_exact:  # this leaves only the square of the solver's error
            gram -= fitted.T @ (sums.by_level - sums.between @ fitted - precision[:, None] * fitted)
        loadings, right = fitted[:, :-1], gram[:-1, -1]
        if self.tilt:
            right = right - (self.tilt.coef - self.tilt.levels @ loadings) / 2
        information = (gram[:-1, :-1] + np.diag(self.ridge))[np.ix_(kept, kept)]
        informed, root = ordered_cholesky(information, np.zeros(len(kept)))
        coef_root = np.zeros((len(right), len(root)))
        coef_root[kept[informed]] = invert_upper(root[:, informed])
        coef = coef_root @ (right @ coef_root)
        squares = float(gram[-1, -1] - coef @ right)
        scale = 1.0 if self.assumptions.knows_scale else squares / self.freedom
        effects = Effects(fitted[:, -1] - loadings @ coef, coef)
        return Solution(self, ratios, precision, solver, loadings, coef_root, effects, scale)


@dataclass(frozen=True, eq=False)
class Solution:
    """The normal posterior of all effects."""

    equations: MixedEquations
    ratios: Floats  # each factor's variance
    precision: Floats  # each level's, beforehand
    solver: LevelSolver
    loadings: Floats  # (levels, columns): the effects that each column would be given
    coef_root: Floats  # times its transpose, the covariance of the coefficients
    effects: Effects
    scale: float

    @property
    def sums(self) -> LevelSums:
        """What it was solved from."""
        return self.equations.sums

    @cached_property
    def variances(self) -> Floats:
        """Each level's, with the coefficients' errors."""
        shared = self.loadings @ self.coef_root
        return self.solver.variances + np.einsum("ij,ij->i", shared, shared)

    def inverse_times(self, right: Effects) -> Effects:
        """The covariance of all effects times some columns."""
        coef = self.coef_root @ (self.coef_root.T @ (right.coef - self.loadings.T @ right.levels))
        return Effects(self.solver.solve(right.levels) - self.loadings @ coef, coef)

    def covariances(self, left: Combinations, right: Combinations | None = None) -> Floats:
        """Row by row, between two sets of combinations; or one set's variances."""
        first = self._through_coefficients(left)
        second = first if right is None else self._through_coefficients(right)
        own = self.solver.covariances(left.levels, None if right is None else right.levels)
        return own + np.einsum("ij,ij->i", first, second)

    def draws(self, count: int, rng: np.random.Generator) -> Effects:
        """Errors of all effects, with a column for each draw."""
        coef = self.coef_root @ rng.standard_normal((self.coef_root.shape[1], count))
        return Effects(self.solver.draws(count, rng) - self.loadings @ coef, coef)

    def _through_coefficients(self, combinations: Combinations) -> Floats:
        return (combinations.columns - combinations.levels @ self.loadings) @ self.coef_root
