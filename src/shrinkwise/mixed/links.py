"""Yes/no rows and counts, as functions of their linear predictor η."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.special import logit

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError

AUTO, GAUSSIAN = "auto", "gaussian"  # the other values of family=

# Odds and means stop growing at about 1e87, so that sums of their squares stay finite.
LARGEST_LOG = 200.0
_LARGEST_LOG_ODDS = 30.0  # beyond this a probability rounds to 1


class CanonicalLink(ABC):
    """A mean y of rows with total weight w has the log-likelihood w (y η − cumulant(η))."""

    name: ClassVar[str]  # of the family
    scale: ClassVar[str]  # what η is
    support: ClassVar[tuple[float, float]]
    # Whether rows that differ in η have the mean of one row, whatever is added to them all.
    is_collapsible: ClassVar[bool] = False

    @abstractmethod
    def cumulant(self, predictor: Floats) -> Floats: ...

    @abstractmethod
    def mean(self, predictor: Floats) -> Floats: ...

    @abstractmethod
    def predictor(self, mean: Floats) -> Floats:
        """The inverse of `mean`, infinite at the ends of the support."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """Of a row of weight 1; also the slope of the mean in η."""

    @abstractmethod
    def skew(self, mean: Floats) -> Floats:
        """The slope of the log variance in η."""

    @abstractmethod
    def smoothed(self, mean: Floats, weight: Floats) -> Floats:
        """An observed mean, with half an event added to keep it off the ends."""


class Logit(CanonicalLink):
    """The weight is the number of trials."""

    name, scale, support = "binomial", "log odds", (0.0, 1.0)

    def cumulant(self, predictor: Floats) -> Floats:
        return np.maximum(np.log1p(bounded_exp(predictor)), predictor)

    def mean(self, predictor: Floats) -> Floats:
        odds = np.exp(np.minimum(predictor, _LARGEST_LOG_ODDS))
        return odds / (1 + odds)

    def predictor(self, mean: Floats) -> Floats:
        return logit(np.clip(mean, 0, 1))

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def skew(self, mean: Floats) -> Floats:
        return 1 - 2 * mean

    def smoothed(self, mean: Floats, weight: Floats) -> Floats:
        return (mean * weight + 0.5) / (weight + 1)


class Log(CanonicalLink):
    """The weight is the exposure."""

    name, scale, support = "poisson", "log rate", (0.0, np.inf)
    is_collapsible = True

    def cumulant(self, predictor: Floats) -> Floats:
        return self.mean(predictor)

    def mean(self, predictor: Floats) -> Floats:
        return bounded_exp(predictor)

    def predictor(self, mean: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(mean, 0))

    def variance(self, mean: Floats) -> Floats:
        return mean

    def skew(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def smoothed(self, mean: Floats, weight: Floats) -> Floats:
        return mean + 0.5 / weight


def check_exposure_family(family: str, fix: str) -> None:
    """Refuse a `family` that rules out the exposure that was given with it."""
    if family not in (AUTO, Log.name):
        raise ShrinkwiseError(
            f"exposure= is for counts, with family='poisson', and not for family={family!r}. {fix}"
        )


def bounded_exp(predictor: Floats) -> Floats:
    """The odds, or the mean count."""
    return np.exp(np.minimum(predictor, LARGEST_LOG))


LINKS: dict[str, CanonicalLink] = {link.name: link for link in (Logit(), Log())}
