"""The figures of the Qom study and of the bivariate simulation."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from shrinkwise.studies.drawing import log_x, looks, panels, shared_legend
from shrinkwise.studies.ghoreishi.methods import PAPER_METHODS
from shrinkwise.views.plots import style


def tse_against_c(table: pd.DataFrame, c_values: Sequence[float]) -> Figure:
    """A line for each method. Hindsight is left out: it lies so low that it would flatten them."""
    figure, (ax,) = panels(1)
    tse = table.set_index("method")
    ax.plot(c_values, tse.loc["raw"], "--", color=style.GREY, label="raw")
    for method, look in looks(tse.index.drop(["raw", "hindsight"])).items():
        ax.plot(c_values, tse.loc[method], label=method, **look)
    log_x(ax, c_values)
    style.label(ax, "Error in predicting semester 2", "c in the correlation", "TSE")
    shared_legend(figure, columns=4)
    return figure


def excess_against_size(growth: pd.DataFrame) -> Figure:
    """How far each method's risk lies above the oracle's, in a panel for each scenario."""
    figure, axes = panels(growth["scenario"].nunique())
    for ax, (scenario, rows) in zip(axes, growth.groupby("scenario", sort=False), strict=True):
        for method, look in looks(PAPER_METHODS).items():
            own = rows[rows["method"] == method]
            ax.errorbar(own["N"], own["excess"], own["excess_se"], label=method, **look)
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        log_x(ax, rows["N"].unique())
        style.label(ax, f"Scenario: {scenario}", "units, N")
    axes[0].set_ylabel("risk above the oracle's, ± 1 se")
    shared_legend(figure, columns=3)
    return figure
