"""The standardised columns of a design that is held as rows."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.grams import RowGram
from shrinkwise.regression.estimators.penalties import PathSolutions, Standardised
from shrinkwise.regression.sums.working import WorkingDesign


class SparseSolutions(NamedTuple):
    """Solutions along a grid, without the columns that are 0 all along it."""

    places: Ints  # among the working columns
    coefficients: Floats
    used: Ints  # among the penalised columns
    slopes: Floats

    def at(self, points: slice, working: WorkingDesign) -> PathSolutions:
        """Those at some places on the grid, with every column."""
        own = self.coefficients[:, points]
        coefficients = np.zeros((working.size, own.shape[1]))
        nonzero = np.zeros((len(working.shrunk_columns.terms), own.shape[1]), dtype=bool)
        coefficients[self.places], nonzero[self.used] = own, self.slopes[:, points] != 0
        return PathSolutions(coefficients, nonzero)

    def sparse(self, working: WorkingDesign) -> Any:
        """(working columns, penalties): the coefficients as a sparse array."""
        from scipy.sparse import csc_array  # which is slow to import

        rows, points = self.coefficients.nonzero()
        shape = working.size, self.coefficients.shape[1]
        return csc_array((self.coefficients[rows, points], (self.places[rows], points)), shape)


class RowColumns(Standardised):
    """In place of `inner` it gives some `columns`, and all their `correlations` with a residual.

    Columns and response are divided by the root of the total weight.
    """

    @cached_property
    def _rows(self) -> Floats:
        assert isinstance(self.solver.gram, RowGram)
        return self.solver.gram.rows

    @cached_property
    def _raw(self) -> Floats:
        """The penalised columns, but for some of what the fixed ones explain."""
        working = self.solver.working
        return working.shrunk_columns.of(self._rows[:, working.fixed : -1], working.fixed)

    @cached_property
    def _fixed_basis(self) -> Floats:
        return np.linalg.qr(self._rows[:, self.solver.columns])[0]

    def _unexplained(self, values: Floats) -> Floats:
        return values - self._fixed_basis @ (self._fixed_basis.T @ values)

    def _less_fixed(self) -> tuple[Floats, Floats, float]:
        explained = self.solver.working.shrunk_columns.of(self.solver.root[:, :-1])
        response = self._unexplained(self._rows[:, -1])
        own_squares = self.squares - (explained**2).sum(axis=0)
        return own_squares, response @ self._raw, float(response @ response)

    @cached_property
    def response(self) -> Floats:
        """Less what the fixed columns explain."""
        return self._unexplained(self._rows[:, -1]) / np.sqrt(self.weight)

    def columns(self, chosen: Ints | slice) -> Floats:
        """(rows, chosen)."""
        columns = self._unexplained(self._raw[:, chosen])
        columns *= self.per_sd[chosen] / np.sqrt(self.weight)
        return columns

    def correlations(self, residuals: Floats, chosen: Ints | slice) -> Floats:
        """(k, chosen): the sizes of their products with (rows, k) residuals of the `response`."""
        products = self._unexplained(residuals).T @ self._raw[:, chosen]
        products *= self.per_sd[chosen] / np.sqrt(self.weight)
        return np.abs(products, out=products)

    def in_working(self, used: Ints, scaled: Floats) -> SparseSolutions:
        """The solutions in which the rising columns `used` have these standardised slopes."""
        solver, working = self.solver, self.solver.working
        shrunk, slopes = working.shrunk_columns, scaled * self.per_sd[used, None]
        plain = int(np.searchsorted(used, len(shrunk.plain)))
        levels = shrunk.levels[:, used[plain:] - len(shrunk.plain)]
        of_levels = working.fixed + np.flatnonzero(abs(levels[working.fixed :]).sum(axis=1))
        places = np.union1d(shrunk.plain[used[:plain]], of_levels)
        candidates = np.zeros((len(places), slopes.shape[1]))
        candidates[np.searchsorted(places, shrunk.plain[used[:plain]])] = slopes[:plain]
        candidates[np.searchsorted(places, of_levels)] += levels[of_levels] @ slopes[plain:]
        fixed = solver.inverse_root @ (solver.root[:, -1:] - solver.root[:, places] @ candidates)
        places = np.append(solver.columns, places)
        return SparseSolutions(places, np.vstack([fixed, candidates]), used, scaled)
