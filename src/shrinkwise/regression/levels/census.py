"""How the rows fall into factors and clusters: their counts, singletons, and what nests in what."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import Source, add, header
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.grouping import GroupingTerm
from shrinkwise.formula.learning import no_rows_error
from shrinkwise.mixed.kernels import add_by_level
from shrinkwise.mixed.levels import NO_LEVEL
from shrinkwise.mixed.sums import block_size
from shrinkwise.regression.levels.groupings import Grouping, with_codes
from shrinkwise.regression.sums.rows import Roles

Result = TypeVar("Result")
Codes = dict[Grouping, Ints]


@dataclass(frozen=True)
class LevelCensus:
    """A singleton is alone in an absorbed level, if need be once other singletons are gone.

    Its level fits it exactly, so it says nothing of the other terms, and is not counted.
    """

    source: Source[Columns]  # with every grouping's codes
    absorbed: tuple[Grouping, ...]
    shrunk: tuple[Grouping, ...]
    clusters: tuple[Grouping, ...]  # none, one, or two and their combinations
    counts: dict[Grouping, Ints]  # of each level's rows
    singletons: int
    sizes: dict[Grouping, int]  # of levels, but for those that have only singletons
    parents: dict[tuple[Grouping, Grouping], Ints]  # of a factor's levels, in what it nests in

    @classmethod
    def of(cls, source: Source[Columns], roles: Roles) -> LevelCensus:
        """Three passes, and two more if there are singletons."""
        clusters = [GroupingTerm.of(name) for name in roles.clusters]
        if len(clusters) > 1:
            clusters.append(GroupingTerm.of(*roles.clusters))
        terms = list(dict.fromkeys([*roles.absorbed, *roles.shrunk, *clusters]))
        source, groupings = with_codes(source, terms, roles.left_out)
        if not len(groupings[0]):
            raise no_rows_error(header(source), roles.required)
        absorbed, shrunk, clustered = (
            tuple(groupings[terms.index(term)] for term in some)
            for some in (roles.absorbed, roles.shrunk, clusters)
        )
        counted = _CountedRows(source, groupings, {})
        counts = remaining = counted.counts()
        if any((counts[factor] == 1).any() for factor in absorbed):
            counted = _CountedRows(source, groupings, _emptied_levels(counted, absorbed))
            remaining = counted.counts()
        singletons = int(counts[groupings[0]].sum() - remaining[groupings[0]].sum())
        sizes = {each: int(np.count_nonzero(own)) for each, own in remaining.items()}
        parents = _parents(counted, (*absorbed, *shrunk), sizes)
        return cls(source, absorbed, shrunk, clustered, counts, singletons, sizes, parents)

    @property
    def factors(self) -> tuple[Grouping, ...]:
        """In the order in which their levels are numbered."""
        return self.absorbed + self.shrunk

    @property
    def absorbed_df(self) -> int:
        """What the absorbed levels use beyond the intercept, as fixest counts it."""
        return self.singletons + sum(self.sizes[factor] - 1 for factor in self.absorbed)

    def nests(self, factor: Grouping, outer: Grouping) -> bool:
        """Whether each of a factor's levels lies within one level of `outer`."""
        return (factor, outer) in self.parents


@dataclass(frozen=True)
class _CountedRows:
    """The training rows, but for those in some levels."""

    source: Source[Columns]
    groupings: Sequence[Grouping]
    emptied: dict[Grouping, Bools]

    def reduce(
        self, function: Callable[[Codes], Result], combine: Callable[[Result, Result], Result] = add
    ) -> Result:
        groupings, emptied = self.groupings, self.emptied  # a task must not carry the source

        def of_block(rows: Columns) -> Result:
            kept = groupings[0].codes(rows) != NO_LEVEL
            for factor, is_emptied in emptied.items():
                kept &= ~is_emptied[factor.codes(rows)]
            chosen: slice | Bools = slice(None) if kept.all() else kept
            return function({each: each.codes(rows)[chosen] for each in groupings})

        return self.source.reduce(of_block, combine, block_size(list(map(len, groupings))))

    def counts(self) -> dict[Grouping, Ints]:
        counts = self.reduce(
            lambda codes: tuple(np.bincount(own, minlength=len(at)) for at, own in codes.items())
        )
        return dict(zip(self.groupings, counts, strict=True))


def _emptied_levels(counted: _CountedRows, factors: Sequence[Grouping]) -> dict[Grouping, Bools]:
    """The levels left with no row once singletons have been taken away, again and again.

    Each level holds its count and the sums of its rows' codes, which for a single row are that
    row's codes. So rows can be taken away with no further pass.
    """

    def code_sums(codes: Codes) -> tuple[Floats, ...]:
        columns = np.array([np.ones(len(codes[factors[0]])), *map(codes.get, factors)])
        sums = tuple(np.zeros((len(factor), len(columns))) for factor in factors)
        for factor, own in zip(factors, sums, strict=True):
            add_by_level(columns, codes[factor], own)
        return sums

    sums = counted.reduce(code_sums)
    pending = [(own, np.arange(len(own))) for own in sums]
    while pending:
        own, levels = pending.pop()
        alone = own[levels[own[levels, 0] == 1]]
        if len(alone):
            for other, codes in zip(sums, alone[:, 1:].T.astype(np.intp), strict=True):
                np.subtract.at(other, codes, alone)
                pending.append((other, np.unique(codes)))
    return {factor: own[:, 0] == 0 for factor, own in zip(factors, sums, strict=True)}


def _parents(
    counted: _CountedRows, factors: Sequence[Grouping], sizes: dict[Grouping, int]
) -> dict[tuple[Grouping, Grouping], Ints]:
    """A level lies within another if the greatest code that its rows have there is the least."""
    parents: dict[tuple[Grouping, Grouping], Ints]
    parents = {(factor, factor): np.arange(len(factor)) for factor in factors}
    pairs = [
        (factor, outer)
        for factor in factors
        for outer in counted.groupings
        if outer is not factor and sizes[outer] <= sizes[factor]
    ]

    def extremes(codes: Codes) -> list[Ints]:
        found = []
        for factor, outer in pairs:
            last, minus_first = ends = np.full((2, len(factor)), -len(outer))
            np.maximum.at(last, codes[factor], codes[outer])
            np.maximum.at(minus_first, codes[factor], -codes[outer])
            found.append(ends)
        return found

    if pairs:
        found = counted.reduce(extremes, lambda one, other: list(map(np.maximum, one, other)))
        for pair, (last, minus_first) in zip(pairs, found, strict=True):
            if (last <= -minus_first).all():
                parents[pair] = np.maximum(last, 0)
    return parents
