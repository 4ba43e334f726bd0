"""A sub-model, as a linear restriction Rβ = r on the working coefficients."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.sums.working import WorkingDesign

# On standardised columns, an equation with less of its length its own repeats the others.
_EQUATION_RESOLUTION = 1e-8


class RestrictedFit(NamedTuple):
    """The minimum of a quadratic under a restriction."""

    coefficients: Floats
    extra_error: float  # beyond the full model's
    restrictions: int  # the independent equations that these rows can test


class Restriction(Protocol):
    """What the estimators, the tests and the theory need of a sub-model."""

    @property
    def terms(self) -> frozenset[int]:
        """The terms that the sub-model has."""

    def fit(self, solver: LeastSquares) -> RestrictedFit:
        """The sub-model on the solver's rows."""

    def equations(self, solver: LeastSquares) -> tuple[Floats, Floats]:
        """R and r, as independent equations that the solver's rows can test."""

    def involved(self) -> Bools:
        """Which working columns the equations involve."""

    def restricted_last(self, values: Floats, columns: Ints) -> Floats:
        """Rotate the last axis, which runs over `columns`, to put the free directions first.

        `columns` must hold every working column that the restriction involves.
        """


@dataclass(frozen=True)
class DroppedTerms:
    """The restriction that some terms' coefficients are 0, which needs no matrix to solve."""

    working: WorkingDesign
    terms: frozenset[int]

    @classmethod
    def all_but(cls, working: WorkingDesign, terms: Iterable[int]) -> DroppedTerms:
        """Drop all but these terms, their margins and the terms that every model has."""
        return cls(working, working.fixed_terms | working.design.with_margins(terms))

    def fit(self, solver: LeastSquares) -> RestrictedFit:
        """Least squares on the columns that stay."""
        stays = self._stays(self.working.candidate_terms)
        coefficients, extra_error = solver.refit(solver.usable & stays)
        return RestrictedFit(
            coefficients, extra_error, int(np.count_nonzero(solver.usable & ~stays))
        )

    def equations(self, solver: LeastSquares) -> tuple[Floats, Floats]:
        """A row of the identity for each column that goes."""
        goes = solver.usable & ~self._stays(self.working.candidate_terms)
        columns = self.working.fixed + np.flatnonzero(goes)
        return np.eye(self.working.size)[columns], np.zeros(len(columns))

    def involved(self) -> Bools:
        """The columns that go."""
        return np.append(
            np.zeros(self.working.fixed, bool), ~self._stays(self.working.candidate_terms)
        )

    def restricted_last(self, values: Floats, columns: Ints) -> Floats:
        """Put the columns that go after those that stay."""
        stays = self._stays(self.working.coordinates.terms[columns])
        return values[..., np.concatenate([np.flatnonzero(stays), np.flatnonzero(~stays)])]

    def _stays(self, terms: Ints) -> Bools:
        stays = np.zeros(len(self.working.design.terms), dtype=bool)
        stays[list(self.terms)] = True
        return stays[terms]


@dataclass(frozen=True)
class LinearRestriction:
    """Any Rβ = r. The rows of R are orthonormal once the columns are standardised."""

    working: WorkingDesign
    matrix: Floats  # (equations, size)
    values: Floats

    @classmethod
    def of(cls, working: WorkingDesign, matrix: Floats, values: Floats) -> LinearRestriction:
        """From equations in the intercept and the design's coefficients, which may repeat."""
        at_zero = working.in_design(np.zeros(working.size))
        scales = _column_scales(working)
        standardised, values = matrix @ working.design_map() / scales, values - matrix @ at_zero
        lengths = np.linalg.norm(standardised, axis=1)
        lengths[lengths == 0] = 1.0
        standardised, values = standardised / lengths[:, None], values / lengths

        left, singular, right = np.linalg.svd(standardised, full_matrices=False)
        independent = singular > _EQUATION_RESOLUTION
        left, singular, right = left[:, independent], singular[independent], right[independent]
        unmet = values - left @ (left.T @ values)
        if np.linalg.norm(unmet) > _EQUATION_RESOLUTION * np.linalg.norm(values):
            raise ShrinkwiseError("The restrictions contradict each other. Remove one.")
        return cls(working, right * scales, left.T @ values / singular)

    @property
    def terms(self) -> frozenset[int]:
        """All of them: their coefficients are tied, not dropped."""
        return frozenset(range(len(self.working.design.terms)))

    def fit(self, solver: LeastSquares) -> RestrictedFit:
        """The shortest step from the full model, in whitened coordinates, that meets it."""
        matrix, values = self.equations(solver)
        whitened = matrix[:, solver.columns] @ solver.inverse_root
        step = np.linalg.lstsq(whitened, values - matrix @ solver.full)[0]
        coefficients = solver.full.copy()
        coefficients[solver.columns] += solver.inverse_root @ step
        # The equations that these rows cannot test are met at no cost, within the null space.
        null, left, singular, right = self._on_null_space(solver)
        unmet = left[:, : len(singular)].T @ (self.values - self.matrix @ coefficients)
        coefficients += null @ right.T @ (unmet / singular)
        return RestrictedFit(coefficients, float(step @ step), len(values))

    def equations(self, solver: LeastSquares) -> tuple[Floats, Floats]:
        """The combinations of the equations that do not involve the solver's null space."""
        _, left, singular, _ = self._on_null_space(solver)
        testable = left[:, len(singular) :].T
        return testable @ self.matrix, testable @ self.values

    def involved(self) -> Bools:
        """The columns whose multipliers are more than rounding error."""
        return abs(self.matrix / _column_scales(self.working)).max(axis=0) > _EQUATION_RESOLUTION

    def restricted_last(self, values: Floats, columns: Ints) -> Floats:
        """Rotate to an orthonormal basis of the null space of R, and then of its rows."""
        rows_first = np.linalg.svd(self.matrix[:, columns])[2]
        return values @ rows_first[::-1].T

    def _on_null_space(self, solver: LeastSquares) -> tuple[Floats, Floats, Floats, Floats]:
        """The null space N, and the SVD of RN: all left vectors, and the others to its rank."""
        null = solver.null_space()
        null /= np.linalg.norm(null * _column_scales(self.working)[:, None], axis=0)
        left, singular, right = np.linalg.svd(self.matrix @ null)
        rank = np.count_nonzero(singular > _EQUATION_RESOLUTION)
        return null, left, singular[:rank], right[:rank]


def _column_scales(working: WorkingDesign) -> Floats:
    return np.sqrt(working.gram.diagonal() + working.coordinates.roughness)[:-1]
