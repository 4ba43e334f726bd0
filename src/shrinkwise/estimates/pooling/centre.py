"""A fit's own centre and spread, in the forms that inference on them needs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.methods import Method
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.pooling.rows import MetaRegression
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.reading.basis import CovariateBasis, OnColumns
from shrinkwise.estimates.units import Units

# With less weight on the priors that follow, a trend adds too little error to be worth its terms.
_LEAST_FOLLOWING_WEIGHT = 0.1


@dataclass(frozen=True)
class FittedCentre:
    """The weighted mean of a blend's centres and spreads.

    `follow` is no covariate: the pooled effect and τ are averages over the units' sizes.
    """

    blend: Blend
    likelihood: Likelihood
    method: Method
    basis: CovariateBasis
    on_columns: OnColumns

    @property
    def training(self) -> Training:
        """The units that it was fitted to."""
        return self.blend.training

    @cached_property
    def coef(self) -> Floats:
        """(terms, d), in the basis that priors are fitted on."""
        return self.blend.moments()[0]

    @cached_property
    def cov(self) -> Floats:
        """Λ, for a unit of average size."""
        return self.blend.moments()[1]

    @property
    def follows(self) -> bool:
        """Whether a trend in `follow` has a say in the errors."""
        weight = sum(member.weight for member in self.blend.members if member.family.follows)
        return weight >= _LEAST_FOLLOWING_WEIGHT

    @cached_property
    def slope(self) -> float:
        """Of the log of Λ on `follow`."""
        one = np.ones((1, 1))
        unit = Units.of(one, one, follow=one)  # one standard deviation above the average size
        return sum(
            member.weight * float(np.log(member.prior.spread(unit))[0, 0])
            for member in self.blend.members
        )

    @cached_property
    def variances(self) -> Floats:
        """(d,): τ² about the covariates alone, over units of all sizes."""
        sample, plain = self.training.refit_sample, self.training.goal.plain_terms
        trend = sample.x[:, plain - 1 : len(self.coef) - 1] @ self.coef[plain:]
        return np.diag(self.cov) * sample.spread(self.slope).mean() + trend.var(axis=0)

    @cached_property
    def named(self) -> tuple[tuple[str, ...], Floats]:
        """The names of the coefficients to report, and each one's weights on `coef`."""
        if self.training.goal.has_fixed_centre:
            return (), np.empty((0, len(self.coef)))
        names, contrasts = self.on_columns(np.eye(len(self.coef)))
        trend_terms = len(self.coef) - self.training.goal.plain_terms
        plain, basis = len(names) - trend_terms, self.basis
        trend_columns = [column for column in basis.kept if column >= basis.covariates]
        # Otherwise the intercept would be that of a unit of size 1.
        contrasts[0] += basis.mean[trend_columns[:trend_terms]] @ contrasts[plain:]
        # A blend's trend comes and goes with its weights, and is not the user's model.
        shown = plain if self.method.is_blend else len(names)
        return names[:shown], contrasts[:shown]

    def regression(self, outcome: int, follows: bool) -> MetaRegression:
        """On the covariates and, if it `follows`, on the trend in size as well."""
        goal, coef = self.training.goal, self.coef[:, outcome]
        terms = len(coef) if follows else goal.plain_terms
        return MetaRegression(
            self.likelihood.link,
            outcome,
            coef,
            terms=0 if goal.has_fixed_centre else terms,
            variance=self.cov[outcome, outcome] if follows else self.variances[outcome],
            slope=self.slope if follows else 0.0,
        )
