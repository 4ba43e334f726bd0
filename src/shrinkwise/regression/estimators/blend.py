"""The blend's weights: least cross-validated error, steadied by a little prior preference.

Weights that only minimise the error chase its noise, at a cost of a few noise variances. That is
a large share of the risk when the signal is weak or the columns are few. The prices below are
in noise variances, so they fade beside real differences. They were set by simulation.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkwise.core.simplex import simplex_weights
from shrinkwise.regression.estimators.least_squares import LEAST_ERROR
from shrinkwise.regression.estimators.lines import Fitter
from shrinkwise.regression.estimators.penalties import LASSO, RIDGE
from shrinkwise.regression.estimators.recipes import (
    FullModel,
    MinimalModel,
    OnLine,
    OnPath,
    Recipe,
    WeightedRecipes,
    held_out_products,
)
from shrinkwise.regression.estimators.smoothing import GRAM_ERROR_RESOLUTION
from shrinkwise.regression.loss import Held
from shrinkwise.theory.stein import POSITIVE, SUB

_PRIOR_PRECISION = 4.0  # times the squared distance from the prior weights
_SEARCH_PRICE = 4.0  # a searched sub-model jumps with the data, so its error is the noisiest
_MINIMAL_CREDIT = 6.0  # a tuned penalty can always match the minimal model, so would always win
_FEW_COLUMNS = 2.5  # up to here nothing can be relied on to beat least squares
_LASSO_SHARE = 0.6  # of the prior weight that the full model leaves; ridge has the rest


class _BlendCandidate(NamedTuple):
    recipe: Recipe
    prior_weight: float
    price: float  # per unit of weight


def blend(fitter: Fitter, held: Held) -> WeightedRecipes:
    """Each candidate and its weight, with all tuning done outside the folds `held`."""
    candidates = _candidates(fitter, held)
    recipes = [candidate.recipe for candidate in candidates]
    prior_weights = np.array([candidate.prior_weight for candidate in candidates])
    prices = np.array([candidate.price for candidate in candidates])

    products = held_out_products(fitter, recipes, held)
    errors = products.diagonal()
    least_error = max(errors.min(), GRAM_ERROR_RESOLUTION * errors.max(), LEAST_ERROR)
    noise_variance = least_error / fitter.validation.solver(held).count
    quadratic = products / noise_variance + _PRIOR_PRECISION * np.eye(len(recipes))
    weights = simplex_weights(quadratic, prices / 2 - _PRIOR_PRECISION * prior_weights)
    return list(zip(recipes, weights.tolist(), strict=True))


def _candidates(fitter: Fitter, held: Held) -> list[_BlendCandidate]:
    if not fitter.validation.can_fit_full_model(folds_held=len(held) + 1):
        return _penalised(fitter, held, prior_weight=1.0)
    columns = len(fitter.validation.working.candidate_terms)
    fewness = _FEW_COLUMNS / max(columns, _FEW_COLUMNS)  # falls from 1 toward 0
    candidates = [_BlendCandidate(FullModel(), prior_weight=fewness**2, price=0.0)]
    for selector in fitter.selectors:
        point = fitter.tuned_point(selector, held)
        price = _SEARCH_PRICE if selector.is_searched else 0.0
        for kind in (SUB, POSITIVE):
            recipe = OnLine(kind, selector, point)
            candidates.append(_BlendCandidate(recipe, prior_weight=0.0, price=price))
    candidates += _penalised(fitter, held, prior_weight=1 - fewness**2)
    credit = _MINIMAL_CREDIT * (1 - fewness)
    candidates.append(_BlendCandidate(MinimalModel(), prior_weight=0.0, price=-credit))
    return candidates


def _penalised(fitter: Fitter, held: Held, prior_weight: float) -> list[_BlendCandidate]:
    lasso = OnPath(LASSO, fitter.paths.best_point(LASSO, held))
    ridge = OnPath(RIDGE, fitter.paths.best_point(RIDGE, held))
    return [
        _BlendCandidate(lasso, prior_weight=_LASSO_SHARE * prior_weight, price=0.0),
        _BlendCandidate(ridge, prior_weight=(1 - _LASSO_SHARE) * prior_weight, price=0.0),
    ]
