"""How models saved in format 1 recognise exact zeros. No new fit does so."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.units import Units

_RESOLUTION_ERRORS = 4  # the data fix a spike's place and width to within this many errors
# A spike's greatest variance in noise variances, and its distance from zero in its own sds. Where
# zeros abound, chance gives some of them to the components just wider than a spike.
_SPIKE, _EVIDENT_SPIKE = (0.1, 0.75), (0.3, 2.0)


@dataclass(frozen=True)
class ZeroSpikes:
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
