"""A fitted regression without its training rows: what predicts, and what is saved."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.core.errors import ShrinkwiseError, check_choice, check_fraction
from shrinkwise.data.arguments import ColumnArgument
from shrinkwise.data.dates import DATE_ORDERS
from shrinkwise.data.table import free_name
from shrinkwise.formula.columns import Columns, open_columns
from shrinkwise.formula.dates import with_days
from shrinkwise.formula.design import Design
from shrinkwise.formula.expressions import Expression
from shrinkwise.formula.grouping import split_grouping
from shrinkwise.formula.inverse import Inverse
from shrinkwise.formula.parse import response_of
from shrinkwise.mixed.links import GAUSSIAN
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.inference.prediction import Predictions, row_frame
from shrinkwise.regression.sums.working import uncentre
from shrinkwise.results.regression.effects import effect_table, variance_series
from shrinkwise.results.regression.inputs import (
    TableOrMatrix,
    as_matrix,
    matrix_table,
    open_with_exposure,
)
from shrinkwise.results.regression.levels import without_coefficients
from shrinkwise.results.regression.predictions import statuses, warn_of_novelty
from shrinkwise.results.saved.file import Schema, write_model
from shrinkwise.results.saved.regression import (
    RegressionRecord,
    read_regression,
    regression_from_format_1,
    write_regression,
)
from shrinkwise.views.summary import Summary

_RESPONSE, _ORIGINAL, _LINK = "response", "original", "link"


class RegressionModel(RegressionRecord):
    """A fitted regression that can predict. `fit.model` and `shrinkwise.load` give one.

    Attributes
    ----------
    coef : Series
        The coefficients by name.
    factors : list of str
        The absorbed factors and then the (1|g) terms, as `effects` names them.
    variances : Series
        That of each (1|g) term's effects, and "residual" for a row of weight 1.
    columns : list of str
        The input columns that a prediction needs.
    text_columns : list of str
        Those of them that are factors.
    response : str
        What is predicted. A response such as log(wage) is by default predicted on that scale.
    event : str or None
        The value of a two-valued response whose probability is predicted.
    formula, estimator, family : str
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
            count=working.rows_used,
            matrix_columns=matrix_columns,
            aliased=working.aliased_names,
            predictor=fitted.predictor(),
        )

    @property
    def design(self) -> Design:
        return self.predictor.design

    @property
    def columns(self) -> list[str]:
        outcome = self.predictor.outcome
        exposure = [outcome.exposure] if outcome and outcome.exposure else []
        return list(dict.fromkeys([*self._variables, *exposure]))

    @property
    def family(self) -> str:
        return self.predictor.outcome.family.name if self.predictor.outcome else GAUSSIAN

    @property
    def event(self) -> str | None:
        outcome = self.predictor.outcome
        return outcome.levels[1] if outcome and outcome.levels else None

    @property
    def text_columns(self) -> list[str]:
        numbers = set(self.design.number_variables)
        return [name for name in self._variables if name not in numbers]

    @property
    def _variables(self) -> list[str]:
        labels = self.predictor.levels.columns if self.predictor.levels else []
        return list(dict.fromkeys([*self.design.variables, *labels]))

    @property
    def left_out(self) -> list[str]:
        """The columns that have no coefficient."""
        levels = self.predictor.levels
        return without_coefficients(self.aliased, levels is not None and levels.absorbs)

    @cached_property
    def _coefficient_rows(self) -> tuple[list[int], pd.Index]:
        """The places among the intercept and the design's columns of those that have one; names."""
        names, aliased = ["Intercept", *self.design.names], set(self.left_out)
        first = 0 if self.design.has_intercept else 1
        kept = [at for at in range(first, len(names)) if names[at] not in aliased]
        return kept, pd.Index([names[at] for at in kept], name="term")

    @property
    def factors(self) -> list[str]:
        levels = self.predictor.levels
        return [each.grouping.label for each in levels.factors] if levels else []

    @property
    def variances(self) -> pd.Series:
        if self.predictor.outcome:
            raise ShrinkwiseError(f"A {self.family} model has no variances apart from its means.")
        return variance_series(self.predictor.levels, self.predictor.error.noise_variance)

    def effects(self, factor: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """The effect of each level of a (1|g) term or an absorbed factor.

        They go with `coef`. Those of the first absorbed factor include the intercept.

        Parameters
        ----------
        factor : str, optional
            Such as "firm" or "class:school". It may be left out if there is only one.
        level : float, default 0.95

        Returns
        -------
        DataFrame
            Indexed by level: `estimate`, `se`, `lower`, `upper` and `rows`.

        Raises
        ------
        ShrinkwiseError
            If the model has no such factor.
        """
        check_fraction("level", level, 0.95)
        intercept = uncentre(self.predictor.coefficients, self.predictor.centre)[0]
        return effect_table(self.predictor.levels, factor, intercept, level)

    @property
    def coef(self) -> pd.Series:
        values = uncentre(self.predictor.coefficients, self.predictor.centre)
        return by_term(self, values[:, None], ["estimate"])["estimate"]

    def predict(
        self,
        new: TableOrMatrix,
        *,
        interval: bool = False,
        level: float = 0.95,
        scale: str = _RESPONSE,
        exposure: ColumnArgument | float | None = None,
        date_order: str | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Predict the response of new rows: its mean, probability or expected count.

        Parameters
        ----------
        new : table or matrix
            A pandas, polars, Arrow or Dask frame, a dict of columns or, if the model was fitted
            to a matrix, a matrix with or without the response's column.
        interval : bool, default False
            Whether to add an interval for each new observation. Its width and shape follow the
            errors of held-out training rows. A binomial model's is for the probability.
        level : float, default 0.95
        scale : {"response", "original", "link"}
            "original" undoes a transform such as log(wage), and predicts the mean wage. "link"
            gives the log odds or the log rate, with an interval for that.
        exposure : str, array or number, optional
            That of the new rows. By default, the column that the model was fitted with.
        date_order : {"dmy", "mdy", "ymd"}, optional
            How to read dates such as 01/02/2024. By default, as in training.

        Returns
        -------
        ndarray or DataFrame
            The predictions, NaN for a row with a missing value unless the model imputes; with
            `interval`, a frame of `prediction`, `lower` and `upper`. Lazy for Dask.

        Raises
        ------
        ShrinkwiseError
            For a missing column, an infinite value or a transform that cannot be undone.

        Warns
        -----
        ShrinkwiseWarning
            For levels unseen in training, which get the average effect, and for extrapolation.
        """
        check_fraction("level", level, 0.95)
        check_choice("scale", scale, (_RESPONSE, _ORIGINAL, _LINK))
        if exposure is not None and not (
            self.predictor.outcome and self.predictor.outcome.exposure
        ):
            raise ShrinkwiseError("This model was fitted without exposure=, so it cannot use one.")
        inverse = self._inverse if scale == _ORIGINAL else None
        if inverse is not None and not inverse.is_complete:
            raise ShrinkwiseError(
                f"scale='original' cannot undo {inverse.original.label}. It undoes logs, roots, "
                "arcsinh, scale(), and adding, subtracting, multiplying or dividing by a number. "
                "Model the column itself or its log, or leave scale='original' out."
            )
        if inverse is not None and not inverse.steps:
            inverse = None

        def values(rows: Columns) -> Floats:
            made = self._predict(rows, level if interval else None, inverse, scale == _LINK)
            return made.values if inverse is None else made.original

        needs_noise = interval or inverse is not None
        keep_others = needs_noise and self.predictor.error.weights is not None
        source = self._open(new, keep_others, date_order, 1.0 if scale == _LINK else exposure)
        if isinstance(source, InMemory) and not interval:
            return values(source.whole)[0]
        names = ["prediction", "lower", "upper"] if interval else ["prediction"]
        frame = source.frame(lambda rows: row_frame(rows, names, values(rows)))
        return frame if interval else frame["prediction"]

    def predict_table(
        self, new: TableOrMatrix, *, level: float = 0.95, date_order: str | None = None
    ) -> pd.DataFrame:
        """The new rows with their predictions.

        Parameters
        ----------
        new, level, date_order
            As in `predict`.

        Returns
        -------
        DataFrame
            The input's columns; `y_predicted`, `y_lower` and `y_upper` for a response `y`, and
            for one such as log(y), on both scales; and `status`: "ok", "imputed", "extrapolated",
            "unseen level" or "missing value". A name that the input has already gets underscores
            added. Lazy for Dask.
        """
        check_fraction("level", level, 0.95)
        inverse = self._inverse if self._inverse.steps and self._inverse.is_complete else None
        responses = [self.response, *([inverse.original.label] if inverse else [])]
        names = [f"{each}_{part}" for each in responses for part in ("predicted", "lower", "upper")]

        def with_predictions(rows: Columns) -> pd.DataFrame:
            made, table = self._predict(rows, level, inverse), rows.table.to_pandas()
            results = [*made.values, *made.original, statuses(self.design, rows, made)]
            for name, column in zip([*names, "status"], results, strict=True):
                table[free_name(name, table.columns)] = column
            return table

        return self._open(new, keep_others=True, date_order=date_order).frame(with_predictions)

    def _predict(
        self, rows: Columns, level: float | None, inverse: Inverse | None, on_link: bool = False
    ) -> Predictions:
        levels = self.predictor.levels
        rows = levels.with_codes(rows) if levels else rows
        made = self.predictor.predict(rows, level, inverse)
        warn_of_novelty(self.design, levels, rows, made)
        if self.predictor.outcome is None or on_link:
            return made
        return made._replace(values=self.predictor.means(rows, made.values, level))

    @property
    def _inverse(self) -> Inverse:
        if self.predictor.outcome:  # its response is predicted as it stands
            return Inverse.of(Expression.column(self.response), {})
        return Inverse.of(response_of(split_grouping(self.formula)[0]), self.design.scalings)

    def summary(self) -> Summary:
        """Describe the model.

        Returns
        -------
        Summary
            Text, with its parts as attributes.
        """
        outcome = self.predictor.outcome
        predicted = outcome.predicted if outcome else self.response
        shown = self.coef.drop(self.design.spline_names, errors="ignore").to_frame()
        return Summary(
            f"Regression model: {self.formula}",
            f"Predicts {predicted} with the {self.estimator} estimator, fitted to "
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

    def _open(
        self,
        new: TableOrMatrix,
        keep_others: bool,
        date_order: str | None,
        exposure: ColumnArgument | float | None = None,
    ) -> Source[Columns]:
        dates = self.design.dates
        if date_order is not None:
            check_choice("date_order", date_order, DATE_ORDERS)
            dates = {name: replace(how, order=date_order) for name, how in dates.items()}
        if (matrix := as_matrix(new)) is not None:
            names = self.matrix_columns
            if not names or matrix.ndim != 2 or len(names) - matrix.shape[1] not in (0, 1):
                wanted = f"a matrix of {len(names) - 1} columns" if names else "a table with names"
                raise ShrinkwiseError(f"The new rows have shape {matrix.shape}. Pass {wanted}.")
            new = matrix_table(matrix, names[len(names) - matrix.shape[1] :]).frame
        outcome = self.predictor.outcome
        name = outcome.exposure if outcome else None
        if name is not None:
            source = open_with_exposure(new, self.design.variables, keep_others, name, exposure)
        else:
            source = open_columns(new, self._variables, keep_others)
        return with_days(source, dates)


def by_term(
    model: RegressionModel, values: Floats, columns: Sequence[str] | pd.Index
) -> pd.DataFrame:
    """Label a row for the intercept and each design column, dropping those not in the model."""
    kept, index = model._coefficient_rows
    return pd.DataFrame(values[kept], index.copy(), columns)


REGRESSION_SCHEMA: Schema[RegressionModel] = Schema(
    kind="regression",
    write=write_regression,
    read=lambda saved: RegressionModel(**vars(read_regression(saved))),
    migrations=[regression_from_format_1],
)
