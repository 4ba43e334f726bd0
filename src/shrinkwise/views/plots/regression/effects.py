"""The effects of a regression's absorbed or shrunk factor, in order."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from shrinkwise.views.fits import ViewedRegression
from shrinkwise.views.plots import style
from shrinkwise.views.plots.naming import MOST_IN_MARGIN, from_both_ends, name_in_margin
from shrinkwise.views.plots.regression.curves import effect_label
from shrinkwise.views.plots.style import BLUE, GREY, literal

_MOST_NAMED, _MOST_DRAWN = 30, 150  # more could not be read, and then not told apart


def plot_effects(ax: Axes, fit: ViewedRegression, *, term: str | None = None) -> None:
    """Each level's effect and interval, the highest at the top. By default, the first factor's."""
    term = next(iter(fit.factors), None) if term is None else term
    table = fit.effects(term).sort_values("estimate", ascending=False, kind="stable")
    estimates, is_named = table["estimate"].to_numpy(), len(table) <= _MOST_NAMED
    ends = from_both_ends(estimates)[:MOST_IN_MARGIN]
    ranks = np.union1d(style.evenly_spaced(len(table), _MOST_DRAWN), ends)
    shown, heights = table.iloc[ranks], ranks if is_named else ranks + 1
    average = np.average(estimates, weights=table["rows"])
    ax.axvline(average, color=GREY, linewidth=0.8, label="average over the rows")
    ax.hlines(heights, shown["lower"], shown["upper"], color=BLUE, linewidth=1, alpha=0.4)
    ax.plot(shown["estimate"], heights, "o", color=BLUE, markersize=4 if is_named else 2)
    if is_named:
        style.name_rows(ax, _names(table))
    else:
        ax.invert_yaxis()
        is_high = ends < len(table) / 2
        name_in_margin(ax, _names(table.iloc[ends]), estimates[ends], ends + 1.0, is_high)
    title = f"Effects of {literal(term)}" + style.share_shown(len(shown), len(table), "levels")
    style.label(ax, title, effect_label(fit), "" if is_named else "rank")
    style.legend(ax)


def _names(levels: pd.DataFrame) -> list[str]:
    return [":".join(each) for each in levels.index.to_frame().astype(str).to_numpy()]
