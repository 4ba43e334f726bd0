"""What the likelihoods of means of rows share: results stay within what the values show."""

from __future__ import annotations

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.reading.bounds import Bounds
from shrinkwise.estimates.units import Units


class WithinBounds(Likelihood):
    """Normal components reach past `bounds`, so estimates and limits are clipped to them."""

    bounds: Bounds

    @property
    def support(self) -> tuple[float, float]:
        return self.bounds.support

    def bounded(self, results: Floats, units: Units) -> Floats:
        return self.bounds.clip(results, self.raw_values(units)[0])
