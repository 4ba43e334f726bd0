"""The calibration plot of a yes/no or count regression."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from shrinkwise.views.fits import ViewedRegression
from shrinkwise.views.plots import style
from shrinkwise.views.plots.style import BLUE, GREY, literal

_ROWS_PER_BAND = 25  # with fewer, an observed share is mostly noise
_FEWEST_BANDS, _MOST_BANDS = 3, 10


def calibration(ax: Axes, fit: ViewedRegression) -> None:
    """What happened against what was predicted for held-out rows, in bands of the predictions."""
    table = fit.calibration(min(max(fit.rows_used // _ROWS_PER_BAND, _FEWEST_BANDS), _MOST_BANDS))
    ends = table["predicted"].min(), table["predicted"].max()
    ax.update_datalim([(end, end) for end in ends])
    ax.axline((ends[0], ends[0]), slope=1, color=GREY, linewidth=0.8, label="perfect calibration")
    ax.vlines(table["predicted"], table["lower"], table["upper"], color=BLUE, linewidth=1.2)
    ax.plot(table["predicted"], table["observed"], "o", color=BLUE, label="a band of rows")
    slope = table.attrs["slope"]
    title = "Calibration on held-out rows" + ("" if np.isnan(slope) else f" (slope {slope:.2f})")
    noun = "probability" if fit.family == "binomial" else "count"
    observed = "share" if fit.family == "binomial" else "mean count"
    response = literal(fit.response)
    style.label(ax, title, f"predicted {noun} of {response}", f"observed {observed} of {response}")
    style.legend(ax)
