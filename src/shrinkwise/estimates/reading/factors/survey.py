"""Which cells have data, in an order that follows from the data and not from their names.

Folds and draws depend on the order of the columns, and so would otherwise depend on the names.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.core.centred import sum_by_group
from shrinkwise.estimates.reading.factors.coding import FactorCoding, Levels
from shrinkwise.estimates.reading.factors.terms import Component, FactorTerms, multiply
from shrinkwise.estimates.units import Census, Units

_COUNT, _MULTIPLIER, _SQUARE, _OBSERVED = range(4)  # where these start among a cell's sums
_KEPT_BITS = 36  # of a sum, so that the order in which rows were added breaks no tie
_MOST_REFINEMENTS = 2  # each is a pass; the ties that survive two are nearly always symmetries


def survey(terms: FactorTerms, source: Source[Units], census: Census) -> tuple[FactorCoding, Ints]:
    """The coding, and the number of units in each component's fullest cell."""
    add_up = partial(_cell_sums, terms=terms, centre=census.total / census.observed)
    ranks = [np.zeros(terms.cell_count(each), int) for each in terms.components]
    sums = source.reduce(partial(add_up, ranks=ranks))
    ranks = list(map(_ranked, ranks, sums))
    # Cells with the same data may still differ in the cells of other factors that they meet.
    for _ in range(_MOST_REFINEMENTS if len(ranks) > 1 else 0):
        if not any(map(_has_ties, ranks, sums)):
            break
        ranks = list(map(_ranked, ranks, source.reduce(partial(add_up, ranks=ranks))))
    levels = map(partial(_levels, terms, len(census.observed)), terms.components, ranks, sums)
    return FactorCoding(terms, tuple(levels)), np.array([each[:, _COUNT].max() for each in sums])


def _cell_sums(
    units: Units, terms: FactorTerms, centre: Floats, ranks: list[Ints]
) -> tuple[Floats, ...]:
    """(cells, traits) for each component."""
    units = units.take(np.flatnonzero(units.seen.any(axis=1)))
    y, se = np.where(units.seen, units.y - centre, 0), np.where(units.seen, units.se, 0)
    cells = [terms.cells(units.x, each) for each in terms.components]
    free = [multiply(units.x, each) for each in terms.free_products]
    # Logarithms, so that different sets of ranks seldom have the same sum.
    company = sum(np.log(at + 2 + rank[cells[at]] * np.pi) for at, rank in enumerate(ranks))
    own = np.column_stack([np.where(units.seen, 1.0, 0.0), se, y, y**2, units.follow, *free])
    traits = np.column_stack([own, company, (own.T * company).T])
    sums = []
    for component, cell in zip(terms.components, cells, strict=True):
        multiplier = multiply(units.x, component.multiplier)
        columns = np.column_stack([np.ones(len(units)), multiplier, multiplier**2, traits])
        sums.append(sum_by_group(columns, cell, terms.cell_count(component)))
    return tuple(sums)


def _ranked(rank: Ints, sums: Floats) -> Ints:
    """The ranks, with ties broken by the sums as far as they can be."""
    fraction, exponent = np.frexp(sums)
    rounded = np.ldexp(np.round(np.ldexp(fraction, _KEPT_BITS)), exponent - _KEPT_BITS)
    return np.unique(np.column_stack([rank, rounded]), axis=0, return_inverse=True)[1].ravel()


def _has_ties(rank: Ints, sums: Floats) -> bool:
    return bool(np.bincount(rank[sums[:, _COUNT] > 0]).max() > 1)


def _levels(terms: FactorTerms, d: int, component: Component, rank: Ints, sums: Floats) -> Levels:
    order = np.argsort(rank, kind="stable")
    total = sums[order].sum(axis=0)
    mean, square = total[[_MULTIPLIER, _SQUARE]] / total[_COUNT]
    # Where the cells have intercepts too, those belong at the middle of the data and not at 0.
    is_centred = bool(component.multiplier) and Component(component.factors, ()) in terms.components
    origin = float(mean) if is_centred else 0.0
    scale = max(float(square) - origin**2, 0.0) ** 0.5 or 1.0
    cells = order[sums[order, _COUNT] > 0]
    return Levels(cells, sums[cells, _OBSERVED : _OBSERVED + d] > 0, origin, scale, np.zeros(d))
