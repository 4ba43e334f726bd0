"""The linear mixed model that says how far one outcome's effects should be shrunk.

y = X b + η + noise, where the effects of each component have a variance of their own and so has η.
Each sd has a half-Cauchy prior on the overall scale of the data, and is taken at the posterior
mode of its logarithm, which is never 0. The search is MacKay's fixed-point iteration.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.estimates.priors.effects.links import Link
from shrinkwise.estimates.units import Units, block_rows

_TOLERANCE, _MOST_STEPS = 3e-3, 200  # in log variances, whose own errors are far larger
# The prior share of levels that are not like the others, and how many times their variance is.
_OUTLYING_SHARE, _OUTLYING_VARIANCE = 0.02, 25.0
_LEAST_FREEDOM = 1e-6  # a level with less tells nothing about its own effect
# In a unit's variances: a wider prior shrinks nothing more, and would cost the equations digits.
_WIDEST_PRIOR = 1e10
# A new level's interval is Student's at this probability. One degree of freedom would make it vast.
_MATCHED_PROBABILITY, _FEWEST_DEGREES = 0.975, 2


class _Equations(NamedTuple):
    """The normal equations of a step from the present coefficients."""

    information: Floats  # X'WX
    score: Floats  # X'Wr


@dataclass(frozen=True)
class MixedModel:
    """Arrays have an entry for each of the centre's coefficients."""

    link: Link
    components: Sequence[Ints]  # the coefficients that are each one's effects
    centre: float  # the prior mean of the intercept
    scale: float  # the overall variance
    unit_variance: float  # of η
    variances: Floats  # of each component
    excess: Floats  # what is added to that for a level that stands out
    coef: Floats
    cov: Floats  # the posterior's

    @classmethod
    def fit(cls, units: Units, terms: int, components: Sequence[Ints], link: Link) -> MixedModel:
        """From units that all have data."""
        centre, scale = link.overall(units)
        coef, variances = centre * np.eye(terms)[0], np.full(len(components), scale)
        model = cls(
            link, components, centre, scale, scale, variances, 0 * coef, coef, np.eye(terms)
        )
        design = units.regressors(terms)
        for _ in range(_MOST_STEPS):
            before, model = model, model._stepped(units)
            if (step := np.abs(design.times(model.coef - before.coef)).max()) > link.longest_step:
                move = (model.coef - before.coef) * link.longest_step / step
                model = replace(model, coef=before.coef + move)
                continue
            model = model._with_unit_variance(units)._with_effect_variances()
            if model._distance(before) < _TOLERANCE:
                break
        return model._stepped(units)

    def polished(self, source: Source[Units]) -> MixedModel:
        """With the effects and their variances from all units: one pass."""
        size = block_rows(len(self.coef) ** 2)
        equations = source.reduce(self._equations, size=size)
        model = self
        for _ in range(_MOST_STEPS):
            before = model
            solved = replace(model, coef=self.coef)._solved(equations)
            model = solved._with_effect_variances()
            if model._distance(before) < _TOLERANCE:
                break
        return model

    @property
    def prior_variances(self) -> Floats:
        """Of every coefficient, shrunk or not."""
        variances = np.full(len(self.coef), self.link.free_variance * self.scale)
        for rows, variance in zip(self.components, self.variances, strict=True):
            variances[rows] = variance + self.excess[rows]
        return variances

    @property
    def freedom(self) -> Floats:
        """The share of each coefficient that the data decide."""
        return np.maximum(1 - np.diag(self.cov) / self.prior_variances, _LEAST_FREEDOM)

    def new_variances(self) -> Floats:
        """For each component, the variance to allow the effect of a level that has no data."""
        variances = np.zeros(len(self.components))
        for at, rows in enumerate(self.components):
            count, cov = len(rows), self.cov[np.ix_(rows, rows)]
            if count > 1:  # the posterior mean of the effects' sample variance
                error = (np.trace(cov) - cov.sum() / count) / (count - 1)
                variances[at] = (self.coef[rows].var(ddof=1) + error) * (1 + 1 / count)
            elif count:
                variances[at] = self.variances[at]
            student = stdtrit(max(count - 1, _FEWEST_DEGREES), _MATCHED_PROBABILITY)
            variances[at] *= (student / ndtri(_MATCHED_PROBABILITY)) ** 2
        return variances

    def centre_variance(self, fitted: Units, others: Units) -> Floats:
        """(n,): the error variance of the others' centres, had only `fitted` been seen."""
        return others.regressors(len(self.coef)).variances(self._stepped(fitted).cov)

    def leverages(self, units: Units) -> tuple[Floats, Floats]:
        """Of the units with data: each one's share in its own centre, and its precision."""
        seen, weight = units.seen[:, 0], self._weighted(units)[1]
        leverage = weight * units.regressors(len(self.coef)).variances(self.cov)
        return np.minimum(leverage[seen], 1), weight[seen]

    def _weighted(self, units: Units) -> tuple[Floats, Floats]:
        """(n,) each: the residuals and their precisions, which are 0 where there are no data."""
        seen, (residual, weight) = units.seen[:, 0], np.zeros((2, len(units)))
        centre = units.centre(self.coef)[seen]
        residual[seen], noise = self.link.linearised(with_data(units.without_covariates()), centre)
        weight[seen] = 1 / (noise + self.unit_variance)
        return residual, weight

    def _equations(self, units: Units) -> _Equations:
        design, (residual, weight) = units.regressors(len(self.coef)), self._weighted(units)
        return _Equations(design.gram(weight).matrix(), design.sums(weight * residual))

    def _stepped(self, units: Units) -> MixedModel:
        design, (residual, weight) = units.regressors(len(self.coef)), self._weighted(units)
        cov = design.gram(weight).covariance(1 / self.prior_variances)
        return self._moved(cov, design.sums(weight * residual))

    def _solved(self, equations: _Equations) -> MixedModel:
        cov = np.linalg.inv(equations.information + np.diag(1 / self.prior_variances))
        return self._moved(cov, equations.score)

    def _moved(self, cov: Floats, score: Floats) -> MixedModel:
        distance = self.coef.copy()
        distance[0] -= self.centre
        coef = self.coef + cov @ (score - distance / self.prior_variances)
        return replace(self, coef=coef, cov=(cov + cov.T) / 2)

    def _with_unit_variance(self, units: Units) -> MixedModel:
        residual, (leverage, weight) = self._weighted(units)[0], self.leverages(units)
        signal = self.unit_variance * weight
        squares, freedom = signal**2 @ residual**2, signal @ (1 - leverage)
        return replace(self, unit_variance=self._updated(self.unit_variance, squares, freedom))

    def _with_effect_variances(self) -> MixedModel:
        variances, excess, freedom = self.variances.copy(), self.excess.copy(), self.freedom
        widest = _WIDEST_PRIOR * self.unit_variance
        for at, rows in enumerate(self.components):
            # What each level's data say on their own, with its prior divided out.
            raw, noise = self.coef[rows] / freedom[rows], np.diag(self.cov)[rows] / freedom[rows]
            marginal = variances[at] + noise
            evidence = raw**2 / marginal * (1 - 1 / _OUTLYING_VARIANCE) - np.log(_OUTLYING_VARIANCE)
            outlying = expit(logit(_OUTLYING_SHARE) + evidence / 2)
            signal = variances[at] / marginal
            squares, count = (1 - outlying) @ (signal * raw) ** 2, (1 - outlying) @ signal
            variances[at] = min(self._updated(variances[at], squares, count), widest)
            # The one normal that shrinks a level as far as the mixture of the two kinds would.
            shrinkage = (1 - outlying) / marginal + outlying / np.maximum(raw**2, marginal)
            wanted = np.clip(1 / shrinkage - marginal, 0, widest)
            # Half a step, since levels that share units would otherwise overshoot together.
            excess[rows] = (excess[rows] + wanted) / 2
        return replace(self, variances=variances, excess=excess)

    def _updated(self, variance: float, squares: float, freedom: float) -> float:
        """The next variance, from its effects' sum of squares and their degrees of freedom."""
        return (squares + variance) / (freedom + 2 * variance / (self.scale + variance))

    def _distance(self, other: MixedModel) -> float:
        ratios = np.append(
            self.prior_variances / other.prior_variances, self.unit_variance / other.unit_variance
        )
        return float(np.abs(np.log(ratios)).max())


def with_data(units: Units) -> Units:
    """The units that have their one outcome."""
    seen = units.seen[:, 0]
    return units if seen.all() else units.take(seen)
