"""A mixed model of a table that has a row for each observation, as in `groups`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.table import Table
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.hierarchy.fitted import FittedHierarchy
from shrinkwise.estimates.hierarchy.model import MOST_ROUNDS, HierarchyModel
from shrinkwise.estimates.hierarchy.prior import FittedUnits, LearnedHierarchy
from shrinkwise.estimates.hierarchy.request import (
    fit_as_asked,
    pooled_predictor,
    read_terms,
    require_count_method,
    require_units,
)
from shrinkwise.estimates.hierarchy.safeguards import wild_noise
from shrinkwise.estimates.hierarchy.terms import CentreTerms, has_case_mix, require_levels
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.likelihoods.linked import linked_likelihood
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
from shrinkwise.formula.dates import learn_dated_covariates
from shrinkwise.formula.grouping import GroupingTerm, split_grouping
from shrinkwise.mixed.levels import factor_label

_SETTLED_NOISE = 0.5  # the relative change in a wild unit's noise that is not worth another fit


class _Groups(NamedTuple):
    """The table of groups under one fit, and the likelihood of its units."""

    hierarchy: FittedHierarchy
    grouping: AdjustedGrouping
    table: Table
    likelihood: Likelihood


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
    design, factors = read_terms("adjust", adjust, source, learn_dated_covariates)
    row_terms = RowTerms(values, by, design, tuple(each.columns for each in factors))
    _refuse_circular(row_terms, factors, options.covariates)
    carried = _carried(source, row_terms, options.covariates, follow)
    rows = GroupRows.open(source, row_terms, carried, origin=None)
    _refuse_too_few(rows)
    _refuse_renamed_units(rows)
    if values.link:
        require_count_method(options, values.link, values.value)
    is_followed = follow is None and options.chosen.is_blend
    follows = WEIGHT if is_followed else follow if isinstance(follow, str) else None
    options.check_data(1, follows is not None)
    layout = Layout(group_columns(row_terms), flat, by, follow=follows)
    layout, centre = _learn_centre(rows, layout, options)

    groups = _summarised(rows, _fit(rows, layout, centre, options), options)
    if not options.chosen.is_linear and groups.likelihood.sets_outliers_aside:
        groups = _discounting_wild_rows(rows, groups, options)
    if values.link or groups.likelihood.sets_outliers_aside:
        hierarchy = groups.hierarchy.letting_go(options)
        if hierarchy is not groups.hierarchy:
            groups = _summarised(rows, hierarchy, options)
    units = FittedUnits(replace(layout, grouping=groups.grouping), InMemory(groups.table), {})
    return units.learned(groups.hierarchy, groups.likelihood, options)


def _carried(
    source: Source[Table], terms: RowTerms, covariates: str | None, follow: str | bool | None
) -> list[str]:
    rest, factors = split_grouping(covariates or "~ 1")
    names = [*columns_named(rest), *(name for each in factors for name in each.columns)]
    names += [follow] if isinstance(follow, str) else []
    size = size_column(terms)
    return [name for name in dict.fromkeys(names) if name != size or name in header(source).columns]


def _learn_centre(
    rows: GroupRows, layout: Layout, options: MeansOptions
) -> tuple[Layout, CentreTerms]:
    """The layout with the design of `covariates`, and all that the units are shrunk toward."""
    size, rest = size_column(rows.terms), split_grouping(options.covariates or "~ 1")[0]
    uses_size = size in (layout.follow, *columns_named(rest))
    sizes = {size: rows.by_unit(lambda block: [block.columns[0]])[0]} if uses_size else {}
    table = unit_table(rows, sizes)
    design, factors = read_terms("covariates", options.covariates, InMemory(table))
    if design and design.offsets:
        raise ShrinkwiseError("In groups(), an offset() belongs in adjust= and not in covariates=.")
    layout, means = replace(layout, design=design), rows.means[:, -1:]
    case_mix = []
    if not options.chosen.is_likelihood:
        case_mix = list(compress(case_mix_columns(rows.terms), has_case_mix(rows.sums)))
    return layout, CentreTerms.learn(
        table,
        layout.with_covariates(table, Units.of(means, np.ones_like(means))),
        factors,
        case_mix=case_mix,
        width=rows.mixed.width,
        follows_freely=not options.chosen.is_blend,
    )


def _fit(
    rows: GroupRows, layout: Layout, centre: CentreTerms, options: MeansOptions
) -> FittedHierarchy:
    terms, link = rows.terms, rows.terms.values.link
    factors = (each.label for each in (*rows.levels, *centre.levels))
    model = HierarchyModel(
        rows=rows.mixed,
        sums=rows.sums,
        outer=centre.outer,
        traits=centre.traits,
        names=(centre.unit_name or factor_label(terms.by), *factors),
        knows_scale=link is not None,
        link=link,
        pooled_predictor=pooled_predictor(rows.mixed, link, terms.values.value) if link else 0.0,
        shows_dispersion=rows.can_show_dispersion(),
    )
    return FittedHierarchy(
        model=model,
        fit=fit_as_asked(model, options),
        terms=centre,
        origin=rows.origin,
        names=(*terms.covariates, *(layout.design.names if layout.design else ())),
        row_levels=rows.levels,
        mean_offset=rows.mean_offset(),
    )


def _discounting_wild_rows(rows: GroupRows, groups: _Groups, options: MeansOptions) -> _Groups:
    """One 9999 among scores would set every coefficient, so its unit's rows get little weight."""
    assumed = np.ones(len(rows.units))
    for _ in range(MOST_ROUNDS):
        noise = wild_noise(*_row_variances(groups.grouping.read(groups.table)))
        if np.allclose(noise, assumed, rtol=_SETTLED_NOISE):
            break
        model, assumed = replace(groups.hierarchy.model, unit_noise=noise), noise
        hierarchy = replace(groups.hierarchy, model=model, fit=model.fit_safely())
        groups = _summarised(rows, hierarchy, options)
    return groups


def _summarised(rows: GroupRows, hierarchy: FittedHierarchy, options: MeansOptions) -> _Groups:
    grouping = AdjustedGrouping(rows.terms, hierarchy.adjustment, overall=hierarchy.overall)
    grouping, table = grouping.grouped(rows)
    likelihood: Likelihood
    if kind := linked_likelihood(grouping.columns):
        dispersion = hierarchy.fit.safeguards.dispersion
        likelihood = kind(hierarchy.risk_mix, dispersion, hierarchy.unit_variance)
        return _Groups(hierarchy, grouping, table, likelihood)
    units, variance = grouping.read(table), hierarchy.solution.scale
    census, name = Census.of(units), rows.terms.values.value
    if options.chosen.is_likelihood:
        origin, variances = find_origin(InMemory(units), census), np.full(1, variance)
        likelihood = PooledLikelihood(
            origin, Bounds.none(1), variances, np.empty(0), is_assumed=True
        )
        return _Groups(hierarchy, grouping, table, likelihood)
    own, freedom = _row_variances(units)
    if not own.any():
        raise never_varies(name)
    if hierarchy.model.unit_noise is not None:
        own = own / hierarchy.model.unit_noise
    grouping = replace(grouping, inflation=variance / float(np.average(own, weights=freedom)))
    centres = hierarchy.sharing.centres(hierarchy.solution.effects)[:, None]
    units = replace(grouping.read(table), x=centres - centres.mean())
    likelihood = learn_numbers((name,), InMemory(units), census, options, rows.extremes())
    return _Groups(hierarchy, grouping, table, likelihood)


def _row_variances(units: Units) -> Floats:
    """(2, n): that of each unit's rows, and its degrees of freedom."""
    statistics = [units.statistics[key][:, 0] for key in ("variance", "freedom")]
    return np.where(units.seen[:, 0], statistics, 0)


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
            f"adjust= names the units themselves, {factor_label(terms.by)!r}, and would take out "
            "what is to be estimated. Leave it out: by= already gives each an effect."
        )
    if both := [each.label for each in factors if each in outer]:
        raise ShrinkwiseError(
            f"(1|{both[0]}) is in both adjust=, which takes its effect out, and covariates=, which "
            "shrinks toward it. Keep one."
        )


def _refuse_too_few(rows: GroupRows) -> None:
    sums, values = rows.sums, rows.terms.values
    counts = [int(np.count_nonzero(sums.weights[span])) for span in sums.spans]
    require_units(values.value, counts[0])
    if not values.link and counts[0] >= sums.rows:
        raise never_varies(values.value)
    for columns, count in zip(rows.terms.factors, counts[1:], strict=True):
        require_levels(label := factor_label(columns), count)
        if not values.link and count >= sums.rows:
            raise ShrinkwiseError(
                f"{label!r} has a level for every row, so its effects cannot be told from the "
                f"noise. Leave (1|{label}) out."
            )


def _refuse_renamed_units(rows: GroupRows) -> None:
    """A factor such as the units' names would take an arbitrary share of their effects."""
    sums, (units, *others) = rows.sums, rows.sums.spans
    for columns, span in zip(rows.terms.factors, others, strict=True):
        pairs, label = sums.between[units, span].count_nonzero(), factor_label(columns)
        if pairs == np.count_nonzero(sums.weights[units]) == np.count_nonzero(sums.weights[span]):
            raise ShrinkwiseError(
                f"{label!r} has one level for each unit, so it would take out what is to be "
                f"estimated. Leave (1|{label}) out of adjust=."
            )
