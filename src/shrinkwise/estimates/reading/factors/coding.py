"""From the compact form to a column for every level that has data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.estimates.reading.factors.terms import UNKNOWN, Component, FactorTerms, multiply
from shrinkwise.estimates.units import Units


@dataclass(frozen=True)
class Levels:
    """What the units with data showed of one component."""

    cells: Ints  # those with data, in the order of their columns
    observed: Bools  # (cells, d) the outcomes that each has data on
    origin: float  # of the multiplier, which is standardised
    scale: float
    new_variance: Floats  # (d,) of the effect of a cell with no data


@dataclass(frozen=True)
class FactorCoding:
    """The columns are the terms' free products, and then each component's cells."""

    terms: FactorTerms
    levels: tuple[Levels, ...] = ()  # for each component, once they are learned

    @cached_property
    def spans(self) -> list[range]:
        """The columns of each component."""
        sizes = [len(each.cells) for each in self.levels]
        ends = accumulate(sizes, initial=len(self.terms.free_products))
        return [range(start, stop) for start, stop in pairwise(ends)]

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.spans[-1].stop

    @cached_property
    def observed(self) -> Bools:
        """(columns + 1, d): the outcomes that each has data on. The last row serves `UNKNOWN`."""
        observed = np.ones((self.width + 1, len(self.levels[0].new_variance)), bool)
        observed[self.spans[0].start : UNKNOWN] = np.vstack([each.observed for each in self.levels])
        observed[UNKNOWN] = False
        return observed

    def expanded(self, units: Units) -> Units:
        """With the columns as `x`, and the variance of the effects that have no data."""
        compact = units.x
        x, variance = np.zeros((len(units), self.width)), np.zeros_like(units.y)
        for column, product in enumerate(self.terms.free_products):
            x[:, column] = multiply(compact, product)
        for component, levels, columns in self._located(compact):
            multiplier = (multiply(compact, component.multiplier) - levels.origin) / levels.scale
            has_column = columns != UNKNOWN
            x[has_column, columns[has_column]] = multiplier[has_column]
            if_new = np.nan_to_num(multiplier[:, None] ** 2) * levels.new_variance
            variance += np.where(self.observed[columns], 0, if_new)
        x[np.isnan(compact[:, 0])] = np.nan
        return replace(units, x=x, centre_variance=variance)

    def has_new_level(self, compact: Floats) -> Bools:
        """(n, d): where a row is in a cell that had no data on an outcome."""
        return ~np.all([self.observed[columns] for *_, columns in self._located(compact)], axis=0)

    def with_new_variances(self, variances: Floats) -> FactorCoding:
        """From an array (components, d)."""
        pairs = zip(self.levels, variances, strict=True)
        return replace(self, levels=tuple(replace(each, new_variance=row) for each, row in pairs))

    def to_design(self) -> Floats:
        """The matrix that turns these columns into the design's own, for rows with data."""
        terms = self.terms
        matrix = np.zeros((self.width, len(terms.design_columns)))
        for at, (component, cell) in enumerate(terms.design_columns):
            if not component.factors:
                matrix[terms.free_products.index(component.multiplier), at] = 1
                continue
            levels, columns = self._by_component[component]
            if columns[cell] != UNKNOWN:
                matrix[columns[cell], at] = levels.scale
                if levels.origin:
                    intercepts = self._by_component[Component(component.factors, ())][1]
                    matrix[intercepts[cell], at] = levels.origin
        return matrix

    @cached_property
    def _by_component(self) -> dict[Component, tuple[Levels, Ints]]:
        """With the column of each cell. A last entry serves the cell `UNKNOWN`."""
        found = {}
        for each, levels, span in zip(self.terms.components, self.levels, self.spans, strict=True):
            columns = np.full(self.terms.cell_count(each) + 1, UNKNOWN)
            columns[levels.cells] = span
            found[each] = levels, columns
        return found

    def _located(self, compact: Floats) -> Iterator[tuple[Component, Levels, Ints]]:
        for component, (levels, columns) in self._by_component.items():
            yield component, levels, columns[self.terms.cells(compact, component)]
