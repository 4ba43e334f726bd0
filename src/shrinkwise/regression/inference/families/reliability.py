"""Whether held-out probabilities and counts come true as often as they say."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.catalogue import Estimator
from shrinkwise.regression.estimators.lines import Fitter
from shrinkwise.regression.glm.deviance import Deviance
from shrinkwise.regression.glm.observations import Observations
from shrinkwise.regression.sums.fold_grams import NONE_HELD

_MOST_STEPS, _SETTLED_STEP = 100, 1e-6
_LEAST_SPREAD = 1e-8  # predictions that vary less within every fold have no slope


class Bands(NamedTuple):
    """Rows grouped by their predicted mean, from the lowest to the highest."""

    predicted: Floats
    observed: Floats
    lower: Floats
    upper: Floats
    rows: Floats


def held_out_rows(fitter: Fitter, loss: Deviance, estimator: Estimator) -> Observations:
    """The sample with two columns: 1, and η less the offset, from a fit without the row's fold."""
    parts, labels, sample = [], loss.rows.by_fold.labels, loss.sample
    folds = fitter.validation.each_fold(
        lambda held: estimator.fit(fitter, held), lambda *pair: pair, NONE_HELD
    )
    for fit, fold in folds:
        rows = sample.only(sample.folds == labels[fold])
        parts.append(replace(rows, columns=np.array([np.ones(len(rows)), fit @ rows.columns])))
    return Observations.joined(parts)


def calibration_slope(rows: Observations) -> float:
    """That of the responses on their held-out η: below 1 if predictions are too extreme.

    NaN if the predictions are constant, or separate the outcomes.
    """
    spreads = (np.ptp(rows.columns[1, rows.folds == fold]) for fold in np.unique(rows.folds))
    if max(spreads, default=0.0) < _LEAST_SPREAD:
        return np.nan
    point = np.array([0.0, 1.0])
    for _ in range(_MOST_STEPS):
        found = rows.derivatives(point)
        step = np.linalg.lstsq(found.information, found.score)[0]
        if abs(step).max() < _SETTLED_STEP:
            return float(point[1] + step[1])
        while rows.deviances(point + step) > found.deviance and abs(step).max() > _SETTLED_STEP:
            step /= 2
        point += step
    return np.nan


def calibration_bands(rows: Observations, count: int, dispersion: float, level: float) -> Bands:
    """Bands of about equally many rows, with a score interval for each observed mean."""
    from scipy.special import ndtri

    means = rows.family.mean(rows.predictors(np.array([0.0, 1.0])))
    edges = np.quantile(means, np.arange(1, count) / count)
    bands = np.unique(np.searchsorted(edges, means), return_inverse=True)[1]
    weights = np.bincount(bands, rows.weights)
    predicted, observed = (
        np.bincount(bands, rows.weights * each) / weights for each in (means, rows.responses)
    )
    ends = rows.family.score_interval(observed, dispersion * ndtri(0.5 + level / 2) ** 2 / weights)
    return Bands(predicted, observed, *ends, np.bincount(bands).astype(float))
