"""A criterion's best centre for one outcome with many terms, by weighted least squares.

The kernels would spend terms² on each unit. Here they see only the residuals.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.design import Gram
from shrinkwise.estimates.units import Units


class CentreFit(NamedTuple):
    """One prior's best centre."""

    coef: Floats  # (terms, 1)
    gram: Gram  # its information
    penalty: float  # the ridge's, for leaving the start


class WideCentre:
    """The least squares problem of some units. A non-empty `loss` selects SURE's weights."""

    def __init__(self, units: Units, ridge: Floats, loss: Floats) -> None:
        self.units, self.ridge, self.loss = units, ridge, loss
        self.design, self.seen = units.regressors(len(ridge)), units.seen[:, 0]
        self.y = np.where(self.seen, units.y[:, 0], 0)
        self.noise = np.where(self.seen, units.se[:, 0], 1) ** 2

    def weight(self, weighting: int, cov: Floats, slope: float) -> Floats:
        """(n,): each unit's weight in the centre under one prior."""
        weight = self._precision(cov, slope)
        if len(self.loss):
            weight = self.loss[0, 0] * (self.noise * weight) ** 2
        return weight * self.units.weights[:, weighting] if self.units.weights.shape[1] else weight

    def fit(self, weight: Floats, start: Floats, pull: Floats | float = 0.0) -> CentreFit:
        """The ridge is about `start` (terms, 1), and `pull` is taken from the score."""
        gram = self.design.gram(weight).ridged(self.ridge)
        residual = self.y - self.design.times(start[:, 0])
        step = gram.solve(self.design.sums(weight * residual) - pull)
        return CentreFit(start + step[:, None], gram, self.ridge @ step**2)

    def restriction_gradient(
        self, fit: CentreFit, weight: Floats, cov: Floats, slope: float
    ) -> Floats:
        """Of the information's log determinant: in Λ, then with each unit weighted by `follow`."""
        spread = self.units.spread(slope)[:, 0]
        each = -weight * self._precision(cov, slope) * spread * fit.gram.variances()
        return np.append(each.sum(), each @ self.units.follow)

    def _precision(self, cov: Floats, slope: float) -> Floats:
        return np.where(self.seen, 1 / (self.noise + self.units.spread(slope)[:, 0] * cov[0, 0]), 0)
