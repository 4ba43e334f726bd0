"""What the report on a regression shows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Unpack

import pandas as pd

from shrinkwise.views.fits import ViewedRegression
from shrinkwise.views.legends import legend_of
from shrinkwise.views.plots.regression.curves import notable_curves
from shrinkwise.views.plots.regression.plot import RegressionPlotOptions, plot, slopes
from shrinkwise.views.report.figures import PlannedFigure
from shrinkwise.views.report.html_table import HtmlTable, Reading
from shrinkwise.views.summary import Summary

_MOST_CURVES = 6  # more would crowd out the other figures
_WHOSE_INTERVALS = (
    "Standard errors and intervals are the full model's, since those of a shrunk or selected "
    "coefficient would be too narrow."
)
_FINDINGS = ("coefficients", "curve", "effects")  # the other figures are diagnostics
_CAPTIONS = {
    "coefficients": "Terms to the right go with a higher response, and to the left with a lower. "
    "A bar that crosses zero marks an effect that the data do not establish.",
    "curve": "How the response changes along these columns, with the other terms held fixed. "
    "A band is where the true curve may lie; where data are few it runs off the axis.",
    "effects": "Each level's effect with its interval, with the other terms held fixed. The line "
    "is the average over the rows.",
    "compare": "The error in predicting rows that were held out of the fit. Lower is better.",
    "residuals": "What the model misses. A bend suggests a missing term; a fan, uneven noise.",
    "calibration": "What happened against what was predicted, for rows held out of the fit. "
    "Points near the line mean that predictions can be taken at face value.",
    "path": "Coefficients shrink to zero as the penalty grows.",
    "cv": "The error on held-out rows at each penalty. Lower is better.",
    "risk": "The error that theory expects, had the sub-model been fixed in advance. Below 1 is "
    "better than the full model.",
}


@dataclass(frozen=True)
class RegressionPage:
    """The `report.Page` of a regression."""

    fit: ViewedRegression

    heading = "Coefficients"

    def table(self) -> pd.DataFrame:
        """The coefficients but the splines', with their terms as a column."""
        pieces = self.fit.model.design.spline_names
        return self.fit.table().drop(pieces, errors="ignore").reset_index()

    def as_html(self, table: pd.DataFrame, budget: int) -> HtmlTable:
        """In the formula's order. A cut table keeps its first rows."""
        legend = f"{legend_of(table)} {_WHOSE_INTERVALS}" if "full" in table else legend_of(table)
        return HtmlTable.of(table, budget, Reading(legend=legend))

    def diagnostic_tables(self, summary: Summary) -> dict[str, pd.DataFrame]:
        """The summary's tables but its excerpt of the coefficients, which the page has in full."""
        coefficient_columns = self.fit.table().columns
        return {
            caption: table
            for caption, table in summary.tables.items()
            if not table.columns.equals(coefficient_columns)
        }

    def figures(self) -> tuple[list[PlannedFigure], list[str]]:
        """The terms, the model's errors, and then how the amount of shrinkage was chosen."""
        fit = self.fit
        curves, has_slopes = [curve.term for curve in notable_curves(fit)], bool(slopes(fit))
        figures = [self._figure("coefficients")] if has_slopes else []
        figures += [self._figure("curve", term=term) for term in curves[:_MOST_CURVES]]
        figures += [self._figure("effects", term=term) for term in fit.factors]
        figures.append(self._figure("compare"))
        figures.append(self._figure("residuals" if fit.family == "gaussian" else "calibration"))
        # A blend has lasso and ridge among its candidates.
        involves_a_penalty = fit.penalty is not None or fit.blend_weights is not None
        if has_slopes and involves_a_penalty:
            figures += [self._figure("path"), self._figure("cv")]
        elif fit.statistic is not None:
            figures.append(self._figure("risk"))
        left_out = []
        if len(curves) > _MOST_CURVES:
            left_out.append(f"Only the first {_MOST_CURVES} of {len(curves)} curves are drawn.")
        return figures, left_out

    def _figure(self, kind: str, **options: Unpack[RegressionPlotOptions]) -> PlannedFigure:
        draw = partial(plot, self.fit, kind, **options)
        return PlannedFigure(kind, _CAPTIONS[kind], draw, is_diagnostic=kind not in _FINDINGS)
