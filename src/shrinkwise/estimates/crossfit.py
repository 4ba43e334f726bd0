"""Cross-fitting: each unit is scored under priors that were fitted without it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwise.arrays import Floats, Ints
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
        fits = [self._folds.fitted(family) for family in families]
        by_fold = [
            Scores.of(
                [self.guarded(priors[fold]) for priors in fits],
                self.units.take(self.fold == fold),
                self.training.goal.loss,
            )
            for fold in range(self._folds.weightings)
        ]
        restore = np.argsort(np.argsort(self.fold, kind="stable"))
        return Scores(
            *(np.concatenate(part, axis=1)[:, restore] for part in zip(*by_fold, strict=True))
        )
