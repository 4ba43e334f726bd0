"""One self-contained HTML page about a fit."""

from __future__ import annotations

import base64
import hashlib
import os
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

from shrinkwise.core.atomic import atomic_path
from shrinkwise.core.version import __version__
from shrinkwise.data.files.write import with_numbers
from shrinkwise.views.html_table import MOST_ROWS, HtmlTable
from shrinkwise.views.report_figures import draw_figures
from shrinkwise.views.result_rows import leading_rows, results_first
from shrinkwise.views.summary import Summary, printable

if TYPE_CHECKING:
    from shrinkwise.results.means import MeansFit
    from shrinkwise.results.regression import RegressionFit

# With the figures' budget, these keep a page under 5 MB.
_RESULTS_BYTES = 1_500_000
_OTHER_TABLES_BYTES = 600_000

_MEANS_KEY = (
    "Each _shrunk column is the improved estimate, _lower and _upper are its interval, and "
    "_target is what it was pulled toward."
)
_REGRESSION_KEY = (
    "The estimate column is this fit's. Standard errors and intervals are the full model's, "
    "since those of a shrunk or selected coefficient would be too narrow."
)


def write_report(
    fit: MeansFit | RegressionFit,
    path: str | os.PathLike[str],
    command: str | None = None,
    *,
    summary: Summary | None = None,
    table: Any = None,
) -> None:
    """Write the finding, figures, a table that sorts and searches, and diagnostics.

    Parameters
    ----------
    fit : MeansFit or RegressionFit
    path : str or path
        The HTML file. It needs no network, stays under 5 MB, and says what it leaves out.
    command : str, optional
        What reproduces the fit. By default, the Python call.
    summary : Summary, optional
        By default the fit's.
    table : pandas or Dask DataFrame, optional
        By default the fit's.
    """
    summary = fit.summary() if summary is None else summary
    is_regression = hasattr(fit, "coef")
    if table is None:
        table = fit.table().reset_index() if is_regression else fit.table()
    figures, figures_left_out = draw_figures(fit, is_regression)
    share = _OTHER_TABLES_BYTES // max(len(summary.tables), 1)
    script = files(__package__).joinpath("templates", "report.js").read_text("utf-8")
    page = _template().render(
        summary=summary,
        figures=figures,
        figures_left_out=figures_left_out,
        results_heading="Coefficients" if is_regression else "Estimates",
        results_key=_REGRESSION_KEY if is_regression else _MEANS_KEY,
        results=HtmlTable.of(table, _RESULTS_BYTES) if is_regression else _estimates(fit, table),
        tables={
            caption: HtmlTable.of(_with_index(each), share)
            for caption, each in summary.tables.items()
            if not caption.startswith("Coefficients")  # they have a section of their own
        },
        command=command or fit.call,
        version=__version__,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_path(path) as scratch:
        scratch.write_bytes(page.encode(errors="backslashreplace"))


def _estimates(fit: Any, table: Any) -> HtmlTable:
    layout = fit.model.layout
    ids = [*layout.ids, layout.long.column] if layout.long else layout.ids
    is_whole = isinstance(table, pd.DataFrame)
    rows = table if is_whole else leading_rows(table, MOST_ROWS)
    rows = with_numbers(results_first(rows, ids), set(ids))
    if not is_whole:
        return HtmlTable.of(rows, _RESULTS_BYTES, total=max(fit.n_units, len(rows)))
    shrunk = [name for name in rows.select_dtypes(float) if str(name).endswith("_shrunk")]
    return HtmlTable.of(rows, _RESULTS_BYTES, by=shrunk[0] if shrunk else None)


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    if isinstance(table.index, pd.RangeIndex):
        return table
    names = [name or "" for name in table.index.names]
    return table.reset_index(names=names, allow_duplicates=True)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shrinkwise.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["printable"] = printable
    return environment.get_template("report.html")
