"""Which pairs s(.)^2 tries, when it cannot afford them all.

They are those whose columns matter most alone. That does not look at a pair's own effect, so
cross-validation can judge it. Only a pair whose effect is beyond doubt goes before them.
"""

from __future__ import annotations

import math

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.grams import block, squared_lengths
from shrinkwise.core.limits import MAX_DESIGN_COLUMNS
from shrinkwise.formula.bases import Factor, Margin, Number, Smooth
from shrinkwise.formula.smooths import pair, pair_margin
from shrinkwise.formula.splines import spread_spline
from shrinkwise.regression.estimators.validation import CrossValidation
from shrinkwise.regression.inference.curves.sampled import SampledInputs
from shrinkwise.regression.loss import Loss
from shrinkwise.regression.sums.working import WorkingDesign

_COLUMNS_PER_ROW, _MOST_COLUMNS = 3, 400  # for all pairs: the time grows as their cube
_MOST_COLUMNS_OF_A_PAIR = 40  # so a factor with very many levels is in none
_B_SPLINES = 8  # ample for a cubic in a column's position
_LEAST_IMPORTANCE = 0.02  # of the strongest column's, so that one with no effect still has a rank
# The largest of m null χ² statistics is about 2 log m, and passes it by this much once in fifty.
_BEYOND_DOUBT = 6.0


def choose_pairs(loss: Loss) -> tuple[Smooth, ...]:
    """Those to add to the additive model of `loss`. None without s(.)^2, or rows to spare."""
    rows, working = loss.rows, loss.rows.working
    terms = [
        term
        for term, atoms in enumerate(rows.wanted.formula.terms)
        if len(atoms) == 1 and atoms[0].may_pair
    ]
    if len(terms) < 2 or working.count <= working.unpenalised:
        return ()
    coefficients = CrossValidation(rows, loss, may_thread=False).whole.full
    inputs = SampledInputs(working, loss.residual_sample(coefficients))
    found = {term: each for term in terms if (each := _margin_of(term, inputs))}
    if len(found) < 2:
        return ()
    margins = [(margin, variances) for margin, variances, _ in found.values()]
    first, second = np.triu_indices(len(found), 1)
    scores = _scores(list(found.values()), inputs)[first, second]
    with_bends = ([term, working.design.bend_of.get(term, term)] for term in found)
    importance = np.array([effect_size(working, coefficients, terms) for terms in with_bends])
    importance += _LEAST_IMPORTANCE * importance.max()
    is_clear = scores > 2 * math.log(len(scores)) + _BEYOND_DOUBT
    order = np.lexsort([-importance[first] * importance[second], -np.where(is_clear, scores, 0)])

    sizes = np.array([len(variances) for _, variances in margins])
    widths = sizes[first] * sizes[second]
    order = order[widths[order] <= _MOST_COLUMNS_OF_A_PAIR]
    room = MAX_DESIGN_COLUMNS - working.design.starts[-1]
    budget = min(_COLUMNS_PER_ROW * working.count, _MOST_COLUMNS, room)
    chosen = np.sort(order[widths[order].cumsum() <= budget])
    return tuple(pair(margins[first[at]], margins[second[at]]) for at in chosen)


def _margin_of(term: int, inputs: SampledInputs) -> tuple[Margin, Floats, Floats] | None:
    """A term's functions in a pair, their variances and its sampled input, if it can be in one."""
    design, weights = inputs.working.design, inputs.sample.root_weights**2
    basis = design.bases[design.terms[term][0].basis]
    if isinstance(basis, Factor) and 1 < len(basis.levels) <= _MOST_COLUMNS_OF_A_PAIR:
        places = inputs.levels(term)
        return (
            (*pair_margin(basis, places, weights), places) if len(np.unique(places)) > 1 else None
        )
    if isinstance(basis, Number) and (values := inputs.numbers(term)) is not None:
        spline = spread_spline(basis.argument, np.unique(values), _B_SPLINES)
        return *pair_margin(spline, values, weights), values
    return None


def _scores(margins: list[tuple[Margin, Floats, Floats]], inputs: SampledInputs) -> Floats:
    """Each pair's robust score statistic, on the scale of χ² with one degree of freedom."""
    functions = np.vstack([margin.at(values) for margin, _, values in margins])
    residuals = inputs.sample.residuals * inputs.sample.root_weights
    spreads = (functions * residuals) ** 2 @ functions.T**2
    squares = (functions * residuals @ functions.T) ** 2 / np.where(spreads > 0, spreads, np.inf)
    shares = [variances / np.linalg.norm(variances) for _, variances, _ in margins]
    starts = np.cumsum([0, *map(len, shares[:-1])])
    excess = (squares - 1) * np.outer(*[np.concatenate(shares)] * 2)
    return 1 + np.add.reduceat(np.add.reduceat(excess, starts), starts, axis=1)


def effect_size(working: WorkingDesign, coefficients: Floats, terms: list[int]) -> float:
    """The root sum of squares of what some terms add to the fit."""
    own = np.flatnonzero(np.isin(working.coordinates.terms[:-1], terms))
    size = float(squared_lengths(block(working.gram, own), coefficients[own]))
    return math.sqrt(max(size, 0))
