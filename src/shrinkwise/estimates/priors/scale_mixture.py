"""Normals of many sizes about one centre: a prior for sparse and heavy-tailed effects."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory
from shrinkwise.estimates.posterior import normalise
from shrinkwise.estimates.priors.criteria import Criterion, Priors
from shrinkwise.estimates.priors.family import Family, Prior
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.priors.proportions import (
    about_zero,
    best_proportions,
    bin_units,
    standardise,
)
from shrinkwise.estimates.training import Training
from shrinkwise.estimates.units import Units


@dataclass(frozen=True)
class ScaleMixture(Family):
    """Multiples of the REML covariance. The proportions and the centre are fitted in turn."""

    diagonal: bool = False

    @property
    def name(self) -> str:
        return "scale-mixture"

    def fit(self, training: Training) -> list[Prior]:
        normals = Normal("reml", self.diagonal, follows=self.follows).priors(training)
        return [
            self._fit_one(training, training.weights(weighting), normal)
            for weighting, normal in enumerate(normals)
        ]

    def _fit_one(self, training: Training, weight: Floats, normal: GaussianMixture) -> Prior:
        noise = np.diag(np.diag(training.noise)) if self.diagonal else training.noise
        shape = normal.cov[0] + 0.05 * noise
        prior, rounds = normal, (3 if training.d == 1 else 2) * (training.goal.toward == "fitted")
        for finished in range(max(rounds, 1)):
            units, mass = standardise(training.sample, weight, prior)
            sizes = _ladder(units, shape, noise)
            shift, cov = np.zeros((len(sizes), units.d)), sizes[:, None, None] * shape
            prior = replace(prior, shares=sizes, shift=shift, cov=cov)
            units, mass = bin_units(units, mass, 0.0)
            prior = prior.with_shares(best_proportions(about_zero(prior).densities(units), mass)[0])
            if finished < rounds - 1:
                prior = self._recentred(training, weight, prior)
        return prior

    def _recentred(
        self, training: Training, weight: Floats, prior: GaussianMixture
    ) -> GaussianMixture:
        """Steps of EM: least squares in which a unit counts once for each component."""
        for _ in range(3 if training.d == 1 else 1):
            joint = prior.densities(training.sample) + np.log(prior.shares)[:, None]
            membership = np.ascontiguousarray((normalise(joint)[0] * weight).T)
            source = InMemory(replace(training.sample, weights=membership))
            criterion = Criterion("ml", self.follows, training, source, len(weight))
            each = Priors(np.arange(prior.size), prior.cov, np.full(prior.size, prior.slope))
            prior = replace(prior, coef=criterion.pooled_centre(each, prior.coef))
        return prior


def _ladder(units: Units, shape: Floats, noise: Floats) -> Floats:
    """Multiples of `shape`: 0, then from well inside the noise to beyond the farthest unit."""
    low = 0.05 * np.min(np.diag(noise) / np.diag(shape))
    excess = np.where(units.seen, units.y**2 - units.se**2, 0) / np.diag(shape)
    high = max(1.5 * (excess.sum(axis=1) / units.seen.sum(axis=1)).max(), 1.0)
    most = 40 if units.d == 1 else 12
    step = max(np.log(2), np.log(high / low) / most)
    powers = np.arange(np.floor(np.log(low) / step), np.ceil(np.log(high) / step) + 1)
    return np.concatenate([[0], np.exp(step * powers)])
