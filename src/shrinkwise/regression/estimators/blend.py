"""The blend's weights: least cross-validated error, steadied by a little prior preference.

Weights that only minimise the error chase its noise, at a cost of a few noise variances. That is
a large share of the risk when the signal is weak or the columns are few.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.simplex import simplex_weights
from shrinkwise.regression.estimators.blend_candidates import (
    BlendCandidate,
    blend_candidates,
)
from shrinkwise.regression.estimators.blend_limits import plausible_share
from shrinkwise.regression.estimators.least_squares import LEAST_ERROR
from shrinkwise.regression.estimators.lines import Fitter
from shrinkwise.regression.estimators.penalties import LASSO, RIDGE
from shrinkwise.regression.estimators.recipes import (
    FullModel,
    MinimalModel,
    Recipe,
    StraightModel,
    WeightedRecipes,
    fit_each,
)
from shrinkwise.regression.estimators.selectors import AIC, BIC
from shrinkwise.regression.estimators.smoothing.spectrum import GRAM_ERROR_RESOLUTION
from shrinkwise.regression.estimators.validation import CrossValidation
from shrinkwise.regression.sums.fold_grams import Held

_PRIOR_PRECISION = 4.0  # times the squared distance from the prior weights
_STRAIGHT_SHARE = 0.5  # of the prior weight, when columns may bend
_NEWTON_STEPS = 4  # for the weights of a loss that is not quadratic in them


def blend(fitter: Fitter, held: Held) -> WeightedRecipes:
    """Each candidate and its weight, with all tuning done outside the folds `held`."""
    if fitter.validation.outgrows_cache and fitter.validation.can_fit_full_model(len(held) + 1):
        _prefetch_folds(fitter, held)
    candidates = blend_candidates(fitter, held)
    if fitter.validation.working.optional.any():
        candidates = _with_straight_model(candidates, fitter, held)
    recipes = [candidate.recipe for candidate in candidates]
    prior_weights = np.array([candidate.prior_weight for candidate in candidates])
    handicaps = np.array([candidate.handicap for candidate in candidates])

    validation = fitter.validation
    prior: Floats = _PRIOR_PRECISION * np.eye(len(recipes))
    if FullModel() in recipes and validation.whole.has_enough_df:
        squared_bias, saved_variance = _risk_where_discounted(fitter, recipes, held)
        prior, handicaps = prior + squared_bias, handicaps - 2 * saved_variance
    fits = validation.each_fold(partial(fit_each, fitter, recipes), lambda *pair: pair, held)
    weights = prior_weights
    for _ in range(_NEWTON_STEPS if validation.whole.expansion else 1):
        products = np.sum(
            [validation.tuning_products(each, fold, weights) for each, fold in fits], axis=0
        )
        quadratic = products / _noise_variance(fitter, products.diagonal(), held) + prior
        weights = simplex_weights(quadratic, handicaps / 2 - _PRIOR_PRECISION * prior_weights)
    if FullModel() in recipes:
        share = plausible_share(fitter, list(zip(recipes, weights, strict=True)), held)
        weights *= share
        weights[recipes.index(FullModel())] += 1 - share
    return list(zip(recipes, weights.tolist(), strict=True))


def _prefetch_folds(fitter: Fitter, held: Held) -> None:
    """Take from each fold's solver, while it is at hand, all that the candidates will need."""
    validation, by_fold = fitter.validation, fitter.validation.rows.by_fold

    def find_grids() -> None:
        for penalty in (LASSO, RIDGE):
            fitter.paths.choices(penalty)

    def fit(unseen: Held) -> None:
        validation.minimal(unseen)
        for selector in fitter.selectors:
            if selector.penalty is None:
                fitter.line(selector, 0, unseen)
        fitter.paths.solve_together((LASSO, RIDGE), unseen)

    sets = [*(by_fold.unseen(held, fold) for fold in by_fold.scored(held)), held]
    jobs: list[Callable[[], None]] = [partial(fit, unseen) for unseen in sets]
    validation.run([find_grids, *jobs])


def _noise_variance(fitter: Fitter, errors: Floats, held: Held) -> float:
    """The family's dispersion, or else the best candidate's mean squared error."""
    if expansion := fitter.validation.solver(held).expansion:
        return expansion.dispersion
    by_fold = fitter.validation.rows.by_fold
    least_error = max(errors.min(), GRAM_ERROR_RESOLUTION * errors.max(), LEAST_ERROR)
    return float(least_error / by_fold.counts[by_fold.scored(held)].sum())


def _risk_where_discounted(
    fitter: Fitter, recipes: list[Recipe], held: Held
) -> tuple[Floats, Floats]:
    """Mallows's Cp in the directions that cross-validation discounts, in noise variances.

    It is the products of the recipes' steps from the full model, less twice the degrees of
    freedom that each saves: its share of the way to the minimal model, in each direction.
    """
    validation, solver = fitter.validation, fitter.validation.solver(held)
    fits = fit_each(fitter, [*recipes, MinimalModel(), FullModel()], held)
    products, saved = np.zeros((len(recipes), len(recipes))), np.zeros(len(recipes))
    # In time the first folds are never scored, but what they alone decide is at risk too.
    for fold in sorted(set(range(len(validation.rows.by_fold.counts))) - held):
        residuals = validation.discounted(fits, fold)
        if count := len(residuals):
            steps = (residuals[:, :-1] - residuals[:, -1:]) / np.sqrt(solver.error / solver.df)
            steps, whole_way = steps[:, :-1], steps[:, -1]
            products += steps.T @ steps
            saved += count * np.clip(whole_way @ steps / max(whole_way @ whole_way, count), 0, 1)
    return products, saved


def _with_straight_model(
    curved: list[BlendCandidate], fitter: Fitter, held: Held
) -> list[BlendCandidate]:
    """Add the blend that the formula would get with `.` in place of s(.)."""
    validation = fitter.validation

    def straight_fitter() -> Fitter:
        rows = validation.rows.only(~validation.working.optional)
        own = CrossValidation(rows, validation.loss.on(rows), may_thread=True)
        return fitter.classical_on(replace(fitter.paths, validation=own, given={}), (AIC, BIC))

    straight = validation.once("straight", straight_fitter)
    model = StraightModel(straight, blend(straight, held))
    return [
        *(each._replace(prior_weight=(1 - _STRAIGHT_SHARE) * each.prior_weight) for each in curved),
        BlendCandidate(model, prior_weight=_STRAIGHT_SHARE, handicap=0.0),
    ]
