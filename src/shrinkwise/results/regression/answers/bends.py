"""The curves that were found, in words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.formula.bases import SmoothKind
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.inference.curves.pairs import effect_size
from shrinkwise.results.regression.answers.scale import EffectScale
from shrinkwise.results.regression.answers.terms import TermEffect
from shrinkwise.results.regression.curves import Curve, curves_without
from shrinkwise.results.regression.shapes import earned_terms
from shrinkwise.views.text import format_apart

_POINTS = 41
_WIDEST_BAND = 2  # times the median: ends with a wider one, that holds 0, are not described
_LEAST_SWING = 0.1  # of a curve's range; a smaller rise or fall is not a turn
_MOST_TURNS = 3
_CLEAR_SHARE = 0.5  # of the grid, on which a band must exclude 0 if no bend is established
_LEVEL_SHARE = 0.2  # a half with less of the whole change is where the curve is nearly level


class CurveEffect(NamedTuple):
    """A curve as one of the terms, and its sentence."""

    term: TermEffect
    text: str


def curve_effects(fitted: FittedRegression, scale: EffectScale) -> Iterator[CurveEffect]:
    """The splines that the formula names, and the bends and pairs that s(.) established."""
    design, alpha = fitted.working.design, 1 - fitted.options.level
    bends = earned_terms(fitted, SmoothKind.BEND)
    earned = bends | earned_terms(fitted, SmoothKind.PAIR)
    line_of = {bend: line for line, bend in design.bend_of.items()}
    for label, curve in curves_without(fitted, _POINTS, design.optional_terms - earned).items():
        term, table = design.labels.index(label), curve.table
        parts = [term]
        if term in bends:  # it stands for its column, straight part and all
            label, parts = design.labels[line_of[term]], [term, line_of[term]]
        size = effect_size(fitted.working, fitted.coefficients, parts)
        is_bent = term in earned or curve.p_value < alpha
        off_zero = _is_off_zero(table).mean()
        is_clear = bool(is_bent or off_zero > _CLEAR_SHARE) if fitted.covariance else None
        text = _jointly(curve, scale, is_bent) if curve.other else _along(curve, scale, is_bent)
        yield CurveEffect(TermEffect(label, size, is_clear), text)


def _jointly(curve: Curve, scale: EffectScale, is_bent: bool) -> str:
    if "level" in curve.table:
        return (
            f"The curve of {scale.subject} against {curve.variable} is allowed to differ by "
            f"{curve.other}."
        )
    shape = "a curved surface" if is_bent else "a surface with no clear bend"
    return f"Against {curve.variable} and {curve.other}, the fit of {scale.subject} is {shape}."


def _along(curve: Curve, scale: EffectScale, is_bent: bool) -> str:
    table = _well_known(curve.table)
    values = table["estimate"].to_numpy()
    turns = _turns(values)
    places = _places(table["x"].iloc[turns])
    opening = f"As {curve.variable} goes from {places[0]} to"
    if len(turns) - 2 > _MOST_TURNS:
        return (
            f"{opening} {places[-1]}, {scale.subject} changes direction {len(turns) - 2} times; "
            f"from its lowest to its highest it {scale.as_verb(np.ptp(values))}."
        )
    legs = [scale.as_verb(change) for change in np.diff(values[turns])]
    text = f"{opening} {places[1]}, {scale.subject} {legs[0]}"
    for place, leg in zip(places[2:], legs[1:], strict=True):
        text += f"; from there to {place} it {leg}"
    if not is_bent:
        return f"{text}, with no clear bend."
    if len(legs) > 1:
        return f"{text}."
    early = (values[len(values) // 2] - values[0]) / (values[-1] - values[0] or 1)
    if _LEVEL_SHARE < early < 1 - _LEVEL_SHARE:
        return f"{text}, along a curve."
    return f"{text}, mostly in the {'first' if early > _LEVEL_SHARE else 'second'} half."


def _well_known(table: pd.DataFrame) -> pd.DataFrame:
    widths = (table["upper"] - table["lower"]).fillna(0).to_numpy()
    known = np.flatnonzero((widths <= _WIDEST_BAND * np.median(widths)) | _is_off_zero(table))
    return table.iloc[known[0] : known[-1] + 1]


def _is_off_zero(table: pd.DataFrame) -> Bools:
    return ((table["lower"] > 0) | (table["upper"] < 0)).to_numpy()


def _turns(values: Floats) -> list[int]:
    """The two ends, and the peaks and troughs between them that are worth a mention."""
    rises = np.diff(values) > 0
    turns = [0, *(np.flatnonzero(rises[1:] != rises[:-1]) + 1).tolist(), len(values) - 1]
    while len(turns) > 2:
        swings = np.abs(np.diff(values[turns]))
        least = int(swings.argmin())
        if swings[least] >= _LEAST_SWING * np.ptp(values):
            break
        del turns[max(least, 1) : min(least + 2, len(turns) - 1)]
    return turns


def _places(x: pd.Series) -> list[str]:
    if x.dtype.kind == "M":
        return x.dt.strftime("%Y-%m-%d").tolist()
    return format_apart(x.tolist())
