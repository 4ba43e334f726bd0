"""A unit's yes/no rows or counts, as a likelihood on the scale of their link.

It is that of `events` out of `size` at the linear predictor slope · θ + origin. For counts that is
exact. Yes/no rows of unequal risk are matched in their first two derivatives, by a slope below 1.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.mixed.links import CanonicalLink

SLOPE, ORIGIN = "slope", "origin"  # statistics that adjusted rows add to their counts

_MOST_STEPS, _LONGEST_STEP, _SETTLED = 100, 1.0, 1e-6  # of Newton's method
_NODES, _NODE_WEIGHTS = hermegauss(7)
_LOG_RATIOS = np.log(_NODE_WEIGHTS / _NODE_WEIGHTS.sum()) + _NODES**2 / 2


class CountEvidence(NamedTuple):
    """Arrays (n,). A unit with no data has a size of 0."""

    link: CanonicalLink
    events: Floats
    size: Floats
    slope: Floats
    origin: Floats

    @classmethod
    def matching(
        cls, link: CanonicalLink, events: Floats, size: Floats, at: Floats, moments: Floats
    ) -> CountEvidence:
        """Given `moments` (2, n): the expected events and their variance, were θ equal to `at`."""
        has_data = size > 0
        mean = np.where(has_data, moments[0] / (size + TINY), link.mean(at))
        slope = np.where(has_data, moments[1] / (size * link.variance(mean) + TINY), 1)
        return cls(link, events, size, slope, link.predictor(mean) - slope * at)

    def best(self, is_smoothed: bool = False) -> Floats:
        """The θ of greatest likelihood, which is infinite at the ends unless it is smoothed."""
        size = np.where(self.size > 0, self.size, np.nan)
        mean = self.link.smoothed(self.events / size, size) if is_smoothed else self.events / size
        return (self.link.predictor(mean) - self.origin) / self.slope

    def derivatives(self, at: Floats) -> tuple[Floats, Floats]:
        """The score and the information."""
        mean = self.link.mean(self.slope * at + self.origin)
        return self.events - self.size * mean, self.size * self.slope * self.link.variance(mean)

    def mode(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The posterior mode and Laplace's variance, under normal priors (..., n)."""
        smoothed = np.nan_to_num(self.best(is_smoothed=True))
        signal = variance * self.derivatives(smoothed)[1]
        mode = mean + (smoothed - mean) * signal / (1 + signal)
        for _ in range(_MOST_STEPS):
            score, information = self.derivatives(mode)
            step = (variance * score - (mode - mean)) / (1 + variance * information)
            mode = mode + np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
            if np.abs(step).max(initial=0) < _SETTLED:
                break
        return mode, variance / (1 + variance * information)

    def nodes(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Adaptive Gauss–Hermite quadrature under positive prior variances (K, n).

        Gives the nodes (J, K, n) and their log weights, which add up to the marginal likelihood.
        """
        mode, narrowed = self.mode(mean, variance)
        nodes = mode + np.sqrt(narrowed) * _NODES[:, None, None]
        predictor = self.slope * nodes + self.origin
        loglik = (self.events * predictor - self.size * self.link.cumulant(predictor)) / self.slope
        log_prior = (np.log(narrowed / variance) - (nodes - mean) ** 2 / variance) / 2
        return nodes, loglik + log_prior + _LOG_RATIOS[:, None, None]
