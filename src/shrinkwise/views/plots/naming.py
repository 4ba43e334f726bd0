"""Names beside the points of a plot, placed so that they can be read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.views.plots.style import PALE, literal

MOST_IN_MARGIN = 10
_SIZE, _LONGEST = 7.5, 26  # points; characters
# Where a name is tried, in points from its unit: beside it, then above and below.
_PLACES = [(side * 5, rise) for rise in (0, 5, -5, 9, -9) for side in (1, -1)]
_GAP, _LINE_HEIGHT = 0.04, 0.062  # in widths and heights of the axes
_BACKING: dict[str, Any] = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.6}
_LEADER: dict[str, Any] = {"arrowstyle": "-", "color": PALE, "linewidth": 0.6, "relpos": (0, 0.5)}


def from_both_ends(values: Floats) -> Ints:
    """Positions of the highest, the lowest, the second highest, and so on."""
    order = np.argsort(values, kind="stable")
    return np.column_stack([order[::-1], order]).ravel()[: len(order)]


def name_beside(ax: Axes, names: Sequence[str], x: Floats, y: Floats) -> None:
    """Put each name at the first place where it stays on the axes and covers no other, if any.

    Call it last, since the places depend on the layout.
    """
    if not any(names):
        return
    cast(Figure, ax.figure.figure).draw_without_rendering()  # which settles the layout
    points = list(zip(x, y, strict=True))
    taken = [_box_around(ax, point, _SIZE / 2) for point in points]
    for name, point in zip(names, points, strict=True):
        text = ax.annotate(literal(name, _LONGEST), point, (0, 0), textcoords="offset points")
        text.set(in_layout=False, verticalalignment="center", fontsize=_SIZE, bbox=_BACKING)
        for place in _PLACES:
            text.set(position=place, horizontalalignment="left" if place[0] > 0 else "right")
            box = text.get_window_extent()
            if not box.count_overlaps(taken) and ax.bbox.count_contains(box.corners()) == 4:
                taken.append(box)
                break
        else:
            text.remove()


def name_in_margin(ax: Axes, names: Sequence[str], x: Floats, y: Floats, is_high: Bools) -> None:
    """For points along a rising curve: the high from the top down, the low from the bottom up."""
    for high in (True, False):
        own = [at for at in np.argsort(-x if high else x) if names[at] and is_high[at] == high]
        for line, at in enumerate(own):
            from_edge = _LINE_HEIGHT * (line + 0.5)
            ax.annotate(
                literal(names[at], _LONGEST),
                (x[at], y[at]),
                (1 + _GAP, 1 - from_edge if high else from_edge),
                textcoords="axes fraction",
                va="center",
                fontsize=_SIZE,
                arrowprops=_LEADER,
            )


def _box_around(ax: Axes, point: tuple[float, float], radius: float) -> Bbox:
    """A square on the screen about a point of the data. The radius is in points."""
    centre, pixels = ax.transData.transform(point), radius * ax.figure.dpi / 72
    return Bbox([centre - pixels, centre + pixels])
