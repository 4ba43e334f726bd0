"""A prior of any shape: the smooth nonparametric maximum-likelihood estimate."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.clusters import fit_clusters
from shrinkwise.estimates.priors.family import Family, Prior
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.priors.proportions import best_proportions, bin_units, standardise
from shrinkwise.estimates.training import Training
from shrinkwise.estimates.units import Units

_WIDTHS = 5
_MOST_STEPS = 100  # atoms per robust sd, which bounds their number


@dataclass(frozen=True)
class Npmle(Family):
    """Normal atoms of one width on a grid; for several outcomes, clusters with one covariance."""

    diagonal: bool = False

    @property
    def name(self) -> str:
        return "npmle"

    def fit(self, training: Training) -> list[Prior]:
        priors: list[Prior] = []
        normals = Normal("reml", self.diagonal, follows=self.follows).priors(training)
        for weighting, normal in enumerate(normals):
            units, weight = standardise(training.sample, training.weights(weighting), normal)
            if training.d == 1:
                found = _fit_grid(units, weight, float(normal.cov[0, 0, 0]))
            else:
                root = training.noise_root(self.diagonal)
                found = fit_clusters(units, weight, normal.cov[0], root, self.diagonal)
            priors.append(replace(found, coef=normal.coef, slope=normal.slope))
        return priors


def _fit_grid(units: Units, weight: Floats, variance: float) -> GaussianMixture:
    """The best of several widths by AIC, so that atoms are narrow only if the data can tell."""
    low, middle, high = np.quantile(units.y[:4_096], [0.1, 0.5, 0.9])
    noise = float(np.quantile(units.se[:4_096], 0.25))
    bulk = max((high - low) / 2.56, noise)
    narrowest = max(0.1 * noise, 2 * bulk / _MOST_STEPS)
    widest = max(min(np.sqrt(variance), bulk), narrowest)
    units, weight = bin_units(units, weight, narrowest)

    fits = []
    steps = int(np.clip(np.ceil(np.log(widest / narrowest) / np.log(1.6)), 0, _WIDTHS - 1))
    for width in widest * (narrowest / widest) ** (np.arange(steps + 1) / max(steps, 1)):
        atoms = _atoms(units.y[:, 0], middle, 4 * bulk, width, np.hypot(width, noise / 2) / 2)
        found = best_proportions(atoms.densities(units), weight)
        prior = atoms.with_shares(found.shares)
        fits.append((found.loglik - prior.size, prior))
    return max(fits, key=lambda fit: fit[0])[1]


def _atoms(y: Floats, middle: float, reach: float, width: float, gap: float) -> GaussianMixture:
    """Atoms beside every estimate. Beyond `reach` of the middle they thin out and widen."""
    place = np.floor(np.arcsinh((y - middle) / reach) * reach / gap)
    steps = np.union1d(place, place + 1) * gap / reach
    shift, sd = middle + reach * np.sinh(steps), np.hypot(width, gap * np.sinh(steps))
    return GaussianMixture(np.zeros((1, 1)), 0.0, sd, shift[:, None], sd[:, None, None] ** 2)
