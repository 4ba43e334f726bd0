"""The effects of a regression's absorbed or shrunk factor, in order."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from shrinkwise.views import style
from shrinkwise.views.fits import ViewedRegression
from shrinkwise.views.style import BLUE, GREY, literal

_MOST_NAMED, _MOST_DRAWN = 30, 150  # more could not be read, and then not told apart


def plot_effects(ax: Axes, fit: ViewedRegression, *, term: str | None = None) -> None:
    """Each level's effect and interval, the highest at the top. By default, the first factor's."""
    term = next(iter(fit.factors), None) if term is None else term
    table = fit.effects(term).sort_values("estimate", ascending=False, kind="stable")
    ranks = np.linspace(0, len(table) - 1, min(len(table), _MOST_DRAWN)).round().astype(int)
    shown, is_named = table.iloc[ranks], len(table) <= _MOST_NAMED
    heights = ranks if is_named else ranks + 1
    ax.axvline(np.average(table["estimate"], weights=table["rows"]), color=GREY, linewidth=0.8)
    ax.hlines(heights, shown["lower"], shown["upper"], color=BLUE, linewidth=1, alpha=0.4)
    ax.plot(shown["estimate"], heights, "o", color=BLUE, markersize=4 if is_named else 2)
    if is_named:
        labels = shown.index.to_frame().astype(str)
        style.name_rows(ax, [":".join(each) for each in labels.to_numpy()])
    else:
        ax.invert_yaxis()
    title = f"Effects of {literal(term)}" + style.share_shown(len(shown), len(table), "levels")
    style.label(ax, title, f"effect on {literal(fit.response)}", "" if is_named else "rank")
