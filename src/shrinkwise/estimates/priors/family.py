"""The interface of a prior family: fit itself to units, and give their posterior."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.posterior import Posterior
from shrinkwise.estimates.training import Training
from shrinkwise.estimates.units import Units

LINE, CURVE = 1, 2


class Prior(ABC):
    """A fitted prior. Subclasses are frozen dataclasses of numbers, which is what gets saved."""

    @property
    def size(self) -> int:
        """The number of components in a posterior."""
        return 1

    @abstractmethod
    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        """The units' posterior. With `loss`, also its `loglik` and `cross`."""

    def estimate(self, units: Units) -> Floats:
        """(d, n): the posterior means."""
        return self.posterior(units).expectation

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """The mean's coefficients (terms, d), and the covariance (d, d) at average `follow`."""

    def check(self, outcomes: int, terms: int, follows: bool) -> None:  # noqa: B027
        """Raise ValueError if a kernel would read past an array, given units of this shape."""

    def guarded(self, variances: Floats, share: float) -> Self:
        """This prior with heavy tails added, so that it lets go of a unit it cannot explain."""
        return self

    def blurred(self, variances: Floats) -> Self:
        """This prior with every component widened by these variances."""
        return self


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """A kind of prior, with or without a centre and spread that depend on `follow`."""

    follows: int = 0  # the degree of the centre's curve in log `follow`; 0 follows nothing

    @property
    @abstractmethod
    def name(self) -> str:
        """The name of the method, for people."""

    @property
    def label(self) -> str:
        """The name, and whether it follows."""
        return self.name + ("", ", following a line", ", following")[self.follows]

    @property
    def inner(self) -> Family:
        """The family that does the fitting: this one, unless it wraps another."""
        return self

    @abstractmethod
    def fit(self, training: Training) -> list[Prior]:
        """The best prior under each of the training's weightings."""

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> list[Prior]:
        """Priors that the data could also have come from: by default, a Bayesian bootstrap."""
        weights = rng.exponential(size=(len(training.refit_sample), count))
        return training.weighted(weights).fitted(self)


@dataclass(frozen=True)
class Product(Prior):
    """Independent priors for groups of outcomes."""

    groups: tuple[tuple[int, ...], ...]  # consecutive outcomes
    priors: tuple[Prior, ...]

    @property
    def size(self) -> int:
        return max(prior.size for prior in self.priors)

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        weight, mean, var = np.zeros((3, self.size, units.d, len(units)))
        loglik = cross = np.zeros(len(units))
        for group, prior in zip(self.groups, self.priors, strict=True):
            own_loss = None if loss is None else loss[np.ix_(group, group)]
            part = prior.posterior(units.outcomes(group), own_loss)
            columns, size = slice(group[0], group[-1] + 1), prior.size
            weight[:size, columns] = part.weight
            mean[:size, columns], mean[size:, columns] = part.mean, part.mean[0]
            var[:size, columns], var[size:, columns] = part.var, part.var[0]
            loglik, cross = loglik + part.loglik, cross + part.cross
        return Posterior(weight, mean, var, loglik, cross)

    def moments(self) -> tuple[Floats, Floats]:
        coefs, covs = zip(*(prior.moments() for prior in self.priors), strict=True)
        return np.hstack(coefs), block_diag(*covs)

    def check(self, outcomes: int, terms: int, follows: bool) -> None:
        for group, prior in zip(self.groups, self.priors, strict=True):
            if list(group) != list(range(outcomes))[group[0] : group[-1] + 1]:
                raise ValueError("a prior's outcomes are out of order")
            prior.check(len(group), terms, follows)

    def guarded(self, variances: Floats, share: float) -> Product:
        parts = zip(self.groups, self.priors, strict=True)
        priors = (prior.guarded(variances[list(group)], share) for group, prior in parts)
        return Product(self.groups, tuple(priors))

    def blurred(self, variances: Floats) -> Product:
        parts = zip(self.groups, self.priors, strict=True)
        priors = (prior.blurred(variances[list(group)]) for group, prior in parts)
        return Product(self.groups, tuple(priors))


@dataclass(frozen=True)
class Apart(Family):
    """A family fitted to each group of outcomes on its own."""

    family: Family
    groups: tuple[tuple[int, ...], ...]
    suffix: str = ""

    @property
    def name(self) -> str:
        return self.family.name + self.suffix

    def fit(self, training: Training) -> list[Prior]:
        fits = [training.outcomes(group).fitted(self.inner) for group in self.groups]
        return [Product(self.groups, priors) for priors in zip(*fits, strict=True)]

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> list[Prior]:
        draws = [self.inner.draws(training.outcomes(group), count, rng) for group in self.groups]
        return [Product(self.groups, priors) for priors in zip(*draws, strict=True)]

    @property
    def inner(self) -> Family:
        """The family of each group."""
        return replace(self.family, follows=self.follows)
