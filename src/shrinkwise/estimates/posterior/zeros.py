"""Recognising effects that are exactly zero."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.units import Units

_FEWEST_UNITS, _FEWEST_UNITS_IF_EVIDENT = 25, 100
_EVIDENT_SHARE = 0.7
_LEAST_SLAB = 0.3  # in noise variances; with less, all is spike and nothing marks it out
_RESOLUTION_ERRORS = 4  # the data fix a spike's place and width to within this many errors
# A spike's greatest variance in noise variances, and its distance from zero in its own sds. Where
# zeros abound, chance gives some of them to the components just wider than a spike.
_SPIKE, _EVIDENT_SPIKE = (0.1, 0.75), (0.3, 2.0)


@dataclass(frozen=True)
class ExactZeros:
    """A mixture's spike that the data cannot tell from zero is taken to lie exactly on it.

    Otherwise half of all true zeros would count as gains.
    """

    noise: Floats  # (d,) a typical noise variance
    units: int
    evident: bool  # whether the fit is clearly sparse

    def among(self, posterior: Posterior, units: Units, zero: Floats) -> Bools:
        """(K, d, n): the components that are such spikes."""
        noise = self.noise[:, None]
        width, sds = _EVIDENT_SPIKE if self.evident else _SPIKE
        resolution = _RESOLUTION_ERRORS * self.units**-0.5
        is_narrow = posterior.var < (width + resolution) * np.fmin(units.se.T**2, noise)
        radius = resolution * np.sqrt(noise) + sds * np.sqrt(np.maximum(posterior.var, 0))
        return is_narrow & (np.abs(posterior.mean - zero) < radius)


def find_zeros(blend: Blend, likelihood: Likelihood) -> ExactZeros | None:
    """How exact zeros are recognised, for the fits that could show them."""
    training, used = blend.training, blend.training.census.used
    if not likelihood.is_untransformed or not blend.crossfit.is_guarded or used < _FEWEST_UNITS:
        return None
    zeros = ExactZeros(np.diag(training.noise), used, evident=False)
    zero = likelihood.scale.inward(np.zeros((training.d, 1)))
    unit = training.pilot.rows(0, 1).without_data()
    average = replace(unit, x=np.zeros_like(unit.x), follow=np.zeros_like(unit.follow), se=unit.y)
    share = 0.0
    for member in blend.members:
        prior = member.prior.posterior(average)
        has_slab = prior.variance > _LEAST_SLAB * zeros.noise[:, None]
        in_spike = prior.average(np.where(zeros.among(prior, average, zero), 1.0, 0.0))
        share += member.weight * float(np.mean(np.where(has_slab, in_spike, 0)))
    return replace(zeros, evident=bool(share > _EVIDENT_SHARE and used >= _FEWEST_UNITS_IF_EVIDENT))
