"""Every estimator, fitted with any folds held out, and the cross-validation that tunes them.

`held` is a set of folds. Tuning an estimator without the folds `held` also holds out each other
fold in turn, so the same code makes the final fit and the nested folds of an honest comparison.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.threads import in_threads
from shrinkwise.regression.blend import Recipe, blend_weights
from shrinkwise.regression.options import PENALISED, Options
from shrinkwise.regression.penalized import Path, Standardised
from shrinkwise.regression.sample import Sample
from shrinkwise.regression.stein import WeightRule
from shrinkwise.regression.subsets import Selection, select_terms
from shrinkwise.regression.training import Training

Held = frozenset[int]
Value = TypeVar("Value")
NONE_HELD: Held = frozenset()
_CACHED_CELLS = 10_000_000  # of the Gram matrices whose factors are kept
_THREADED_COLUMNS = 80  # below this, the work is mostly Python's and threads only contend


@dataclass(frozen=True)
class Line:
    """The sub-model, the full model, and the test that sets a point between them."""

    selection: Selection
    sub: Floats
    full: Floats
    statistic: float
    rule: WeightRule

    def at(self, estimator: str) -> Floats:
        """The working coefficients of one of the six estimators."""
        weight = self.rule.weight(estimator, self.statistic)
        return self.full if weight == 1 else self.sub + weight * (self.full - self.sub)


class Estimators:
    """Fits on demand, and remembers each result."""

    def __init__(self, sample: Sample, options: Options) -> None:
        self.sample, self.options, self.problem = sample, options, sample.problem
        self._results: dict[Any, Any] = {}
        self._trainings: dict[Held, Training] = {}

    def _once(self, key: tuple[Any, ...], compute: Callable[[], Value]) -> Value:
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def training(self, held: Held) -> Training:
        """The factorised sums of the rows outside the folds `held`."""
        if not held:
            return self.sample.whole
        training = self._trainings.get(held)
        if training is None:
            grams, counts = self.sample.folds
            gram = self.problem.gram - sum(grams[fold] for fold in held)
            training = Training(self.problem, gram, self.problem.count - counts[list(held)].sum())
            if len(self._trainings) * gram.size > _CACHED_CELLS:
                self._trainings.clear()
            self._trainings[held] = training
        return training

    def fit(self, estimator: str, held: Held = NONE_HELD) -> Floats:
        """An estimator's working coefficients, with all its tuning done outside `held`."""
        if estimator != "blend":
            return self.follow(self.tune(estimator, self.options.select, held), held)
        weights = self.blend(held)
        return np.sum([w * self.follow(each, held) for each, w in weights.items() if w], axis=0)

    def tune(self, estimator: str, select: str, held: Held) -> Recipe:
        """Settle the penalty, if the estimator has one."""
        if estimator in PENALISED:
            return Recipe(estimator, None, self.best_point(estimator, held))
        if estimator in ("full", "minimal"):
            return Recipe(estimator)
        return Recipe(estimator, select, self.best_point(select, held) if select == "lasso" else 0)

    def follow(self, recipe: Recipe, held: Held) -> Floats:
        """The working coefficients of a recipe."""
        if recipe.estimator in PENALISED:
            return self.path(recipe.estimator, held).coefficients[:, recipe.point]
        if recipe.estimator == "minimal":
            training = self.training(held)
            return training.settle(training.complete(np.zeros(len(self.problem.candidate_terms))))
        if recipe.estimator == "full":
            return self._full(held)
        return self.line(str(recipe.select), recipe.point, held).at(recipe.estimator)

    # Least squares

    def _full(self, held: Held) -> Floats:
        def compute() -> Floats:
            training = self.training(held)
            return training.settle(training.complete(training.least_squares().slopes))

        return self._once(("full", held), compute)

    def selection(self, select: str, point: int = 0, held: Held = NONE_HELD) -> Selection:
        """The terms of a sub-model."""
        problem = self.problem
        if select == "given":
            return Selection(problem.mask(problem.given_terms), exact=True)
        if select != "lasso":
            return select_terms(self.training(held), select)
        surviving = problem.shrunk_columns[1][self.path("lasso", held).nonzero[:, point]]
        chosen = problem.mask(problem.fixed_terms | set(surviving.tolist()))
        return Selection(chosen | problem.margins[chosen].any(axis=0), exact=True)

    def line(self, select: str, point: int = 0, held: Held = NONE_HELD) -> Line:
        """Find a sub-model and test it."""
        return self._once(("line", select, point, held), lambda: self._line(select, point, held))

    def _line(self, select: str, point: int, held: Held) -> Line:
        training, test = self.training(held), self.options.test
        selection = self.selection(select, point, held)
        sub, full = training.least_squares(selection.terms), self._full(held)
        df = training.df
        if test == "robust" and sub.dropped.any():
            # A fold has no residuals of its own: all rows' covariance is scaled to its size.
            doubtful = self.problem.fixed + np.flatnonzero(sub.dropped)
            robust = self.sample.robust
            statistic = robust.wald(np.eye(len(full))[doubtful], full)
            statistic *= training.count / self.problem.count
            df = robust.df
        else:
            divisor = training.count if test == "chisq" else df
            statistic = sub.extra_error * divisor / training.error
        rule = WeightRule(int(sub.dropped.sum()), test, df, self.options.alpha)
        return Line(
            selection, training.settle(training.complete(sub.slopes)), full, statistic, rule
        )

    # Lasso and ridge

    def grid(self, estimator: str) -> Floats:
        """The penalties that cross-validation tries."""
        return self._once(
            ("grid", estimator), lambda: Standardised(self.sample.whole).grid(estimator)
        )

    def penalties(self, estimator: str) -> Floats:
        """The grid, or only the user's penalty if it is for this estimator."""
        owner = "ridge" if self.options.estimator == "ridge" else "lasso"
        if self.options.penalty is not None and estimator == owner:
            return np.array([self.options.penalty])
        return self.grid(estimator)

    def path(self, estimator: str, held: Held = NONE_HELD, on_grid: bool = False) -> Path:
        """The solutions at `penalties`, or on the whole grid even if the user gave a penalty."""
        grid = self.grid(estimator) if on_grid else self.penalties(estimator)
        return self._once(
            ("path", estimator, held, len(grid)),
            lambda: Standardised(self.training(held)).path(estimator, grid),
        )

    def path_errors(self, estimator: str, held: Held = NONE_HELD) -> Floats:
        """(folds, penalties): the squared error on each fold outside `held`, fitted without it."""
        self.grid(estimator)

        def on_fold(fold: int) -> Floats:
            path = self.path(estimator, held | {fold}, on_grid=True)
            return self.errors(path.coefficients, fold)

        return self._once(("errors", estimator, held), lambda: self._each_fold(on_fold, held))

    def best_point(self, estimator: str, held: Held = NONE_HELD) -> int:
        """The place in `penalties` with the least cross-validated error."""
        if len(self.penalties(estimator)) == 1:
            return 0
        return int(self.path_errors(estimator, held).sum(axis=0).argmin())

    # Cross-validation

    def errors(self, coefficients: Floats, fold: int, cross: bool = False) -> Floats:
        """Each column of coefficients' squared error on a fold, or their residuals' products."""
        vectors = np.vstack([coefficients, np.full(coefficients.shape[1], -1.0)])
        products = self.sample.folds[0][fold] @ vectors
        return vectors.T @ products if cross else np.maximum((vectors * products).sum(axis=0), 0)

    def _each_fold(self, function: Callable[[int], Floats], held: Held) -> Floats:
        counts = self.sample.folds[1]
        folds = [fold for fold in range(len(counts)) if fold not in held]
        if len(counts) < 3:
            unit = "rows" if self.sample.reader.roles.cluster is None else "clusters"
            raise ShrinkwiseError(
                f"Cross-validation needs at least 3 {unit}, but there are {len(counts)}. Use "
                "estimator='full', or give sub= or penalty=."
            )
        # The robust test may start a pass over the rows, which needs the threads for itself.
        threaded = self.problem.size >= _THREADED_COLUMNS and self.options.test != "robust"
        run = in_threads if threaded else map
        return np.array(list(run(function, folds)))

    def has_least_squares(self, folds_held: int) -> bool:
        """Whether the full model can be fitted with that many of the largest folds held out."""
        counts = np.sort(self.sample.folds[1])
        return counts[: len(counts) - folds_held].sum() > self.problem.unpenalised

    def blend(self, held: Held = NONE_HELD) -> dict[Recipe, float]:
        """The weight of each candidate in the blend."""
        return self._once(("blend", held), lambda: self._blend(held))

    def _blend(self, held: Held) -> dict[Recipe, float]:
        wanted = [(estimator, "") for estimator in PENALISED]
        if self.has_least_squares(len(held) + 1):
            selections = self.options.selections
            shrunk = [(name, select) for select in selections for name in ("sub", "positive")]
            wanted = [("full", ""), *shrunk, *wanted, ("minimal", "")]
        recipes = [self.tune(estimator, select, held) for estimator, select in wanted]

        products, rows = self.residual_products(recipes, held), self.training(held).count
        weights = blend_weights(recipes, products, rows, len(self.problem.candidate_terms))
        return dict(zip(recipes, weights.tolist(), strict=True))

    def residual_products(self, recipes: list[Recipe], held: Held = NONE_HELD) -> Floats:
        """The sums of products of the recipes' held-out residuals."""

        def on_fold(fold: int) -> Floats:
            fits = [self.follow(recipe, held | {fold}) for recipe in recipes]
            return self.errors(np.column_stack(fits), fold, cross=True)

        return self._each_fold(on_fold, held).sum(axis=0)

    def fold_errors(self, estimators: list[str]) -> Floats:
        """(folds, estimators): errors on rows that played no part in fitting or tuning."""

        def on_fold(fold: int) -> Floats:
            fits = [self.fit(estimator, frozenset([fold])) for estimator in estimators]
            return self.errors(np.column_stack(fits), fold)

        return self._each_fold(on_fold, NONE_HELD)
