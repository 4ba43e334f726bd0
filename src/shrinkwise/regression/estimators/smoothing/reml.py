"""The penalty on each working column, from a Gram matrix."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.smoothing.spectrum import (
    LOG_SMOOTHING,
    Spectrum,
    remove_unpenalised,
)
from shrinkwise.regression.estimators.smoothing.variances import VarianceProblem
from shrinkwise.regression.sums.working import WorkingDesign

_FEWEST_SPARE_DF = 5  # with fewer, the candidate columns cannot all be taken out first


class Smoothing(NamedTuple):
    """The penalties, and where the search for them ended, as a start for the next."""

    penalties: Floats  # on each working column, and 0 for the response
    logs: Floats | None = None


def reml_smoothing(
    working: WorkingDesign, gram: Floats, count: int, start: Floats | None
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
    reduced, rank = remove_unpenalised(gram, free, np.append(penalised, ridged))
    rough, df = roughness[penalised], max(count - rank, 1)
    if len(prices) == 1:  # a scan is then cheap, and misses no minimum
        penalties[penalised] = rough * np.exp(Spectrum.of(reduced, rough, df).best_log_smoothing())
        return Smoothing(penalties)
    problem = VarianceProblem(reduced, loadings, prices, df)
    logs = problem.solve(start if start is not None and len(start) == len(prices) else None)
    least, most = np.outer(np.exp(LOG_SMOOTHING[[0, -1]]), rough)
    penalties[penalised] = 1 / problem.variances(logs)[: len(rough)].clip(1 / most, 1 / least)
    return Smoothing(penalties, logs)
