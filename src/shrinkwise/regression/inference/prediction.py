"""Results for each row: predictions with their intervals, fitted values and residuals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, spans
from shrinkwise.core.threads import in_threads, single_blas_thread
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design
from shrinkwise.regression.inference.covariance import t_quantile
from shrinkwise.regression.sums.packing import chunk_rows, pack
from shrinkwise.regression.sums.passes import TrainingRows
from shrinkwise.regression.sums.rows import read_weights


@dataclass(frozen=True)
class PredictionError:
    """What a prediction interval needs."""

    noise_variance: float  # of a row of weight 1
    df: float
    covariance_root: Floats  # root.T @ root is the covariance of the coefficients
    weights: str | None  # the column that holds them
    typical_weight: float  # for a new row that has none

    def sd(self, rows: Columns, values: Floats) -> Floats:
        """That of each new observation about its prediction, given the rows' packed `values`."""
        weights: Floats | float = self.typical_weight
        if self.weights is not None and self.weights in rows.whole.columns:
            given = read_weights(rows, self.weights)
            weights = np.where(given > 0, given, self.typical_weight)
        estimation = ((self.covariance_root @ values) ** 2).sum(axis=0)
        return np.sqrt(self.noise_variance / weights + estimation)


@dataclass(frozen=True)
class Predictor:
    """A design and its coefficients."""

    design: Design
    centre: Floats  # the point from which the ones (0) and each design column are measured
    coefficients: Floats  # the prediction at `centre`, then the slopes
    error: PredictionError

    def predict(self, rows: Columns, level: float | None) -> Floats:
        """(1, rows) predictions or, given a level, (3, rows) with the ends of their intervals."""
        design = self.design
        quantile = t_quantile(self.error.df, level) if level else 0.0

        def of_chunk(chunk: Columns) -> list[Floats]:
            values, finite = pack(design.pieces(chunk), self.centre, np.arange(len(chunk)))
            if not finite:
                chunk.refuse_infinite(design.number_variables)
                values[0, np.isnan(values).any(axis=0)] = np.nan
            predictions = self.coefficients @ values
            if level is None:
                return [predictions]
            half = quantile * self.error.sd(chunk, values)
            return [predictions, predictions - half, predictions + half]

        size, count = chunk_rows(len(self.centre), rows), 1 if level is None else 3
        result = _per_row(rows, of_chunk, count, size, design.number_variables)
        design.beyond_splines(rows, warning=True)
        return result


def fitted_and_residuals(training: TrainingRows, coefficients: Floats) -> tuple[Any, Any]:
    """Those of working coefficients, NaN in rows left out: arrays, or lazy Series for Dask."""
    reader, shift, source = training.reader, training.working.shift, training.source
    slopes = training.working.coordinates.lift(coefficients)

    def of_chunk(rows: Columns) -> list[Floats]:
        values, used, _ = reader.read(rows, shift)
        fitted, root_weights = slopes @ values[:-1], np.where(used, values[0], np.nan)
        return [fitted / root_weights + shift[-1], (values[-1] - fitted) / root_weights]

    def of_rows(rows: Columns) -> Floats:
        return _per_row(rows, of_chunk, 2, chunk_rows(reader.width, rows), reader.numbers)

    if isinstance(source, InMemory):
        results = of_rows(source.whole)
        results.flags.writeable = False
        return results[0], results[1]
    frame = source.frame(lambda rows: row_frame(rows, ["fitted", "residual"], of_rows(rows)))
    return frame["fitted"], frame["residual"]


def row_frame(rows: Columns, names: list[str], values: Floats) -> pd.DataFrame:
    """Per-row results, on the input's index if it has one."""
    frame = rows.table.frame
    return pd.DataFrame(values.T, frame.index if isinstance(frame, pd.DataFrame) else None, names)


def _per_row(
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
