"""The funnel plot of counts: rates against their trials or exposure, with exact limits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.estimates.reading.counts.tally import CountTally
from shrinkwise.views import style
from shrinkwise.views.fits import ViewedMeans
from shrinkwise.views.style import BLUE, GREY, ORANGE, PALE, RED, literal

_MOST_NAMES, _MOST_LINES = 20, 150  # more could not be told apart
_CURVE_POINTS = 1_500  # exact limits are jagged, since counts are whole
_RATIO_FOR_LOG_AXIS = 8  # of the sizes, which are nearly always skewed
# The axis holds this share of the raw rates of many units, and every unit that is named.
_SHARE_HELD, _MANY_UNITS = 0.99, 200
_NAME_SIZE = 7.5  # points
# Where a name is tried, in points from its unit: beside it, then above and below.
_NAME_PLACES = [(side * 5, rise) for rise in (0, 5, -5, 9, -9) for side in (1, -1)]


def count_funnel(ax: Axes, fit: ViewedMeans, tally: CountTally, at: int, name: str) -> None:
    """Draw outcome `at`, and name the units furthest outside the limits."""
    units, sizes, counts = fit.by_unit, tally.sizes[:, at], tally.counts[:, at]
    raw, shrunk = units.raw[:, at], units.estimate[:, at]
    sized = np.flatnonzero(sizes > 0)
    shown, y_label = sized[style.sample(len(sized))], f"rate of {name}{tally.describe_per()}"
    dots, outside = style.dots(len(shown)), np.empty(0, int)
    if len(sized):
        rate = tally.reference_rate(at, shrunk)
        outside = tally.outside(at, rate, fit.level)
        _draw_limits(ax, tally, sizes[shown], rate, fit.level)
        held = np.concatenate([shrunk[shown], raw[outside[:_MOST_NAMES]], [rate]])
        y_label += _fit_axis(ax, raw[shown], held)
    if len(shown) <= _MOST_LINES:
        ax.vlines(sizes[shown], raw[shown], shrunk[shown], color=PALE, linewidth=1, zorder=1)
    inside = np.setdiff1d(shown[~np.isnan(counts[shown])], outside)
    ax.scatter(sizes[inside], raw[inside], color=ORANGE, marker="s", label="raw", **dots)
    ax.scatter(sizes[shown], shrunk[shown], color=BLUE, label="shrunk", **dots)
    named, marked = outside[:_MOST_NAMES], np.intersect1d(outside, shown)
    if len(outside):
        marked, above = np.union1d(marked, named), np.count_nonzero(raw[outside] > rate)
        label = f"outside: {above:,} above, {len(outside) - above:,} below"
        ax.scatter(sizes[marked], raw[marked], color=RED, marker="D", label=label, **dots)
    title = "The funnel" + style.share_shown(len(shown), fit.n_units, "units")
    style.label(ax, title, "trials" if tally.is_binomial else "exposure", y_label)
    style.legend(ax)
    _name_units(ax, _names(fit, named), sizes[named], raw[named])


def _draw_limits(ax: Axes, tally: CountTally, sizes: Floats, rate: float, level: float) -> None:
    grid = np.geomspace(sizes.min() / 1.1, sizes.max() * 1.1, _CURVE_POINTS)
    grid = np.union1d(np.maximum(np.round(grid), 1) if tally.is_binomial else grid, sizes)
    lower, upper = tally.per * tally.limits(grid, rate, level) / grid
    ax.axhline(rate, color=GREY, linewidth=1, label=f"reference rate, {rate:.3g}")
    ax.plot(grid, upper, color=GREY, linewidth=0.7, label=f"exact {100 * level:g}% limits")
    ax.plot(grid, lower, color=GREY, linewidth=0.7)
    if sizes.max() > _RATIO_FOR_LOG_AXIS * sizes.min():
        style.log_x_axis(ax, sizes.max() / sizes.min())
    ax.xaxis.set_major_formatter("{x:,.12g}")


def _fit_axis(ax: Axes, raw: Floats, held: Floats) -> str:
    """Set the rates' axis, and return words for the raw rates that are off it."""
    raw = raw[~np.isnan(raw)]
    tail = 1 - _SHARE_HELD if len(raw) > _MANY_UNITS else 0
    values = np.append(held, np.quantile(raw, [tail, 1 - tail]) if len(raw) else [])
    margin = 0.06 * (np.ptp(values) or values.max() or 1)
    return style.off_axis_note(raw, *ax.set_ylim(values.min() - margin, values.max() + margin))


def _names(fit: ViewedMeans, picks: Ints) -> list[str]:
    ids = fit.by_unit.ids
    if ids is None and len(fit.by_unit.raw) < fit.n_units:  # a sample's positions name nothing
        return []
    return [literal(each, 20) for each in (picks + 1 if ids is None else ids[picks])]


def _name_units(ax: Axes, names: Sequence[str], x: Floats, y: Floats) -> None:
    """Put each name at the first place where it stays on the axes and covers no other, if any."""
    if not names:
        return
    cast(Figure, ax.figure.figure).draw_without_rendering()  # which settles the layout
    points = list(zip(x, y, strict=True))
    taken = [style.box_around(ax, point, _NAME_SIZE / 2) for point in points]
    for name, point in zip(names, points, strict=True):
        text = ax.annotate(name, point, (0, 0), textcoords="offset points", fontsize=_NAME_SIZE)
        text.set(in_layout=False, verticalalignment="center")
        for place in _NAME_PLACES:
            text.set(position=place, horizontalalignment="left" if place[0] > 0 else "right")
            box = text.get_window_extent()
            if not box.count_overlaps(taken) and ax.bbox.count_contains(box.corners()) == 4:
                taken.append(box)
                break
        else:
            text.remove()
