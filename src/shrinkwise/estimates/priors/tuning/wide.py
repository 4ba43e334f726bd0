"""A criterion's best centre for one outcome with many terms, by weighted least squares.

The kernels would spend terms² on each unit. Here they see only the residuals.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.tuning.sums import KernelSums, NormalPriors
from shrinkwise.estimates.regressors import BlockGram
from shrinkwise.estimates.units import Units


class CentreFit(NamedTuple):
    """One prior's best centre."""

    coef: Floats  # (terms, 1)
    gram: BlockGram  # its information
    penalty: float  # the ridge's, for leaving the start


@dataclass(frozen=True)
class LeastSquaresCentre:
    """The least squares problem of a criterion's units."""

    units: Units
    start: Floats  # (weightings, terms, 1) what the ridge pulls toward
    ridge: Floats  # (terms,)
    loss: Floats  # selects SURE's weights, unless it is empty
    restricted: bool
    # The kernel's sums for residuals under one prior, with or without the gradient.
    about_zero: Callable[[Units, NormalPriors, bool], KernelSums]

    def sums(
        self, priors: NormalPriors, gradient: bool = False
    ) -> tuple[list[CentreFit], Floats, Floats]:
        """Each prior's best centre, and the whole value and gradient there."""
        fits, values, gradients = [], [], []
        for at, (weighting, cov, slope) in enumerate(zip(*priors, strict=True)):
            weight = self.weight(weighting, cov, slope)
            fit = self.fit(weight, self.start[weighting])
            residuals = replace(self.units, y=self.units.y - self.units.centre(fit.coef))
            prior = NormalPriors._make(part[at : at + 1] for part in priors)
            sums = self.about_zero(residuals, prior, gradient)
            if self.restricted:
                sums.value[0] += fit.gram.log_determinant()
            if self.restricted and gradient:
                restriction = self._restriction_gradient(fit, weight, cov, slope)
                sums.gradient[0, :, 0, 0] += restriction[: sums.gradient.shape[1]]
            fits.append(fit)
            values.append(sums.value + fit.penalty)
            gradients.append(sums.gradient)
        return fits, np.concatenate(values), np.concatenate(gradients)

    def weight(self, weighting: int, cov: Floats, slope: float) -> Floats:
        """(n,): each unit's weight in the centre under one prior."""
        weight = self._precision(cov, slope)
        if len(self.loss):
            weight = self.loss[0, 0] * (self._noise * weight) ** 2
        return weight * self.units.weights[:, weighting] if self.units.weights.shape[1] else weight

    def fit(self, weight: Floats, start: Floats, prior_gradient: Floats | float = 0.0) -> CentreFit:
        """The ridge is about `start` (terms, 1), and `prior_gradient` is taken from the score."""
        design = self.units.regressors(len(start))
        gram = design.gram(weight).ridged(self.ridge)
        residual = self._y - design.times(start[:, 0])
        step = gram.solve(design.sums(weight * residual) - prior_gradient)
        return CentreFit(start + step[:, None], gram, self.ridge @ step**2)

    def _restriction_gradient(
        self, fit: CentreFit, weight: Floats, cov: Floats, slope: float
    ) -> Floats:
        """Of the information's log determinant: in Λ, then with each unit weighted by `follow`."""
        spread = self.units.spread(slope)[:, 0]
        each = -weight * self._precision(cov, slope) * spread * fit.gram.variances()
        return np.append(each.sum(), each @ self.units.follow)

    def _precision(self, cov: Floats, slope: float) -> Floats:
        spread = self.units.spread(slope)[:, 0] if slope else 1.0
        return self._seen / (self._noise + spread * cov[0, 0])

    @cached_property
    def _seen(self) -> Floats:
        return np.where(self.units.seen[:, 0], 1.0, 0.0)

    @cached_property
    def _y(self) -> Floats:
        return np.where(self._seen, self.units.y[:, 0], 0)

    @cached_property
    def _noise(self) -> Floats:
        return np.where(self._seen, self.units.se[:, 0], 1) ** 2
