"""Cross-validation: a solver for any set of folds held out, and a loop over the other folds.

Tuning an estimator without the folds `held` also holds out each other fold in turn, so the same
code makes the final fit and the nested folds of an honest comparison.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.threads import run_each
from shrinkwise.regression.estimators.curved import newton
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.loss import CurvedLoss, Loss
from shrinkwise.regression.sums.fold_grams import NONE_HELD, Held
from shrinkwise.regression.sums.folds import FEWEST_FOLDS
from shrinkwise.regression.sums.leverage import discounts
from shrinkwise.regression.sums.passes import TrainingRows

Value = TypeVar("Value")
_CACHED_CELLS = 10_000_000  # of the Gram matrices whose factors are kept
_THREADED_COLUMNS = 80  # below this, the work is mostly Python's and threads only contend


class CrossValidation:
    """Solves on demand, and remembers each result.

    Folds run on threads only if `may_thread`: a pass over the rows needs the threads for itself.
    """

    def __init__(self, rows: TrainingRows, loss: Loss, may_thread: bool) -> None:
        self.rows, self.loss, self.working = rows, loss, rows.working
        if isinstance(loss, CurvedLoss):
            self.whole = newton.full_model(loss, NONE_HELD, near=None)
            may_thread = may_thread and not loss.is_streamed
        else:
            self.whole = LeastSquares(self.working, loss.quadratic(NONE_HELD, None))
        self._is_threaded = may_thread and self.working.size >= _THREADED_COLUMNS
        self._solvers: dict[Held, LeastSquares] = {}
        self._results: dict[Hashable, Any] = {}

    def once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """The result of `compute`, remembered under `key`."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def solver(self, held: Held) -> LeastSquares:
        """The factorised loss of the rows outside the folds `held`."""
        if not held:
            return self.whole
        solver = self._solvers.get(held)
        if solver is None:
            if expansion := self.whole.expansion:
                solver = newton.full_model(expansion.loss, held, near=self.whole)
            else:
                solver = LeastSquares(
                    self.working, self.loss.quadratic(held, None), near=self.whole
                )
            if len(self._solvers) * solver.gram.size > _CACHED_CELLS:
                self._solvers.clear()
            self._solvers[held] = solver
        return solver

    def solver_for(self, estimate: newton.Estimate, held: Held) -> LeastSquares:
        """The quadratic whose `estimate` is that of the loss, with any prior of the full model."""
        solver = self.solver(held)
        if solver.expansion is None:
            return solver
        start = newton.advance(solver.expansion, held, estimate(solver), is_rough=bool(held)).point
        return newton.minimum(solver.expansion.loss, held, estimate, start, solver.penalties)

    def at_minimal(self, held: Held) -> LeastSquares:
        """The quadratic at the model that has only the fixed columns, where paths start."""
        if not isinstance(self.loss, CurvedLoss):
            return self.solver(held)
        # Only the splines' penalties need the full model of these rows.
        penalties = (self.solver(held) if self.working.smooths else self.whole).penalties
        loss, start = self.loss, None
        if held and (whole := self.at_minimal(NONE_HELD).expansion):
            loss, start = whole.loss, whole.point

        def solve() -> LeastSquares:
            return newton.minimum(loss, held, newton.minimal, start, penalties)

        return solve() if held else self.once("at minimal", solve)

    def minimal(self, held: Held) -> Floats:
        """That model's coefficients."""
        return self.once(("minimal", held), lambda: self.at_minimal(held).minimal)

    def full(self, held: Held) -> Floats:
        """The full model's coefficients, which outlive a solver that is too large to keep."""
        return self.once(("full", held), lambda: self.solver(held).full)

    def each_fold(
        self, fit: Callable[[Held], Floats], score: Callable[[Floats, int], Value], held: Held
    ) -> list[Value]:
        """For each fold that is scored outside `held`: `score` of the fits made without it."""
        by_fold, roles = self.rows.by_fold, self.rows.reader.roles
        if len(by_fold.counts) < FEWEST_FOLDS:
            unit = "times" if roles.time else "clusters" if roles.cluster else "rows"
            raise ShrinkwiseError(
                f"Cross-validation needs at least {FEWEST_FOLDS} {unit}, but there are "
                f"{len(by_fold.counts)}. Use estimator='full', or give sub= or penalty=."
            )

        def on_fold(fold: int) -> Value:
            unseen = by_fold.unseen(held, fold)
            return score(self.loss.for_scoring(fit(unseen), unseen), fold)

        return self.run([partial(on_fold, fold) for fold in by_fold.scored(held)])

    @property
    def outgrows_cache(self) -> bool:
        """Whether the folds' least-squares solvers are too large to be kept together."""
        cells = len(self.rows.by_fold.counts) * self.whole.gram.size
        return self.whole.expansion is None and cells > _CACHED_CELLS

    def run(self, jobs: Sequence[Callable[[], Value]]) -> list[Value]:
        """The results of jobs on different folds."""
        return run_each(operator.call, jobs, is_threaded=self._is_threaded)

    def tuning_deviances(self, fits: Floats, fold: int) -> Floats:
        """(k,): each fit's deviance on a fold, less what the other folds cannot predict."""
        discounted = (self.discounted(fits, fold) ** 2).sum(axis=0)
        return np.maximum(self.loss.fold_deviances(fits, fold) - discounted, 0)

    def tuning_products(self, fits: Floats, fold: int, near: Floats) -> Floats:
        """(k, k): the same for averages of the fits, with weights close to `near`."""
        discounted = self.discounted(fits, fold)
        return self.loss.fold_products(fits, fold, near) - discounted.T @ discounted

    def discounted(self, fits: Floats, fold: int) -> Floats:
        """(directions, k): the fits' residuals where the other folds cannot predict this one."""
        whole, gram = self.whole, self.rows.by_fold.grams[fold]
        if whole.expansion:  # only a sum of squares splits into directions
            return np.zeros((0, fits.shape[1]))

        def find() -> Floats:
            # If the other folds have too few rows, every direction of this one is new to them.
            has_directions = not whole.is_wide and self.can_fit_full_model(folds_held=1)
            whitening = whole.inverse_root if has_directions else None
            return discounts(self.working, gram, whole.penalties, whitening, self.rows.copies)

        rows = self.once(("discounts", fold), find)
        return rows[:, :-1] @ fits - rows[:, -1:]

    def can_fit_full_model(self, folds_held: int) -> bool:
        """Whether there are more rows than columns, however that many folds are held out."""
        if not folds_held:
            return not self.whole.is_wide
        distinct_share = 1 - self.rows.copies / self.working.count
        return distinct_share * self.rows.by_fold.fewest_rows(folds_held) > self.working.unpenalised
