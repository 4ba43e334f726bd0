"""A saved regression. The keys here are the file format, whatever the classes are called."""

from __future__ import annotations

import sys
from dataclasses import dataclass

from shrinkwise.core.schema import Field, Json
from shrinkwise.formula.saved import design_from_format_1, read_design, write_design
from shrinkwise.regression.estimators.catalogue import ESTIMATORS
from shrinkwise.regression.inference.prediction import PredictionError, Predictor


@dataclass(frozen=True, repr=False)
class RegressionRecord:
    """All that a saved regression holds."""

    formula: str
    estimator: str
    response: str
    count: int  # of training rows
    matrix_columns: tuple[str, ...]  # the names given to a matrix's columns, if the data was one
    aliased: tuple[str, ...]
    predictor: Predictor


def write_regression(record: RegressionRecord) -> Json:
    """The record as JSON values and arrays."""
    predictor, error = record.predictor, record.predictor.error
    return {
        "formula": record.formula,
        "estimator": record.estimator,
        "response": record.response,
        "rows_used": record.count,
        "matrix_columns": record.matrix_columns,
        "design": write_design(predictor.design),
        "aliased": record.aliased,
        "centre": predictor.centre,
        "coefficients": predictor.coefficients,
        "interval": {
            "noise_variance": error.noise_variance,
            "df": error.df,
            "covariance_root": error.covariance_root,
            "weights_column": error.weights,
            "typical_weight": error.typical_weight,
        },
    }


def read_regression(saved: Field) -> RegressionRecord:
    """The inverse of `write_regression`."""
    design = read_design(saved["design"])
    width = len(design.names) + 1
    centre = saved["centre"].array([width])
    saved["centre"].require(centre[0] == 0, "start with 0")
    coefficients = saved["coefficients"].array([width])
    aliased = saved["aliased"].names()
    saved["aliased"].require(set(aliased) <= set(design.names), "name columns of the design")
    matrix_columns = saved["matrix_columns"].names()
    if matrix_columns:
        has_variables = set(design.variables) <= set(matrix_columns)
        saved["matrix_columns"].require(has_variables, "have every column that the design uses")
    return RegressionRecord(
        formula=saved["formula"].text(),
        estimator=saved["estimator"].choice(ESTIMATORS),
        response=saved["response"].text(),
        count=saved["rows_used"].whole(low=1),
        matrix_columns=matrix_columns,
        aliased=aliased,
        predictor=Predictor(design, centre, coefficients, _read_interval(saved["interval"], width)),
    )


def _read_interval(saved: Field, width: int) -> PredictionError:
    root, weights = saved["covariance_root"].array([None, width]), saved.optional("weights_column")
    saved["covariance_root"].require(len(root) <= width, f"have at most {width} rows")
    return PredictionError(
        noise_variance=saved["noise_variance"].number(0, sys.float_info.max),
        df=saved["df"].positive(),
        covariance_root=root,
        weights=None if weights is None else weights.text(),
        typical_weight=saved["typical_weight"].positive(),
    )


def regression_from_format_1(saved: Field) -> Json:
    """Format 2 of a regression. Values are left for `read_regression` to check."""
    interval = saved["uncertainty"]
    return {
        "formula": saved["formula"].value,
        "estimator": saved["estimator"].value,
        "response": saved["response"].value,
        "rows_used": saved["count"].value,
        "matrix_columns": saved["matrix_columns"].value,
        "design": design_from_format_1(saved["design"]),
        "aliased": saved["aliased"].value,
        "centre": saved["centre"].value,
        "coefficients": saved["coefficients"].value,
        "interval": {
            "noise_variance": interval["noise_variance"].value,
            "df": interval["df"].value,
            "covariance_root": interval["root"].value,
            "weights_column": interval["weights"].value,
            "typical_weight": interval["typical_weight"].value,
        },
    }
