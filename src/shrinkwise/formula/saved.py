"""A design in a saved model. The keys here are the file format, whatever the classes are called."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import MAXYEAR
from typing import TypeVar

import numpy as np

from shrinkwise.core.schema import Field, Json, SchemaError
from shrinkwise.data.centuries import CENTURY
from shrinkwise.data.dates import DATE_ORDERS, DateReading
from shrinkwise.formula.bases import (
    MAX_POWER,
    Basis,
    BoundedNumber,
    Factor,
    Margin,
    MissingIndicator,
    Number,
    Polynomial,
    Smooth,
    SmoothKind,
)
from shrinkwise.formula.design import Design, Part
from shrinkwise.formula.expressions import Expression
from shrinkwise.formula.splines import CUBIC, CURVATURE, DIFFERENCES, MAX_DEGREE, Spline

OneBasis = TypeVar("OneBasis", bound=Basis)

_PENALTIES = {"curvature": CURVATURE, "differences": DIFFERENCES}


def write_design(design: Design) -> Json:
    """The design as JSON values."""
    return {
        "intercept": design.has_intercept,
        "bases": [_write_basis(basis) for basis in design.bases],
        "terms": [
            [{"basis": part.basis, "drops_baseline": part.drops_baseline} for part in term]
            for term in design.terms
        ],
        "offsets": [offset.code for offset in design.offsets],
        "scalings": {
            code: {"mean": mean, "sd": sd} for code, (mean, sd) in design.scalings.items()
        },
    }


def _write_basis(basis: Basis) -> Json:
    shared = {"label": basis.label, "expression": basis.argument.code}
    match basis:
        case MissingIndicator():
            return {"kind": "missing", **shared}
        case BoundedNumber():
            return {"kind": "bounded_number", **shared, "range": basis.limits}
        case Number():
            return {"kind": "number", **shared}
        case Factor():
            return {"kind": "factor", **shared, "levels": basis.levels}
        case Polynomial():
            return {
                "kind": "polynomial",
                **shared,
                "centre": basis.centre,
                "scale": basis.scale,
                "combinations": basis.combinations,
            }
        case Spline():
            penalty_keys = {penalty: key for key, penalty in _PENALTIES.items()}
            return {
                "kind": "spline",
                **shared,
                "degree": basis.degree,
                "knots": basis.knots,
                "range": basis.limits,
                "penalty": penalty_keys[basis.penalty] if basis.penalty else None,
            }
        case Smooth():
            return {
                "kind": "smooth",
                "label": basis.label,
                "form": basis.kind.value,
                "margins": [
                    {"basis": _write_basis(margin.basis), "combinations": margin.combinations}
                    for margin in basis.margins
                ],
                "cells": basis.cells,
            }


def read_design(saved: Field) -> Design:
    """The inverse of `write_design`. Expressions pass the allow-list again, and no code is run."""
    bases = tuple(_read_basis(basis) for basis in saved["bases"].items())
    terms = tuple(_read_term(term, bases) for term in saved["terms"].items())
    used = {part.basis for term in terms for part in term}
    saved["terms"].require(len(used) == len(bases), "use every basis")
    scalings = {
        code: (scaling["mean"].number(), scaling["sd"].positive())
        for code, scaling in saved["scalings"].fields().items()
    }
    offsets = tuple(map(_read_offset, saved["offsets"].items()))
    for expression in (*(basis.argument for basis in bases), *offsets):
        for part in expression.scaled_parts():
            saved["scalings"].require(part.code in scalings, f"have the field {part.code!r}")
    try:
        design = Design(bases, terms, saved["intercept"].flag(), scalings, offsets=offsets)
        design.check_names()
    except ValueError as error:
        raise _unusable(saved, error) from error
    return design


def write_dates(design: Design) -> Json:
    """How its columns of dates are read."""
    return {name: _write_date_reading(how) for name, how in design.dates.items()}


def with_saved_dates(saved: Field, design: Design) -> Design:
    """The inverse of `write_dates`."""
    dates = {name: _read_date_reading(each) for name, each in saved.fields().items()}
    saved.require(set(dates) <= set(design.variables), "name columns of the design")
    return replace(design, dates=dates)


def _write_date_reading(reading: DateReading) -> Json:
    return {
        "order": reading.order,
        "first_year": reading.first_year,
        "short_months": reading.short_months,
    }


def _read_date_reading(saved: Field) -> DateReading:
    order, first_year = saved.optional("order"), saved["first_year"].whole(-CENTURY, MAXYEAR)
    return DateReading(
        None if order is None else order.choice(DATE_ORDERS),
        first_year,
        saved["short_months"].flag(),
    )


def _read_offset(saved: Field) -> Expression:
    try:
        return Expression.parse(saved.text())
    except ValueError as error:
        raise _unusable(saved, error) from error


def _read_term(saved: Field, bases: tuple[Basis, ...]) -> tuple[Part, ...]:
    parts = []
    for item in saved.items():
        part = Part(item["basis"].whole(0, len(bases) - 1), item["drops_baseline"].flag())
        if part.drops_baseline:
            item["drops_baseline"].require(bases[part.basis].has_baseline, "be a factor's")
        parts.append(part)
    saved.require(parts, "have a basis")
    saved.require(len({part.basis for part in parts}) == len(parts), "not repeat a basis")
    return tuple(parts)


def _read_basis(saved: Field) -> Basis:
    kind = saved["kind"].choice([*_BASIS_READERS, "smooth"])
    return _read_smooth(saved) if kind == "smooth" else _read_with(_BASIS_READERS[kind], saved)


def _read_with(read: Callable[[Field, str, Expression], OneBasis], saved: Field) -> OneBasis:
    try:
        return read(saved, saved["label"].text(), Expression.parse(saved["expression"].text()))
    except ValueError as error:
        raise _unusable(saved, error) from error


def _read_number(saved: Field, label: str, argument: Expression) -> Number:
    return Number(label, argument)


def _read_bounded_number(saved: Field, label: str, argument: Expression) -> BoundedNumber:
    low, high = saved["range"].array([2]).tolist()
    saved["range"].require(low <= high, "not fall")
    return BoundedNumber(label, argument, (low, high))


def _read_indicator(saved: Field, label: str, argument: Expression) -> MissingIndicator:
    return MissingIndicator(label, argument)


def _read_factor(saved: Field, label: str, argument: Expression) -> Factor:
    levels = saved["levels"].names()
    saved["levels"].require(levels, "have a level")
    return Factor(label, argument, levels)


def _read_polynomial(saved: Field, label: str, argument: Expression) -> Polynomial:
    degree = len(saved["combinations"].items())
    saved["combinations"].require(1 <= degree <= MAX_POWER, f"have 1 to {MAX_POWER} rows")
    rows = saved["combinations"].array([degree, degree + 1]).tolist()
    centre, scale = saved["centre"].number(), saved["scale"].positive()
    return Polynomial(label, argument, centre, scale, tuple(map(tuple, rows)))


def _read_spline(saved: Field, label: str, argument: Expression) -> Spline:
    degree, penalty = saved["degree"].whole(1, MAX_DEGREE), None
    if saved.optional("penalty"):
        penalty = _PENALTIES[saved["penalty"].choice(_PENALTIES)]
        saved["degree"].require(degree == CUBIC, f"be {CUBIC} in a penalised spline")
    knots = saved["knots"].array([None])
    saved["knots"].require((np.diff(knots) >= 0).all(), "be in rising order")
    low, high = saved["range"].array([2]).tolist()
    spline = Spline(label, argument, tuple(knots.tolist()), degree, (low, high), penalty)
    saved["range"].require(knots[0] <= low < high <= knots[-1], "rise, and lie within the knots")
    return spline


def _read_smooth(saved: Field) -> Smooth:
    kind = SmoothKind(saved["form"].choice([each.value for each in SmoothKind]))
    margins = tuple(map(_read_margin, saved["margins"].items(1 if kind is SmoothKind.BEND else 2)))
    cells = tuple(
        tuple(
            place.whole(0, len(margin.combinations) - 1)
            for place, margin in zip(cell.items(len(margins)), margins, strict=True)
        )
        for cell in saved["cells"].items()
    )
    saved["cells"].require(cells, "not be empty")
    return Smooth(saved["label"].text(), kind, margins, cells)


def _read_margin(saved: Field) -> Margin:
    basis: Spline | Factor
    if saved["basis"]["kind"].choice(["spline", "factor"]) == "spline":
        basis = _read_with(_read_spline, saved["basis"])
        inputs = basis.width + 2
    else:
        basis = _read_with(_read_factor, saved["basis"])
        inputs = len(basis.levels) + 1
    return Margin(basis, tuple(map(tuple, saved["combinations"].array([None, inputs]).tolist())))


_BASIS_READERS: dict[str, Callable[[Field, str, Expression], Basis]] = {
    "number": _read_number,
    "bounded_number": _read_bounded_number,
    "missing": _read_indicator,
    "factor": _read_factor,
    "polynomial": _read_polynomial,
    "spline": _read_spline,
}


def _unusable(saved: Field, error: ValueError) -> SchemaError:
    return SchemaError(f"{saved.path} cannot be used ({str(error).rstrip('.')})")


# For each kind of basis in format 1: its kind in format 2, and the old key of each new one.
_FORMAT_1_BASES: dict[str, tuple[str, dict[str, str]]] = {
    "Number": ("number", {}),
    "Factor": ("factor", {"levels": "levels"}),
    "Polynomial": (
        "polynomial",
        {"centre": "centre", "scale": "scale", "combinations": "combinations"},
    ),
    "Spline": (
        "spline",
        {"degree": "degree", "knots": "knots", "range": "limits", "penalty": "penalty"},
    ),
}


def design_from_format_1(saved: Field) -> Json:
    """Format 2 of a design. Values that are only copied are left for `read_design` to check."""

    def basis(old: Field) -> Json:
        kind, own_keys = _FORMAT_1_BASES[old["kind"].choice(_FORMAT_1_BASES)]
        keys = {"label": "label", "expression": "argument"} | own_keys
        return {"kind": kind} | {new_key: old[old_key].value for new_key, old_key in keys.items()}

    def part(old: Field) -> Json:
        place, skipped_columns = old.items(2)
        return {"basis": place.value, "drops_baseline": skipped_columns.whole(0, 1) == 1}

    def scaling(old: Field) -> Json:
        mean, sd = old.items(2)
        return {"mean": mean.value, "sd": sd.value}

    return {
        "intercept": saved["has_intercept"].value,
        "offsets": [],
        "bases": [basis(old) for old in saved["bases"].items()],
        "terms": [[part(old) for old in term.items()] for term in saved["terms"].items()],
        "scalings": {code: scaling(old) for code, old in saved["scalings"].fields().items()},
    }
