"""From a training to fitted priors, their draws and their risks."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates import blend
from shrinkwise.estimates.crossfit import CrossFit, Scores, raw_risks
from shrinkwise.estimates.priors.family import CURVE, Apart, Family, Prior
from shrinkwise.estimates.priors.james_stein import JamesStein
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.priors.npmle import Npmle
from shrinkwise.estimates.priors.scale_mixture import ScaleMixture
from shrinkwise.estimates.risk import Risk
from shrinkwise.estimates.training import Training
from shrinkwise.estimates.units import Units

LINEAR_METHODS = ("sure", "reml", "ml", "moments", "james-stein")
METHODS = ("auto", *LINEAR_METHODS, "scale-mixture", "npmle")


@dataclass(frozen=True)
class Fitting:
    """One method on one training. Everything is computed when first asked for."""

    training: Training
    method: str
    diagonal: bool
    can_follow: bool
    likelihood: str  # "normal", "t" (estimated standard errors) or "binomial"
    exhaustive: bool  # categories that leave no remainder

    @cached_property
    def families(self) -> list[Family]:
        """The candidates. The first is the simplest."""
        if self.method == "auto":
            exact = self.likelihood == "binomial"
            families = blend.candidates(self.training, self.diagonal, exact, self.can_follow)
            if not self.exhaustive:
                families = blend.contenders(families, self.crossfit)
        elif self.method == "james-stein":
            families = [JamesStein()]
        elif self.method in LINEAR_METHODS:
            families = [Normal(self.method, self.diagonal, follows=CURVE * self.can_follow)]
        else:
            mixture = ScaleMixture if self.method == "scale-mixture" else Npmle
            families = [mixture(self.diagonal, follows=CURVE * self.can_follow)]
        return [self.without_redundancy(family) for family in families]

    def without_redundancy(self, family: Family) -> Family:
        """The last of exhaustive categories is a function of the rest, so it is fitted apart."""
        if not self.exhaustive or isinstance(family, Apart):
            return family
        last = self.training.d - 1
        return Apart(family, (tuple(range(last)), (last,)), follows=family.follows)

    @cached_property
    def weights(self) -> Floats:
        """The weight of each family."""
        return np.ones(1) if len(self.families) == 1 else self._weights_from(slice(None))

    @cached_property
    def members(self) -> list[tuple[Family, float, Prior]]:
        """The families that have weight, each fitted to all units."""
        return [
            (family, float(weight), self.training.fitted(family)[0])
            for family, weight in zip(self.families, self.weights, strict=True)
            if weight > 0
        ]

    @cached_property
    def crossfit(self) -> CrossFit:
        """The folds."""
        guard = min(0.1 / len(self.training.sample), 0.002) if self.is_guarded else 0.0
        return CrossFit(self.training, guard)

    @property
    def is_guarded(self) -> bool:
        return self.method not in LINEAR_METHODS

    def priors(self) -> tuple[tuple[Prior, ...], Floats]:
        """The priors that estimates are made with, and their weights."""
        _, weights, priors = zip(*self.members, strict=True)
        return tuple(map(self.crossfit.guarded, priors)), np.array(weights)

    @cached_property
    def scores(self) -> Scores:
        """Each family's held-out scores."""
        return self.crossfit.scores(self.families)

    def _weights_from(self, picks: slice | np.ndarray) -> Floats:
        scores = Scores(*(part[:, picks] for part in self.scores))
        units, loss = self.crossfit.units.take(picks), self.training.goal.loss
        weights = blend.blend_weights(
            self.families, scores, units, loss, self.likelihood != "normal"
        )
        weights = np.maximum(weights - 1e-3, 0)  # a trace of a family is not worth its cost
        return weights / weights.sum()

    @property
    def can_cross_fit(self) -> bool:
        """Whether there are units to spare."""
        return self.training.census.used >= self.training.goal.plain_terms + 3

    @cached_property
    def risk(self) -> Risk:
        """The risk of the estimates. Each unit is scored with weights that never saw it, too."""
        fold, goal = self.crossfit.fold, self.training.goal
        if not self.can_cross_fit:
            return Risk(float(raw_risks(self.crossfit.units, goal.loss).mean()), math.nan, math.nan)
        weights: Floats = np.ones((1, 1))
        if len(self.families) > 1:
            weights = np.array([self._weights_from(fold != k) for k in np.unique(fold)])[fold].T
        risk = self._held_out_risk(self.scores, weights)
        if len(fold) >= self.training.census.used or self.likelihood == "binomial":
            return risk
        return self._risk_on_all(risk)

    @cached_property
    def compared(self) -> list[Family]:
        """This method's families, and those that the default would try."""
        exact = self.likelihood == "binomial"
        others = blend.candidates(self.training, self.diagonal, exact, self.can_follow)
        return list(dict.fromkeys([*self.families, *map(self.without_redundancy, others)]))

    def family_risks(self) -> dict[str, Risk]:
        """The risk of each compared family on its own, by label."""
        if not self.can_cross_fit:
            return {family.label: self.risk for family in self.families}
        scores = self.crossfit.scores(self.compared)
        return {
            family.label: self._held_out_risk(scores, row[:, None])
            for family, row in zip(self.compared, np.eye(len(self.compared)), strict=True)
        }

    def _held_out_risk(self, scores: Scores, weights: Floats) -> Risk:
        units, loss = self.crossfit.units, self.training.goal.loss
        if self.likelihood == "binomial":
            raw, risks = self._binomial_risks(scores.mean, weights)
        else:
            raw, risks = raw_risks(units, loss), scores.sure(units, loss, weights)
        scatter = (risks - raw * risks.mean() / raw.mean()).var(ddof=1)
        if self.likelihood == "binomial":
            scatter += len(units) * (self._binomial_doubt * risks.mean()) ** 2
        else:
            # SURE is skewed, so a low value comes with a low scatter; the model's is a floor.
            shrunk_away = np.maximum(raw - (weights * scores.trace).sum(axis=0), 0)
            scatter = max(scatter, 2 * np.mean(shrunk_away**2) / units.d)
        se = math.sqrt(scatter / len(units))
        return Risk(float(raw.mean()), float(risks.mean()), float(se))

    @cached_property
    def _binomial_doubt(self) -> float:
        """The relative error that doubt about the prior puts in a posterior risk."""
        units, rng = (
            self.crossfit.units.rows(0, 2_048),
            np.random.default_rng(self.training.goal.seed),
        )
        draws = self.families[0].draws(self.training, 16, rng)
        risks = np.array([prior.posterior(units).variance.mean(axis=1) for prior in draws])
        return float(np.mean(risks.std(axis=0) / risks.mean(axis=0)))

    def _binomial_risks(self, held_out: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """No unbiased estimate exists for counts, so the loss is averaged over the posterior."""
        units = self.crossfit.units
        priors, shares = self.priors()
        fitted = Scores.of(priors, units, self.training.goal.loss)
        mean = np.tensordot(shares, fitted.mean, 1)
        var = np.tensordot(shares, fitted.var + (fitted.mean - mean) ** 2, 1)
        raw = np.where(units.seen, (mean * (1 - mean) - var) / np.maximum(units.trials, 1), 0)
        error = var + ((weights[:, :, None] * held_out).sum(axis=0) - mean) ** 2
        scale = units.seen.sum(axis=0) / raw.sum(axis=0)
        return raw @ scale, (error * units.seen) @ scale

    def _risk_on_all(self, held_out: Risk) -> Risk:
        """SURE over all units, plus the optimism seen in the sample, which falls as 1 / N."""
        (priors, weights), loss = self.priors(), self.training.goal.loss

        def sums(units: Units) -> Floats:
            risks = Scores.of(priors, units, loss).sure(units, loss, weights[:, None])
            both = np.array([raw_risks(units, loss), risks])
            return np.column_stack([both.sum(axis=1), both @ both.T])

        sample, used = self.crossfit.units, self.training.census.used
        optimism = held_out.shrunk - sums(sample)[1, 0] / len(sample)
        totals = self.training.source.reduce(sums, size=8_192) / used
        raw, shrunk = totals[:, 0]
        contrast = np.array([-shrunk / raw, 1])
        se = math.sqrt(max(contrast @ totals[:, 1:] @ contrast, 0) / used)
        return Risk(float(raw), float(shrunk + max(optimism, 0) * len(sample) / used), se)
