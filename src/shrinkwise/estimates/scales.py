"""How a posterior's components relate to the numbers that users see."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betainc, betaln, expit, logit, ndtr, ndtri

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.kernels.quantiles import mixture_interval
from shrinkwise.estimates.kernels.simd import WIDTH
from shrinkwise.estimates.posterior import Posterior

_TINY = 1e-300


@dataclass(frozen=True)
class Plain:
    """Normal components, on the estimates' own scale less an origin that spares their digits."""

    origin: Floats  # (d,)

    def outward(self, values: Floats) -> Floats:
        """From the working scale to the users'; (..., d, n)."""
        return values + self.origin[:, None] if self.origin.any() else values

    def inward(self, values: Floats) -> Floats:
        """From the users' scale to the working one."""
        return values - self.origin[:, None]

    def reported(self, posterior: Posterior) -> Posterior:
        """The components' means and variances on the users' scale, but for the origin."""
        return posterior

    def centred(self, posterior: Posterior, estimate: Floats) -> Posterior:
        """Move the posterior's mean to `estimate`, and widen it by the distance moved."""
        gap = estimate - posterior.expectation
        return replace(posterior, mean=posterior.mean + gap, var=posterior.var + gap**2)

    def above(self, posterior: Posterior, threshold: Floats) -> Floats:
        """(K, d, n): each component's mass above a threshold on the working scale."""
        return ndtr((posterior.mean - threshold) / np.sqrt(np.maximum(posterior.var, _TINY)))

    def interval(self, posterior: Posterior, tail: float) -> Floats:
        """(2, d, n): equal-tailed limits on the working scale."""
        count, d, n = posterior.mean.shape
        parts = np.broadcast_arrays(posterior.weight, posterior.mean, posterior.var)
        weight, mean, var = (
            np.array(part, copy=None, order="C").reshape(count, d * n) for part in parts
        )
        limits = np.empty((2, d * n))
        mixture_interval(
            weight, mean, var, tail, float(-ndtri(tail)), np.empty((3, count + WIDTH)), limits
        )
        return limits.reshape(2, d, n)

    def sample(self, mean: Floats, var: Floats, rng: np.random.Generator) -> Floats:
        """One value from each of these components."""
        return mean + np.sqrt(np.maximum(var, 0)) * rng.standard_normal(mean.shape)


@dataclass(frozen=True)
class Arcsine(Plain):
    """Normal components of arcsin √rate."""

    def outward(self, values: Floats) -> Floats:
        return np.sin(np.clip(values, 0, np.pi / 2)) ** 2

    def inward(self, values: Floats) -> Floats:
        inside = np.arcsin(np.sqrt(np.clip(values, 0, 1)))
        return np.where(values <= 0, -np.inf, np.where(values >= 1, np.inf, inside))

    def reported(self, posterior: Posterior) -> Posterior:
        lost = -np.expm1(-2 * posterior.var)
        square, cosine = np.sin(posterior.mean) ** 2, np.cos(2 * posterior.mean)
        blur = lost * (2 - lost)
        var = blur * (blur + 2 * (1 - blur) * (1 - cosine**2)) / 8
        return replace(posterior, mean=square + lost * cosine / 2, var=var)


@dataclass(frozen=True)
class Beta(Plain):
    """Beta components of the rate itself."""

    def centred(self, posterior: Posterior, estimate: Floats) -> Posterior:
        mean = expit(logit(posterior.mean) + logit(estimate) - logit(posterior.expectation))
        a, b = _beta_shapes(posterior)
        return replace(posterior, mean=mean, var=mean * (1 - mean) / (a + b + 1))

    def above(self, posterior: Posterior, threshold: Floats) -> Floats:
        return 1 - betainc(*_beta_shapes(posterior), np.clip(threshold, 0, 1))

    def interval(self, posterior: Posterior, tail: float) -> Floats:
        a, b = (shape.reshape(len(shape), -1) for shape in _beta_shapes(posterior))
        weight = np.broadcast_to(posterior.weight, posterior.mean.shape).reshape(a.shape)
        mean = posterior.expectation.ravel()
        sd = np.sqrt(posterior.variance.ravel()) / (mean * (1 - mean))
        limits = [
            _beta_quantile(weight, a, b, share, logit(mean) + ndtri(share) * np.minimum(sd, 1))
            for share in (tail, 1 - tail)
        ]
        return np.reshape(limits, (2, *posterior.expectation.shape))

    def sample(self, mean: Floats, var: Floats, rng: np.random.Generator) -> Floats:
        return rng.beta(*_beta_shapes(Posterior(mean, mean, var)))


def _beta_shapes(posterior: Posterior) -> tuple[Floats, Floats]:
    mean = np.clip(posterior.mean, 1e-100, 1 - 1e-16)
    total = np.maximum(mean * (1 - mean) / np.maximum(posterior.var, _TINY) - 1, 1e-9)
    return mean * total, (1 - mean) * total


def _beta_quantile(weight: Floats, a: Floats, b: Floats, share: float, start: Floats) -> Floats:
    """Newton's method on the log odds of both the rate and its probability, inside a bracket."""
    component, mixture = np.nonzero(weight > 1e-7)
    weight, a, b = (part[component, mixture] for part in (weight, a, b))
    constant, count = betaln(a, b), len(start)
    point, low, high = start.copy(), np.full(count, -700.0), np.full(count, 37.0)
    open_ = np.ones(count, bool)
    for _ in range(100):
        odds = point[mixture]
        below = np.bincount(mixture, weight * betainc(a, b, expit(odds)), count)
        height = np.exp(a * odds - (a + b) * np.logaddexp(0, odds) - constant)
        density = np.bincount(mixture, weight * height, count) + _TINY
        below = np.clip(below, 1e-15, 1 - 1e-15)
        miss = logit(below) - logit(share)
        low, high = np.where(miss < 0, point, low), np.where(miss < 0, high, point)
        step = np.clip(miss * below * (1 - below) / density, -3 - np.abs(point), 3 + np.abs(point))
        inside = (low <= point - step) & (point - step <= high)
        point = np.where(open_, np.where(inside, point - step, (low + high) / 2), point)
        open_ &= ~(inside & (np.abs(miss) < 1e-3)) & (high - low > 1e-9)
        if not open_.any():
            break
        live = open_[mixture]
        mixture, weight = mixture[live], weight[live]
        a, b, constant = a[live], b[live], constant[live]
    return expit(point)
