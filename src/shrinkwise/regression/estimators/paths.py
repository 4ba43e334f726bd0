"""Lasso and ridge with any folds held out, and the choice of their penalty."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.curved import newton
from shrinkwise.regression.estimators.curved.chains import follow_path
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.estimators.penalties import PathSolutions, Penalty, Standardised
from shrinkwise.regression.estimators.validation import CrossValidation
from shrinkwise.regression.loss import NONE_HELD, CurvedLoss, Held

# Without a full model nothing says where a path stops changing. While its last penalty is the
# best, its end is lowered by this factor, which three times over reaches rounding error.
_LOWER_END, _MOST_LOWERINGS = 1e-2, 3
_LEAST_STRETCH = 1e-100  # so that a path that never moves still has weights


@dataclass(frozen=True)
class PenaltyPaths:
    """Each penalty's solutions, on its grid or at the one λ that the user gave."""

    validation: CrossValidation
    given: Mapping[str, float]  # by the penalty's name

    def grid(self, penalty: Penalty) -> Floats:
        """The values of λ that cross-validation tries."""
        return self.validation.once(("grid", penalty.name), lambda: self._long_enough(penalty))

    def _long_enough(self, penalty: Penalty) -> Floats:
        whole = self.validation.whole
        minimal = self._standardised(NONE_HELD)
        grid = penalty.grid(minimal, Standardised(whole) if whole.expansion else minimal)
        # Outcomes that a line separates reward every lowering, so only least squares has any.
        for _ in range(_MOST_LOWERINGS if whole.is_wide and not whole.expansion else 0):
            if self._deviances(penalty, grid, NONE_HELD).sum(axis=0).argmin() < len(grid) - 1:
                break
            grid = np.geomspace(grid[0], _LOWER_END * grid[-1], len(grid))
        return grid

    def _standardised(self, held: Held) -> Standardised:
        """The columns where paths start. Those of all rows serve every grid and path."""
        if held:
            return Standardised(self.validation.at_minimal(held))
        return self.validation.once(
            "standardised", lambda: Standardised(self.validation.at_minimal(held))
        )

    def choices(self, penalty: Penalty) -> Floats:
        """The values of λ that a fit may use. A "point" is a place among them."""
        if penalty.name in self.given:
            return np.array([self.given[penalty.name]])
        return self.grid(penalty)

    def on_grid(self, penalty: Penalty) -> PathSolutions:
        """The solutions on the whole grid, refined unless each would take passes of its own."""
        grid, expansion = self.grid(penalty), self.validation.whole.expansion
        if expansion is None or expansion.loss.is_streamed:
            return self._solve(penalty, grid, NONE_HELD)
        return PathSolutions.joined([self._refined(penalty, grid, at) for at in range(len(grid))])

    def at_point(self, penalty: Penalty, point: int, held: Held) -> PathSolutions:
        """The solution at one of `choices`."""
        values = self.choices(penalty)
        if held or self.validation.whole.expansion is None:
            return self._solve(penalty, values, held).at(slice(point, point + 1))
        key = ("refined", penalty.name, point)
        return self.validation.once(key, lambda: self._refined(penalty, values, point))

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

    def deviances(self, penalty: Penalty, held: Held = NONE_HELD) -> Floats:
        """(folds, grid): the deviance of each fold outside `held`, fitted without it."""
        return self._deviances(penalty, self.grid(penalty), held)

    def _deviances(self, penalty: Penalty, grid: Floats, held: Held) -> Floats:
        validation, fit = self.validation, partial(self._scored, penalty, grid)
        return validation.once(
            ("deviances", penalty.name, held, grid[-1]),
            lambda: np.array(validation.each_fold(fit, validation.tuning_deviances, held)),
        )

    def _scored(self, penalty: Penalty, grid: Floats, held: Held) -> Floats:
        return self._solve(penalty, grid, held).coefficients

    def best_point(self, penalty: Penalty, held: Held = NONE_HELD) -> int:
        """The point with the least cross-validated deviance."""
        if penalty.name in self.given:
            return 0
        return int(self.deviances(penalty, held).sum(axis=0).argmin())

    def credence(self, penalty: Penalty, held: Held) -> Floats:
        """A weight for each point of the grid: its held-out likelihood, times its stretch of path.

        For a family, whose dispersion gives deviances their scale.
        """
        validation = self.validation
        expansion, deviances = validation.solver(held).expansion, self.deviances(penalty, held)
        assert expansion is not None
        excess = (deviances.sum(axis=0) - deviances.sum(axis=0).min()) / expansion.dispersion
        steps = np.gradient(self.roughly(penalty, held), axis=1)
        stretches = np.sqrt(abs((validation.working.gram[:-1, :-1] @ steps * steps).sum(axis=0)))
        weights = np.exp(-excess / 2) * np.maximum(stretches, _LEAST_STRETCH)
        return weights / weights.sum()

    def roughly(self, penalty: Penalty, held: Held) -> Floats:
        """(size, grid): the coefficients that cross-validation scores, which are not refined."""
        return self._solve(penalty, self.grid(penalty), held).coefficients

    def chosen(self, penalty: Penalty) -> float:
        """The λ that was given, or that cross-validation chooses on all rows."""
        return float(self.choices(penalty)[self.best_point(penalty)])

    def solve_together(self, penalties: Sequence[Penalty], held: Held) -> None:
        """Solve and remember least-squares paths, which share their standardised columns."""
        columns = cache(partial(self._standardised, held))

        def solve(penalty: Penalty) -> PathSolutions:
            return columns().solve(penalty, self.choices(penalty))

        for penalty in penalties:
            key = path_key(penalty, self.choices(penalty), held)
            self.validation.once(key, partial(solve, penalty))

    def _solve(self, penalty: Penalty, values: Floats, held: Held) -> PathSolutions:
        def solve() -> PathSolutions:
            start = self.validation.at_minimal(held)
            if start.expansion:
                if held and start.expansion.loss.is_streamed:  # the folds share its passes
                    self._solve(penalty, values, NONE_HELD)
                return follow_path(start, self.validation.solver(held), held, penalty, values)
            return self._standardised(held).solve(penalty, values)

        return self.validation.once(path_key(penalty, values, held), solve)


def path_key(penalty: Penalty, values: Floats, held: Held) -> Hashable:
    """That under which a path is remembered."""
    return "path", penalty.name, held, len(values), values[-1]
