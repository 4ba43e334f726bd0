"""Intervals that cover on average whatever the shape of the true effects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source
from shrinkwise.core.errors import ShrinkwiseError, check_fraction
from shrinkwise.estimates.kernels.critical import critical_values
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.units import Units

_LATTICE = 0.04  # the spacing, in log m2, of the exact values that intervals interpolate
_VARIANCE_FLOOR, _KURTOSIS_FLOOR = 2, 32  # the factors of the authors' truncation rule
# Limits on m2, past which the critical value is as good as its limit.
_LEAST_M2, _MOST_M2 = 1e-10, 1e8


def cva(m2: ArrayLike, kappa: ArrayLike = np.inf, alpha: float = 0.05) -> Floats:
    """The critical value of a robust empirical Bayes interval, as R's ``ebci::cva``.

    It is the least χ for which the mean of Φ(−χ − b) + Φ(−χ + b) is at most `alpha` under every
    law of the standardised bias b with E b² = `m2` and E b⁴ ≤ `kappa` · `m2`².

    Parameters
    ----------
    m2 : float or array
        The second moment of the bias, in standard errors of the estimate.
    kappa : float or array, default inf
        Its kurtosis, at least 1.
    alpha : float, default 0.05
        One minus the coverage.

    Returns
    -------
    float or ndarray
        In the broadcast shape of `m2` and `kappa`.
    """
    check_fraction("alpha", alpha, 0.05)
    second, fourth = np.broadcast_arrays(np.asarray(m2, float), np.asarray(kappa, float))
    if not ((second >= 0) & (second < np.inf) & (fourth >= 1)).all():
        raise ShrinkwiseError("cva needs a finite m2 ≥ 0 and kappa ≥ 1.")
    out = np.empty(second.size)
    critical_values(second.flatten(), fourth.flatten(), float(alpha), -ndtri(alpha / 2), out)
    return out.reshape(second.shape)[()]


def robust_sums(residual: Floats, variance: Floats, weight: Floats) -> Floats:
    """What `RobustMoments.of` needs, from one block."""
    square = residual**2
    fourth = square**2 - 6 * variance * square + 3 * variance**2
    terms = [np.ones_like(square), square - variance, fourth, variance, variance**2]
    return np.array([*terms, weight * variance**2, weight * variance**4]) @ weight


@dataclass(frozen=True)
class RobustMoments:
    """The variance and kurtosis of θ about the centre."""

    variance: float
    kurtosis: float

    @classmethod
    def of(cls, sums: Floats) -> RobustMoments:
        """Weighted moments, bounded away from 0 and 1 by the authors' truncation rule."""
        total, second, fourth, noise, noise_squared, floor_second, floor_fourth = sums
        variance = max(second / total, _VARIANCE_FLOOR * floor_second / (total * noise))
        floor = 1 + _KURTOSIS_FLOOR * floor_fourth / (variance**2 * total * noise_squared)
        return cls(float(variance), float(max(fourth / total / variance**2, floor)))

    @classmethod
    def fit(cls, source: Source[Units], prior: Prior, typical: float) -> RobustMoments:
        """From one pass. `typical` is a typical variance of an estimate about the centre."""
        coef = prior.moments()[0]

        def block(units: Units) -> Floats:
            units = units.take(units.seen[:, 0])
            scale = typical * prior.spread(units)[:, 0]
            variance = units.se[:, 0] ** 2 / scale
            residual = (units.y - units.centre(coef))[:, 0] / np.sqrt(scale)
            return robust_sums(residual, variance, 1 / (variance + 1))

        sums = source.reduce(block)
        moments = cls.of(sums)
        # Residuals are smaller than errors about the true centre, whose estimate adds its own.
        return cls(typical * (moments.variance + len(coef) / sums[0]), moments.kurtosis)

    def half_lengths(self, units: Units, prior: Prior, level: float) -> Floats:
        """(n,): cva · w · se, where w is the estimate's weight on the unit's own value."""
        seen = units.seen[:, 0]
        se = np.where(seen, units.se[:, 0], 1)
        kept = np.where(seen, prior.posterior(units).variance[0] / se**2, 0)
        variance = self.variance * prior.spread(units) + units.added_variance()
        bias = (1 - kept) ** 2 * variance[:, 0]
        noise = np.maximum((kept * se) ** 2, bias / _MOST_M2)
        place = np.log(np.maximum(bias / noise, _LEAST_M2)) / _LATTICE
        if not len(place):
            return place
        lattice = np.arange(np.floor(place.min()), np.ceil(place.max()) + 1)
        exact = cva(np.exp(lattice * _LATTICE), self.kurtosis, 1 - level)
        return np.sqrt(noise) * np.exp(np.interp(place, lattice, np.log(exact)))
