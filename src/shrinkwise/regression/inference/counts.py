"""The law of a new count: a negative binomial, as spread out as the training rows show."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats

# Extra variance, as a multiple of the mean at a typical mean. Steps of half again move an
# interval's width by a tenth at most.
_EXCESSES = np.concatenate([[0.0], 1.5 ** np.arange(-8, 9)])
_QUADRATIC_SHARES = np.linspace(0, 1, 5)
_LEAST_EXCESS = 1e-6  # as good as Poisson, and still a negative binomial
_LEAST_MEAN, _LARGEST_LOG_VARIANCE = 1e-12, 25.0


@dataclass(frozen=True)
class CountLaw:
    """A count of mean μ has the variance μ (1 + `linear` + `quadratic` μ)."""

    linear: float = 0.0
    quadratic: float = 0.0

    def _shape(self, means: Floats, log_variances: Floats | float) -> tuple[Floats, Floats]:
        """The size and the probability, given the variance of the log of each estimated mean."""
        means = np.maximum(means, _LEAST_MEAN)
        estimation = np.expm1(np.minimum(log_variances, _LARGEST_LOG_VARIANCE))
        excess = self.linear + means * (self.quadratic + estimation * (1 + self.quadratic))
        excess = np.maximum(excess, _LEAST_EXCESS)
        return means / excess, 1 / (1 + excess)

    def ends(self, means: Floats, log_variances: Floats, level: float) -> list[Floats]:
        """The central interval of each new count. Being whole, it covers at least `level`."""
        from scipy.special import ndtri

        size, probability = self._shape(means, log_variances)
        tails = (1 - level) / 2, (1 + level) / 2
        low, high = (_quantile(tail, size, probability) for tail in tails)
        # A very vague mean piles that law up at 0, so the mean's own upper limit is kept too.
        reach = ndtri(tails[1]) * np.sqrt(np.clip(log_variances, 0, _LARGEST_LOG_VARIANCE))
        high = np.maximum(high, np.floor(means * np.exp(reach)))
        return [np.minimum(low, np.floor(means)), np.maximum(high, np.ceil(means))]

    def log_likelihood(self, counts: Floats, means: Floats) -> float:
        """But for a constant."""
        from scipy.special import gammaln

        size, probability = self._shape(means, 0.0)
        ways = gammaln(counts + size) - gammaln(size)
        return float((ways + size * np.log(probability) + counts * np.log1p(-probability)).sum())


def _quantile(tail: float, size: Floats, probability: Floats) -> Floats:
    from scipy.stats import nbinom

    return nbinom.ppf(tail, size, probability)


def fit_count_law(counts: Floats, means: Floats) -> CountLaw:
    """The likeliest law on a grid, centred on what Pearson's statistic suggests."""
    typical = max(float(means.mean()), _LEAST_MEAN)
    suggested = max(float(((counts - means) ** 2).mean()) / typical - 1, 1.0)
    laws = [
        CountLaw(excess * (1 - share), excess * share / typical)
        for excess, share in itertools.product((suggested * _EXCESSES).tolist(), _QUADRATIC_SHARES)
    ]
    return max(laws, key=lambda law: law.log_likelihood(counts, means))
