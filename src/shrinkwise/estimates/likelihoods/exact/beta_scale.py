"""Posteriors that are mixtures of betas."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import betainc, betaln, expit, logit, ndtri

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.estimates.likelihoods.scale import Scale
from shrinkwise.estimates.priors.posterior import Posterior

# Limits that keep a beta proper, whatever rounding has done to its moments.
_MEAN_RANGE, _LEAST_CONCENTRATION = (1e-100, 1 - 1e-16), 1e-9
# The search for a quantile, in log odds.
_BRACKET = (-700.0, 37.0)  # beyond which a rate rounds to 0 or 1
_LARGEST_FIRST_SD, _LARGEST_STEP = 1, 3
_NEGLIGIBLE_WEIGHT, _EXTREME_PROBABILITY = 1e-7, 1e-15
_TOLERANCE, _NARROWEST_BRACKET, _MOST_STEPS = 1e-3, 1e-9, 100


class BetaScale(Scale):
    """Beta components of the rate itself."""

    def moved(self, posterior: Posterior, start: Floats, estimate: Floats) -> Posterior:
        mean = expit(logit(posterior.mean) + logit(estimate) - logit(start))
        a, b = _shapes(posterior.mean, posterior.var)
        return replace(posterior, mean=mean, var=mean * (1 - mean) / (a + b + 1))

    def above(self, posterior: Posterior, threshold: Floats) -> Floats:
        return 1 - betainc(*_shapes(posterior.mean, posterior.var), np.clip(threshold, 0, 1))

    def interval(self, posterior: Posterior, tail: float) -> Floats:
        a, b = (each.reshape(len(each), -1) for each in _shapes(posterior.mean, posterior.var))
        weight = np.broadcast_to(posterior.weight, posterior.mean.shape).reshape(a.shape)
        mean = posterior.expectation.ravel()
        sd = np.sqrt(posterior.variance.ravel()) / (mean * (1 - mean))
        sd = np.minimum(sd, _LARGEST_FIRST_SD)
        limits = [
            _quantile(weight, a, b, share, start=logit(mean) + ndtri(share) * sd)
            for share in (tail, 1 - tail)
        ]
        return np.reshape(limits, (2, *posterior.expectation.shape))

    def sample(self, mean: Floats, var: Floats, rng: np.random.Generator) -> Floats:
        return rng.beta(*_shapes(mean, var))


def _shapes(mean: Floats, var: Floats) -> tuple[Floats, Floats]:
    mean = np.clip(mean, *_MEAN_RANGE)
    total = np.maximum(mean * (1 - mean) / np.maximum(var, TINY) - 1, _LEAST_CONCENTRATION)
    return mean * total, (1 - mean) * total


def _quantile(weight: Floats, a: Floats, b: Floats, share: float, start: Floats) -> Floats:
    """Newton's method on the log odds of both the rate and its probability, inside a bracket."""
    component, mixture = np.nonzero(weight > _NEGLIGIBLE_WEIGHT)
    weight, a, b = (part[component, mixture] for part in (weight, a, b))
    constant, count = betaln(a, b), len(start)
    point, low, high = start.copy(), np.full(count, _BRACKET[0]), np.full(count, _BRACKET[1])
    searching = np.ones(count, bool)
    for _ in range(_MOST_STEPS):
        log_odds = point[mixture]
        below = np.bincount(mixture, weight * betainc(a, b, expit(log_odds)), count)
        height = np.exp(a * log_odds - (a + b) * np.logaddexp(0, log_odds) - constant)
        density = np.bincount(mixture, weight * height, count) + TINY
        below = np.clip(below, _EXTREME_PROBABILITY, 1 - _EXTREME_PROBABILITY)
        error = logit(below) - logit(share)
        low, high = np.where(error < 0, point, low), np.where(error < 0, high, point)
        longest = _LARGEST_STEP + np.abs(point)
        proposal = point - np.clip(error * below * (1 - below) / density, -longest, longest)
        inside = (low <= proposal) & (proposal <= high)
        point = np.where(searching, np.where(inside, proposal, (low + high) / 2), point)
        searching &= ~(inside & (np.abs(error) < _TOLERANCE)) & (high - low > _NARROWEST_BRACKET)
        if not searching.any():
            break
        live = searching[mixture]
        mixture, weight = mixture[live], weight[live]
        a, b, constant = a[live], b[live], constant[live]
    return expit(point)
