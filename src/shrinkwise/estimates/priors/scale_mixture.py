"""Normals of many sizes about one centre: a prior for sparse and heavy-tailed effects."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory
from shrinkwise.estimates.priors.family import Family, Handicap, Shape
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.priors.posterior import normalise
from shrinkwise.estimates.priors.proportions import (
    about_zero,
    best_proportions,
    bin_units,
    standardise,
)
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.criteria import Ml
from shrinkwise.estimates.priors.tuning.sums import NormalPriors
from shrinkwise.estimates.units import Units

_HANDICAP = Handicap(0.3, 0.7)
_SMALLEST_SIZE = 0.05  # in noise variances: a narrower component cannot be told from a spike
_LARGEST_SIZE = 1.5  # in the farthest unit's excess squares
_SIZE_RATIO = 2.0  # of neighbours, unless that would need too many


@dataclass(frozen=True)
class _Effort:
    """Several outcomes cost far more for each step, and get fewer."""

    recentrings: int
    em_steps: int
    most_sizes: int


_ONE_OUTCOME, _SEVERAL_OUTCOMES = _Effort(2, 3, 40), _Effort(1, 1, 12)


@dataclass(frozen=True)
class ScaleMixture(Family[GaussianMixture]):
    """Multiples of the REML covariance. The proportions and the centre are fitted in turn."""

    diagonal: bool = False

    @property
    def name(self) -> str:
        return "scale-mixture"

    @property
    def handicap(self) -> Handicap:
        return _HANDICAP

    @property
    def shape(self) -> Shape:
        return Shape.HEAVY_TAILS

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
        effort = _ONE_OUTCOME if training.d == 1 else _SEVERAL_OUTCOMES
        noise = np.diag(np.diag(training.noise)) if self.diagonal else training.noise
        base = normal.cov[0] + _SMALLEST_SIZE * noise

        def with_best_shares(prior: GaussianMixture) -> GaussianMixture:
            units, mass = standardise(training.sample, weight, prior, training.leverage)
            sizes = _sizes(units, base, noise, effort.most_sizes)
            shift, cov = np.zeros((len(sizes), units.d)), sizes[:, None, None] * base
            prior = replace(prior, shares=np.ones(len(sizes)), shift=shift, cov=cov)
            units, mass = bin_units(units, mass, 0.0)
            found = best_proportions(about_zero(prior).densities(units), mass)
            return prior.with_shares(found.shares)

        prior = with_best_shares(normal)
        if training.goal.fits_centre:
            for _ in range(effort.recentrings):
                prior = with_best_shares(self._recentred(training, weight, prior, effort.em_steps))
        return prior

    def _recentred(
        self, training: Training, weight: Floats, prior: GaussianMixture, steps: int
    ) -> GaussianMixture:
        """Steps of EM: least squares in which a unit counts once for each component."""
        for _ in range(steps):
            joint = prior.densities(training.sample) + np.log(prior.shares)[:, None]
            membership = np.ascontiguousarray((normalise(joint)[0] * weight).T)
            source = InMemory(replace(training.sample, weights=membership))
            criterion = Ml(training, source, len(weight), self.follows)
            each = NormalPriors(np.arange(prior.size), prior.cov, np.full(prior.size, prior.slope))
            prior = replace(prior, coef=criterion.pooled_centre(each, prior.coef))
        return prior


def _sizes(units: Units, base: Floats, noise: Floats, most: int) -> Floats:
    """Multiples of `base`: 0, then from well inside the noise to beyond the farthest unit."""
    low = _SMALLEST_SIZE * np.min(np.diag(noise) / np.diag(base))
    excess = np.where(units.seen, units.y**2 - units.se**2, 0) / np.diag(base)
    farthest = (excess.sum(axis=1) / np.count_nonzero(units.seen, axis=1)).max()
    high = max(_LARGEST_SIZE * farthest, 1.0)
    step = max(np.log(_SIZE_RATIO), np.log(high / low) / most)
    powers = np.arange(np.floor(np.log(low) / step), np.ceil(np.log(high) / step) + 1)
    return np.concatenate([[0], np.exp(step * powers)])
