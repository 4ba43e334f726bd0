"""The training rows: the passes that a fit makes over them, and the sums that it keeps."""

from __future__ import annotations

import copy
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.core.grams import Gram, block, total
from shrinkwise.formula.bases import Smooth
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.dates import DateColumns, refuse_dates_as_levels
from shrinkwise.formula.design import Design
from shrinkwise.formula.imputation import Gaps, learn_fills
from shrinkwise.formula.learning import learn_bases, no_rows_error
from shrinkwise.formula.parse import Formula
from shrinkwise.regression.sums.copies import copy_positions, find_originals
from shrinkwise.regression.sums.fold_grams import FoldGrams, terms_within_folds
from shrinkwise.regression.sums.fold_sums import FoldSums, gather_sums, gather_triangle
from shrinkwise.regression.sums.folds import SORTED_ROWS, FoldKeys, FoldPlan, Folds
from shrinkwise.regression.sums.group_effects import terms_within_groups
from shrinkwise.regression.sums.incomplete import IMPUTE_REMEDY, IncompleteRows
from shrinkwise.regression.sums.kept_rows import KeptRows, check_wide, is_too_wide_to_sum
from shrinkwise.regression.sums.packing import chunk_rows
from shrinkwise.regression.sums.rows import Roles, RowReader
from shrinkwise.regression.sums.sample import RowSample, sample_stride
from shrinkwise.regression.sums.working import WorkingDesign

# Up to this width a Gram matrix per fold costs no more than one, so `compare` gets them free.
_ALWAYS_FOLDED_WIDTH = 128


@dataclass(frozen=True)
class Specification:
    """What is to be read from the rows."""

    formula: Formula
    roles: Roles
    dates: DateColumns
    keep: Collection[int]  # terms, which come first among the working columns
    sub: Collection[int] | None  # and these next
    gaps: Gaps | None  # if they are imputed
    may_lose_most_rows: bool
    pairs: tuple[Smooth, ...] = ()  # those that s(.)^2 tries, which a first fit has chosen


class TrainingRows:
    """Reads the rows once for their sums, and again only when something needs it.

    Attributes
    ----------
    cluster_effects : frozenset of int
        The factors whose levels lie within clusters.
    copy_positions : array
        Those of the rows that repeat another, if there are enough to mislead.
    groups : array or None
        The sorted ids of the clusters or, without clusters, the times.
    limits : (2, width)
        The range of each of (1, design, response).
    """

    def __init__(self, source: Source[Columns], wanted: Specification, plan: FoldPlan) -> None:
        self.source, self.wanted, self.plan = source, wanted, plan
        # Finding the incomplete rows of a large table is a pass of its own. If its first rows
        # are complete, assume that all are, and look again only if the sums say otherwise.
        assume_complete = _is_large_and_starts_complete(source, wanted.roles)
        self._survey(assume_complete)
        by_fold = plan.is_needed or bool(wanted.roles.cluster or wanted.roles.time)
        sums = self._read_sums(by_fold)
        if assume_complete and sums.count < sums.rows_read:
            assumed = self.reader.design
            self._survey(assume_complete=False)
            if self.reader.design != assumed:
                sums = self._read_sums(by_fold)
        self.rows_read, self.log_weights = sums.rows_read, sums.log_weights

        design, counts = self.reader.design, sums.counts
        shift = sums.means() if design.has_intercept else sums.origin
        if wanted.roles.has_link:  # the intercept is not measured from the mean response
            shift[-1] = 0.0
        grams = sums.grams(shift)
        self.limits, self._sampled = sums.limits, sums.sampled
        del sums  # a wide design's take hundreds of megabytes
        self.cluster_effects = self._cluster_effects(grams, shift)
        # No held-out cluster can speak for its own effect, so only the user may doubt it.
        keep = {*wanted.keep, *self.cluster_effects} if wanted.sub is None else wanted.keep
        read_triangle = functools.partial(gather_triangle, source, self.reader, shift)
        self.working = WorkingDesign.of(
            design,
            total(grams),
            shift,
            int(counts.sum()),
            keep,
            wanted.sub or (),
            read_triangle,
        )
        if self.working.size == 0:
            raise ShrinkwiseError("The formula leaves nothing to fit. Add a term or the intercept.")
        if len(counts) == self.folds.count:
            self.by_fold = self._in_working_coordinates(grams, counts)

    @cached_property
    def by_fold(self) -> FoldGrams:
        """Each fold's sums. They take a pass if the fit itself had no use for them."""
        sums = self._read_sums(by_fold=True)
        self._sampled = sums.sampled
        return self._in_working_coordinates(sums.grams(self.working.shift), sums.counts)

    @property
    def copies(self) -> int:
        """The number of such rows."""
        return len(self.copy_positions)

    @property
    def sample(self) -> RowSample:
        """Some or all of the rows. They know their folds once `by_fold` has been read."""
        return RowSample.of(self._sampled, self.working.shift)

    def only(self, kept: Bools) -> TrainingRows:
        """The same rows and folds, with some of the working columns."""
        by_fold, columns = self.by_fold, np.flatnonzero(np.append(kept, True))
        rows = copy.copy(self)
        rows.working = self.working.only(kept)
        grams = [block(gram, columns) for gram in by_fold.grams]
        rows.by_fold = replace(by_fold, working=rows.working, grams=grams)
        return rows

    def _cluster_effects(self, grams: Sequence[Gram], shift: Floats) -> frozenset[int]:
        design, roles = self.reader.design, self.reader.roles
        if not roles.cluster:
            return frozenset()
        if not roles.time:
            return terms_within_folds(design, np.array([gram[0] for gram in grams]), shift)
        # Folds that run forward cut across the clusters, so their sums say nothing of them.
        return terms_within_groups(self.source, self.reader, roles.cluster_ids)

    def _survey(self, assume_complete: bool) -> None:
        """Learn the design, deal the folds, and count the rows that are lost."""
        formula, roles, source = self.wanted.formula, self.wanted.roles, self.source
        dealt_by = self._roles_for_folds()

        def gather(rows: Columns, used: Bools) -> tuple[FoldKeys, IncompleteRows]:
            return FoldKeys.of(dealt_by, rows, used), IncompleteRows.of(roles, rows, used)

        if assume_complete:
            learned = learn_bases(formula, source, left_out=None)
            keys, self.incomplete = FoldKeys({0: len(header(source))}), IncompleteRows({}, 0, 0)
        else:
            remedy = "" if roles.imputes else IMPUTE_REMEDY
            learned = learn_bases(formula, source, roles.left_out, gather, remedy=remedy)
            keys, self.incomplete = learned.gathered
        if not self.wanted.may_lose_most_rows:
            self.incomplete.refuse_losing_most(roles)
        design = Design.of(formula, learned).extended(self.wanted.pairs)
        if not isinstance(source, InMemory):
            refuse_dates_as_levels(design)
        if dates := {n: how for n, how in self.wanted.dates.items() if n in design.variables}:
            design = replace(design, dates=dates)
        if is_too_wide_to_sum(design):
            check_wide(design, roles, self.incomplete.used or len(header(source)))
        if roles.imputes:
            chunk = chunk_rows(sum(design.sizes) + 1, header(source))
            design = learn_fills(design, source, roles.row_weights, chunk)
        self.reader = RowReader(design, roles)
        # Rows of different levels may be alike in all else, and are no copies.
        originals = None if roles.factors else find_originals(source, roles, design, keys)
        self.copy_positions = copy_positions(keys, originals)
        self.folds = Folds.deal(keys, self.plan.count, self.plan.seed, originals)
        groups = keys.clusters or keys.times
        self.groups = groups.values if groups else None
        self._stride = sample_stride(sum(keys.lengths.values()), self.reader.width)

    def _roles_for_folds(self) -> Roles:
        return self.wanted.roles

    def _folds_to_sum(self, by_fold: bool) -> Folds:
        by_fold = by_fold or self.reader.width <= _ALWAYS_FOLDED_WIDTH
        return self.folds if by_fold else self.folds.single()

    def _read_sums(self, by_fold: bool) -> FoldSums | KeptRows:
        reader = self.reader
        sums: FoldSums | KeptRows
        if is_too_wide_to_sum(reader.design):
            sums = KeptRows.gather(self.source, reader, self.folds)
        else:
            sums = gather_sums(self.source, reader, self._folds_to_sum(by_fold), self._stride)
        if sums.count == 0:
            raise no_rows_error(header(self.source), reader.roles.required)
        _refuse_overflow(reader, sums)
        return sums

    def _in_working_coordinates(self, grams: Sequence[Gram], counts: Ints) -> FoldGrams:
        filled, coordinates = np.flatnonzero(counts), self.working.coordinates
        forecasts = self.plan.count if self.reader.roles.time else None
        working_grams = [coordinates.gram(grams[fold]) for fold in filled.tolist()]
        return FoldGrams(self.working, working_grams, counts[filled], filled, forecasts)


def _is_large_and_starts_complete(source: Source[Columns], roles: Roles) -> bool:
    if not isinstance(source, InMemory) or roles.cluster or roles.time or roles.imputes:
        return False
    rows = source.whole
    return len(rows) > SORTED_ROWS and not roles.left_out(rows.rows(0, SORTED_ROWS)).any()


def _refuse_overflow(reader: RowReader, sums: FoldSums | KeptRows) -> None:
    overflowed = ~np.isfinite(sums.squares())
    if overflowed.any():
        names = np.array(["the weights", *reader.design.names, reader.roles.response.label])
        raise ShrinkwiseError(
            f"The values of {listing(names[overflowed].tolist())} are too large to square, "
            "beyond about 1e150. Change their units."
        )
