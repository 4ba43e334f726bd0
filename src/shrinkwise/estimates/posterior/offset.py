"""A prior that was fitted to estimates less their offsets, applied to the estimates themselves."""

from __future__ import annotations

from dataclasses import dataclass, replace

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.priors.prior import AllowedPriors, Prior
from shrinkwise.estimates.units import OFFSET, Units


@dataclass(frozen=True)
class AboutOffset(Prior):
    """It is made when needed, and only the prior inside is ever saved."""

    prior: Prior

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        posterior = self.prior.posterior(units.less_offset(), loss)
        return replace(posterior, mean=posterior.mean + units.statistics[OFFSET].T)

    def moments(self) -> tuple[Floats, Floats]:
        return self.prior.moments()

    def saved(self) -> Json:
        return self.prior.saved()

    @classmethod
    def restored(cls, saved: Field, allowed: AllowedPriors) -> Prior:
        return cls(allowed.read(saved))
