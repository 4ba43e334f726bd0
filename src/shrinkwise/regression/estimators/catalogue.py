"""The estimators that users can name. Each states its traits, and how it is tuned."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.blend import blend
from shrinkwise.regression.estimators.lines import Fitter
from shrinkwise.regression.estimators.penalties import LASSO, RIDGE, Penalty
from shrinkwise.regression.estimators.recipes import (
    FullModel,
    OnLine,
    OnPath,
    WeightedRecipes,
    fit_average,
)
from shrinkwise.regression.sums.fold_grams import NONE_HELD, Held
from shrinkwise.theory import stein


class Estimator(ABC):
    """A rule from rows to coefficients."""

    name: str
    stein_type: stein.SteinType | None = None  # if it lies on the line from sub-model to full
    penalty: Penalty | None = None  # if it is penalised, and so has no sub-model
    is_blend = False
    keeps_every_term = False

    @abstractmethod
    def tune(self, fitter: Fitter, held: Held = NONE_HELD) -> WeightedRecipes:
        """What to fit and average, settled without the folds `held`."""

    def fit(self, fitter: Fitter, held: Held = NONE_HELD) -> Floats:
        """The working coefficients, tuned and fitted without the folds `held`."""
        return fit_average(fitter, self.tune(fitter, held), held)


class _FullEstimator(Estimator):
    name, stein_type, keeps_every_term = stein.FULL.name, stein.FULL, True

    def tune(self, fitter: Fitter, held: Held = NONE_HELD) -> WeightedRecipes:
        return [(FullModel(), 1.0)]


class _SteinEstimator(Estimator):
    stein_type: stein.SteinType

    def __init__(self, stein_type: stein.SteinType) -> None:
        self.name, self.stein_type = stein_type.name, stein_type

    def tune(self, fitter: Fitter, held: Held = NONE_HELD) -> WeightedRecipes:
        point = fitter.tuned_point(fitter.selector, held)
        return [(OnLine(self.stein_type, fitter.selector, point), 1.0)]


class _PenalisedEstimator(Estimator):
    penalty: Penalty

    def __init__(self, penalty: Penalty, keeps_every_term: bool) -> None:
        self.name, self.penalty, self.keeps_every_term = penalty.name, penalty, keeps_every_term

    def tune(self, fitter: Fitter, held: Held = NONE_HELD) -> WeightedRecipes:
        return [(OnPath(self.penalty, fitter.paths.best_point(self.penalty, held)), 1.0)]


class _BlendEstimator(Estimator):
    name, is_blend = "blend", True

    def tune(self, fitter: Fitter, held: Held = NONE_HELD) -> WeightedRecipes:
        return fitter.validation.once(("blend", held), lambda: blend(fitter, held))


POSITIVE_PART, BLEND = _SteinEstimator(stein.POSITIVE), _BlendEstimator()
ESTIMATORS: dict[str, Estimator] = {
    estimator.name: estimator
    for estimator in (
        _FullEstimator(),
        _SteinEstimator(stein.SUB),
        _SteinEstimator(stein.STEIN),
        POSITIVE_PART,
        _SteinEstimator(stein.PRETEST),
        _SteinEstimator(stein.IMPROVED_PRETEST),
        _PenalisedEstimator(LASSO, keeps_every_term=False),
        _PenalisedEstimator(RIDGE, keeps_every_term=True),
        BLEND,
    )
}


def nested_deviances(fitter: Fitter, estimators: Sequence[Estimator]) -> Floats:
    """(folds, estimators): the deviance of rows that played no part in fitting or tuning."""
    validation = fitter.validation

    def fit(held: Held) -> Floats:
        return np.column_stack([estimator.fit(fitter, held) for estimator in estimators])

    return np.array(validation.each_fold(fit, validation.loss.fold_deviances, NONE_HELD))
