"""A fitted mixed model, in the forms that a rule and its results need."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import listing
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.hierarchy.inference import HierarchyInference, new_level_variances
from shrinkwise.estimates.hierarchy.model import HierarchyModel, ModelFit
from shrinkwise.estimates.hierarchy.sharing import Sharing
from shrinkwise.estimates.hierarchy.terms import CentreTerms
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.pooling.inference import OutcomeInference, PooledEffect, PooledInference
from shrinkwise.estimates.reading.hierarchy.adjustment import Adjustment, RiskMix
from shrinkwise.estimates.reading.hierarchy.centre import HierarchyCentre
from shrinkwise.estimates.reading.hierarchy.effects import FactorEffects
from shrinkwise.mixed.equations import Effects, Solution
from shrinkwise.mixed.levels import RESIDUAL, Levels


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedHierarchy:
    """The rows' covariates and value had `origin` taken from them."""

    model: HierarchyModel
    fit: ModelFit
    terms: CentreTerms
    origin: Floats
    names: tuple[str, ...]  # of the adjustment's columns, and then of the centre's covariates
    row_levels: tuple[Levels, ...] = ()  # of the adjustment's factors
    mean_offset: float | None = None  # of the adjustment, if it has an offset

    @property
    def solution(self) -> Solution:
        """The effects, and their posterior."""
        return self.fit.components.solution

    @cached_property
    def sharing(self) -> Sharing:
        """The errors that units share."""
        return Sharing(self.model, self.solution)

    @property
    def unit_variance(self) -> float:
        """That of the units' own effects."""
        return float(self.fit.components.variances[0])

    @property
    def adjustment(self) -> Adjustment:
        """What is taken out of each row."""
        solution, width = self.solution, self.model.rows.width
        coef = np.append(-self._levelling[0], solution.effects.coef[1:width])
        root = solution.coef_root[1:width] * np.sqrt(solution.scale)
        factors = self._factors[: len(self.row_levels)]
        return Adjustment(self.origin, coef, self.sharing.mix.coef[1:width], root, factors)

    @property
    def risk_mix(self) -> RiskMix | None:
        """How the adjustment varies, if the mean rate depends on that."""
        return self._levelling[1]

    def letting_go(self, options: MeansOptions) -> FittedHierarchy:
        """With outlying units and levels set apart. It is the same object if none are."""
        fit = self.fit if options.chosen.is_linear else self.model.letting_go(self.fit)
        return self if fit is self.fit else replace(self, fit=fit)

    def centre(self, unit_variance: float) -> HierarchyCentre:
        """What the units are shrunk toward, given the variance of their prior."""
        found, names = self.fit.components, self.model.names
        variances = dict(zip(names, [unit_variance, *found.variances[1:].tolist()], strict=True))
        if not self.model.knows_scale:
            variances[RESIDUAL] = self.solution.scale
        outer = self.terms.transform @ self.solution.effects.coef[self.model.rows.width :]
        factors, coef = self._factors[len(self.row_levels) :], np.append(self._intercept, outer)
        return HierarchyCentre(self.terms.columns, coef, factors, variances, tuple(self._notes()))

    def with_errors(self, centre: HierarchyCentre, rng: np.random.Generator) -> HierarchyCentre:
        """The centre as predictions need it."""
        levels, coef = self.sharing.centre_root(rng)
        root = Effects(levels, np.vstack([coef[:1], self.terms.transform @ coef[1:]]))
        return replace(centre, root=root)

    @property
    def overall(self) -> tuple[float, float]:
        """The mean and the variance of all units' true values."""
        centres = self.sharing.centres(self.solution.effects)
        return self._intercept, self.unit_variance + float(centres.var())

    @cached_property
    def coefficients(self) -> tuple[tuple[str, ...], Floats, Floats]:
        """Those that lme4 would show: their names, values and contrasts, a column for each."""
        count, coef = 1 + len(self.names), self.solution.effects.coef
        contrasts = np.eye(len(coef), count)
        means = np.append(self.origin[:-1], self.terms.columns.mean[: self.terms.covariates])
        contrasts[1:count, 0] = -means
        values = coef @ contrasts
        values[0] += self.origin[-1]
        kept = [at for at in self.model.linear.kept if at < count]
        names = ("Intercept", *self.names)
        return tuple(names[at] for at in kept), values[kept], contrasts[:, kept]

    def pooled(self, likelihood: Likelihood, unit_variance: float, level: float) -> PooledInference:
        """The coefficients, the centre at average covariates, and the spread about it."""
        names, values, contrasts = self.coefficients
        inference = HierarchyInference(self.fit.components, self.sharing, level)
        mix = self.sharing.mix
        levels = np.zeros((len(mix.levels), 1 + len(names)))
        levels[:, 0] = mix.levels
        weights = Effects(levels, np.column_stack([mix.coef, contrasts]))
        average, *coefficients = inference.tests(np.append(self._intercept, values), weights)
        covariates = self.model.outer.columns[:, : self.terms.covariates]
        spread, freedom = inference.heterogeneity(unit_variance, average, covariates)
        linked = average.estimate, average.lower, average.upper, spread.new_lower, spread.new_upper
        shown = likelihood.scale.outward(np.array([linked]) - likelihood.prior_centre(np.zeros(1)))
        *effect, new_lower, new_upper = np.clip(shown[0], *likelihood.support).tolist()
        spread = spread._replace(new_lower=new_lower, new_upper=new_upper)
        outcome = OutcomeInference(tuple(coefficients), PooledEffect(*effect), spread, freedom)
        return PooledInference(names, (outcome,))

    @property
    def _intercept(self) -> float:
        return float(self.solution.effects.coef[0] + self.origin[-1] + self._levelling[0])

    @cached_property
    def _levelling(self) -> tuple[float, RiskMix | None]:
        """The whole table's adjustment, which is given back to every unit; and its spread."""
        effects, mix, rows = self.solution.effects, self.sharing.mix, self.model.rows
        level = mix.levels @ effects.levels + mix.coef[1:] @ effects.coef[1:]
        level, link = float(level + (self.mean_offset or 0)), self.model.link
        is_adjusted = rows.width > 1 or self.row_levels or self.mean_offset is not None
        if not (link and is_adjusted):
            return level, None
        levels = effects.levels[: self.sharing.first_outer_level].copy()
        levels[self.sharing.units] = 0
        adjustment = Effects(levels, np.append(-level, effects.coef[1 : rows.width]))
        if not link.is_collapsible:
            return level, RiskMix.of(rows, adjustment)
        sizes = rows.sizes  # a task must not carry the rows
        total = rows.reduce(
            lambda each: each.weights @ link.mean(each.predictor(adjustment, sizes))
        )
        return level + float(link.predictor(total / self.model.sums.gram[0, 0])), None

    @cached_property
    def _factors(self) -> tuple[FactorEffects, ...]:
        """All but the unit."""
        found, solution = self.fit.components, self.solution
        new_variances, factors = new_level_variances(found), []
        for at, levels in enumerate([*self.row_levels, *self.terms.levels], start=1):
            span, variance = solution.sums.spans[at], float(found.variances[at])
            effects = solution.effects.levels[span]
            errors = solution.variances[span] * solution.scale
            if not variance:  # an outlying level alone keeps its effect
                excess = np.broadcast_to(self.fit.safeguards.excess, len(solution.precision))
                effects, errors = np.where(excess[span] > 0, [effects, errors], 0)
            factors.append(
                FactorEffects(levels, effects, errors, variance, float(new_variances[at]))
            )
        return tuple(factors)

    def _notes(self) -> list[str]:
        traits = zip(self.model.traits, self.fit.safeguards.evident, strict=False)
        notes = [trait.finding for trait, is_evident in traits if is_evident]
        if flat := [repr(each.label) for each in self._factors if not each.variance]:
            notes.append(
                f"The variance of {listing(flat)} is 0: chance explains how its levels differ."
            )
        if aliased := [repr(name) for name in self.names if name not in self.coefficients[0]]:
            notes.append(f"Terms left out as constant or collinear: {listing(aliased)}.")
        if not self.solution.solver.is_exact:
            notes.append(
                "With so many crossed levels, the variances and errors are partly simulated."
            )
        return notes
