"""The deviance of a family as a `Loss`: of rows that are kept, or read afresh for each point."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import add
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.triangles import (
    GRAM_RESOLUTION,
    invert_upper,
    ordered_cholesky,
    stack_triangles,
    upper_triangle,
)
from shrinkwise.regression.glm.observations import Derivatives, Observations, WeakPrior
from shrinkwise.regression.glm.outcome import Outcome
from shrinkwise.regression.glm.reading import (
    ObservationReader,
    gather_observations,
    reduce_observations,
    reweighted,
)
from shrinkwise.regression.loss import (
    TRUSTED_STEP,
    CurvedLoss,
    Expansion,
    Held,
    ResidualSample,
    thinned,
)
from shrinkwise.regression.sums.folds import SORTED_ROWS
from shrinkwise.regression.sums.passes import TrainingRows

Result = TypeVar("Result")

_MOST_KEPT_CELLS = 8_000_000  # 64 MB
_MOST_REMEMBERED_CELLS = 30_000_000
_PRIOR_EVENTS = 0.5  # for each coefficient, as in Firth's method
_MOST_INTERCEPT_STEPS, _SETTLED_INTERCEPT = 100, 1e-10
_SCORED_STEP = 1.5 * TRUSTED_STEP  # takes in every fit that an expansion was trusted for


def family_loss(rows: TrainingRows, outcome: Outcome) -> Deviance:
    """The loss of a yes/no or count response. A small table is read once more, and kept."""
    observer, working = ObservationReader.of(rows, outcome.family), rows.working
    most_rows = min(SORTED_ROWS, _MOST_KEPT_CELLS // working.size)
    stride = math.ceil(working.count / most_rows)
    sample = gather_observations(rows, observer, stride)
    return (KeptDeviance if stride == 1 else StreamedDeviance)(rows, outcome, observer, sample)


class Deviance(CurvedLoss):
    """What the two ways of reaching the rows share. `sample` has some or all of them."""

    def __init__(
        self,
        rows: TrainingRows,
        outcome: Outcome,
        observer: ObservationReader,
        sample: Observations,
    ) -> None:
        self.rows, self.working, self.outcome = rows, rows.working, outcome
        self.family, self.observer, self.sample = outcome.family, observer, sample
        self.has_prior = observer.prior is not None

    @abstractmethod
    def _reduce(
        self,
        function: Callable[[Observations], Result],
        combine: Callable[[Result, Result], Result] = add,
    ) -> Result:
        """`function` of all rows."""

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
        return self.rows.by_fold.without(held) if held else (self.working.gram, self.working.count)

    def triangle(self, at: Floats) -> Floats:
        """That of all rows' quadratic at a point, by QR, but for its corner."""
        return self._reduce(lambda rows: upper_triangle(rows.working_rows(at).T), stack_triangles)

    @property
    def _typical_weight(self) -> float:
        return self.working.total_weight / self.working.count

    def deviance(self, coefficients: Floats) -> float:
        """That of one fit on all rows."""
        return max(float(self._reduce(lambda rows: rows.deviances(coefficients))), 0.0)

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
        intercept = float(family.link(mean))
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
        observer = replace(self.observer, prior=self._prior)
        return type(self)(self.rows, self.outcome, observer, self._prior.added_to(self.sample))

    @cached_property
    def _prior(self) -> WeakPrior:
        working = self.working
        solved = working.fixed if working.count < working.unpenalised else working.size
        free = np.flatnonzero(working.coordinates.roughness[:solved] == 0)
        gram = working.gram[np.ix_(free, free)]
        kept, root = ordered_cholesky(gram, GRAM_RESOLUTION * gram.diagonal())
        whitening = np.zeros((len(root), working.size))
        whitening[:, free[kept]] = invert_upper(root[:, kept]).T
        events = _PRIOR_EVENTS * self.outcome.row_worth(self._typical_weight)
        return WeakPrior(whitening, self._intercept, events)

    def on(self, rows: TrainingRows) -> Deviance:
        """That of another design."""
        return family_loss(rows, self.outcome)

    def residual_sample(self, at: Floats, most: int | None = None) -> ResidualSample:
        """The rows with their working weights and Pearson residuals."""
        rows = self.sample.only(thinned(len(self.sample), most))
        roots, residuals, _ = rows.linearised(rows.predictors(at))
        return ResidualSample(rows.columns, roots, residuals, rows.folds)

    def linearised(self, at: Floats) -> TrainingRows:
        """The rows with their working weights and responses."""
        return reweighted(self.rows, self.observer, at)


class KeptDeviance(Deviance):
    """Every row is in `sample`, so each fit is expanded and scored exactly."""

    is_streamed = False
    _latest: tuple[Held, Observations, tuple[Floats, int]] | None = None

    def _reduce(
        self,
        function: Callable[[Observations], Result],
        combine: Callable[[Result, Result], Result] = add,
    ) -> Result:
        return function(self.sample)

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

    def of_folds(self, labels: np.ndarray) -> Derivatives:
        return Derivatives(*(each[labels].sum(axis=0) for each in self.by_fold))


class StreamedDeviance(Deviance):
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
        pilot = KeptDeviance(self.rows, self.outcome, replace(self.observer, prior=prior), sample)
        pilot._start = self._start
        return pilot

    def _reduce(
        self,
        function: Callable[[Observations], Result],
        combine: Callable[[Result, Result], Result] = add,
    ) -> Result:
        return reduce_observations(self.rows, self.observer, function, combine)

    def _pass_near(self, at: Floats, within: float) -> _Pass:
        passes = self._passes
        if passes:
            steps = np.array([each.point for each in passes]) - at
            distances = ((steps @ self.working.gram[:-1, :-1]) * steps).sum(axis=1)
            if distances.min() <= within**2 * self.working.total_weight:
                return passes[int(distances.argmin())]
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

    def _products_near(self, at: Floats, fits: Floats, fold: int) -> Floats:
        found = self._pass_near(at, _SCORED_STEP)
        derivatives = found.of_folds(self.rows.by_fold.labels[[fold]])
        return _products(derivatives, fits - found.point[:, None])

    def fold_deviances(self, fits: Floats, fold: int) -> Floats:
        """Each fit's, by the expansion that is nearest to it."""
        return np.array([self._products_near(fit, fit[:, None], fold).item() for fit in fits.T])

    def fold_products(self, fits: Floats, fold: int, near: Floats) -> Floats:
        """Those of the expansion that is nearest to the fits' average."""
        return self._products_near(fits @ near, fits, fold)


def _products(found: Derivatives, steps: Floats) -> Floats:
    """Q such that w'Qw is the expansion at `steps` @ w, for weights that add up to 1."""
    gains = found.score @ steps
    return found.deviance - gains - gains[:, None] + steps.T @ found.information @ steps
