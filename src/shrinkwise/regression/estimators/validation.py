"""Cross-validation: a solver for any set of folds held out, and a loop over the other folds.

Tuning an estimator without the folds `held` also holds out each other fold in turn, so the same
code makes the final fit and the nested folds of an honest comparison.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.threads import in_threads
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.loss import NONE_HELD, Held, Loss
from shrinkwise.regression.sums.folds import FEWEST_FOLDS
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
        self.whole = LeastSquares.at_minimum(loss, self.working, NONE_HELD)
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
            solver = LeastSquares.at_minimum(self.loss, self.working, held)
            if len(self._solvers) * solver.gram.size > _CACHED_CELLS:
                self._solvers.clear()
            self._solvers[held] = solver
        return solver

    def full(self, held: Held) -> Floats:
        """The full model's coefficients, which outlive a solver that is too large to keep."""
        return self.once(("full", held), lambda: self.solver(held).full)

    def each_fold(self, function: Callable[[int], Floats], held: Held) -> Floats:
        """The stacked results of `function` on each fold outside `held`."""
        count = len(self.rows.by_fold.counts)
        if count < FEWEST_FOLDS:
            unit = "rows" if self.rows.reader.roles.cluster is None else "clusters"
            raise ShrinkwiseError(
                f"Cross-validation needs at least {FEWEST_FOLDS} {unit}, but there are {count}. "
                "Use estimator='full', or give sub= or penalty=."
            )
        folds = [fold for fold in range(count) if fold not in held]
        run = in_threads if self._is_threaded else map
        return np.array(list(run(function, folds)))

    def can_fit_full_model(self, folds_held: int) -> bool:
        """Whether there are more rows than columns with that many of the largest folds held out."""
        if not folds_held:
            return not self.whole.is_wide
        counts = np.sort(self.rows.by_fold.counts)
        return bool(counts[: len(counts) - folds_held].sum() > self.working.unpenalised)
