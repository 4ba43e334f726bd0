"""What a formula must learn from the data: levels, knots, centres and scales."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import Source, header
from shrinkwise.core.errors import ShrinkwiseError, listing, suggest
from shrinkwise.core.limits import MAX_DESIGN_COLUMNS
from shrinkwise.data.levels import (
    SeenLevels,
    as_number,
    factorize,
    find_levels,
    level_label,
)
from shrinkwise.data.table import FIX_CELLS
from shrinkwise.formula.bases import Basis, Factor, Number, Polynomial, level_values
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.expressions import Expression, Scalings, quote
from shrinkwise.formula.parse import Atom, Formula
from shrinkwise.formula.splines import SeenValues, check_spline_options, fit_spline

_HIGHEST_POWER = 20
_PLAIN_SPLINE_SIZE = 5


@dataclass(frozen=True)
class Learned:
    """The result of `learn_bases`."""

    bases: dict[Atom, Basis]
    scalings: Scalings
    notes: list[str]
    gathered: Any


def learn_bases(
    formula: Formula,
    source: Source[Columns],
    left_out: Callable[[Columns], Bools] | None,
    gather: Callable[[Columns, Bools], Any] | None = None,
    penalise: bool = True,
) -> Learned:
    """Learn each atom's basis, in one pass unless center(), scale() or poly() needs more.

    Rows that `left_out` marks give no level or knot. `gather(rows, used)` rides on the same
    pass, and its results are added up.
    """
    first = header(source)
    factors = [atom for atom in formula.atoms if _is_factor(atom, first)]
    splines = [atom for atom in formula.atoms if atom.function == "s"]
    for atom in splines:
        check_spline_options(atom)
    scalings = _learn_scalings(formula, source)

    def survey(rows: Columns) -> tuple[Any, ...]:
        used = ~left_out(rows) if left_out else np.ones(len(rows), dtype=bool)
        return (
            int(used.sum()),
            tuple(_seen_levels(atom, rows, scalings, used) for atom in factors),
            tuple(SeenValues.of(_finite(atom.argument, rows, scalings, used)) for atom in splines),
            gather(rows, used) if gather else 0,
        )

    bases: dict[Atom, Basis] = {}
    notes, gathered = [], None
    if factors or splines or gather:
        count, seen_levels, seen_values, gathered = source.reduce(survey)
        if count == 0 or not all(len(sample.values) for sample in seen_values):
            raise no_rows_error(first, formula.columns)
        for atom, seen in zip(factors, seen_levels, strict=True):
            bases[atom] = _factor(atom, seen, count, first)
        for atom, sample in zip(splines, seen_values, strict=True):
            size = min(max(count // (5 * len(splines)), 8), 24) if penalise else _PLAIN_SPLINE_SIZE
            bases[atom], note = fit_spline(atom, sample.values, size, penalise)
            notes += [note] if note else []
    for atom in formula.atoms:
        if atom.function == "poly":
            bases[atom] = _polynomial(atom, source, scalings)
        elif atom not in bases:
            bases[atom] = Number(atom.label, atom.argument)
    return Learned(bases, scalings, notes, gathered)


def no_rows_error(rows: Columns, names: Sequence[str]) -> ShrinkwiseError:
    """The error for data in which no row can be used."""
    empty = [repr(name) for name in names if len(rows) and rows.missing([name]).all()]
    cause = f"There are no values in {listing(empty)}. " if empty else ""
    return ShrinkwiseError(
        f"There are no complete rows to fit. {cause}A row needs a value in each of "
        f"{listing([repr(name) for name in names], shown=12)}."
    )


def _is_factor(atom: Atom, rows: Columns) -> bool:
    if atom.function is None and atom.argument.is_column:
        return rows.is_text(atom.argument.columns[0])
    return atom.function == "C"


def _finite(argument: Expression, rows: Columns, scalings: Scalings, used: Any = True) -> Floats:
    values = argument.evaluate(rows, scalings)
    finite = np.isfinite(values)
    if finite.all() and np.all(used):
        return values
    if argument.is_column:
        rows.refuse_infinite(argument.columns)
    return values[finite & used]


def _seen_levels(atom: Atom, rows: Columns, scalings: Scalings, used: Bools) -> SeenLevels:
    values, declared = level_values(atom.argument, rows, scalings), None
    if isinstance(values.dtype, pd.CategoricalDtype):
        declared = tuple(map(level_label, values.dtype.categories))
    _, labels = factorize(values if used.all() else values[used], atom.label)
    if len(labels) > MAX_DESIGN_COLUMNS and atom.function is None:
        _refuse_numbers_read_as_text(atom.label, labels, rows)  # the likelier cause of so many
    return SeenLevels(atom.label, frozenset(labels), declared)


def _factor(atom: Atom, seen: SeenLevels, count: int, first: Columns) -> Factor:
    levels = seen.in_order()
    if atom.function is None and seen.declared is None:
        _refuse_numbers_read_as_text(atom.label, levels, first)
    if len(levels) == count > 2:
        raise ShrinkwiseError(
            f"{atom.label!r} has a different level in each of the {count:,} rows, like an id, so "
            f"it can predict nothing. Leave it out, as in 'y ~ . - {atom.argument.code}'."
        )
    order = atom.options.get("levels", [])
    if not isinstance(order, list | tuple):
        raise ShrinkwiseError(f"In {atom.label}, levels must be a list.")
    places = find_levels([level_label(level) for level in order], levels)
    leading = [levels[place] for place in places if place >= 0]
    if "reference" in atom.options:
        reference = level_label(atom.options["reference"])
        (place,) = find_levels([reference], levels)
        if place < 0:
            hint = suggest(reference, levels)
            raise ShrinkwiseError(f"{atom.label}: no row used has the level {reference!r}. {hint}")
        leading.insert(0, levels[place])
    return Factor(atom.label, atom.argument, tuple(dict.fromkeys(leading + levels)))


def _refuse_numbers_read_as_text(name: str, levels: list[str], first: Columns) -> None:
    words = [level for level in levels if as_number(level) is None]
    fix = f"If it is meant as a factor, write C({quote(name)})."
    if not words and len(levels) > 20 and any("." in level for level in levels):
        raise ShrinkwiseError(f"Column {name!r} holds numbers stored as text. Convert it. {fix}")
    if 0 < 2 * len(words) < len(levels):
        problem, fix = "text among its numbers", f"{FIX_CELLS} {fix}"
        first.table.refuse(first.series(name).isin(words).to_numpy(), name, problem, fix)
        raise ShrinkwiseError(f"Column {name!r} has {problem}: {listing(words)}. {fix}")


@dataclass(frozen=True)
class _Spread:
    """A count, mean and sum of squared deviations, which add up without cancellation."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, values: Floats) -> _Spread:
        if not len(values):
            return cls()
        return cls(len(values), float(values.mean()), float(values.var()) * len(values))

    def __add__(self, other: _Spread) -> _Spread:
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        squares = self.squares + other.squares + gap**2 * self.count * share
        return _Spread(count, self.mean + gap * share, squares)


def _learn_scalings(formula: Formula, source: Source[Columns]) -> Scalings:
    """Means and standard deviations over all rows that have a value, as R takes them."""
    expressions = [atom.argument for atom in formula.atoms]
    expressions += [formula.response] if formula.response else []
    pending = [part for each in expressions for part in each.scaled_parts()]
    pending += [atom.argument for atom in formula.atoms if _is_orthogonal(atom)]
    scalings: dict[str, tuple[float, float]] = {}

    def measure(parts: list[Expression]) -> tuple[_Spread, ...]:
        return source.reduce(
            lambda rows: tuple(_Spread.of(_finite(part, rows, scalings)) for part in parts)
        )

    while pending := [part for part in dict.fromkeys(pending) if part.code not in scalings]:
        ready = [part for part in pending if not set(part.scaled_parts()) & set(pending)]
        for part, spread in zip(ready, measure(ready), strict=True):
            sd = (spread.squares / max(spread.count - 1, 1)) ** 0.5
            scalings[part.code] = spread.mean, sd or 1.0
    return scalings


def _is_orthogonal(atom: Atom) -> bool:
    return atom.function == "poly" and not atom.options.get("raw")


def _polynomial(atom: Atom, source: Source[Columns], scalings: Scalings) -> Polynomial:
    degree = atom.options.get("degree", 1)
    if type(degree) is not int or not 1 <= degree <= _HIGHEST_POWER:
        raise ShrinkwiseError(
            f"The degree of {atom.label} must be a whole number from 1 to {_HIGHEST_POWER}."
        )
    centre, scale, combinations = 0.0, 1.0, np.eye(degree + 1)
    if _is_orthogonal(atom):
        centre, scale = scalings[atom.argument.code]

        def triangle(rows: Columns) -> Floats:
            values = (_finite(atom.argument, rows, scalings) - centre) / scale
            powers = np.vander(values, degree + 1, increasing=True)
            return stack_triangles(powers, np.zeros((degree + 1, degree + 1)))

        root = source.reduce(triangle, stack_triangles)
        if (abs(np.diag(root)) <= 1e-12 * np.linalg.norm(root, axis=0)).any():
            raise ShrinkwiseError(
                f"{atom.label} needs more than {degree} distinct values. Lower its degree."
            )
        combinations = np.linalg.inv(root * np.sign(np.diag(root))[:, None]).T
    rows = tuple(map(tuple, combinations[1:].tolist()))
    return Polynomial(atom.label, atom.argument, centre, scale, rows)


def stack_triangles(upper: Floats, lower: Floats) -> Floats:
    """The R of a QR decomposition of two sets of rows, either of which may itself be an R."""
    return np.asarray(np.linalg.qr(np.vstack([upper, lower]), mode="r"))
