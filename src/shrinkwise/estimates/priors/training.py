"""What a prior family is fitted to: units, under one weighting or several."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.core.threads import run_each
from shrinkwise.estimates.priors.goal import Goal, Toward
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.priors.proportional import noise_groups
from shrinkwise.estimates.sampling import (
    PILOT_VALUES,
    SAMPLE_VALUES,
    even_sample,
    random_sample,
    units_for,
)
from shrinkwise.estimates.units import Census, Units, correlation_matrices

Result = TypeVar("Result")

_THREADED_VALUES = 16_384  # with fewer, threads mostly wait for the GIL
_LEAST_PILOT_SHARE = 0.25  # evenly spaced units with less data than this make a poor pilot

_CORRELATION_KEPT = 0.98  # keeps the typical noise invertible
_ABSENT_OUTCOME_WEIGHT = 1e-6  # lets the census decide for an outcome that the pilot lacks
_RIDGE = 1e-8  # for a covariate that does not vary in the pilot


@dataclass(frozen=True, eq=False)
class Training:
    """Units to fit to. Folds and resamples are weightings of one sample, fitted side by side."""

    source: Source[Units]
    census: Census
    goal: Goal
    weightings: int = 1
    parent: Training | None = None  # all the units, if these are a weighted sample of them
    fits: dict[Hashable, Any] = field(default_factory=dict)  # kept by `Family.priors`
    _outcomes: dict[tuple[int, ...], Training] = field(default_factory=dict)
    _wider: tuple[Training, tuple[int, ...]] | None = None  # where these outcomes came from

    @property
    def d(self) -> int:
        """The number of outcomes."""
        return len(self.goal.centre)

    @property
    def spare_units(self) -> int:
        """The units of the least observed outcome, beyond those that the centre uses up."""
        return int(self.census.observed.min()) - self.goal.freedom()

    @cached_property
    def sample(self) -> Units:
        """The units that mixtures are fitted to: the largest sample, in a seeded random order."""
        if self._wider:
            wider, columns = self._wider
            return wider.sample.outcomes(columns)
        if self.parent and isinstance(self.source, InMemory):
            return self.source.whole
        return random_sample(self.source, units_for(SAMPLE_VALUES, self.d), self.goal.seed)

    @cached_property
    def pilot(self) -> Units:
        """The units on which a search starts. In memory they are evenly spaced, to spare a sort."""
        if self.parent:
            return self.sample
        size = units_for(PILOT_VALUES, self.d)
        if isinstance(self.source, InMemory):
            pilot = even_sample(self.source.whole, size)
            if len(pilot) >= _LEAST_PILOT_SHARE * min(size, self.census.used):
                return pilot
        return self.sample.rows(0, size)

    @cached_property
    def refit_sample(self) -> Units:
        """The first of `sample`, as many as the pilot has. Folds and resamples are made of them."""
        return self.sample.rows(0, units_for(PILOT_VALUES, self.d))

    @property
    def all_units(self) -> Source[Units]:
        """Those with data, at least: from the sample if it has them all and passes are spared."""
        is_at_hand = self.goal.spares_passes and len(self.sample) >= self.census.used
        return InMemory(self.sample) if is_at_hand else self.source

    def weighted(self, weights: Floats) -> Training:
        """The refit sample under the weightings in the columns of `weights`."""
        units = replace(self.refit_sample, weights=np.ascontiguousarray(weights))
        return Training(InMemory(units), Census.of(units), self.goal, weights.shape[1], self)

    @cached_property
    def leverage(self) -> Floats | None:
        """(n, d): each of the sample's share in its own centre, if effects are being fitted."""
        effects = self.goal.effects
        return effects.leverage(self.sample) if effects and not effects.is_pinned else None

    def held_out(self, weighting: int, prior: Prior, units: Units) -> Units:
        """Units that a weighting left out, with the doubt that remains about their effects."""
        if not self.goal.effects:
            return units
        is_fitted = self.weights(weighting)[:, None] > 0
        fitted = replace(self.sample, y=np.where(is_fitted, self.sample.y, np.nan))
        return self.goal.effects.held_out(fitted, units, np.diag(prior.moments()[1]))

    def outcomes(self, columns: tuple[int, ...]) -> Training:
        """The same units with only some of their outcomes."""
        if columns not in self._outcomes:
            census, goal, picks = self.census, self.goal, list(columns)
            observed = census.observed[picks]
            used = int(observed[0]) if len(picks) == 1 else census.used
            self._outcomes[columns] = Training(
                self.source.map(lambda units: units.outcomes(picks)),
                Census(census.units, used, observed, census.total[picks], census.variance[picks]),
                goal.outcomes(picks),
                self.weightings,
                self.parent and self.parent.outcomes(columns),
                _wider=(self, columns),
            )
        return self._outcomes[columns]

    def weights(self, weighting: int) -> Floats:
        """One weighting of the sample."""
        return self.sample.weight(weighting)

    def for_each_weighting(self, function: Callable[[int], Result]) -> list[Result]:
        """Its results on the sample. They are shared among threads where that pays."""
        is_threaded = self.sample.y.size >= _THREADED_VALUES
        return run_each(function, range(self.weightings), is_threaded=is_threaded)

    def fixed_centres(self) -> Floats:
        """(weightings, d): the fixed value, or each weighting's own grand mean."""
        if self.parent and self.goal.toward is Toward.MEAN:
            seen, weights = self.sample.seen, self.sample.weights.T
            counts = weights @ seen.astype(float)
            return weights @ np.where(seen, self.sample.y, 0) / np.maximum(counts, TINY)
        return np.tile(self.goal.centre, (self.weightings, 1))

    @cached_property
    def noise(self) -> Floats:
        """(d, d): the noise covariance of a typical unit, from the harmonic mean variances."""
        if self.parent:
            return self.parent.noise
        seen = self.pilot.seen
        count = np.count_nonzero(seen, axis=0) + _ABSENT_OUTCOME_WEIGHT
        precision = np.where(seen, self.pilot.se**-2.0, 0).sum(axis=0)
        precision += _ABSENT_OUTCOME_WEIGHT * (self.census.observed / self.census.variance)
        sd = np.sqrt(count / precision)
        corr = correlation_matrices(_CORRELATION_KEPT * self.pilot.corr.mean(axis=0), self.d)
        return corr * np.outer(sd, sd)

    @cached_property
    def has_noise_groups(self) -> bool:
        """Whether many outcomes have proportional noise."""
        return bool(noise_groups(self.pilot)[0])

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
        root_weight = np.sqrt(np.where(seen, typical / (typical + units.se**2), 0))
        residual = np.where(seen, units.y - self.goal.centre, 0)
        if not self.goal.has_fixed_centre:
            design = units.regressors(self.goal.plain_terms)
            ridges = np.full((self.goal.plain_terms, self.d), _RIDGE)
            if self.goal.effects:
                ridges += typical * self.goal.effects.precision(len(ridges))
            for outcome, root, ridge in zip(residual.T, root_weight.T, ridges.T, strict=True):
                gram = design.gram(root**2).ridged(ridge)
                outcome -= design.times(gram.solve(design.sums(root**2 * outcome)))
        residual *= root_weight / np.sqrt((root_weight**2).sum(axis=0) + TINY)
        return residual.T @ residual

    @property
    def marginal_variances(self) -> Floats:
        """(d,): roughly those of the estimates."""
        return np.diag(self.noise + self.scatter)
