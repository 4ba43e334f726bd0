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
        decay = -np.expm1(-2 * posterior.var)  # 1 − E cos 2(θ − mean)
        squared_decay = decay * (2 - decay)  # 1 − its square
        cosine = np.cos(2 * posterior.mean)
        mean = np.sin(posterior.mean) ** 2 + decay * cosine / 2
        var = squared_decay * (squared_decay + 2 * (1 - squared_decay) * (1 - cosine**2)) / 8
        return replace(posterior, mean=mean, var=var)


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
