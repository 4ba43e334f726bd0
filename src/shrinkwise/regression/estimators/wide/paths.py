"""Paths that are never kept whole, as each would be larger than the rows."""

from __future__ import annotations

from functools import partial
from typing import Any

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.paths import PenaltyPaths, path_key
from shrinkwise.regression.estimators.penalties import LASSO, PathSolutions, Penalty, ridge_of_rows
from shrinkwise.regression.estimators.wide.columns import RowColumns, SparseSolutions
from shrinkwise.regression.estimators.wide.screening import screened_path
from shrinkwise.regression.sums.fold_grams import Held


class WidePaths(PenaltyPaths):
    """The lasso's solutions are kept sparse, and ridge's only at the points that a fit uses."""

    def at_point(self, penalty: Penalty, point: int, held: Held) -> PathSolutions:
        """The solution at one of `choices`."""
        values, validation = self.choices(penalty), self.validation
        if penalty is LASSO:
            return self._lasso(values, held).at(slice(point, point + 1), validation.working)
        solve = partial(self._solve, penalty, values[[point]], held)
        return validation.once(("point", penalty.name, held, point), solve)

    def _scored(self, penalty: Penalty, grid: Floats, held: Held) -> Any:
        if penalty is LASSO:
            return self._lasso(grid, held).sparse(self.validation.working)
        return super()._scored(penalty, grid, held)

    def _standardised(self, held: Held) -> RowColumns:
        return RowColumns(self.validation.solver(held))

    def _solve(self, penalty: Penalty, values: Floats, held: Held) -> PathSolutions:
        if penalty is LASSO:
            return self._lasso(values, held).at(slice(None), self.validation.working)
        columns = self._standardised(held)
        return columns.completed(
            ridge_of_rows(columns.columns(slice(None)), columns.target, values)
        )

    def _lasso(self, values: Floats, held: Held) -> SparseSolutions:
        def solve() -> SparseSolutions:
            columns = self._standardised(held)
            return columns.in_working(*screened_path(columns, values))

        return self.validation.once(path_key(LASSO, values, held), solve)
