"""The tables behind a fit's methods."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.regression.curves import Curve, curve_of, nonlinearity_p_value
from shrinkwise.regression.inference import classical_covariance, full_coefficients, quantile
from shrinkwise.regression.model import by_name, uncentre
from shrinkwise.regression.solution import Solution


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
        `cv_error`, the mean squared error on held-out rows, and its standard error `cv_se`.
    penalty : float
        The penalty that was given, or else the one with the least error.
    """

    coefficients: pd.DataFrame
    standardised: pd.DataFrame
    errors: pd.DataFrame
    penalty: float


def coefficient_table(solution: Solution) -> pd.DataFrame:
    """See `RegressionFit.table`."""
    fits, covariance, model = (
        {"estimate": solution.coefficients},
        solution.covariance,
        solution.model,
    )
    if solution.line and solution.options.estimator != "blend":
        fits["sub"] = solution.line.sub
    if covariance is not None:
        fits["full"] = full_coefficients(solution.sample.whole)
    table = solution.named(np.column_stack(list(fits.values())), list(fits))
    if covariance is None:
        return table
    lift = solution.problem.coordinates.lift(np.eye(solution.problem.size))
    sd = covariance.sd(uncentre(lift, model.centre))
    se = by_name(sd[:, None], model.design, model.aliased, ["se"])["se"]
    half = quantile(covariance.df, solution.options.level) * se
    return table.assign(
        full_se=se, full_lower=table["full"] - half, full_upper=table["full"] + half
    )


def comparison(solution: Solution, estimators: list[str]) -> pd.DataFrame:
    """See `RegressionFit.compare`."""
    index = pd.Index(estimators, name="estimator")
    fits = np.column_stack([solution.estimators.fit(name) for name in estimators])
    table = _error_table(solution, solution.estimators.fold_errors(estimators), index)
    return table.assign(
        loglik=[solution.loglik(fit) for fit in fits.T],
        size=np.count_nonzero(solution.named(fits, index), axis=0),
    )


def _error_table(solution: Solution, fold_errors: Floats, index: pd.Index) -> pd.DataFrame:
    """Mean squared errors, with weights scaled to a mean of 1, and their spread over the folds."""
    problem, counts = solution.problem, solution.sample.folds[1][:, None]
    means = fold_errors / counts * problem.count / problem.design_gram[0, 0]
    overall = (counts * means).sum(axis=0) / problem.count
    variance = (counts * (means - overall) ** 2).sum(axis=0) / problem.count / (len(counts) - 1)
    return pd.DataFrame({"cv_error": overall, "cv_se": np.sqrt(variance)}, index)


def penalty_path(solution: Solution, estimator: str) -> PenaltyPath:
    """See `RegressionFit.path`."""
    estimators, problem = solution.estimators, solution.problem
    index = pd.Index(estimators.grid(estimator), name="penalty")
    coefficients = solution.named(estimators.path(estimator, on_grid=True).coefficients, index).T
    shrunk = slice(problem.fixed, -1)
    names = [problem.design.names[column - 1] for column in problem.coordinates.picked[shrunk]]
    sds = np.sqrt(problem.gram.diagonal()[shrunk] / problem.design_gram[0, 0])
    errors = _error_table(solution, estimators.path_errors(estimator), index)
    return PenaltyPath(coefficients, coefficients[names] * sds, errors, solution.penalty(estimator))


def curves(solution: Solution, points: int) -> dict[str, Curve]:
    """See `RegressionFit.curves`."""
    if not isinstance(points, int) or not 2 <= points <= 100_000:
        raise ShrinkwiseError(f"points={points!r} must be a whole number from 2 to 100,000.")
    sample, options, design = solution.sample, solution.options, solution.problem.design
    whole, robust, found = sample.whole, options.test == "robust", {}
    for term in range(len(design.terms)):
        if spline := design.spline_of(term):
            p_value = np.nan
            if not whole.is_wide:
                covariance = sample.robust if robust else classical_covariance(whole)
                p_value = nonlinearity_p_value(whole, term, spline, covariance, robust)
            band, fit = solution.covariance, solution.coefficients
            found[spline.label] = curve_of(
                whole, term, spline, fit, band, options.level, p_value, points
            )
    return found


def split_gram(solution: Solution) -> tuple[Floats, Floats, Floats]:
    """The design for the theory: correlations after removing intercept and splines, doubtful last.

    Also returns the columns' scales, and the full model's doubtful coefficients on that scale.
    """
    problem, line, whole = solution.problem, solution.line, solution.sample.whole
    if line is None or not line.rule.doubtful:
        raise ShrinkwiseError(
            "The risk curve needs a sub-model that leaves some terms out, and this fit has none. "
            "Fit with sub=, and more rows than columns."
        )
    terms = problem.coordinates.terms[:-1]
    linear = np.flatnonzero([term >= 0 and not problem.design.spline_of(term) for term in terms])
    doubtful = ~line.selection.terms[terms[linear]]
    order = linear[np.argsort(doubtful, kind="stable")]
    root = whole.rows[linear[0] :, order]
    scales = np.linalg.norm(root, axis=0)
    root = root / scales
    gram = root.T @ root + 1e-13 * np.eye(len(order))
    return gram, scales, (line.full[order] * scales)[-line.rule.doubtful :]


def risk_curve(solution: Solution, loss: str) -> pd.DataFrame:
    """See `RegressionFit.risk_curve`."""
    from shrinkwise import theory

    gram, scales, direction = split_gram(solution)
    line, doubtful, whole = solution.line, len(direction), solution.sample.whole
    delta = max((line.statistic if line else 0.0) - doubtful, 0.0)
    deltas = np.linspace(0, max(4 * doubtful + 20, min(1.2 * delta, 40 * doubtful)), 81)
    direction = direction if direction.any() else np.ones(doubtful)
    matrix = "prediction" if loss == "prediction" else np.diag(scales[:-doubtful] ** -2.0)
    curve = theory.risk_curve(gram, direction, deltas, loss=matrix, alpha=solution.options.alpha)
    if loss == "prediction":  # the intercept and the splines cost every estimator the same
        shared = whole.column_edf.sum() - len(gram)
        curve = (curve * len(gram) + shared) / (len(gram) + shared)
    curve.attrs["delta"] = delta
    return curve
