"""The equations of the crossed factors, once the nested ones are eliminated.

A few thousand levels get a dense Cholesky factor. More get conjugate gradients, and their
covariances are simulated.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.triangles import mirrored
from shrinkwise.mixed.conjugate_gradients import conjugate_gradients, inverse_root_times
from shrinkwise.mixed.kernels import SparseRows, bilinear_forms, subtract_outer_products

MOST_DENSE_LEVELS = 2_500

# Simulations: as many as this many multiplications allow, within these limits.
_SIMULATION_WORK, _FEWEST_SIMULATIONS, _MOST_SIMULATIONS = 2**23, 8, 128
# If simulation must supply more than this share of the variances, it gets at least so many.
_MOST_SIMULATED_SHARE, _THOROUGH_SIMULATIONS = 0.1, 64
_SEED = 0  # the same numbers at every step, so that the search sees a smooth function


@dataclass(frozen=True, eq=False)
class CrossedEquations:
    """diagonal + among − Σ link' · link / pivot, over the nested stages."""

    diagonal: Floats
    among: sparse.csr_array
    links: list[tuple[sparse.csr_array, Floats]]

    def factorised(self) -> Crossed:
        """By the method that suits their size."""
        return _Dense.of(self) if len(self.diagonal) <= MOST_DENSE_LEVELS else _Iterative(self)

    def times(self, vectors: Floats) -> Floats:
        """Their product with (levels, columns), which never forms them."""
        product = self.diagonal[:, None] * vectors + self.among @ vectors
        for link, pivot in self.links:
            product -= link.T @ (link @ vectors / pivot[:, None])
        return product


class Crossed(ABC):
    """The inverse of the equations, in the ways that `LevelSolver` needs it."""

    is_exact: ClassVar[bool]

    @property
    @abstractmethod
    def variances(self) -> Floats: ...

    @property
    def log_determinant(self) -> float:
        """That of the equations, which is NaN unless they are factorised."""
        return np.nan

    @abstractmethod
    def solve(self, right: Floats) -> Floats: ...

    @abstractmethod
    def draws(self, count: int, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def covariances(self, left: sparse.csr_array, right: sparse.csr_array) -> Floats: ...


@dataclass(frozen=True, eq=False)
class _Dense(Crossed):
    is_exact = True

    root: Floats  # upper triangular, in Fortran's order

    @classmethod
    def of(cls, equations: CrossedEquations) -> _Dense:
        lower = equations.among.toarray()
        np.fill_diagonal(lower, equations.diagonal)
        for link, pivot in equations.links:
            link.sort_indices()
            subtract_outer_products(_parts(link), pivot, lower)
        root, failed = lapack.dpotrf(lower.T, overwrite_a=True)
        if failed:
            raise ShrinkwiseError(
                "The crossed factors explain the values to within rounding, so their effects "
                "cannot be told apart. Leave one of them out."
            )
        return cls(root)

    @cached_property
    def _inverse(self) -> Floats:
        return np.ascontiguousarray(mirrored(lapack.dpotri(self.root)[0]).T)

    @property
    def variances(self) -> Floats:
        return self._inverse.diagonal()

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.root.diagonal()).sum())

    def solve(self, right: Floats) -> Floats:
        return lapack.dpotrs(self.root, right)[0]

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        return lapack.dtrtrs(self.root, rng.standard_normal((len(self.root), count)))[0]

    def covariances(self, left: sparse.csr_array, right: sparse.csr_array) -> Floats:
        forms = np.empty(left.shape[0])
        bilinear_forms(_parts(left), self._inverse, _parts(right), forms)
        return forms


@dataclass(frozen=True, eq=False)
class _Iterative(Crossed):
    """The equations are scaled to a unit diagonal, which is their only preconditioning."""

    is_exact = False

    equations: CrossedEquations

    @cached_property
    def _scale(self) -> Floats:
        taken = sum(link.power(2).T @ (1 / pivot) for link, pivot in self.equations.links)
        return (self.equations.diagonal - taken)[:, None] ** -0.5

    def _times(self, vectors: Floats) -> Floats:
        return self._scale * self.equations.times(self._scale * vectors)

    def solve(self, right: Floats) -> Floats:
        return self._scale * conjugate_gradients(self._times, self._scale * right)

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        normals = rng.standard_normal((len(self._scale), count))
        return self._scale * inverse_root_times(self._times, normals)

    @cached_property
    def _simulated(self) -> tuple[Floats, Floats]:
        """Some draws, and each effect's variance as a multiple of what it has given the others.

        Only the part that the others bring is simulated (Rao–Blackwell).
        """
        entries = self.equations.among.nnz + sum(link.nnz for link, _ in self.equations.links)
        count = int(np.clip(_SIMULATION_WORK // entries, _FEWEST_SIMULATIONS, _MOST_SIMULATIONS))
        while True:
            draws = self.draws(count, np.random.default_rng(_SEED))
            standard = draws / self._scale
            brought = np.mean((standard - self._times(standard)) ** 2, axis=1)
            if count >= _THOROUGH_SIMULATIONS or brought.mean() < _MOST_SIMULATED_SHARE:
                return draws, 1 + brought
            count = _THOROUGH_SIMULATIONS

    @property
    def variances(self) -> Floats:
        return self._scale[:, 0] ** 2 * self._simulated[1]

    def covariances(self, left: sparse.csr_array, right: sparse.csr_array) -> Floats:
        draws = self._simulated[0]
        first = left @ draws
        second, products = (
            (first, left.power(2)) if right is left else (right @ draws, left * right)
        )
        # It averages 0, and cancels noise only so far as an effect's error is its own.
        correction = (self.variances - np.mean(draws**2, axis=1)) / self._simulated[1]
        return np.mean(first * second, axis=1) + products @ correction


def _parts(matrix: sparse.csr_array) -> SparseRows:
    """With one type of index, so that each kernel is compiled once."""
    return matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp), matrix.data
