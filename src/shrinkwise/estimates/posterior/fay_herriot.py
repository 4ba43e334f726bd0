"""The second-order mean squared error of the Fay–Herriot model (Prasad–Rao, Datta–Lahiri)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.units import Units


@dataclass(frozen=True)
class FayHerriot:
    """The sampling errors of a normal prior for one outcome, fitted by ML or REML."""

    variance: float
    coef_cov: Floats
    variance_of_variance: float
    bias_of_variance: float

    @classmethod
    def fit(
        cls, source: Source[Units], prior: Prior, by_ml: bool, fitted_centre: bool
    ) -> FayHerriot:
        """From one pass."""
        coef, cov = prior.moments()
        variance = float(cov[0, 0])

        def block(units: Units) -> tuple[Floats, Floats]:
            weight = np.where(units.seen, 1 / (variance + units.se**2), 0)[:, 0]
            design = units.design(len(coef))
            return design.T * weight @ design, design.T * weight**2 @ design

        first, second = source.reduce(block)
        coef_cov = np.linalg.inv(first) if fitted_centre else np.zeros_like(first)
        information = second[0, 0]
        bias = -np.trace(coef_cov @ second) / information if by_ml else 0.0
        return cls(variance, coef_cov, 2 / information, bias)

    def mse(self, units: Units) -> Floats:
        """(n, 1): g1 + g2 + 2 g3, less ML's bias. A unit with no data has g1 + g2."""
        seen, variance = units.seen[:, 0], self.variance + units.added_variance()[:, 0]
        weight = np.where(seen, 1 / (variance + units.se[:, 0] ** 2), 0)
        shrinkage = np.where(seen, np.where(seen, units.se[:, 0], 0) ** 2 * weight, 1)
        design = units.design(len(self.coef_cov))
        centre = (design @ self.coef_cov * design).sum(axis=1)
        estimated = centre + 2 * weight * self.variance_of_variance - self.bias_of_variance
        return (variance * shrinkage + shrinkage**2 * estimated)[:, None]
