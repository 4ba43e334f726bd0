"""The error of each sampled row, had it been left out of the terms' and its levels' estimates."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.inference.calibration import HeldOutRows
from shrinkwise.regression.inference.prediction import PredictionError
from shrinkwise.regression.levels.rows import LevelRows

_FEWEST_ROWS = 20  # fewer say nothing of the errors' shape
_MOST_LEVERAGE = 0.75  # several factors' leverages only nearly add up, which matters beyond this


def leave_one_out(
    rows: LevelRows, whole: LeastSquares, coefficients: Floats, error: PredictionError
) -> HeldOutRows | None:
    """For working `coefficients`, with the leverages of the full model.

    None if that leaves too few rows to learn from.
    """
    if not len(error.covariance_root):
        return None
    sample, partialling, lift = rows.level_sample, rows.partialling, rows.working.coordinates.lift
    left = sample.partialled(partialling)
    variances = ((lift(whole.inverse_root).T @ left[:-1]) ** 2).sum(axis=0)
    variances += (1 / (partialling.weights + partialling.precision))[sample.levels].sum(axis=0)
    kept = np.flatnonzero(sample.weights * variances < _MOST_LEVERAGE)
    if len(kept) < _FEWEST_ROWS:
        return None
    left, variances, weights = left[:, kept], variances[kept], sample.weights[kept]
    own_share = 1 - weights * variances
    residuals, full_residuals = (
        left[-1] - lift(at) @ left[:-1] for at in (coefficients, whole.full)
    )
    responses = sample.values[-1, kept] + rows.working.shift[-1]
    return HeldOutRows(
        values=sample.values[:-1, kept],
        weights=weights,
        responses=responses,
        errors=residuals + full_residuals * (1 / own_share - 1),
        estimation=error.noise_variance * variances / own_share,
        fitted=responses - residuals,
    )
