"""The chosen estimator fitted to the training rows, and the numbers that follow from it."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.grams import RowGram
from shrinkwise.formula.inverse import Inverse
from shrinkwise.regression.estimators.catalogue import Estimator
from shrinkwise.regression.estimators.curved_paths import CurvedPaths
from shrinkwise.regression.estimators.least_squares import LEAST_ERROR
from shrinkwise.regression.estimators.lines import Fitter, Line
from shrinkwise.regression.estimators.paths import PenaltyPaths
from shrinkwise.regression.estimators.recipes import fit_average
from shrinkwise.regression.estimators.restriction import Restriction
from shrinkwise.regression.estimators.selectors import LASSO_SUPPORT, GivenSubModel
from shrinkwise.regression.estimators.validation import CrossValidation
from shrinkwise.regression.estimators.wide.paths import WidePaths
from shrinkwise.regression.glm.deviance import Deviance
from shrinkwise.regression.glm.families import POISSON
from shrinkwise.regression.inference.calibration import (
    HeldOutRows,
    hold_out,
    with_error_law,
    with_mean_shift,
    with_weight_law,
)
from shrinkwise.regression.inference.covariance import CLASSICAL, Covariance
from shrinkwise.regression.inference.curves.nonlinearity import nonlinearity_p_values
from shrinkwise.regression.inference.families.link_error import link_error, working_noise
from shrinkwise.regression.inference.levels.covariances import covariances_for
from shrinkwise.regression.inference.levels.effects import fit_effects
from shrinkwise.regression.inference.levels.held_out import leave_one_out
from shrinkwise.regression.inference.prediction import (
    PredictionError,
    Predictor,
    fitted_and_residuals,
)
from shrinkwise.regression.inference.support import Support
from shrinkwise.regression.levels.rows import LevelRows
from shrinkwise.regression.loss import Loss
from shrinkwise.regression.options import RegressionOptions
from shrinkwise.regression.sums.fold_grams import NONE_HELD, Held
from shrinkwise.regression.sums.folds import FEWEST_FOLDS
from shrinkwise.regression.sums.passes import TrainingRows

# Effects on a count multiply, so an odd mix of ordinary values can predict thousands of events.
# The blend gives such a row no more than this many times the highest rate that it fitted.
_RATE_HEADROOM = 2.0

_PERFECT_FIT = 1e-20  # a smaller share of the total sum of squares is rounding error
_EXACT_MEANS = 1e-13  # likewise, of the information: a deviance is a difference, and loses digits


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
        self.outcome = loss.outcome if isinstance(loss, Deviance) else None
        validation = CrossValidation(rows, loss, may_thread=not options.test.is_robust)
        self.whole = validation.whole
        self.covariances = covariances_for(rows)(
            rows, loss, self.whole, options.errors, options.lags
        )
        paths: type[PenaltyPaths] = CurvedPaths if self.whole.expansion else PenaltyPaths
        if isinstance(self.working.gram, RowGram):
            paths = WidePaths
        self.fitter = Fitter(
            paths(validation, options.given_penalties),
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
        if kind.fixed_weight is None and self.options.test.is_robust:
            line = self.fitter.main_line()
            if not line.is_tested:
                return (
                    f"{self.why_untestable(line.rule.restrictions)} Doubt fewer terms, or use "
                    "estimator='full' or 'blend'."
                )
        return None

    def why_untestable(self, restrictions: int) -> str:
        """Why the robust covariance gives no test of so many equations."""
        covariance, start = self.covariances.robust, f"Testing these {restrictions} restriction(s)"
        if covariance.clusters:
            columns = " or ".join(map(repr, self.rows.reader.roles.clusters))
            return (
                f"{start} needs more clusters than the {covariance.clusters:,} in "
                f"{columns}, or terms that vary in more of them: the "
                "effects of single clusters can never be tested with clustered errors."
            )
        if covariance.blind is not None and len(covariance.blind):
            return (
                f"{start} needs more times in {self.rows.reader.roles.time!r}, or terms that vary "
                "in more of them: the effects of single times can never be tested with "
                f"{covariance.kind.label} errors."
            )
        return f"{start} needs more rows: their {covariance.kind.label} covariance is too poor."

    @property
    def is_perfect(self) -> bool:
        """Whether the full model leaves no more than rounding error."""
        if expansion := self.whole.expansion:
            return self.whole.df >= 1 and expansion.deviance <= _EXACT_MEANS * expansion.gram[0, 0]
        return self.whole.error <= _PERFECT_FIT * self.loss.null_deviance() + LEAST_ERROR

    @property
    def interpolates(self) -> bool:
        """Whether the full model would fit any response: the rows that it has to spare repeat."""
        whole = self.whole
        if whole.is_wide:
            return True
        is_crowded = self.rows.copies > 0 or not whole.has_enough_df
        is_exact = is_crowded and self.is_perfect and not whole.expansion
        return is_exact and not self.fitter.validation.can_fit_full_model(folds_held=1)

    @property
    def is_testable(self) -> bool:
        """Whether the full model's errors say which terms matter."""
        return self.covariance is not None and not self.interpolates

    @property
    def is_separated(self) -> bool:
        """Whether the likelihood has no maximum, so that the full model has a weak prior."""
        return self.whole.expansion is not None and self.whole.expansion.loss.has_prior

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
        return self.line.rule.p_value(self.line.statistic) if self.line.is_tested else None

    @property
    def penalty(self) -> float | None:
        """The λ of lasso or ridge."""
        return self.fitter.paths.chosen(self.estimator.penalty) if self.estimator.penalty else None

    @property
    def covariance(self) -> Covariance | None:
        """The full model's, of the kind asked for. None if there are too few rows for it."""
        if self.whole.is_wide:
            return None
        roles, asked = self.rows.reader.roles, self.options.errors
        is_mixed_model = bool(roles.shrunk) and not (roles.cluster or roles.time)
        is_classical = asked is CLASSICAL or (asked is None and is_mixed_model)
        return self.covariances.nominal if is_classical else self.covariances.robust

    @cached_property
    def nonlinearity(self) -> dict[int, float]:
        """The p-value of each spline's bending, by its term. Without a full model there is none."""
        if self.whole.is_wide:
            return {}
        return nonlinearity_p_values(self.covariances, self.options.test.is_robust)

    def predictor(self) -> Predictor:
        """What predicts new rows, and needs none of the training rows. Its errors are normal."""
        working, error = self.working, self._prediction_error
        coefficients = working.about_centre(self.coefficients)
        noise = error.noise_variance / error.typical_weight
        if expansion := self.whole.expansion:
            noise = working_noise(expansion)
        support = Support.of(working, self.rows.limits, coefficients, noise)
        centre, ceiling = working.shift[:-1], None
        if (
            self.estimator.is_blend
            and isinstance(self.loss, Deviance)
            and self.loss.family is POISSON
        ):
            ceiling = self.loss.highest_predictor(self.coefficients) + math.log(_RATE_HEADROOM)
        levels = None
        if isinstance(self.rows, LevelRows):
            levels = fit_effects(self.rows, self.coefficients, error)
        return Predictor(
            working.design, centre, coefficients, error, support, self.outcome, levels, ceiling
        )

    def calibrated(self, predictor: Predictor) -> Predictor:
        """The predictor with all that intervals need, which only they are worth the work of."""
        if isinstance(self.rows, LevelRows) and predictor.levels:
            predictor = replace(predictor, levels=self.rows.with_links(predictor.levels))
        return replace(predictor, error=self._calibrated_error())

    def _calibrated_error(self) -> PredictionError:
        """The predictor's error, with what held-out rows show of its law."""
        rows, error = self.rows, self._prediction_error
        if isinstance(self.loss, Deviance):
            return link_error(self.fitter, self.loss, self.covariances, self.coefficients)
        design, is_classical = self.working.design, self.options.errors is CLASSICAL
        inverse = Inverse.of(rows.reader.roles.response, design.scalings)
        has_curved_mean = inverse.is_complete and not inverse.is_linear
        if (is_classical and not has_curved_mean) or not error.noise_variance > 0:
            return error
        if self.is_perfect and not self.interpolates:
            return error
        if (held := self._held_out_rows(error)) is None:
            return error
        error, is_forecast = with_weight_law(error, held), bool(rows.reader.roles.time)
        if not is_classical:
            error = with_error_law(error, held, is_forecast)
        # The sample has responses less their offsets, which only a log turns into rates.
        if has_curved_mean and (inverse.is_exponential or not design.offsets):
            error = with_mean_shift(error, held, inverse, is_forecast)
        return error

    def _held_out_rows(self, error: PredictionError) -> HeldOutRows | None:
        rows = self.rows
        if isinstance(rows, LevelRows):
            return leave_one_out(rows, self.whole, self.coefficients, error)
        if self.whole.is_wide:
            by_folds = True
        elif rows.reader.roles.time:
            by_folds = not self.obstacle(self.estimator, folds_held=1)
        else:  # a model with the clusters' effects predicts new rows of the same clusters
            by_folds = self.options.folds.is_needed and not rows.cluster_effects
        by_folds = by_folds and len(rows.by_fold.counts) >= FEWEST_FOLDS
        return hold_out(self.fitter.validation, self._refit, self.coefficients, error, by_folds)

    def _refit(self, held: Held) -> Floats:
        """The estimator as it was tuned on all rows, fitted to those outside `held`."""
        return fit_average(self.fitter, self.estimator.tune(self.fitter), held)

    @cached_property
    def _prediction_error(self) -> PredictionError:
        working, whole = self.working, self.whole
        if self.outcome:  # a mean needs none of it, and `calibrated` has it all
            return PredictionError(0.0, 1.0, np.zeros((0, len(working.shift) - 1)), None, 1.0)
        knows_noise = whole.has_enough_df and not self.rows.copies
        if not whole.is_wide and (knows_noise or not self.options.folds.is_needed):
            # Shrinking adds to the residuals what it adds in bias, so its intervals widen.
            variance, df = self.loss.deviance(self.coefficients) / whole.df, whole.df
            noise_sd = math.sqrt(self.covariances.noise_variance)
            root = noise_sd * working.coordinates.lift(whole.inverse_root).T
        else:
            # Held-out error covers noise and estimation at once, with no need of the full model.
            variance, df = self._held_out_variance(), max(working.count - self.rows.copies - 1, 1)
            root = np.zeros((0, len(working.shift) - 1))
        return PredictionError(
            noise_variance=variance,
            df=df,
            covariance_root=np.ascontiguousarray(root),
            weights=self.rows.reader.roles.weights,
            typical_weight=working.total_weight / working.rows_used,
        )

    def _held_out_variance(self) -> float:
        by_fold = self.rows.by_fold
        deviances = self.fitter.validation.each_fold(
            lambda held: self._refit(held)[:, None], self.loss.fold_deviances, NONE_HELD
        )
        return float(np.sum(deviances) / by_fold.counts[by_fold.scored(NONE_HELD)].sum())

    @cached_property
    def row_results(self) -> tuple[Any, Any]:
        """Fitted values and residuals: arrays, or lazy Series for Dask."""
        return fitted_and_residuals(self.rows, self.coefficients, self.outcome)

    def finish_with_rows(self) -> None:
        """Do now all that would read the rows later, because the user could yet edit them."""
        _ = self.row_results, self.covariance, self.rows.by_fold
        if isinstance(self.rows, LevelRows):
            _ = self.rows.level_sample
