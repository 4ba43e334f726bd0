"""Variances estimated from few observations, moderated toward one another (Smyth 2004)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import digamma, gammaln

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.estimates.units import Units

VARIANCE_SAMPLE = 8_192  # units enough to fit a prior of two parameters
_PRIOR_FREEDOMS = np.geomspace(0.25, 1e3, 25)


@dataclass(frozen=True)
class VariancePrior:
    """A scaled inverse chi-square law of the true variances, with scale ∝ (df + 1)^trend."""

    freedom: float
    scale: float
    trend: float = 0.0

    @classmethod
    def fit(cls, variance: Floats, freedom: Floats, with_trend: bool) -> VariancePrior:
        """By maximum likelihood, from variances with positive degrees of freedom."""
        trend, size = 0.0, np.log1p(freedom)
        if with_trend and np.ptp(size) > 0:
            logs = np.log(variance) - digamma(freedom / 2) + np.log(freedom / 2)
            size = size - size.mean()
            # Standard errors mostly fall as 1 / √n; the ridge keeps few units near that.
            trend = float(np.clip((size @ logs - 1) / (size @ size + 1), -1, 0))
        variance = variance / (1 + freedom) ** trend
        pooled = freedom @ variance / freedom.sum()
        # Ties give variances of 0, which no continuous law explains.
        squares = freedom * np.where(variance > 0, variance / pooled, 0.1)

        prior = _PRIOR_FREEDOMS[:, None]
        scale = np.full_like(prior, np.median(squares / freedom))
        for _ in range(25):
            fitted = (prior + freedom) / (prior * scale + squares)
            excess = (scale * fitted - 1).sum(axis=1, keepdims=True)
            rate = (scale * fitted * squares / (prior * scale + squares)).sum(axis=1, keepdims=True)
            scale *= np.exp(np.clip(-excess / rate, -1, 1))
        half = (prior + freedom) / 2
        loglik = gammaln(half) - gammaln(prior / 2) + prior / 2 * np.log(prior * scale)
        best = (loglik - half * np.log(prior * scale + squares)).sum(axis=1).argmax()
        # The others cannot lend more degrees of freedom than they have.
        lent = min(_PRIOR_FREEDOMS[best], freedom.sum())
        return cls(float(lent), float(scale[best, 0] * pooled), trend)

    def moderate(self, variance: Floats, freedom: Floats) -> Floats:
        """The posterior mean of each true variance, kept finite where it has none."""
        freedom = np.minimum(freedom, 1e12)
        total = self.freedom + freedom
        squares = self.freedom * self.scale * (1 + freedom) ** self.trend
        squares += np.where(freedom > 0, freedom * variance, 0)
        return squares / np.maximum(total - 2, total / 3)


def fit_variance_priors(sample: Units) -> tuple[VariancePrior, ...]:
    """A prior for each outcome's squared standard errors."""
    priors = []
    for se, freedom, seen in zip(sample.se.T, sample.freedom.T, sample.seen.T, strict=True):
        known = seen & (freedom > 0)
        if known.any():
            priors.append(VariancePrior.fit(se[known] ** 2, np.minimum(freedom[known], 1e6), True))
        else:
            raise ShrinkwiseError("df= is 0 for every unit, so no standard error means anything.")
    return tuple(priors)


def moderated(units: Units, priors: tuple[VariancePrior, ...]) -> Units:
    """The units with moderated standard errors."""
    if not priors:
        return units
    se, seen = units.se.copy(), units.seen
    for outcome, prior in enumerate(priors):
        rows = seen[:, outcome], outcome
        se[rows] = np.sqrt(prior.moderate(se[rows] ** 2, units.freedom[rows]))
    return replace(units, se=se)
