"""Posteriors that are mixtures of gammas."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import gammaincc, ndtri

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.estimates.kernels.gamma_quantiles import gamma_interval
from shrinkwise.estimates.likelihoods.scale import Scale
from shrinkwise.estimates.priors.posterior import Posterior


class GammaScale(Scale):
    """Gamma components of the rate itself."""

    def moved(self, posterior: Posterior, start: Floats, estimate: Floats) -> Posterior:
        ratio = estimate / start
        return replace(posterior, mean=posterior.mean * ratio, var=posterior.var * ratio**2)

    def above(self, posterior: Posterior, threshold: Floats) -> Floats:
        shape, rate = _shape_and_rate(posterior.mean, posterior.var)
        return gammaincc(shape, rate * np.maximum(threshold, 0))

    def interval(self, posterior: Posterior, tail: float) -> Floats:
        weight, mean, var = posterior.flattened()
        limits, work = np.empty((2, mean.shape[1])), np.zeros((4, len(mean)))
        gamma_interval(weight, mean, var, tail, float(-ndtri(tail)), work, limits)
        return limits.reshape(2, *posterior.mean.shape[1:])

    def sample(self, mean: Floats, var: Floats, rng: np.random.Generator) -> Floats:
        shape, rate = _shape_and_rate(mean, var)
        return rng.gamma(shape, 1 / rate)


def _shape_and_rate(mean: Floats, var: Floats) -> tuple[Floats, Floats]:
    rate = mean / np.maximum(var, TINY)
    return mean * rate, rate
