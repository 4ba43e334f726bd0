"""Columns of labels as numbered levels, which every later pass reads as plain integers."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Ints
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.core.threads import in_threads
from shrinkwise.data.table import Table
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.grouping import GroupingTerm
from shrinkwise.mixed.levels import NO_LEVEL, Levels
from shrinkwise.regression.sums.folds import shuffled_folds
from shrinkwise.regression.sums.rows import label_ids


@dataclass(frozen=True, eq=False)
class Grouping:
    """The levels of a factor, or the clusters, that the training rows have."""

    levels: Levels

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def label(self) -> str:
        """Its name in results."""
        return self.levels.label

    @property
    def _view(self) -> str:
        return f"(1|{self.levels.columns!r})"

    def added_to(self, rows: Columns, codes: Ints) -> Columns:
        """All rows of a table or partition, from any run of which `codes` can then be read."""
        return replace(rows, views=rows.views | {self._view: codes})

    def codes(self, rows: Columns) -> Ints:
        """Each row's level, or NO_LEVEL."""
        return rows.view(self._view)

    def dealt(self, folds: int, seed: int) -> Ints:
        """A fold for each level, whatever the order of the rows."""
        columns = self.levels.columns
        labels = Columns.of(Table.of(self.levels.labels), columns)
        pattern = np.empty(len(self), dtype=np.int8)
        order = np.lexsort([label_ids(labels, name) for name in columns])
        pattern[order] = shuffled_folds(len(self), folds, seed)
        return pattern


def with_codes(
    source: Source[Columns], terms: Sequence[GroupingTerm], left_out: Callable[[Columns], Bools]
) -> tuple[Source[Columns], list[Grouping]]:
    """One pass for each term's levels; and the rows with their codes, which those left out lack."""

    def survey(rows: Columns) -> list[tuple[Levels, Ints]]:
        unused = left_out(rows)
        return list(in_threads(lambda term: _levels_in_use(rows, term, unused), terms))

    def added(rows: Columns, codes: Sequence[Ints]) -> Columns:
        for grouping, own in zip(groupings, codes, strict=True):
            rows = grouping.added_to(rows, own)
        return rows

    if isinstance(source, InMemory):
        levels, codes = zip(*survey(source.whole), strict=True)
        groupings = list(map(Grouping, levels))
        return source.map(lambda rows: added(rows, codes)), groupings

    def coded(rows: Columns) -> Columns:
        unused = left_out(rows)
        found = (each.levels.codes(rows.table) for each in groupings)
        return added(rows, [np.where(unused, NO_LEVEL, own) for own in found])

    levels = source.reduce(lambda rows: tuple(own for own, _ in survey(rows)), size=sys.maxsize)
    groupings = list(map(Grouping, levels))
    return source.map(coded), groupings


def _levels_in_use(rows: Columns, term: GroupingTerm, unused: Bools) -> tuple[Levels, Ints]:
    levels, codes = Levels.of(rows.table, term.columns)
    if not unused.any():
        return levels, codes
    codes[~unused], seen = pd.factorize(codes[~unused])
    codes[unused] = NO_LEVEL
    return Levels(levels.labels.take(seen).reset_index(drop=True)), codes
