"""Results for each row: predictions with their intervals, fitted values and residuals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import InMemory, spans
from shrinkwise.core.threads import in_threads, single_blas_thread
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design
from shrinkwise.formula.imputation import any_level
from shrinkwise.formula.inverse import Inverse
from shrinkwise.regression.glm.outcome import Outcome
from shrinkwise.regression.inference.counts import CountLaw
from shrinkwise.regression.inference.covariance import t_quantile
from shrinkwise.regression.inference.error_law import SCORES, ErrorLaw
from shrinkwise.regression.inference.original_mean import MeanShift, Smearing
from shrinkwise.regression.inference.support import Support
from shrinkwise.regression.inference.weight_law import WeightLaw
from shrinkwise.regression.levels.effects import LevelEffects, RowEffects
from shrinkwise.regression.sums.packing import chunk_rows, pack
from shrinkwise.regression.sums.passes import TrainingRows
from shrinkwise.regression.sums.rows import read_weights


@dataclass(frozen=True)
class PredictionError:
    """What a prediction interval needs, and a mean on the original scale."""

    noise_variance: float  # of a row of weight 1
    df: float
    covariance_root: Floats  # root.T @ root is the covariance of the coefficients
    weights: str | None  # the column that holds them
    typical_weight: float  # for a new row that has none
    law: ErrorLaw | None = None  # None for normal errors
    interval_weight_law: WeightLaw | None = None  # None for a variance of 1 / weight
    mean_weight_law: WeightLaw | None = None
    mean_shift: MeanShift | None = None
    count_law: CountLaw | None = None  # of a Poisson model's new counts

    def row_weights(self, rows: Columns) -> Floats | float:
        """The weights of new rows, NaN if they have none."""
        if self.weights is None or self.weights not in rows.whole.columns:
            return np.nan
        return read_weights(rows, self.weights)

    def noise(self, weights: Floats | float, weight_law: WeightLaw | None) -> Floats:
        """The variance of each new observation about its mean, were all of one scale."""
        if weight_law is not None:
            return weight_law.noise(weights)
        return self.noise_variance / np.where(weights > 0, weights, self.typical_weight)

    def interval(
        self,
        predictions: Floats,
        values: Floats,
        noise: Floats,
        level: float,
        own: RowEffects | None,
    ) -> list[Floats]:
        """The ends for rows with these packed `values`. They always enclose the prediction."""
        noise, left = (
            (noise + own.known_variance, values - own.loadings) if own else (noise, values)
        )
        sd = np.sqrt(noise + ((self.covariance_root @ left) ** 2).sum(axis=0))
        ends = self.law.ends(level) if self.law else None
        low, high = t_quantile(self.df, level) * np.array([-1, 1]) if ends is None else ends
        location, scale = self._location_and_scale(predictions, values)
        below = sd * np.maximum(-location - scale * low, 0)
        above = sd * np.maximum(location + scale * high, 0)
        if own:  # a new level's effect is normal, whatever the law of the noise
            dfs, places = np.unique(own.new_df, return_inverse=True)
            new = t_quantile(np.minimum(dfs, self.df), level)[places] * np.sqrt(own.new_variance)
            below, above = np.hypot(below, new), np.hypot(above, new)
        return [predictions - below, predictions + above]

    def smearing(
        self, inverse: Inverse, predictions: Floats, values: Floats, noise: Floats
    ) -> Smearing:
        """The law of each row's transformed response, without the error of estimation."""
        sd = np.sqrt(noise) * (self.law.noise_share if self.law else 1.0)
        location, scale = self._location_and_scale(predictions, values)
        nodes = self.law.nodes() if self.law else SCORES
        return Smearing(inverse, predictions, predictions + sd * location, sd * scale, nodes)

    def mean(
        self,
        inverse: Inverse,
        predictions: Floats,
        values: Floats,
        noise: Floats,
        offset: Floats | float,
    ) -> Floats:
        """That of the original response: the inverse, averaged over the noise."""
        return self.smearing(inverse, predictions, values, noise).means(self.mean_shift, offset)

    def _location_and_scale(
        self, predictions: Floats, values: Floats
    ) -> tuple[Floats | float, Floats | float]:
        return self.law.location_and_scale(predictions, values) if self.law else (0.0, 1.0)


class Predictions(NamedTuple):
    """What is known of each new row."""

    values: Floats  # the predictions, then the ends of their intervals if a level was given
    original: Floats  # the same with the response's transform undone, if that was asked for
    is_unseen: Bools
    far_column: Ints  # one of (1, design) in which the row is far out, or else 0
    is_capped: Bools  # whether it was lowered to the model's ceiling


@dataclass(frozen=True)
class Predictor:
    """A design and its coefficients."""

    design: Design
    centre: Floats  # the point from which the ones (0) and each design column are measured
    coefficients: Floats  # the prediction at `centre`, then the slopes
    error: PredictionError
    support: Support | None  # None in a model of format 1, which refuses an unseen level
    outcome: Outcome | None = None  # if the coefficients predict a function of the mean
    levels: LevelEffects | None = None  # of absorbed and shrunk factors
    ceiling: float | None = None  # on the prediction of a row that is within every column's range

    def predict(self, rows: Columns, level: float | None, inverse: Inverse | None) -> Predictions:
        """Predictions, with intervals if there is a `level`. With a link, they are η's.

        With absorbed or shrunk factors, the rows must have their codes.
        """
        design, error = self.design, self.error

        def of_chunk(chunk: Columns) -> list[Floats]:
            values, unknown_variance, is_unseen = self._read(chunk)
            excess = self._over_ceiling(values)
            predictions = self.coefficients @ values - excess
            if own := self.levels.of_rows(chunk) if self.levels else None:
                predictions += own.effects
                is_unseen = (is_unseen | own.is_unseen) & ~np.isnan(predictions)
            results = [predictions]
            if level is not None or inverse is not None:
                weights = error.row_weights(chunk)
            if level is not None:
                noise = error.noise(weights, error.interval_weight_law) + unknown_variance
                results += error.interval(predictions, values, noise, level, own)
            offset: Floats | float = 0.0
            if design.offsets:  # the error's law was learned without them
                chunk.refuse_infinite(design.number_variables)
                offset = design.offset(chunk)
                results = [each + offset for each in results]
            if inverse is not None:
                noise = error.noise(weights, error.mean_weight_law) + unknown_variance
                noise = noise + own.new_variance if own else noise
                ends = np.sort([inverse(end) for end in results[1:]], axis=0)
                results += [error.mean(inverse, predictions, values, noise, offset), *ends]
            return [*results, is_unseen.astype(float), self._far_column(values), excess]

        size, count = chunk_rows(len(self.centre), rows), 1 if level is None else 3
        scales = 1 if inverse is None else 2
        result = _per_row(rows, of_chunk, scales * count + 3, size, design.number_variables)
        is_unseen, far_column, excess = result[-3:]
        return Predictions(
            result[:count], result[count:-3], is_unseen > 0, far_column.astype(int), excess > 0
        )

    def _over_ceiling(self, values: Floats) -> Floats:
        """Only what comes of combining values that were seen, so that a trend still extends."""
        if self.ceiling is None or self.support is None:
            return np.zeros(values.shape[1])
        within = np.clip(values, *(self.support.limits - self.centre)[:, :, None])
        return np.maximum(self.coefficients @ within - self.ceiling, 0)

    def means(self, rows: Columns, linear: Floats, level: float | None) -> Floats:
        """From what `predict` gave for an outcome: probabilities, or counts at each exposure.

        An interval is that of the probability, or of a new count.
        """
        assert self.outcome is not None
        means = self.outcome.family.mean(linear)
        law, exposure = self.error.count_law, self.outcome.exposure
        if exposure is not None:
            means = means * read_weights(rows, exposure, "exposure")
        if level is not None and law is not None:
            sds = (linear[2] - linear[0]) / t_quantile(self.error.df, level)
            means[1:] = law.ends(means[0], sds**2, level)
        return means

    def _read(self, rows: Columns) -> tuple[Floats, Floats, Bools]:
        """Packed values, the variance that their stand-ins add, and the rows with unseen levels."""
        design, support = self.design, self.support
        bases = design.basis_values(rows, any_level if support else None)
        variances, is_unseen = np.zeros(len(rows)), np.zeros(len(rows), dtype=bool)
        if support is not None:
            for at, factor in design.factors.items():
                if np.isnan(bases[at][0]).any():
                    unseen = factor.places(rows, design.scalings)[1]
                    bases[at][:, unseen] = support.level_shares[at][:, None]
                    variances[unseen] += support.level_variances[at]
                    is_unseen |= unseen
            if design.fills is not None:
                for own, variance in zip(bases, support.effect_variances, strict=True):
                    variances[np.isnan(own[0])] += variance
                rows.refuse_infinite(design.number_variables)  # a spline would make a gap of it
        pieces = design.products(design.filled(bases))
        values, finite = pack(pieces, self.centre, np.arange(len(rows)))
        if not finite:
            rows.refuse_infinite(design.number_variables)
            values[0, np.isnan(values).any(axis=0)] = np.nan
        return values, variances, is_unseen & ~np.isnan(values[0])

    @cached_property
    def _bounds(self) -> Floats:
        """(2, width): beyond these, packed values are far out."""
        bounds = np.outer([-np.inf, np.inf], np.ones(len(self.centre)))
        if self.support is not None:
            columns, limits = self.support.bounds(self.design)
            bounds[:, columns] = limits - self.centre[columns]
        return bounds

    def _far_column(self, values: Floats) -> Floats:
        (low, high), found = self._bounds, np.zeros(values.shape[1])
        # Written so that a column with a NaN in it is looked at too.
        least, most = values.min(axis=1, initial=np.inf), values.max(axis=1, initial=-np.inf)
        is_within = (least >= low) & (most <= high)
        for column in np.flatnonzero(~is_within)[::-1]:
            found[(values[column] < low[column]) | (values[column] > high[column])] = column
        return np.where(np.isnan(values[0]), 0, found)


def fitted_and_residuals(
    training: TrainingRows, coefficients: Floats, outcome: Outcome | None
) -> tuple[Any, Any]:
    """Those of working coefficients, NaN in rows left out: arrays, or lazy Series for Dask."""
    reader, shift, source = training.reader, training.working.shift, training.source
    slopes = training.working.coordinates.lift(coefficients)

    def of_chunk(rows: Columns) -> list[Floats]:
        values, used, _ = reader.read_unweighted(rows, shift, np.arange(len(rows)))
        effects = reader.level_effects(rows, np.append(-slopes, 1.0))
        fitted = np.where(used, slopes @ values[:-1] + effects, np.nan)
        if outcome is not None:
            means = outcome.family.mean(fitted + reader.link_offsets(rows))
            return [means, values[-1] - means]
        origin = shift[-1] + reader.design.offset(rows) if reader.design.offsets else shift[-1]
        return [fitted + origin, values[-1] - fitted]

    def of_rows(rows: Columns) -> Floats:
        return _per_row(rows, of_chunk, 2, chunk_rows(reader.width, rows), reader.numbers)

    if isinstance(source, InMemory):
        results = source.array(of_rows)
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
