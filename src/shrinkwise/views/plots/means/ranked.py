"""Intervals in order of rank: a row for each of a few units, or a curve of very many."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from shrinkwise.core.arrays import Ints
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.views.plots import style
from shrinkwise.views.plots.means.subject import (
    MOST_NAMED_ROWS,
    Outcome,
    PlotSubject,
    ShownOutcome,
    padded,
)
from shrinkwise.views.plots.naming import MOST_IN_MARGIN, name_in_margin
from shrinkwise.views.plots.style import BLUE, ORANGE, RED, SKY

_MOST_INTERVALS = 400  # more could not be told apart
_MOST_NOTABLE = 20
_RAW_OVERHANG = 1.0  # in ranges of the intervals: a raw value further out sets no axis
_INCHES_PER_ROW, _INCHES_AROUND = 0.17, 1.7


def notable_size(subject: PlotSubject, outcome: Outcome | None) -> tuple[float, float]:
    """Inches that leave room for every name."""
    rows = len(_notable_rows(subject.outcome(outcome)))
    return style.PAGE_SIZE[0], max(_INCHES_AROUND + _INCHES_PER_ROW * rows, style.PAGE_SIZE[1] - 1)


def notable(ax: Axes, subject: PlotSubject, *, outcome: Outcome | None = None) -> None:
    """The units that the answer singles out or else the highest and lowest, by name."""
    shown = subject.outcome(outcome)
    rows = _notable_rows(shown)
    if not any(rows["name"]):
        raise ShrinkwiseError(
            "Of a Dask fit, only a report names units, and only if they stand out."
        )
    held = np.append(rows[["lower", "upper"]], shown.references)
    raw, reach = rows["raw"].to_numpy(float), _RAW_OVERHANG * np.ptp(held)
    held = np.append(held, raw[(raw >= held.min() - reach) & (raw <= held.max() + reach)])
    limits = ax.set_xlim(padded(held.min(), held.max()))
    _named_intervals(ax, shown, rows)
    ax.plot(
        raw, range(len(raw)), "s", color=ORANGE, mfc="none", markersize=4.5, label=shown.raw_word
    )
    if len(shown.singled_out) or shown.highlights.named is not None:
        title = "Those selected" if len(shown.highlights.rows) else "Those that stand out"
        title += style.share_shown(len(rows), len(shown.singled_out), "shown")
    else:
        title = "The highest and the lowest"
        title += style.share_shown(len(rows), shown.fit.n_units, "units")
    style.label(ax, title, shown.name + style.off_axis_note(raw, *limits, shown.raw_word))
    style.legend(ax)


def intervals(ax: Axes, subject: PlotSubject, *, outcome: Outcome | None = None) -> None:
    """All units or, of too many, some at evenly spaced ranks and the notable ones."""
    shown = subject.outcome(outcome)
    order = np.argsort(-shown.shrunk, kind="stable")
    if len(order) <= MOST_NAMED_ROWS:
        held = np.append(shown.intervals, shown.references)
        ax.set_xlim(padded(held.min(), held.max()))
        _named_intervals(ax, shown, _rows(shown, order))
        style.label(ax, "Intervals by rank", shown.name)
    else:
        _curve_of_intervals(ax, shown, order)
    style.legend(ax)


def _notable_rows(shown: ShownOutcome) -> pd.DataFrame:
    """Selected units stay in their order, the best first. Others go from the highest down."""
    if (named := shown.highlights.named) is None:
        rows = _rows(shown, shown.notable(_MOST_NOTABLE))
    else:
        rows = named[named["outcome"] == shown.at].head(_MOST_NOTABLE)
    if len(shown.highlights.rows) and len(shown.singled_out):
        return rows
    return rows.sort_values("estimate", ascending=False, kind="stable")


def _rows(shown: ShownOutcome, units: Ints) -> pd.DataFrame:
    lower, upper = shown.intervals[:, units]
    values = {"raw": shown.raw[units], "estimate": shown.shrunk[units]}
    return pd.DataFrame({"name": shown.names(units), **values, "lower": lower, "upper": upper})


def _named_intervals(ax: Axes, shown: ShownOutcome, rows: pd.DataFrame) -> None:
    heights, limits = np.arange(len(rows)), (rows["lower"], rows["upper"])
    ax.hlines(heights, *limits, color=SKY, linewidth=2.5, label=shown.interval_word)
    ax.plot(rows["estimate"].to_numpy(), heights, "o", color=BLUE, markersize=5, label="shrunk")
    shown.draw_references(ax)
    style.name_rows(ax, rows["name"])


def _curve_of_intervals(ax: Axes, shown: ShownOutcome, order: Ints) -> None:
    total, shrunk = shown.fit.n_units, shown.shrunk
    ranks = 1 + np.argsort(order) * (total - 1) / (len(order) - 1)  # a Dask fit holds a sample
    named = shown.notable(MOST_IN_MARGIN)
    units = np.union1d(order[style.evenly_spaced(len(order), _MOST_INTERVALS)], named)
    width = float(np.clip(150 / len(units), 0.5, 2.5))
    limits = shown.intervals[:, units]
    ax.hlines(ranks[units], *limits, color=SKY, linewidth=width, label=shown.interval_word)
    ax.plot(shrunk[units], ranks[units], ".", color=BLUE, markersize=3 + width, label="shrunk")
    ax.plot(shrunk[named], ranks[named], "D", color=RED, markersize=3)
    held = np.append(limits, shown.references)
    ax.set_xlim(padded(held.min(), held.max()))
    ax.invert_yaxis()
    shown.draw_references(ax)
    name_in_margin(ax, shown.names(named), shrunk[named], ranks[named], ranks[named] < total / 2)
    style.count_ticks(ax.yaxis)
    title = "Intervals by rank" + style.share_shown(len(units), total, "units")
    style.label(ax, title, shown.name, "rank")
