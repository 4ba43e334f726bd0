"""Rows less the effects that their levels would be given, column by column.

Least squares on such rows, and on one more row for the prior of each shrunk level, is generalised
least squares. It holds for any coefficients, so every estimator can work on it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.formula.columns import Columns
from shrinkwise.mixed.kernels import subtract_by_level
from shrinkwise.mixed.levels import NO_LEVEL
from shrinkwise.mixed.rows import MixedRows, Observations
from shrinkwise.mixed.sums import LevelSums, level_spans
from shrinkwise.regression.levels.groupings import Grouping
from shrinkwise.regression.sums.folds import Folds
from shrinkwise.regression.sums.rows import RowReader


@dataclass(frozen=True)
class Partialling:
    """Some factors, and the arrays that have an entry for each of their levels."""

    factors: tuple[Grouping, ...]
    loadings: Floats  # (levels, width): the effects for each of (1, design, response)
    weights: Floats  # of each level's rows
    precision: Floats  # of each level's prior, over the noise's; 0 if it is absorbed

    def spans(self) -> Iterator[tuple[Grouping, slice]]:
        """Each factor, and where its levels stand."""
        return zip(self.factors, level_spans(list(map(len, self.factors))), strict=True)

    def prior_rows(self) -> Iterator[tuple[Grouping, Floats]]:
        """Each shrunk factor, and the (levels, width) rows that stand for its prior."""
        for factor, span in self.spans():
            if self.precision[span].any():
                yield factor, np.sqrt(self.precision[span, None]) * self.loadings[span]

    def used_df(self) -> dict[Grouping, float]:
        """About how many degrees of freedom each factor takes from the residuals."""
        shares = self.weights / (self.weights + self.precision)
        return {factor: float(shares[span].sum()) for factor, span in self.spans()}

    def effects(self, rows: Columns, combination: Floats) -> Floats:
        """The sum of each row's effects, for a combination of the columns."""
        each = (self.loadings[span][factor.codes(rows)] for factor, span in self.spans())
        return sum((own @ combination for own in each), np.zeros(len(rows)))


@dataclass(frozen=True, kw_only=True)
class CodedReader(RowReader):
    """Knows the rows that are left out by their codes, so that no label is read again."""

    grouping: Grouping  # any of the census

    def _left_out(self, rows: Columns, finite: bool) -> Bools:
        return self.grouping.codes(rows) == NO_LEVEL


@dataclass(frozen=True, kw_only=True)
class PartialledReader(CodedReader):
    """Its loadings hold only for the shift that they were found with."""

    partialling: Partialling

    def read(
        self, rows: Columns, shift: Floats | None, order: Ints | None = None
    ) -> tuple[Floats, Bools, Floats | None]:
        order = np.arange(len(rows)) if order is None else order
        values, used, shift = self.read_unweighted(rows, shift, order)
        for factor, span in self.partialling.spans():
            subtract_by_level(values, factor.codes(rows)[order], self.partialling.loadings[span])
        if self.roles.is_weighted:
            values *= np.where(used, np.sqrt(self.roles.total_weights(rows))[order], 0.0)
        return values, used, shift

    def level_effects(self, rows: Columns, combination: Floats) -> Floats:
        return self.partialling.effects(rows, combination)


def gather_level_sums(
    source: Source[Columns], reader: RowReader, shift: Floats, factors: tuple[Grouping, ...]
) -> LevelSums:
    """One pass for the sums of (1, design, response) less `shift`, by level and pair of levels."""

    def read(rows: Columns) -> Observations:
        roles = reader.roles
        values, used, _ = reader.read_unweighted(rows, shift, np.arange(len(rows)))
        weights = np.where(used, roles.total_weights(rows), 0.0) if roles.is_weighted else None
        codes = [np.maximum(factor.codes(rows), 0) for factor in factors]  # those left out are 0
        return Observations(values, weights, 0.0, codes)

    return MixedRows(source, read, tuple(map(len, factors)), reader.width - 1).linear_sums()


def gather_fold_grams(
    source: Source[Columns], reader: RowReader, shift: Floats, folds: Folds
) -> tuple[Floats, Ints]:
    """One pass for each fold's Gram matrix and number of rows."""

    def of_block(block: Columns) -> tuple[Floats, Ints]:
        grams = np.zeros((folds.count, reader.width, reader.width))
        counts = np.zeros(folds.count, dtype=np.int64)
        for rows in reader.chunks(block):
            fold = folds.of(rows, reader.roles)
            order = np.argsort(fold, kind="stable")
            values, used, _ = reader.read(rows, shift, order)
            starts = np.searchsorted(fold[order], np.arange(1, folds.count, dtype=fold.dtype))
            for gram, part in zip(grams, np.split(values, starts, axis=1), strict=True):
                gram += part @ part.T
            counts += list(map(np.count_nonzero, np.split(used, starts)))
        return grams, counts

    return source.reduce(of_block)
