"""The mixed model of the units, and the default's safeguards on it.

Its first factor is the unit. Its columns are the intercept, the adjustment's, and the centre's.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, stdtr

from shrinkwise.core.arrays import TINY, Bools, Floats
from shrinkwise.estimates.posterior.selection import benjamini_hochberg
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

_MOST_ROUNDS = 4  # of revising a safeguard and fitting again
_TYPICAL_LINK_VARIANCE = 0.3  # among units, in log odds or log rates
# A column of counts has this precision per unit of its variance, which keeps separation finite.
_WEAK_RIDGE, _LEFT_OUT_RIDGE = 1e-3, 1e30

# Rows are overdispersed if their Pearson ratio passes this by so many standard errors.
_LEAST_DISPERSION, _DISPERSION_ERRORS, _FEWEST_SPARE_ROWS = 1.05, 2.0, 10

_OUTLIER_RATE = 0.05  # the false discovery rate at which levels are set apart
_MEDIAN_DISTANCE, _FREEDOM_PER_LEVEL = (
    0.6745,
    0.37,
)  # of a normal; and the efficiency of that median
_FEWEST_LEVELS_FOR_OUTLIERS = 6


class Trait(NamedTuple):
    """Columns of the centre that no one asked for. Their coefficients share one normal prior."""

    columns: slice  # uncorrelated over the units, and of variance 1
    share: float  # of the variance among units, which they are allowed with no evidence
    significance: float  # at which the data may allow them more
    finding: str  # what the summary then says


@dataclass(frozen=True)
class ModelFit:
    """The fitted model, and what it was told."""

    components: Components
    trait_variances: Floats  # of each coefficient of each trait, as ratios
    evident: Bools  # the traits that the data showed
    dispersion: float = 1.0
    residuals: Residuals | None = None  # of counts

    @property
    def excess(self) -> Floats | float:
        """What each level's variance has beyond its factor's, as a ratio."""
        return self.components.solution.equations.assumptions.excess


@dataclass(frozen=True, eq=False)
class HierarchyModel:
    """`sums` are those of `rows` as a linear model."""

    rows: MixedRows
    sums: LevelSums
    outer: OuterTerms
    names: tuple[str, ...]  # of the rows' factors, and then of the outer ones
    link: CanonicalLink | None
    knows_scale: bool
    overall: float  # for counts, the linear predictor of all rows pooled
    traits: tuple[Trait, ...]

    @cached_property
    def linear(self) -> MixedEquations:
        """With all terms, and with the traits all but left out."""
        sums = self.outer.extended(self.sums)
        ridge = self._ridge(np.full(len(self.traits), 1 / _LEFT_OUT_RIDGE), len(sums.gram) - 1)
        return MixedEquations(sums, Assumptions(self.names, self.knows_scale, ridge=ridge))

    def fit_plainly(self, is_restricted: bool) -> ModelFit:
        """As lme4 and metafor do. For counts they offer no REML."""
        assumptions = replace(
            self.linear.assumptions, is_restricted=is_restricted and not self.link
        )
        return self._fit(assumptions, EXACT, None, np.empty(0), np.empty(0, bool), 1.0)

    def fit_safely(self) -> ModelFit:
        """With the traits allowed for, as far as the data show them, and any overdispersion."""
        spread = _TYPICAL_LINK_VARIANCE if self.link else moment_ratios(self.linear)[0]
        variances = np.array([spread * each.share / _width(each) for each in self.traits])
        fit = self._refit(None, variances, np.zeros(len(variances), bool), 1.0, 0.0)
        for _ in range(_MOST_ROUNDS):
            if (dispersion := self._dispersion(fit)) != fit.dispersion:
                fit = self._refit(fit, fit.trait_variances, fit.evident, dispersion, 0.0)
                continue
            added = np.array([_added_variance(fit.components, each) for each in self.traits])
            if not added.any():
                break
            variances, evident = fit.trait_variances + added, fit.evident | (added > 0)
            fit = self._refit(fit, variances, evident, dispersion, 0.0)
        return fit

    def letting_go(self, fit: ModelFit) -> ModelFit:
        """With a variance of its own for each unit, or outer level, that stands apart.

        It then neither drags its neighbours' centre nor sets the spread of the rest.
        """
        spans = fit.components.solution.sums.spans
        judged = [spans[0], *spans[len(self.rows.sizes) :]]
        for _ in range(_MOST_ROUNDS):
            before = np.broadcast_to(fit.excess, spans[-1].stop)
            excess = np.zeros(len(before))
            for span in judged:
                excess[span] = _excess(fit.components, span, before[span])
            if np.array_equal(excess > 0, before > 0):
                break
            fit = self._refit(fit, fit.trait_variances, fit.evident, fit.dispersion, excess)
        return fit

    def _refit(
        self,
        last: ModelFit | None,
        variances: Floats,
        evident: Bools,
        dispersion: float,
        excess: Floats | float,
    ) -> ModelFit:
        ridge = self._ridge(variances, len(self.linear.ridge))
        assumptions = replace(self.linear.assumptions, ridge=ridge, excess=excess)
        return self._fit(
            assumptions, ROUGH, last.components if last else None, variances, evident, dispersion
        )

    def _fit(
        self,
        assumptions: Assumptions,
        tolerance: Tolerance,
        start: Components | None,
        variances: Floats,
        evident: Bools,
        dispersion: float,
    ) -> ModelFit:
        if self.link is None:
            equations = MixedEquations(self.linear.sums, assumptions)
            found = fit_components(equations, tolerance, start.solution.ratios if start else None)
            return ModelFit(found, variances, evident)
        rows = replace(self.rows, read=partial(_dispersed, self.rows.read, dispersion))
        assumptions = replace(assumptions, ridge=assumptions.ridge + self._weak_ridge)
        model = LaplaceModel(rows, self.outer, self.link, self.overall)
        found, residuals = model.fit(assumptions, tolerance, start)
        return ModelFit(found, variances, evident, dispersion, residuals)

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

    def _dispersion(self, fit: ModelFit) -> float:
        """Pearson's residuals show whether there is any. Yes/no rows cannot."""
        solution, rows = fit.components.solution, self.sums.rows
        freedom = (
            rows - len(solution.effects.coef) - np.sum(1 - solution.precision * solution.variances)
        )
        spare = min(freedom, rows - self.sums.sizes[0])
        is_yes_no = self.link and not self.link.is_collapsible and self.sums.gram[0, 0] <= rows
        if fit.residuals is None or is_yes_no or spare < _FEWEST_SPARE_ROWS:
            return fit.dispersion
        pearson, squares, variances = fit.residuals
        by_chance = _LEAST_DISPERSION + _DISPERSION_ERRORS * np.sqrt(2 / spare)
        if fit.dispersion == 1 and pearson / freedom < by_chance:
            return 1.0
        # Large counts are often the more dispersed, and they own a unit's total.
        ratio = max(pearson, rows * squares / variances) / freedom
        is_settled = 1 / _LEAST_DISPERSION < ratio < _LEAST_DISPERSION
        return fit.dispersion if is_settled else max(float(fit.dispersion * ratio), 1.0)


def _width(trait: Trait) -> int:
    return trait.columns.stop - trait.columns.start


def _dispersed(read: Any, dispersion: float, block: Any) -> Observations:
    rows: Observations = read(block)
    return rows if dispersion == 1 else rows._replace(weight=rows.weights / dispersion)


def _added_variance(components: Components, trait: Trait) -> float:
    """What its prior needs, to pass a score test. For case mix that test is Hausman's."""
    solution, count = components.solution, _width(trait)
    precision = solution.equations.ridge[trait.columns]
    score, root = (
        precision * solution.effects.coef[trait.columns],
        solution.coef_root[trait.columns],
    )
    information = np.diag(precision) - precision[:, None] * (root @ root.T) * precision
    statistic = score @ np.linalg.lstsq(information, score, rcond=None)[0] / solution.scale
    return float(max(statistic - chdtri(count, trait.significance), 0) / np.trace(information))


def _excess(components: Components, span: slice, before: Floats) -> Floats:
    """For the levels of one factor: the variance that makes each outlier ordinary, or else 0."""
    solution, information = components.solution, components.informations[span]
    has_data = solution.sums.weights[span] > 0
    count, excess = np.count_nonzero(has_data), np.zeros(len(before))
    if count < _FEWEST_LEVELS_FOR_OUTLIERS:
        return excess
    information = np.maximum(information[has_data], TINY**0.5)
    squares = (components.scores[span][has_data] / information) ** 2 / solution.scale
    marginal = np.maximum(1 / information - before[has_data], TINY)
    distance = np.sqrt(squares / marginal)
    # Outliers widen the fitted variance and so hide, until it has been fitted without them.
    freedom = max(count - np.count_nonzero(before) - 1, 1)
    robust = np.median(distance) / _MEDIAN_DISTANCE
    p_values = 2 * stdtr(freedom, -distance)
    if not before.any() and 0 < robust < 1:
        p_values = np.minimum(p_values, 2 * stdtr(_FREEDOM_PER_LEVEL * count, -distance / robust))
    is_outlier = benjamini_hochberg(p_values, _OUTLIER_RATE)
    excess[has_data] = np.where(is_outlier, np.maximum(squares - marginal, 0), 0)
    return excess
