"""Families with their weights. A single method is a blend of one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.estimates.fitting.crossfit import CrossFit, Scores
from shrinkwise.estimates.fitting.weights import Weigh
from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.priors.training import Training

_LEAST_WEIGHT = 1e-3  # a trace of a family is not worth its cost


class Member(NamedTuple):
    """A family that has weight, and its prior for all units."""

    family: Family
    weight: float
    prior: Prior


@dataclass(frozen=True)
class Blend:
    """Everything is computed when first asked for."""

    crossfit: CrossFit
    families: list[Family]  # the simplest first
    weigh: Weigh

    @property
    def training(self) -> Training:
        """The units that it is fitted to."""
        return self.crossfit.training

    @cached_property
    def scores(self) -> Scores:
        """Each family's held-out scores."""
        return self.crossfit.scores(self.families)

    @cached_property
    def members(self) -> list[Member]:
        """The families that have weight."""
        return [
            Member(family, float(weight), family.priors(self.training)[0])
            for family, weight in zip(self.families, self._weights(slice(None)), strict=True)
            if weight > 0
        ]

    def priors(self) -> tuple[tuple[Prior, ...], Floats]:
        """The priors that estimates are made with, and their weights."""
        _, weights, priors = zip(*self.members, strict=True)
        return tuple(map(self.crossfit.guarded, priors)), np.array(weights)

    def moments(self) -> tuple[Floats, Floats]:
        """The weighted mean of the members' coefficients (terms, d) and covariances (d, d)."""
        weights = [member.weight for member in self.members]
        coefs, covs = zip(*(member.prior.moments() for member in self.members), strict=True)
        coef = np.zeros(max(each.shape for each in coefs))
        for weight, each in zip(weights, coefs, strict=True):
            coef[: len(each)] += weight * each
        return coef, np.tensordot(weights, covs, 1)

    def held_out_weights(self) -> Floats:
        """(families, n): for each unit scored, the weights chosen without its fold."""
        fold = self.crossfit.fold
        return np.array([self._weights(fold != each) for each in np.unique(fold)])[fold].T

    def _weights(self, picks: slice | Bools) -> Floats:
        if len(self.families) == 1:
            return np.ones(1)
        units, loss = self.crossfit.units.without_covariates().take(picks), self.training.goal.loss
        weights = self.weigh(self.families, self.scores.take(picks), units, loss)
        weights = np.maximum(weights - _LEAST_WEIGHT, 0)
        return weights / weights.sum()
