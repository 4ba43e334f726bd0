"""The table that a command writes: the input as it was typed, the results and the decisions."""

import re

import numpy as np
import pandas as pd

from shrinkwise.cli.decisions import DecisionOptions, DecisionResults
from shrinkwise.cli.named_columns import number_or_name
from shrinkwise.core.errors import listing, warn
from shrinkwise.data.files.request import InputTable
from shrinkwise.data.levels import factorize, find_levels
from shrinkwise.data.source import is_dask
from shrinkwise.data.table import Table
from shrinkwise.results.means.fit import MeansFit
from shrinkwise.views.result_columns import LongRows, ResultColumns, with_results

_CLASH = re.compile(r"_(shrunk|predicted)_+$")  # how `free_name` renames a taken column


def with_decisions(
    fit: MeansFit, decisions: DecisionOptions, decided: DecisionResults
) -> pd.DataFrame:
    """The fit's table, with a column for each decision. Lazy for Dask."""
    table, model = fit.table(), fit.model
    if not is_dask(table):
        columns = ResultColumns(model.layout.columns.values, _long_rows(fit, table))
        added = _probabilities(fit, decisions) | columns.of_some_outcomes(decided.columns)
        return with_results(table, added)
    if decisions.prob_above is None and not decisions.prob_wrong_sign:
        return table

    # Assigning the fit's lazy arrays to its lazy table makes Dask build a cyclic graph.
    def with_probabilities(part: pd.DataFrame) -> pd.DataFrame:
        # Marked as a partition, so that its last row is not examined as a totals row.
        rows = Table.of(part, partition=0)
        return with_results(part, _probabilities(model.predict(rows), decisions))

    return table.map_partitions(with_probabilities, meta=with_probabilities(table._meta))


def _probabilities(fit: MeansFit, decisions: DecisionOptions) -> dict[str, np.ndarray]:
    columns = ResultColumns(fit.model.layout.columns.values)
    added: dict[str, np.ndarray] = {}
    if decisions.prob_above is not None:
        added |= columns.of_rows(
            {"prob_above": fit.prob_above(number_or_name(decisions.prob_above))}
        )
    if decisions.prob_wrong_sign:
        added |= columns.of_rows({"prob_wrong_sign": fit.prob_wrong_sign()})
    return added


def _long_rows(fit: MeansFit, table: pd.DataFrame) -> LongRows | None:
    layout, unit_of_row = fit.model.layout, fit.unit_of_row
    if layout.long is None or unit_of_row is None:
        return None
    codes, labels = factorize(table[layout.long.column], layout.long.column)
    outcome_of_code = np.array(find_levels(labels, layout.outcomes))
    return LongRows(unit_of_row, outcome_of_code[codes])


def as_typed(table: pd.DataFrame, file: InputTable) -> pd.DataFrame:
    """Put the file's own names and cells back in a table that starts with the input's columns."""
    inputs = list(file.data.columns)
    if renamed := [name for name in table.columns[len(inputs) :] if _CLASH.search(name)]:
        warn(
            f"The input already has results. They are kept; the new ones are in {listing(renamed)}."
        )
    if is_dask(table):
        return table.rename(columns=dict(zip(inputs, file.as_typed.columns, strict=True)))
    results = table.iloc[:, len(inputs) :].set_axis(file.data.index)
    return pd.concat([file.as_typed, results], axis=1)
