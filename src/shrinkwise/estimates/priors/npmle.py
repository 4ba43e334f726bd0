"""A prior of any shape: the smooth nonparametric maximum-likelihood estimate."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.clusters import fit_clusters
from shrinkwise.estimates.priors.family import Family, Handicap, Shape
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.priors.proportions import best_proportions, bin_units, standardise
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.units import Units

_HANDICAP = Handicap(0.6, 0.9)
_QUANTILE_UNITS = 4_096  # enough to place a grid
_DECILE_SDS = 2.56  # from a normal's first decile to its last
_PRECISE_SHARE = 0.25  # the grid must serve this most precise share of the units
_NARROWEST_IN_ERRORS = 0.1  # a narrower atom cannot be told from a point
_NARROWEST_IN_SDS = 0.02  # which bounds the number of atoms
_MOST_WIDTHS, _WIDTH_RATIO = 5, 1.6
_DENSE_SDS = 4  # atoms are evenly spaced within this many sds of the median


@dataclass(frozen=True)
class Npmle(Family[GaussianMixture]):
    """Normal atoms of one width on a grid; for several outcomes, clusters with one covariance."""

    is_costly = True

    diagonal: bool = False

    @property
    def name(self) -> str:
        return "npmle"

    @property
    def handicap(self) -> Handicap:
        return _HANDICAP

    @property
    def shape(self) -> Shape:
        return Shape.FREE

    @property
    def foundation(self) -> Normal:
        return Normal(diagonal=self.diagonal, follows=self.follows)

    def fit(self, training: Training) -> list[GaussianMixture]:
        normals = self.foundation.priors(training)
        return training.for_each_weighting(
            lambda at: self._fit_one(training, training.weights(at), normals[at])
        )

    def _fit_one(
        self, training: Training, weight: Floats, normal: GaussianMixture
    ) -> GaussianMixture:
        units, weight = standardise(training.sample, weight, normal, training.leverage)
        if training.d == 1:
            found = _fit_grid(units, weight, float(normal.cov[0, 0, 0]))
        else:
            root = training.noise_root(self.diagonal)
            found = fit_clusters(units, weight, normal.cov[0], root, self.diagonal)
        return replace(found, coef=normal.coef, slope=normal.slope)


def _fit_grid(units: Units, weight: Floats, variance: float) -> GaussianMixture:
    """The best of several widths by AIC, so that atoms are narrow only if the data can tell."""
    low, median, high = np.quantile(units.y[:_QUANTILE_UNITS], [0.1, 0.5, 0.9])
    error = float(np.quantile(units.se[:_QUANTILE_UNITS], _PRECISE_SHARE))
    robust_sd = max((high - low) / _DECILE_SDS, error)
    narrowest = max(_NARROWEST_IN_ERRORS * error, _NARROWEST_IN_SDS * robust_sd)
    widest = max(min(np.sqrt(variance), robust_sd), narrowest)
    units, weight = bin_units(units, weight, narrowest)
    steps = int(np.ceil(np.log(widest / narrowest) / np.log(_WIDTH_RATIO)))
    steps = min(max(steps, 0), _MOST_WIDTHS - 1)
    fits = []
    for width in widest * (narrowest / widest) ** (np.arange(steps + 1) / max(steps, 1)):
        gap = np.hypot(width, error / 2) / 2  # close enough for the mixture to look smooth
        atoms = _atoms(units.y[:, 0], median, _DENSE_SDS * robust_sd, width, gap)
        found = best_proportions(atoms.densities(units), weight)
        prior = atoms.with_shares(found.shares)
        fits.append((found.loglik - prior.size, prior))
    return max(fits, key=lambda fit: fit[0])[1]


def _atoms(y: Floats, median: float, radius: float, width: float, gap: float) -> GaussianMixture:
    """Atoms beside every estimate. Beyond `radius` of the median they thin out and widen."""
    place = np.floor(np.arcsinh((y - median) / radius) * radius / gap)
    steps = np.union1d(place, place + 1) * gap / radius
    shift, sd = median + radius * np.sinh(steps), np.hypot(width, gap * np.sinh(steps))
    shares = np.ones(len(steps))
    return GaussianMixture(np.zeros((1, 1)), 0.0, shares, shift[:, None], sd[:, None, None] ** 2)
