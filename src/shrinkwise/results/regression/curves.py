"""Each spline's fitted curve or surface, with its band."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.dates import as_moments
from shrinkwise.formula.bases import Basis, Factor, MissingIndicator, Number, Smooth, SmoothKind
from shrinkwise.formula.design import Design
from shrinkwise.formula.expressions import Expression
from shrinkwise.formula.splines import Spline
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.results.regression.shapes import earned_terms

_MOST_POINTS = 100_000
_POINTS_PER_POINT = 8  # a surface's grid has this many times a curve's points in all

_Grid = dict[tuple[Expression, bool], Floats]  # by input, and whether that is read as levels


@dataclass(frozen=True)
class Curve:
    """One spline's contribution to the fit, measured from its mean over the training rows.

    That of a column in s(.) includes its straight line. That of two columns is their joint
    effect, which includes what each does alone.

    Attributes
    ----------
    term, variable : str
        The formula's term, and what it is a curve in.
    table : DataFrame
        `x`; `estimate`, the fit's curve; and `full`, `lower` and `upper`, the full model's curve
        and its pointwise band. Those three are NaN when the full model cannot be fitted. A
        surface's grid also has `x2`, and a curve for each level has `level`.
    edf : float
        Effective degrees of freedom: 1 is a straight line. A pair's are those that it adds.
    p_value : float
        For the hypothesis, in the full model, that the curve is one straight line, the surface
        a plane, or the pair absent.
    penalised : bool
    other : str or None
        The column behind `x2` or `level`.
    """

    term: str
    variable: str
    table: pd.DataFrame
    edf: float
    p_value: float
    penalised: bool
    other: str | None = None


def spline_curves(fitted: FittedRegression, points: int) -> dict[str, Curve]:
    """See `RegressionFit.curves`."""
    if not isinstance(points, int) or not 2 <= points <= _MOST_POINTS:
        raise ShrinkwiseError(
            f"points={points!r} must be a whole number from 2 to {_MOST_POINTS:,}."
        )
    design = fitted.working.design
    pairs = {term for term, one in design.smooth_terms.items() if one.kind is SmoothKind.PAIR}
    return curves_without(fitted, points, left_out=pairs - earned_terms(fitted, SmoothKind.PAIR))


def named_curves(fitted: FittedRegression) -> dict[str, Curve]:
    """Those that the formula names one by one, with only the ends of their tables."""
    return curves_without(fitted, points=2, left_out=fitted.working.design.optional_terms)


def curves_without(
    fitted: FittedRegression, points: int, left_out: Collection[int]
) -> dict[str, Curve]:
    """Those of all splines but these terms."""
    design = fitted.working.design
    return {
        spline.label: _curve(fitted, term, spline, points)
        for term in range(len(design.terms))
        if (spline := design.spline_of(term)) and term not in left_out
    }


def _curve(fitted: FittedRegression, term: int, spline: Spline | Smooth, points: int) -> Curve:
    working, design = fitted.working, fitted.working.design
    axes: list[Spline | Factor]
    axes = [spline] if isinstance(spline, Spline) else [each.basis for each in spline.margins]
    axes.sort(key=lambda axis: isinstance(axis, Factor))
    grid = _grid(axes, points)
    parts = (
        {term: spline.at(*grid.values())} if isinstance(spline, Spline) else _parts(design, grid)
    )
    contrasts = functools.reduce(
        np.add, (working.term_contrasts(at, parts[at].T - working.term_means(at)) for at in parts)
    )
    full = half = np.full(len(contrasts), np.nan)
    if covariance := fitted.covariance:
        full = contrasts @ fitted.whole.full
        half = covariance.half_widths(contrasts, fitted.options.level)

    names = ["x", "level" if isinstance(axes[-1], Factor) else "x2"]
    shown = [_shown(design, axis, grid[_input(axis)]) for axis in axes]
    table = pd.DataFrame(dict(zip(names, shown, strict=False))).assign(
        estimate=contrasts @ fitted.coefficients,
        full=full,
        lower=full - half,
        upper=full + half,
    )
    is_bend = isinstance(spline, Smooth) and spline.kind is SmoothKind.BEND
    return Curve(
        spline.label,
        axes[0].argument.label,
        table,
        edf=sum(map(fitted.whole.term_edf, parts if is_bend else [term])),
        p_value=fitted.nonlinearity.get(term, np.nan),
        penalised=isinstance(spline, Smooth) or bool(spline.penalty),
        other=axes[1].argument.label if len(axes) > 1 else None,
    )


def _grid(axes: list[Spline | Factor], points: int) -> _Grid:
    """Each input at every combination of their values. A factor's are its levels' places."""
    if isinstance(axes[-1], Factor):
        points = min(points, _MOST_POINTS // len(axes[-1].levels))
    elif len(axes) > 1:
        points = min(points, math.isqrt(min(_POINTS_PER_POINT * points, _MOST_POINTS)))
    values = [
        np.arange(float(len(axis.levels)))
        if isinstance(axis, Factor)
        else np.linspace(*axis.limits, points)
        for axis in axes
    ]
    mesh = np.meshgrid(*values)
    return {_input(axis): each.ravel() for axis, each in zip(axes, mesh, strict=True)}


def _input(basis: Basis) -> tuple[Expression, bool]:
    return basis.argument, isinstance(basis, Factor)


def _parts(design: Design, grid: _Grid) -> dict[int, Floats]:
    """The columns of each term of one basis that has no input beyond the grid's."""
    found = {}
    for term, (part, *others) in enumerate(design.terms):
        values = None if others else _on_grid(design.bases[part.basis], grid)
        if values is not None:
            found[term] = values[part.first_column :]
    return found


def _on_grid(basis: Basis, grid: _Grid) -> Floats | None:
    if isinstance(basis, Smooth):
        inputs = [grid.get(_input(margin.basis)) for margin in basis.margins]
        known = [values for values in inputs if values is not None]
        return basis.at(known) if len(known) == len(inputs) else None
    values = grid.get(_input(basis))
    if values is None or isinstance(basis, MissingIndicator):
        return None
    if isinstance(basis, Factor):
        return np.equal.outer(np.arange(len(basis.levels)), values).astype(float)
    return values[None] if isinstance(basis, Number) else basis.at(values)


def _shown(design: Design, axis: Spline | Factor, values: Floats) -> Any:
    if isinstance(axis, Factor):
        return np.array(axis.levels)[values.astype(int)]
    return as_moments(values) if axis.argument.label in design.dates else values
