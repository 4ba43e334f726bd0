"""A bounded sample of the training rows, with their levels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.formula.columns import Columns
from shrinkwise.mixed.sums import level_spans
from shrinkwise.regression.levels.groupings import Grouping
from shrinkwise.regression.levels.partialling import Partialling
from shrinkwise.regression.sums.folds import Folds
from shrinkwise.regression.sums.rows import RowReader
from shrinkwise.regression.sums.sample import is_sampled


class LevelSample(NamedTuple):
    """The last axis of each array is the rows."""

    values: Floats  # (1, design, response) less the shift, and not weighted
    weights: Floats
    levels: Ints  # for each factor, the row's place among all factors' levels
    folds: Ints
    positions: Ints  # in the table

    @classmethod
    def of(
        cls,
        source: Source[Columns],
        reader: RowReader,
        shift: Floats,
        factors: tuple[Grouping, ...],
        folds: Folds,
        stride: int,
    ) -> LevelSample:
        """One pass, which takes one row in `stride`."""
        spans = level_spans(list(map(len, factors)))

        def of_chunk(rows: Columns) -> LevelSample:
            weights, first = reader.roles.row_weights(rows), folds.position(rows)
            taken = np.flatnonzero(is_sampled(first, len(rows), stride) & (weights > 0))
            levels = [
                at.start + each.codes(rows)[taken] for each, at in zip(factors, spans, strict=True)
            ]
            values = reader.read_unweighted(rows, shift, taken)[0]
            fold = folds.of(rows, reader.roles)
            return cls(values, weights[taken], np.array(levels), fold[taken], first + taken)

        parts = source.reduce(lambda block: list(map(of_chunk, reader.chunks(block))))
        return cls(*map(np.hstack, zip(*parts, strict=True)))

    def only(self, rows: slice) -> LevelSample:
        """Some of the rows."""
        return LevelSample(*(np.asarray(each)[..., rows] for each in self))

    def partialled(self, partialling: Partialling) -> Floats:
        """`values` less the levels' effects."""
        return self.values - sum(partialling.loadings[own].T for own in self.levels)
