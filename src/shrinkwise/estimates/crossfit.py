"""Cross-fitting: each unit is scored under priors that were fitted without it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.estimates.priors.family import Family, Prior
from shrinkwise.estimates.training import Training
from shrinkwise.estimates.units import Units


class Scores(NamedTuple):
    """How some priors treat some units. Arrays are (priors, n) or (priors, n, d)."""

    mean: Floats
    var: Floats
    trace: Floats  # tr(Q · posterior covariance) over the observed outcomes
    loglik: Floats

    @classmethod
    def of(cls, priors: Sequence[Prior], units: Units, loss: Floats) -> Scores:
        """Score `units` under each prior."""
        posteriors = [prior.posterior(units, loss) for prior in priors]
        mean = np.array([each.expectation.T for each in posteriors])
        var = np.array([each.variance.T for each in posteriors])
        trace = (var * units.seen) @ np.diag(loss)
        loglik = np.empty_like(trace)
        for row, posterior in enumerate(posteriors):
            trace[row] += posterior.cross
            loglik[row] = posterior.loglik
        return cls(mean, var, trace, loglik)

    def moves(self, units: Units) -> Floats:
        """Estimate less raw value, and 0 where the outcome is missing."""
        return np.where(units.seen, self.mean - units.y, 0)

    def outcome_risks(self, units: Units) -> Floats:
        """(priors, d): SURE for each outcome on its own, relative to its raw risk."""
        raw = np.where(units.seen, units.se, 0) ** 2
        risks = self.moves(units) ** 2 + 2 * self.var * units.seen - raw
        return risks.sum(axis=1) / np.maximum(raw.sum(axis=0), 1e-300)

    def sure(self, units: Units, loss: Floats, weights: Floats) -> Floats:
        """(n,): each unit's SURE for the blend with `weights` (priors, n) or (priors, 1)."""
        move = (weights[:, :, None] * self.moves(units)).sum(axis=0)
        trace = (weights * self.trace).sum(axis=0)
        return (move @ loss * move).sum(axis=1) + 2 * trace - raw_risks(units, loss)


def raw_risks(units: Units, loss: Floats) -> Floats:
    """(n,): tr(Q A) over the observed outcomes."""
    se = np.where(units.seen, units.se, 0)
    risks = se**2 @ np.diag(loss)
    for pair, (a, b) in enumerate(zip(*np.triu_indices(units.d, 1), strict=True)):
        if loss[a, b]:
            risks += 2 * loss[a, b] * se[:, a] * se[:, b] * units.corr[:, pair]
    return risks


@dataclass(frozen=True)
class CrossFit:
    """The folds of a training's refit sample, which is already in a seeded random order."""

    training: Training
    guard: float  # the share of heavy tails added to each prior
    _scores: dict[Family, Scores] = field(default_factory=dict)

    @property
    def units(self) -> Units:
        """The units that are scored."""
        return self.training.refit_sample

    @cached_property
    def fold(self) -> Ints:
        """Each unit's fold. Small samples have more, so that little is held out at a time."""
        count = 10 if len(self.units) < 100 and self.units.d <= 4 else 5
        return np.arange(len(self.units)) % count

    @cached_property
    def _folds(self) -> Training:
        return self.training.weighted((self.fold[:, None] != np.unique(self.fold)).astype(float))

    def guarded(self, prior: Prior) -> Prior:
        """The prior as it is used."""
        if not self.guard:
            return prior
        return prior.guarded(np.diag(self.training.noise + self.training.scatter), self.guard)

    def scores(self, families: Sequence[Family]) -> Scores:
        """The held-out scores of each family."""
        for family in families:
            if family not in self._scores:
                self._scores[family] = self._score(family)
        return Scores(*map(np.concatenate, zip(*map(self._scores.get, families), strict=True)))

    def _score(self, family: Family) -> Scores:
        loss, priors = self.training.goal.loss, self._folds.fitted(family)
        parts = zip(priors, self._held_out, strict=True)
        by_fold = [Scores.of([self.guarded(prior)], units, loss) for prior, units in parts]
        restore = np.argsort(np.argsort(self.fold, kind="stable"))
        joined = (np.concatenate(part, axis=1) for part in zip(*by_fold, strict=True))
        return Scores(*(part[:, restore] for part in joined))

    @cached_property
    def _held_out(self) -> list[Units]:
        return [self.units.take(self.fold == fold) for fold in range(self._folds.weightings)]
