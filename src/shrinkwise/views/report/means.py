"""What the report on many noisy estimates shows."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

import numpy as np
import pandas as pd

from shrinkwise.data.files.write import with_numbers
from shrinkwise.data.source import is_dask
from shrinkwise.data.table import free_name
from shrinkwise.views.fits import ViewedMeans
from shrinkwise.views.highlights import Highlights
from shrinkwise.views.plots.means import forest
from shrinkwise.views.plots.means.plot import MeansPlotOptions, figure_size, plot_subject
from shrinkwise.views.plots.means.subject import MOST_NAMED_ROWS, PlotSubject
from shrinkwise.views.report.figures import PlannedFigure
from shrinkwise.views.report.html_table import MOST_ROWS, HtmlTable, Reading
from shrinkwise.views.summary import Summary
from shrinkwise.views.tables.key import column_meanings
from shrinkwise.views.tables.order import column_order, leading_rows, outcomes_in_order, row_order
from shrinkwise.views.tables.parts import is_number

_NAMING_COLUMNS = 2  # as for a first name and a surname
_MOST_OUTCOMES = 4  # each takes four figures
_CAPTIONS = {
    "notable": "Each dot is a best estimate, and its bar is where the true value may lie. Squares "
    "are the {raw} values, before shrinking.",
    "shrinkage": "Each {raw} value is pulled toward its target. The noisier it is, the further.",
    "intervals": "Where intervals overlap widely, the data say little about the order.",
    "funnel": "The {raw} values fan out as their noise grows. Shrinking takes that fan away.",
    "prior": "The {raw} values are true values plus noise. The curve is of the true ones alone.",
    "risk": "The expected squared error of each method on these data. Lower is better.",
    "forest": "The diamond is the pooled effect. The last bar is where a new unit's truth may lie.",
    "diagnostics": "Points that leave the band are further from the centre than a bell allows.",
}
_DIAGNOSTIC_KINDS = ("prior", "risk", "diagnostics")


@dataclass(frozen=True)
class MeansPage:
    """The `report.Page` of a fit to many noisy estimates."""

    fit: ViewedMeans
    ratio: bool | None = None  # for the forest plots
    # Of the table that `write_report` is given, which then has the decisions' columns.
    highlights: Highlights = field(default_factory=Highlights)

    heading = "Estimates"

    def table(self) -> pd.DataFrame:
        """The input's rows with their results."""
        return self.fit.table()

    def as_html(self, table: pd.DataFrame, budget: int) -> HtmlTable:
        """The selected rows, then the others by estimate. Of a lazy table, the first rows."""
        layout, highlights, is_lazy = self.fit.model.layout, self.highlights, is_dask(table)
        labels = [*layout.ids, layout.long.column] if layout.long else list(layout.ids)
        rows = with_numbers(leading_rows(table, MOST_ROWS) if is_lazy else table, set(labels))
        if not layout.ids and not is_lazy:
            rows, labels = _with_row_names(rows)
        columns = column_order(rows, labels, highlights.columns)
        outcome_column = columns.names[-1] if layout.long and columns.names else None
        outcome_codes = np.zeros(len(rows), int)
        if outcome_column is not None:
            outcome_codes = pd.factorize(rows.iloc[:, outcome_column])[0]
        estimates = rows.iloc[:, outcomes_in_order(rows)[0].estimate]
        reading = Reading(
            columns,
            None if is_lazy else row_order(estimates, outcome_codes, highlights.rows),
            selected=len(highlights.rows),
            total=self.fit.n_units if is_lazy else 0,
            outcome_column=outcome_column,
            meanings=column_meanings(rows, self.fit.level, self._meanings(labels)),
            probabilities=highlights.probabilities,
        )
        return HtmlTable.of(rows, budget, reading)

    def diagnostic_tables(self, summary: Summary) -> dict[str, pd.DataFrame]:
        """All of the summary's tables."""
        return summary.tables

    def figures(self) -> tuple[list[PlannedFigure], list[str]]:
        """The units by name, first for the outcomes that the answer is about; then the rest."""
        count, highlights = len(self.fit.by_unit.outcomes), self.highlights
        drawn = sorted(range(count), key=lambda at: not len(highlights.units.get(at, ())))
        drawn = drawn[:_MOST_OUTCOMES]
        units = len(self.fit.by_unit.raw)
        has_forest = units <= forest.MOST_ROWS or self.ratio
        if units <= MOST_NAMED_ROWS and not len(highlights.rows) and highlights.named is None:
            kinds = ["forest", "intervals"]
        else:
            kinds = ["notable", "intervals", *(["forest"] if has_forest else [])]
        figures = [self._figure(kind, at) for kind in kinds for at in drawn]
        # A pair shrinks in one figure, as arrows in the plane.
        figures += [self._figure("shrinkage", at) for at in ([None] if count == 2 else drawn)]
        figures += [self._figure("funnel", drawn[0]), self._figure("prior", drawn[0])]
        figures += [self._figure("risk", None), *(self._figure("diagnostics", at) for at in drawn)]
        left_out = f"Only {_MOST_OUTCOMES} of the {count} outcomes are drawn."
        return figures, [left_out] if count > _MOST_OUTCOMES else []

    def _figure(self, kind: str, at: int | None) -> PlannedFigure:
        subject = PlotSubject(self.fit, self.highlights)
        outcome = None if at is None else self.fit.by_unit.outcomes[at]
        options: MeansPlotOptions = {} if outcome is None else {"outcome": outcome}
        if kind == "forest":
            options["ratio"] = self.ratio
        return PlannedFigure(
            kind,
            _CAPTIONS[kind].format(raw=subject.outcome(outcome).raw_word),
            partial(plot_subject, subject, kind, **options),
            figure_size(subject, kind, outcome),
            kind in _DIAGNOSTIC_KINDS,
        )

    def _meanings(self, labels: list[str]) -> dict[str, str]:
        """Of the columns that name a row, or that a decision or a grouping added."""
        meanings, grouping = dict(self.highlights.columns), self.fit.model.layout.grouping
        meanings |= dict.fromkeys(labels, "which unit the row is about")
        if grouping:
            pairs = [name for name in grouping.made if name.startswith("corr_")]
            meanings |= dict.fromkeys(pairs, "the correlation of the errors of two of its means")
            meanings[grouping.made[0]] = "the number of rows in the group"
            for value in self.fit.model.layout.columns.values:
                meanings[value] = "the group's own figure, before any adjusting or shrinking"
                meanings[f"{value}_se"] = "the standard error of the value that was shrunk"
        return meanings


def _with_row_names(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Without ids, a row goes by the text that it starts with and by its place in the input."""
    texts = takewhile(lambda at: not is_number(rows, at), range(_NAMING_COLUMNS))
    labels = [str(rows.columns[at]) for at in texts]
    place = free_name(str(rows.index.name or "row"), rows.columns)
    return rows.assign(**{place: rows.index.to_flat_index()}), [*labels, place]
