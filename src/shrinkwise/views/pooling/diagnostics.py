"""Standardised residuals, against what normal ones would be."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from scipy.special import betaincinv, ndtri

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.views import style
from shrinkwise.views.fits import ViewedMeans
from shrinkwise.views.style import BLUE, GREY, ORANGE, PALE, literal

_MOST_NAMED = 5
_KEPT_AT_ENDS = 100  # of too many residuals, the extremes matter most
_LINEAR_UP_TO = 10  # beyond it the axis is logarithmic, or one wild unit would flatten the rest
_LABEL_GAP, _LABEL_SHIFT = 0.05, 0.15  # of the axes: between names, and from a name to its point


def draw_diagnostics(
    ax: Axes, fit: ViewedMeans, at: int, outcome_name: str, names: np.ndarray
) -> None:
    """A normal quantile plot for the outcome in position `at`, with the far units named."""
    residuals = fit.standardised_residuals()[:, at]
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
    band = f"{100 * fit.level:g}% range if normal"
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
        ax.autoscale_view()
    farthest = np.argsort(-np.abs(z))[: min(_MOST_NAMED, np.count_nonzero(is_far))]
    _name_points(ax, expected[farthest], z[farthest], names[shown[farthest]])
    total = count if len(residuals) == fit.n_units else fit.n_units
    title = "Standardised residuals" + style.share_shown(len(shown), total, "units")
    style.label(ax, title, "expected if normal", f"residual of {outcome_name}")
    style.legend(ax)


def _name_points(ax: Axes, x: np.ndarray, y: np.ndarray, names: np.ndarray) -> None:
    """Names step inward from each end, so that near neighbours do not overprint."""
    scale = ax.yaxis.get_transform()
    gap = _LABEL_GAP * np.ptp(scale.transform(np.array(ax.get_ylim())))
    inward = _LABEL_SHIFT * np.ptp(ax.get_xlim())
    room = {1.0: np.inf, -1.0: np.inf}
    for across, up, name in zip(x, y, names, strict=True):
        side = np.sign(up)
        room[side] = min(scale.transform(np.abs([up]))[0], room[side] - gap)
        height = side * scale.inverted().transform(np.array([room[side]]))[0]
        ax.annotate(
            literal(name, 26),
            (across, up),
            (across - side * inward, height),
            ha="right" if side > 0 else "left",
            va="center",
            fontsize=8,
            arrowprops={"arrowstyle": "-", "color": PALE, "linewidth": 0.6},
        )
