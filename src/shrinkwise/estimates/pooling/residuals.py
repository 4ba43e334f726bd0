"""Each unit's distance from the centre, in its own standard deviations."""

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.pooling.centre import FittedCentre
from shrinkwise.estimates.pooling.rows import covariance
from shrinkwise.estimates.units import Units

_LEAST_RESIDUAL_SHARE = 1e-8  # one less the leverage: a unit with less fits itself exactly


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
        residual_share = 1 - weight * rows.design.variances(covariance(information))
        residual_share[(residual_share < _LEAST_RESIDUAL_SHARE) | (rows.hidden > 0)] = np.nan
        standardised[units.seen[:, at], at] = rows.residual * np.sqrt(weight / residual_share)
    return standardised
