"""Lasso and ridge with any folds held out, and the choice of their penalty."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.penalties import PathSolutions, Penalty, Standardised
from shrinkwise.regression.estimators.validation import CrossValidation
from shrinkwise.regression.sums.fold_grams import NONE_HELD, Held

# Without a full model nothing says where a path stops changing. While its last penalty is the
# best, its end is lowered by this factor, which three times over reaches rounding error.
_LOWER_END, _MOST_LOWERINGS = 1e-2, 3


@dataclass(frozen=True)
class PenaltyPaths:
    """Each penalty's solutions, on its grid or at the one λ that the user gave."""

    validation: CrossValidation
    given: Mapping[str, float]  # by the penalty's name

    def grid(self, penalty: Penalty) -> Floats:
        """The values of λ that cross-validation tries."""
        return self.validation.once(("grid", penalty.name), lambda: self._find_grid(penalty))

    def _find_grid(self, penalty: Penalty) -> Floats:
        minimal = self._standardised(NONE_HELD)
        grid = penalty.grid(minimal, minimal)
        for _ in range(_MOST_LOWERINGS if self.validation.whole.is_wide else 0):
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
        """The solutions on the whole grid."""
        return self._solve(penalty, self.grid(penalty), NONE_HELD)

    def at_point(self, penalty: Penalty, point: int, held: Held) -> PathSolutions:
        """The solution at one of `choices`."""
        return self._solve(penalty, self.choices(penalty), held).at(slice(point, point + 1))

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

    def unrefined_path(self, penalty: Penalty, held: Held) -> Floats:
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
        follow = partial(self._follow, penalty, values, held)
        return self.validation.once(path_key(penalty, values, held), follow)

    def _follow(self, penalty: Penalty, values: Floats, held: Held) -> PathSolutions:
        return self._standardised(held).solve(penalty, values)


def path_key(penalty: Penalty, values: Floats, held: Held) -> Hashable:
    """That under which a path is remembered."""
    return "path", penalty.name, held, len(values), values[-1]
