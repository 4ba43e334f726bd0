"""The priors on a single beta's or gamma's own parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.estimates.priors.counts.events import FewEvents
from shrinkwise.estimates.priors.counts.laws import CountLaw
from shrinkwise.estimates.priors.counts.objective import ROOT, SLOPE
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.criterion import SLOPE_SD

# Weak priors, which keep the fit finite when nothing succeeded for a covariate.
_PSEUDO_EVENTS, _COEFFICIENT_SD, _ROOT_SD = 0.1, 3.0, 10.0
# A few events decide nothing, so the priors must be ones to believe: Jeffreys's for the rate, a
# half-t₃ for √dispersion, and odds that change by a factor of about 1.6 for a covariate's sd.
_JEFFREYS_EVENTS, _STUDENT_POWER, _LIKELY_COEFFICIENT_SD = 0.5, 2.0, 0.5


@dataclass(frozen=True)
class PriorPenalty:
    """Minus the log prior: normal, times a beta for the rate and a power for the dispersion φ."""

    mean: Floats  # (weightings, parameters)
    sds: Floats  # (parameters,)
    pseudo_events: float
    power: float = 0.0  # the penalty has power · log(1 + rate · φ)
    rate: float = 1.0

    @classmethod
    def of(cls, law: CountLaw, training: Training, follows: int) -> PriorPenalty:
        """For these counts, and a centre with a curve of this degree."""
        goal, is_few = training.goal, FewEvents.find(law, training) is not None
        sds = np.full(
            goal.terms(follows) + 2, _LIKELY_COEFFICIENT_SD if is_few else _COEFFICIENT_SD
        )
        sds[0], sds[ROOT], sds[SLOPE] = np.inf, _ROOT_SD, SLOPE_SD
        mean = np.zeros((training.weightings, len(sds)))
        mean[:, 0] = law.origin((training.parent or training).pilot)
        if effects := goal.effects:
            mean[:, effects.rows] = effects.mean[..., 0]
            sds[effects.rows] = np.sqrt(effects.variance[:, 0])
        if is_few:
            return cls(mean, sds, _JEFFREYS_EVENTS, _STUDENT_POWER)
        return cls(mean, sds, _PSEUDO_EVENTS)

    @property
    def origin(self) -> float:
        """The intercept that the prior on the rate is symmetric about."""
        return float(self.mean[0, 0])

    def restricted(self, law: CountLaw, training: Training) -> PriorPenalty:
        """As in REML, with the dispersion given back what fitting the effects takes from it.

        Half the log determinant of their information falls as each unit's log variance rises, in
        proportion to its leverage.
        """
        effects, units = training.goal.effects, training.pilot
        if not effects or effects.is_pinned or FewEvents.find(law, training):
            return self
        model = effects.models[0]
        leverage, weight = model.leverages(units)
        freedom = min(leverage.sum() * training.census.used / len(units), model.freedom.sum())
        noise = 1 / np.average(weight, weights=leverage) - model.unit_variance
        return replace(self, power=-freedom / 2, rate=1 / noise)

    def __call__(self, point: Floats, weighting: Ints) -> tuple[Floats, Floats]:
        """The value at each point, and its gradient."""
        distance, root = point - self.mean[weighting], point[:, ROOT]
        intercept = distance[:, 0]
        value = ((distance / self.sds) ** 2).sum(axis=1) / 2
        value += self.pseudo_events * (np.logaddexp(0, intercept) + np.logaddexp(0, -intercept))
        value += self.power * np.log1p(self.rate * root**2)
        gradient = distance / self.sds**2
        gradient[:, 0] = self.pseudo_events * np.tanh(intercept / 2)
        gradient[:, ROOT] += 2 * self.power * self.rate * root / (1 + self.rate * root**2)
        return value, gradient
