"""A fitted regression without its training rows: what predicts, and what is saved."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Source, spans
from shrinkwise.core.errors import ShrinkwiseError, check_fraction
from shrinkwise.core.schema import Field
from shrinkwise.core.threads import in_threads, single_blas_thread
from shrinkwise.data.table import free_name
from shrinkwise.formula.columns import Columns, open_columns
from shrinkwise.formula.design import Design
from shrinkwise.formula.saved import design_from_format_1, read_design, write_design
from shrinkwise.regression.inference import quantile
from shrinkwise.regression.packing import chunk_rows, pack
from shrinkwise.regression.rows import read_weights
from shrinkwise.results.saved.file import Schema, write_model
from shrinkwise.views.summary import Summary


@dataclass(frozen=True)
class Uncertainty:
    """What a prediction interval needs."""

    noise_variance: float  # of a row of weight 1
    df: float
    root: Floats  # root.T @ root is the covariance of the coefficients
    weights: str | None
    typical_weight: float


@dataclass(frozen=True, repr=False)
class RegressionModel:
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

    formula: str
    estimator: str
    response: str
    design: Design
    centre: Floats  # the point from which the ones (0) and each design column are measured
    coefficients: Floats  # the prediction at `centre`, then the slopes
    aliased: tuple[str, ...]
    count: int  # of training rows
    matrix_columns: tuple[str, ...]  # the names given to a matrix's columns, if the data was one
    uncertainty: Uncertainty

    @property
    def columns(self) -> list[str]:
        return list(self.design.variables)

    @property
    def text_columns(self) -> list[str]:
        return list(self.design.text_variables)

    @property
    def coef(self) -> pd.Series:
        values = uncentre(self.coefficients, self.centre)
        return by_name(values[:, None], self.design, self.aliased, ["estimate"])["estimate"]

    def predict(self, new: Any, *, interval: bool = False, level: float = 0.95) -> Any:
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
        source = self._open(new, keep_others=interval and self.uncertainty.weights is not None)
        if isinstance(source, InMemory) and not interval:
            return self._predict(source.whole, None)[0]
        names = ["prediction", "lower", "upper"] if interval else ["prediction"]
        frame = source.frame(
            lambda rows: row_frame(rows, names, self._predict(rows, level if interval else None))
        )
        return frame if interval else frame["prediction"]

    def predict_table(self, new: Any, *, level: float = 0.95) -> Any:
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
            values, table = self._predict(rows, level), rows.table.to_pandas()
            codes = np.where(np.isnan(values[0]), 2, self.design.beyond_splines(rows))
            status = pd.array(["ok", "extrapolated", "missing value"], dtype="str").take(codes)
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

    def to_dict(self) -> dict[str, Any]:
        """The model as text, numbers and arrays."""
        saved = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        return saved | {"design": write_design(self.design), "uncertainty": vars(self.uncertainty)}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> RegressionModel:
        """The inverse of `to_dict`. It runs no code from `saved`."""
        design, spread = read_design(Field(saved["design"])), saved["uncertainty"]
        width = len(design.names) + 1
        values = {name: convert(saved[name]) for name, convert in _PLAIN_FIELDS.items()}
        if not values["centre"].shape == values["coefficients"].shape == (width,):
            raise ValueError("its coefficients do not match its terms")
        uncertainty = Uncertainty(
            float(spread["noise_variance"]),
            float(spread["df"]),
            _floats(spread["root"]).reshape(-1, width),
            None if spread["weights"] is None else str(spread["weights"]),
            float(spread["typical_weight"]),
        )
        return cls(design=design, uncertainty=uncertainty, **values)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _open(self, new: Any, keep_others: bool) -> Source[Columns]:
        if (matrix := as_matrix(new)) is not None:
            new, names = matrix, self.matrix_columns
            if not names or new.ndim != 2 or len(names) - new.shape[1] not in (0, 1):
                wanted = f"a matrix of {len(names) - 1} columns" if names else "a table with names"
                raise ShrinkwiseError(f"The new rows have shape {new.shape}. Pass {wanted}.")
            new = dict(zip(names[len(names) - new.shape[1] :], new.T, strict=True))
        return open_columns(new, self.design.variables, keep_others)

    def _predict(self, rows: Columns, level: float | None) -> Floats:
        """Predictions and, given a level, the ends of their intervals."""
        design, spread = self.design, self.uncertainty
        reach = quantile(spread.df, level) if level else 0.0
        weights = spread.weights if spread.weights in rows.whole.columns else None

        def of_chunk(chunk: Columns) -> list[Floats]:
            values, finite = pack(design.pieces(chunk), self.centre, np.arange(len(chunk)))
            if not finite:
                chunk.refuse_infinite(design.number_variables)
                values[0, np.isnan(values).any(axis=0)] = np.nan
            predictions = self.coefficients @ values
            if level is None:
                return [predictions]
            weight = read_weights(chunk, weights) if weights else np.full(len(chunk), np.nan)
            noise = spread.noise_variance / np.where(weight > 0, weight, spread.typical_weight)
            half = reach * np.sqrt(noise + ((spread.root @ values) ** 2).sum(axis=0))
            return [predictions, predictions - half, predictions + half]

        size, count = chunk_rows(len(self.centre), rows), 1 if level is None else 3
        result = per_row(rows, of_chunk, count, size, design.number_variables)
        design.beyond_splines(rows, warning=True)
        return result


def _floats(values: Any) -> Floats:
    return np.array(values, dtype=np.float64)


_PLAIN_FIELDS: dict[str, Callable[[Any], Any]] = {
    "formula": str,
    "estimator": str,
    "response": str,
    "centre": _floats,
    "coefficients": _floats,
    "aliased": tuple,
    "count": int,
    "matrix_columns": tuple,
}


def as_matrix(data: Any) -> np.ndarray | None:
    """The data as an array, NaN where masked, if it is rows with no column names."""
    if not isinstance(data, np.ndarray | list | tuple):
        return None
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(np.float64), np.nan)
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ShrinkwiseError("The rows of the matrix differ in length.") from error


def uncentre(coefficients: Floats, centre: Floats) -> Floats:
    """Turn the prediction at `centre` into the intercept, for a vector or for columns."""
    return np.concatenate([[coefficients[0] - centre @ coefficients], coefficients[1:]])


def by_name(values: Floats, design: Design, aliased: tuple[str, ...], columns: Any) -> pd.DataFrame:
    """Label a row for the intercept and each design column, dropping those not in the model."""
    names, absent = ["Intercept", *design.names], set(aliased)
    kept = [at for at in range(1 - design.has_intercept, len(names)) if names[at] not in absent]
    return pd.DataFrame(values[kept], pd.Index([names[at] for at in kept], name="term"), columns)


def per_row(
    rows: Columns,
    function: Callable[[Columns], list[Floats]],
    count: int,
    size: int,
    numbers: list[str],
) -> Floats:
    """(count, rows): the results of `function` on chunks of `size` rows, on threads."""
    result = np.empty((count, len(rows)))

    def fill(span: tuple[int, int]) -> None:
        for chunk in rows.rows(*span).chunks(size, numbers):
            result[:, chunk.start - rows.start : chunk.stop - rows.start] = function(chunk)

    with single_blas_thread():
        list(in_threads(fill, spans(len(rows))))
    return result


def row_frame(rows: Columns, names: list[str], values: Floats) -> pd.DataFrame:
    """Per-row results, on the input's index if it has one."""
    frame = rows.table.frame
    return pd.DataFrame(values.T, frame.index if isinstance(frame, pd.DataFrame) else None, names)


REGRESSION_SCHEMA = Schema(
    "regression",
    RegressionModel.to_dict,
    lambda saved: RegressionModel.from_dict(saved.value),
    [lambda saved: saved.value | {"design": design_from_format_1(saved["design"])}],
)
