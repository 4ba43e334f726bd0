"""The deviance of a family as a `Loss`, however its rows are reached."""

from __future__ import annotations

import functools
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import add
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.grams import formed
from shrinkwise.core.threads import in_threads
from shrinkwise.core.triangles import (
    stack_triangles,
    upper_triangle,
)
from shrinkwise.regression.glm.observations import Derivatives, Observations
from shrinkwise.regression.glm.outcome import Outcome
from shrinkwise.regression.glm.reading import (
    ObservationReader,
    reduce_observations,
    reweighted,
)
from shrinkwise.regression.glm.weak_prior import WeakPrior
from shrinkwise.regression.loss import CurvedLoss, Expansion, ResidualSample, thinned
from shrinkwise.regression.sums.fold_grams import Held
from shrinkwise.regression.sums.passes import TrainingRows

Result = TypeVar("Result")

_PRIOR_EVENTS = 0.5  # for each coefficient, as in Firth's method
_MOST_INTERCEPT_STEPS, _SETTLED_INTERCEPT = 100, 1e-10


class Deviance(CurvedLoss):
    """`sample` has some or all of the rows. `chunks` has them all, if they are held in memory."""

    def __init__(
        self,
        rows: TrainingRows,
        outcome: Outcome,
        observer: ObservationReader,
        sample: Observations,
        chunks: list[Observations] | None,
    ) -> None:
        self.rows, self.working, self.outcome = rows, rows.working, outcome
        self.family, self.observer, self.sample = outcome.family, observer, sample
        self.chunks, self.has_prior = chunks, observer.prior is not None
        self._deviances: dict[bytes, float] = {}

    def _reduce(
        self,
        function: Callable[[Observations], Result],
        combine: Callable[[Result, Result], Result] = add,
    ) -> Result:
        """`function` of all rows."""
        if self.chunks is None:
            return reduce_observations(self.rows, self.observer, function, combine)
        return functools.reduce(combine, in_threads(function, self.chunks))

    @abstractmethod
    def _derivatives(self, held: Held, at: Floats, within: float) -> tuple[Floats, Derivatives]:
        """A point that is `at` or serves for it, and the derivatives there outside `held`."""

    def quadratic(self, held: Held, at: Floats | None, within: float = 0.0) -> Expansion:
        """Its corner is set to make the error that of rows with the dispersion as variance."""
        point, found = self._derivatives(held, self._start if at is None else at, within)
        design_gram, count = self._design(held)
        df = count - self.working.unpenalised
        df = count - self.working.fixed if df < 0 else df
        dispersion = self.outcome.dispersion(float(found.pearson), df, self._typical_weight)
        gram, fitted = np.empty_like(design_gram), found.information @ point
        gram[:-1, :-1] = found.information
        gram[-1, :-1] = gram[:-1, -1] = fitted + found.score
        gram[-1, -1] = point @ (fitted + 2 * found.score) + dispersion * max(df, 1)
        return Expansion(
            gram,
            count,
            loss=self,
            point=point,
            score=found.score,
            deviance=float(found.deviance),
            dispersion=dispersion,
            design_gram=design_gram,
        )

    def _design(self, held: Held) -> tuple[Floats, int]:
        working = self.working
        gram, count = self.rows.by_fold.without(held) if held else (working.gram, working.count)
        return formed(gram), count

    def triangle(self, at: Floats) -> Floats:
        """That of all rows' quadratic at a point, by QR, but for its corner."""
        return self._reduce(lambda rows: upper_triangle(rows.working_rows(at).T), stack_triangles)

    @property
    def _typical_weight(self) -> float:
        return self.working.total_weight / self.working.count

    def deviance(self, coefficients: Floats) -> float:
        """That of one fit on all rows."""
        key = coefficients.tobytes()
        if key not in self._deviances:  # a summary asks again, and each may take a pass
            self._deviances[key] = float(self._reduce(lambda rows: rows.deviances(coefficients)))
        return self._deviances[key]

    def highest_predictor(self, coefficients: Floats) -> float:
        """The greatest η of any row, without its offset."""
        return self._reduce(lambda rows: (coefficients @ rows.columns).max(initial=-np.inf), max)

    def null_deviance(self) -> float:
        """That of the intercept and the offsets alone."""
        return self.deviance(self._start)

    def log_likelihood(self, coefficients: Floats) -> float:
        """With its constants, as R's logLik gives it."""
        return self.saturated_log_likelihood - self.deviance(coefficients) / 2

    @cached_property
    def saturated_log_likelihood(self) -> float:
        """That of a model that fits every row exactly."""

        def of_rows(rows: Observations) -> float:
            constants = rows.family.log_constants(rows.responses, rows.weights, rows.trials)
            return float(constants.sum() + rows.weights @ rows.saturated)

        return self._reduce(of_rows)

    @cached_property
    def _start(self) -> Floats:
        start = np.zeros(self.working.size)
        if self.working.design.has_intercept:
            start[0] = self._intercept
        return start

    @cached_property
    def _intercept(self) -> float:
        """That of the model with nothing else but the offsets."""
        working, family = self.working, self.family
        mean = working.design_gram[0, -1] / working.total_weight
        if not family.rarer(mean) > 0:
            raise ShrinkwiseError(self.outcome.why_constant(mean, working.count))
        intercept = float(family.predictor(mean))
        if not (working.design.offsets or self.outcome.exposure):
            return intercept

        def moments(rows: Observations) -> Floats:
            return np.array(family.moments(intercept + rows.offsets)[1:]) @ rows.weights

        intercept -= float(np.median(self.sample.offsets)) if len(self.sample) else 0.0
        for _ in range(_MOST_INTERCEPT_STEPS):
            # Newton's method for the log of the mean, which takes a Poisson model one step.
            fitted, variance = self._reduce(moments) / working.total_weight
            step = math.log(mean / fitted) * fitted / variance
            intercept += step / max(abs(step) * (1 - variance / fitted), 1)
            if abs(step) < _SETTLED_INTERCEPT:
                break
        return intercept

    @cached_property
    def with_prior(self) -> Self:
        """The same loss with `WeakPrior`."""
        prior = self._prior.fitted(self._reduce)
        observer, added_to = replace(self.observer, prior=prior), prior.added_to
        chunks = None if self.chunks is None else list(map(added_to, self.chunks))
        return type(self)(self.rows, self.outcome, observer, added_to(self.sample), chunks)

    @cached_property
    def _prior(self) -> WeakPrior:
        working = self.working
        solved = working.fixed if working.count < working.unpenalised else working.size
        free = np.flatnonzero(working.coordinates.roughness[:solved] == 0)
        gram = working.gram[np.ix_(free, free)]
        events = _PRIOR_EVENTS * self.outcome.row_worth(self._typical_weight)
        return WeakPrior.of_design(gram, free, self._start, self._intercept, events)

    def residual_sample(self, at: Floats, most: int | None = None) -> ResidualSample:
        """The rows with their working weights and Pearson residuals."""
        rows = self.sample.only(thinned(len(self.sample), most))
        roots, residuals, _ = rows.linearised(rows.predictors(at))
        return ResidualSample(rows.columns, roots, residuals, rows.folds, rows.positions)

    def linearised(self, at: Floats) -> TrainingRows:
        """The rows with their working weights and responses."""
        return reweighted(self.rows, self.observer, at)
