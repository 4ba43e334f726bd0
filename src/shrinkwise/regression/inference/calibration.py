"""The held-out errors of a fit, row by row, and what they teach its predictions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.formula.inverse import Inverse
from shrinkwise.regression.estimators.validation import CrossValidation
from shrinkwise.regression.inference.error_law import fit_error_law
from shrinkwise.regression.inference.original_mean import fit_mean_shift
from shrinkwise.regression.inference.prediction import PredictionError
from shrinkwise.regression.inference.weight_law import fit_weight_law
from shrinkwise.regression.sums.fold_grams import NONE_HELD, Held

_MOST_LEVERAGE = 0.99  # a row beyond it alone decides a coefficient, like a level never seen


class HeldOutRows(NamedTuple):
    """Sampled rows, not multiplied by their weights. Responses are less any offset."""

    values: Floats  # (1, design) less the centre
    weights: Floats
    responses: Floats
    errors: Floats
    estimation: Floats  # the variance of each prediction
    fitted: Floats  # the predictions with no row held out

    @property
    def predictions(self) -> Floats:
        return self.responses - self.errors


def hold_out(
    validation: CrossValidation,
    fit: Callable[[Held], Floats],
    coefficients: Floats,
    error: PredictionError,
    by_folds: bool,
) -> HeldOutRows:
    """The sampled rows and their errors: each with its fold held out, or else itself alone."""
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
        for refitted, fold in validation.each_fold(fit, lambda *pair: pair, NONE_HELD):
            errors = np.where(
                sample.folds == labels[fold], sample.residuals(lift(refitted)), errors
            )

    estimation = ((error.covariance_root @ sample.values[:-1]) ** 2).sum(axis=0) / own_share
    kept = (leverages < _MOST_LEVERAGE) & ~np.isnan(errors)
    kept &= ~np.isin(sample.positions, rows.copy_positions)
    root_weights, origin = sample.values[0, kept], rows.working.shift[-1]
    values = sample.values[:, kept] / root_weights
    return HeldOutRows(
        values=values[:-1],
        weights=root_weights**2,
        responses=values[-1] + origin,
        errors=errors[kept] / root_weights,
        estimation=estimation[kept] / root_weights**2,
        fitted=lift(coefficients) @ values[:-1] + origin,
    )


def with_weight_law(error: PredictionError, held: HeldOutRows) -> PredictionError:
    """Learn how the noise of means falls with the weight, if there are weights."""
    if error.weights is None:
        return error
    law = fit_weight_law(held.errors, held.weights, held.estimation, error.noise_variance)
    return replace(error, mean_weight_law=law)


def with_error_law(error: PredictionError, held: HeldOutRows, is_forecast: bool) -> PredictionError:
    """Let intervals follow the weights as means do, and learn the law of what is left."""
    if error.mean_weight_law and error.mean_weight_law.power < 1:
        error = replace(error, interval_weight_law=error.mean_weight_law)
    variances = error.noise(held.weights, error.interval_weight_law) + held.estimation
    standardised = held.errors / np.sqrt(variances)
    law = fit_error_law(standardised, held.predictions, held.values, is_forecast)
    return replace(error, law=law)


def with_mean_shift(
    error: PredictionError, held: HeldOutRows, inverse: Inverse, is_forecast: bool
) -> PredictionError:
    """Correct the means on the original scale, if they miss the responses."""
    # Forecasts that ran high or low in the past need not do so again.
    predictions = held.fitted if is_forecast else held.predictions
    noise = error.noise(held.weights, error.mean_weight_law)
    smearing = error.smearing(inverse, predictions, held.values, noise)
    return replace(error, mean_shift=fit_mean_shift(smearing, held.responses))
