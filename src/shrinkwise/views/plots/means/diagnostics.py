"""Standardised residuals, against what normal ones would be."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from scipy.special import betaincinv, ndtri

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.views.plots import style
from shrinkwise.views.plots.means.subject import Outcome, PlotSubject
from shrinkwise.views.plots.naming import name_in_margin
from shrinkwise.views.plots.style import BLUE, GREY, ORANGE, PALE
from shrinkwise.views.text import percent

_MOST_NAMED = 5
_KEPT_AT_ENDS = 100  # of too many residuals, the extremes matter most
_LINEAR_UP_TO = 10  # beyond it the axis is logarithmic, or one wild unit would flatten the rest


def diagnostics(ax: Axes, subject: PlotSubject, *, outcome: Outcome | None = None) -> None:
    """A normal quantile plot, with the far units named."""
    fit, chosen = subject.fit, subject.outcome(outcome)
    residuals = fit.standardised_residuals()[:, chosen.at]
    order = np.argsort(residuals)[: np.count_nonzero(~np.isnan(residuals))]
    if not (count := len(order)):
        raise ShrinkwiseError("The covariates fit every unit exactly, so there are no residuals.")
    ends = np.arange(min(_KEPT_AT_ENDS, count))
    middle = style.evenly_spaced(count, style.MOST_POINTS - 2 * _KEPT_AT_ENDS)
    ranks = np.unique([*ends, *middle, *(count - 1 - ends)])
    shown, tail = order[ranks], (1 - fit.level) / 2
    z = residuals[shown]
    # The k-th smallest of n uniform values has a beta distribution.
    low, expected, high = ndtri(betaincinv(ranks + 1, count - ranks, [[tail], [0.5], [1 - tail]]))
    band = f"{percent(fit.level)} range if normal"
    ax.fill_between(expected, low, high, color=PALE, alpha=0.5, linewidth=0, label=band)
    ax.plot(expected, expected, "--", color=GREY, linewidth=1)
    is_far = np.abs(z) > -ndtri(tail)
    dots = style.dots(len(shown))
    ax.scatter(expected[~is_far], z[~is_far], color=BLUE, label="unit", **dots)
    if is_far.any():
        beyond = f"beyond ±{-ndtri(tail):.2f}"
        ax.scatter(expected[is_far], z[is_far], color=ORANGE, marker="s", label=beyond, **dots)
    if np.abs(z).max() > _LINEAR_UP_TO:
        ax.set_yscale("symlog", linthresh=_LINEAR_UP_TO, linscale=3)
        ax.set_ylim(2 * min(z.min(), low.min()), 2 * max(z.max(), high.max()))
    farthest = np.argsort(-np.abs(z))[: min(_MOST_NAMED, np.count_nonzero(is_far))]
    names = chosen.names(shown[farthest])
    name_in_margin(ax, names, expected[farthest], z[farthest], z[farthest] > 0)
    total = count if len(residuals) == fit.n_units else fit.n_units
    title = "Standardised residuals" + style.share_shown(len(shown), total, "units")
    style.label(ax, title, "expected if normal", f"residual of {chosen.name}")
    style.legend(ax)
