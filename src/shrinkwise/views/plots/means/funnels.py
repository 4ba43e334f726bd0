"""Funnel plots: estimates against their standard errors, and rates against their sizes."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.reading.counts.tally import CountTally
from shrinkwise.views.plots import style
from shrinkwise.views.plots.means.subject import Outcome, PlotSubject, ShownOutcome, padded
from shrinkwise.views.plots.naming import name_beside
from shrinkwise.views.plots.style import BLUE, GREY, MOST_LINES, ORANGE, PALE, RED, literal
from shrinkwise.views.text import percent

_MOST_NAMES, _MOST_NOTABLE = 20, 8  # of the units outside exact limits; of others
_CURVE_POINTS = 1_500  # exact limits are jagged, since counts are whole
# Beyond these ratios, sizes and standard errors would bunch up on a linear axis.
_SIZES_FOR_LOG_AXIS, _ERRORS_FOR_LOG_AXIS = 8, 30
# The axis holds this share of the raw rates of many units, and every unit that is named.
_SHARE_HELD, _MANY_UNITS = 0.99, 200


def funnel(ax: Axes, subject: PlotSubject, *, outcome: Outcome | None = None) -> None:
    """Counts have exact limits, and other estimates normal ones."""
    if tally := subject.fit.by_unit.tally:
        _of_counts(ax, subject.outcome(outcome), tally)
    else:
        _of_estimates(ax, subject.outcome(outcome))


def _of_estimates(ax: Axes, outcome: ShownOutcome) -> None:
    fit, name = outcome.fit, outcome.name
    seen = np.flatnonzero(np.isfinite(outcome.weighty_raw) & (outcome.se > 0))
    shown = seen[style.sample(len(seen))]
    named = outcome.notable(_MOST_NOTABLE)
    named = named[np.isin(named, seen)]
    se, raw, shrunk = outcome.se[shown], outcome.raw[shown], outcome.shrunk[shown]
    if len(shown) <= MOST_LINES:
        ax.vlines(se, raw, shrunk, color=PALE, linewidth=1, zorder=1)
    ax.scatter(se, raw, color=ORANGE, marker="s", label=outcome.raw_word, **style.dots(len(shown)))
    ax.scatter(se, shrunk, color=BLUE, label="shrunk", **style.dots(len(shown)))
    ax.plot(outcome.se[named], outcome.shrunk[named], "D", color=RED, markersize=3)
    if len(shown):
        grid = np.geomspace(se.min() / 1.05, se.max() * 1.05, 100)
        centre, half_width = outcome.typical, ndtri((1 + fit.level) / 2) * grid
        noise = f"{percent(fit.level)} range of noise alone"
        for limit in (centre + half_width, centre - half_width):
            ax.plot(grid, limit, "--", color=GREY, linewidth=1, label=noise)
        narrow_end = centre + np.array([-1, 1]) * np.quantile(half_width, 0.1)
        held = np.concatenate([narrow_end, outcome.shrunk[named], outcome.references])
        name = outcome.name_within(ax.set_ylim(outcome.axis_limits(held)), shown)
        outcome.draw_references(ax, is_upright=False)
        if se.max() > _ERRORS_FOR_LOG_AXIS * se.min():
            style.log_x_axis(ax, se.max() / se.min())
    title = "The funnel" + style.share_shown(len(shown), fit.n_units, "units")
    style.label(ax, title, f"standard error of {outcome.name}", name)
    style.legend(ax)
    name_beside(ax, outcome.names(named), outcome.se[named], outcome.shrunk[named])


def _of_counts(ax: Axes, outcome: ShownOutcome, tally: CountTally) -> None:
    """The units furthest outside the limits are named."""
    fit, at, raw, shrunk = outcome.fit, outcome.at, outcome.raw, outcome.shrunk
    sizes, counts = tally.sizes[:, at], tally.counts[:, at]
    sized = np.flatnonzero(sizes > 0)
    shown, name = sized[style.sample(len(sized))], outcome.name
    dots, outside = style.dots(len(shown)), np.empty(0, int)
    if len(sized):
        rate = tally.reference_rate(at, shrunk)
        outside = tally.outside(at, rate, fit.level)
        _draw_limits(ax, tally, sizes[shown], rate, fit.level)
        held = np.concatenate([shrunk[shown], raw[outside[:_MOST_NAMES]], [rate]])
        name = outcome.name_within(ax.set_ylim(_rate_limits(raw[shown], held)), shown)
    if len(shown) <= MOST_LINES:
        ax.vlines(sizes[shown], raw[shown], shrunk[shown], color=PALE, linewidth=1, zorder=1)
    inside = np.setdiff1d(shown[~np.isnan(counts[shown])], outside)
    ax.scatter(sizes[inside], raw[inside], color=ORANGE, marker="s", label=outcome.raw_word, **dots)
    ax.scatter(sizes[shown], shrunk[shown], color=BLUE, label="shrunk", **dots)
    named, marked = outside[:_MOST_NAMES], np.intersect1d(outside, shown)
    if len(outside):
        marked, above = np.union1d(marked, named), np.count_nonzero(raw[outside] > rate)
        label = f"outside: {above:,} above, {len(outside) - above:,} below"
        ax.scatter(sizes[marked], raw[marked], color=RED, marker="D", label=label, **dots)
    title = "The funnel" + style.share_shown(len(shown), fit.n_units, "units")
    size_name = outcome.size_name or ("trials" if tally.is_binomial else "exposure")
    style.label(ax, title, literal(size_name), name)
    style.legend(ax, columns=2)
    name_beside(ax, outcome.names(named), sizes[named], raw[named])


def _draw_limits(ax: Axes, tally: CountTally, sizes: Floats, rate: float, level: float) -> None:
    grid = np.geomspace(sizes.min() / 1.1, sizes.max() * 1.1, _CURVE_POINTS)
    grid = np.union1d(np.maximum(np.round(grid), 1) if tally.is_binomial else grid, sizes)
    lower, upper = tally.per * tally.limits(grid, rate, level) / grid
    ax.axhline(rate, color=GREY, linewidth=1, label=f"reference rate, {rate:.3g}")
    ax.plot(grid, upper, color=GREY, linewidth=0.7, label=f"exact {percent(level)} limits")
    ax.plot(grid, lower, color=GREY, linewidth=0.7)
    if sizes.max() > _SIZES_FOR_LOG_AXIS * sizes.min():
        style.log_x_axis(ax, sizes.max() / sizes.min())
    ax.xaxis.set_major_formatter("{x:,.12g}")


def _rate_limits(raw: Floats, held: Floats) -> tuple[float, float]:
    raw = raw[~np.isnan(raw)]
    tail = 1 - _SHARE_HELD if len(raw) > _MANY_UNITS else 0
    values = np.append(held, np.quantile(raw, [tail, 1 - tail]) if len(raw) else [])
    return padded(np.nanmin(values), np.nanmax(values))
