"""The penalty on each working column, from a Gram matrix."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from shrinkwise.core.arrays import Floats
from shrinkwise.core.grams import Gram, formed
from shrinkwise.regression.estimators.smoothing.spectrum import (
    LOG_SMOOTHING,
    Spectrum,
    each_alone,
    remove_unpenalised,
)
from shrinkwise.regression.estimators.smoothing.variances import VarianceProblem
from shrinkwise.regression.sums.working import WorkingDesign

_FEWEST_SPARE_DF = 5  # with fewer, the candidate columns cannot all be taken out first
_MOST_ESCAPES, _CLEAR_GAIN = 8, 0.05  # from a local minimum; and in deviance


class Smoothing(NamedTuple):
    """The penalties, and where the search for them ended, as a start for the next."""

    penalties: Floats  # on each working column, and 0 for the response
    logs: Floats | None = None


def reml_smoothing(
    working: WorkingDesign, gram: Gram, count: int, start: Floats | None
) -> Smoothing:
    """That of `count` rows with this working Gram matrix."""
    roughness, penalties = working.coordinates.roughness, np.zeros(len(gram))
    if not working.smooths:
        return Smoothing(penalties)
    penalised, (loadings, prices) = np.flatnonzero(roughness), working.prior
    free, ridged = np.flatnonzero(roughness[:-1] == 0), np.zeros(0, dtype=np.int64)
    if count < working.unpenalised + _FEWEST_SPARE_DF:
        free = free[free < working.fixed]
        if working.optional.any():  # or a bend would stand in for its own straight line
            ridged = np.arange(working.fixed, working.size)
            loadings = block_diag(loadings, 1 / working.gram.diagonal()[ridged])
            prices = np.append(prices, 0.0)
    reduced, rank = remove_unpenalised(formed(gram), free, np.append(penalised, ridged))
    rough, df = roughness[penalised], max(count - rank, 1)
    if len(prices) == 1:  # a scan is then cheap, and misses no minimum
        penalties[penalised] = rough * np.exp(Spectrum.of(reduced, rough, df).best_log_smoothing())
        return Smoothing(penalties)
    problem = VarianceProblem(reduced, loadings, prices, df)
    if start is not None and len(start) == len(prices):
        logs = problem.solve(start)
    else:
        logs = problem.solve()
        for _ in range(0 if len(ridged) else _MOST_ESCAPES):
            if (better := _better_minimum(problem, logs, working)) is None:
                break
            logs = problem.solve(better)
    penalties[penalised] = _penalties(problem, logs, rough)
    return Smoothing(penalties, logs)


def _penalties(problem: VarianceProblem, logs: Floats, rough: Floats) -> Floats:
    least, most = np.outer(np.exp(LOG_SMOOTHING[[0, -1]]), rough)
    return 1 / problem.variances(logs)[: len(rough)].clip(1 / most, 1 / least)


def _better_minimum(
    problem: VarianceProblem, logs: Floats, working: WorkingDesign
) -> Floats | None:
    """Scan each s(x) with the rest held: a skewed column's likelihood may have several minima."""
    roughness, terms = working.coordinates.roughness, working.coordinates.terms
    is_scanned = [terms[own[0]] not in working.design.smooth_terms for own in working.smooths]
    if not any(is_scanned) or not problem.reduced[-1, -1] > 0:
        return None
    rough, sizes = roughness[roughness > 0], [len(columns) for columns in working.smooths]
    penalties, firsts = _penalties(problem, logs, rough), np.cumsum([0, *sizes])
    best, most_gain = None, _CLEAR_GAIN
    for at, gram in enumerate(each_alone(problem.reduced, sizes, penalties)):
        if not (is_scanned[at] and gram[-1, -1] > 0):
            continue
        first = firsts[at]
        spectrum = Spectrum.of(gram, rough[first : firsts[at + 1]], problem.df)
        found = spectrum.best_log_smoothing()
        now, then = spectrum.deviance(np.array([np.log(penalties[first] / rough[first]), found]))
        if now - then > most_gain:
            loadings = problem.unit_loadings[:, first]
            best, most_gain = logs.copy(), now - then
            best[loadings.argmax()] = np.log1p(np.exp(-found) / (rough[first] * loadings.max()))
    return best
