"""The part of a saved model of many estimates that says how to read a table."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from shrinkwise.core.limits import MAX_OUTCOMES
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.priors.gaussian import read_covariances
from shrinkwise.estimates.priors.prior import LARGEST_CENTRE
from shrinkwise.estimates.reading.basis import CovariateBasis, basis_names, left_out
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.factors.coding import FactorCoding, Levels
from shrinkwise.estimates.reading.factors.terms import FactorTerms
from shrinkwise.estimates.reading.groups import Grouping, RankScore
from shrinkwise.estimates.reading.layout import Layout
from shrinkwise.estimates.reading.long import LongOutcomes
from shrinkwise.estimates.reading.numbers import LARGEST
from shrinkwise.estimates.reading.variances import VariancePrior
from shrinkwise.formula.design import Design
from shrinkwise.formula.saved import read_design, write_design
from shrinkwise.results.saved.hierarchy import (
    read_adjusted,
    read_centre,
    write_adjusted,
    write_centre,
)

_LARGEST_ENTRY = 1e150  # of a basis; a covariate beyond it has no finite square
_LARGEST_LOG = 750  # of any float
_LARGEST_CORRELATION = 1 + 1e-6  # with rounding


def write_layout(layout: Layout) -> Json:
    """The layout as JSON values."""
    long, basis = layout.long, layout.basis
    grouping = layout.grouping if isinstance(layout.grouping, Grouping) else None
    mixed = {}
    if layout.centre:
        adjusted = layout.adjusted and write_adjusted(layout.adjusted)
        mixed = {"mixed": {"adjusted_groups": adjusted, "centre": write_centre(layout.centre)}}
    return mixed | {
        "values": layout.columns.values,
        "columns": layout.columns.saved(),
        "flat": layout.flat,
        "ids": layout.ids,
        "long": long
        and {"column": long.column, "outcomes": long.levels, "correlations": long.corr},
        "groups": grouping
        and {
            "variance_priors": [prior.saved() for prior in grouping.variances],
            "correlations": grouping.correlation,
            "empty_cells": grouping.empty_cells,
            "weights": grouping.weights,
            "rank_score": grouping.score and _write_score(grouping.score),
        },
        "covariates": layout.design and write_design(layout.design),
        "factors": layout.factors and _write_factors(layout.factors, basis),
        "follow": layout.follow,
        "basis": {
            "means": basis.mean,
            "kept": basis.kept,
            "transform": basis.transform,
            "log_follow": dict(zip(("least", "greatest", "sd"), basis.follow_range, strict=True))
            if basis.follow_range
            else None,
        },
    }


def read_layout(saved: Field, columns_type: type[UnitColumns]) -> Layout:
    """The inverse of `write_layout`."""
    values, ids, flat = _outcome_names(saved["values"]), saved["ids"].texts(), saved["flat"].flag()
    saved["flat"].require(len(values) == 1 or not flat, "be false for several outcomes")
    long, groups = saved.optional("long"), saved.optional("groups")
    design, follow = saved.optional("covariates"), saved.optional("follow")
    layout = Layout(
        columns_type.restored(saved["columns"], values, is_long=bool(long)),
        flat,
        ids,
        long=_read_long(long) if long else None,
        grouping=_read_grouping(groups, values, ids) if groups else None,
        design=read_design(design) if design else None,
        follow=follow.text() if follow else None,
    )
    if "mixed" in saved.fields():
        saved.require(not (long or groups), "not be long, or plain groups, in a mixed model")
        return _read_mixed(saved, layout)
    if long or groups:
        saved["ids"].require(ids, "name the units' columns")
    if long:
        long.require(len(values) == 1 and not groups, "go with one column of values")
    if layout.grouping:
        known = {*values, *layout.grouping.made}
        saved["columns"].require(known >= set(layout.columns.names), "be those of groups")
    if factors := saved.optional("factors"):
        layout = replace(layout, factors=_read_factors(factors, layout))
    return replace(layout, basis=_read_basis(saved["basis"], layout, factors))


def _read_mixed(saved: Field, layout: Layout) -> Layout:
    if adjusted := saved["mixed"].optional("adjusted_groups"):
        saved["ids"].require(layout.ids, "name the units' columns")
        grouping = read_adjusted(adjusted, layout.outcomes[0], layout.ids)
        saved["columns"].require(grouping.columns == layout.columns, "be those of groups")
        layout = replace(layout, grouping=grouping)
    return replace(layout, centre=read_centre(saved["mixed"]["centre"], layout))


def _write_factors(coding: FactorCoding, basis: CovariateBasis) -> Json:
    return {
        "components": [
            {
                "cells": levels.cells,
                "without_outcome": [levels.cells[~each] for each in levels.observed.T],
                "origin": levels.origin,
                "scale": levels.scale,
                "new_level_variances": levels.new_variance,
            }
            for levels in coding.levels
        ],
        "terms": basis.terms,
        "aliased": basis.aliased,
    }


def _read_factors(saved: Field, layout: Layout) -> FactorCoding:
    saved.require(layout.design and layout.design.factors, "be null if there are no factors")
    terms, levels = FactorTerms(cast(Design, layout.design)), []
    parts = saved["components"].items(len(terms.components))
    for part, component in zip(parts, terms.components, strict=True):
        cells = [each.whole(0, terms.cell_count(component) - 1) for each in part["cells"].items()]
        part["cells"].require(0 < len(cells) == len(set(cells)), "name some cells, each once")
        variances = part["new_level_variances"].array([len(layout.outcomes)], 0, LARGEST_CENTRE**2)
        origin, scale = part["origin"].number(), part["scale"].positive()
        gaps = part["without_outcome"].items(len(layout.outcomes))
        observed = np.column_stack([~np.isin(cells, each.array([None])) for each in gaps])
        levels.append(Levels(np.array(cells), observed, origin, scale, variances))
    return FactorCoding(terms, tuple(levels))


def _outcome_names(saved: Field) -> tuple[str, ...]:
    names = saved.names()
    saved.require(1 <= len(names) <= MAX_OUTCOMES, f"have 1 to {MAX_OUTCOMES} names")
    return names


def _read_long(saved: Field) -> LongOutcomes:
    levels = _outcome_names(saved["outcomes"])
    pairs = len(levels) * (len(levels) - 1) // 2
    corr = saved["correlations"].array([pairs], -_LARGEST_CORRELATION, _LARGEST_CORRELATION)
    return LongOutcomes(saved["column"].text(), levels, tuple(corr.tolist()))


def _read_grouping(saved: Field, values: tuple[str, ...], by: tuple[str, ...]) -> Grouping:
    d = len(values)
    correlation = read_covariances(saved["correlations"], (d, d))
    saved["correlations"].require(np.allclose(np.diag(correlation), 1), "have ones on the diagonal")
    variances = tuple(map(VariancePrior.restored, saved["variance_priors"].items(d)))
    weights, score = saved.optional("weights"), saved.optional("rank_score")
    saved["rank_score"].require(d == 1 or not score, "be null for several outcomes")
    return Grouping(
        values,
        by,
        weights.text() if weights else None,
        variances,
        correlation,
        _read_score(score) if score else None,
        saved["empty_cells"].whole(),
    )


def _write_score(score: RankScore) -> Json:
    return {
        "centre": score.centre,
        "width": score.width,
        "offset": score.offset,
        "factor": score.factor,
    }


def _read_score(saved: Field) -> RankScore:
    return RankScore(
        saved["centre"].number(-LARGEST, LARGEST),
        saved["width"].positive(LARGEST),
        saved["offset"].number(-1, 1),
        saved["factor"].positive(LARGEST**2),
    )


def _read_basis(saved: Field, layout: Layout, factors: Field | None) -> CovariateBasis:
    covariates = layout.design.names if layout.design and not factors else []
    count, follow_range = layout.factors.width if layout.factors else len(covariates), []
    columns = count + len(basis_names([], layout.follow))
    if log_follow := saved.optional("log_follow"):
        log_follow.require(layout.follow, "be null if nothing is followed")
        least = log_follow["least"].number(-_LARGEST_LOG, _LARGEST_LOG)
        greatest = log_follow["greatest"].number(least, _LARGEST_LOG)
        follow_range = [least, greatest, log_follow["sd"].positive(_LARGEST_LOG)]
    usable = columns if follow_range else count
    kept = [each.whole(0, usable - 1) for each in saved["kept"].items()]
    saved["kept"].require(kept == sorted(set(kept)), "rise")
    made = factors["terms"].whole(1, len(kept) + 1) - 1 if factors else len(kept)
    return CovariateBasis(
        () if factors else basis_names(covariates, layout.follow),
        tuple(kept),
        saved["means"].array([columns], -_LARGEST_ENTRY, _LARGEST_ENTRY),
        saved["transform"].array([len(kept), made], -_LARGEST_ENTRY, _LARGEST_ENTRY),
        count,
        tuple(follow_range),
        factors["aliased"].texts() if factors else left_out(covariates, tuple(kept)),
    )
