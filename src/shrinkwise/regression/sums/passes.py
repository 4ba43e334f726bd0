"""The training rows: the passes that a fit makes over them, and the sums that it keeps."""

from __future__ import annotations

import functools
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design
from shrinkwise.formula.learning import learn_bases, no_rows_error
from shrinkwise.formula.parse import Formula
from shrinkwise.regression.sums.fold_sums import FoldSums, gather_sums, gather_triangle
from shrinkwise.regression.sums.folds import SORTED_ROWS, FoldKeys, FoldPlan, Folds
from shrinkwise.regression.sums.rows import Roles, RowReader
from shrinkwise.regression.sums.working import WorkingDesign

# Up to this width a Gram matrix per fold costs no more than one, so `compare` gets them free.
_ALWAYS_FOLDED_WIDTH = 128


class FoldGrams(NamedTuple):
    """The working Gram matrix and the number of rows of each fold that has any."""

    grams: list[Floats]
    counts: Ints


class TrainingRows:
    """Reads the rows once for their sums, and again only when something needs it.

    `keep` and `sub` are terms, which come first among the working columns.
    """

    def __init__(
        self,
        source: Source[Columns],
        formula: Formula,
        roles: Roles,
        plan: FoldPlan,
        keep: Collection[int],
        sub: Collection[int],
    ) -> None:
        self.source, self.plan = source, plan
        # Finding the incomplete rows of a large table is a pass of its own. If its first rows
        # are complete, assume that all are, and look again only if the sums say otherwise.
        assume_complete = _is_large_and_starts_complete(source, roles)
        self.reader, self.folds = self._survey(formula, roles, assume_complete)
        sums = self._read_sums(plan.is_needed)
        if assume_complete and sums.count < sums.rows_read:
            assumed = self.reader.design
            self.reader, self.folds = self._survey(formula, roles, assume_complete=False)
            if self.reader.design != assumed:
                sums = self._read_sums(plan.is_needed)
        self.rows_read, self.log_weights = sums.rows_read, sums.log_weights

        design, counts = self.reader.design, sums.counts
        shift = sums.means() if design.has_intercept else sums.origin
        grams = sums.grams(shift)
        del sums  # a wide design's take hundreds of megabytes
        read_triangle = functools.partial(gather_triangle, source, self.reader, shift)
        self.working = WorkingDesign.of(
            design, grams.sum(axis=0), shift, int(counts.sum()), keep, sub, read_triangle
        )
        if self.working.size == 0:
            raise ShrinkwiseError("The formula leaves nothing to fit. Add a term or the intercept.")
        if len(counts) == self.folds.count:
            self.by_fold = self._in_working_coordinates(grams, counts)

    @cached_property
    def by_fold(self) -> FoldGrams:
        """Each fold's sums. They take a pass if the fit itself had no use for them."""
        sums = self._read_sums(by_fold=True)
        return self._in_working_coordinates(sums.grams(self.working.shift), sums.counts)

    def _survey(
        self, formula: Formula, roles: Roles, assume_complete: bool
    ) -> tuple[RowReader, Folds]:
        if assume_complete:
            learned = learn_bases(formula, self.source, left_out=None)
        else:
            fold_keys = functools.partial(FoldKeys.of, roles)
            learned = learn_bases(formula, self.source, roles.left_out, fold_keys)
        folds = Folds.deal(learned.gathered or FoldKeys(), self.plan.count, self.plan.seed)
        return RowReader(Design.of(formula, learned), roles), folds

    def _read_sums(self, by_fold: bool) -> FoldSums:
        reader = self.reader
        by_fold = by_fold or reader.width <= _ALWAYS_FOLDED_WIDTH
        sums = gather_sums(self.source, reader, self.folds if by_fold else Folds.single())
        if sums.count == 0:
            raise no_rows_error(header(self.source), reader.roles.names)
        _refuse_overflow(reader, sums)
        return sums

    def _in_working_coordinates(self, grams: Floats, counts: Ints) -> FoldGrams:
        filled, coordinates = np.flatnonzero(counts), self.working.coordinates
        return FoldGrams([coordinates.gram(grams[fold]) for fold in filled], counts[filled])


def _is_large_and_starts_complete(source: Source[Columns], roles: Roles) -> bool:
    if not isinstance(source, InMemory) or roles.cluster is not None:
        return False
    rows = source.whole
    return len(rows) > SORTED_ROWS and not roles.left_out(rows.rows(0, SORTED_ROWS)).any()


def _refuse_overflow(reader: RowReader, sums: FoldSums) -> None:
    weights, squares = sums.centred.count[:, 0], sums.centred.products.diagonal(axis1=1, axis2=2)
    overflowed = ~np.isfinite(np.hstack([weights, squares])).all(axis=0)
    if overflowed.any():
        names = np.array(["the weights", *reader.design.names, reader.roles.response.label])
        raise ShrinkwiseError(
            f"The values of {listing(names[overflowed].tolist())} are too large to square, "
            "beyond about 1e150. Change their units."
        )
