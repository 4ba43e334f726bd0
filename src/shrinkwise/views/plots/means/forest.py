"""The forest plot: every study, the pooled effect, and the interval for a new study."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from scipy.special import ndtri

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.views.fits import ViewedMeans, ViewedPooled
from shrinkwise.views.plots import style
from shrinkwise.views.plots.means.subject import Outcome, PlotSubject, ShownOutcome
from shrinkwise.views.plots.style import BLACK, BLUE, GREEN, GREY, ORANGE, PALE
from shrinkwise.views.text import format_apart, percent, places_apart

MOST_ROWS, _MOST_NOTABLE = 60, 20  # which fill a page
_INCHES_PER_ROW, _INCHES_AROUND, _WIDTH = 0.27, 2.3, 6.2
_OFFSET = 0.17  # in rows: raw values sit above the line of their name, and shrunk ones below
_MOST_OVERHANG, _MARGIN = 0.75, 0.04  # in ranges of the raw values and the shrunk intervals
_LARGEST_LOG_RATIO = 100  # beyond it, the values can hardly be logarithms
# The spans at which an axis of ratios goes from plain ticks to three, two and one in a decade.
_NARROW_RATIO, _WIDE_RATIO, _VAST_RATIO = 5, 100, 2000


def forest_size(fit: ViewedMeans) -> tuple[float, float]:
    """Inches that leave room for every name."""
    return _WIDTH, _INCHES_AROUND + _INCHES_PER_ROW * min(len(fit.by_unit.raw), MOST_ROWS)


def forest(
    ax: Axes, subject: PlotSubject, *, outcome: Outcome | None = None, ratio: bool | None = None
) -> None:
    """Ratios are shown if asked for, or known to apply."""
    fit, chosen = subject.fit, subject.outcome(outcome)
    at, axis_name, shown = chosen.at, chosen.name, _shown(chosen)
    units, pooled = fit.by_unit, fit.pooled_outcome(at)
    shrunk = np.array([each[shown, at] for each in (units.estimate, units.lower, units.upper)])
    # A count's standard error comes from its own rate, so ± 1.96 of them would mislead.
    half = ndtri((1 + fit.level) / 2) * units.se[shown, at] if pooled.is_untransformed else np.nan
    half = np.where(np.isfinite(half), half, np.nan)
    raw = chosen.raw[shown] + np.array([[0], [-1], [1]]) * np.nan_to_num(half)
    values = [raw, shrunk, units.target[shown, at], np.array(pooled.effect), np.array(pooled.new)]
    values.append(_axis_limits(np.append(chosen.weighty_raw[shown], shrunk), values))
    is_ratio = _shows_ratios(ratio, pooled, shrunk[0])
    if is_ratio:
        values = [np.exp(each.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)) for each in values]
        axis_name = f"{axis_name}, as {pooled.ratio or 'ratio'}s"
        ax.set_xscale("log")
    raw, shrunk, target, effect, new, limits = values
    ax.set_xlim(*limits)

    rows, last = np.arange(len(shown)), len(shown) + 1
    _intervals(ax, rows - _OFFSET, raw, ORANGE, "s", chosen.raw_word)
    _intervals(ax, rows + _OFFSET, shrunk, BLUE, "o", "shrunk")
    if pooled.has_covariates:
        ax.plot(target, rows + _OFFSET, "|", color=BLACK, markersize=8, label="target")
    ax.axhline(last - 1.6, color=PALE, linewidth=0.8)
    ax.axvline(effect[0], color=GREY, linewidth=0.8, linestyle=":", zorder=1)
    heights = last - 1 + np.array([0, -0.35, 0, 0.35])
    ax.fill(effect[[1, 0, 2, 0]], heights, color=BLACK)
    ax.plot(new, [last, last], "|-", color=GREEN, linewidth=2.5, markersize=8)
    _no_effect_line(ax, is_ratio, pooled)
    if is_ratio:
        _ratio_ticks(ax)

    average = ", on average" if pooled.has_covariates else ""
    centre_name = "Fixed centre" if pooled.is_fixed else f"Pooled{average}"
    style.name_rows(ax, [*chosen.names(shown), centre_name, f"New unit{average}"])
    places = places_apart(effect[1:] if np.isfinite(effect).all() and not pooled.is_fixed else new)
    texts = [_with_limits(each, places) for each in (*shrunk.T, effect, np.append(np.nan, new))]
    _right_column(ax, f"shrunk [{percent(fit.level)}]", texts)
    style.label(ax, "Forest plot" + style.share_shown(len(shown), fit.n_units, "units"), axis_name)
    style.legend(ax)


def _shown(outcome: ShownOutcome) -> Ints:
    """All units in their own order or, of too many, the notable and some at evenly spaced ranks."""
    if len(outcome.shrunk) <= MOST_ROWS:
        return np.arange(len(outcome.shrunk))
    order, notable = np.argsort(-outcome.shrunk), outcome.notable(_MOST_NOTABLE)
    others = order[~np.isin(order, notable)]
    others = others[style.evenly_spaced(len(others), MOST_ROWS - len(notable))]
    return order[np.isin(order, np.append(notable, others))]


def _axis_limits(core: Floats, everything: Sequence[Floats]) -> Floats:
    """A vague interval, as that of a new unit after two or three, runs off the axis."""
    values = np.concatenate([each.ravel() for each in everything])
    low, high = np.nanmin(core), np.nanmax(core)
    width = high - low or abs(high) or 1
    low = max(np.nanmin(values), low - _MOST_OVERHANG * width)
    high = min(np.nanmax(values), high + _MOST_OVERHANG * width)
    return np.array([low, high]) + _MARGIN * width * np.array([-1, 1])


def _shows_ratios(asked: bool | None, pooled: ViewedPooled, estimates: Floats) -> bool:
    if asked not in (None, True, False):
        raise ShrinkwiseError(f"ratio={asked!r} must be True or False.")
    if asked and (not pooled.is_untransformed or np.abs(estimates).max() > _LARGEST_LOG_RATIO):
        raise ShrinkwiseError(
            "ratio= is for estimates that are logarithms of ratios, and these are not."
        )
    return pooled.ratio is not None if asked is None else bool(asked)


def _intervals(
    ax: Axes, heights: Floats, values: Floats, colour: str, marker: str, label: str
) -> None:
    ax.hlines(heights, values[1], values[2], color=colour, linewidth=1.3)
    ax.plot(values[0], heights, marker, color=colour, markersize=4, label=label)


def _no_effect_line(ax: Axes, is_ratio: bool, pooled: ViewedPooled) -> None:
    """Values far from it, such as test scores, are not squeezed to bring it into view."""
    (low, high), no_effect = ax.get_xlim(), 1 if is_ratio else 0
    if is_ratio:
        ax.set_xlim(min(low, 1 - _MARGIN), max(high, 1 + _MARGIN))
    if is_ratio or (pooled.is_untransformed and low < no_effect < high):
        ax.axvline(no_effect, color=GREY, linewidth=1, zorder=1)


def _ratio_ticks(ax: Axes) -> None:
    low, high = ax.get_xlim()
    if high < _NARROW_RATIO * low:
        ax.xaxis.set_major_locator(MaxNLocator(5))
    elif high < _WIDE_RATIO * low:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    elif high < _VAST_RATIO * low:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(NullLocator())


def _with_limits(values: Floats, places: int | None) -> str:
    """A new unit has no estimate, and a fixed centre no limits."""
    estimate, lower, upper = values
    parts = [] if np.isnan(estimate) else format_apart([estimate], places)
    if lower < upper:
        parts.append("[{}, {}]".format(*format_apart([lower, upper], places)))
    return " ".join(parts)


def _right_column(ax: Axes, heading: str, texts: Sequence[str]) -> None:
    size = ax.get_yticklabels()[0].get_fontsize()
    for row, text in enumerate(texts):
        ax.text(1.02, row, text, transform=ax.get_yaxis_transform(), va="center", fontsize=size)
    ax.text(1.02, 1, heading, transform=ax.transAxes, va="bottom", fontsize=size, color=BLUE)
