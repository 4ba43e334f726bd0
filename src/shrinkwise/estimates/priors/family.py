"""The interface of a prior family, and a family fitted to groups of outcomes separately."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from shrinkwise.core.blocks import sharing_passes
from shrinkwise.estimates.priors.prior import Prior, ProductPrior
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.effects import resampled

Fitted = TypeVar("Fitted", bound=Prior, covariant=True)
Groups = tuple[tuple[int, ...], ...]

# The degree of the centre's polynomial in log `follow`.
NOTHING, LINE, CURVE = 0, 1, 2
_FOLLOWING_LABELS = {NOTHING: "", LINE: ", following a line", CURVE: ", following"}

# Handicaps grow with log N between these numbers of units.
_GROWTH_FROM, _GROWTH_TO = 30, 900
_SEPARATE_HANDICAP = 1.0  # a prior for each outcome has many more parameters
_PROBED_GROUPS = 4


class Handicap(NamedTuple):
    """The log prior odds against a family in the blend. These were chosen by simulation."""

    base: float
    growth: float = 0.0  # per log N: as in BIC, the odds against flexibility grow with the units

    def at(self, units: int) -> float:
        """The log odds, given so many units."""
        counted = min(max(units, _GROWTH_FROM), _GROWTH_TO)
        return self.base + self.growth * math.log(counted / _GROWTH_FROM)

    def plus(self, extra: float) -> Handicap:
        """A greater handicap."""
        return Handicap(self.base + extra, self.growth)


class Shape(Enum):
    """What a family's winning says about the true values, for the summary."""

    BELL = auto()
    HEAVY_TAILS = auto()
    FREE = auto()


@dataclass(frozen=True, kw_only=True)
class Family(ABC, Generic[Fitted]):
    """A kind of prior, with or without a centre and spread that depend on `follow`."""

    is_costly: ClassVar[bool] = False  # to cross-fit, with many outcomes

    follows: int = NOTHING

    @property
    @abstractmethod
    def name(self) -> str:
        """The name of the method, for people only."""

    @property
    @abstractmethod
    def handicap(self) -> Handicap:
        """How much better than the simplest family it must predict, to be preferred."""

    @abstractmethod
    def fit(self, training: Training) -> Sequence[Fitted]:
        """The best prior under each of the training's weightings. Callers use `priors`."""

    @property
    def label(self) -> str:
        """The name, and whether it follows."""
        return self.name + _FOLLOWING_LABELS[self.follows]

    @property
    def shape(self) -> Shape | None:
        """The shape that it stands for, if any."""
        return None

    @property
    def is_bootstrapped(self) -> bool:
        """Whether its `draws` are refits. A family that overrides `draws` overrides this."""
        return True

    @property
    def foundation(self) -> Family:
        """The family whose fit reads all units: itself, unless it starts from another's fit."""
        return self

    def priors(self, training: Training) -> Sequence[Fitted]:
        """The result of `fit`, made once, so that families that build on another share it."""
        if self not in training.fits:
            training.fits[self] = self.fit(training)
        return training.fits[self]

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> Sequence[Prior]:
        """Priors that the data could also have come from: by default, a Bayesian bootstrap."""
        return self.priors(resampled(training, count, rng))

    def is_usable(self, training: Training) -> bool:
        """Whether its fit is sound enough to take part in the blend."""
        return True

    def separately(self, groups: Groups, suffix: str = "") -> Family:
        """This family, fitted to each group of outcomes on its own."""
        return Separate(self, groups, suffix, follows=self.follows)

    def probes(self, outcomes: int) -> list[tuple[Family, tuple[int, ...]]]:
        """Fits that show cheaply whether it could win, each with the outcomes that it covers."""
        return [(self, tuple(range(outcomes)))]


@dataclass(frozen=True)
class Separate(Family[ProductPrior]):
    """A family fitted to each group of outcomes on its own."""

    is_costly = True

    family: Family
    groups: Groups
    suffix: str

    @property
    def name(self) -> str:
        return self.family.name + self.suffix

    @property
    def handicap(self) -> Handicap:
        return self._each.handicap.plus(_SEPARATE_HANDICAP)

    @property
    def shape(self) -> Shape | None:
        return self.family.shape

    @property
    def is_bootstrapped(self) -> bool:
        return self.family.is_bootstrapped

    @property
    def foundation(self) -> Family:
        return replace(self, family=self.family.foundation)

    def fit(self, training: Training) -> list[ProductPrior]:
        fits = [partial(self._each.priors, training.outcomes(each)) for each in self.groups]
        return self._joined(sharing_passes(training.source, *fits))

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> Sequence[Prior]:
        parts = [training.outcomes(group) for group in self.groups]
        return self._joined([self._each.draws(part, count, rng) for part in parts])

    def separately(self, groups: Groups, suffix: str = "") -> Family:
        return self

    def probes(self, outcomes: int) -> list[tuple[Family, tuple[int, ...]]]:
        step = len(self.groups) // _PROBED_GROUPS
        return [(self._each, group) for group in self.groups[::step]]

    @property
    def _each(self) -> Family:
        return replace(self.family, follows=self.follows)

    def _joined(self, by_group: list[Sequence[Prior]]) -> list[ProductPrior]:
        return [ProductPrior(self.groups, priors) for priors in zip(*by_group, strict=True)]


def each_outcome(outcomes: int) -> Groups:
    """Groups of one outcome each."""
    return tuple((outcome,) for outcome in range(outcomes))
