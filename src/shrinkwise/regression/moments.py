"""The passes that reduce the rows to small matrices: Gram matrices, or a QR triangle."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.core.triangles import stack_triangles
from shrinkwise.formula.columns import Columns
from shrinkwise.regression.folds import Folds
from shrinkwise.regression.rows import Reader


@dataclass(frozen=True)
class Moments:
    """Per fold, the weighted Gram matrix of (1, design - shift, response - shift)."""

    grams: Floats  # (folds, width, width)
    shift: Floats  # (width,), and 0 for the ones
    counts: Ints  # rows used, by fold
    rows: int  # read, whether used or not
    log_weights: float  # their sum, for the likelihood

    @property
    def count(self) -> int:
        """The number of rows used."""
        return int(self.counts.sum())

    def about(self, shift: Floats) -> Moments:
        """The same sums, measured from another point."""
        move = self.shift - shift
        sums = self.grams[:, 0] + 0.5 * self.grams[:, 0, :1] * move
        grams = sums[:, :, None] * move
        for moved, gram in zip(grams, self.grams, strict=True):  # by fold, to spare memory
            moved += moved.T + gram
        return replace(self, grams=grams, shift=shift)

    def centred(self) -> Moments:
        """The same sums, measured from the weighted means."""
        sums = self.grams[:, 0].sum(axis=0)
        return self.about(self.shift + np.append(0.0, sums[1:] / sums[0]))

    def __add__(self, other: Moments) -> Moments:
        base, extra = (self, other) if self.count else (other, self)
        grams = extra.about(base.shift).grams
        grams += base.grams
        counts, rows = self.counts + other.counts, self.rows + other.rows
        return Moments(grams, base.shift, counts, rows, self.log_weights + other.log_weights)


def gather_moments(source: Source[Columns], reader: Reader, folds: Folds) -> Moments:
    """One pass. The design matrix never exists beyond a few thousand rows at a time."""

    def of_block(block: Columns) -> Moments:
        grams = np.zeros((folds.count, reader.width, reader.width))
        counts, log_weights = np.zeros(folds.count, dtype=np.int64), 0.0
        shift: Floats | None = None if reader.design.has_intercept else np.zeros(reader.width)
        for rows in reader.chunks(block):
            fold = folds.of(rows, reader.roles)
            order = np.argsort(fold, kind="stable")
            values, used, shift = reader.read(rows, shift, order)
            sizes = np.bincount(fold, minlength=folds.count)
            ends = sizes.cumsum().tolist()
            for gram, start, stop in zip(grams, [0, *ends], ends, strict=False):
                part = values[:, start:stop]
                gram += part @ part.T
            counts += sizes if used.all() else np.bincount(fold[order[used]], minlength=folds.count)
            if reader.roles.weights:
                log_weights += 2 * float(np.log(values[0, used]).sum())
        shift = np.zeros(reader.width) if shift is None else shift
        return Moments(grams, shift, counts, len(block), log_weights)

    def quietly(block: Columns) -> Moments:
        with np.errstate(over="ignore", invalid="ignore"):  # overflow is reported from the sums
            return of_block(block)

    return source.reduce(quietly)


def gather_triangle(source: Source[Columns], reader: Reader, shift: Floats) -> Floats:
    """One pass for R with R'R the Gram matrix, by Householder QR, which keeps twice the digits."""

    def of_block(block: Columns) -> Floats:
        triangle: Floats = np.zeros((reader.width, reader.width))
        for rows in reader.chunks(block):
            triangle = stack_triangles(reader.read(rows, shift)[0].T, triangle)
        return triangle

    return source.reduce(of_block, stack_triangles)
