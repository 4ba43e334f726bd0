"""Whether a formula's straight lines miss curves. It looks at a bounded sample of residuals."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.formula.bases import BoundedNumber, Number, Smooth
from shrinkwise.formula.smooths import FEWEST_TO_BEND, bend
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.estimators.smoothing.spectrum import remove_unpenalised
from shrinkwise.regression.estimators.smoothing.variances import VarianceProblem
from shrinkwise.regression.inference.curves.sampled import SampledInputs
from shrinkwise.regression.loss import Loss

_MOST_ROWS, _MOST_SCREENED, _MOST_BENT, _B_SPLINES = 4_000, 100, 8, 8
_FEWEST_SPARE_DF = 20
_FOLDS = 10  # if the fit dealt none
# A column is tried if its bend explains so many standard deviations more than chance would.
_WORTH_TRYING = 2.5
# Clearly better is to save this share of the held-out error, and so many standard errors.
_LEAST_GAIN, _LEAST_SCORE = 0.02, 2.0
_NAMED_SHARE = 0.2  # of the largest bend's sum of squares


class MissedCurves(NamedTuple):
    """The columns that bend, the most first, and the share of the error that curves would save."""

    columns: list[Number]
    gain: float


class _Tried(NamedTuple):
    number: Number
    smooth: Smooth
    line: Floats  # weighted, like `waves`
    waves: Floats  # the bend's columns, less what the line and the constant explain
    score: float


def missed_curves(loss: Loss, whole: LeastSquares) -> MissedCurves | None:
    """What curves in the plain numbers would add to the full model, if that is clear."""
    if whole.is_wide or whole.df < _FEWEST_SPARE_DF or not (terms := _plain_numbers(whole)):
        return None
    sample = loss.residual_sample(whole.full, _MOST_ROWS)
    inputs = SampledInputs(whole.working, sample)
    tried = [each for term, number in terms if (each := _try(term, number, inputs))]
    tried = sorted(tried, key=lambda each: -each.score)[:_MOST_BENT]
    if not tried:
        return None

    lines = np.vstack([sample.root_weights, *(each.line for each in tried)])
    values = np.vstack([lines, *(each.waves for each in tried), sample.residuals])
    owners = np.repeat(range(len(tried)), [len(each.waves) for each in tried])
    values[len(lines) : -1] *= _prior_sds(values, len(lines), tried, owners)[:, None]
    penalties = np.diag(np.append(np.zeros(len(lines)), np.ones(len(owners))))
    gram = values @ values.T

    def fit(gram: Floats) -> Floats:
        return np.linalg.lstsq(gram[:-1, :-1] + penalties, gram[:-1, -1])[0]

    folds = sample.folds if np.ptp(sample.folds) else np.arange(len(sample.folds)) % _FOLDS
    gains = sample.residuals**2
    for fold in np.unique(folds):
        held = values[:, folds == fold]
        gains[folds == fold] -= (held[-1] - fit(gram - held @ held.T) @ held[:-1]) ** 2
    least = max(_LEAST_GAIN * gram[-1, -1], _LEAST_SCORE * gains.std() * math.sqrt(len(gains)))
    if not gains.sum() > least:
        return None
    parts = fit(gram)[len(lines) :, None] * values[len(lines) : -1]
    sizes = np.array([(parts[owners == at].sum(axis=0) ** 2).sum() for at in range(len(tried))])
    named = [
        tried[at].number for at in np.argsort(-sizes) if sizes[at] >= _NAMED_SHARE * max(sizes)
    ]
    return MissedCurves(named, float(gains.sum() / gram[-1, -1]))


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


def _try(term: int, number: Number, inputs: SampledInputs) -> _Tried | None:
    """A column's bend, unless it explains no more of the residuals than chance might."""
    values, sample = inputs.numbers(term), inputs.sample
    if values is None or len(distinct := np.unique(values)) < FEWEST_TO_BEND:
        return None
    smooth = bend(number.argument, distinct, _B_SPLINES)
    line = sample.root_weights * (values - values.mean()) / values.std()
    waves = sample.root_weights * smooth.at([values])
    straight = np.linalg.qr(np.column_stack([sample.root_weights, line]))[0]
    waves -= waves @ straight @ straight.T
    count = len(waves) - 1  # one combination of the waves is the line
    scores = waves @ sample.residuals
    explained = scores @ np.linalg.lstsq(waves @ waves.T, scores)[0]
    noise = np.mean(sample.residuals**2)
    if not explained > noise * (count + _WORTH_TRYING * math.sqrt(2 * count)):
        return None
    return _Tried(number, smooth, line, waves, float(explained))


def _prior_sds(values: Floats, lines: int, tried: list[_Tried], owners: Ints) -> Floats:
    """Those of the waves, which follow the `lines` first rows. Each bend is of the smooth kind."""
    components = [each.smooth.components[0] for each in tried]
    variances = np.concatenate([component.variances for component in components])
    loadings = np.where(np.arange(len(tried))[:, None] == owners, variances, 0.0)
    free, penalised = np.split(np.arange(len(values) - 1), [lines])
    reduced, rank = remove_unpenalised(values @ values.T, free, penalised)
    prices = np.array([component.price for component in components])
    problem = VarianceProblem(reduced, loadings, prices, values.shape[1] - rank)
    return np.sqrt(problem.variances(problem.solve()))
