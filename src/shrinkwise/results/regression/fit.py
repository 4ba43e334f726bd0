"""The result of `regress`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Unpack

import pandas as pd

from shrinkwise.core.errors import ShrinkwiseError, check_choice
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.data.arguments import ColumnArgument
from shrinkwise.formula.equations import Equations
from shrinkwise.regression.estimators.catalogue import ESTIMATORS, Estimator
from shrinkwise.regression.estimators.penalties import PENALTIES
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.inference.covariance import WaldTest
from shrinkwise.results.regression.curves import Curve, spline_curves
from shrinkwise.results.regression.families import calibration_table, ratio_table
from shrinkwise.results.regression.inputs import TableOrMatrix
from shrinkwise.results.regression.model import RegressionModel
from shrinkwise.results.regression.shapes import shape_table
from shrinkwise.results.regression.summary import summarise
from shrinkwise.results.regression.tables import (
    RISKS,
    PenaltyPath,
    blend_weights,
    coefficient_table,
    coefficients_by_estimator,
    comparison,
    covariance_table,
    penalty_path,
    risk_table,
    wald_test,
)
from shrinkwise.views.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from shrinkwise.views.plots.regression.plot import RegressionPlotOptions


class RegressionFit:
    """A fitted regression. What takes further work is computed when first asked for.

    Attributes
    ----------
    coef : Series
        Coefficients by column name. Aliased columns are not among them.
    vcov : DataFrame
        The full model's covariance, of the kind that `table` uses. NaN where there is none.
    factors : list of str
        The absorbed factors and then the (1|g) terms, as `effects` names them.
    variances : Series
        That of each (1|g) term's effects, and "residual" for a row of weight 1.
    aliased : list of str
        The constant or collinear columns that were left out.
    fitted, residuals : ndarray
        One for each input row, NaN in rows left out. Lazy Series for Dask. With a family,
        probabilities or counts, and the response less those.
    family : str
        "gaussian", "binomial" or "poisson".
    event : str or None
        The value of a two-valued response whose probability is modelled.
    dispersion : float or None
        The variance that tests and shrinkage take a row to have, over its family's.
    separated : bool
        Whether maximum likelihood would be infinite, so that the fit has a weak prior.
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
        The log-likelihood at `coef`.
    deviance : float
        That at `coef`: for least squares, the residual sum of squares.
    rows_used, rows_left_out : int
    model : RegressionModel
        The part that predicts, without the training rows.
    formula, response : str
    call : str
        Python that repeats the fit, with the data in `data`.
    """

    def __init__(
        self, fitted: FittedRegression, model: RegressionModel, call: str, restriction: str | None
    ) -> None:
        self._restriction = restriction
        self._fitted, self._base, self.call = fitted, model, call
        self.formula, self.response = model.formula, model.response
        self.estimator, self.aliased = model.estimator, list(model.aliased)
        self.family, self.event, self.separated = model.family, model.event, fitted.is_separated
        self.rows_used, self.rows_left_out = model.count, fitted.rows.rows_read - model.count

    @cached_property
    @single_blas_thread()
    def model(self) -> RegressionModel:
        # Only intervals and means on the original scale need the law of the errors.
        return replace(self._base, predictor=self._fitted.calibrated(self._base.predictor))

    @property
    @single_blas_thread()
    def vcov(self) -> pd.DataFrame:
        return covariance_table(self._fitted, self._base)

    @property
    def coef(self) -> pd.Series:
        return self._base.coef

    @property
    def factors(self) -> list[str]:
        return self._base.factors

    @property
    def variances(self) -> pd.Series:
        return self._base.variances

    @property
    def fitted(self) -> pd.Series:
        return self._fitted.row_results[0]

    @property
    def residuals(self) -> pd.Series:
        return self._fitted.row_results[1]

    @property
    def loglik(self) -> float:
        return self._fitted.loss.log_likelihood(self._fitted.coefficients)

    @property
    def deviance(self) -> float:
        return self._fitted.loss.deviance(self._fitted.coefficients)

    @property
    def dispersion(self) -> float | None:
        return self._fitted.covariances.noise_variance if self._fitted.outcome else None

    @property
    def sub_terms(self) -> list[str]:
        return [self._base.design.labels[term] for term in self._fitted.sub_terms]

    @property
    def weight(self) -> float | None:
        return self._fitted.weight

    @property
    def statistic(self) -> float | None:
        line = self._fitted.line
        return line.statistic if line and line.is_tested else None

    @property
    def p_value(self) -> float | None:
        return self._fitted.p_value

    @property
    def blend_weights(self) -> pd.Series | None:
        return blend_weights(self._fitted)

    @property
    def penalty(self) -> float | None:
        return self._fitted.penalty

    def predict(
        self,
        new: TableOrMatrix,
        *,
        interval: bool = False,
        level: float | None = None,
        scale: str = "response",
        exposure: ColumnArgument | float | None = None,
        date_order: str | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Predict the response of new rows: its mean, probability or expected count.

        Parameters
        ----------
        new : table or matrix
        interval : bool, default False
            Whether to add an interval for each new observation or, if binomial, its probability.
        level : float, optional
            By default the fit's.
        scale : {"response", "original", "link"}
            "original" undoes a transform such as log(wage), and predicts the mean wage. "link"
            gives the log odds or the log rate.
        exposure : str, array or number, optional
            That of the new rows. By default, the column that the model was fitted with.
        date_order : {"dmy", "mdy", "ymd"}, optional
            By default, as in training.

        Returns
        -------
        ndarray or DataFrame
            See `RegressionModel.predict`.
        """
        level = self._fitted.options.level if level is None else level
        model = self.model if interval or scale == "original" else self._base
        return model.predict(
            new,
            interval=interval,
            level=level,
            scale=scale,
            exposure=exposure,
            date_order=date_order,
        )

    def predict_table(
        self, new: TableOrMatrix, *, level: float | None = None, date_order: str | None = None
    ) -> pd.DataFrame:
        """The new rows with their predictions, intervals and a status.

        Parameters
        ----------
        new, level, date_order
            As in `predict`.

        Returns
        -------
        DataFrame
            See `RegressionModel.predict_table`.
        """
        level = self._fitted.options.level if level is None else level
        return self.model.predict_table(new, level=level, date_order=date_order)

    def effects(self, factor: str | None = None, *, level: float | None = None) -> pd.DataFrame:
        """The effect of each level of a (1|g) term or an absorbed factor.

        They go with `coef`. Those of the first absorbed factor include the intercept.

        Parameters
        ----------
        factor : str, optional
            Such as "firm" or "class:school". It may be left out if there is only one.
        level : float, optional
            By default the fit's.

        Returns
        -------
        DataFrame
            Indexed by level: `estimate`, `se`, `lower`, `upper` and `rows`.

        Raises
        ------
        ShrinkwiseError
            If the model has no such factor.
        """
        level = self._fitted.options.level if level is None else level
        return self._base.effects(factor, level=level)

    @single_blas_thread()
    def test(self, equations: Equations) -> WaldTest:
        """Test linear equations in the full model's coefficients, with the covariance `vcov`.

        Parameters
        ----------
        equations : str, list of str or (R, r)
            Such as "a = b" or "a + b = 1, c = 0". A factor's name stands for all its coefficients.

        Returns
        -------
        WaldTest
            `statistic`, `f`, `restrictions`, `df` and `p_value`.

        Raises
        ------
        ShrinkwiseError
            If the equations cannot be read, or the covariance cannot test them.
        """
        return wald_test(self._fitted, self._base, equations)

    @single_blas_thread()
    def table(self) -> pd.DataFrame:
        """The coefficients, beside the full model's and its intervals.

        Intervals around a shrunk or selected coefficient would be too narrow, so none is given.
        The pieces of penalised splines are left out: `curves` shows them, and `coef` has them.

        Returns
        -------
        DataFrame
            Indexed by term: `estimate`; `sub` if there is a sub-model; and `full`, `full_se`,
            `full_lower` and `full_upper` if the full model can be fitted.
        """
        return coefficient_table(self._fitted, self._base)

    @single_blas_thread()
    def ratios(self) -> pd.DataFrame:
        """The odds ratios of a binomial fit, or the rate ratios of a Poisson one.

        Returns
        -------
        DataFrame
            The exponential of `table()`, without `full_se`, the intercept and the splines.
        """
        return ratio_table(self._fitted, self.table())

    @single_blas_thread()
    def calibration(self, bands: int = 10) -> pd.DataFrame:
        """What happened against what this estimator predicted for rows that it did not see.

        Parameters
        ----------
        bands : int, default 10
            How many groups to make of the rows, by their predictions. Ties may leave fewer.

        Returns
        -------
        DataFrame
            Each band's mean `predicted` and `observed`, the `lower` and `upper` limits of the
            latter, and its `rows`. `attrs["slope"]` is the calibration slope. A table of more than
            20,011 rows is sampled.
        """
        return calibration_table(self._fitted, bands)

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
        chosen = self._estimators(estimators, folds_held=0)
        return coefficients_by_estimator(self._fitted, self._base, chosen)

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
            With a family, `cv_error` is the log loss of a yes or no, or else the mean deviance,
            as `attrs["error"]` says; and `calibration_slope` is below 1 if held-out predictions
            are too extreme.
        """
        return comparison(self._fitted, self._base, self._estimators(estimators, folds_held=1))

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
            By term. Empty if the formula has no spline. Of the pairs that s(.)^2 tries, it has
            those that the data establish.
        """
        return spline_curves(self._fitted, points)

    @single_blas_thread()
    def shapes(self) -> pd.DataFrame:
        """What the data establish of each number in s(.).

        Returns
        -------
        DataFrame
            Indexed by column: `shape`, which is "curved", "straight", "only in pairs" or "absent";
            `bend_edf`, the effective degrees of freedom that it uses beyond a straight line; and
            `p_nonlinear`. Empty if the formula has no s(.).
        """
        return shape_table(self._fitted)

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
        check_choice("estimator", estimator, PENALTIES)
        return penalty_path(self._fitted, self._base, PENALTIES[estimator])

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
        check_choice("loss", loss, RISKS)
        return risk_table(self._fitted, loss)

    @single_blas_thread()
    def summary(self) -> Summary:
        """Describe the fit in words and small tables.

        Returns
        -------
        Summary
            Text, with its parts as attributes.
        """
        return summarise(self._fitted, self._base, self._restriction)

    def plot(
        self,
        kind: str | None = None,
        ax: Axes | None = None,
        **options: Unpack[RegressionPlotOptions],
    ) -> Axes:
        """Draw the fit.

        Parameters
        ----------
        kind : str, optional
            See `shrinkwise.views.plots.regression.plot.plot`.
        ax : matplotlib Axes, optional
        **options
            For that kind of plot.

        Returns
        -------
        matplotlib Axes
        """
        from shrinkwise.views.plots.regression.plot import plot

        return plot(self, kind, ax, **options)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page about the fit.

        Parameters
        ----------
        path : str or path
        """
        from shrinkwise.views.report.page import write_report
        from shrinkwise.views.report.regression import RegressionPage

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

    def _estimators(self, wanted: Sequence[str] | None, folds_held: int) -> list[Estimator]:
        fitted = self._fitted
        if wanted is None:
            return [each for each in ESTIMATORS.values() if not fitted.obstacle(each, folds_held)]
        names = [wanted] if isinstance(wanted, str) else list(wanted)
        for name in names or [""]:
            check_choice("estimators", name, ESTIMATORS)
            if obstacle := fitted.obstacle(ESTIMATORS[name], folds_held):
                raise ShrinkwiseError(obstacle)
        return [ESTIMATORS[name] for name in names]
