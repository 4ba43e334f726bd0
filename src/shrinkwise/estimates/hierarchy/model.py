"""The mixed model of the units, and the default's safeguards on it.

Its first factor is the unit. Its columns are the intercept, the adjustment's, and the centre's.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.hierarchy.safeguards import (
    Safeguards,
    Trait,
    added_variance,
    outlying_variances,
    revised_dispersion,
)
from shrinkwise.mixed.components import (
    EXACT,
    ROUGH,
    Components,
    Tolerance,
    fit_components,
    moment_ratios,
)
from shrinkwise.mixed.equations import Assumptions, MixedEquations
from shrinkwise.mixed.laplace import LaplaceModel, Residuals
from shrinkwise.mixed.links import CanonicalLink
from shrinkwise.mixed.rows import MixedRows, Observations
from shrinkwise.mixed.sums import LevelSums, OuterTerms

MOST_ROUNDS = 4  # of revising a safeguard and fitting again
_TYPICAL_LINK_VARIANCE = 0.3  # among units, in log odds or log rates
# Laplace's approximation fails for an effect with a wider posterior variance than this. With rare
# events it then prefers a vast variance about a tiny rate, as glmer does.
_MOST_LEVERAGE = 2.0
# A column of counts has this precision per unit of its variance, which keeps separation finite.
_WEAK_RIDGE, _LEFT_OUT_RIDGE = 1e-3, 1e30


@dataclass(frozen=True)
class ModelFit:
    """The fitted model, and what it allowed for."""

    components: Components
    safeguards: Safeguards
    residuals: Residuals | None = None  # of counts


@dataclass(frozen=True, eq=False, kw_only=True)
class HierarchyModel:
    """`sums` are those of `rows` as a linear model."""

    rows: MixedRows
    sums: LevelSums
    outer: OuterTerms
    traits: tuple[Trait, ...]
    names: tuple[str, ...]  # of the rows' factors, and then of the outer ones
    knows_scale: bool
    link: CanonicalLink | None
    pooled_predictor: float  # for counts, that of all rows together, where the search starts
    shows_dispersion: bool = False  # whether the rows are counts that can be overdispersed
    unit_noise: Floats | None = None  # for numbers, the variance of each unit's rows, as a ratio

    @cached_property
    def linear(self) -> MixedEquations:
        """With all terms, and with the traits all but left out."""
        own = self.sums
        if self.unit_noise is not None:
            own = self._rows_with_noise(self.unit_noise).linear_sums()
        sums = self.outer.extended(own)
        ridge = self._ridge(np.full(len(self.traits), 1 / _LEFT_OUT_RIDGE), len(sums.gram) - 1)
        return MixedEquations(sums, Assumptions(self.names, self.knows_scale, ridge=ridge))

    def fit_plainly(self, is_restricted: bool) -> ModelFit:
        """As lme4 and metafor do. For counts they offer no REML."""
        is_restricted = is_restricted and not self.link
        assumptions = replace(self.linear.assumptions, is_restricted=is_restricted)
        return self._fit(assumptions, Safeguards(np.empty(0), np.empty(0, bool)), EXACT, None)

    def fit_safely(self) -> ModelFit:
        """With the traits allowed for, as far as the data show them, and any overdispersion."""
        spread = _TYPICAL_LINK_VARIANCE if self.link else moment_ratios(self.linear)[0]
        variances = np.array([spread * each.share / each.width for each in self.traits])
        evident = np.zeros(len(variances), bool)
        fit = self._refit(Safeguards(variances, evident, most_leverage=_MOST_LEVERAGE), None)
        for _ in range(MOST_ROUNDS):
            if not (revised := self._revised(fit)):
                break
            fit = self._refit(revised, fit.components)
        return fit

    def letting_go(self, fit: ModelFit) -> ModelFit:
        """With a variance of its own for each unit, or outer level, that stands apart.

        It then neither drags its neighbours' centre nor sets the spread of the rest.
        """
        spans = fit.components.solution.sums.spans
        judged = [spans[0], *spans[len(self.rows.sizes) :]]
        for _ in range(MOST_ROUNDS):
            before = np.broadcast_to(fit.safeguards.excess, spans[-1].stop)
            excess = np.zeros(len(before))
            for span in judged:
                excess[span] = outlying_variances(
                    fit.components, span, before[span], bool(self.link)
                )
            if np.array_equal(excess > 0, before > 0):
                break
            fit = self._refit(replace(fit.safeguards, excess=excess), fit.components)
        return fit

    def _revised(self, fit: ModelFit) -> Safeguards | None:
        """None if the fit's own will do. The dispersion comes first, as the other tests use it."""
        now = fit.safeguards
        if self.shows_dispersion and fit.residuals:
            dispersion = revised_dispersion(fit.components, fit.residuals, now.dispersion)
            if dispersion != now.dispersion:
                return replace(now, dispersion=dispersion)
        added = np.array([added_variance(fit.components, each) for each in self.traits])
        if not added.any():
            return None
        variances, evident = now.trait_variances + added, now.evident | (added > 0)
        return replace(now, trait_variances=variances, evident=evident)

    def _refit(self, safeguards: Safeguards, start: Components | None) -> ModelFit:
        ridge = self._ridge(safeguards.trait_variances, len(self.linear.ridge))
        assumptions = replace(self.linear.assumptions, ridge=ridge, excess=safeguards.excess)
        return self._fit(assumptions, safeguards, ROUGH, start)

    def _fit(
        self,
        assumptions: Assumptions,
        safeguards: Safeguards,
        tolerance: Tolerance,
        start: Components | None,
    ) -> ModelFit:
        if self.link is None:
            equations = MixedEquations(self.linear.sums, assumptions)
            found = fit_components(equations, tolerance, start.solution.ratios if start else None)
            return ModelFit(found, safeguards)
        rows = self.rows
        if safeguards.dispersion != 1:
            rows = self._rows_with_noise(np.full(rows.sizes[0], safeguards.dispersion))
        assumptions = replace(assumptions, ridge=assumptions.ridge + self._weak_ridge)
        model = LaplaceModel(
            rows, self.outer, self.link, self.pooled_predictor, safeguards.most_leverage
        )
        found, residuals = model.fit(assumptions, tolerance, start)
        return ModelFit(found, safeguards, residuals)

    def _rows_with_noise(self, by_unit: Floats) -> MixedRows:
        return replace(self.rows, read=partial(_read_noisier, self.rows.read, by_unit))

    def _ridge(self, variances: Floats, width: int) -> Floats:
        ridge = np.zeros(width)
        for trait, variance in zip(self.traits, variances, strict=True):
            ridge[trait.columns] = 1 / variance
        return ridge

    @cached_property
    def _weak_ridge(self) -> Floats:
        moments, kept = self.linear.sums.gram / self.linear.sums.gram[0, 0], self.linear.kept
        ridge = np.full(len(moments) - 1, _LEFT_OUT_RIDGE)
        ridge[kept] = _WEAK_RIDGE * np.maximum(moments.diagonal() - moments[0] ** 2, 0)[kept]
        return ridge


def _read_noisier(read: Callable[[Any], Observations], by_unit: Floats, block: Any) -> Observations:
    rows = read(block)
    return rows._replace(weight=rows.weights / by_unit.take(rows.codes[0]))
