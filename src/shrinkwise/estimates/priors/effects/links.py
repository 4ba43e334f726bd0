"""One outcome's data as a linear problem on the scale of the prior's centre."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.units import Units


class Linearised(NamedTuple):
    """(n,) each, for units that have data."""

    residual: Floats
    noise: Floats  # its variance


class Link:
    """The identity: the estimates are on the centre's scale already."""

    longest_step: ClassVar[float] = np.inf  # that a linearisation can be trusted for
    # The prior variance of a coefficient that is not shrunk, in overall variances.
    free_variance: ClassVar[float] = 1e8

    def inverse(self, centre: Floats) -> Floats:
        """From the centre's scale to that of the posterior."""
        return centre

    def overall(self, units: Units) -> tuple[float, float]:
        """A centre for all units, and a variance that their differences could plausibly have."""
        y, noise = units.y[:, 0], units.se[:, 0] ** 2
        weight = 1 / (noise + np.median(noise))
        centre = np.average(y, weights=weight)
        return centre, np.average((y - centre) ** 2, weights=weight) + np.median(noise)

    def linearised(self, units: Units, centre: Floats) -> Linearised:
        """The data about each unit's centre (n,)."""
        return Linearised(units.y[:, 0] - centre, units.se[:, 0] ** 2)

    def completed(
        self, units: Units, centre: Floats, variance: Floats
    ) -> tuple[Linearised, Floats]:
        """The same with data that are known only in part at their expectation.

        That is under a prior of this `variance` (n,). The residual's own variance comes second.
        """
        return self.linearised(units, centre), np.zeros(len(units))
