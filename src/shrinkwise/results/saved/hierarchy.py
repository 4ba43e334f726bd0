"""The parts of a saved model that a mixed model adds. Every key here is file format."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.reading.hierarchy.adjustment import Adjustment
from shrinkwise.estimates.reading.hierarchy.centre import CentreColumns, HierarchyCentre
from shrinkwise.estimates.reading.hierarchy.effects import FactorEffects
from shrinkwise.estimates.reading.hierarchy.groups import AdjustedGrouping, case_mix_columns
from shrinkwise.estimates.reading.hierarchy.rows import RowTerms
from shrinkwise.estimates.reading.hierarchy.values import ValueColumns
from shrinkwise.estimates.reading.layout import Layout
from shrinkwise.formula.design import Design
from shrinkwise.formula.saved import read_design, with_saved_dates, write_dates, write_design
from shrinkwise.mixed.equations import Effects
from shrinkwise.mixed.links import LINKS

_LARGEST = 1e150  # its square is finite
_LARGEST_LINKED = 1e6  # of a mean or a variance on the scale of a link


def write_adjusted(grouping: AdjustedGrouping) -> Json:
    """How rows are read and adjusted."""
    terms, adjustment = grouping.terms, grouping.adjustment
    values = terms.values
    return {
        "family": values.link and values.link.name,
        "labels": values.labels,
        "weights": values.weights,
        "exposure": values.exposure,
        "design": terms.design and write_design(terms.design),
        "dates": terms.design and write_dates(terms.design),
        "factors": [each.saved() for each in adjustment.factors],
        "origins": adjustment.origin,
        "coefficients": adjustment.coef,
        "means": adjustment.mean,
        "covariance_root": adjustment.root,
        "variance_inflation": grouping.inflation,
        "overall_mean": grouping.overall[0],
        "overall_variance": grouping.overall[1],
        "empty_cells": grouping.empty_cells,
    }


def read_adjusted(saved: Field, value: str, by: tuple[str, ...]) -> AdjustedGrouping:
    """The inverse of `write_adjusted`."""
    family, weights, exposure = map(saved.optional, ("family", "weights", "exposure"))
    labels = saved["labels"].names()
    saved["labels"].require(len(labels) in (0, 2), "be two, or none")
    link = LINKS[family.choice(LINKS)] if family else None
    values = ValueColumns(
        value,
        weights.text() if weights else None,
        exposure.text() if exposure else None,
        link,
        labels,
    )
    factors = tuple(map(FactorEffects.restored, saved["factors"].items()))
    columns = tuple(each.levels.columns for each in factors)
    terms = RowTerms(values, by, _read_design(saved), columns)
    count, limit = len(terms.covariates), _LARGEST_LINKED if link else _LARGEST
    adjustment = Adjustment(
        _numbers(saved["origins"], count + 1),
        _numbers(saved["coefficients"], count + 1),
        _numbers(saved["means"], count),
        _numbers(saved["covariance_root"], count, None),
        factors,
    )
    overall = (
        saved["overall_mean"].number(-limit, limit),
        saved["overall_variance"].number(0, limit),
    )
    inflation = saved["variance_inflation"].positive(_LARGEST)
    return AdjustedGrouping(terms, adjustment, inflation, overall, saved["empty_cells"].whole())


def write_centre(centre: HierarchyCentre) -> Json:
    """What units are shrunk toward."""
    assert centre.root is not None
    return {
        "case_mix": centre.columns.case_mix,
        "means": centre.columns.mean,
        "trait_range": centre.columns.trait_range,
        "coefficients": centre.coef,
        "factors": [each.saved() for each in centre.factors],
        "covariance_root": np.vstack(centre.root),
        "variances": [
            {"factor": name, "variance": each} for name, each in centre.variances.items()
        ],
        "notes": centre.notes,
    }


def read_centre(saved: Field, layout: Layout) -> HierarchyCentre:
    """The inverse of `write_centre`, for a layout that has all else."""
    saved.require(len(layout.outcomes) == 1 and not layout.factors, "be for one outcome")
    case_mix, adjusted = saved["case_mix"].names(), layout.adjusted
    known = case_mix_columns(adjusted.terms) if adjusted else []
    saved["case_mix"].require(set(case_mix) <= set(known), "be means of the adjustment's columns")
    traits = len(case_mix) + (1 if layout.follow else 0)
    count = traits + (len(layout.design.names) if layout.design else 0)
    columns = CentreColumns(
        case_mix, _numbers(saved["means"], count), _numbers(saved["trait_range"], 2, traits)
    )
    factors = tuple(map(FactorEffects.restored, saved["factors"].items()))
    levels = sum(len(each.levels) for each in factors)
    root = _numbers(saved["covariance_root"], levels + 1 + count, None)
    saved["covariance_root"].require(root.size, "not be empty")
    variances = {
        each["factor"].text(): each["variance"].number(0) for each in saved["variances"].items()
    }
    coef, notes = _numbers(saved["coefficients"], 1 + count), saved["notes"].texts()
    return HierarchyCentre(
        columns, coef, factors, variances, notes, Effects(root[:levels], root[levels:])
    )


def _read_design(saved: Field) -> Design | None:
    if not saved.optional("design"):
        return None
    design, dates = read_design(saved["design"]), saved.fields().get("dates")
    return with_saved_dates(dates, design) if dates else design


def _numbers(saved: Field, *shape: int | None) -> np.ndarray:
    return saved.array(shape, -_LARGEST, _LARGEST)
