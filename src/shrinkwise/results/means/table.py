"""The per-row table: the input's columns, then the results and a status."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Ints
from shrinkwise.estimates.reading.counts.suppression import is_suppressed
from shrinkwise.estimates.reading.layout import Batch, Layout
from shrinkwise.estimates.rule import ShrinkageRule, UnitResults
from shrinkwise.views.result_columns import LongRows, ResultColumns, with_results

_OK, _PARTLY_OBSERVED = "ok", "some outcomes missing: those are predicted"


def by_row(layout: Layout, batch: Batch, values: np.ndarray) -> np.ndarray:
    """Values (units, outcomes) in the shape and row order of the input."""
    rows = result_columns(layout, batch).by_row(values)
    return rows[:, 0] if layout.flat or layout.long else rows


def unit_index(layout: Layout, batch: Batch) -> pd.Index:
    """The units' ids, or else the labels of their rows."""
    if layout.ids:
        return batch.ids.set_index(list(layout.ids)).index
    frame = batch.table.frame if batch.table is not None else None
    return frame.index if isinstance(frame, pd.DataFrame) else pd.RangeIndex(len(batch.units))


def results_table(rule: ShrinkageRule, batch: Batch, results: UnitResults) -> pd.DataFrame:
    """The input's columns, unchanged, and then ours."""
    layout, (raw, se) = rule.layout, rule.likelihood.raw_values(batch.units)
    if layout.adjusted:  # whose value column is the raw mean
        parts = {"adjusted": raw} if layout.adjusted.adjusted_for else {}
    else:
        parts = {} if rule.likelihood.is_untransformed else {"raw": raw}
    parts |= {"shrunk": results.estimate, "sd": results.sd}
    parts |= {"lower": results.lower, "upper": results.upper}
    parts |= {"target": results.target, "moved": results.estimate - raw}
    if batch.table is not None:
        frame = batch.table.to_pandas()
    else:
        given = pd.DataFrame(layout.columns.as_input(batch.units, raw, se))
        frame = pd.concat([batch.ids, given], axis=1)
    if layout.grouping:
        frame = layout.grouping.shown(frame, se)
    added = result_columns(layout, batch).of_units(parts)
    return with_results(frame, {**added, "status": _statuses(rule, batch)})


def result_columns(layout: Layout, batch: Batch) -> ResultColumns:
    """How results for the units are named, and placed in the rows."""
    long = LongRows(batch.cells.unit, batch.cells.outcome) if batch.cells else None
    return ResultColumns(layout.columns.values, long)


def _statuses(rule: ShrinkageRule, batch: Batch) -> np.ndarray:
    """Each row's status. Where several apply, the last one listed is the most telling."""
    units, seen = batch.units, batch.units.seen
    applies: dict[str, Bools] = {
        "missing estimate: predicted": np.isnan(units.y),
        "missing standard error: predicted": ~seen & ~np.isnan(units.y),
    }
    for reason, where in rule.likelihood.reasons_for_no_data(units).items():
        applies[f"{reason}: predicted"] = where
    if batch.has_new_level is not None:
        is_new = batch.has_new_level
        applies["level with no data: predicted at the average of the levels"] = is_new
        applies["new level: shrunk toward the average of the levels"] = is_new & seen
    applies["suppressed: estimated from its range"] = is_suppressed(units)
    if batch.lacks_covariates is not None:
        status = "missing estimate and covariates: predicted at the average"
        applies[status] = batch.lacks_covariates[:, None]
    statuses = [_OK, _PARTLY_OBSERVED, *applies]
    codes: Ints = np.zeros(seen.shape, int)
    for status, where in applies.items():
        np.copyto(codes, statuses.index(status), where=where)
    if batch.cells or units.d == 1:
        codes = by_row(rule.layout, batch, codes).ravel()
    else:
        is_partial = seen.any(axis=1) & ~seen.all(axis=1)
        if batch.has_new_level is not None:
            is_partial &= ~batch.has_new_level.all(axis=1)
        codes = np.where(is_partial, statuses.index(_PARTLY_OBSERVED), codes.max(axis=1))
    return pd.array(statuses, "str").take(codes)
