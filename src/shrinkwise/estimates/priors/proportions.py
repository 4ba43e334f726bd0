"""Mixing proportions for fixed components, and the binning that makes them cheap."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import warn
from shrinkwise.estimates.kernels.proportions import maximise_proportions
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.units import Units

_BIN_ABOVE = 1_500


class Proportions(NamedTuple):
    """The best shares, each unit's membership of the components, and the log-likelihood."""

    shares: Floats  # (K,)
    likelihood: Floats  # (K, n), each column scaled to a peak of 1
    loglik: float

    @property
    def membership(self) -> Floats:
        """(components in use, n)."""
        used = self.shares > 1e-12
        joint = self.shares[used, None] * self.likelihood[used]
        return joint / joint.sum(axis=0)


def best_proportions(density: Floats, weight: Floats) -> Proportions:
    """Maximise the weighted likelihood, given log densities (K, n) of neighbouring components."""
    peak = density.max(axis=0)
    likelihood = np.exp(np.maximum(density - peak, -60))
    # Start from a few components, and any other that some unit cannot do without.
    shares = np.zeros(len(density))
    shares[:: max(len(density) // 6, 1)] = 1
    neglected = shares @ likelihood < 1e-2
    shares[likelihood[:, neglected].argmax(axis=0)] = 1
    relative = weight / weight.sum()
    for _ in range(2):
        shares *= likelihood @ (relative / (shares @ likelihood))
    if not maximise_proportions(likelihood, relative, shares) < 1e-3:
        warn("A mixture prior did not converge, so the estimates may be poor. Try method='reml'.")
    shares /= shares.sum()
    return Proportions(shares, likelihood, float(weight @ (np.log(shares @ likelihood) + peak)))


def standardise(units: Units, weight: Floats, prior: GaussianMixture) -> tuple[Units, Floats]:
    """The weighted units as observations of the prior's η, free of covariates and `follow`."""
    kept = (weight > 0) & units.seen.any(axis=1)
    units, scale = units.take(kept), np.sqrt(units.spread(prior.slope)[kept])
    residual = (units.y - units.centre(prior.coef)) / scale
    return Units.of(residual, units.se / scale, corr=units.corr), weight[kept]


def about_zero(prior: GaussianMixture) -> GaussianMixture:
    """The prior of standardised units."""
    return replace(prior, coef=np.zeros_like(prior.coef[:1]), slope=0.0)


def bin_units(units: Units, weight: Floats, width: float) -> tuple[Units, Floats]:
    """Merge standardised units of one outcome that no component of sd ≥ `width` tells apart.

    A bin's scatter is taken from its noise, so that the implied spread of the truth is kept.
    """
    if units.d > 1 or len(units) <= _BIN_ABOVE:
        return units, weight
    y, variance = units.y[:, 0], units.se[:, 0] ** 2
    blur = np.log(variance + width**2)
    band = np.floor((blur - blur.min()) / 0.15)
    cell = np.floor(y / (0.2 * np.exp((band * 0.15 + blur.min()) / 2)))
    key = (cell - cell.min()) * (band.max() + 1) + band
    index = key.astype(int) if key.max() < 2**20 else np.unique(key, return_inverse=True)[1]

    def total(values: Floats) -> Floats:
        return np.bincount(index, weight * values)

    mass = np.bincount(index, weight)
    mean = total(y) / np.maximum(mass, 1e-300)
    filled = mass > 0
    noise = total(variance)[filled] / mass[filled]
    scatter = total((y - mean[index]) ** 2)[filled] / mass[filled]
    se = np.sqrt(np.maximum(noise - scatter, noise / 4))
    return Units.of(mean[filled, None], se[:, None]), mass[filled]
