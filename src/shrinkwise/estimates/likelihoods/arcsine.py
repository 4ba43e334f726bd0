"""Counts on the arcsine scale, where their noise is close to normal with a known variance."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.fitting.crossfit import CrossFit
from shrinkwise.estimates.likelihoods.counts import CountLikelihood, CountTotals
from shrinkwise.estimates.likelihoods.normal import NormalNoise
from shrinkwise.estimates.likelihoods.scale import NormalScale, Scale
from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.priors.training import Training


class ArcsineScale(NormalScale):
    """Normal components of arcsin √rate."""

    def outward(self, values: Floats) -> Floats:
        return np.sin(np.clip(values, 0, np.pi / 2)) ** 2

    def inward(self, values: Floats) -> Floats:
        inside = np.arcsin(np.sqrt(np.clip(values, 0, 1)))
        return np.where(values <= 0, -np.inf, np.where(values >= 1, np.inf, inside))

    def reported(self, posterior: Posterior) -> Posterior:
        """The exact moments of sin² θ = (1 − cos 2θ) / 2, from those of cos 2θ and cos 4θ."""
        rate, decay = _rate_and_decay(posterior)
        squared_decay = decay * (2 - decay)  # 1 − (1 − decay)²
        var = squared_decay * (squared_decay / 8 + (1 - squared_decay) * rate * (1 - rate))
        return replace(posterior, mean=rate + decay * (0.5 - rate), var=var)

    def mean(self, posterior: Posterior) -> Floats:
        rate, decay = _rate_and_decay(posterior)
        return posterior.average(rate + decay * (0.5 - rate))


def _rate_and_decay(posterior: Posterior) -> tuple[Floats, Floats]:
    """Of each component: sin² of its mean, and 1 − E cos 2(θ − mean)."""
    return np.sin(posterior.mean) ** 2, -np.expm1(-2 * posterior.var)


@dataclass(frozen=True)
class ArcsineLikelihood(CountLikelihood, NormalNoise):
    """arcsin √rate is normal, with variance 1 / (4 · trials)."""

    kind = "arcsine"
    prior_scale = "arcsine"

    @property
    def scale(self) -> Scale:
        return ArcsineScale()

    def candidates(self, training: Training) -> list[Family]:
        return [self.adapted(each, training.d) for each in super().candidates(training)]

    def contenders(self, crossfit: CrossFit) -> list[Family]:
        if self.exhaustive:  # every family is then costly, and none can screen the others
            return self.candidates(crossfit.training)
        return super().contenders(crossfit)

    def adapted(self, family: Family, outcomes: int) -> Family:
        """The last of exhaustive categories is a function of the rest, so it is fitted alone."""
        if not self.exhaustive:
            return family
        last = outcomes - 1
        return family.separately((tuple(range(last)), (last,)))

    @property
    def fits_outcomes_jointly(self) -> bool:
        return not self.exhaustive

    def notes(self, training: Training) -> list[str]:
        if not CountTotals.of(training.refit_sample).is_rare:
            return []
        return [
            "Many counts are 0 or 1 from an end, where this method's arcsine approximation is "
            "biased. The default, method='auto', uses the exact likelihood there."
        ]
