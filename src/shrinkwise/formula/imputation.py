"""Keeping rows that lack a predictor: its columns get their means, and a term marks the row."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.formula.atoms import Atom
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design
from shrinkwise.formula.parse import Formula, Term


def count_missing(rows: Columns, names: Sequence[str], among: Bools) -> Ints:
    """For each column, how many of the rows `among` lack it."""
    if not among.any():
        return np.zeros(len(names), dtype=np.int64)
    return np.array([np.count_nonzero(rows.missing([name]) & among) for name in names], np.int64)


@dataclass(frozen=True)
class Gaps:
    """The predictors that some rows lack."""

    counts: dict[str, int]
    rows: int

    @classmethod
    def of(
        cls, source: Source[Columns], names: Sequence[str], left_out: Callable[[Columns], Bools]
    ) -> Gaps:
        """One pass, over the rows that are used."""

        def of_block(rows: Columns) -> tuple[Ints, int]:
            used = ~left_out(rows)
            return count_missing(rows, names, used), int(np.count_nonzero(used))

        counts, rows = source.reduce(of_block)
        return cls(
            {n: count for n, count in zip(names, counts.tolist(), strict=True) if count}, rows
        )

    @property
    def empty(self) -> list[str]:
        """The columns with no value at all, from which nothing can be learned."""
        return [name for name, count in self.counts.items() if count == self.rows]

    def extend(self, formula: Formula) -> Formula:
        """The formula without the empty columns, and with an indicator for each other gap."""
        terms = [term for term in formula.terms if not _columns(term) & set(self.empty)]
        used = {name for term in terms for name in _columns(term)}
        indicators = [(Atom.indicator(name),) for name in self.counts if name in used]
        return replace(formula, terms=(*terms, *indicators))


def with_indicators(given: Formula, extended: Formula, terms: Collection[int]) -> set[int]:
    """The places in the extended formula of these terms, and of their columns' indicators."""
    chosen = [given.terms[term] for term in terms]
    names = {name for term in chosen for name in _columns(term)}
    return {
        place
        for place, term in enumerate(extended.terms)
        if term in chosen or (term[0].is_indicator and _columns(term) <= names)
    }


def _columns(term: Term) -> set[str]:
    return {name for atom in term for name in atom.argument.columns}


def learn_fills(
    design: Design, source: Source[Columns], weights: Callable[[Columns], Floats], chunk: int
) -> Design:
    """One pass for the mean of each basis. Rows that are left out have a weight of 0."""

    def of_block(block: Columns) -> tuple[Floats, Floats]:
        totals, counts = np.zeros(sum(design.sizes)), np.zeros(sum(design.sizes))
        for rows in block.chunks(chunk, design.number_variables):
            rows.refuse_infinite(design.number_variables)  # a spline would make a gap of it
            row_weights = weights(rows)
            values = np.vstack([np.empty((0, len(rows))), *design.basis_values(rows, any_level)])
            is_known = np.isfinite(values)
            totals += np.where(is_known, values, 0.0) @ row_weights
            counts += np.where(is_known, row_weights, 0.0).sum(axis=1)
        return totals, counts

    totals, counts = source.reduce(of_block)
    means = np.divide(totals, counts, out=np.zeros_like(totals), where=counts > 0)
    by_basis = np.split(means, np.cumsum(design.sizes))[:-1]
    return replace(design, fills=tuple(tuple(each.tolist()) for each in by_basis))


def any_level(rows: Columns) -> Bools:
    """Lets every row have an unseen level, whose indicators are then NaN."""
    return np.ones(len(rows), dtype=bool)
