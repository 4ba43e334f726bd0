"""The training rows, and everything that takes a pass over them."""

from __future__ import annotations

import functools
from collections.abc import Collection
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design
from shrinkwise.formula.learning import learn_bases, no_rows_error
from shrinkwise.formula.parse import Formula
from shrinkwise.regression.folds import SORTED_ROWS, Census, Folds
from shrinkwise.regression.inference import Covariance, robust_covariance
from shrinkwise.regression.moments import Moments, gather_moments, gather_triangle
from shrinkwise.regression.options import Options
from shrinkwise.regression.problem import Problem, refuse_extreme_scales
from shrinkwise.regression.rows import Reader, Roles
from shrinkwise.regression.training import Training

# Up to this width a Gram matrix per fold costs no more than one, so `compare` gets them free.
_ALWAYS_FOLDED_WIDTH = 128


class Sample:
    """Reads the rows once for their sums, and again only when something needs it."""

    def __init__(
        self,
        source: Source[Columns],
        formula: Formula,
        roles: Roles,
        options: Options,
        keep: Collection[int],
        sub: Collection[int],
    ) -> None:
        self.source, self.options = source, options
        # Finding the incomplete rows of a large table is a pass of its own. If its first rows
        # are complete, assume that all are, and look again only if the sums say otherwise.
        hopeful = isinstance(source, InMemory) and len(source.whole) > SORTED_ROWS
        hopeful = hopeful and roles.cluster is None
        hopeful = hopeful and not roles.left_out(header(source).rows(0, SORTED_ROWS)).any()
        self.reader, self._dealt = self._survey(formula, roles, hopeful)
        moments = self._read_moments(options.needs_folds)
        if hopeful and moments.count < moments.rows:
            assumed = self.reader.design
            self.reader, self._dealt = self._survey(formula, roles, hopeful=False)
            if self.reader.design != assumed:
                moments = self._read_moments(options.needs_folds)
        self.rows, self.log_weights = moments.rows, moments.log_weights
        read_triangle = functools.partial(gather_triangle, source, self.reader)
        self.problem = Problem.of(self.reader.design, moments, keep, sub, read_triangle)
        if self.problem.size == 0:
            raise ShrinkwiseError("The formula leaves nothing to fit. Add a term or the intercept.")
        self.whole = Training(self.problem)
        if len(moments.counts) == self._dealt.count:
            self.folds = self._in_working_coordinates(moments)

    def _survey(self, formula: Formula, roles: Roles, hopeful: bool) -> tuple[Reader, Folds]:
        if hopeful:
            learned = learn_bases(formula, self.source, left_out=None)
        else:
            census = functools.partial(Census.of, roles)
            learned = learn_bases(formula, self.source, roles.left_out, census)
        folds = Folds.deal(learned.gathered or Census(), self.options.folds, self.options.seed)
        return Reader(Design.of(formula, learned), roles), folds

    def _read_moments(self, by_fold: bool) -> Moments:
        reader = self.reader
        by_fold = by_fold or reader.width <= _ALWAYS_FOLDED_WIDTH
        moments = gather_moments(self.source, reader, self._dealt if by_fold else Folds.single())
        if moments.count == 0:
            raise no_rows_error(header(self.source), reader.roles.names)
        refuse_extreme_scales(reader.design, reader.roles.response.label, moments)
        return moments.centred() if reader.design.has_intercept else moments

    def _in_working_coordinates(self, moments: Moments) -> tuple[list[Floats], Ints]:
        filled = np.flatnonzero(moments.counts)
        grams = [self.problem.coordinates.gram(moments.grams[fold]) for fold in filled]
        return grams, moments.counts[filled]

    @cached_property
    def folds(self) -> tuple[list[Floats], Ints]:
        """Each fold's working Gram matrix, and its number of rows."""
        moments = self._read_moments(by_fold=True).about(self.problem.shift)
        return self._in_working_coordinates(moments)

    @cached_property
    def robust(self) -> Covariance:
        """The full model's HC3 or clustered covariance."""
        return robust_covariance(self.whole, self.source, self.reader)
