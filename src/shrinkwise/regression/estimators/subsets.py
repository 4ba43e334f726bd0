"""The subset of terms with the least information criterion: exactly if that is affordable."""

from __future__ import annotations

import itertools
import math

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.grams import block
from shrinkwise.core.triangles import invert_upper, ordered_cholesky
from shrinkwise.regression.estimators.branch_and_bound import (
    MOST_COLUMNS,
    MOST_TERMS,
    branch_and_bound,
)
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.estimators.stepwise import (
    PricedTerms,
    SubsetCriterion,
    SweptModel,
    descend,
    stepwise,
)

# Matrix entries updated. A count rather than a time, so that results repeat.
WORK_BUDGET, FOLD_WORK_BUDGET = 1_500_000_000, 5_000_000
# Up to this many terms even a hard search ends soon enough to be worth this many budgets.
_FEW_TERMS, _BUDGETS_FOR_FEW_TERMS = 40, 20
_MOST_WIDE_TERMS = 3  # that are tried in and out, so that the others can be searched exactly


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
    sizes, needs = np.diff(starts), working.design.margins.take(terms, 0).take(terms, 1)
    price, budget = price / solver.count, _budget(solver, len(terms))
    may_use_gram = working.triangle is None and len(owners) > MOST_COLUMNS
    if may_use_gram and len(wide := _wide_terms(sizes)):
        found, is_exact = _around_wide_terms(solver, wide, sizes, needs, price, budget)
    elif may_use_gram:
        found, is_exact = _stepwise_from_gram(solver, PricedTerms(starts, needs, price)), False
    else:
        response = solver.root[first:, -1] / math.sqrt(solver.error)
        criterion = _criterion(solver.inverse_root[first:, first:], response, sizes, needs, price)
        found, is_exact = _best_subset(criterion, budget)
    return terms[found].tolist(), is_exact


def _criterion(
    inverse_root: Floats, response: Floats, sizes: Ints, needs: Bools, price: float
) -> SubsetCriterion:
    """From the columns' inverse Cholesky factor, and the response's column of the factor."""
    starts = np.append(0, sizes.cumsum())
    root = inverse_root / np.linalg.norm(inverse_root, axis=1)[:, None]
    for term in np.flatnonzero(sizes > 1):  # uncorrelated columns within a term tighten the bound
        own = slice(starts[term], starts[term + 1])
        root[own] = np.linalg.qr(root[own].T)[0].T
    return SubsetCriterion(starts, needs, price, inverse=root @ root.T, slopes=root @ response)


def _stepwise_from_gram(solver: LeastSquares, terms: PricedTerms) -> Bools:
    """As `stepwise`, but it sweeps the few terms of its start in, rather than the others out."""
    first, starts, sizes = solver.fixed_rank, terms.starts, np.diff(terms.starts)
    root = solver.inverse_root[first:, first:]
    slopes = root @ solver.root[first:, -1]
    gains = (slopes**2 / np.einsum("ij,ij->i", root, root))[starts[:-1]]
    for term in np.flatnonzero(sizes > 1):
        own = slice(starts[term], starts[term + 1])
        gains[term] = slopes[own] @ np.linalg.solve(root[own] @ root[own].T, slopes[own])
    start = np.log1p(gains / solver.error) > terms.price * sizes

    gram = block(solver.reduced, np.flatnonzero(np.append(solver.usable, True)))
    scales = np.sqrt(np.append(gram.diagonal()[:-1], solver.error))
    gram = gram / scales
    gram /= scales[:, None]
    model = SweptModel.of(terms, gram, np.zeros(len(sizes), dtype=bool))
    model.toggle(np.flatnonzero(start | terms.needs[start].any(axis=0)))
    return descend(model).included


def _wide_terms(sizes: Ints) -> Ints:
    """The few widest terms, if only they keep the search from being exact."""
    widest = np.argsort(-sizes, kind="stable")
    count = np.count_nonzero(sizes[widest][::-1].cumsum() > MOST_COLUMNS)
    return widest[: count if count <= _MOST_WIDE_TERMS and len(sizes) <= MOST_TERMS else 0]


def _around_wide_terms(
    solver: LeastSquares, wide: Ints, sizes: Ints, needs: Bools, price: float, budget: int
) -> tuple[Bools, bool]:
    """Search the other terms with each choice of the wide ones, and take the best."""
    columns, owners = np.flatnonzero(solver.usable), np.repeat(np.arange(len(sizes)), sizes)
    best, least_score, is_exact = np.ones(len(sizes), dtype=bool), math.inf, True
    for choice in itertools.product([False, True], repeat=len(wide)):
        included, excluded = np.zeros((2, len(sizes)), dtype=bool)
        included[wide], excluded[wide] = choice, np.logical_not(choice)
        included |= needs[included].any(axis=0)
        excluded |= needs[:, excluded].any(axis=1)
        if (included & excluded).any():
            continue
        free, settled = ~(included | excluded), int(sizes[included].sum())
        order = np.concatenate([columns[included[owners]], columns[free[owners]], [-1]])
        gram = block(solver.reduced, order)
        root = ordered_cholesky(gram, np.zeros(len(order) - 1))[1]
        error = max(gram[-1, -1] - root[:, -1] @ root[:, -1], solver.error)
        score, root = math.log(error) + price * settled, root[settled:, settled:]
        if free.any():
            response, own_needs = root[:, -1] / math.sqrt(error), needs[np.ix_(free, free)]
            own = _criterion(invert_upper(root[:, :-1]), response, sizes[free], own_needs, price)
            included[free], is_proven = _best_subset(own, budget // 2 ** len(wide))
            model = SweptModel.full(own)
            model.toggle(np.flatnonzero(~included[free]))
            score, is_exact = score + model.score, is_exact and is_proven
        if score < least_score:
            best, least_score = included, score
    return best, is_exact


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
