"""What a prior family is fitted to: units, under one weighting or several."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.estimates.sample import even_sample, random_sample
from shrinkwise.estimates.units import Census, Units, correlation_matrices

if TYPE_CHECKING:
    from shrinkwise.estimates.priors.family import Family, Prior


@dataclass(frozen=True)
class Goal:
    """The user's choices that every family honours."""

    loss: Floats  # Q, (d, d)
    toward: str  # "fitted", "mean" or "fixed"
    centre: Floats  # (d,) the fixed value, or else the grand mean
    plain_terms: int  # the intercept and the covariates
    following_terms: int  # those, and the curve in `follow`
    seed: int

    def terms(self, follows: int) -> int:
        """The number of coefficients of each outcome's centre, with a curve of this degree."""
        return min(self.plain_terms + follows, self.following_terms)


@dataclass(frozen=True, eq=False)
class Training:
    """Units to fit to. Folds and resamples are weightings of one sample, fitted side by side."""

    source: Source[Units]
    census: Census
    goal: Goal
    weightings: int = 1
    parent: Training | None = None  # all the units, if these are a weighted sample of them
    _priors: dict[Family, list[Prior]] = field(default_factory=dict)
    _outcomes: dict[tuple[int, ...], Training] = field(default_factory=dict)
    _wider: tuple[Training, tuple[int, ...]] | None = None  # where these outcomes came from

    @property
    def d(self) -> int:
        """The number of outcomes."""
        return len(self.goal.centre)

    def fitted(self, family: Family) -> list[Prior]:
        """The family's prior under each weighting. Families that build on another share it."""
        if family not in self._priors:
            self._priors[family] = family.fit(self)
        return self._priors[family]

    @cached_property
    def sample(self) -> Units:
        """The units that mixtures are fitted to, in a seeded random order."""
        if self._wider:
            return self._wider[0].sample.outcomes(self._wider[1])
        if self.parent and isinstance(self.source, InMemory):
            return self.source.whole
        return random_sample(self.source, max(2**17 // self.d, 4_096), self.goal.seed)

    @cached_property
    def pilot(self) -> Units:
        """The units on which a search starts, before it is polished on all."""
        if self.parent:
            return self.sample
        size = max(2**15 // self.d, 4_096)
        if isinstance(self.source, InMemory):
            pilot = even_sample(self.source.whole, size)
            if 4 * len(pilot) >= min(size, self.census.used):
                return pilot
        return self.sample.rows(0, size)

    @cached_property
    def refit_sample(self) -> Units:
        """The units that folds and resamples are made from."""
        return self.sample.rows(0, max(2**15 // self.d, 4_096))

    def weighted(self, weights: Floats) -> Training:
        """The refit sample under the weightings in the columns of `weights`."""
        units = replace(self.refit_sample, weights=np.ascontiguousarray(weights))
        return Training(InMemory(units), Census.of(units), self.goal, weights.shape[1], self)

    def outcomes(self, columns: tuple[int, ...]) -> Training:
        """The same units with only some of their outcomes."""
        if columns not in self._outcomes:
            census, picks = self.census, list(columns)
            observed = census.observed[picks]
            used = int(observed[0]) if len(picks) == 1 else census.used
            self._outcomes[columns] = Training(
                self.source.map(lambda units: units.outcomes(picks)),
                Census(census.units, used, observed, census.total[picks], census.variance[picks]),
                replace(
                    self.goal,
                    loss=self.goal.loss[np.ix_(picks, picks)],
                    centre=self.goal.centre[picks],
                ),
                self.weightings,
                self.parent and self.parent.outcomes(columns),
                _wider=(self, columns),
            )
        return self._outcomes[columns]

    def weights(self, weighting: int) -> Floats:
        """One weighting of the sample."""
        weights = self.sample.weights
        return weights[:, weighting] if weights.shape[1] else np.ones(len(weights))

    def fixed_centres(self) -> Floats:
        """(weightings, d): the fixed value, or each weighting's own grand mean."""
        if self.parent and self.goal.toward == "mean":
            seen, weights = self.sample.seen, self.sample.weights.T
            return weights @ np.where(seen, self.sample.y, 0) / np.maximum(weights @ seen, 1e-300)
        return np.tile(self.goal.centre, (self.weightings, 1))

    @cached_property
    def noise(self) -> Floats:
        """(d, d): the noise covariance of a typical unit, from the harmonic mean variances."""
        if self.parent:
            return self.parent.noise
        seen = self.pilot.seen
        precision = np.where(seen, self.pilot.se**-2.0, 0).sum(axis=0)
        average = self.census.observed / self.census.variance  # for outcomes the pilot lacks
        sd = np.sqrt((seen.sum(axis=0) + 1e-6) / (precision + 1e-6 * average))
        corr = correlation_matrices(0.98 * self.pilot.corr.mean(axis=0), self.d)
        return corr * np.outer(sd, sd)

    def noise_root(self, diagonal: bool) -> Floats:
        """The lower-triangular factor that a full, or a diagonal, Λ is measured in."""
        return np.diag(np.sqrt(np.diag(self.noise))) if diagonal else np.linalg.cholesky(self.noise)

    @cached_property
    def scatter(self) -> Floats:
        """(d, d): a rough covariance of the estimates about their fitted centre, noise included."""
        if self.parent:
            return self.parent.scatter
        units, seen = self.pilot, self.pilot.seen
        typical = np.diag(self.noise)
        root = np.sqrt(np.where(seen, typical / (typical + units.se**2), 0))
        residual = np.where(seen, units.y - self.goal.centre, 0)
        if self.goal.toward != "fixed":
            design = units.design(self.goal.plain_terms)
            for outcome, weight in zip(residual.T, root.T, strict=True):
                weighted = design.T * weight**2
                ridged = weighted @ design + 1e-8 * np.eye(len(weighted))
                outcome -= design @ np.linalg.solve(ridged, weighted @ outcome)
        residual *= root / np.sqrt((root**2).sum(axis=0) + 1e-300)
        return residual.T @ residual
