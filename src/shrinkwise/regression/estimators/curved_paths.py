"""Lasso and ridge on a loss that is not quadratic."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.curved import newton
from shrinkwise.regression.estimators.curved.chains import follow_path
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.estimators.paths import PenaltyPaths
from shrinkwise.regression.estimators.penalties import PathSolutions, Penalty, Standardised
from shrinkwise.regression.loss import CurvedLoss
from shrinkwise.regression.sums.fold_grams import NONE_HELD, Held

_LEAST_STRETCH = 1e-100  # so that a path that never moves still has weights


class CurvedPaths(PenaltyPaths):
    """Paths are followed roughly, and only the solutions that a user sees are refined."""

    def on_grid(self, penalty: Penalty) -> PathSolutions:
        """The solutions on the whole grid, refined unless each would take passes of its own."""
        if self._is_streamed:
            return super().on_grid(penalty)
        grid = self.grid(penalty)
        return PathSolutions.joined([self._refined(penalty, grid, at) for at in range(len(grid))])

    def at_point(self, penalty: Penalty, point: int, held: Held) -> PathSolutions:
        """The solution at one of `choices`."""
        if held:
            return super().at_point(penalty, point, held)
        values, key = self.choices(penalty), ("refined", penalty.name, point)
        return self.validation.once(key, lambda: self._refined(penalty, values, point))

    def path_weights(self, penalty: Penalty, held: Held) -> Floats:
        """For each point of the grid: its held-out likelihood, times its stretch of path."""
        validation = self.validation
        expansion, deviances = validation.solver(held).expansion, self.deviances(penalty, held)
        assert expansion is not None
        excess = (deviances.sum(axis=0) - deviances.sum(axis=0).min()) / expansion.dispersion
        steps = np.gradient(self.unrefined_path(penalty, held), axis=1)
        stretches = np.sqrt(abs((validation.working.gram[:-1, :-1] @ steps * steps).sum(axis=0)))
        weights = np.exp(-excess / 2) * np.maximum(stretches, _LEAST_STRETCH)
        return weights / weights.sum()

    @property
    def _is_streamed(self) -> bool:
        expansion = self.validation.whole.expansion
        assert expansion is not None
        return expansion.loss.is_streamed

    def _find_grid(self, penalty: Penalty) -> Floats:
        """Its end is never lowered, since outcomes that a line separates would always reward it."""
        return penalty.grid(self._standardised(NONE_HELD), Standardised(self.validation.whole))

    def _follow(self, penalty: Penalty, values: Floats, held: Held) -> PathSolutions:
        start = self.validation.at_minimal(held)
        if held and self._is_streamed:  # the folds share its passes
            self._solve(penalty, values, NONE_HELD)
        return follow_path(start, self.validation.solver(held), held, penalty, values)

    def _refined(self, penalty: Penalty, values: Floats, point: int) -> PathSolutions:
        """A solution for all rows, taken from near the loss's minimum to the minimum itself."""
        loss, whole = self.validation.loss, self.validation.whole
        assert isinstance(loss, CurvedLoss)

        def solve(solver: LeastSquares) -> PathSolutions:
            return Standardised(solver).solve(penalty, values[[point]])

        start = self._solve(penalty, values, NONE_HELD).coefficients[:, point]
        return solve(
            newton.minimum(
                loss, NONE_HELD, lambda each: solve(each).coefficients[:, 0], start, whole.penalties
            )
        )
