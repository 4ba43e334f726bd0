"""The chosen estimator's solution, and the quantities that follow from it."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import InMemory
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.formula.columns import Columns
from shrinkwise.regression.estimators import NONE_HELD, Estimators, Line
from shrinkwise.regression.inference import Covariance, classical_covariance, noise_variance
from shrinkwise.regression.model import (
    RegressionModel,
    Uncertainty,
    by_name,
    per_row,
    row_frame,
    uncentre,
)
from shrinkwise.regression.options import PENALISED, Options
from shrinkwise.regression.packing import chunk_rows
from shrinkwise.regression.sample import Sample
from shrinkwise.regression.stein import STEIN_FAMILY


class Solution:
    """Fits `options.estimator` to a sample."""

    def __init__(
        self, sample: Sample, options: Options, formula: str, matrix_columns: tuple[str, ...]
    ) -> None:
        self.sample, self.options, self.problem = sample, options, sample.problem
        self.estimators = Estimators(sample, options)
        if obstacle := self.obstacle(options.estimator, folds_held=0):
            raise ShrinkwiseError(obstacle)
        self.coefficients = self.estimators.fit(options.estimator)
        self.line = self._line()
        self.sub_terms = self._sub_terms()
        design = self.problem.design
        self.model = RegressionModel(
            formula=formula,
            estimator=options.estimator,
            response=sample.reader.roles.response.label,
            design=design,
            centre=self.problem.shift[:-1],
            coefficients=self._about_centre(self.coefficients),
            aliased=tuple(design.names[at] for at in np.flatnonzero(self.problem.aliased)),
            count=self.problem.count,
            matrix_columns=matrix_columns,
            uncertainty=self._uncertainty(),
        )

    def obstacle(self, estimator: str, folds_held: int) -> str | None:
        """Why an estimator cannot be fitted with that many folds held out, if it cannot."""
        problem, options = self.problem, self.options
        if estimator not in STEIN_FAMILY:
            return None
        if self.sample.whole.is_wide or (
            folds_held and not self.estimators.has_least_squares(folds_held)
        ):
            where = ", some of which are held out" if folds_held else ""
            return (
                f"estimator={estimator!r} needs the full model, and so more rows than columns, "
                f"but there are {problem.unpenalised:,} columns and {problem.count:,} rows{where}. "
                "Use estimator='lasso', 'ridge' or 'blend', or fewer terms."
            )
        if estimator not in ("full", "sub") and options.se == "clustered":
            point = self.estimators.tune(estimator, options.select, NONE_HELD).point
            rule = self.estimators.line(options.select, point).rule
            if rule.doubtful > rule.df:
                return (
                    f"Testing {rule.doubtful} doubtful columns needs more clusters than that, but "
                    f"there are {rule.df + 1:.0f}. Doubt fewer terms, or use estimator='blend'."
                )
        return None

    def _line(self) -> Line | None:
        options = self.options
        unasked = options.estimator == "full" and len(options.selections) > 1
        if options.estimator in PENALISED or unasked or self.sample.whole.is_wide:
            return None
        point = self.estimators.tune("sub", options.select, NONE_HELD).point
        return self.estimators.line(options.select, point)

    def _sub_terms(self) -> Bools:
        if self.line:
            return self.line.selection.terms
        if self.options.estimator in ("full", "ridge"):
            return np.ones(len(self.problem.design.terms), dtype=bool)
        return self.estimators.selection("lasso", self.estimators.best_point("lasso")).terms

    def penalty(self, estimator: str) -> float:
        """The λ that was given or that cross-validation chose."""
        return float(self.estimators.penalties(estimator)[self.estimators.best_point(estimator)])

    def _about_centre(self, working: Floats) -> Floats:
        coefficients = self.problem.coordinates.lift(working)
        coefficients[0] += self.problem.shift[-1]
        return coefficients

    def named(self, working: Floats, columns: Any) -> pd.DataFrame:
        """Columns of working coefficients, as the user's coefficients."""
        values = uncentre(self._about_centre(working), self.model.centre)
        return by_name(values, self.model.design, self.model.aliased, columns)

    def loglik(self, working: Floats) -> float:
        """The normal log-likelihood, at the variance that maximises it."""
        count, error = self.problem.count, self.problem.squared_error(working)
        if error == 0:
            return math.inf
        return (self.sample.log_weights - count * (math.log(2 * math.pi * error / count) + 1)) / 2

    @property
    def covariance(self) -> Covariance | None:
        """The full model's, of the kind asked for. None if there are too few rows for it."""
        if self.sample.whole.is_wide:
            return None
        if self.options.se == "classical":
            return classical_covariance(self.sample.whole)
        return self.sample.robust

    def _uncertainty(self) -> Uncertainty:
        problem, whole, options = self.problem, self.sample.whole, self.options
        error = problem.squared_error(self.coefficients)
        if not whole.is_wide and (whole.df >= problem.count / 4 or not options.needs_folds):
            # Shrinking adds to the residuals what it adds in bias, so its intervals widen.
            variance, df = error / whole.df, whole.df
            root = math.sqrt(noise_variance(whole)) * problem.coordinates.lift(whole.inverse_root).T
        else:
            # Held-out error covers noise and estimation at once, with no need of the full model.
            variance, df = self._held_out_error() / problem.count, max(problem.count - 1, 1)
            root = np.zeros((0, len(problem.shift) - 1))
        typical_weight = float(problem.design_gram[0, 0]) / problem.count
        weights = self.sample.reader.roles.weights
        return Uncertainty(variance, df, np.ascontiguousarray(root), weights, typical_weight)

    def _held_out_error(self) -> float:
        estimators, options = self.estimators, self.options
        if options.estimator == "blend":
            recipes = estimators.blend()
        else:
            recipes = {estimators.tune(options.estimator, options.select, NONE_HELD): 1.0}
        weights = np.array(list(recipes.values()))
        return max(float(weights @ estimators.residual_products(list(recipes)) @ weights), 0.0)

    @cached_property
    def row_results(self) -> tuple[Any, Any]:
        """Fitted values and residuals."""
        reader, shift, source = self.sample.reader, self.problem.shift, self.sample.source
        slopes = self.problem.coordinates.lift(self.coefficients)

        def of_chunk(rows: Columns) -> list[Floats]:
            values, used, _ = reader.read(rows, shift)
            fitted, root_weights = slopes @ values[:-1], np.where(used, values[0], np.nan)
            return [fitted / root_weights + shift[-1], (values[-1] - fitted) / root_weights]

        def of_rows(rows: Columns) -> Floats:
            return per_row(rows, of_chunk, 2, chunk_rows(reader.width, rows), reader.numbers)

        if isinstance(source, InMemory):
            results = of_rows(source.whole)
            results.flags.writeable = False
            return results[0], results[1]
        names = ["fitted", "residual"]
        frame: Any = source.frame(lambda rows: row_frame(rows, names, of_rows(rows)))
        return frame["fitted"], frame["residual"]

    def finish_with_rows(self) -> None:
        """Do now all that would read the rows later, because the user could yet edit them."""
        _ = self.row_results, self.covariance, self.sample.folds
