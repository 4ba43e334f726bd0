"""The passes that read training rows as observations."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import add
from shrinkwise.formula.columns import Columns
from shrinkwise.regression.glm.families import Family
from shrinkwise.regression.glm.observations import Observations
from shrinkwise.regression.glm.weak_prior import WeakPrior
from shrinkwise.regression.sums.coordinates import WorkingCoordinates
from shrinkwise.regression.sums.folds import Folds
from shrinkwise.regression.sums.passes import TrainingRows
from shrinkwise.regression.sums.rows import RowReader

Result = TypeVar("Result")


@dataclass(frozen=True)
class ObservationReader:
    """Turns runs of rows into observations. It holds no row, so it can be sent to a worker."""

    reader: RowReader
    family: Family
    coordinates: WorkingCoordinates
    shift: Floats
    folds: Folds
    prior: WeakPrior | None = None

    @classmethod
    def of(cls, training: TrainingRows, family: Family) -> ObservationReader:
        """That of a fit's training rows."""
        working = training.working
        return cls(training.reader, family, working.coordinates, working.shift, training.folds)

    def by_fold(self, rows: Columns) -> Observations:
        """Those of the rows used, in order of their folds."""
        folds = self.folds.of(rows, self.reader.roles)
        order = np.argsort(folds, kind="stable")
        values, used, _ = self.reader.read_unweighted(rows, self.shift, order)
        return self.observations(rows, values, used, order, folds)

    def observations(
        self, rows: Columns, values: Floats, used: Bools, order: Ints, folds: Ints
    ) -> Observations:
        """Those of the rows used, given their `values` in this `order`."""
        roles, coordinates = self.reader.roles, self.coordinates
        if not used.all():
            values, order = values[:, used], order[used]
        if coordinates.rotations or not np.array_equal(coordinates.picked, range(len(values))):
            values = coordinates.project(values)
        ones = np.ones(len(order))
        found = Observations(
            self.family,
            columns=values[:-1],
            responses=values[-1],
            weights=roles.total_weights(rows)[order] if roles.is_weighted else ones,
            trials=roles.trials.evaluate(rows, {})[order] if roles.trials else ones,
            offsets=self.reader.link_offsets(rows)[order],
            folds=folds[order],
            positions=self.folds.position(rows) + order,
        )
        return self.prior.added_to(found) if self.prior else found


def reduce_observations(
    training: TrainingRows,
    observer: ObservationReader,
    function: Callable[[Observations], Result],
    combine: Callable[[Result, Result], Result] = add,
) -> Result:
    """One pass, which combines `function` of each chunk's observations."""

    def of_block(block: Columns) -> Result:
        chunks = map(observer.by_fold, observer.reader.chunks(block))
        return functools.reduce(combine, map(function, chunks))

    return training.source.reduce(of_block, combine)


@dataclass(frozen=True, kw_only=True)
class _ReweightedReader(RowReader):
    """Reads the least-squares problem whose solution is a Newton step from `at`."""

    observer: ObservationReader
    at: Floats

    def read(
        self, rows: Columns, shift: Floats | None, order: Ints | None = None
    ) -> tuple[Floats, Bools, Floats | None]:
        order = np.arange(len(rows)) if order is None else order
        values, used, shift = self.read_unweighted(rows, shift, order)
        found = self.observer.observations(rows, values, used, order, np.zeros(len(rows), int))
        roots, residuals, _ = found.linearised(found.predictors(self.at))
        working_responses = roots * (self.at @ found.columns) + residuals
        values[:-1, used] *= roots
        values[-1, used] = working_responses
        return values, used, shift


def reweighted(training: TrainingRows, observer: ObservationReader, at: Floats) -> TrainingRows:
    """The training rows, read with their working weights and working responses at `at`."""
    reader, training = training.reader, copy.copy(training)
    training.reader = _ReweightedReader(reader.design, reader.roles, observer=observer, at=at)
    return training
