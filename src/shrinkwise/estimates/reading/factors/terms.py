"""A design's terms with no baseline left out, and a table's covariates in compact form."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.errors import listing, warn
from shrinkwise.data.levels import factorize, find_levels
from shrinkwise.data.table import Table
from shrinkwise.formula.bases import Factor, level_values
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design

UNKNOWN = -1  # the code of a level, or of a cell, that is not among those learned

# Columns of the compact form that are multiplied together. None make the constant 1.
Product = tuple[int, ...]


class Component(NamedTuple):
    """Exchangeable effects: one for each cell, which is a combination of some factors' levels."""

    factors: tuple[int, ...]  # their places in the design; none for a column of numbers alone
    multiplier: Product  # makes the effects slopes


@dataclass(frozen=True)
class FactorTerms:
    """The compact form has a column of codes for each factor, and the other bases' own columns."""

    design: Design

    def read(self, table: Table) -> Floats:
        """The compact form, NaN throughout a row that has a missing value."""
        design, rows = self.design, Columns.of(table, self.design.variables)
        rows.refuse_infinite(design.number_variables)
        missing = rows.missing(design.variables)
        parts = [
            self._codes(design.factors[place], rows, missing)[None]
            if place in design.factors
            else basis.columns(rows, design.scalings, None)
            for place, basis in enumerate(design.bases)
        ]
        compact = np.vstack(parts).T
        compact[missing] = np.nan
        design.beyond_splines(rows, warning=True)
        return compact

    @cached_property
    def design_columns(self) -> list[tuple[Component, int]]:
        """The component and the cell of each of the design's own columns."""
        columns = []
        for term in self.design.terms:
            places = [part.basis for part in term]
            ranges = [range(part.first_column, self.design.sizes[part.basis]) for part in term]
            factors = tuple(sorted(set(places) & set(self.design.factors)))
            for picks in itertools.product(*ranges):
                picked, cell = dict(zip(places, picks, strict=True)), 0
                for place in factors:
                    cell = cell * self.design.sizes[place] + picked.pop(place)
                multiplier = sorted(self._starts[place] + at for place, at in picked.items())
                columns.append((Component(factors, tuple(multiplier)), cell))
        return columns

    @cached_property
    def components(self) -> list[Component]:
        """Those of the terms that hold a factor, even if it has one level and so no column."""
        components = []
        for term in self.design.terms:
            factors = sorted(part.basis for part in term if part.basis in self.design.factors)
            numbers = [
                range(self._starts[part.basis] + part.first_column, self._starts[part.basis + 1])
                for part in sorted(term)
                if part.basis not in factors
            ]
            if factors:
                components += [
                    Component(tuple(factors), each) for each in itertools.product(*numbers)
                ]
        return components

    @cached_property
    def free_products(self) -> list[Product]:
        """The columns that are never shrunk: the terms with no factor, and the average slopes."""
        plain = [each.multiplier for each, _ in self.design_columns if not each.factors]
        slopes = [each.multiplier for each in self.components if each.multiplier]
        return list(dict.fromkeys(plain + slopes))

    def cell_count(self, component: Component) -> int:
        """The number of combinations of its factors' levels."""
        return math.prod(self.design.sizes[place] for place in component.factors)

    def cells(self, compact: Floats, component: Component) -> Ints:
        """Each row's cell, or `UNKNOWN`."""
        cells, is_known = np.zeros(len(compact)), np.ones(len(compact), bool)
        for place in component.factors:
            codes = compact[:, self._starts[place]]
            cells, is_known = cells * self.design.sizes[place] + codes, is_known & (codes >= 0)
        return np.where(is_known, cells, UNKNOWN).astype(int)

    @cached_property
    def _starts(self) -> list[int]:
        sizes = enumerate(self.design.sizes)
        widths = [1 if place in self.design.factors else size for place, size in sizes]
        return list(itertools.accumulate(widths, initial=0))

    def _codes(self, factor: Factor, rows: Columns, missing: Bools) -> Floats:
        values = level_values(factor.argument, rows, self.design.scalings)
        codes, labels = factorize(values, factor.label)
        places = np.array([*find_levels(labels, factor.levels), np.nan])[codes]
        if (is_new := (places == UNKNOWN) & ~missing).any():
            names = listing([repr(labels[code]) for code in np.unique(codes[is_new])])
            warn(
                f"{factor.label!r} has level(s) unseen in training: {names}. Those rows are "
                "given the average of the levels, and wider intervals."
            )
        return places


def multiply(compact: Floats, product: Product) -> Floats:
    """(n,): the product's value in each row."""
    return compact[:, list(product)].prod(axis=1)
