"""Variances estimated from few observations, moderated toward one another (Smyth 2004)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.reading.numbers import LARGEST

VARIANCE_SAMPLE = 8_192  # units enough to fit a prior of two parameters

_PRIOR_FREEDOMS = np.geomspace(0.25, 1e3, 25)
_NEWTON_STEPS = 25
# The variance of a mean falls as 1 / n, and a ridge keeps the trend of few units near that.
_USUAL_TREND, _TREND_RIDGE = -1, 1
# Ties give variances of 0, which no continuous law explains. They count as this share of the pool.
_TIED_VARIANCE = 0.1
_LARGEST_FREEDOM = 1e12  # stands for infinity
_MOST_INFLATION = 3  # of a posterior mean over the scale; with 2 degrees of freedom it has no bound


@dataclass(frozen=True)
class VariancePrior:
    """A scaled inverse chi-square law of the true variances, with scale ∝ (df + 1)^trend."""

    freedom: float
    scale: float
    trend: float = 0.0

    @classmethod
    def fit(cls, variance: Floats, freedom: Floats, with_trend: bool) -> VariancePrior:
        """By maximum likelihood, from variances with positive degrees of freedom."""
        if not variance.any():
            raise ShrinkwiseError("Every standard error is 0, so the noise is unknown.")
        trend = _trend(variance[variance > 0], freedom[variance > 0]) if with_trend else 0.0
        variance = variance / (1 + freedom) ** trend
        pooled = freedom @ variance / freedom.sum()
        squares = freedom * np.where(variance > 0, variance / pooled, _TIED_VARIANCE)
        prior = _PRIOR_FREEDOMS[:, None]
        scale = np.full_like(prior, np.median(squares / freedom))
        for _ in range(_NEWTON_STEPS):
            ratio = scale * (prior + freedom) / (prior * scale + squares)
            score = (ratio - 1).sum(axis=1, keepdims=True)
            slope = (ratio * squares / (prior * scale + squares)).sum(axis=1, keepdims=True)
            scale *= np.exp(np.clip(-score / slope, -1, 1))
        half = (prior + freedom) / 2
        loglik = gammaln(half) - gammaln(prior / 2) + prior / 2 * np.log(prior * scale)
        best = (loglik - half * np.log(prior * scale + squares)).sum(axis=1).argmax()
        # The prior cannot be worth more degrees of freedom than the units have.
        prior_freedom = min(_PRIOR_FREEDOMS[best], freedom.sum())
        return cls(float(prior_freedom), float(scale[best, 0] * pooled), trend)

    @classmethod
    def of_rows(cls, variance: Floats, freedom: Floats) -> VariancePrior:
        """From the variances of the rows within units, of which those with no freedom have none."""
        order = np.lexsort([variance, freedom])[np.count_nonzero(~(freedom > 0)) :]
        picks = order[:: len(order) // VARIANCE_SAMPLE + 1]
        if not variance[picks].any():  # no likelihood uses it then, but a table can still be made
            return cls(_PRIOR_FREEDOMS[-1], 1.0)
        return cls.fit(variance[picks], freedom[picks], with_trend=False)

    def moderate(self, variance: Floats, freedom: Floats) -> Floats:
        """The posterior mean of each true variance, kept finite where it has none."""
        freedom = np.minimum(freedom, _LARGEST_FREEDOM)
        total = self.freedom + freedom
        squares = self.freedom * self.scale * (1 + freedom) ** self.trend
        squares += np.where(freedom > 0, freedom * variance, 0)
        return squares / np.maximum(total - 2, total / _MOST_INFLATION)

    def saved(self) -> Json:
        """Its fields in a saved model."""
        return {"degrees_of_freedom": self.freedom, "scale": self.scale, "trend": self.trend}

    @classmethod
    def restored(cls, saved: Field) -> VariancePrior:
        """The inverse of `saved`."""
        return cls(
            saved["degrees_of_freedom"].positive(_LARGEST_FREEDOM),
            saved["scale"].positive(_LARGEST_FREEDOM * LARGEST**2),
            saved["trend"].number(-1, 0),
        )


def _trend(variance: Floats, freedom: Floats) -> float:
    """The slope of the log variance on the log size."""
    size = np.log1p(freedom)
    if np.ptp(size) == 0:
        return 0.0
    logs = np.log(variance) - digamma(freedom / 2) + np.log(freedom / 2)
    size = size - size.mean()
    slope = (size @ logs + _TREND_RIDGE * _USUAL_TREND) / (size @ size + _TREND_RIDGE)
    return float(np.clip(slope, _USUAL_TREND, 0))


def describe_moderation(priors: Sequence[VariancePrior]) -> dict[str, str]:
    """The summary's fact about these priors, if there are any."""
    if not priors:
        return {}
    freedoms = listing([f"{prior.freedom:.3g}" for prior in priors])
    return {"Errors": f"variances moderated with {freedoms} degrees of freedom from other units"}
