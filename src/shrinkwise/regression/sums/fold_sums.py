"""The passes that reduce the rows to small matrices: sums by fold, or a QR triangle."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.core.centred import CentredSums
from shrinkwise.core.threads import in_threads, run_each
from shrinkwise.core.triangles import add_products, mirrored, stack_triangles
from shrinkwise.formula.columns import Columns
from shrinkwise.regression.sums.folds import Folds
from shrinkwise.regression.sums.rows import WIDE_COLUMNS, RowReader
from shrinkwise.regression.sums.sample import SamplePart, is_sampled


@dataclass(frozen=True)
class FoldSums:
    """Each fold's weighted sums of the design's columns and the response.

    Means are measured from `origin`, a typical row, so that a large offset costs them no digits.
    """

    centred: CentredSums  # a set for each fold
    origin: Floats  # (width,), and 0 for the ones
    counts: Ints  # rows used, by fold
    rows_read: int  # whether used or not
    log_weights: float  # their sum, for the likelihood
    limits: Floats  # (2, width): the least and the greatest value of each column
    sampled: tuple[SamplePart, ...]

    @property
    def count(self) -> int:
        """The number of rows used."""
        return int(self.counts.sum())

    def means(self) -> Floats:
        """(width,): the weighted means over all folds, and 0 for the ones."""
        weights, means = self.centred.count, self.centred.mean
        return self.origin + np.append(0.0, (weights * means).sum(axis=0) / weights.sum())

    def squares(self) -> Floats:
        """(width,): the greatest sum of squares of each column in any fold."""
        diagonals = self.centred.products.diagonal(axis1=1, axis2=2)
        return np.hstack([self.centred.count[:, 0], diagonals]).max(axis=0)

    def grams(self, shift: Floats) -> list[Floats]:
        """Each fold's Gram matrix of (1, design, response) less `shift`."""
        point, centred = (shift - self.origin)[1:, None], self.centred
        if len(shift) < WIDE_COLUMNS:
            return list(centred.gram(point))
        folds = list(map(CentredSums, centred.count, centred.mean, centred.products))
        return list(in_threads(lambda fold: fold.gram(point), folds))

    def __add__(self, other: FoldSums) -> FoldSums:
        base, extra = (self, other) if self.count else (other, self)
        means = extra.centred.mean + (extra.origin - base.origin)[1:, None]
        with _overflow_ignored():
            centred = base.centred + replace(extra.centred, mean=means)
        return FoldSums(
            centred,
            base.origin,
            self.counts + other.counts,
            self.rows_read + other.rows_read,
            self.log_weights + other.log_weights,
            _widened(self.limits, *other.limits),
            self.sampled + other.sampled,
        )


def _widened(limits: Floats, low: Floats, high: Floats) -> Floats:
    return np.array([np.minimum(limits[0], low), np.maximum(limits[1], high)])


def _overflow_ignored() -> np.errstate:
    """Overflow is reported later, from the sums, with the names of the columns."""
    return np.errstate(over="ignore", invalid="ignore")


def gather_sums(source: Source[Columns], reader: RowReader, folds: Folds, stride: int) -> FoldSums:
    """One pass, which also sets aside one row in `stride`. The design matrix never exists whole."""

    def of_block(block: Columns) -> FoldSums:
        with _overflow_ignored():
            return _sum_block(block, reader, folds, stride)

    return source.reduce(of_block)


def _sum_block(block: Columns, reader: RowReader, folds: Folds, stride: int) -> FoldSums:
    grams = np.zeros((folds.count, reader.width, reader.width))
    counts, log_weights = np.zeros(folds.count, dtype=np.int64), 0.0
    origin: Floats | None = None if reader.design.has_intercept else np.zeros(reader.width)
    limits, sampled = np.outer([np.inf, -np.inf], np.ones(reader.width)), []
    each_fold = partial(run_each, is_threaded=reader.width >= WIDE_COLUMNS)
    for rows in reader.chunks(block):
        fold = folds.of(rows, reader.roles)
        order = np.argsort(fold, kind="stable")
        values, used, origin = reader.read(rows, origin, order)
        sizes = np.bincount(fold, minlength=folds.count)
        ends, is_complete = sizes.cumsum().tolist(), used.all()
        parts = zip(grams, np.split(values, ends[:-1], axis=1), strict=True)
        each_fold(lambda pair: add_products(*pair), list(parts))
        kept: slice | Ints = slice(None) if is_complete else np.flatnonzero(used)
        if origin is not None and used.any():
            plain = (
                values[:, kept] / values[0, kept] if reader.roles.is_weighted else values[:, kept]
            )
            limits = _widened(limits, plain.min(axis=1), plain.max(axis=1))
            first = folds.position(rows)
            if stride > 1:
                kept = np.flatnonzero(used & is_sampled(first, len(rows), stride)[order])
            places = order[kept]
            sampled.append(SamplePart(values[:, kept], origin, fold[places], first + places))
        counts += sizes if is_complete else np.bincount(fold[order[used]], minlength=folds.count)
        if reader.roles.is_weighted:
            root_weights = values[0, used]
            log_weights += 2 * float(np.log(root_weights).sum())
    origin = np.zeros(reader.width) if origin is None else origin
    each_fold(mirrored, list(grams))
    centred = CentredSums.of_gram(grams)
    return FoldSums(
        centred, origin, counts, len(block), log_weights, limits + origin, tuple(sampled)
    )


def gather_triangle(source: Source[Columns], reader: RowReader, shift: Floats) -> Floats:
    """One pass for R with R'R the Gram matrix, by Householder QR, which keeps twice the digits."""

    def of_block(block: Columns) -> Floats:
        triangle: Floats = np.zeros((reader.width, reader.width))
        for rows in reader.chunks(block):
            triangle = stack_triangles(reader.read(rows, shift)[0].T, triangle)
        return triangle

    return source.reduce(of_block, stack_triangles)
