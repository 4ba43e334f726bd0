"""A mixed model of a table that has a row for each observation, as in `groups`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.table import Table
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.hierarchy.fitted import FittedHierarchy
from shrinkwise.estimates.hierarchy.model import HierarchyModel
from shrinkwise.estimates.hierarchy.prior import FittedUnits, LearnedHierarchy
from shrinkwise.estimates.hierarchy.request import (
    check_link,
    fit_as_asked,
    read_terms,
    require_units,
)
from shrinkwise.estimates.hierarchy.terms import CentreTerms, has_case_mix, require_levels
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.likelihoods.linked import LINKED
from shrinkwise.estimates.likelihoods.normal import find_origin
from shrinkwise.estimates.likelihoods.rows.choice import learn_numbers, never_varies
from shrinkwise.estimates.likelihoods.rows.pooled import PooledLikelihood
from shrinkwise.estimates.reading.bounds import Bounds
from shrinkwise.estimates.reading.hierarchy.groups import (
    WEIGHT,
    AdjustedGrouping,
    case_mix_columns,
    group_columns,
    size_column,
    unit_table,
)
from shrinkwise.estimates.reading.hierarchy.rows import GroupRows, RowTerms
from shrinkwise.estimates.reading.hierarchy.values import ValueColumns
from shrinkwise.estimates.reading.layout import Layout
from shrinkwise.estimates.units import Census, Units
from shrinkwise.formula import columns_named
from shrinkwise.formula.grouping import GroupingTerm, split_grouping


def learn_adjusted_groups(
    source: Source[Table],
    values: ValueColumns,
    flat: bool,
    by: tuple[str, ...],
    adjust: str | None,
    follow: str | bool | None,
    options: MeansOptions,
) -> LearnedHierarchy:
    """Fit the rows, summarise each group's adjusted ones, and fit a prior to those."""
    header(source).refuse_totals_row([] if values.labels else [values.value])
    design, factors = read_terms("adjust", adjust, source)
    row_terms = RowTerms(values, by, design, tuple(each.columns for each in factors))
    _refuse_circular(row_terms, factors, options.covariates)
    carried = _carried(source, row_terms, options.covariates, follow)
    rows = GroupRows.open(source, row_terms, carried, origin=None)
    _refuse_too_few(rows)
    is_followed = follow is None and options.chosen.is_blend
    follows = WEIGHT if is_followed else follow if isinstance(follow, str) else None
    options.check_data(1, follows is not None)
    layout = Layout(group_columns(row_terms), flat, by, follow=follows)
    layout, hierarchy = _fit(rows, layout, options)

    grouping, table, likelihood = _summarised(rows, hierarchy, options)
    if not options.chosen.is_linear and (values.link or likelihood.sets_outliers_aside):
        fit = hierarchy.model.letting_go(hierarchy.fit)
        if fit is not hierarchy.fit:
            hierarchy = replace(hierarchy, fit=fit)
            grouping, table, likelihood = _summarised(rows, hierarchy, options)
    units = FittedUnits(replace(layout, grouping=grouping), InMemory(table), {})
    return units.learned(hierarchy, likelihood, options)


def _carried(
    source: Source[Table], terms: RowTerms, covariates: str | None, follow: str | bool | None
) -> list[str]:
    rest, factors = split_grouping(covariates or "~ 1")
    names = [*columns_named(rest), *(name for each in factors for name in each.columns)]
    names += [follow] if isinstance(follow, str) else []
    size = size_column(terms)
    return [name for name in dict.fromkeys(names) if name != size or name in header(source).columns]


def _fit(rows: GroupRows, layout: Layout, options: MeansOptions) -> tuple[Layout, FittedHierarchy]:
    terms, link, sums = rows.terms, rows.terms.values.link, rows.sums
    uses_size = size_column(terms) in (
        layout.follow,
        *columns_named(split_grouping(options.covariates or "~ 1")[0]),
    )
    sizes = (
        {size_column(terms): rows.by_unit(lambda block: [block.columns[0]])[0]} if uses_size else {}
    )
    table = unit_table(rows, sizes)
    design, factors = read_terms("covariates", options.covariates, InMemory(table))
    if design and design.offsets:
        raise ShrinkwiseError("In groups(), an offset() belongs in adjust= and not in covariates=.")
    layout = replace(layout, design=design)
    means = rows.means[:, -1:]
    units = layout.with_covariates(table, Units.of(means, np.ones_like(means)))
    case_mix = (
        []
        if options.chosen.is_likelihood
        else compress(case_mix_columns(terms), has_case_mix(sums))
    )
    follows_freely = not options.chosen.is_blend
    centre = CentreTerms.learn(
        table, units, factors, list(case_mix), rows.mixed.width, follows_freely
    )

    mean_offset = overall = 0.0
    if terms.design and terms.design.offsets:
        mean_offset = (
            rows.mixed.reduce(lambda block: block.weights @ block.offset) / sums.gram[0, 0]
        )
    if link:
        events = float(rows.mixed.reduce(lambda block: block.weights @ block.response))
        overall = (
            check_link(options, link, events, sums.gram[0, 0], terms.values.value) - mean_offset
        )
    levels = *rows.levels, *centre.levels
    names = centre.unit_name or ":".join(terms.by), *(":".join(each.columns) for each in levels)
    model = HierarchyModel(
        rows.mixed, sums, centre.outer, names, link, bool(link), overall, centre.traits
    )
    columns = *terms.covariates, *(design.names if design else ())
    fit = fit_as_asked(model, options)
    return layout, FittedHierarchy(
        model, fit, centre, rows.origin, rows.levels, columns, mean_offset
    )


def _summarised(
    rows: GroupRows, hierarchy: FittedHierarchy, options: MeansOptions
) -> tuple[AdjustedGrouping, Table, Likelihood]:
    """The table of groups under this fit, and the likelihood of its units."""
    grouping = AdjustedGrouping(rows.terms, hierarchy.adjustment, overall=hierarchy.overall)
    grouping, table = grouping.grouped(rows)
    for counted in LINKED:
        if isinstance(grouping.columns, counted.columns_type):
            numbers = hierarchy.fit.dispersion, hierarchy.unit_variance
            return grouping, table, counted(hierarchy.risk_mix, *numbers)
    units, variance = grouping.read(table), hierarchy.solution.scale
    census = Census.of(units)
    if options.chosen.is_likelihood:
        origin, none = find_origin(InMemory(units), census), Bounds.none(1)
        return (
            grouping,
            table,
            PooledLikelihood(origin, none, np.full(1, variance), np.empty(0), is_assumed=True),
        )
    own, freedom = (
        np.where(units.seen, units.statistics[key], 0) for key in ("variance", "freedom")
    )
    if not own.any():
        raise never_varies(rows.terms.values.value)
    grouping = replace(grouping, inflation=variance / float(np.average(own, weights=freedom)))
    centres = hierarchy.sharing.centres(hierarchy.solution.effects)[:, None]
    units = replace(grouping.read(table), x=centres - centres.mean())
    names = (rows.terms.values.value,)
    return grouping, table, learn_numbers(names, InMemory(units), census, options, rows.extremes())


def _refuse_circular(
    terms: RowTerms, factors: Sequence[GroupingTerm], covariates: str | None
) -> None:
    rest, outer = split_grouping(covariates or "~ 1")
    value, variables = terms.values.value, terms.design.variables if terms.design else []
    grouped = [name for each in (*factors, *outer) for name in each.columns]
    if value in (*variables, *columns_named(rest), *grouped):
        raise ShrinkwiseError(
            f"{value!r} is being shrunk, so leave it out of adjust= and covariates=."
        )
    if GroupingTerm.of(*terms.by) in factors or set(terms.by) <= set(variables):
        raise ShrinkwiseError(
            f"adjust= names the units themselves, {':'.join(terms.by)!r}, and would take out what "
            "is to be estimated. Leave it out: by= already gives each an effect."
        )
    if both := [each.label for each in factors if each in outer]:
        raise ShrinkwiseError(
            f"(1|{both[0]}) is in both adjust=, which takes its effect out, and covariates=, which "
            "shrinks toward it. Keep one."
        )


def _refuse_too_few(rows: GroupRows) -> None:
    sums, values = rows.sums, rows.terms.values
    counts = [int(np.count_nonzero(sums.weights[span])) for span in sums.spans]
    require_units(values.value, counts[0], 0)
    if not values.link and counts[0] >= sums.rows:
        raise never_varies(values.value)
    for columns, count in zip(rows.terms.factors, counts[1:], strict=True):
        require_levels(label := ":".join(columns), count)
        if not values.link and count >= sums.rows:
            raise ShrinkwiseError(
                f"{label!r} has a level for every row, so its effects cannot be told from the "
                f"noise. Leave (1|{label}) out."
            )
