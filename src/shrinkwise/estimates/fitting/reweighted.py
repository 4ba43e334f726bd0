"""A normal prior by maximum likelihood under Student's t, from repeated fits under normal noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.estimates.priors.family import Family, Handicap, Shape
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.priors.student.noise import has_heavy_tails
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.units import Census, Units

_MOST_STEPS = 12  # each leaves about half of the distance
_SETTLED_ERRORS = 0.05  # a step that moves the prior by fewer standard errors is the last


@dataclass(frozen=True)
class Reweighted(Family[GaussianMixture]):
    """A normal family, fitted to the working units of its own last fit until it settles.

    Folds and draws use the working units of the fit to all.
    """

    family: Family[GaussianMixture]

    @property
    def name(self) -> str:
        return self.family.name

    @property
    def handicap(self) -> Handicap:
        return self._normal.handicap

    @property
    def shape(self) -> Shape | None:
        return self.family.shape

    @property
    def is_bootstrapped(self) -> bool:
        return False

    def fit(self, training: Training) -> Sequence[GaussianMixture]:
        return self._normal.priors(self._working(training))

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> Sequence[Prior]:
        return self._normal.draws(self._working(training), count, rng)

    @property
    def _normal(self) -> Family[GaussianMixture]:
        return replace(self.family, follows=self.follows)

    def _working(self, training: Training) -> Training:
        if not has_heavy_tails(training.refit_sample):
            return training
        if training.parent:
            parent = self._working(training.parent)
            units = training.source.map(self.priors(training.parent)[0].working_units)
            return replace(_with_source(training, units), parent=parent)
        key = self, "working units"
        if key not in training.fits:
            working = training.source.map(self._settled(training).working_units)
            training.fits[key] = _with_source(training, working)
        return training.fits[key]

    def _settled(self, training: Training) -> GaussianMixture:
        """The fit to the sample, from which one step on all units is enough."""
        units = training.refit_sample

        def fitted(working: Units) -> GaussianMixture:
            sample = Training(InMemory(working), Census.of(working), training.goal)
            return self._normal.priors(sample)[0]

        prior = fitted(units)
        for _ in range(_MOST_STEPS):
            last, prior = prior, fitted(prior.working_units(units))
            marginal = np.diag(prior.cov[0] + training.noise)
            moved = np.abs(prior.coef - last.coef) / np.sqrt(marginal)
            grown = np.abs(np.diag(prior.cov[0] - last.cov[0])) / marginal
            if max(moved.max(), grown.max()) * np.sqrt(len(units)) < _SETTLED_ERRORS:
                break
        return prior


def _with_source(training: Training, source: Source[Units]) -> Training:
    return Training(source, training.census, training.goal, training.weightings)
