"""The subset of terms with the least information criterion: exactly if that is affordable."""

from __future__ import annotations

import math

import numpy as np

from shrinkwise.core.arrays import Bools
from shrinkwise.regression.estimators.branch_and_bound import (
    MOST_COLUMNS,
    MOST_TERMS,
    branch_and_bound,
)
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.estimators.stepwise import SubsetCriterion, stepwise

# Matrix entries updated. A count rather than a time, so that results repeat.
WORK_BUDGET, FOLD_WORK_BUDGET = 1_500_000_000, 5_000_000
# Up to this many terms even a hard search ends soon enough to be worth this many budgets.
_FEW_TERMS, _BUDGETS_FOR_FEW_TERMS = 40, 20


def best_terms(solver: LeastSquares, price: float) -> tuple[list[int], bool]:
    """The candidate terms that minimise n log RSS + price × columns, and whether that is proven.

    Every interaction among them has its main effects.
    """
    working, first = solver.working, solver.fixed_rank
    owners = working.coordinates.terms[solver.columns[first:]]
    if not len(owners):
        return [], True
    starts = np.concatenate([[0], np.flatnonzero(np.diff(owners)) + 1, [len(owners)]])
    terms = owners[starts[:-1]]
    root = solver.inverse_root[first:, first:]
    root = root / np.sqrt((root**2).sum(axis=1))[:, None]
    for start, stop in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True):
        if stop - start > 1:  # uncorrelated columns within a term tighten the bound
            root[start:stop] = np.linalg.qr(root[start:stop].T)[0].T
    criterion = SubsetCriterion(
        inverse=root @ root.T,
        slopes=root @ solver.root[first:, -1] / math.sqrt(solver.error),
        starts=starts,
        needs=working.design.margins[np.ix_(terms, terms)],
        price=price / solver.count,
    )
    found, is_exact = _best_subset(criterion, _budget(solver, len(terms)))
    return terms[found].tolist(), is_exact


def _budget(solver: LeastSquares, terms: int) -> int:
    if not solver.has_all_rows:
        return FOLD_WORK_BUDGET
    return _BUDGETS_FOR_FEW_TERMS * WORK_BUDGET if terms <= _FEW_TERMS else WORK_BUDGET


def _best_subset(criterion: SubsetCriterion, budget: int) -> tuple[Bools, bool]:
    if len(criterion.needs) > MOST_TERMS or len(criterion.slopes) > MOST_COLUMNS:
        return stepwise(criterion).included, False
    found, is_complete = branch_and_bound(criterion, budget)
    if is_complete:
        return found, True
    finished, afresh = stepwise(criterion, found), stepwise(criterion)
    return (afresh if afresh.score < finished.score else finished).included, False
