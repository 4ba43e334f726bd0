"""Whether a formula's straight lines miss curves. It looks at a bounded sample of residuals."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.formula.bases import BoundedNumber, Number, Smooth
from shrinkwise.formula.smooths import FEWEST_TO_BEND, bend
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.estimators.smoothing.spectrum import remove_unpenalised
from shrinkwise.regression.estimators.smoothing.variances import VarianceProblem
from shrinkwise.regression.inference.curves.sampled import SampledInputs
from shrinkwise.regression.loss import Loss, ResidualSample

_MOST_ROWS, _MOST_SCREENED, _MOST_BENT, _B_SPLINES = 4_000, 100, 8, 8
_FEWEST_SPARE_DF = 20
_FOLDS = 10  # if the fit dealt none
_SCREENED_DEGREE, _WORTH_TRYING = 6, 2.5  # see `_promise`
_NEARLY_ALIASED = 1e-8  # as an evenly spread column is with its rank
# Clearly better is to save this share of the held-out error, and so many standard errors.
_LEAST_GAIN, _LEAST_SCORE = 0.02, 1.5
_MOST_NAMED, _NAMED_SHARE = 4, 0.2  # of the greatest promise


class MissedCurves(NamedTuple):
    """The columns that bend, the most first, and the share of the error that curves would save."""

    columns: list[Number]
    gain: float


class _Tried(NamedTuple):
    smooth: Smooth
    line: Floats  # weighted, like the smooth's columns
    bends: Floats


def missed_curves(loss: Loss, whole: LeastSquares) -> MissedCurves | None:
    """What curves in the plain numbers would add to the full model, if that is clear."""
    if whole.is_wide or whole.df < _FEWEST_SPARE_DF or not (terms := _plain_numbers(whole)):
        return None
    sample = loss.residual_sample(whole.full, _MOST_ROWS)
    inputs = SampledInputs(whole.working, sample)
    columns = {number: inputs.numbers(term) for term, number in terms}
    varying = {number: values for number, values in columns.items() if values is not None}
    promise = {number: _promise(values, sample) for number, values in varying.items()}
    best = sorted(promise, key=lambda number: -promise[number])[:_MOST_BENT]
    tried = [
        _tried(at, varying[at], sample.root_weights) for at in best if promise[at] > _WORTH_TRYING
    ]
    if not tried:
        return None

    lines = np.vstack([sample.root_weights, *(each.line for each in tried)])
    values = np.vstack([lines, *(each.bends for each in tried), sample.residuals])
    owners = np.repeat(range(len(tried)), [len(each.bends) for each in tried])
    values[len(lines) : -1] *= _prior_sds(values, len(lines), tried, owners)[:, None]
    penalties = np.diag(np.append(np.zeros(len(lines)), np.ones(len(owners))))
    gram = values @ values.T
    folds = sample.folds if np.ptp(sample.folds) else np.arange(len(sample.folds)) % _FOLDS
    gains = sample.residuals**2
    for fold in np.unique(folds):
        held = values[:, folds == fold]
        training = gram - held @ held.T
        fit = np.linalg.lstsq(training[:-1, :-1] + penalties, training[:-1, -1])[0]
        gains[folds == fold] -= (held[-1] - fit @ held[:-1]) ** 2
    least = max(_LEAST_GAIN * gram[-1, -1], _LEAST_SCORE * gains.std() * math.sqrt(len(gains)))
    if not gains.sum() > least:
        return None
    clearest = [
        at for at in best if promise[at] > max(_NAMED_SHARE * promise[best[0]], _WORTH_TRYING)
    ]
    return MissedCurves(clearest[:_MOST_NAMED], float(gains.sum() / gram[-1, -1]))


def _plain_numbers(whole: LeastSquares) -> list[tuple[int, Number]]:
    """The terms that are one number which may not bend. Of very many, those that matter most."""
    working, design = whole.working, whole.working.design
    sizes = whole.full**2 * whole.gram.diagonal()[:-1]
    found = []
    for term in working.coordinates.terms[np.argsort(-sizes, kind="stable")].tolist():
        if term >= 0 and len(design.terms[term]) == 1:
            basis = design.bases[design.terms[term][0].basis]
            if isinstance(basis, Number) and not isinstance(basis, BoundedNumber):
                found.append((term, basis))
    return found[:_MOST_SCREENED]


def _promise(values: Floats, sample: ResidualSample) -> float:
    """By how many standard deviations a polynomial in a column's rank explains more than chance."""
    distinct, ranks = np.unique(values, return_inverse=True)
    if len(distinct) < FEWEST_TO_BEND:
        return 0.0
    powers = legvander(np.linspace(-1, 1, len(distinct)), _SCREENED_DEGREE)[ranks].T
    columns = np.vstack([powers, _standardised(values)]) * sample.root_weights
    scores = columns @ sample.residuals
    slopes, _, rank, _ = np.linalg.lstsq(columns @ columns.T, scores, rcond=_NEARLY_ALIASED)
    count = max(rank - 2, 1)  # the residuals have no part along the constant and the line
    return (scores @ slopes / np.mean(sample.residuals**2) - count) / math.sqrt(2 * count)


def _standardised(values: Floats) -> Floats:
    return (values - values.mean()) / values.std()


def _tried(number: Number, values: Floats, root_weights: Floats) -> _Tried:
    smooth = bend(number.argument, np.unique(values), _B_SPLINES)
    line, bends = _standardised(values) * root_weights, smooth.at([values]) * root_weights
    return _Tried(smooth, line, bends)


def _prior_sds(values: Floats, lines: int, tried: list[_Tried], owners: Ints) -> Floats:
    """Those of the bends, which follow the `lines` first rows."""
    components = [each.smooth.components[0] for each in tried]
    variances = np.concatenate([component.variances for component in components])
    loadings = np.where(np.arange(len(tried))[:, None] == owners, variances, 0.0)
    free, penalised = np.split(np.arange(len(values) - 1), [lines])
    reduced, rank = remove_unpenalised(values @ values.T, free, penalised)
    prices = np.array([component.price for component in components])
    problem = VarianceProblem(reduced, loadings, prices, values.shape[1] - rank)
    return np.sqrt(problem.variances(problem.solve()))
