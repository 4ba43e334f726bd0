"""The tables behind a fit's methods."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.formula.equations import Equations, read_equations
from shrinkwise.regression.estimators.catalogue import Estimator, nested_deviances
from shrinkwise.regression.estimators.penalties import Penalty
from shrinkwise.regression.estimators.restriction import LinearRestriction
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.inference.covariance import Covariance, WaldTest
from shrinkwise.regression.inference.risk import LocalTheory
from shrinkwise.regression.sums.fold_grams import NONE_HELD
from shrinkwise.results.regression.families import calibration_slopes
from shrinkwise.results.regression.model import RegressionModel, by_term

RISKS = {"prediction": LocalTheory.prediction_risk, "coefficients": LocalTheory.coefficient_risk}


@dataclass(frozen=True)
class PenaltyPath:
    """Lasso or ridge along a grid of penalties. Each table is indexed by the falling penalty.

    Attributes
    ----------
    coefficients : DataFrame
        Every coefficient.
    standardised : DataFrame
        The penalised coefficients, each times its column's standard deviation.
    errors : DataFrame
        `cv_error`, as in `RegressionFit.compare`, and its standard error `cv_se`.
    penalty : float
        The penalty that was given, or else the one with the least error.
    """

    coefficients: pd.DataFrame
    standardised: pd.DataFrame
    errors: pd.DataFrame
    penalty: float


def coefficient_table(fitted: FittedRegression, model: RegressionModel) -> pd.DataFrame:
    """See `RegressionFit.table`."""
    fits, covariance, working = {"estimate": fitted.coefficients}, fitted.covariance, fitted.working
    if fitted.line and not fitted.estimator.is_blend:
        fits["sub"] = fitted.line.sub
    if covariance is not None:
        fits["full"] = fitted.whole.full
    table = by_term(model, working.in_design(np.column_stack(list(fits.values()))), list(fits))
    table = table.drop(model.design.penalised_names, errors="ignore")
    if covariance is None:
        return table
    contrasts = by_term(model, working.design_map(), pd.RangeIndex(working.size)).loc[table.index]
    se = covariance.sd(contrasts.to_numpy())
    half = covariance.half_widths(contrasts.to_numpy(), fitted.options.level, se)
    return table.assign(
        full_se=se, full_lower=table["full"] - half, full_upper=table["full"] + half
    )


def covariance_table(fitted: FittedRegression, model: RegressionModel) -> pd.DataFrame:
    """See `RegressionFit.vcov`."""
    matrix = _full_covariance(fitted).of(fitted.working.design_map())
    rows = by_term(model, matrix, pd.RangeIndex(len(matrix)))
    return by_term(model, rows.to_numpy().T, rows.index)


def wald_test(fitted: FittedRegression, model: RegressionModel, equations: Equations) -> WaldTest:
    """See `RegressionFit.test`."""
    covariance = _full_covariance(fitted)
    stated = LinearRestriction.of(
        fitted.working, *read_equations(equations, model.design, model.left_out)
    )
    test = covariance.test(stated.matrix, stated.matrix @ fitted.whole.full - stated.values)
    if np.isnan(test.statistic):
        raise ShrinkwiseError(f"{fitted.why_untestable(test.restrictions)} Test fewer.")
    return test


def _full_covariance(fitted: FittedRegression) -> Covariance:
    if fitted.covariance is None:
        raise ShrinkwiseError(
            f"Covariances and tests are the full model's, which needs more rows than columns, but "
            f"there are {fitted.working.unpenalised:,} columns and {fitted.working.count:,} rows. "
            "Use fewer terms."
        )
    return fitted.covariance


def coefficients_by_estimator(
    fitted: FittedRegression, model: RegressionModel, estimators: Sequence[Estimator]
) -> pd.DataFrame:
    """See `RegressionFit.coefficients`."""
    fits = np.column_stack([estimator.fit(fitted.fitter) for estimator in estimators])
    return by_term(model, fitted.working.in_design(fits), _index_of(estimators))


def comparison(
    fitted: FittedRegression, model: RegressionModel, estimators: Sequence[Estimator]
) -> pd.DataFrame:
    """See `RegressionFit.compare`."""
    index = _index_of(estimators)
    fits = np.column_stack([estimator.fit(fitted.fitter) for estimator in estimators])
    table = _error_table(fitted, nested_deviances(fitted.fitter, estimators), index)
    if fitted.outcome:
        table["calibration_slope"] = calibration_slopes(fitted, estimators)
    return table.assign(
        loglik=[fitted.loss.log_likelihood(fit) for fit in fits.T],
        size=np.count_nonzero(by_term(model, fitted.working.in_design(fits), index), axis=0),
    )


def _index_of(estimators: Sequence[Estimator]) -> pd.Index:
    return pd.Index([estimator.name for estimator in estimators], name="estimator")


def _error_table(fitted: FittedRegression, deviances: Floats, index: pd.Index) -> pd.DataFrame:
    """Mean deviances, with weights scaled to a mean of 1, and their spread over the folds."""
    working, by_fold = fitted.working, fitted.rows.by_fold
    counts = by_fold.counts[by_fold.scored(NONE_HELD), None]
    name, scale = fitted.outcome.error if fitted.outcome else ("mean squared error", 1.0)
    means = scale * deviances / counts * working.rows_used / working.total_weight
    overall = (counts * means).sum(axis=0) / counts.sum()
    variance = (
        (counts * (means - overall) ** 2).sum(axis=0) / counts.sum() / max(len(counts) - 1, 1)
    )
    table = pd.DataFrame({"cv_error": overall, "cv_se": np.sqrt(variance)}, index)
    table.attrs["error"] = name
    return table


def blend_weights(fitted: FittedRegression) -> pd.Series | None:
    """See `RegressionFit.blend_weights`."""
    if not fitted.estimator.is_blend:
        return None
    weights = {recipe.label: weight for recipe, weight in fitted.estimator.tune(fitted.fitter)}
    return pd.Series(weights, name="weight").rename_axis("candidate")


def penalty_path(fitted: FittedRegression, model: RegressionModel, penalty: Penalty) -> PenaltyPath:
    """See `RegressionFit.path`."""
    paths, working = fitted.fitter.paths, fitted.working
    index = pd.Index(paths.grid(penalty), name="penalty")
    coefficients = by_term(model, working.in_design(paths.on_grid(penalty).coefficients), index).T
    shrunk = slice(working.fixed, -1)
    names = [working.design.names[column - 1] for column in working.coordinates.picked[shrunk]]
    sds = np.sqrt(working.gram.diagonal()[shrunk] / working.total_weight)
    errors = _error_table(fitted, paths.deviances(penalty), index)
    return PenaltyPath(coefficients, coefficients[names] * sds, errors, paths.chosen(penalty))


def risk_table(fitted: FittedRegression, loss: str) -> pd.DataFrame:
    """See `RegressionFit.risk_curve`."""
    if fitted.line is None or not (fitted.line.rule.restrictions and fitted.line.is_tested):
        raise ShrinkwiseError(
            "The risk curve needs a sub-model that leaves some terms out and can be tested. "
            "Fit with sub= or restrict=, and more rows than columns."
        )
    theory = LocalTheory.of(fitted.whole, fitted.line)
    curve = RISKS[loss](theory)
    curve.attrs["delta"] = theory.delta
    return curve
