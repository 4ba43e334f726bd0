"""A fitted regression without its training rows: what predicts, and what is saved."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.core.errors import ShrinkwiseError, check_fraction
from shrinkwise.data.table import free_name
from shrinkwise.formula.columns import Columns, open_columns
from shrinkwise.formula.design import Design
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.inference.prediction import row_frame
from shrinkwise.regression.sums.working import uncentre
from shrinkwise.results.regression.inputs import TableOrMatrix, as_matrix
from shrinkwise.results.saved.file import Schema, write_model
from shrinkwise.results.saved.regression import (
    RegressionRecord,
    read_regression,
    regression_from_format_1,
    write_regression,
)
from shrinkwise.views.summary import Summary

_STATUSES = ("ok", "extrapolated", "missing value")
_OK, _EXTRAPOLATED, _MISSING = range(len(_STATUSES))


class RegressionModel(RegressionRecord):
    """A fitted regression that can predict. `fit.model` and `shrinkwise.load` give one.

    Attributes
    ----------
    coef : Series
        The coefficients by name.
    columns : list of str
        The input columns that a prediction needs.
    text_columns : list of str
        Those of them that are factors.
    response : str
        What is predicted. A response such as log(wage) is predicted on that scale.
    formula, estimator : str
    """

    @classmethod
    def of(
        cls, fitted: FittedRegression, formula: str, matrix_columns: tuple[str, ...]
    ) -> RegressionModel:
        """The part of a fit that outlives its training rows."""
        working = fitted.working
        return cls(
            formula=formula,
            estimator=fitted.estimator.name,
            response=fitted.rows.reader.roles.response.label,
            count=working.count,
            matrix_columns=matrix_columns,
            aliased=tuple(working.design.names[at] for at in np.flatnonzero(working.aliased)),
            predictor=fitted.predictor(),
        )

    @property
    def design(self) -> Design:
        return self.predictor.design

    @property
    def columns(self) -> list[str]:
        return list(self.design.variables)

    @property
    def text_columns(self) -> list[str]:
        return list(self.design.text_variables)

    @property
    def coef(self) -> pd.Series:
        values = uncentre(self.predictor.coefficients, self.predictor.centre)
        return by_term(self, values[:, None], ["estimate"])["estimate"]

    def predict(self, new: TableOrMatrix, *, interval: bool = False, level: float = 0.95) -> Any:
        """Predict the response of new rows.

        Parameters
        ----------
        new : table or matrix
            A pandas, polars, Arrow or Dask frame, a dict of columns or, if the model was fitted
            to a matrix, a matrix with or without the response's column.
        interval : bool, default False
            Whether to add an interval for each new observation. It takes the noise as normal,
            with a variance that depends on nothing but the weights.
        level : float, default 0.95

        Returns
        -------
        ndarray or DataFrame
            The predictions, NaN for a row with a missing value; with `interval`, a frame of
            `prediction`, `lower` and `upper`. A lazy Series or frame for Dask.

        Raises
        ------
        ShrinkwiseError
            For a missing column, an infinite value or a level unseen in training.

        Warns
        -----
        ShrinkwiseWarning
            If a spline is extended beyond its training range.
        """
        check_fraction("level", level, 0.95)
        source = self._open(new, keep_others=interval and self.predictor.error.weights is not None)
        if isinstance(source, InMemory) and not interval:
            return self.predictor.predict(source.whole, None)[0]
        names = ["prediction", "lower", "upper"] if interval else ["prediction"]
        frame = source.frame(
            lambda rows: row_frame(
                rows, names, self.predictor.predict(rows, level if interval else None)
            )
        )
        return frame if interval else frame["prediction"]

    def predict_table(self, new: TableOrMatrix, *, level: float = 0.95) -> Any:
        """The new rows with their predictions.

        Parameters
        ----------
        new, level
            As in `predict`.

        Returns
        -------
        DataFrame
            The input's columns, then `y_predicted`, `y_lower` and `y_upper` for a response `y`,
            and `status`: "ok", "extrapolated" or "missing value". A name that the input has
            already gets underscores added. Lazy for Dask.
        """
        check_fraction("level", level, 0.95)

        def with_predictions(rows: Columns) -> pd.DataFrame:
            values, table = self.predictor.predict(rows, level), rows.table.to_pandas()
            codes = np.where(self.design.beyond_splines(rows), _EXTRAPOLATED, _OK)
            codes[np.isnan(values[0])] = _MISSING
            status = pd.array(_STATUSES, dtype="str").take(codes)
            names = [f"{self.response}_{part}" for part in ("predicted", "lower", "upper")]
            for name, column in zip([*names, "status"], [*values, status], strict=True):
                table[free_name(name, table.columns)] = column
            return table

        return self._open(new, keep_others=True).frame(with_predictions)

    def summary(self) -> Summary:
        """Describe the model.

        Returns
        -------
        Summary
            Text, with its parts as attributes.
        """
        shown = self.coef.drop(self.design.spline_names, errors="ignore").to_frame()
        return Summary(
            f"Regression model: {self.formula}",
            f"Predicts {self.response} with the {self.estimator} estimator, fitted to "
            f"{self.count:,} rows.",
            {"Method": self.estimator, "Needs": ", ".join(self.columns) or "no columns"},
            {"Coefficients": shown} if len(shown) else {},
            [],
            {"estimator": self.estimator, "rows_used": self.count, "coef": self.coef.to_dict()},
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `shrinkwise.load`.

        Parameters
        ----------
        path : str or path
        """
        write_model(path, REGRESSION_SCHEMA, self)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _open(self, new: TableOrMatrix, keep_others: bool) -> Source[Columns]:
        if (matrix := as_matrix(new)) is not None:
            names = self.matrix_columns
            if not names or matrix.ndim != 2 or len(names) - matrix.shape[1] not in (0, 1):
                wanted = f"a matrix of {len(names) - 1} columns" if names else "a table with names"
                raise ShrinkwiseError(f"The new rows have shape {matrix.shape}. Pass {wanted}.")
            new = dict(zip(names[len(names) - matrix.shape[1] :], matrix.T, strict=True))
        return open_columns(new, self.design.variables, keep_others)


def by_term(
    model: RegressionModel, values: Floats, columns: Sequence[str] | pd.Index
) -> pd.DataFrame:
    """Label a row for the intercept and each design column, dropping those not in the model."""
    names, aliased = ["Intercept", *model.design.names], set(model.aliased)
    first = 0 if model.design.has_intercept else 1
    kept = [at for at in range(first, len(names)) if names[at] not in aliased]
    return pd.DataFrame(values[kept], pd.Index([names[at] for at in kept], name="term"), columns)


REGRESSION_SCHEMA: Schema[RegressionModel] = Schema(
    kind="regression",
    write=write_regression,
    read=lambda saved: RegressionModel(**vars(read_regression(saved))),
    migrations=[regression_from_format_1],
)
