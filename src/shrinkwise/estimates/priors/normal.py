"""The normal prior, θ ~ N(x'coef, Λ)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.core.errors import warn
from shrinkwise.estimates.priors.family import Family, Handicap, Shape
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.criteria import Ml, Reml, is_sure_of_centre
from shrinkwise.estimates.priors.tuning.criterion import Criterion
from shrinkwise.estimates.priors.tuning.guided import OnePass, PilotGuided
from shrinkwise.estimates.priors.tuning.hyperposterior import draw_normal_priors
from shrinkwise.estimates.priors.tuning.search import CovarianceSearch
from shrinkwise.estimates.priors.tuning.sums import NormalPriors
from shrinkwise.estimates.units import Units

# A criterion that ignores the likelihood is noisier, and so must earn its place.
_NO_LIKELIHOOD_HANDICAP = Handicap(3.0)
# Chance favours no spread among few units; among many, it is a simple model worth preferring.
_POOLED_HANDICAP = Handicap(1.5, -0.7)

_GUIDED_FROM = 8  # pilots' worth of units, past which a pass costs more than guidance does
_RUNAWAY_SDS = 20  # a centre this far from the grand mean has no minimum to find


@dataclass(frozen=True)
class Normal(Family[GaussianMixture]):
    """A normal prior, tuned by a criterion."""

    tuning: type[Criterion] = Reml
    diagonal: bool = False
    reports_runaway: bool = field(default=True, compare=False)  # the blend drops it instead

    @property
    def name(self) -> str:
        return f"{self.tuning.name}, diagonal" if self.diagonal else self.tuning.name

    @property
    def handicap(self) -> Handicap:
        return Handicap(0.0) if self.tuning.is_likelihood else _NO_LIKELIHOOD_HANDICAP

    @property
    def shape(self) -> Shape | None:
        return Shape.BELL if self.tuning.is_likelihood else None

    @property
    def is_bootstrapped(self) -> bool:
        return False

    def fit(self, training: Training) -> list[GaussianMixture]:
        on_pilot = self.criterion(training, InMemory(training.pilot), len(training.pilot))
        on_all = self._on_all(training, on_pilot)
        parent = training.parent and self.priors(training.parent)[0]
        has_free_centre = training.goal.fits_centre and not training.goal.effects
        if parent and has_free_centre and is_sure_of_centre(training, on_pilot.count, self.follows):
            on_pilot.search_centre = parent.coef
        slopes = np.full(training.weightings, parent.slope if parent else 0.0)
        if self.follows and not self.tuning.is_likelihood:
            slopes = np.array([each.slope for each in self._reml.priors(training)])
        fits_slope = bool(self.follows) and self.tuning.is_likelihood
        search = CovarianceSearch(training, on_pilot, on_all, self.diagonal, fits_slope)
        best, converged = search.run(slopes, parent.cov[0] if parent else None)
        coefs = on_all.centre(best) if training.goal.fits_centre else on_pilot.start
        if not parent:
            self._warn_of_failure(training, coefs[0, 0], converged)
        return list(map(GaussianMixture.normal, coefs, best.slope, best.cov))

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> Sequence[Prior]:
        """From the posterior of the hyperparameters, which does not collapse when Λ is 0."""
        fit = self._reml.priors(training)[0]
        return draw_normal_priors(training, fit, self.diagonal, self.follows, count, rng)

    def is_usable(self, training: Training) -> bool:
        if self.tuning.is_likelihood:
            return True
        return not _has_run_away(self.priors(training)[0].coef[0], training)

    def criterion(self, training: Training, source: Source[Units], count: int) -> Criterion:
        """What this method minimises, on `count` units of `source`."""
        return self.tuning.suited_to(training, source, count, self.follows, self.diagonal)

    def _on_all(self, training: Training, on_pilot: Criterion) -> Criterion | PilotGuided:
        used = training.census.used
        if on_pilot.count >= used:
            return on_pilot
        source = training.all_units
        on_all = self.criterion(training, source, used)
        is_costly = not isinstance(source, InMemory) or used > _GUIDED_FROM * on_pilot.count
        if is_costly and on_all.is_stationary_in_centre and not on_all.wide:
            guided = OnePass if training.goal.spares_passes else PilotGuided
            return guided(on_all, on_pilot, training.noise)
        return on_all

    def _warn_of_failure(self, training: Training, centre: Floats, converged: bool) -> None:
        if self.reports_runaway and _has_run_away(centre, training):
            warn(
                f"The {self.label} criterion keeps improving as the prior's centre moves far from "
                "the data, so the prior means little and the estimates may be poor. Try "
                "toward='mean', prior_cov='diagonal' or the default method."
            )
        elif not converged:
            warn(
                f"The search for the {self.label} prior did not converge, so the estimates may "
                "be poor. Look for extreme rows, or try prior_cov='diagonal' or another method."
            )

    @property
    def _reml(self) -> Normal:
        return replace(self, tuning=Reml)


@dataclass(frozen=True)
class JointNormal(Normal):
    """About 0, with a variance that a mixed model found along with its others. Folds refit it."""

    variance: float = field(kw_only=True)

    def fit(self, training: Training) -> list[GaussianMixture]:
        if training.parent:
            return super().fit(training)
        return [GaussianMixture.normal(np.zeros((1, 1)), 0.0, np.full((1, 1), self.variance))]


def _has_run_away(centre: Floats, training: Training) -> bool:
    """Whether a centre is far from the grand mean, which very noisy units may themselves move."""
    census = training.census
    variance = training.marginal_variances + census.variance / census.observed**2
    return bool(((centre - training.goal.centre) ** 2 > _RUNAWAY_SDS**2 * variance).any())


@dataclass(frozen=True)
class Pooled(Family[GaussianMixture]):
    """No real spread: Λ = 0, and every estimate is the precision-weighted centre."""

    @property
    def name(self) -> str:
        return "pooled"

    @property
    def handicap(self) -> Handicap:
        return _POOLED_HANDICAP

    @property
    def is_bootstrapped(self) -> bool:
        return False

    def fit(self, training: Training) -> list[GaussianMixture]:
        count, d = training.weightings, training.d
        criterion = Ml(training, training.source, training.census.used, self.follows)
        flat = NormalPriors(np.arange(count), np.zeros((count, d, d)), np.zeros(count))
        return list(map(GaussianMixture.normal, criterion.centre(flat), flat.slope, flat.cov))

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> Sequence[Prior]:
        """Those of the normal prior, since a spread can never be ruled out."""
        return Normal(follows=self.follows).draws(training, count, rng)
