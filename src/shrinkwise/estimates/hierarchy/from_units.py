"""A hierarchy over a table that has a row for each unit, as in `means` and `rates`."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.table import Table
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.hierarchy.fitted import RESIDUAL, FittedHierarchy
from shrinkwise.estimates.hierarchy.model import HierarchyModel
from shrinkwise.estimates.hierarchy.prior import FittedUnits, LearnedHierarchy, Starts
from shrinkwise.estimates.hierarchy.request import (
    check_link,
    check_request,
    fit_as_asked,
    read_terms,
    require_units,
)
from shrinkwise.estimates.hierarchy.terms import CentreTerms
from shrinkwise.estimates.learning import LearnLikelihood, refuse_circular, require_named_columns
from shrinkwise.estimates.likelihoods.linked import LINKED
from shrinkwise.estimates.reading.layout import Layout
from shrinkwise.estimates.units import HEADROOM, OFFSET, Census, Units
from shrinkwise.formula.grouping import GroupingTerm
from shrinkwise.mixed.rows import MixedRows, Observations


class _Gathered(NamedTuple):
    """Each unit is a level of the model, so all come to one process."""

    units: Units
    labels: Table
    starts: Starts


def learn_pooled_units(
    layout: Layout, tables: Source[Table], learn_likelihood: LearnLikelihood, options: MeansOptions
) -> LearnedHierarchy:
    """Fit the rows of `tables`. Counts get a likelihood on the scale of their link."""
    check_request(options, len(layout.outcomes))
    options.check_data(1, layout.follow is not None)
    _refuse_unoffered(layout)
    require_named_columns(tables)
    design, factors = read_terms("covariates", options.covariates, tables)
    layout = replace(layout, design=design)
    refuse_circular(layout)
    layout.check_partitions(tables)
    units, labels, starts = _gather(layout, tables, factors)
    name, census = layout.outcomes[0], Census.of(units)
    require_units(name, census.used, 0)
    terms = CentreTerms.learn(labels, units, factors, (), 1, not options.chosen.is_blend)

    counted = next((each for each in LINKED if isinstance(layout.columns, each.columns_type)), None)
    link, overall, origin = counted.canonical if counted else None, 0.0, np.zeros(1)
    if counted:
        events, size = (units.statistics[key][:, 0] for key in counted.counts)
        response, weight = np.where(
            units.seen[:, 0], [events / np.where(size > 0, size, 1), size], 0
        )
        overall = check_link(options, counted.canonical, response @ weight, weight.sum(), name)
    else:
        likelihood = learn_likelihood(InMemory(_without_offset(units)), census, options)
        y, se = (each[:, 0] for each in likelihood.raw_values(likelihood.prepared(units)))
        origin = np.median(y[units.seen[:, 0]], keepdims=True)
        response, weight = np.where(units.seen[:, 0], [y - origin, se**-2.0], 0)
    rows = _as_rows(response, weight, units)
    names = terms.unit_name or RESIDUAL, *(":".join(each.columns) for each in terms.levels)
    overall -= (
        np.average(units.statistics[OFFSET][:, 0], weights=weight)
        if OFFSET in units.statistics
        else 0
    )
    model = HierarchyModel(
        rows, rows.linear_sums(), terms.outer, names, link, True, overall, terms.traits
    )
    fit = fit_as_asked(model, options)
    if not options.chosen.is_linear and (counted or likelihood.sets_outliers_aside):
        fit = model.letting_go(fit)
    hierarchy = FittedHierarchy(
        model, fit, terms, origin, (), tuple(design.names) if design else ()
    )
    if counted:
        likelihood = counted(unit_variance=hierarchy.unit_variance)
    return FittedUnits(layout, tables, starts).learned(hierarchy, likelihood, options)


def _refuse_unoffered(layout: Layout) -> None:
    if layout.long:
        raise ShrinkwiseError(
            "A term such as (1|g) takes no outcome=. Fit each outcome's rows alone."
        )
    if HEADROOM in layout.columns.statistics:
        raise ShrinkwiseError(
            "suppressed= takes no term such as (1|g). Name that factor as an ordinary covariate: "
            "the default shrinks its effects too."
        )


def _gather(layout: Layout, tables: Source[Table], factors: Sequence[GroupingTerm]) -> _Gathered:
    names = list(
        dict.fromkeys([*layout.ids[:1], *(name for each in factors for name in each.columns)])
    )
    for name in layout.input_columns:
        header(tables).require(name)

    def part(table: Table) -> list[tuple[int | None, Units, pd.DataFrame]]:
        labels = pd.DataFrame({name: table.series(name) for name in names})
        return [(table.partition, layout.read(table).units, labels)]

    partitions, units, labels = zip(*tables.reduce(part, size=sys.maxsize), strict=True)
    starts = dict(zip(partitions, itertools.accumulate(map(len, units), initial=0), strict=False))
    table = Table.of(pd.concat(labels), layout.ids[0] if len(layout.ids) == 1 else None)
    return _Gathered(reduce(Units.join, units), table, starts)


def _without_offset(units: Units) -> Units:
    statistics = {name: each for name, each in units.statistics.items() if name != OFFSET}
    return replace(units, statistics=statistics)


def _as_rows(response: Floats, weight: Floats, units: Units) -> MixedRows:
    """One row for each unit, in one block that has no rows to cut."""
    count = len(units)
    offset = units.statistics[OFFSET][:, 0] if OFFSET in units.statistics else 0.0
    rows = Observations(np.array([np.ones(count), response]), weight, offset, [np.arange(count)])
    return MixedRows(InMemory(()), partial(_copy_of, rows), (count,), 1)


def _copy_of(rows: Observations, block: object) -> Observations:
    return rows._replace(columns=rows.columns.copy())
