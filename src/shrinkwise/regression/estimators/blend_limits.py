"""How far the rows themselves let the blend stray from the full model."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.lines import Fitter
from shrinkwise.regression.estimators.recipes import (
    WeightedRecipes,
    fit_average,
)
from shrinkwise.regression.loss import CurvedLoss
from shrinkwise.regression.sums.fold_grams import Held
from shrinkwise.theory.stein import F_TEST, WeightRule

# The full model's noise alone takes it so far from a sound blend once in this many fits.
_IMPLAUSIBLE = 1 / 1000
_MOST_KEPT_SHIFT = 1.5  # standard errors: a kept coefficient stays well within its interval


def plausible_share(fitter: Fitter, recipes: WeightedRecipes, held: Held) -> float:
    """The share of the step from the full model to the blend that is kept."""
    blended, full = fit_average(fitter, recipes, held), fitter.validation.full(held)
    return min(
        _share_the_test_allows(fitter, blended, full, held),
        _share_kept_terms_allow(fitter, blended - full),
    )


def _share_the_test_allows(fitter: Fitter, blended: Floats, full: Floats, held: Held) -> float:
    """Stein's positive-part rule, with a test's critical value for its constant.

    So it acts only when cross-validation has been misled.
    """
    # In time, a fit may be far from the full model's on past rows and still forecast better.
    if fitter.validation.rows.reader.roles.time:
        return 1.0
    solver = fitter.validation.solver(held)
    is_optional = solver.working.optional[solver.columns]
    bends = solver.column_edf[is_optional].sum()  # the straight model has none
    columns = np.count_nonzero(solver.usable) + round(bends)
    squares = float(((solver.root[:, :-1] @ (blended - full)) ** 2).sum())
    # Copies of rows add degrees of freedom that say nothing of the noise.
    copied = fitter.validation.rows.copies * solver.count / solver.working.count
    statistic = squares * (solver.df - copied) / solver.error
    loss, expansion = fitter.validation.loss, solver.expansion
    if isinstance(loss, CurvedLoss) and expansion and expansion.loss.has_prior:
        # The prior holds a separated full model back, so a distant fit may suit the rows better.
        lost = loss.quadratic(held, blended).deviance - loss.quadratic(held, full).deviance
        statistic = min(statistic, lost / expansion.dispersion)
    if not (columns and statistic > 0):
        return 1.0
    limit = WeightRule(int(columns), F_TEST, solver.noise_df, _IMPLAUSIBLE).critical_value()
    return min(limit / statistic, 1.0)


def _share_kept_terms_allow(fitter: Fitter, step: Floats) -> float:
    """Shrinking a control biases the effect that it controls for."""
    working, share = fitter.validation.working, 1.0
    for term in fitter.validation.rows.wanted.keep:
        kept = np.flatnonzero(working.coordinates.terms[:-1] == term)
        if len(kept) and not working.design.spline_of(term):
            shift = np.sqrt(fitter.wald(np.eye(working.size)[kept], step[kept]) / len(kept))
            if share * shift > _MOST_KEPT_SHIFT:
                share = _MOST_KEPT_SHIFT / shift
    return share
