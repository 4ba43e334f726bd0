"""Plots of a fit to many noisy estimates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict, Unpack

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d

from shrinkwise.views.fits import ViewedMeans
from shrinkwise.views.highlights import Highlights
from shrinkwise.views.plots import style
from shrinkwise.views.plots.kinds import Plot, draw
from shrinkwise.views.plots.means.diagnostics import diagnostics
from shrinkwise.views.plots.means.forest import forest, forest_size
from shrinkwise.views.plots.means.funnels import funnel
from shrinkwise.views.plots.means.moves import shrinkage
from shrinkwise.views.plots.means.ranked import intervals, notable, notable_size
from shrinkwise.views.plots.means.subject import Outcome, PlotSubject
from shrinkwise.views.plots.style import BLUE, ORANGE, PALE

_PRIOR_SMOOTHING = 2  # grid steps: without it, point masses would look like noise
_TALLEST_PRIOR = 5  # times the histogram's height: a spike would flatten everything else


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
    kind : str, optional
        "shrinkage", from raw to shrunk, which is the default; the "notable" units by name;
        "intervals" by rank; the "funnel" of estimates against their standard errors or, for
        counts, their sizes; the fitted "prior"; the estimated "risk" of each method; the "forest"
        of units with their pooled effect; or standardised residuals, "diagnostics".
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
    return plot_subject(PlotSubject(fit, Highlights()), kind or "shrinkage", ax, **options)


def plot_subject(
    subject: PlotSubject, kind: str, ax: Axes | None, **options: Unpack[MeansPlotOptions]
) -> Axes:
    """As `plot`, naming the units that an answer singles out."""
    return draw(_PLOTS, kind, ax, subject, options, figure_size(subject, kind, None))


def figure_size(
    subject: PlotSubject, kind: str, outcome: Outcome | None
) -> tuple[float, float] | None:
    """In inches, for a plot that grows with the units."""
    if kind == "notable":
        return notable_size(subject, outcome)
    return forest_size(subject.fit) if kind == "forest" else None


def _prior(ax: Axes, subject: PlotSubject, *, outcome: Outcome | None = None) -> None:
    fit, shown = subject.fit, subject.outcome(outcome)
    raw = shown.raw[np.isfinite(shown.raw)]
    grid, density = fit.prior_density(fit.by_unit.outcomes[shown.at])
    density = gaussian_filter1d(density, _PRIOR_SMOOTHING, mode="nearest")
    limits = ax.set_xlim(shown.axis_limits(shown.references))
    edges = shown.bin_edges(limits, int(np.clip(np.sqrt(len(raw)), 6, 70)))
    heights = np.histogram(raw, edges)[0] / max(len(raw), 1) / np.diff(edges)
    label = f"{shown.raw_word} estimates"
    ax.stairs(heights, edges, fill=True, color=ORANGE, alpha=0.5, label=label)
    ax.plot(grid, density, color=BLUE, linewidth=2, label="fitted prior: the true values")
    shown.draw_references(ax)
    prior_height = min(density.max(), _TALLEST_PRIOR * heights.max())
    top = max(heights.max(), prior_height)
    ax.set_ylim(0, 1.08 * top if top else None)
    ax.set_yticks([])
    style.label(ax, "The spread with and without noise", shown.name_within(limits), "density")
    style.legend(ax, columns=2)


def _risk(ax: Axes, subject: PlotSubject) -> None:
    fit, raw_word = subject.fit, subject.outcome(None).raw_word
    table = fit.compare()
    raw_risk = table.loc["raw", "risk"]
    table = table.rename(index={"raw": raw_word})
    ax.axvline(1, color=PALE, linewidth=1)
    style.compare_errors(ax, table["risk"] / raw_risk, table["se"] / raw_risk, fit.label)
    x = f"squared error relative to {raw_word}, ± 1 se"
    if table["risk"].min() < 0:
        x += "\n(below 0 by chance, or the errors are overstated)"
    style.label(ax, "Estimated error by method", x)


_PLOTS: dict[str, Plot] = {
    "shrinkage": shrinkage,
    "notable": notable,
    "intervals": intervals,
    "funnel": funnel,
    "prior": _prior,
    "risk": _risk,
    "forest": forest,
    "diagnostics": diagnostics,
}
