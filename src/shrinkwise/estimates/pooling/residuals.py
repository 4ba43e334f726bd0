"""Each unit's distance from the centre, in its own standard deviations."""

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.pooling.centre import FittedCentre
from shrinkwise.estimates.pooling.rows import covariance
from shrinkwise.estimates.units import Units

_LEAST_FREEDOM = 1e-8  # a unit with less fits itself exactly, and has no residual


def standardised_residuals(centre: FittedCentre, units: Units) -> Floats:
    """(n, d): r / √(noise + τ² − the centre's error variance), as metafor's ``rstandard``.

    A suppressed count has none.
    """
    units = centre.likelihood.as_fitted(units)
    training, standardised = centre.training, np.full_like(units.y, np.nan)
    for at in range(units.d):
        regression, variance = centre.regression(at, follows=True), centre.cov[at, at, None]
        sample, rows = regression.rows(training.refit_sample), regression.rows(units)
        information = sample.information(sample.weights(variance))[0]
        information *= training.census.observed[at] / max(len(sample.residual), 1)
        if effects := training.goal.effects:
            information += np.diag(effects.precision(regression.terms)[:, at])
        weight = rows.weights(variance)[0]
        freedom = 1 - weight * rows.design.variances(covariance(information))
        freedom[(freedom < _LEAST_FREEDOM) | (rows.hidden > 0)] = np.nan
        standardised[units.seen[:, at], at] = rows.residual * np.sqrt(weight / freedom)
    return standardised
