"""Plots of how far each unit moved, from its raw value to its shrunk one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.views.plots import style
from shrinkwise.views.plots.means.subject import MOST_NAMED_ROWS, Outcome, PlotSubject, ShownOutcome
from shrinkwise.views.plots.naming import name_beside
from shrinkwise.views.plots.style import BLUE, GREY, MOST_LINES, ORANGE, PALE, RED

_MOST_NAMES = 6


def shrinkage(
    ax: Axes, subject: PlotSubject, *, outcome: Outcome | Sequence[Outcome] | None = None
) -> None:
    """A row for each of a few units, two histograms of many, or arrows for a pair of outcomes."""
    units = subject.fit.by_unit
    if outcome is None and len(units.outcomes) == 2 and np.isfinite(units.raw).all(axis=1).any():
        outcome = units.outcomes
    if isinstance(outcome, Sequence) and not isinstance(outcome, str):
        if len(outcome) != 2:
            raise ShrinkwiseError(f"outcome={outcome!r} must be one outcome or a pair.")
        _arrows(ax, *map(subject.outcome, outcome))
    elif len(units.raw) <= MOST_NAMED_ROWS:
        _named_moves(ax, subject.outcome(outcome))
    else:
        _two_histograms(ax, subject.outcome(outcome))


def _named_moves(ax: Axes, shown: ShownOutcome) -> None:
    order = np.lexsort((-shown.shrunk, -shown.raw))
    raw, shrunk, rows = shown.raw[order], shown.shrunk[order], np.arange(len(order))
    limits = ax.set_xlim(shown.axis_limits(np.append(shown.target, shown.references)))
    if not np.allclose(shown.target, shown.typical, atol=0):  # or its line says it all
        ax.plot(shown.target[order], rows, "|", color=GREY, markersize=9, label="target")
    ax.hlines(rows, raw, shrunk, color=PALE, linewidth=2)
    ax.plot(raw, rows, "o", color=ORANGE, mfc="white", markersize=5.5, label=shown.raw_word)
    ax.plot(shrunk, rows, "o", color=BLUE, markersize=5, label="shrunk")
    shown.draw_references(ax)
    style.name_rows(ax, shown.names(order))
    style.label(ax, f"From {shown.raw_word} to shrunk", shown.name_within(limits))
    style.legend(ax)


def _two_histograms(ax: Axes, shown: ShownOutcome) -> None:
    """Raw values above, shrunk ones below, and a line between them for some of the units."""
    raw, shrunk = shown.raw, shown.shrunk
    seen, named = np.flatnonzero(np.isfinite(raw)), shown.notable(_MOST_NAMES)
    named = named[np.isfinite(raw[named])]
    limits = shown.axis_limits(np.append(shrunk[named], shown.references))
    edges = shown.bin_edges(limits, int(np.clip(2 * np.sqrt(len(raw)), 20, 90)))
    for values, base, sign, colour in ((raw[seen], 1, 1, ORANGE), (shrunk, 0, -1, BLUE)):
        counts = np.histogram(values, edges)[0]
        heights = base + sign * 0.55 * counts / max(counts.max(), 1)
        ax.stairs(heights, edges, baseline=base, fill=True, color=colour)
    drawn = seen[style.sample(len(seen), MOST_LINES)]
    for units, colour, width, alpha in ((drawn, GREY, 0.6, 0.35), (named, RED, 0.9, 1)):
        lines = [[(raw[unit], 1), (shrunk[unit], 0)] for unit in units]
        ax.add_collection(LineCollection(lines, colors=colour, linewidths=width, alpha=alpha))
    ax.set(xlim=limits, ylim=(-0.6, 1.6))
    ax.set_yticks([-0.2, 1.2], ["shrunk", shown.raw_word])
    ax.tick_params(axis="y", length=0)
    ax.grid(False, axis="y")
    shown.draw_references(ax)
    _title(ax, shown, len(np.union1d(drawn, named)), shown.name_within(limits))
    # Each name stands at its own height along its line.
    along = np.linspace(0.08, 0.8, len(named))
    x = np.clip(shrunk[named] + along * (raw[named] - shrunk[named]), *limits)
    ax.plot(x, along, "D", color=RED, markersize=2.5)
    name_beside(ax, shown.names(named), x, along)


def _arrows(ax: Axes, first: ShownOutcome, second: ShownOutcome) -> None:
    raw = np.column_stack([first.raw, second.raw])
    shrunk = np.column_stack([first.shrunk, second.shrunk])
    complete = np.flatnonzero(np.isfinite(raw).all(axis=1))
    named = np.union1d(first.notable(_MOST_NAMES), second.notable(_MOST_NAMES))
    named = np.intersect1d(named, complete)
    shown = np.union1d(complete[style.sample(len(complete))], named)
    drawn = np.union1d(shown[style.sample(len(shown), MOST_LINES)], named)
    dots = style.dots(len(shown))
    ax.scatter(*raw[shown].T, color=ORANGE, marker="s", label=first.raw_word, **dots)
    ax.scatter(*shrunk[shown].T, color=BLUE, label="shrunk", **dots)
    if len(drawn):
        in_data_units: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1}
        heads: dict[str, Any] = {"headwidth": 6, "headlength": 7, "headaxislength": 6}
        moves = shrunk[drawn] - raw[drawn]
        ax.quiver(*raw[drawn].T, *moves.T, color=GREY, width=0.0035, **heads, **in_data_units)
    x_limits, y_limits = (each.axis_limits(each.shrunk[named]) for each in (first, second))
    ax.set(xlim=x_limits, ylim=y_limits)
    first.draw_references(ax)
    second.draw_references(ax, is_upright=False)
    _title(ax, first, len(drawn), first.name_within(x_limits), second.name_within(y_limits))
    name_beside(ax, first.names(named), *shrunk[named].T)


def _title(ax: Axes, shown: ShownOutcome, traced: int, *axis_labels: str) -> None:
    share = style.share_shown(traced, shown.fit.n_units, "traced")
    style.label(ax, f"From {shown.raw_word} to shrunk{share}", *axis_labels)
    style.legend(ax)
