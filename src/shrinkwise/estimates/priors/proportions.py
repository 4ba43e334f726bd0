"""Mixing proportions for fixed components, and the binning that makes them cheap."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.core.errors import warn
from shrinkwise.estimates.kernels.proportions import maximise_proportions
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.student.noise import NOISE_FREEDOM, has_heavy_tails, noise_freedom
from shrinkwise.estimates.units import Units

LEAST_LOG_LIKELIHOOD = -60  # relative to a unit's best component; avoids subnormal numbers
_FIRST_COMPONENTS, _FIRST_EM_STEPS = 6, 2
_UNEXPLAINED = 1e-2  # a unit whose likelihood is below this needs a component of its own at first
_OPTIMALITY_GAP = 1e-3  # a larger one is a failure to converge

_BIN_ABOVE = 1_500  # units
_BIN_LOG_VARIANCE, _BIN_SDS = 0.15, 0.2  # a bin's height and width
_BIN_ROOT_TAILS = 0.1  # its depth under Student's t, in 1 / √(degrees of freedom)
_LEAST_NOISE_KEPT = 0.25  # of a bin's, once its scatter is taken off
_MOST_DENSE_BINS = 2**20


class Proportions(NamedTuple):
    """The best shares of the components, and the log-likelihood."""

    shares: Floats  # (K,)
    loglik: float


def best_proportions(density: Floats, weight: Floats) -> Proportions:
    """Maximise the weighted likelihood, given log densities (K, n) of neighbouring components."""
    peak = density.max(axis=0)
    likelihood = np.exp(np.maximum(density - peak, LEAST_LOG_LIKELIHOOD))
    # Start from a few components, and any other that some unit cannot do without.
    shares = np.zeros(len(density))
    shares[:: max(len(density) // _FIRST_COMPONENTS, 1)] = 1
    unexplained = shares @ likelihood < _UNEXPLAINED
    shares[likelihood[:, unexplained].argmax(axis=0)] = 1
    relative = weight / weight.sum()
    for _ in range(_FIRST_EM_STEPS):
        shares *= likelihood @ (relative / (shares @ likelihood))
    if not maximise_proportions(likelihood, relative, shares) < _OPTIMALITY_GAP:
        warn("A mixture prior did not converge, so the estimates may be poor. Try method='reml'.")
    shares /= shares.sum()
    return Proportions(shares, float(weight @ (np.log(shares @ likelihood) + peak)))


def standardise(
    units: Units, weight: Floats, prior: GaussianMixture, leverage: Floats | None = None
) -> tuple[Units, Floats]:
    """The weighted units as observations of the prior's η, free of covariates and `follow`.

    A unit with `leverage` (n, d) drew the centre toward itself, and its residual is studentised.
    """
    kept = (weight > 0) & units.seen.any(axis=1)
    centre, scale = units.centre(prior.coef)[kept], np.sqrt(prior.spread(units)[kept])
    units = units.without_covariates().take(kept)
    residual = (units.y - centre) / scale
    weight = weight[kept]
    if leverage is not None:
        residual /= np.sqrt(1 - leverage[kept])
        weight = weight * (1 - leverage[kept].mean(axis=1, where=units.seen))
    standard = Units.of(residual, units.se / scale, corr=units.corr, statistics=units.statistics)
    return standard, weight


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
    log_marginal = np.log(variance + width**2)
    band = np.floor((log_marginal - log_marginal.min()) / _BIN_LOG_VARIANCE)
    band_sd = np.exp((band * _BIN_LOG_VARIANCE + log_marginal.min()) / 2)
    cell = np.floor(y / (_BIN_SDS * band_sd))
    key = (cell - cell.min()) * (band.max() + 1) + band
    tails = 1 / noise_freedom(units)[0] if has_heavy_tails(units) else None
    if tails is not None:
        tail_band = np.floor(np.sqrt(tails) / _BIN_ROOT_TAILS)
        key = key * (tail_band.max() + 1) + tail_band
    is_dense = key.max() < _MOST_DENSE_BINS
    index = key.astype(int) if is_dense else np.unique(key, return_inverse=True)[1]

    def total(values: Floats) -> Floats:
        return np.bincount(index, weight * values)

    mass = np.bincount(index, weight)
    mean = total(y) / np.maximum(mass, TINY)
    filled = mass > 0
    noise = total(variance)[filled] / mass[filled]
    scatter = total((y - mean[index]) ** 2)[filled] / mass[filled]
    se = np.sqrt(np.maximum(noise - scatter, _LEAST_NOISE_KEPT * noise))
    statistics = {}
    if tails is not None:
        statistics[NOISE_FREEDOM] = (mass[filled] / total(tails)[filled])[:, None]
    return Units.of(mean[filled, None], se[:, None], statistics=statistics), mass[filled]
