"""Cross-fitting: each unit is scored under priors that were fitted without it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import TINY, Bools, Floats, Ints
from shrinkwise.core.blocks import header
from shrinkwise.estimates.fitting.outliers import Outliers
from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.priors.student.noise import (
    NOISE_FREEDOM,
    has_heavy_tails,
    typical_freedom,
)
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.units import Census, Units

# Small samples have more folds, so that little is held out at a time, unless each is costly.
_FOLDS, _FOLDS_IF_SMALL, _SMALL_UNITS, _CHEAP_OUTCOMES = 5, 10, 100, 4
_LEAVE_ONE_OUT_UNITS = 20  # up to here, a fold for each unit costs at most twice as much
_FEWEST_SPARE_UNITS = 3
# The heavy tails of a guarded prior hold this many units, up to a share of the prior.
_GUARD_UNITS, _MOST_GUARD_SHARE = 0.1, 0.002
# Under Student's t a bare normal prior takes any large effect for noise, and erases it. So it too
# is guarded, by this over the degrees of freedom: by simulation, enough to match the linear rule.
_STUDENT_GUARD = 0.06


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
        trace = np.where(units.seen, var, 0) @ np.diag(loss)
        loglik = np.empty_like(trace)
        for row, posterior in enumerate(posteriors):
            trace[row] += posterior.cross
            loglik[row] = posterior.loglik
        return cls(mean, var, trace, loglik)

    def take(self, units: slice | Bools | Ints) -> Scores:
        """The scores of some of the units."""
        return Scores(*(part[:, units] for part in self))

    def moves(self, units: Units) -> Floats:
        """Estimate less raw value, and 0 where the outcome is missing."""
        return np.where(units.seen, self.mean - units.y, 0)

    def outcome_risks(self, units: Units) -> Floats:
        """(priors, d): SURE for each outcome on its own, relative to its raw risk."""
        raw = np.where(units.seen, units.se, 0) ** 2
        risks = self.moves(units) ** 2 + 2 * np.where(units.seen, self.var, 0) - raw
        return risks.sum(axis=1) / np.maximum(raw.sum(axis=0), TINY)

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
    is_guarded: bool  # whether heavy tails are added to each prior
    outliers: Outliers | None = None  # that the training goes without
    _scores: dict[Family, Scores] = field(default_factory=dict)

    @property
    def census(self) -> Census:
        """Of all units, outliers included."""
        return self.outliers.census if self.outliers else self.training.census

    @property
    def units(self) -> Units:
        """The units that are scored."""
        return self.training.refit_sample

    @property
    def is_possible(self) -> bool:
        """Whether there are units to spare."""
        return self.training.census.used >= self.training.goal.freedom() + _FEWEST_SPARE_UNITS

    @cached_property
    def fold(self) -> Ints:
        """Each unit's fold."""
        is_small = len(self.units) < _SMALL_UNITS and self.units.d <= _CHEAP_OUTCOMES
        if is_small and len(self.units) <= _LEAVE_ONE_OUT_UNITS:
            return np.arange(len(self.units))
        return np.arange(len(self.units)) % (_FOLDS_IF_SMALL if is_small else _FOLDS)

    def guarded(self, prior: Prior) -> Prior:
        """The prior as it is used."""
        if not (share := self._guard_share):
            return prior
        variances = self.training.marginal_variances
        prior = prior.guarded(variances, share)
        if not self.outliers:
            return prior
        # Student's t explains as noise any value that the prior makes rare.
        if has_heavy_tails(self.units):
            return prior.guarded(np.maximum(self.outliers.guard, variances), self.outliers.share)
        # Tails that reach the outliers, and are so rare that they add no more variance.
        reach = np.maximum(self.outliers.squares, variances)
        return prior.guarded(reach, share * float(np.min(variances / reach)))

    def scores(self, families: Sequence[Family]) -> Scores:
        """The held-out scores of each family."""
        for family in families:
            if family not in self._scores:
                self._scores[family] = self._score(family)
        return _joined([self._scores[family] for family in families], axis=0)

    @cached_property
    def _guard_share(self) -> float:
        if self.is_guarded:
            return min(_GUARD_UNITS / len(self.training.sample), _MOST_GUARD_SHARE)
        # The sample costs a sort of all units, which a named method otherwise does without.
        is_student = NOISE_FREEDOM in header(self.training.source).statistics
        if is_student and has_heavy_tails(self.units):
            return _STUDENT_GUARD / typical_freedom(self.units)
        return 0.0

    def _score(self, family: Family) -> Scores:
        logging.getLogger(__name__).debug("Trying %s", family.label)
        loss, priors = self.training.goal.loss, family.priors(self._folds)
        by_fold = [
            Scores.of([self.guarded(prior)], self._folds.held_out(fold, prior, units), loss)
            for fold, (prior, units) in enumerate(zip(priors, self._held_out, strict=True))
        ]
        return _joined(by_fold, axis=1).take(np.argsort(np.argsort(self.fold, kind="stable")))

    @cached_property
    def _folds(self) -> Training:
        is_held_out = self.fold[:, None] == np.unique(self.fold)
        return self.training.weighted(np.where(is_held_out, 0.0, 1.0))

    @cached_property
    def _held_out(self) -> list[Units]:
        return [self.units.take(self.fold == fold) for fold in range(self._folds.weightings)]


def _joined(scores: list[Scores], axis: int) -> Scores:
    return Scores(*(np.concatenate(parts, axis) for parts in zip(*scores, strict=True)))
