"""A criterion's best centre for one outcome with many terms, by weighted least squares.

The kernels would spend terms² on each unit. Here they see only the residuals.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.tuning.sums import KernelSums, NormalPriors
from shrinkwise.estimates.regressors import BlockGram
from shrinkwise.estimates.units import Units


class Information(Protocol):
    """That of a centre's coefficients."""

    def log_determinant(self) -> float: ...
    def matrix(self) -> Floats: ...


class CentreFit(NamedTuple):
    """One prior's best centre."""

    coef: Floats  # (terms, d)
    gram: Information
    penalty: float  # the ridge's, for leaving the start


@dataclass(frozen=True)
class LeastSquaresCentre:
    """The least squares problem of a criterion's units."""

    units: Units
    start: Floats  # (weightings, terms, d) what the ridge pulls toward
    ridge: Floats  # (terms · d,)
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
                each = self._restriction_gradients(fit, weight, cov, slope)
                spread = self.units.spread(slope)
                factors = np.hstack([spread, spread * self.units.follow]).T
                sums.gradient[0] += np.tensordot(factors[: sums.gradient.shape[1]], each, 1)
            fits.append(fit)
            values.append(sums.value + fit.penalty)
            gradients.append(sums.gradient)
        return fits, np.concatenate(values), np.concatenate(gradients)

    def weight(self, weighting: int, cov: Floats, slope: float) -> Floats:
        """(n,): each unit's weight in the centre under one prior."""
        weight = self._precision(cov, slope)
        if len(self.loss):
            weight = self.loss[0, 0] * (self._noise * weight) ** 2
        return weight * self.units.weight(weighting)

    def fit(self, weight: Floats, start: Floats, prior_gradient: Floats | float = 0.0) -> CentreFit:
        """The ridge is about `start` (terms, d), and `prior_gradient` is taken from the score."""
        design = self.units.regressors(len(start))
        gram = design.gram(weight).ridged(self.ridge)
        residual = self._y[:, 0] - design.times(start[:, 0])
        step = gram.solve(design.sums(weight * residual) - prior_gradient)
        return CentreFit(start + step[:, None], gram, self.ridge @ step**2)

    def _restriction_gradients(
        self, fit: CentreFit, weight: Floats, cov: Floats, slope: float
    ) -> Floats:
        """(n, d, d): the lower half of the log determinant's, in each unit's own covariance."""
        assert isinstance(fit.gram, BlockGram)
        return -(weight * self._precision(cov, slope) * fit.gram.variances())[:, None, None]

    def _precision(self, cov: Floats, slope: float) -> Floats:
        spread = self.units.spread(slope)[:, 0] if slope else 1.0
        return self._seen / (self._noise + spread * cov[0, 0])

    @cached_property
    def _seen(self) -> Floats:
        return np.where(self.units.seen[:, 0], 1.0, 0.0)

    @cached_property
    def _y(self) -> Floats:
        return np.where(self.units.seen, self.units.y, 0)

    @cached_property
    def _noise(self) -> Floats:
        return np.where(self._seen, self.units.se[:, 0], 1) ** 2
