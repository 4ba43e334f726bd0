"""The chosen estimator fitted to the training rows, and the numbers that follow from it."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.regression.estimators.catalogue import Estimator
from shrinkwise.regression.estimators.lines import Fitter, Line
from shrinkwise.regression.estimators.paths import PenaltyPaths
from shrinkwise.regression.estimators.recipes import held_out_products
from shrinkwise.regression.estimators.restriction import Restriction
from shrinkwise.regression.estimators.selectors import LASSO_SUPPORT, GivenSubModel
from shrinkwise.regression.estimators.validation import CrossValidation
from shrinkwise.regression.inference.covariance import Covariance, FullCovariances
from shrinkwise.regression.inference.prediction import (
    PredictionError,
    Predictor,
    fitted_and_residuals,
)
from shrinkwise.regression.loss import NONE_HELD, Loss
from shrinkwise.regression.options import RegressionOptions
from shrinkwise.regression.sums.passes import TrainingRows

# With a smaller share of the rows left as degrees of freedom, the full model's variance says
# little about a shrunk fit's.
_LEAST_DF_SHARE = 0.25


class FittedRegression:
    """Fits `options.estimator`, toward the `given` sub-model if there is one.

    Attributes
    ----------
    coefficients
        In working coordinates.
    line
        The sub-model and its test, or None if the fit has none.
    sub_terms
        The sub-model's terms or, without one, those that keep a coefficient.
    """

    def __init__(
        self, rows: TrainingRows, loss: Loss, options: RegressionOptions, given: Restriction | None
    ) -> None:
        self.rows, self.working, self.loss = rows, rows.working, loss
        self.options, self.estimator = options, options.estimator
        validation = CrossValidation(rows, loss, may_thread=not options.test.is_robust)
        self.whole = validation.whole
        self.covariances = FullCovariances(rows, loss, self.whole)
        self.fitter = Fitter(
            PenaltyPaths(validation, options.given_penalties),
            options.searches if given is None else (GivenSubModel(given),),
            options.test,
            options.alpha,
            self.covariances,
        )
        if obstacle := self.obstacle(self.estimator, folds_held=0):
            raise ShrinkwiseError(obstacle)
        self.coefficients = self.estimator.fit(self.fitter)
        self.line: Line | None = None
        if options.has_sub_model and not self.whole.is_wide:
            self.line = self.fitter.main_line()
        self.sub_terms = sorted(self._sub_terms())

    def obstacle(self, estimator: Estimator, folds_held: int) -> str | None:
        """Why an estimator cannot be fitted with that many folds held out, if it cannot."""
        working, kind = self.working, estimator.stein_type
        if kind is None:
            return None
        if self.whole.is_wide or not self.fitter.validation.can_fit_full_model(folds_held):
            where = ", some of which are held out" if folds_held else ""
            return (
                f"estimator={estimator.name!r} needs the full model, and so more rows than "
                f"columns, but there are {working.unpenalised:,} columns and {working.count:,} "
                f"rows{where}. Use estimator='lasso', 'ridge' or 'blend', or fewer terms."
            )
        if kind.fixed_weight is None and self.rows.reader.roles.cluster is not None:
            rule = self.fitter.main_line().rule
            if rule.restrictions > rule.df:
                return (
                    f"Testing {rule.restrictions} doubtful columns needs more clusters than that, "
                    f"but there are {rule.df + 1:.0f}. Doubt fewer terms, or use estimator='blend'."
                )
        return None

    def _sub_terms(self) -> frozenset[int]:
        if self.line:
            return self.line.selection.restriction.terms
        if self.estimator.keeps_every_term:
            return frozenset(range(len(self.working.design.terms)))
        point = self.fitter.tuned_point(LASSO_SUPPORT)
        return LASSO_SUPPORT.select(self.fitter.paths, point, NONE_HELD).restriction.terms

    @property
    def weight(self) -> float | None:
        """The weight on the full model, of the six estimators that have one."""
        if self.estimator.stein_type is None:
            return None
        return self.line.weight(self.estimator.stein_type) if self.line else 1.0

    @property
    def p_value(self) -> float | None:
        """That of the sub-model, which is valid only if it was not chosen from the data."""
        if self.line is None or self.fitter.selector.is_searched or not self.line.rule.restrictions:
            return None
        return self.line.rule.p_value(self.line.statistic)

    @property
    def penalty(self) -> float | None:
        """The λ of lasso or ridge."""
        return self.fitter.paths.chosen(self.estimator.penalty) if self.estimator.penalty else None

    @property
    def covariance(self) -> Covariance | None:
        """The full model's, of the kind asked for. None if there are too few rows for it."""
        if self.whole.is_wide:
            return None
        return (
            self.covariances.robust if self.options.errors.is_robust else self.covariances.classical
        )

    def predictor(self) -> Predictor:
        """What predicts new rows, and needs none of the training rows."""
        working = self.working
        return Predictor(
            design=working.design,
            centre=working.shift[:-1],
            coefficients=working.about_centre(self.coefficients),
            error=self._prediction_error(),
        )

    def _prediction_error(self) -> PredictionError:
        working, whole = self.working, self.whole
        has_enough_df = whole.df >= _LEAST_DF_SHARE * working.count
        if not whole.is_wide and (has_enough_df or not self.options.folds.is_needed):
            # Shrinking adds to the residuals what it adds in bias, so its intervals widen.
            variance, df = self.loss.deviance(self.coefficients) / whole.df, whole.df
            noise_sd = math.sqrt(self.covariances.noise_variance)
            root = noise_sd * working.coordinates.lift(whole.inverse_root).T
        else:
            # Held-out error covers noise and estimation at once, with no need of the full model.
            variance, df = self._held_out_deviance() / working.count, max(working.count - 1, 1)
            root = np.zeros((0, len(working.shift) - 1))
        return PredictionError(
            noise_variance=variance,
            df=df,
            covariance_root=np.ascontiguousarray(root),
            weights=self.rows.reader.roles.weights,
            typical_weight=working.total_weight / working.count,
        )

    def _held_out_deviance(self) -> float:
        tuned = self.estimator.tune(self.fitter)
        weights = np.array([weight for _, weight in tuned])
        products = held_out_products(self.fitter, [recipe for recipe, _ in tuned], NONE_HELD)
        return max(float(weights @ products @ weights), 0.0)

    @cached_property
    def row_results(self) -> tuple[Any, Any]:
        """Fitted values and residuals: arrays, or lazy Series for Dask."""
        return fitted_and_residuals(self.rows, self.coefficients)

    def finish_with_rows(self) -> None:
        """Do now all that would read the rows later, because the user could yet edit them."""
        _ = self.row_results, self.covariance, self.rows.by_fold
