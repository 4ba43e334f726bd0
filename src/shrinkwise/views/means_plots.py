"""Plots of a fit to many noisy estimates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.levels import find_outcome
from shrinkwise.views import style
from shrinkwise.views.count_funnel import count_funnel
from shrinkwise.views.fits import ViewedMeans
from shrinkwise.views.plot_kinds import Plot, draw
from shrinkwise.views.pooling.diagnostics import draw_diagnostics
from shrinkwise.views.pooling.forest import draw_forest, forest_size
from shrinkwise.views.style import BLUE, GREY, ORANGE, PALE, SKY, literal

Outcome = str | int

# More than these could not be told apart in one figure.
_MOST_NAMED_UNITS = 30
_MOST_LINES = 150
_MOST_INTERVALS = 400

# Standard errors that span more than this ratio would bunch up on a linear axis.
_RATIO_FOR_LOG_AXIS = 30
_PRIOR_SMOOTHING = 2  # grid steps: without it, point masses would look like noise
_TALLEST_PRIOR = 5  # times the histogram's height: a spike would flatten everything else

# An axis may ignore this share of the values at each end, once there are more than so many.
_SHRUNK_TAIL, _MANY_SHRUNK = 0.001, 1000
_RAW_TAIL, _MANY_RAW = 0.02, 100
_ROUNDING = 1e-13  # values that differ by less than this share of their size are one value


class MeansPlotOptions(TypedDict, total=False):
    """The options of `plot`."""

    outcome: Outcome | Sequence[Outcome] | None
    ratio: bool | None


def plot(
    fit: ViewedMeans,
    kind: str | None = None,
    ax: Axes | None = None,
    **options: Unpack[MeansPlotOptions],
) -> Axes:
    """Draw one view of a fit.

    Parameters
    ----------
    fit : MeansFit
    kind : {"shrinkage", "intervals", "funnel", "prior", "risk", "forest", "diagnostics"}, optional
        Raw to shrunk (the default), intervals by rank, estimates against their standard errors,
        the fitted prior, the estimated error of each method, the units with their pooled effect,
        or standardised residuals. The funnel of counts is against their trials or exposure.
    ax : matplotlib Axes, optional
        Where to draw. By default, on a new figure.
    **options
        `outcome`, a name or a position, for all kinds but "risk"; by default the first.
        For "shrinkage" it may be a pair, drawn as arrows in the plane, which is the default
        when there are two outcomes. For "forest", `ratio` says whether the estimates are
        logarithms to be shown as ratios; by default, if `shrinkwise.effects` made them so.

    Returns
    -------
    matplotlib Axes
    """
    return draw(_PLOTS, kind or "shrinkage", ax, fit, options, figure_size(fit, kind))


def figure_size(fit: ViewedMeans, kind: str | None) -> tuple[float, float] | None:
    """In inches, for a plot that grows with the units."""
    return forest_size(fit) if kind == "forest" else None


def _shrinkage(
    ax: Axes, fit: ViewedMeans, *, outcome: Outcome | Sequence[Outcome] | None = None
) -> None:
    units = fit.by_unit
    if outcome is None and len(units.outcomes) == 2 and np.isfinite(units.raw).all(axis=1).any():
        outcome = units.outcomes
    if isinstance(outcome, Sequence) and not isinstance(outcome, str):
        if len(outcome) != 2:
            raise ShrinkwiseError(f"outcome={outcome!r} must be one outcome or a pair.")
        _arrows(ax, fit, [_position(fit, each) for each in outcome])
    elif len(units.raw) <= _MOST_NAMED_UNITS:
        _named_moves(ax, fit, _position(fit, outcome))
    else:
        _two_histograms(ax, fit, _position(fit, outcome))


def _named_moves(ax: Axes, fit: ViewedMeans, at: int) -> None:
    units = fit.by_unit
    order = np.lexsort((-units.estimate[:, at], -units.raw[:, at]))
    raw, shrunk, rows = units.raw[order, at], units.estimate[order, at], np.arange(len(order))
    ax.plot(units.target[order, at], rows, "|", color=GREY, markersize=9, label="target")
    ax.hlines(rows, raw, shrunk, color=PALE, linewidth=2)
    ax.plot(raw, rows, "o", color=ORANGE, markerfacecolor="white", markersize=5.5, label="raw")
    ax.plot(shrunk, rows, "o", color=BLUE, markersize=5, label="shrunk")
    style.name_rows(ax, _names(fit)[order])
    style.label(ax, "From raw to shrunk", _outcome_name(fit, at))
    style.legend(ax)


def _two_histograms(ax: Axes, fit: ViewedMeans, at: int) -> None:
    """Raw values above, shrunk ones below, and a line between them for some of the units."""
    raw, shrunk = fit.by_unit.raw[:, at], fit.by_unit.estimate[:, at]
    seen = np.isfinite(raw)
    low, high = _axis_limits(raw[seen], shrunk)
    edges = np.linspace(low, high, int(np.clip(2 * np.sqrt(len(raw)), 20, 90)))
    for values, base, sign, colour in ((raw[seen], 1, 1, ORANGE), (shrunk, 0, -1, BLUE)):
        counts = np.histogram(values, edges)[0]
        heights = base + sign * 0.55 * counts / max(counts.max(), 1)
        ax.stairs(heights, edges, baseline=base, fill=True, color=colour)
    drawn = np.flatnonzero(seen)[style.sample(int(seen.sum()), _MOST_LINES)]
    lines = [[(raw[unit], 1), (shrunk[unit], 0)] for unit in drawn]
    ax.add_collection(LineCollection(lines, colors=GREY, linewidths=0.6, alpha=0.45))
    ax.set(xlim=(low, high), ylim=(-0.6, 1.6))
    ax.set_yticks([-0.2, 1.2], ["shrunk", "raw"])
    ax.tick_params(axis="y", length=0)
    ax.grid(False, axis="y")
    title = "From raw to shrunk" + style.share_shown(len(drawn), fit.n_units, "traced")
    style.label(ax, title, _outcome_name(fit, at) + style.off_axis_note(raw, low, high))


def _arrows(ax: Axes, fit: ViewedMeans, pair: list[int]) -> None:
    raw, shrunk = fit.by_unit.raw[:, pair], fit.by_unit.estimate[:, pair]
    complete = np.flatnonzero(np.isfinite(raw).all(axis=1))
    shown = complete[style.sample(len(complete))]
    drawn = shown[style.sample(len(shown), _MOST_LINES)]
    dots = style.dots(len(shown))
    ax.scatter(*raw[shown].T, color=ORANGE, marker="s", label="raw", **dots)
    ax.scatter(*shrunk[shown].T, color=BLUE, label="shrunk", **dots)
    names = [_outcome_name(fit, at) for at in pair]
    if len(drawn):
        moves = shrunk[drawn] - raw[drawn]
        in_data_units: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1}
        ax.quiver(
            *raw[drawn].T,
            *moves.T,
            color=GREY,
            width=0.0035,
            headwidth=6,
            headlength=7,
            headaxislength=6,
            **in_data_units,
        )
        x_limits, y_limits = (_axis_limits(raw[shown, at], shrunk[shown, at]) for at in (0, 1))
        ax.set(xlim=x_limits, ylim=y_limits)
        names[0] += style.off_axis_note(raw[complete, 0], *x_limits)
        names[1] += style.off_axis_note(raw[complete, 1], *y_limits)
    title = "From raw to shrunk" + style.share_shown(len(drawn), fit.n_units, "traced")
    style.label(ax, title, *names)
    style.legend(ax)


def _intervals(ax: Axes, fit: ViewedMeans, *, outcome: Outcome | None = None) -> None:
    units, at = fit.by_unit, _position(fit, outcome)
    order = np.argsort(-units.estimate[:, at])
    places = style.evenly_spaced(len(order), _MOST_INTERVALS)
    shown = order[places]
    shrunk, lower, upper = (each[shown, at] for each in (units.estimate, units.lower, units.upper))
    interval, name = f"{100 * fit.level:g}% interval", _outcome_name(fit, at)
    title = "Intervals by rank" + style.share_shown(len(shown), fit.n_units, "units")
    if len(order) <= _MOST_NAMED_UNITS:
        ax.hlines(places, lower, upper, color=SKY, linewidth=2.5, label=interval)
        ax.plot(shrunk, places, "o", color=BLUE, markersize=5, label="shrunk")
        style.name_rows(ax, _names(fit)[shown])
        style.label(ax, title, name)
    else:
        ranks = 1 + places * (fit.n_units - 1) / (len(order) - 1)  # a Dask fit holds a sample
        width = float(np.clip(150 / len(shown), 0.5, 2.5))
        ax.vlines(ranks, lower, upper, color=SKY, linewidth=width, label=interval)
        ax.plot(ranks, shrunk, ".", color=BLUE, markersize=3 + width, label="shrunk")
        style.count_ticks(ax.xaxis)
        style.label(ax, title, "rank, highest first", name)
    style.legend(ax)


def _funnel(ax: Axes, fit: ViewedMeans, *, outcome: Outcome | None = None) -> None:
    units, at = fit.by_unit, _position(fit, outcome)
    if units.tally:
        count_funnel(ax, fit, units.tally, at, _outcome_name(fit, at))
        return
    seen = np.flatnonzero(np.isfinite(units.raw[:, at]) & (units.se[:, at] > 0))
    shown = seen[style.sample(len(seen))]
    se, raw, shrunk = (each[shown, at] for each in (units.se, units.raw, units.estimate))
    name = _outcome_name(fit, at)
    if len(shown) <= _MOST_LINES:
        ax.vlines(se, raw, shrunk, color=PALE, linewidth=1, zorder=1)
    ax.scatter(se, raw, color=ORANGE, marker="s", label="raw", **style.dots(len(shown)))
    ax.scatter(se, shrunk, color=BLUE, label="shrunk", **style.dots(len(shown)))
    if len(shown):
        grid = np.geomspace(se.min() / 1.05, se.max() * 1.05, 100)
        centre = np.median(units.target[shown, at])
        half_width = ndtri((1 + fit.level) / 2) * grid
        noise = f"{100 * fit.level:g}% range of noise alone"
        ax.plot(grid, centre + half_width, "--", color=GREY, linewidth=1, label=noise)
        ax.plot(grid, centre - half_width, "--", color=GREY, linewidth=1)
        narrow_end = centre + np.array([-1, 1]) * np.quantile(half_width, 0.1)
        low, high = ax.set_ylim(_axis_limits(raw, np.append(shrunk, narrow_end)))
        name += style.off_axis_note(raw, low, high)
        if se.max() > _RATIO_FOR_LOG_AXIS * se.min():
            style.log_x_axis(ax, se.max() / se.min())
    title = "The funnel" + style.share_shown(len(shown), fit.n_units, "units")
    style.label(ax, title, "standard error", name)
    style.legend(ax)


def _prior(ax: Axes, fit: ViewedMeans, *, outcome: Outcome | None = None) -> None:
    at = _position(fit, outcome)
    raw = fit.by_unit.raw[:, at]
    raw = raw[np.isfinite(raw)]
    grid, density = fit.prior_density(fit.by_unit.outcomes[at])
    density = gaussian_filter1d(density, _PRIOR_SMOOTHING, mode="nearest")
    low, high = _axis_limits(raw, fit.by_unit.estimate[:, at])
    edges = np.linspace(low, high, int(np.clip(np.sqrt(len(raw)), 6, 70)) + 1)
    heights = np.histogram(raw, edges)[0] / max(len(raw), 1) / np.diff(edges)
    ax.stairs(heights, edges, fill=True, color=ORANGE, alpha=0.5, label="raw estimates")
    ax.plot(grid, density, color=BLUE, linewidth=2, label="fitted prior: the true values")
    ax.set_xlim(low, high)
    prior_height = min(density.max(), _TALLEST_PRIOR * heights.max())
    top = max(heights.max(), prior_height)
    ax.set_ylim(0, 1.08 * top if top else None)
    ax.set_yticks([])
    name = _outcome_name(fit, at) + style.off_axis_note(raw, low, high)
    style.label(ax, "The spread with and without noise", name, "density")
    style.legend(ax)


def _risk(ax: Axes, fit: ViewedMeans) -> None:
    table = fit.compare()
    raw_risk = table.loc["raw", "risk"]
    ax.axvline(1, color=PALE, linewidth=1)
    style.compare_errors(ax, table["risk"] / raw_risk, table["se"] / raw_risk, fit.label)
    x = "squared error relative to raw, ± 1 se"
    if table["risk"].min() < 0:
        x += "\n(below 0 by chance, or the errors are overstated)"
    style.label(ax, "Estimated error by method", x)


def _forest(
    ax: Axes, fit: ViewedMeans, *, outcome: Outcome | None = None, ratio: bool | None = None
) -> None:
    at = _position(fit, outcome)
    draw_forest(ax, fit, at, _outcome_name(fit, at), _names(fit), ratio)


def _diagnostics(ax: Axes, fit: ViewedMeans, *, outcome: Outcome | None = None) -> None:
    at = _position(fit, outcome)
    draw_diagnostics(ax, fit, at, _outcome_name(fit, at), _names(fit))


_PLOTS: dict[str, Plot] = {
    "shrinkage": _shrinkage,
    "intervals": _intervals,
    "funnel": _funnel,
    "prior": _prior,
    "risk": _risk,
    "forest": _forest,
    "diagnostics": _diagnostics,
}


def _position(fit: ViewedMeans, outcome: Outcome | None) -> int:
    return 0 if outcome is None else find_outcome(outcome, fit.by_unit.outcomes)


def _outcome_name(fit: ViewedMeans, at: int) -> str:
    name, long = literal(fit.by_unit.outcomes[at]), fit.model.layout.long
    return name if long is None else f"{literal(long.column)} {name}"


def _names(fit: ViewedMeans) -> np.ndarray:
    units = fit.by_unit
    return np.arange(1, len(units.raw) + 1) if units.ids is None else np.asarray(units.ids)


def _axis_limits(raw: Floats, shrunk: Floats) -> tuple[float, float]:
    """Axis limits that hold all values but a few wild ones, which would flatten the rest."""
    tail = _SHRUNK_TAIL if len(shrunk) > _MANY_SHRUNK else 0
    low, high = np.quantile(shrunk, [tail, 1 - tail])
    if len(raw):
        tail = _RAW_TAIL if len(raw) > _MANY_RAW else 0
        first, last = np.quantile(raw, [tail, 1 - tail])
        allowance = (last - first) / 2
        low = min(low, max(raw.min(), first - allowance))
        high = max(high, min(raw.max(), last + allowance))
    width = high - low
    if width <= _ROUNDING * abs(high):
        width = abs(high) or 1
    margin = 0.04 * width
    return float(low - margin), float(high + margin)
