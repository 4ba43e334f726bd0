"""The shape of a posterior's components, and how they relate to the numbers that users see."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.estimates.kernels.quantiles import mixture_interval
from shrinkwise.estimates.kernels.simd import WIDTH
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.units import Units


class Scale(ABC):
    """Priors work on one scale, and users see another. By default the two are the same.

    A component is known by its mean and variance on the working scale. Values are (..., d, n).
    """

    def outward(self, values: Floats) -> Floats:
        """From the working scale to the users'."""
        return values

    def inward(self, values: Floats) -> Floats:
        """From the users' scale to the working one."""
        return values

    def reported(self, posterior: Posterior) -> Posterior:
        """The components' means and variances on the users' scale, but for any origin."""
        return posterior

    def mean(self, posterior: Posterior) -> Floats:
        """(d, n): the posterior means on the users' scale."""
        return self.reported(posterior).expectation

    def estimate(self, prior: Prior, units: Units) -> Floats:
        """The same from a prior, which some scales can do without the posterior's variances.

        On a curved scale, the doubt about a level with no data would move it off the average.
        """
        return self.mean(prior.posterior(units.at_average_level()))

    @abstractmethod
    def moved(self, posterior: Posterior, start: Floats, estimate: Floats) -> Posterior:
        """The posterior, with each component moved as far as takes `start` to `estimate`."""

    @abstractmethod
    def above(self, posterior: Posterior, threshold: Floats) -> Floats:
        """(K, d, n): each component's mass above a threshold on the working scale."""

    @abstractmethod
    def interval(self, posterior: Posterior, tail: float) -> Floats:
        """(2, d, n): the mixture's equal-tailed limits on the working scale."""

    @abstractmethod
    def sample(self, mean: Floats, var: Floats, rng: np.random.Generator) -> Floats:
        """One value from each of these components."""


class NormalScale(Scale):
    """Normal components."""

    def moved(self, posterior: Posterior, start: Floats, estimate: Floats) -> Posterior:
        """It is also widened by the distance moved."""
        gap = estimate - start
        return replace(posterior, mean=posterior.mean + gap, var=posterior.var + gap**2)

    def above(self, posterior: Posterior, threshold: Floats) -> Floats:
        return ndtr((posterior.mean - threshold) / np.sqrt(np.maximum(posterior.var, TINY)))

    def interval(self, posterior: Posterior, tail: float) -> Floats:
        count, d, n = posterior.mean.shape
        weight, mean, var = posterior.flattened()
        limits, work = np.empty((2, d * n)), np.empty((3, count + WIDTH))
        mixture_interval(weight, mean, var, tail, float(-ndtri(tail)), work, limits)
        return limits.reshape(2, d, n)

    def sample(self, mean: Floats, var: Floats, rng: np.random.Generator) -> Floats:
        return mean + np.sqrt(np.maximum(var, 0)) * rng.standard_normal(mean.shape)


@dataclass(frozen=True)
class ShiftedScale(NormalScale):
    """The estimates' own scale, less an origin that spares their digits."""

    origin: Floats  # (d,)

    def outward(self, values: Floats) -> Floats:
        return values + self.origin[:, None] if self.origin.any() else values

    def inward(self, values: Floats) -> Floats:
        return values - self.origin[:, None]

    def mean(self, posterior: Posterior) -> Floats:
        return self.outward(posterior.expectation)

    def estimate(self, prior: Prior, units: Units) -> Floats:
        return self.outward(prior.estimate(units))
