"""Plots of a regression's curves, curves by level and surfaces."""

from __future__ import annotations

import itertools

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from shrinkwise.core.errors import ShrinkwiseError, suggest
from shrinkwise.views.fits import ViewedCurve, ViewedRegression
from shrinkwise.views.plots import style
from shrinkwise.views.plots.style import BAND, BLACK, BLUE, DASHES, GREY, PALE, literal

_LINKS = {"binomial": "the log odds of ", "poisson": "the log rate of "}
_MOST_BANDS = 4  # more would hide each other
_CONTOURS = 12
# An axis reaches beyond a curve by this share of its range or, if that is more, by so many half
# widths of its band at its best-known tenth.
_BAND_OVERHANG, _USUAL_BANDS = 0.35, 1.5
# A surface is faded where its band is so many times as wide as at its best-known tenth.
_FAINT_BAND, _BEST_KNOWN = 4.0, 0.1


def notable_curves(fit: ViewedRegression) -> list[ViewedCurve]:
    """All but the columns of s(.) that are not curved. With s(.), the most bent come first."""
    curves, shapes = list(fit.curves().values()), fit.shapes()["shape"]
    if shapes.empty:
        return curves
    curves = [one for one in curves if one.other or shapes.get(one.variable, "curved") == "curved"]
    return sorted(curves, key=lambda curve: (curve.other is not None, -curve.edf))


def effect_label(fit: ViewedRegression) -> str:
    """What an axis of effects measures."""
    return f"effect on {_LINKS.get(fit.family, '')}{literal(fit.response)}"


def plot_curve(ax: Axes, fit: ViewedRegression, *, term: str | None = None) -> None:
    """Draw one term, named as in the formula or by its first column."""
    curve = _find(fit, term)
    effect = effect_label(fit)
    if "x2" in curve.table:
        _surface(ax, curve, effect)
        return
    ax.axhline(0, color=GREY, linewidth=0.8)
    if "level" in curve.table:
        _by_level(ax, curve, effect)
    else:
        _single(ax, curve, effect)
    _fit_axis(ax, curve.table)


def _fit_axis(ax: Axes, table: pd.DataFrame) -> None:
    """Where data are few a band is huge. It runs off the axis there, or it would flatten all."""
    low, high = min(table["estimate"].min(), 0), max(table["estimate"].max(), 0)
    half_band = np.nan_to_num((table["upper"] - table["lower"]).quantile(_BEST_KNOWN) / 2)
    if reach := max(_BAND_OVERHANG * (high - low), _USUAL_BANDS * half_band):
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, low - reach), min(top, high + reach))


def _find(fit: ViewedRegression, term: str | None) -> ViewedCurve:
    if term is None and (notable := notable_curves(fit)):
        return notable[0]
    curves = fit.curves()
    if not curves:
        raise ShrinkwiseError("The formula has no spline to draw. Add one, as in s(x).")
    for curve in curves.values():
        if term in (None, curve.variable) or str(term).replace(" ", "") == curve.term.replace(
            " ", ""
        ):
            return curve
    raise ShrinkwiseError(f"There is no spline {term!r}. {suggest(term, curves)}")


def _single(ax: Axes, curve: ViewedCurve, effect: str) -> None:
    table, variable = curve.table, literal(curve.variable)
    ax.plot(table["x"], table["estimate"], color=BLUE, linewidth=2, label="this fit")
    if table["full"].notna().any():
        ax.plot(table["x"], table["full"], "--", color=BLACK, linewidth=1, label="full model")
        ax.fill_between(table["x"], table["lower"], table["upper"], label="its band", **BAND)
    style.label(ax, f"The curve in {variable} ({curve.edf:.1f} df)", variable, effect)
    style.legend(ax)


def _by_level(ax: Axes, curve: ViewedCurve, effect: str) -> None:
    levels = curve.table.groupby("level", sort=False)
    # If they cannot all be told apart, those that stray furthest from the rest are named.
    gaps = curve.table["estimate"] - curve.table.groupby("x")["estimate"].transform("mean")
    named = gaps.abs().groupby(curve.table["level"]).mean().nlargest(len(DASHES)).index
    looks = itertools.cycle(zip(style.PALETTE, DASHES, strict=False))
    for level, rows in levels:
        if level not in named:
            ax.plot(rows["x"], rows["estimate"], color=PALE, linewidth=0.8, zorder=1)
            continue
        colour, dashes = next(looks)
        # matplotlib hides a legend entry that starts with an underscore, hence the space.
        label = f" {literal(level, 24)}"
        ax.plot(rows["x"], rows["estimate"], color=colour, linestyle=dashes, label=label)
        if len(levels) <= _MOST_BANDS and rows["full"].notna().any():
            ax.fill_between(rows["x"], rows["lower"], rows["upper"], color=colour, alpha=0.15, lw=0)
    variable = literal(curve.variable)
    shown = style.share_shown(len(named), len(levels), "named")
    title = f"The curves in {variable}, by {literal(curve.other)}{shown}"
    if pd.api.types.is_string_dtype(curve.table["x"]):  # a pair of two factors
        title = f"The effect of {variable}, by {literal(curve.other)}{shown}"
        places = curve.table["x"].unique()
        ax.set_xticks(places, [literal(place, 12) for place in places])
    style.label(ax, title, variable, effect)
    style.legend(ax)


def _surface(ax: Axes, curve: ViewedCurve, effect: str) -> None:
    table = curve.table.assign(width=curve.table["upper"] - curve.table["lower"])
    heights, widths = (
        table.pivot(index="x2", columns="x", values=v) for v in ("estimate", "width")
    )
    limit = _FAINT_BAND * table["width"].quantile(_BEST_KNOWN)
    # Corners with no data would otherwise take up most of the colours.
    reach = float(heights.mask(widths > limit).abs().max(axis=None)) or 1.0
    steps = MaxNLocator(_CONTOURS, symmetric=True).tick_values(-reach, reach)
    x, y = heights.columns, heights.index
    filled = ax.contourf(x, y, heights, steps, cmap="RdBu_r", extend="both")
    ax.figure.colorbar(filled, ax=ax, label=effect)
    first, second = literal(curve.variable), literal(curve.other)
    title = f"The surface in {first} and {second}"
    if (widths > limit).any(axis=None):
        ax.contourf(x, y, widths, [limit, np.inf], colors="white", alpha=0.75)
        first += " (faded where the data say little)"
    ax.grid(False)
    style.label(ax, title, first, second)
