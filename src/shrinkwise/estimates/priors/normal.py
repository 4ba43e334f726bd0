"""The normal prior, θ ~ N(x'coef, Λ)."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Partitioned, Source
from shrinkwise.core.errors import warn
from shrinkwise.estimates.priors.criteria import Criterion, Moments, Priors, Steered
from shrinkwise.estimates.priors.family import Family, Prior
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.hyperposterior import draw_normal_priors
from shrinkwise.estimates.priors.search import Search
from shrinkwise.estimates.training import Training
from shrinkwise.estimates.units import Units


@dataclass(frozen=True)
class Normal(Family):
    """A normal prior tuned by "reml", "ml", "sure" or "moments"."""

    method: str = "reml"
    diagonal: bool = False
    reports_runaway: bool = field(default=True, compare=False)  # the blend drops it instead

    @property
    def name(self) -> str:
        return f"{self.method}, diagonal" if self.diagonal else self.method

    def fit(self, training: Training) -> list[Prior]:
        on_pilot = on_all = self.criterion(training, InMemory(training.pilot), len(training.pilot))
        if len(training.pilot) < training.census.used:
            on_all = self.criterion(training, training.source, training.census.used)
            # Steering trades a pass over all units for several over the pilot.
            costly = isinstance(training.source, Partitioned) or on_all.count > 8 * on_pilot.count
            if costly and self.method != "moments":
                on_all = Steered(on_pilot, training)

        parent = training.parent and self.priors(training.parent)[0]
        slopes = np.full(training.weightings, parent.slope if parent else 0.0)
        by_likelihood = self.method in ("reml", "ml")
        if self.follows and not by_likelihood:
            slopes = np.array([each.slope for each in self._reml.priors(training)])
        fits_slope = bool(self.follows) and by_likelihood
        search = Search(training, on_pilot, on_all, self.diagonal, fits_slope)
        best, converged = search.run(slopes, parent.cov[0] if parent else None)
        fitted = training.goal.toward == "fitted"
        coefs = on_all.centre(best) if fitted else on_all.start
        if not parent and self.reports_runaway and is_far(coefs[0, 0], training):
            warn(
                f"The {self.label} criterion keeps improving as the prior's centre moves far from "
                "the data, so the prior means little and the estimates may be poor. Try "
                "toward='mean', prior_cov='diagonal' or the default method."
            )
        elif not parent and not converged:
            warn(
                f"The search for the {self.label} prior did not converge, so the estimates may "
                "be poor. Look for extreme rows, or try prior_cov='diagonal' or another method."
            )
        return list(map(GaussianMixture.normal, coefs, best.slope, best.cov))

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> list[Prior]:
        """From the posterior of the hyperparameters, which does not collapse when Λ is 0."""
        fit = self._reml.priors(training)[0]
        return draw_normal_priors(training, fit, self.diagonal, self.follows, count, rng)

    def priors(self, training: Training) -> list[GaussianMixture]:
        """The fitted prior under each weighting."""
        return cast(list[GaussianMixture], training.fitted(self))

    def criterion(self, training: Training, source: Source[Units], count: int) -> Criterion:
        """What this method minimises, on `count` units of `source`."""
        if self.method == "moments":
            return Moments(self.diagonal, self.follows, training, source, count)
        # With many outcomes REML's correction doubles the work, and a large fold hardly needs it.
        large = training.d > 4 and count > 200 * training.goal.terms(self.follows)
        if self.method == "reml" and training.parent and large:
            return Criterion("ml", self.follows, training, source, count)
        return Criterion(self.method, self.follows, training, source, count)

    @property
    def _reml(self) -> Normal:
        return replace(self, method="reml")


def is_far(centre: Floats, training: Training) -> bool:
    """Whether a centre is far from the grand mean, which very noisy units may themselves move."""
    census = training.census
    variance = np.diag(training.scatter + training.noise) + census.variance / census.observed**2
    return bool(((centre - training.goal.centre) ** 2 > 400 * variance).any())


@dataclass(frozen=True)
class Pooled(Family):
    """No real spread: Λ = 0, and every estimate is the precision-weighted centre."""

    @property
    def name(self) -> str:
        return "pooled"

    def fit(self, training: Training) -> list[Prior]:
        count, d = training.weightings, training.d
        criterion = Criterion("ml", self.follows, training, training.source, training.census.used)
        none = Priors(np.arange(count), np.zeros((count, d, d)), np.zeros(count))
        return list(map(GaussianMixture.normal, criterion.centre(none), none.slope, none.cov))

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> list[Prior]:
        """Those of the normal prior, since a spread can never be ruled out."""
        return Normal(follows=self.follows).draws(training, count, rng)
