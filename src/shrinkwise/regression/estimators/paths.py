"""Lasso and ridge with any folds held out, and the choice of their penalty."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.penalties import PathSolutions, Penalty, Standardised
from shrinkwise.regression.estimators.validation import CrossValidation
from shrinkwise.regression.loss import NONE_HELD, Held


@dataclass(frozen=True)
class PenaltyPaths:
    """Each penalty's solutions, on its grid or at the one λ that the user gave."""

    validation: CrossValidation
    given: Mapping[str, float]  # by the penalty's name

    def grid(self, penalty: Penalty) -> Floats:
        """The values of λ that cross-validation tries."""
        whole = self.validation.whole
        return self.validation.once(
            ("grid", penalty.name), lambda: penalty.grid(Standardised(whole))
        )

    def choices(self, penalty: Penalty) -> Floats:
        """The values of λ that a fit may use. A "point" is a place among them."""
        if penalty.name in self.given:
            return np.array([self.given[penalty.name]])
        return self.grid(penalty)

    def on_grid(self, penalty: Penalty, held: Held = NONE_HELD) -> PathSolutions:
        """The solutions on the whole grid."""
        return self._solve(penalty, self.grid(penalty), held)

    def at_choices(self, penalty: Penalty, held: Held) -> PathSolutions:
        """The solution at each of `choices`."""
        return self._solve(penalty, self.choices(penalty), held)

    def deviances(self, penalty: Penalty, held: Held = NONE_HELD) -> Floats:
        """(folds, grid): the deviance of each fold outside `held`, fitted without it."""
        validation, grid = self.validation, self.grid(penalty)

        def on_fold(fold: int) -> Floats:
            fits = self._solve(penalty, grid, held | {fold}).coefficients
            return validation.loss.fold_deviances(fits, fold)

        key = ("deviances", penalty.name, held)
        return validation.once(key, lambda: validation.each_fold(on_fold, held))

    def best_point(self, penalty: Penalty, held: Held = NONE_HELD) -> int:
        """The point with the least cross-validated deviance."""
        if penalty.name in self.given:
            return 0
        return int(self.deviances(penalty, held).sum(axis=0).argmin())

    def chosen(self, penalty: Penalty) -> float:
        """The λ that was given, or that cross-validation chooses on all rows."""
        return float(self.choices(penalty)[self.best_point(penalty)])

    def _solve(self, penalty: Penalty, values: Floats, held: Held) -> PathSolutions:
        return self.validation.once(
            ("path", penalty.name, held, len(values)),
            lambda: Standardised(self.validation.solver(held)).solve(penalty, values),
        )
