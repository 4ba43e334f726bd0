"""What shrinking gained, and the ways to estimate it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.crossfit import Scores, raw_risks
from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.units import Units

_IMPOSSIBLE_ERRORS = 2.5  # a risk this many standard errors below zero is no accident
_LEAST_SHARE = 0.01  # a family with less is not worth drawing from
# One unit may bring into the risk this share of the noise that all would, were they as noisy as
# the one at this quantile.
_MOST_NOISE_SHARE, _TYPICAL_QUANTILE = 0.5, 0.8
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
    """Measures a blend, and families on their own."""

    evidence: str  # for the summary

    def __init__(self, blend: Blend) -> None:
        self.blend, self.crossfit, self.training = blend, blend.crossfit, blend.training

    @cached_property
    def of_blend(self) -> Risk:
        """The risk of the estimates. Each unit is scored with weights that never saw it, too."""
        if not self.crossfit.is_possible:
            raw = raw_risks(self.crossfit.units, self.training.goal.loss)
            return Risk(float(raw.mean()), math.nan, math.nan)
        return self.on_all_units(
            self.of_weights(self.blend.families, self.blend.held_out_weights())
        )

    def of_families(self, others: Sequence[Family]) -> dict[str, Risk]:
        """The risk of each of the blend's families and of these, by label."""
        if not self.crossfit.is_possible:
            return {family.label: self.of_blend for family in self.blend.families}
        families = list(dict.fromkeys([*self.blend.families, *others]))
        return {
            family.label: self.of_weights(families, weights[:, None])
            for family, weights in zip(families, np.eye(len(families)), strict=True)
        }

    @abstractmethod
    def of_weights(self, families: Sequence[Family], weights: Floats) -> Risk:
        """The risk on the units scored, with `weights` (families, n) or (families, 1)."""

    def on_all_units(self, held_out: Risk) -> Risk:
        """The blend's risk on all units, given that on the sample."""
        return held_out

    @cached_property
    def _fitted(self) -> Scores:
        """The blend's own posterior for the units scored, with no axis for the priors."""
        priors, weights = self.blend.priors()
        each = Scores.of(priors, self.crossfit.units, self.training.goal.loss)
        mean, var, trace, loglik = (np.tensordot(weights, part, 1) for part in each)
        return Scores(mean, var + np.tensordot(weights, (each.mean - mean) ** 2, 1), trace, loglik)

    @cached_property
    def _removed(self) -> Floats:
        return raw_risks(self.crossfit.units, self.training.goal.loss) - self._fitted.trace

    @cached_property
    def _trust_in_sample(self) -> Floats:
        return _trust(self._removed, self._limit(len(self._removed)))

    def _limit(self, units: int) -> float:
        """The most noise that one of so many units may bring into their risk."""
        typical = np.quantile(np.abs(self._removed), _TYPICAL_QUANTILE)
        return float(typical * max(_MOST_NOISE_SHARE * math.sqrt(units), 1))


class SureRisk(RiskEstimator):
    """Stein's unbiased estimate, for normal noise."""

    evidence = "cross-fitted SURE"

    def of_weights(self, families: Sequence[Family], weights: Floats) -> Risk:
        scores, units = self.crossfit.scores(families), self.crossfit.units
        loss, expected = self.training.goal.loss, self._fitted.trace
        raw, trust = raw_risks(units, loss), self._trust_in_sample
        risks = expected + trust * (scores.sure(units, loss, weights) - expected)
        # SURE is skewed, so a low value comes with a low scatter; the model's is a floor.
        removed = trust * np.maximum(raw - (weights * scores.trace).sum(axis=0), 0)
        variance = max(ratio_variance(raw, risks, trust), 2 * np.mean(removed**2) / units.d)
        return Risk(float(raw.mean()), float(risks.mean()), math.sqrt(variance / len(units)))

    def on_all_units(self, held_out: Risk) -> Risk:
        """SURE over all units, plus the optimism seen in the sample, which falls as 1 / N."""
        sample, used = self.crossfit.units, self.training.census.used
        if len(sample) >= used:
            return held_out
        (priors, weights), loss = self.blend.priors(), self.training.goal.loss

        def sums(units: Units, limit: float) -> tuple[Floats, Floats]:
            scores, raw = Scores.of(priors, units, loss), raw_risks(units, loss)
            expected = weights @ scores.trace
            trust = _trust(raw - expected, limit)
            risks = expected + trust * (scores.sure(units, loss, weights[:, None]) - expected)
            both = np.array([raw, risks])
            return both.sum(axis=1), (trust * both) @ (trust * both).T

        optimism = held_out.shrunk - sums(sample, self._limit(len(sample)))[0][1] / len(sample)
        in_all = partial(sums, limit=self._limit(used))
        totals, products = self.training.source.reduce(in_all, size=_BLOCK_UNITS)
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

    def of_weights(self, families: Sequence[Family], weights: Floats) -> Risk:
        scores = self.crossfit.scores(families)
        units, mean, var = self.crossfit.units, self._fitted.mean, self._fitted.var
        raw = np.where(units.seen, self.raw_variance(units, mean, var), 0)
        held_out, trust = (weights[:, :, None] * scores.mean).sum(axis=0), self._trust_in_sample
        error = var + trust[:, None] * (held_out - mean) ** 2
        # Each outcome counts for as much as its noise does in the loss.
        noise = np.where(units.seen, units.se, 0) ** 2
        scale = np.diag(self.training.goal.loss) * noise.sum(axis=0) / raw.sum(axis=0)
        raw, risks = raw @ scale, np.where(units.seen, error, 0) @ scale
        variance = ratio_variance(raw, risks, trust) / len(units)
        variance += (self._relative_error_from_prior * risks.mean()) ** 2
        return Risk(float(raw.mean()), float(risks.mean()), math.sqrt(variance))

    @cached_property
    def _relative_error_from_prior(self) -> float:
        units = self.crossfit.units.rows(0, _UNITS_PER_DRAW)
        rng = np.random.default_rng(self.training.goal.seed)
        draws = self.blend.families[0].draws(self.training, _DRAWS, rng)
        risks = np.array([prior.posterior(units).variance.mean(axis=1) for prior in draws])
        return float(np.mean(risks.std(axis=0) / risks.mean(axis=0)))


class LinearRisk(RiskEstimator):
    """A linear rule's error follows from the variances within and between units, for any noise.

    It is averaged over draws of the variance between units. Held-out units are not used, since
    with heavy tails one of them would own the result.
    """

    evidence = "from the variances within and between units"

    def of_weights(self, families: Sequence[Family], weights: Floats) -> Risk:
        shares = weights.mean(axis=1)
        kept = shares > _LEAST_SHARE
        shares = shares[kept] / shares[kept].sum()
        risks = np.array([self._by_draw(each) for each in compress(families, kept)])
        raw = raw_risks(self._units, self.training.goal.loss).mean()
        return Risk(
            float(raw), float(shares @ risks.mean(axis=1)), float(shares @ risks.std(axis=1))
        )

    @cached_property
    def _units(self) -> Units:
        """With no statistics of their own, so that all have the pooled variance."""
        return replace(self.crossfit.units.rows(0, _UNITS_PER_DRAW), statistics={})

    def _by_draw(self, family: Family) -> Floats:
        """The risk of the family's estimates, were each draw the true prior."""
        units, loss = self._units, self.training.goal.loss
        rng = np.random.default_rng(self.training.goal.seed)
        drawn = Scores.of(family.draws(self.training, _DRAWS, rng), units, loss)
        error = np.where(units.seen, drawn.mean - drawn.mean.mean(axis=0), 0)
        return (drawn.trace + (error @ loss * error).sum(axis=2)).mean(axis=1)


def _trust(removed: Floats, limit: float) -> Floats:
    """How far each unit's held-out score counts, beside its expected value under the posterior.

    A score's noise grows with the error that shrinking removes from the unit. Left alone, one tiny
    group would own the risk of a whole table.
    """
    return limit / np.maximum(np.abs(removed), max(limit, TINY))


def ratio_variance(raw: Floats, risks: Floats, trust: Floats) -> float:
    """The variance of one unit's risk, beyond what its raw risk explains."""
    return float((trust * (risks - raw * risks.mean() / raw.mean())).var(ddof=1))
