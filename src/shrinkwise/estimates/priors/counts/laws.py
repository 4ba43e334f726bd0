"""Counts as a linear problem on the log odds."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.counts.mixture import successes_and_failures
from shrinkwise.estimates.priors.effects.links import Linearised, Link
from shrinkwise.estimates.units import Units

_LARGEST_LOG_ODDS = 35  # past this, a rate rounds to 1
_PLAUSIBLE_VARIANCE = 1.0  # of log odds: odds that differ by a factor of e are common


def pooled_log_odds(units: Units) -> float:
    """With half a success and half a failure added."""
    successes, failures = successes_and_failures(units)
    return float(np.log((successes.sum() + 0.5) / (failures.sum() + 0.5)))


class LogitLink(Link):
    """The working residuals and variances of logistic regression."""

    longest_step = 1.5
    free_variance = 9.0  # keeps the centre finite when nothing succeeded

    def inverse(self, centre: Floats) -> Floats:
        return expit(centre)

    def overall(self, units: Units) -> tuple[float, float]:
        return pooled_log_odds(units), _PLAUSIBLE_VARIANCE

    def linearised(self, units: Units, centre: Floats) -> Linearised:
        successes, failures = successes_and_failures(units)
        centre = np.clip(centre, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
        rate, rest = expit(centre), expit(-centre)
        noise = 1 / ((successes + failures) * rate * rest)
        return Linearised((successes * rest - failures * rate) * noise, noise)
