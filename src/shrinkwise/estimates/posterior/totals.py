"""Weighted sums of the true values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.estimates.evidence.shared import JOINT_ERRORS, shared_part
from shrinkwise.estimates.posterior.ensemble import Ensemble
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.units import Units

_NORMAL_FREEDOM = 1e6  # Student's t with this many degrees of freedom is the normal
_MOST_SKEW_SHIFT = 1.5  # in sds; the Cornish–Fisher expansion is poor beyond it


@dataclass(frozen=True)
class Total:
    """A weighted sum of the true values.

    Attributes
    ----------
    estimate, sd : float
        Its posterior mean, and a standard deviation that includes the uncertainty about the
        prior, which all units share.
    lower, upper : float
        Its interval, at the fit's level.
    raw : float
        The same sum of the raw values; NaN if one is missing.
    """

    estimate: float
    sd: float
    lower: float
    upper: float
    raw: float


class TotalSums(NamedTuple):
    """What a `Total` is made from. Those of separate blocks add up."""

    estimate: float
    raw: float
    range: Floats  # the least and greatest sums that the support allows
    cumulants: tuple[Floats, ...]  # for each family, (draws, 3): the sum's first three
    # In a hierarchy: draws of the sum's shared error, and its variance were the units independent.
    joint_errors: Floats
    if_independent: float

    @classmethod
    def of(cls, ensemble: Ensemble, units: Units, outcome: int) -> TotalSums:
        """From a block whose `weights` are those of the sum."""
        units, likelihood = units.take(units.weights[:, 0] != 0), ensemble.likelihood
        weight = units.weights[:, 0]

        def cumulants(priors: tuple[Prior, ...]) -> Floats:
            rows = []
            for prior in priors:
                working = ensemble.located(prior, units).posterior(units)
                posterior = likelihood.scale.reported(working.outcome(outcome))
                deviation = posterior.mean - posterior.expectation
                third = posterior.average(deviation * (deviation**2 + 3 * posterior.var))[0]
                mean, variance = likelihood.scale.mean(working)[outcome], posterior.variance[0]
                rows.append([weight @ mean, weight**2 @ variance, weight**3 @ third])
            return np.array(rows)

        ends = np.sort(np.outer(weight, likelihood.support), axis=1)
        return cls(
            float(weight @ ensemble.estimates(units)[:, outcome]),
            float(weight @ likelihood.raw_values(units)[0][:, outcome]),
            ends.sum(axis=0),
            tuple(cumulants(family.priors) for family in ensemble.draws),
            *_joint_errors(ensemble, units),
        )

    def total(self, ensemble: Ensemble, level: float) -> Total:
        """Units are independent given the prior; the draws add what they share."""
        variance = third = variance_error = within = 0.0
        for family, cumulants in zip(ensemble.draws, self.cumulants, strict=True):
            means, variances, thirds = cumulants.T
            deviation = (means - self.estimate) * math.sqrt(family.variance_ratio)
            shared = family.share * np.mean(deviation**2)
            third += family.share * np.mean(deviation * (deviation**2 + 3 * variances) + thirds)
            within += family.share * variances.mean()
            variance += shared
            variance_error += shared**2 / len(means)
        joint = float(np.mean(self.joint_errors**2))
        variance += max(within - self.if_independent, 0) + joint
        variance_error += joint**2 / len(self.joint_errors)
        # The shared part is itself estimated from a few draws (Satterthwaite).
        freedom = variance**2 / variance_error if variance_error > 0 else math.inf
        quantile = float(stdtrit(min(freedom, _NORMAL_FREEDOM), (1 + level) / 2))
        # A sum of few units can be lopsided. Its long side is stretched (Cornish and Fisher).
        sd = math.sqrt(variance)
        shift = third / sd**3 * (quantile**2 - 1) / 6 if sd**3 else 0.0
        shift = float(np.clip(shift, -_MOST_SKEW_SHIFT, _MOST_SKEW_SHIFT))
        lower = max(self.estimate + sd * (min(shift, 0) - quantile), self.range[0])
        upper = min(self.estimate + sd * (max(shift, 0) + quantile), self.range[1])
        return Total(self.estimate, sd, float(lower), float(upper), self.raw)


def _joint_errors(ensemble: Ensemble, units: Units) -> tuple[Floats, float]:
    if JOINT_ERRORS not in units.statistics:
        return np.zeros(1), 0.0
    working = ensemble.posterior(units)
    variance, reported = working.variance[0], ensemble.likelihood.scale.reported(working)
    errors, share = shared_part(units, variance)
    weight = units.weights[:, 0] * np.sqrt(reported.variance[0] / (variance + TINY))
    return weight @ errors, float(weight**2 @ (share * variance))
