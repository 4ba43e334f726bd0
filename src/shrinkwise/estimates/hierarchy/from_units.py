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
from shrinkwise.estimates.hierarchy.fitted import FittedHierarchy
from shrinkwise.estimates.hierarchy.model import HierarchyModel
from shrinkwise.estimates.hierarchy.prior import FittedUnits, LearnedHierarchy, Starts
from shrinkwise.estimates.hierarchy.request import (
    check_request,
    fit_as_asked,
    pooled_predictor,
    read_terms,
    require_count_method,
    require_units,
)
from shrinkwise.estimates.hierarchy.terms import CentreTerms
from shrinkwise.estimates.learning import LearnLikelihood, refuse_circular, require_named_columns
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.likelihoods.linked import LinkedLikelihood, linked_likelihood
from shrinkwise.estimates.reading.layout import Layout
from shrinkwise.estimates.units import HEADROOM, OFFSET, Census, Units
from shrinkwise.formula.grouping import GroupingTerm
from shrinkwise.mixed.levels import RESIDUAL
from shrinkwise.mixed.links import CanonicalLink
from shrinkwise.mixed.rows import MixedRows, Observations

# A smaller standard error, as a share of the median one, changes no variance but would round them.
_LEAST_ERROR = 1e-4


class _Gathered(NamedTuple):
    """Each unit is a level of the model, so all come to one process."""

    units: Units
    labels: Table
    starts: Starts


class _Responses(NamedTuple):
    """Each unit's, as a row of the mixed model. A unit with no data has 0 for both arrays."""

    values: Floats  # less `origin`
    weights: Floats
    origin: float = 0.0
    link: CanonicalLink | None = None

    @classmethod
    def of_counts(cls, units: Units, kind: type[LinkedLikelihood]) -> _Responses:
        counts = [units.statistics[key][:, 0] for key in kind.counts]
        events, size = np.where(units.seen[:, 0], counts, 0)
        return cls(events / np.where(size > 0, size, 1), size, link=kind.canonical)

    @classmethod
    def of_estimates(cls, units: Units, likelihood: Likelihood) -> _Responses:
        y, se = (each[:, 0] for each in likelihood.raw_values(likelihood.prepared(units)))
        seen = units.seen[:, 0]
        origin, se = float(np.median(y[seen])), np.maximum(se, _LEAST_ERROR * np.median(se[seen]))
        return cls(np.where(seen, y - origin, 0), np.where(seen, se**-2.0, 0), origin)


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
    census = Census.of(units)
    require_units(layout.outcomes[0], census.used)
    terms = CentreTerms.learn(labels, units, factors, follows_freely=not options.chosen.is_blend)

    likelihood: Likelihood
    if kind := linked_likelihood(layout.columns):
        require_count_method(options, kind.canonical, layout.outcomes[0])
        responses = _Responses.of_counts(units, kind)
        hierarchy = _fit(layout, units, responses, terms, options).letting_go(options)
        likelihood = kind(unit_variance=hierarchy.unit_variance)
    else:
        likelihood = learn_likelihood(InMemory(_without_offset(units)), census, options)
        hierarchy = _fit(layout, units, _Responses.of_estimates(units, likelihood), terms, options)
        if likelihood.sets_outliers_aside:
            hierarchy = hierarchy.letting_go(options)
    return FittedUnits(layout, tables, starts).learned(hierarchy, likelihood, options)


def _fit(
    layout: Layout, units: Units, responses: _Responses, terms: CentreTerms, options: MeansOptions
) -> FittedHierarchy:
    rows, link = _as_rows(responses, units), responses.link
    model = HierarchyModel(
        rows=rows,
        sums=rows.linear_sums(),
        outer=terms.outer,
        traits=terms.traits,
        names=(terms.unit_name or RESIDUAL, *(each.label for each in terms.levels)),
        knows_scale=True,
        link=link,
        pooled_predictor=pooled_predictor(rows, link, layout.outcomes[0]) if link else 0.0,
    )
    return FittedHierarchy(
        model=model,
        fit=fit_as_asked(model, options),
        terms=terms,
        origin=np.array([responses.origin]),
        names=tuple(layout.design.names) if layout.design else (),
    )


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


def _as_rows(responses: _Responses, units: Units) -> MixedRows:
    """One row for each unit, in one block that has no rows to cut."""
    count = len(units)
    offset = units.statistics[OFFSET][:, 0] if OFFSET in units.statistics else 0.0
    columns = np.array([np.ones(count), responses.values])
    rows = Observations(columns, responses.weights, offset, [np.arange(count)])
    return MixedRows(InMemory(()), partial(_copy_of, rows), (count,), 1)


def _copy_of(rows: Observations, block: object) -> Observations:
    return rows._replace(columns=rows.columns.copy())
