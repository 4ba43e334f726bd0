"""The interface of a fitted prior, and independent priors for groups of outcomes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import block_diag

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.units import Units

# Bounds on a saved prior, far beyond any fit's, within which the kernels cannot overflow.
LARGEST_CENTRE = 1e70
LARGEST_SLOPE = 100.0


class Prior(ABC):
    """A fitted prior: a frozen dataclass of numbers."""

    kind: ClassVar[str]  # its tag in a saved model

    @property
    def size(self) -> int:
        """The number of its components."""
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

    def spread(self, units: Units) -> Floats:
        """(n, 1): the factor on that covariance for each unit."""
        return np.ones((len(units), 1))

    def guarded(self, variances: Floats, share: float) -> Self:
        """This prior with heavy tails added, so that it lets go of a unit it cannot explain."""
        return self

    def widened(self, variances: Floats) -> Self:
        """This prior with these variances added to every component's."""
        return self

    @abstractmethod
    def saved(self) -> Json:
        """Its fields in a saved model. The keys are file format."""

    @classmethod
    @abstractmethod
    def restored(cls, saved: Field, allowed: AllowedPriors) -> Prior:
        """The inverse of `saved`, with every shape and value checked."""


def write_prior(prior: Prior) -> Json:
    """A prior of any kind in a saved model."""
    return {"kind": prior.kind} | prior.saved()


@dataclass(frozen=True)
class AllowedPriors:
    """What a saved prior must be like, to fit the units that its model reads."""

    types: Sequence[type[Prior]]
    outcomes: int
    terms: int
    follows: bool

    def read(self, saved: Field) -> Prior:
        """The inverse of `write_prior`."""
        by_kind = {each.kind: each for each in self.types}
        return by_kind[saved["kind"].choice(by_kind)].restored(saved, self)

    def centre(self, saved: Field) -> Floats:
        """Coefficients (terms, outcomes)."""
        coef = saved.array([None, self.outcomes], -LARGEST_CENTRE, LARGEST_CENTRE)
        saved.require(0 < len(coef) <= self.terms, f"have 1 to {self.terms} row(s)")
        return coef

    def slope(self, saved: Field) -> float:
        """The slope of the log variance on `follow`."""
        limit = LARGEST_SLOPE if self.follows else 0.0
        return saved.number(-limit, limit)


@dataclass(frozen=True)
class ProductPrior(Prior):
    """Independent priors for groups of outcomes."""

    kind = "product"

    groups: tuple[tuple[int, ...], ...]  # consecutive outcomes
    priors: tuple[Prior, ...]

    @property
    def size(self) -> int:
        return max(prior.size for prior in self.priors)

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        parts = []
        for group, prior in zip(self.groups, self.priors, strict=True):
            own_loss = None if loss is None else loss[np.ix_(group, group)]
            parts.append(prior.posterior(units.outcomes(group), own_loss))
        most = max(len(part.mean) for part in parts)
        weight, mean, var = np.zeros((3, most, units.d, len(units)))
        loglik = cross = np.zeros(len(units))
        for group, part in zip(self.groups, parts, strict=True):
            columns, size = slice(group[0], group[-1] + 1), len(part.mean)
            weight[:size, columns] = part.weight
            # A smaller prior is padded with copies of its first component, of weight 0.
            mean[:size, columns], mean[size:, columns] = part.mean, part.mean[0]
            var[:size, columns], var[size:, columns] = part.var, part.var[0]
            loglik, cross = loglik + part.loglik, cross + part.cross
        return Posterior(weight, mean, var, loglik, cross)

    def moments(self) -> tuple[Floats, Floats]:
        coefs, covs = zip(*(prior.moments() for prior in self.priors), strict=True)
        return np.hstack(coefs), block_diag(*covs)

    def guarded(self, variances: Floats, share: float) -> ProductPrior:
        parts = zip(self.groups, self.priors, strict=True)
        priors = (prior.guarded(variances[list(group)], share) for group, prior in parts)
        return ProductPrior(self.groups, tuple(priors))

    def widened(self, variances: Floats) -> ProductPrior:
        parts = zip(self.groups, self.priors, strict=True)
        priors = (prior.widened(variances[list(group)]) for group, prior in parts)
        return ProductPrior(self.groups, tuple(priors))

    def saved(self) -> Json:
        parts = zip(self.groups, self.priors, strict=True)
        return {
            "parts": [{"outcomes": len(group), "prior": write_prior(each)} for group, each in parts]
        }

    @classmethod
    def restored(cls, saved: Field, allowed: AllowedPriors) -> ProductPrior:
        groups, priors, start = [], [], 0
        simple = [each for each in allowed.types if each is not cls]
        for part in saved["parts"].items():
            count = part["outcomes"].whole(1, allowed.outcomes)
            groups.append(tuple(range(start, start + count)))
            priors.append(replace(allowed, types=simple, outcomes=count).read(part["prior"]))
            start += count
        saved["parts"].require(start == allowed.outcomes, "cover each outcome once")
        return cls(tuple(groups), tuple(priors))
