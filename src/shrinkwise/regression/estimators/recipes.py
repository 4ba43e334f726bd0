"""Estimators with nothing left to tune, which can be refitted with any folds held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.lines import Fitter
from shrinkwise.regression.estimators.penalties import Penalty
from shrinkwise.regression.estimators.selectors import Selector
from shrinkwise.regression.sums.fold_grams import Held
from shrinkwise.theory.stein import SteinType


@dataclass(frozen=True)
class FullModel:
    """Every term, unpenalised."""

    label: ClassVar[str] = "full"

    def fit(self, fitter: Fitter, held: Held) -> Floats:
        """The working coefficients on the rows outside `held`."""
        return fitter.validation.full(held)


@dataclass(frozen=True)
class MinimalModel:
    """Only the terms that every model has."""

    label: ClassVar[str] = "minimal"

    def fit(self, fitter: Fitter, held: Held) -> Floats:
        """The working coefficients on the rows outside `held`."""
        return fitter.validation.minimal(held)


@dataclass(frozen=True)
class OnLine:
    """A Stein-type estimator. Its sub-model is selected afresh on each set of rows."""

    kind: SteinType
    selector: Selector
    point: int

    @property
    def label(self) -> str:
        """Its name among the blend's weights."""
        name = self.kind.name
        return f"{name} ({self.selector.name})" if self.selector.is_searched else name

    def fit(self, fitter: Fitter, held: Held) -> Floats:
        """The working coefficients on the rows outside `held`."""
        return fitter.line(self.selector, self.point, held).at(self.kind)


@dataclass(frozen=True)
class OnPath:
    """Lasso or ridge at one λ."""

    penalty: Penalty
    point: int

    @property
    def label(self) -> str:
        """Its name among the blend's weights."""
        return self.penalty.name

    def fit(self, fitter: Fitter, held: Held) -> Floats:
        """The working coefficients on the rows outside `held`."""
        return fitter.paths.at_point(self.penalty, self.point, held).coefficients[:, 0]


@dataclass(frozen=True, eq=False)
class AlongPath:
    """Lasso or ridge, averaged over the grid of λ. The one best λ is a noisier choice."""

    penalty: Penalty
    weights: Floats

    @property
    def label(self) -> str:
        """Its name among the blend's weights."""
        return self.penalty.name

    def fit(self, fitter: Fitter, held: Held) -> Floats:
        """The working coefficients on the rows outside `held`."""
        return fitter.paths.unrefined_path(self.penalty, held) @ self.weights


@dataclass(frozen=True, eq=False)
class StraightModel:
    """An average of recipes that have none of the bends and pairs of s(.)."""

    fitter: Fitter  # of the other columns
    recipes: WeightedRecipes
    label: ClassVar[str] = "straight"

    def fit(self, fitter: Fitter, held: Held) -> Floats:
        """The working coefficients on the rows outside `held`."""
        optional = fitter.validation.working.optional
        coefficients = np.zeros(len(optional))
        coefficients[~optional] = fit_average(self.fitter, self.recipes, held)
        return coefficients


Recipe = FullModel | MinimalModel | OnLine | OnPath | AlongPath | StraightModel
WeightedRecipes = list[tuple[Recipe, float]]


def fit_each(fitter: Fitter, recipes: Sequence[Recipe], held: Held) -> Floats:
    """(working columns, recipes): their coefficients on the rows outside `held`."""
    return np.column_stack([recipe.fit(fitter, held) for recipe in recipes])


def fit_average(fitter: Fitter, recipes: WeightedRecipes, held: Held) -> Floats:
    """The weighted average of the recipes' coefficients on the rows outside `held`."""
    parts = [weight * recipe.fit(fitter, held) for recipe, weight in recipes if weight]
    return sum(parts[1:], parts[0])
