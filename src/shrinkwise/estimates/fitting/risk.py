"""What shrinking gained, and the ways to estimate it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.crossfit import Scores, raw_risks
from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.units import Units

_IMPOSSIBLE_ERRORS = 2.5  # a risk this many standard errors below zero is no accident
_BLOCK_UNITS = 8_192
_DRAWS, _UNITS_PER_DRAW = 16, 2_048  # enough for a standard error


@dataclass(frozen=True)
class Risk:
    """Expected loss per unit, in the units of the fit's `loss`.

    Attributes
    ----------
    raw : float
        Of the raw estimates.
    shrunk : float
        Of the shrunk ones, estimated by cross-fitting, so that tuning does not flatter it.
    se : float
        The standard error of `shrunk`, and so of `removed`.
    """

    raw: float
    shrunk: float
    se: float

    @property
    def removed(self) -> float:
        """The error removed: `raw` − `shrunk`."""
        return self.raw - self.shrunk

    @property
    def relative(self) -> float:
        """`shrunk` / `raw`."""
        return self.shrunk / self.raw

    @property
    def impossible(self) -> bool:
        """Whether `shrunk` is clearly below zero, which means that the stated errors are wrong."""
        return self.shrunk < -_IMPOSSIBLE_ERRORS * self.se


class RiskEstimator(ABC):
    """Measures a blend, and families on their own, by their held-out scores."""

    evidence: str  # for the summary

    def __init__(self, blend: Blend) -> None:
        self.blend, self.crossfit, self.training = blend, blend.crossfit, blend.training

    @cached_property
    def of_blend(self) -> Risk:
        """The risk of the estimates. Each unit is scored with weights that never saw it, too."""
        if not self.crossfit.is_possible:
            raw = raw_risks(self.crossfit.units, self.training.goal.loss)
            return Risk(float(raw.mean()), math.nan, math.nan)
        return self.on_all_units(self.held_out(self.blend.scores, self.blend.held_out_weights()))

    def of_families(self, others: Sequence[Family]) -> dict[str, Risk]:
        """The risk of each of the blend's families and of these, by label."""
        if not self.crossfit.is_possible:
            return {family.label: self.of_blend for family in self.blend.families}
        families = list(dict.fromkeys([*self.blend.families, *others]))
        scores = self.crossfit.scores(families)
        return {
            family.label: self.held_out(scores, weights[:, None])
            for family, weights in zip(families, np.eye(len(families)), strict=True)
        }

    @abstractmethod
    def held_out(self, scores: Scores, weights: Floats) -> Risk:
        """The risk on the units scored, with `weights` (families, n) or (families, 1)."""

    def on_all_units(self, held_out: Risk) -> Risk:
        """The blend's risk on all units, given that on the sample."""
        return held_out


class SureRisk(RiskEstimator):
    """Stein's unbiased estimate, for normal noise."""

    evidence = "cross-fitted SURE"

    def held_out(self, scores: Scores, weights: Floats) -> Risk:
        units, loss = self.crossfit.units, self.training.goal.loss
        raw, risks = raw_risks(units, loss), scores.sure(units, loss, weights)
        # SURE is skewed, so a low value comes with a low scatter; the model's is a floor.
        removed = np.maximum(raw - (weights * scores.trace).sum(axis=0), 0)
        variance = max(ratio_variance(raw, risks), 2 * np.mean(removed**2) / units.d)
        return Risk(float(raw.mean()), float(risks.mean()), math.sqrt(variance / len(units)))

    def on_all_units(self, held_out: Risk) -> Risk:
        """SURE over all units, plus the optimism seen in the sample, which falls as 1 / N."""
        sample, used = self.crossfit.units, self.training.census.used
        if len(sample) >= used:
            return held_out
        (priors, weights), loss = self.blend.priors(), self.training.goal.loss

        def sums(units: Units) -> tuple[Floats, Floats]:
            risks = Scores.of(priors, units, loss).sure(units, loss, weights[:, None])
            both = np.array([raw_risks(units, loss), risks])
            return both.sum(axis=1), both @ both.T

        optimism = held_out.shrunk - sums(sample)[0][1] / len(sample)
        totals, products = self.training.source.reduce(sums, size=_BLOCK_UNITS)
        raw, shrunk = totals / used
        contrast = np.array([-shrunk / raw, 1])
        se = math.sqrt(max(contrast @ products @ contrast, 0)) / used
        return Risk(float(raw), float(shrunk + max(optimism, 0) * len(sample) / used), se)


class PosteriorRisk(RiskEstimator):
    """The loss averaged over the posterior, where no unbiased estimate exists.

    `raw_variance` gives the expected squared error of the raw estimates (n, d), from the units and
    the posterior means and variances of their true values.
    """

    evidence = "from the posterior"

    def __init__(
        self, blend: Blend, raw_variance: Callable[[Units, Floats, Floats], Floats]
    ) -> None:
        super().__init__(blend)
        self.raw_variance = raw_variance

    def held_out(self, scores: Scores, weights: Floats) -> Risk:
        units, (mean, var) = self.crossfit.units, self._posterior_moments
        raw = np.where(units.seen, self.raw_variance(units, mean, var), 0)
        error = var + ((weights[:, :, None] * scores.mean).sum(axis=0) - mean) ** 2
        scale = np.count_nonzero(units.seen, axis=0) / raw.sum(axis=0)
        raw, risks = raw @ scale, np.where(units.seen, error, 0) @ scale
        variance = ratio_variance(raw, risks) / len(units)
        variance += (self._relative_error_from_prior * risks.mean()) ** 2
        return Risk(float(raw.mean()), float(risks.mean()), math.sqrt(variance))

    @cached_property
    def _posterior_moments(self) -> tuple[Floats, Floats]:
        priors, weights = self.blend.priors()
        fitted = Scores.of(priors, self.crossfit.units, self.training.goal.loss)
        mean = np.tensordot(weights, fitted.mean, 1)
        return mean, np.tensordot(weights, fitted.var + (fitted.mean - mean) ** 2, 1)

    @cached_property
    def _relative_error_from_prior(self) -> float:
        units = self.crossfit.units.rows(0, _UNITS_PER_DRAW)
        rng = np.random.default_rng(self.training.goal.seed)
        draws = self.blend.families[0].draws(self.training, _DRAWS, rng)
        risks = np.array([prior.posterior(units).variance.mean(axis=1) for prior in draws])
        return float(np.mean(risks.std(axis=0) / risks.mean(axis=0)))


def ratio_variance(raw: Floats, risks: Floats) -> float:
    """The variance of one unit's risk, beyond what its raw risk explains."""
    return float((risks - raw * risks.mean() / raw.mean()).var(ddof=1))
