"""The result of `regress`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.core.errors import ShrinkwiseError, check_choice
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.regression import reports
from shrinkwise.regression.curves import Curve
from shrinkwise.regression.model import RegressionModel
from shrinkwise.regression.options import ESTIMATORS, PENALISED
from shrinkwise.regression.reports import PenaltyPath
from shrinkwise.regression.solution import Solution
from shrinkwise.regression.stein import STEIN_FAMILY
from shrinkwise.regression.summarise import summarise
from shrinkwise.views.summary import Summary


class RegressionFit:
    """A fitted regression. What takes further work is computed when first asked for.

    Attributes
    ----------
    coef : Series
        Coefficients by column name. Aliased columns are not among them.
    aliased : list of str
        The constant or collinear columns that were left out.
    fitted, residuals : ndarray
        One for each input row, NaN in rows left out. Lazy Series for Dask.
    estimator : str
        The estimator used, never "auto".
    weight : float or None
        w in sub + w (full − sub), for the six estimators that have one.
    sub_terms : list of str
        The sub-model's terms, splines included. For the blend, those found by AIC or `select`;
        for lasso and ridge, those with a coefficient left.
    statistic, p_value : float or None
        ψ, which tests the sub-model; and its p-value, only if the sub-model was given.
    blend_weights : Series or None
        The weight of each candidate in the blend.
    penalty : float or None
        The λ of lasso or ridge.
    loglik : float
        The normal log-likelihood at `coef`.
    rows_used, rows_left_out : int
    model : RegressionModel
        The part that predicts, without the training rows.
    formula, response : str
    call : str
        Python that repeats the fit, with the data in `data`.
    """

    def __init__(self, solution: Solution, call: str) -> None:
        self._solution, self.call = solution, call
        sample = solution.sample
        self.model: RegressionModel = solution.model
        self.formula, self.response = self.model.formula, self.model.response
        self.estimator, self.aliased = self.model.estimator, list(self.model.aliased)
        self.rows_used, self.rows_left_out = self.model.count, sample.rows - self.model.count

    @property
    def coef(self) -> pd.Series:
        return self.model.coef

    @property
    def fitted(self) -> Any:
        return self._solution.row_results[0]

    @property
    def residuals(self) -> Any:
        return self._solution.row_results[1]

    @property
    def loglik(self) -> float:
        return self._solution.loglik(self._solution.coefficients)

    @property
    def sub_terms(self) -> list[str]:
        labels = self.model.design.labels
        return [labels[term] for term in np.flatnonzero(self._solution.sub_terms)]

    @property
    def weight(self) -> float | None:
        if self.estimator not in STEIN_FAMILY:
            return None
        line = self._solution.line
        return line.rule.weight(self.estimator, line.statistic) if line else 1.0

    @property
    def statistic(self) -> float | None:
        line = self._solution.line
        return line.statistic if line else None

    @property
    def p_value(self) -> float | None:
        line = self._solution.line
        if line is None or self._solution.options.select != "given" or not line.rule.doubtful:
            return None
        return line.rule.p_value(line.statistic)

    @property
    def blend_weights(self) -> pd.Series | None:
        if self.estimator != "blend":
            return None
        weights = {str(recipe): w for recipe, w in self._solution.estimators.blend().items()}
        return pd.Series(weights, name="weight").rename_axis("candidate")

    @property
    def penalty(self) -> float | None:
        return self._solution.penalty(self.estimator) if self.estimator in PENALISED else None

    def predict(self, new: Any, *, interval: bool = False, level: float | None = None) -> Any:
        """Predict the response of new rows.

        Parameters
        ----------
        new : table or matrix
        interval : bool, default False
            Whether to add an interval for each new observation.
        level : float, optional
            By default the fit's.

        Returns
        -------
        ndarray or DataFrame
            See `RegressionModel.predict`.
        """
        level = self._solution.options.level if level is None else level
        return self.model.predict(new, interval=interval, level=level)

    @single_blas_thread()
    def table(self) -> pd.DataFrame:
        """The coefficients, beside the full model's and its intervals.

        Intervals around a shrunk or selected coefficient would be too narrow, so none is given.

        Returns
        -------
        DataFrame
            Indexed by term: `estimate`; `sub` if there is a sub-model; and `full`, `full_se`,
            `full_lower` and `full_upper` if the full model can be fitted.
        """
        return reports.coefficient_table(self._solution)

    @single_blas_thread()
    def coefficients(self, estimators: Sequence[str] | None = None) -> pd.DataFrame:
        """Several estimators' coefficients, without reading the rows again.

        Parameters
        ----------
        estimators : list of str, optional
            By default all that can be fitted.

        Returns
        -------
        DataFrame
            Indexed by term, with a column for each estimator.
        """
        names = self._estimators(estimators, folds_held=0)
        fits = [self._solution.estimators.fit(name) for name in names]
        return self._solution.named(np.column_stack(fits), pd.Index(names, name="estimator"))

    @single_blas_thread()
    def compare(self, estimators: Sequence[str] | None = None) -> pd.DataFrame:
        """Cross-validate the estimators, redoing selection, λ and blend weights in each fold.

        A sub-model or a penalty that was given stays as given.

        Parameters
        ----------
        estimators : list of str, optional
            By default all that can be fitted.

        Returns
        -------
        DataFrame
            Indexed by estimator: `cv_error`, the mean squared error on held-out rows; `cv_se`,
            its standard error; `loglik` on all rows; and `size`, the coefficients that are not 0.
        """
        return reports.comparison(self._solution, self._estimators(estimators, folds_held=1))

    @single_blas_thread()
    def curves(self, points: int = 200) -> dict[str, Curve]:
        """Each spline's curve, with its band, degrees of freedom and test of nonlinearity.

        Parameters
        ----------
        points : int, default 200
            How many values to take across the training range.

        Returns
        -------
        dict of str to Curve
            By term. Empty if the formula has no spline.
        """
        return reports.curves(self._solution, points)

    @single_blas_thread()
    def path(self, estimator: str = "lasso") -> PenaltyPath:
        """Coefficients and cross-validated error along a grid of penalties.

        Parameters
        ----------
        estimator : {"lasso", "ridge"}

        Returns
        -------
        PenaltyPath
        """
        check_choice("estimator", estimator, PENALISED)
        return reports.penalty_path(self._solution, estimator)

    @single_blas_thread()
    def risk_curve(self, loss: str = "prediction") -> pd.DataFrame:
        """The six estimators' asymptotic risk for this design, over the full model's.

        It takes the sub-model as fixed in advance, and moves the doubtful coefficients along
        their estimate.

        Parameters
        ----------
        loss : {"prediction", "coefficients"}
            Squared error of the predictions, or of the sub-model's linear coefficients.

        Returns
        -------
        DataFrame
            Indexed by the noncentrality Δ, with a column for each estimator.
            `attrs["delta"]` is this data's estimate of Δ.

        Raises
        ------
        ShrinkwiseError
            If there is no sub-model, or it leaves nothing out.
        """
        check_choice("loss", loss, ("prediction", "coefficients"))
        return reports.risk_curve(self._solution, loss)

    @single_blas_thread()
    def summary(self) -> Summary:
        """Describe the fit in words and small tables.

        Returns
        -------
        Summary
            Text, with its parts as attributes.
        """
        return summarise(self, self._solution)

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
        """Draw the fit.

        Parameters
        ----------
        kind : str, optional
            See `shrinkwise.views.regression_plots.plot`.
        ax : matplotlib Axes, optional
        **options
            For that kind of plot.

        Returns
        -------
        matplotlib Axes
        """
        from shrinkwise.views.regression_plots import plot

        return plot(self, kind, ax, **options)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page about the fit.

        Parameters
        ----------
        path : str or path
        """
        from shrinkwise.views.regression_page import RegressionPage
        from shrinkwise.views.report import write_report

        write_report(RegressionPage(self), path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `shrinkwise.load`. No training row is written.

        Parameters
        ----------
        path : str or path
        """
        self.model.save(path)

    def __repr__(self) -> str:
        return f"<RegressionFit {self.formula!r}: {self.estimator}, {self.rows_used:,} rows>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _estimators(self, wanted: Sequence[str] | None, folds_held: int) -> list[str]:
        solution = self._solution
        if wanted is None:
            return [name for name in ESTIMATORS if not solution.obstacle(name, folds_held)]
        names = [wanted] if isinstance(wanted, str) else list(wanted)
        for name in names or [""]:
            check_choice("estimators", name, ESTIMATORS)
            if obstacle := solution.obstacle(name, folds_held):
                raise ShrinkwiseError(obstacle)
        return names
