"""What the studies' figures share."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwise.views.plots import style


def panels(count: int, *, share_y: bool = True) -> tuple[Figure, list[Axes]]:
    """A figure with styled axes side by side."""
    figure = style.new_figure((max(3.8 * count, style.SIZE[0]), style.SIZE[1]))
    row = figure.subplots(1, count, sharey=share_y, squeeze=False)[0]
    return figure, [style.styled(ax) for ax in row]


def looks(names: Iterable[Hashable]) -> dict[Hashable, dict[str, Any]]:
    """A colour and a marker for each name, as options of `Axes.plot`."""
    return {
        name: {"color": colour, "marker": marker, "markersize": 4.5}
        for name, colour, marker in zip(names, cycle(style.PALETTE), cycle(style.MARKERS))
    }


def log_x(ax: Axes, ticks: Sequence[float]) -> None:
    """Make the x axis logarithmic, with only these ticks, written plainly."""
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    ax.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)


def shared_legend(figure: Figure, columns: int) -> None:
    """One legend under all panels, taken from the first."""
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
