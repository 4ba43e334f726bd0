"""What the report on many noisy estimates shows."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Unpack

import pandas as pd

from shrinkwise.data.files.write import with_numbers
from shrinkwise.data.source import is_dask
from shrinkwise.views.embedded_figures import PlannedFigure
from shrinkwise.views.excerpts import leading_rows, results_first
from shrinkwise.views.fits import ViewedMeans
from shrinkwise.views.highlights import Highlights
from shrinkwise.views.html_table import MOST_ROWS, HtmlTable
from shrinkwise.views.means_plots import MeansPlotOptions, figure_size, plot
from shrinkwise.views.summary import Summary

_MOST_OUTCOMES = 4  # each takes four figures
_CAPTIONS = {
    "shrinkage": "Each raw estimate is pulled toward its target. The noisier it is, the further.",
    "intervals": "Where intervals overlap widely, the data say little about the order.",
    "funnel": "Raw estimates fan out as their noise grows. Shrinking takes that fan away.",
    "prior": "Raw estimates are true values plus noise. The curve estimates the true values alone.",
    "risk": "The expected squared error of each method on these data. Lower is better.",
    "forest": "The diamond is the pooled effect. The last bar is where a new unit's truth may lie.",
    "diagnostics": "Points that leave the band are further from the centre than a bell allows.",
}


@dataclass(frozen=True)
class MeansPage:
    """The `report.Page` of a fit to many noisy estimates."""

    fit: ViewedMeans
    ratio: bool | None = None  # for the forest plots
    # Of the table that `write_report` is given, which then has the decisions' columns.
    highlights: Highlights = field(default_factory=Highlights)

    heading = "Estimates"
    key = (
        "Each _shrunk column is the improved estimate, _lower and _upper are its interval, and "
        "_target is what it was pulled toward."
    )

    def table(self) -> pd.DataFrame:
        """The input's rows with their results."""
        return self.fit.table()

    def as_html(self, table: pd.DataFrame, budget: int) -> HtmlTable:
        """Results first. A cut table keeps its extremes or, if it is lazy, its first rows."""
        if is_dask(table):
            rows = self._arranged(leading_rows(table, MOST_ROWS))
            return HtmlTable.of(rows, budget, total=max(self.fit.n_units, len(rows)))
        rows = self._arranged(table)
        shrunk = [name for name in rows.select_dtypes(float) if str(name).endswith("_shrunk")]
        return HtmlTable.of(rows, budget, by=shrunk[0] if shrunk else None)

    def diagnostic_tables(self, summary: Summary) -> dict[str, pd.DataFrame]:
        """All of the summary's tables."""
        return summary.tables

    def figures(self) -> tuple[list[PlannedFigure], list[str]]:
        """Shrinkage and intervals for the first outcomes, then the funnel, prior and risk.

        Their forest plots and residuals come last.
        """
        outcomes = self.fit.by_unit.outcomes
        if len(outcomes) == 2:  # a pair shrinks in one figure, as arrows in the plane
            figures = [self._figure("shrinkage")]
            kinds_per_outcome = ["intervals"]
        else:
            figures = []
            kinds_per_outcome = ["shrinkage", "intervals"]
        for outcome in outcomes[:_MOST_OUTCOMES]:
            figures += [self._figure(kind, outcome=outcome) for kind in kinds_per_outcome]
        figures += [self._figure(kind) for kind in ("funnel", "prior", "risk")]
        for outcome in outcomes[:_MOST_OUTCOMES]:
            figures.append(self._figure("diagnostics", outcome=outcome))
            figures.append(self._figure("forest", outcome=outcome, ratio=self.ratio))
        left_out = []
        if len(outcomes) > _MOST_OUTCOMES:
            left_out.append(
                f"Only the first {_MOST_OUTCOMES} of {len(outcomes)} outcomes are drawn."
            )
        return figures, left_out

    def _figure(self, kind: str, **options: Unpack[MeansPlotOptions]) -> PlannedFigure:
        draw = partial(plot, self.fit, kind, **options)
        return PlannedFigure(kind, _CAPTIONS[kind], draw, figure_size(self.fit, kind))

    def _arranged(self, rows: pd.DataFrame) -> pd.DataFrame:
        layout = self.fit.model.layout
        labels = [*layout.ids, layout.long.column] if layout.long else layout.ids
        return with_numbers(results_first(rows, labels), set(labels))
