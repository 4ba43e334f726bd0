"""The held-out errors of a fit, row by row, and the law that they follow."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.validation import CrossValidation
from shrinkwise.regression.inference.error_law import ErrorLaw, fit_error_law
from shrinkwise.regression.inference.prediction import PredictionError
from shrinkwise.regression.loss import NONE_HELD, Held

_MOST_LEVERAGE = 0.99  # a row beyond it alone decides a coefficient, like a level never seen


def calibrate(
    validation: CrossValidation,
    fit: Callable[[Held], Floats],
    error: PredictionError,
    by_folds: bool,
) -> ErrorLaw | None:
    """The law of the sampled rows' errors: each with its fold held out, or else itself alone."""
    rows, whole, lift = validation.rows, validation.whole, validation.working.coordinates.lift
    labels = rows.by_fold.labels if by_folds else None
    sample = rows.sample
    leverages = np.zeros(len(sample.folds))
    if len(error.covariance_root):
        leverages = ((lift(whole.inverse_root).T @ sample.values[:-1]) ** 2).sum(axis=0)
    own_share = np.maximum(1 - leverages, 1 - _MOST_LEVERAGE)

    if labels is None:
        errors = sample.residuals(lift(fit(NONE_HELD)))
        if leverages.any():
            errors += sample.residuals(lift(whole.full)) * leverages / own_share
    else:
        errors = np.full(len(leverages), np.nan)
        for coefficients, fold in validation.each_fold(fit, lambda *pair: pair, NONE_HELD):
            errors = np.where(
                sample.folds == labels[fold], sample.residuals(lift(coefficients)), errors
            )

    estimation = ((error.covariance_root @ sample.values[:-1]) ** 2).sum(axis=0) / own_share
    kept = (leverages < _MOST_LEVERAGE) & ~np.isnan(errors)
    values = sample.values[:, kept] / sample.values[0, kept]
    predictions = values[-1] - errors[kept] / sample.values[0, kept] + rows.working.shift[-1]
    standardised = errors[kept] / np.sqrt(error.noise_variance + estimation[kept])
    return fit_error_law(standardised, predictions, values[:-1], bool(rows.reader.roles.time))
