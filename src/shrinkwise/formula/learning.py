"""What a formula must learn from the data: levels, knots, centres and scales."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import Source, header
from shrinkwise.core.centred import CentredSums
from shrinkwise.core.errors import ShrinkwiseError, listing, suggest
from shrinkwise.core.limits import MAX_DESIGN_COLUMNS
from shrinkwise.core.triangles import stack_triangles
from shrinkwise.data.levels import (
    SeenLevels,
    as_number,
    declared_order,
    factorize,
    find_levels,
    is_top_coded,
    level_label,
)
from shrinkwise.data.table import FIX_CELLS
from shrinkwise.formula.atoms import Atom
from shrinkwise.formula.bases import (
    MAX_POWER,
    Basis,
    BoundedNumber,
    Factor,
    MissingIndicator,
    Number,
    Polynomial,
    Smooth,
    level_values,
)
from shrinkwise.formula.columns import Columns, RowsLeftOut
from shrinkwise.formula.expressions import Expression, Scalings, quote
from shrinkwise.formula.parse import Formula
from shrinkwise.formula.smooths import (
    FEWEST_TO_BEND,
    bend,
    bend_size,
    check_level_count,
    curves_by_level,
    surface,
)
from shrinkwise.formula.splines import SeenValues, check_spline_options, fit_spline

_PLAIN_SPLINE_SIZE = 5  # one inner knot: with no penalty, more would overfit
# A penalised spline needs room to bend, and beyond that its size only costs time.
_FEWEST_B_SPLINES, _MOST_B_SPLINES = 8, 24
_ROWS_PER_B_SPLINE = 5
_MOST_DECIMAL_LEVELS = 20  # more levels such as "2.5" than this are measurements, not codes
_POWER_RESOLUTION = 1e-12  # a power with less of its length its own repeats the lower ones


@dataclass(frozen=True)
class Learned:
    """The result of `learn_bases`."""

    bases: dict[Atom, Basis]
    scalings: Scalings
    notes: list[str]
    gathered: Any
    bends: list[Smooth]  # of the columns in s(.)


def learn_bases(
    formula: Formula,
    source: Source[Columns],
    left_out: RowsLeftOut,
    gather: Callable[[Columns, Bools], Any] | None = None,
    penalise: bool = True,
    remedy: str = "",
) -> Learned:
    """Learn each atom's basis, in one pass unless center(), scale() or poly() needs more.

    Rows that `left_out` marks give no level or knot. `gather(rows, used)` rides on the same
    pass, and its results are added up. `remedy` ends the error for having no complete row.
    """
    first = header(source)
    factors = [atom for atom in formula.simple_atoms if _is_factor(atom, first)]
    splines = [atom for atom in formula.atoms if atom.is_spline]
    lines = [atom for atom in formula.atoms if atom.may_bend and atom not in factors]
    curved = [*lines, *(atom for atom in formula.simple_atoms if atom.is_spline)]
    for atom in splines:
        check_spline_options(atom)
        _refuse_levels_in_surface(atom, first)
    scalings = _learn_scalings(formula, source)

    def survey(rows: Columns) -> tuple[Any, ...]:
        used = ~left_out(rows) if left_out else np.ones(len(rows), dtype=bool)
        return (
            int(np.count_nonzero(used)),
            tuple(_seen_levels(atom, rows, scalings, used) for atom in factors),
            tuple(SeenValues.of(_finite(atom.argument, rows, scalings, used)) for atom in curved),
            gather(rows, used) if gather else 0,
        )

    bases: dict[Atom, Basis] = {}
    notes, gathered, bends = [], None, []
    if factors or curved or gather:
        count, seen_levels, seen_values, gathered = source.reduce(survey)
        if count == 0 or not all(len(sample.values) for sample in seen_values):
            raise no_rows_error(first, formula.columns, remedy)
        for atom, seen in zip(factors, seen_levels, strict=True):
            check_level_count(splines, atom, len(seen.in_order()))
            bases[atom] = _factor(atom, seen, count, first)
        values = {atom: sample.values for atom, sample in zip(curved, seen_values, strict=True)}
        for atom in splines:
            if not atom.parts:
                size = _penalised_size(count, len(splines)) if penalise else _PLAIN_SPLINE_SIZE
                bases[atom], note = fit_spline(atom, values[atom], size, penalise)
                if note:
                    notes.append(note)
            elif isinstance(by := bases.get(atom.parts[-1]), Factor):
                bases[atom] = curves_by_level(atom, values[atom.parts[0]], by, penalise)
            else:
                bases[atom] = surface(atom, [values[part] for part in atom.parts], count, penalise)
        for atom in lines:
            limits = float(values[atom][0]), float(values[atom][-1])
            bases[atom] = BoundedNumber(atom.label, atom.argument, limits)
        bendable = [atom for atom in lines if len(values[atom]) >= FEWEST_TO_BEND]
        bends = [bend(atom.argument, values[atom], bend_size(len(bendable))) for atom in bendable]
    for atom in formula.atoms:
        if atom.is_polynomial:
            bases[atom] = _polynomial(atom, source, scalings)
        elif atom.is_indicator:
            bases[atom] = MissingIndicator(atom.label, atom.argument)
        elif atom not in bases:
            bases[atom] = Number(atom.label, atom.argument)
    return Learned(bases, scalings, notes, gathered, bends)


def _refuse_levels_in_surface(atom: Atom, first: Columns) -> None:
    if len(atom.parts) != 2 or atom.parts[-1].is_declared_factor:
        return
    for part, other in (atom.parts, atom.parts[::-1]):
        if part.argument.is_column and first.is_text(part.argument.label):
            raise ShrinkwiseError(
                f"{atom.label} needs numbers, but {part.argument.label!r} holds text. For a curve "
                f"in each of its levels, write s({other.argument.code}, by={part.argument.code})."
            )


def _penalised_size(rows: int, splines: int) -> int:
    affordable = rows // (_ROWS_PER_B_SPLINE * splines)
    return min(max(affordable, _FEWEST_B_SPLINES), _MOST_B_SPLINES)


def no_rows_error(rows: Columns, names: Sequence[str], remedy: str = "") -> ShrinkwiseError:
    """The error for data in which no row can be used."""
    empty = [repr(name) for name in names if len(rows) and rows.missing([name]).all()]
    cause = f"There are no values in {listing(empty)}. " if empty else ""
    return ShrinkwiseError(
        f"There are no complete rows to fit. {cause}A row needs a value in each of "
        f"{listing([repr(name) for name in names], shown=12)}. {remedy}".rstrip()
    )


def _is_factor(atom: Atom, rows: Columns) -> bool:
    if atom.function is None and atom.argument.is_column:
        return rows.is_text(atom.argument.columns[0])
    return atom.is_declared_factor


def _finite(
    argument: Expression, rows: Columns, scalings: Scalings, used: Bools | bool = True
) -> Floats:
    values = argument.evaluate(rows, scalings)
    finite = np.isfinite(values)
    if finite.all() and np.all(used):
        return values
    if argument.is_column:
        rows.refuse_infinite(argument.columns)
    return values[finite & used]


def _seen_levels(atom: Atom, rows: Columns, scalings: Scalings, used: Bools) -> SeenLevels:
    values = level_values(atom.argument, rows, scalings)
    _, labels = factorize(values if used.all() else values[used], atom.label)
    if len(labels) > MAX_DESIGN_COLUMNS and atom.function is None:
        _refuse_numbers_read_as_text(atom.label, labels, rows)  # the likelier cause of so many
    return SeenLevels(atom.label, frozenset(labels), declared_order(values))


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
    if not words and len(levels) > _MOST_DECIMAL_LEVELS and any("." in level for level in levels):
        raise ShrinkwiseError(f"Column {name!r} holds numbers stored as text. Convert it. {fix}")
    if 0 < 2 * len(words) < len(levels) and not is_top_coded(levels):
        problem, fix = "text among its numbers", f"{FIX_CELLS} {fix}"
        first.table.refuse(first.series(name).isin(words).to_numpy(), name, problem, fix)
        raise ShrinkwiseError(f"Column {name!r} has {problem}: {listing(words)}. {fix}")


def _learn_scalings(formula: Formula, source: Source[Columns]) -> Scalings:
    """Means and standard deviations over all rows that have a value, as R takes them."""
    expressions = [*(atom.argument for atom in formula.atoms), *formula.offsets]
    if formula.response:
        expressions.append(formula.response)
    pending = [part for each in expressions for part in each.scaled_parts()]
    pending += [atom.argument for atom in formula.atoms if _is_orthogonal(atom)]
    scalings: dict[str, tuple[float, float]] = {}

    def measure(parts: list[Expression]) -> tuple[CentredSums, ...]:
        return source.reduce(
            lambda rows: tuple(
                CentredSums.of(_finite(part, rows, scalings)[None]) for part in parts
            )
        )

    while pending := [part for part in dict.fromkeys(pending) if part.code not in scalings]:
        ready = [part for part in pending if not set(part.scaled_parts()) & set(pending)]
        for part, sums in zip(ready, measure(ready), strict=True):
            sd = (sums.products.item() / max(sums.count.item() - 1, 1)) ** 0.5
            scalings[part.code] = sums.mean.item(), sd or 1.0
    return scalings


def _is_orthogonal(atom: Atom) -> bool:
    return atom.is_polynomial and not atom.options.get("raw")


def _polynomial(atom: Atom, source: Source[Columns], scalings: Scalings) -> Polynomial:
    degree = atom.options.get("degree", 1)
    if type(degree) is not int or not 1 <= degree <= MAX_POWER:
        raise ShrinkwiseError(
            f"The degree of {atom.label} must be a whole number from 1 to {MAX_POWER}."
        )
    centre, scale, combinations = 0.0, 1.0, np.eye(degree + 1)
    if _is_orthogonal(atom):
        centre, scale = scalings[atom.argument.code]

        def triangle(rows: Columns) -> Floats:
            values = (_finite(atom.argument, rows, scalings) - centre) / scale
            powers = np.vander(values, degree + 1, increasing=True)
            return stack_triangles(powers, np.zeros((degree + 1, degree + 1)))

        root = source.reduce(triangle, stack_triangles)
        if (abs(np.diag(root)) <= _POWER_RESOLUTION * np.linalg.norm(root, axis=0)).any():
            raise ShrinkwiseError(
                f"{atom.label} needs more than {degree} distinct values. Lower its degree."
            )
        combinations = np.linalg.inv(root * np.sign(np.diag(root))[:, None]).T
    rows = tuple(map(tuple, combinations[1:].tolist()))
    return Polynomial(atom.label, atom.argument, centre, scale, rows)
