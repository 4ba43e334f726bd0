"""A family's loss on folds: exact for a small table, and from shared passes for a large one."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import InMemory
from shrinkwise.regression.glm.deviance import Deviance
from shrinkwise.regression.glm.observations import Derivatives, Observations
from shrinkwise.regression.glm.outcome import Outcome
from shrinkwise.regression.glm.reading import ObservationReader, reduce_observations
from shrinkwise.regression.sums.fold_grams import Held
from shrinkwise.regression.sums.folds import SORTED_ROWS
from shrinkwise.regression.sums.passes import TrainingRows

_MOST_SAMPLED_CELLS = 8_000_000  # 64 MB
_MOST_HELD_CELLS = 64_000_000  # 512 MB, of a table that is in memory: it halves the cost of a pass
_MOST_REMEMBERED_CELLS = 30_000_000


def family_loss(rows: TrainingRows, outcome: Outcome) -> Deviance:
    """The loss of a yes/no or count response. One more pass keeps the rows, or a sample of them."""
    observer, working = ObservationReader.of(rows, outcome.family), rows.working
    stride = math.ceil(working.count / min(SORTED_ROWS, _MOST_SAMPLED_CELLS // working.size))
    if isinstance(rows.source, InMemory) and working.count * working.size <= _MOST_HELD_CELLS:
        chunks = reduce_observations(rows, observer, lambda chunk: [chunk])
        sample = Observations.joined([chunk.sampled(stride) for chunk in chunks])
    else:
        parts = reduce_observations(rows, observer, lambda chunk: [chunk.sampled(stride)])
        chunks, sample = None, Observations.joined(parts)
    if stride == 1:
        return KeptDeviance(rows, outcome, observer, sample, [sample])
    return StreamedDeviance(rows, outcome, observer, sample, chunks)


class _FamilyLoss(Deviance):
    """One whose way of reaching the rows was chosen for their number and width."""

    def on(self, rows: TrainingRows) -> Deviance:
        """That of another design."""
        return family_loss(rows, self.outcome)


class KeptDeviance(_FamilyLoss):
    """Every row is in `sample`, so each fit is expanded and scored exactly."""

    is_streamed = False
    _latest: tuple[Held, Observations, tuple[Floats, int]] | None = None

    def _outside(self, held: Held) -> tuple[Held, Observations, tuple[Floats, int]]:
        """The training rows of the latest fit, which takes many steps on them."""
        latest = self._latest
        if latest is None or latest[0] != held:
            rows = self.sample
            if held:
                rows = rows.only(~np.isin(rows.folds, self.rows.by_fold.labels[list(held)]))
            latest = self._latest = held, rows, super()._design(held)
        return latest

    def _design(self, held: Held) -> tuple[Floats, int]:
        return self._outside(held)[2]

    def _derivatives(self, held: Held, at: Floats, within: float) -> tuple[Floats, Derivatives]:
        return at, self._outside(held)[1].derivatives(at)

    @cached_property
    def _folds(self) -> list[Observations]:
        return [self.sample.only(self.sample.folds == label) for label in self.rows.by_fold.labels]

    def fold_deviances(self, fits: Floats, fold: int) -> Floats:
        """Each fit's deviance on the fold's rows."""
        return self._folds[fold].deviances(fits)

    def fold_products(self, fits: Floats, fold: int, near: Floats) -> Floats:
        """Those of the expansion at the fits' average."""
        average = fits @ near
        return _products(self._folds[fold].derivatives(average), fits - average[:, None])


class _Pass(NamedTuple):
    """The derivatives of each fold at one point, by the fold's label."""

    point: Floats
    by_fold: Derivatives

    def of_folds(self, labels: Ints) -> Derivatives:
        return Derivatives(*(each[labels].sum(axis=0) for each in self.by_fold))


class StreamedDeviance(_FamilyLoss):
    """Each expansion takes a pass, which makes every fold's and is remembered.

    With many rows the fits of the folds lie near those of all rows, so they share their passes,
    and held-out rows are scored by the nearest expansion.
    """

    is_streamed = True

    @cached_property
    def _passes(self) -> list[_Pass]:
        return []

    def pilot(self) -> KeptDeviance | None:
        """The sample's loss, with its rows weighted to stand for all."""
        if len(self.sample) <= self.working.size:
            return None
        share = len(self.sample) / self.working.count
        prior = replace(self._prior, events=self._prior.events / share)
        sample = prior.added_to(replace(self.sample, weights=self.sample.weights / share))
        pilot = KeptDeviance(
            self.rows, self.outcome, replace(self.observer, prior=prior), sample, [sample]
        )
        pilot._start = self._start
        return pilot

    def _nearest(self, fits: Floats) -> tuple[Ints, Floats]:
        """For each of (size, k) fits, the place of the nearest pass and its distance."""
        if not self._passes:
            return np.zeros(fits.shape[1], dtype=np.int64), np.full(fits.shape[1], np.inf)
        steps = np.array([each.point for each in self._passes])[:, None] - fits.T
        squares = abs(((steps @ self.working.gram[:-1, :-1]) * steps).sum(axis=-1))
        return squares.argmin(axis=0), np.sqrt(squares.min(axis=0) / self.working.total_weight)

    def _pass_near(self, at: Floats, within: float) -> _Pass:
        passes, ((place,), (distance,)) = self._passes, self._nearest(at[:, None])
        if distance <= within:
            return passes[place]
        folds = self.rows.folds.count

        def of_rows(rows: Observations) -> Derivatives:
            return rows.derivatives_by_fold(at, folds)

        passes.append(_Pass(at, self._reduce(of_rows)))
        del passes[: -max(_MOST_REMEMBERED_CELLS // passes[-1].by_fold.information.size, 1)]
        return passes[-1]

    def _derivatives(self, held: Held, at: Floats, within: float) -> tuple[Floats, Derivatives]:
        labels = np.arange(self.rows.folds.count)
        if held:
            labels = np.delete(self.rows.by_fold.labels, list(held))
        found = self._pass_near(at, within)
        return found.point, found.of_folds(labels)

    def _fold_products(self, found: _Pass, fits: Floats, fold: int) -> Floats:
        derivatives = found.of_folds(self.rows.by_fold.labels[[fold]])
        return _products(derivatives, fits - found.point[:, None])

    def fold_deviances(self, fits: Floats, fold: int) -> Floats:
        """Each fit's, by the expansion that is nearest to it."""
        deviances, (places, distances) = np.empty(fits.shape[1]), self._nearest(fits)
        is_near = distances <= self.slack(frozenset([fold]))
        for place in np.unique(places[is_near]):
            own = is_near & (places == place)
            deviances[own] = self._fold_products(self._passes[place], fits[:, own], fold).diagonal()
        for far in np.flatnonzero(~is_near):
            deviances[far] = self.fold_products(fits[:, [far]], fold, np.ones(1)).item()
        return deviances

    def fold_products(self, fits: Floats, fold: int, near: Floats) -> Floats:
        """Those of the expansion that is nearest to the fits' average."""
        found = self._pass_near(fits @ near, self.slack(frozenset([fold])))
        return self._fold_products(found, fits, fold)


def _products(found: Derivatives, steps: Floats) -> Floats:
    """Q such that w'Qw is the expansion at `steps` @ w, for weights that add up to 1."""
    gains = found.score @ steps
    return found.deviance - gains - gains[:, None] + steps.T @ found.information @ steps
