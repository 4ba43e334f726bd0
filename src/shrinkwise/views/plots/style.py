"""The look that all plots share."""

from __future__ import annotations

import textwrap
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.views.text import printable

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK = "#CC79A7", "#56B4E9", "#222222"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, BLACK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X")  # so that colour is never the only cue
GREY, PALE = "#707070", "#C8C8C8"
BAND: dict[str, Any] = {"color": SKY, "alpha": 0.35, "linewidth": 0}
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (7, 2)))

SIZE = (6.4, 4.2)  # inches
PAGE_SIZE = (5.2, 4.0)  # in a report: small enough that the labels can be read on a phone
MOST_POINTS = 4_000  # more add ink and time, but show nothing new
MOST_LINES = 150  # more could not be told apart
_ONE_ROW_OF_LABELS = 34  # characters, in a legend
MARGIN = 0.04  # beyond the values on an axis, as a share of their range


def new_figure(size: tuple[float, float] = SIZE) -> Figure:
    """A figure that pyplot does not know of, so that it needs no display and no closing."""
    return Figure(figsize=size, layout="constrained")


def new_axes(size: tuple[float, float] = SIZE) -> Axes:
    """Styled axes on a `new_figure`."""
    return styled(new_figure(size).add_subplot())


def styled(ax: Axes) -> Axes:
    """Give axes the palette, a light grid and an open frame."""
    ax.set_prop_cycle(color=PALETTE)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize=9)
    ax.grid(color="#ECECEC", linewidth=0.8)
    ax.set_axisbelow(True)
    return ax


def literal(text: object, longest: int = 32) -> str:
    """Users' text as a label: shortened, and with no dollar sign left to start mathtext."""
    shown = printable(text)
    if len(shown) > longest:  # the middle goes, since names often differ only at their ends
        head = longest // 2
        tail = longest - head - 1
        shown = f"{shown[:head]}…{shown[-tail:]}"
    return shown.replace("$", r"\$")


def label(ax: Axes, title: str, x: str = "", y: str = "") -> None:
    """Set the title and the axis labels. Pass users' text through `literal` first."""
    ax.set_title(_wrapped(title, 44), loc="left", fontsize=11, fontweight="bold")
    ax.set_xlabel(_wrapped(x, 52))
    ax.set_ylabel(_wrapped(y, 36))


def _wrapped(text: str, width: int) -> str:
    lines = text.split("\n")
    return "\n".join(textwrap.fill(line, width, break_long_words=False) for line in lines)


def legend(ax: Axes, columns: int = 3) -> None:
    """A legend under the axes, where it hides no data."""
    drop = 0.5 + 0.17 * ax.get_xlabel().count("\n")  # inches
    below_labels = ax.transAxes + ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans)
    handles, labels = ax.get_legend_handles_labels()
    by_label = dict(zip(labels, handles, strict=True))  # two lines may be the same thing
    if not by_label:
        return
    box = ax.legend(
        by_label.values(),
        by_label,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below_labels,
        ncols=len(by_label) if sum(map(len, by_label)) <= _ONE_ROW_OF_LABELS else columns,
        frameon=False,
        fontsize=9,
        columnspacing=1.2,
        handletextpad=0.5,
    )
    for handle in box.legend_handles:
        if isinstance(handle, PathCollection):  # points may be tiny and faint
            handle.set_sizes([28])
            handle.set_alpha(1)


def dots(count: int) -> dict[str, Any]:
    """Options for `Axes.scatter` that keep this many points distinguishable."""
    crowding = np.sqrt(max(count, 1))
    return {
        "s": float(np.clip(240 / crowding, 5, 32)),
        "alpha": float(np.clip(18 / crowding, 0.35, 1)),
        "linewidths": 0,
    }


def sample(count: int, most: int = MOST_POINTS) -> Ints:
    """All positions, or a random `most` of them that is the same each time."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def evenly_spaced(count: int, most: int) -> Ints:
    """All positions, or the middles of `most` equal runs of them."""
    shown = min(count, most)
    return ((np.arange(shown) + 0.5) * count / shown).astype(int)


def share_shown(shown: int, total: int, noun: str) -> str:
    """Words for a title that admit to a sample, or nothing if all are shown."""
    return f" ({shown:,} of {total:,} {noun})" if shown < total else ""


def name_rows(ax: Axes, names: Collection[object]) -> None:
    """Label the heights 0, 1, 2, ... from the top down."""
    size = 9 if len(names) <= 18 else 7.5
    ax.set_yticks(range(len(names)), [literal(name, 30) for name in names], fontsize=size)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(False, axis="y")


def compare_errors(ax: Axes, errors: pd.Series, se: pd.Series, chosen: str) -> None:
    """A point and a bar of one standard error for each method, best first."""
    errors = errors.dropna().sort_values()
    for row, (method, error) in enumerate(errors.items()):
        colour, marker = (BLUE, "D") if method == chosen else (GREY, "o")
        ax.errorbar(error, row, xerr=np.nan_to_num(se[method]), color=colour, marker=marker)
    name_rows(ax, [f"{name} (this fit)" if name == chosen else name for name in errors.index])


def count_ticks(axis: Axis) -> None:
    """Write an axis's ticks as whole numbers: 250,000 rather than 0.25 and 1e6."""
    axis.set_major_locator(MaxNLocator(5, integer=True))
    axis.set_major_formatter("{x:,.0f}")


def log_x_axis(ax: Axes, ratio_spanned: float) -> None:
    """A logarithmic axis, with plain numbers at its ticks."""
    ax.set_xscale("log")
    ticks_in_a_decade = (1, 3) if ratio_spanned < 1000 else (1,)
    ax.xaxis.set_major_locator(LogLocator(subs=ticks_in_a_decade))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def off_axis_note(raw: Floats, low: float, high: float, word: str) -> str:
    """Words for a label that admit to raw values beyond the limits, or nothing."""
    count = np.count_nonzero((raw < low) | (raw > high))
    return f" ({count:,} {word} off the axis)" if count else ""
