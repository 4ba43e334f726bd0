"""The estimators that take part in the blend.

Handicaps are in noise variances, so they fade beside real differences. They were set by simulation.
"""

from __future__ import annotations

from typing import NamedTuple

from shrinkwise.regression.estimators.curved_paths import CurvedPaths
from shrinkwise.regression.estimators.lines import Fitter
from shrinkwise.regression.estimators.penalties import LASSO, RIDGE
from shrinkwise.regression.estimators.recipes import (
    AlongPath,
    FullModel,
    MinimalModel,
    OnLine,
    OnPath,
    Recipe,
)
from shrinkwise.regression.sums.fold_grams import Held
from shrinkwise.theory.stein import POSITIVE, SUB

_SEARCH_HANDICAP = 4.0  # a searched sub-model jumps with the data, so its error is the noisiest
_MINIMAL_ADVANTAGE = 6.0  # a tuned penalty can always match the minimal model, so would always win
_FEW_COLUMNS = 2.5  # up to here nothing can be relied on to beat least squares
_LASSO_SHARE = 0.6  # of the prior weight that the full model leaves; ridge has the rest
# For yes/no and count responses, set on real tables: ridge was more often the better penalty, and
# maximum likelihood overfits however few the columns.
_FAMILY_LASSO_SHARE, _FAMILY_MINIMAL_ADVANTAGE = 0.3, 3.0


class BlendCandidate(NamedTuple):
    """A recipe, and how far it is preferred before its error is seen."""

    recipe: Recipe
    prior_weight: float
    handicap: float  # per unit of weight


def blend_candidates(fitter: Fitter, held: Held) -> list[BlendCandidate]:
    """With all tuning done outside the folds `held`."""
    if not fitter.validation.can_fit_full_model(folds_held=len(held) + 1):
        return _penalised(fitter, held, prior_weight=1.0)
    columns = len(fitter.validation.working.candidate_terms)
    full_share = _FEW_COLUMNS / max(columns, _FEW_COLUMNS)  # falls from 1 toward 0
    advantage = _MINIMAL_ADVANTAGE * (1 - full_share)
    if fitter.validation.whole.expansion:
        full_share, advantage = 0.0, _FAMILY_MINIMAL_ADVANTAGE
    candidates = [BlendCandidate(FullModel(), prior_weight=full_share**2, handicap=0.0)]
    for selector in fitter.selectors:
        point = fitter.tuned_point(selector, held)
        handicap = _SEARCH_HANDICAP if selector.is_searched else 0.0
        for kind in (SUB, POSITIVE):
            recipe = OnLine(kind, selector, point)
            candidates.append(BlendCandidate(recipe, prior_weight=0.0, handicap=handicap))
    candidates += _penalised(fitter, held, prior_weight=1 - full_share**2)
    candidates.append(BlendCandidate(MinimalModel(), prior_weight=0.0, handicap=-advantage))
    return candidates


def _penalised(fitter: Fitter, held: Held, prior_weight: float) -> list[BlendCandidate]:
    paths, penalties, share = fitter.paths, (LASSO, RIDGE), _LASSO_SHARE
    lasso: Recipe
    ridge: Recipe
    if isinstance(paths, CurvedPaths):
        lasso, ridge = (AlongPath(each, paths.path_weights(each, held)) for each in penalties)
        share = _FAMILY_LASSO_SHARE
    else:
        lasso, ridge = (OnPath(each, paths.best_point(each, held)) for each in penalties)
    return [
        BlendCandidate(lasso, prior_weight=share * prior_weight, handicap=0.0),
        BlendCandidate(ridge, prior_weight=(1 - share) * prior_weight, handicap=0.0),
    ]
