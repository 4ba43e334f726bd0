"""The columns and priors of bends, pairs, surfaces and curves by level.

All are splines that follow Legendre's polynomials in a column's position u, in which the knots are
evenly spaced. That is mostly its rank, so a long tail gets no more detail than its rows support.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.polynomial.legendre import legvander

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.formula.atoms import Atom
from shrinkwise.formula.bases import Component, Factor, Margin, Smooth, SmoothKind
from shrinkwise.formula.expressions import Expression
from shrinkwise.formula.splines import Spline, spread_spline

FEWEST_TO_BEND = 3  # distinct values
_B_SPLINES, _FEWEST_B_SPLINES = 16, 4
_AFFORDABLE_COLUMNS = 480  # for all bends, or all levels' curves; past it each gets fewer
_MOST_LEVELS = 100  # of a factor whose levels each get a curve
# A surface has a column for every few rows, and fewer if no penalty holds them back.
_ROWS_PER_COLUMN, _FEWEST_COLUMNS, _MOST_COLUMNS = 3, 40, 150
_ROWS_PER_PLAIN_COLUMN, _FEWEST_PLAIN_COLUMNS, _MOST_PLAIN_COLUMNS = 12, 5, 44
_PLAIN_DEGREE = 3  # of each level's curve without a penalty
_PAIR_DEGREE = 3
_TREND_VALUES = 1_000  # ample for taking the trend out of a polynomial

# A polynomial's prior variance falls as a power of its degree. A cubic spline's power is about 4,
# and a random walk's 2. Real tables, with their steps and kinks, do best between them.
_CURVE_DECAY, _SHARED_DECAY = 3.0, 2.0
_SURFACE_DECAYS = 6.0, 4.0  # the same two, in two dimensions
# The degrees of freedom that a term pays for a variance of its own, beyond the one that all terms
# of its kind share. Pairs are many, and most are absent.
_BEND_PRICE, _PAIR_PRICE = 1.0, 4.0

_CONSTANT, _LINE, _FIRST_BEND = 0, 1, 2  # the functions of a `_line_and_bends` margin


def bend_size(count: int) -> int:
    """The number of B-splines for each of so many curves."""
    return min(max(_AFFORDABLE_COLUMNS // count, _FEWEST_B_SPLINES), _B_SPLINES)


def bend(argument: Expression, values: Floats, size: int) -> Smooth:
    """What a curve adds to the straight line through a column's sorted distinct `values`."""
    whole = _line_and_bends(spread_spline(argument, values, size), values)
    margin = Margin(whole.basis, whole.combinations[_FIRST_BEND:])
    degrees = np.arange(1.0, len(margin.combinations) + 1)
    components = (
        Component(degrees**-_CURVE_DECAY, _BEND_PRICE),
        Component(degrees**-_SHARED_DECAY, shared_by=SmoothKind.BEND),
    )
    cells = tuple((at,) for at in range(len(degrees)))
    return Smooth(f"s({argument.code})", SmoothKind.BEND, (margin,), cells, components)


def pair_margin(basis: Spline | Factor, values: Floats, weights: Floats) -> tuple[Margin, Floats]:
    """A column's few functions in a pair, and their variances. They are centred on a sample.

    A factor's `values` are the places of its levels.
    """
    if isinstance(basis, Factor):
        count = len(basis.levels)
        combinations = np.eye(count + 1)[2 if count == 2 else 1 :]  # one contrast is enough for two
        variances = np.ones(len(combinations))
    else:
        combinations = _polynomials(basis, min(_PAIR_DEGREE, basis.width))[1:]
        variances = np.arange(1.0, len(combinations) + 1) ** -_SHARED_DECAY
    sampled = _margin(basis, combinations).at(values)
    combinations[:, 0] -= np.average(sampled, axis=1, weights=weights)
    if isinstance(basis, Factor):
        combinations /= np.sqrt(np.trace(np.atleast_2d(np.cov(sampled, aweights=weights))) or 1.0)
    return _margin(basis, combinations), variances


def pair(first: tuple[Margin, Floats], second: tuple[Margin, Floats]) -> Smooth:
    """What two columns add together to what each does alone. Each is from `pair_margin`."""
    margins, variances = (first[0], second[0]), np.outer(first[1], second[1]).ravel()
    label = f"s({', '.join(margin.basis.argument.code for margin in margins)})"
    cells = tuple(itertools.product(range(len(first[1])), range(len(second[1]))))
    components = Component(variances, _PAIR_PRICE), Component(variances, shared_by=SmoothKind.PAIR)
    return Smooth(label, SmoothKind.PAIR, margins, cells, components)


def surface(atom: Atom, values: Sequence[Floats], rows: int, penalise: bool) -> Smooth:
    """s(a, b): a plane, and the smoothest products of a function of each."""
    splines = [
        _spline_in(atom, part, own, _B_SPLINES)
        for part, own in zip(atom.parts, values, strict=True)
    ]
    if penalise:
        size = min(max(rows // _ROWS_PER_COLUMN, _FEWEST_COLUMNS), _MOST_COLUMNS)
        margins = tuple(map(_line_and_bends, splines, values))
    else:
        size = min(max(rows // _ROWS_PER_PLAIN_COLUMN, _FEWEST_PLAIN_COLUMNS), _MOST_PLAIN_COLUMNS)
        margins = tuple(_line_and_polynomials(spline, spline.width) for spline in splines)
    cells = np.indices([len(margin.combinations) for margin in margins]).reshape(2, -1).T[1:]
    distances = np.hypot(*_degrees(cells).T) if penalise else cells.sum(axis=1)
    # Cells that tie go together, so that s(a, b) is s(b, a).
    kept = distances <= np.sort(distances)[: atom.options.get("k", size)][-1]
    cells, distances = cells[kept], distances[kept]
    components: tuple[Component, ...] = ()
    if penalise:
        bends, is_alone = cells.sum(axis=1) > _LINE, cells[:, ::-1] == _CONSTANT
        components = (
            *(_component(distances**-decay, bends) for decay in _SURFACE_DECAYS),
            _component(1.0, (cells == _LINE).all(axis=1), _BEND_PRICE),
            *(_component(distances**-_CURVE_DECAY, bends & own, _BEND_PRICE) for own in is_alone.T),
        )
    return Smooth(atom.label, SmoothKind.SURFACE, margins, _as_cells(cells), components)


def check_level_count(splines: Sequence[Atom], factor: Atom, count: int) -> None:
    """Refuse a factor of `count` levels if that is too many for a curve in each."""
    for atom in splines:
        if factor in atom.parts and count > _MOST_LEVELS:
            raise ShrinkwiseError(
                f"{atom.label} would have a curve for each of {count:,} levels; the limit is "
                f"{_MOST_LEVELS}. Merge levels or, if {factor.argument.label!r} is a measurement, "
                f"write s({atom.argument.code}) for a surface."
            )


def curves_by_level(atom: Atom, values: Floats, factor: Factor, penalise: bool) -> Smooth:
    """s(x, by=g): a common curve, and each level's departure from it.

    Departures are shrunk, so a level with few rows follows the common curve.
    """
    count, number = len(factor.levels), atom.parts[0]
    spline = _spline_in(atom, number, values, atom.options.get("k", bend_size(count + 1)))
    curve = _line_and_polynomials(spline, _PLAIN_DEGREE)
    if penalise:
        curve = _line_and_bends(spline, values)
    margins = curve, _margin(factor, np.eye(count + 1))
    groups = range(0 if penalise else 1, count + 1)  # the constant, and then each level
    cells = np.array([(at, group) for group in groups for at in range(1, len(curve.combinations))])
    components: tuple[Component, ...] = ()
    if penalise:
        variances, bends = _degrees(cells[:, 0]) ** -_CURVE_DECAY, cells[:, 0] > _LINE
        departs = cells[:, 1] != _CONSTANT
        components = (
            _component(variances, bends & ~departs),
            _component(variances, bends & departs),
            _component(1.0, departs & ~bends),
            *(_component(variances, bends & (cells[:, 1] == at), _BEND_PRICE) for at in groups[1:]),
        )
    return Smooth(atom.label, SmoothKind.BY_LEVEL, margins, _as_cells(cells), components)


def _component(variances: Floats | float, among: Bools, price: float = 0.0) -> Component:
    return Component(np.where(among, variances, 0.0), price)


def _degrees(functions: Floats) -> Floats:
    """Those of the functions of a `_line_and_bends` margin. The line's is 1."""
    return np.where(functions > _LINE, functions - 1.0, functions)


def _spline_in(atom: Atom, part: Atom, values: Floats, size: int) -> Spline:
    if len(values) < 2:
        raise ShrinkwiseError(
            f"{atom.label} needs columns that vary, but {part.argument.label!r} is "
            f"{values[0]:g} in every row used. Leave it out."
        )
    return spread_spline(part.argument, values, size)


def _line_and_bends(spline: Spline, values: Floats) -> Margin:
    """1, x, and the polynomials in u less their trend in x over the distinct `values`.

    So the coefficient of x is the curve's overall slope.
    """
    bends = _polynomials(spline, spline.width if len(values) >= FEWEST_TO_BEND else 0)[1:]
    combinations = np.vstack([np.eye(_FIRST_BEND, bends.shape[1]), bends])
    step = math.ceil(len(values) / _TREND_VALUES)
    functions = _margin(spline, combinations).at(values[step // 2 :: step])
    trends = np.linalg.lstsq(functions[:_FIRST_BEND].T, functions[_FIRST_BEND:].T)[0]
    combinations[_FIRST_BEND:, :_FIRST_BEND] -= trends.T
    combinations[_LINE, _CONSTANT] = -functions[_LINE].mean()
    combinations[_LINE] /= functions[_LINE].std()
    return _margin(spline, combinations)


def _polynomials(spline: Spline, degree: int) -> Floats:
    """Legendre's, in u, from the constant on. Each has a mean square of about 1."""
    sizes = np.sqrt(2 * np.arange(degree + 1) + 1)
    heights = (legvander(2 * spline.positions() - 1, degree) * sizes).T
    first = heights[:, :1]  # a margin has no first B-spline, which is 1 less the others
    return np.hstack([first, np.zeros_like(first), heights[:, 1:] - first])


def _line_and_polynomials(spline: Spline, degree: int) -> Margin:
    combinations = _polynomials(spline, min(degree, spline.width))
    combinations[_LINE] = np.eye(combinations.shape[1])[_LINE]
    combinations[_LINE, _CONSTANT] = -0.5
    return _margin(spline, combinations)


def _margin(basis: Spline | Factor, combinations: Floats) -> Margin:
    return Margin(basis, tuple(map(tuple, combinations.tolist())))


def _as_cells(cells: Floats) -> tuple[tuple[int, ...], ...]:
    return tuple(map(tuple, cells.tolist()))
