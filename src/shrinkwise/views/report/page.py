"""One self-contained HTML page about a fit."""

from __future__ import annotations

import base64
import hashlib
import os
from importlib.resources import files
from typing import Protocol

import jinja2
import pandas as pd

from shrinkwise.core.atomic import atomic_path
from shrinkwise.core.version import __version__
from shrinkwise.views.fits import ViewedFit
from shrinkwise.views.legends import legend_of
from shrinkwise.views.report.figures import PlannedFigure, draw_figures
from shrinkwise.views.report.html_table import HtmlTable, Reading
from shrinkwise.views.summary import Summary
from shrinkwise.views.text import printable

# With the figures' budget, these keep a page under 5 MB, unless selected rows need more.
_RESULTS_BYTES = 1_500_000
_DIAGNOSTIC_TABLES_BYTES = 600_000


class Page(Protocol):
    """What the report on one kind of fit shows."""

    @property
    def heading(self) -> str:
        """The heading of the table of results."""

    @property
    def fit(self) -> ViewedFit:
        """The fit that the page is about."""

    def table(self) -> pd.DataFrame:
        """The table of results."""

    def as_html(self, table: pd.DataFrame, budget: int) -> HtmlTable:
        """A table of results, arranged for reading and cut to `budget` bytes."""

    def diagnostic_tables(self, summary: Summary) -> dict[str, pd.DataFrame]:
        """Those of the summary's tables that go under the diagnostics, by caption."""

    def figures(self) -> tuple[list[PlannedFigure], list[str]]:
        """The figures, of which the first goes with the answer, and sentences on any left out."""


def write_report(
    page: Page,
    path: str | os.PathLike[str],
    command: str | None = None,
    *,
    summary: Summary | None = None,
    table: pd.DataFrame | None = None,
) -> None:
    """Write the answer, a table that sorts and searches, figures, the method and diagnostics.

    Parameters
    ----------
    page : MeansPage or RegressionPage
    path : str or path
        The HTML file. It needs no network, and says what it leaves out to stay small.
    command : str, optional
        What reproduces the fit. By default, the Python call.
    summary : Summary, optional
        By default the fit's.
    table : pandas or Dask DataFrame, optional
        By default the page's.
    """
    summary = page.fit.summary() if summary is None else summary
    table = page.table() if table is None else table
    planned, not_planned = page.figures()
    figures, not_drawn = draw_figures(planned)
    bytes_per_table = _DIAGNOSTIC_TABLES_BYTES // max(len(summary.tables), 1)
    script = files(__package__).joinpath("templates", "report.js").read_text("utf-8")
    html = _template().render(
        summary=summary,
        figures=figures,
        figures_left_out=not_drawn + not_planned,
        results_heading=page.heading,
        results=page.as_html(table, _RESULTS_BYTES),
        tables={
            caption: HtmlTable.of(
                _with_index(each), bytes_per_table, Reading(legend=legend_of(each))
            )
            for caption, each in page.diagnostic_tables(summary).items()
        },
        command=command or page.fit.call,
        version=__version__,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_path(path) as scratch:
        scratch.write_bytes(html.encode(errors="backslashreplace"))


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    if isinstance(table.index, pd.RangeIndex):
        return table
    names = [name or "" for name in table.index.names]
    return table.reset_index(names=names, allow_duplicates=True)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["printable"] = printable
    return environment.get_template("report.html")
