"""The blend's weights: least cross-validated error, steadied by a little prior preference.

Weights that only minimise the error chase its noise, at a cost of a few noise variances. That is
a large share of the risk when the signal is weak or the columns are few. The handicaps below are
in noise variances, so they fade beside real differences. They were set by simulation.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.simplex import simplex_weights
from shrinkwise.regression.estimators.least_squares import LEAST_ERROR
from shrinkwise.regression.estimators.lines import Fitter
from shrinkwise.regression.estimators.paths import PenaltyPaths
from shrinkwise.regression.estimators.penalties import LASSO, RIDGE
from shrinkwise.regression.estimators.recipes import (
    AlongPath,
    FullModel,
    MinimalModel,
    OnLine,
    OnPath,
    Recipe,
    StraightModel,
    WeightedRecipes,
    fit_average,
    fit_each,
)
from shrinkwise.regression.estimators.selectors import AIC, BIC
from shrinkwise.regression.estimators.smoothing.spectrum import GRAM_ERROR_RESOLUTION
from shrinkwise.regression.estimators.validation import CrossValidation
from shrinkwise.regression.loss import CurvedLoss, Held
from shrinkwise.theory.stein import F_TEST, POSITIVE, SUB, WeightRule

_PRIOR_PRECISION = 4.0  # times the squared distance from the prior weights
_SEARCH_HANDICAP = 4.0  # a searched sub-model jumps with the data, so its error is the noisiest
_MINIMAL_ADVANTAGE = 6.0  # a tuned penalty can always match the minimal model, so would always win
_FEW_COLUMNS = 2.5  # up to here nothing can be relied on to beat least squares
_LASSO_SHARE = 0.6  # of the prior weight that the full model leaves; ridge has the rest
# For yes/no and count responses, set on real tables: ridge was more often the better penalty, and
# maximum likelihood overfits however few the columns.
_FAMILY_LASSO_SHARE, _FAMILY_MINIMAL_ADVANTAGE = 0.3, 3.0
# The full model's noise alone takes it so far from a sound blend once in this many fits.
_IMPLAUSIBLE = 1 / 1000
_MOST_KEPT_SHIFT = 1.5  # standard errors: a kept coefficient stays well within its interval
_STRAIGHT_SHARE = 0.5  # of the prior weight, when columns may bend
_NEWTON_STEPS = 4  # for the weights of a loss that is not quadratic in them


class _BlendCandidate(NamedTuple):
    recipe: Recipe
    prior_weight: float
    handicap: float  # per unit of weight


def blend(fitter: Fitter, held: Held) -> WeightedRecipes:
    """Each candidate and its weight, with all tuning done outside the folds `held`."""
    if fitter.validation.outgrows_cache and fitter.validation.can_fit_full_model(len(held) + 1):
        _fit_untuned(fitter, held)
    candidates = _candidates(fitter, held)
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
        share = _plausible_share(fitter, list(zip(recipes, weights, strict=True)), held)
        weights *= share
        weights[recipes.index(FullModel())] += 1 - share
    return list(zip(recipes, weights.tolist(), strict=True))


def _fit_untuned(fitter: Fitter, held: Held) -> None:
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


def _plausible_share(fitter: Fitter, recipes: WeightedRecipes, held: Held) -> float:
    """How much of the step from the full model to the blend the rows themselves allow.

    It is Stein's positive-part rule with a test's critical value for its constant, so it acts
    only when cross-validation has been misled.
    """
    solver = fitter.validation.solver(held)
    working = solver.working
    bends = solver.column_edf[working.optional[solver.columns]].sum()  # the straight model has none
    columns = np.count_nonzero(solver.usable) + round(bends)
    blended, full = fit_average(fitter, recipes, held), fitter.validation.full(held)
    step = blended - full
    statistic = float(((solver.root[:, :-1] @ step) ** 2).sum()) * solver.df / solver.error
    loss, expansion = fitter.validation.loss, solver.expansion
    if isinstance(loss, CurvedLoss) and expansion and expansion.loss.has_prior:
        # The prior holds a separated full model back, so a distant fit may suit the rows better.
        lost = loss.quadratic(held, blended).deviance - loss.quadratic(held, full).deviance
        statistic = min(statistic, lost / expansion.dispersion)
    share = 1.0
    # In time, a fit may be far from the full model's on past rows and still forecast better.
    if columns and statistic > 0 and not fitter.validation.rows.reader.roles.time:
        limit = WeightRule(int(columns), F_TEST, solver.noise_df, _IMPLAUSIBLE).critical_value()
        share = min(limit / statistic, 1.0)

    # Shrinking a control biases the effect that it controls for.
    for term in fitter.validation.rows.wanted.keep:
        kept = np.flatnonzero(working.coordinates.terms[:-1] == term)
        if len(kept) and not working.design.spline_of(term):
            shift = np.sqrt(fitter.wald(np.eye(working.size)[kept], step[kept]) / len(kept))
            if share * shift > _MOST_KEPT_SHIFT:
                share = _MOST_KEPT_SHIFT / shift
    return share


def _candidates(fitter: Fitter, held: Held) -> list[_BlendCandidate]:
    if not fitter.validation.can_fit_full_model(folds_held=len(held) + 1):
        return _penalised(fitter, held, prior_weight=1.0)
    columns = len(fitter.validation.working.candidate_terms)
    full_share = _FEW_COLUMNS / max(columns, _FEW_COLUMNS)  # falls from 1 toward 0
    advantage = _MINIMAL_ADVANTAGE * (1 - full_share)
    if fitter.validation.whole.expansion:
        full_share, advantage = 0.0, _FAMILY_MINIMAL_ADVANTAGE
    candidates = [_BlendCandidate(FullModel(), prior_weight=full_share**2, handicap=0.0)]
    for selector in fitter.selectors:
        point = fitter.tuned_point(selector, held)
        handicap = _SEARCH_HANDICAP if selector.is_searched else 0.0
        for kind in (SUB, POSITIVE):
            recipe = OnLine(kind, selector, point)
            candidates.append(_BlendCandidate(recipe, prior_weight=0.0, handicap=handicap))
    candidates += _penalised(fitter, held, prior_weight=1 - full_share**2)
    candidates.append(_BlendCandidate(MinimalModel(), prior_weight=0.0, handicap=-advantage))
    return candidates


def _with_straight_model(
    curved: list[_BlendCandidate], fitter: Fitter, held: Held
) -> list[_BlendCandidate]:
    """Add the blend that the formula would get with `.` in place of s(.)."""
    validation = fitter.validation

    def straight_fitter() -> Fitter:
        rows = validation.rows.only(~validation.working.optional)
        own = CrossValidation(rows, validation.loss.on(rows), may_thread=True)
        return fitter.classical_on(PenaltyPaths(own, {}), (AIC, BIC))

    straight = validation.once("straight", straight_fitter)
    model = StraightModel(straight, blend(straight, held))
    return [
        *(each._replace(prior_weight=(1 - _STRAIGHT_SHARE) * each.prior_weight) for each in curved),
        _BlendCandidate(model, prior_weight=_STRAIGHT_SHARE, handicap=0.0),
    ]


def _penalised(fitter: Fitter, held: Held, prior_weight: float) -> list[_BlendCandidate]:
    paths, penalties, share = fitter.paths, (LASSO, RIDGE), _LASSO_SHARE
    lasso: Recipe
    ridge: Recipe
    if fitter.validation.whole.expansion:
        lasso, ridge = (AlongPath(each, paths.credence(each, held)) for each in penalties)
        share = _FAMILY_LASSO_SHARE
    else:
        lasso, ridge = (OnPath(each, paths.best_point(each, held)) for each in penalties)
    return [
        _BlendCandidate(lasso, prior_weight=share * prior_weight, handicap=0.0),
        _BlendCandidate(ridge, prior_weight=(1 - share) * prior_weight, handicap=0.0),
    ]
