"""The per-row table: the input's columns, then the results and a status."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.data.table import free_name
from shrinkwise.estimates.model import MeansModel
from shrinkwise.estimates.reading.counts import CountColumns
from shrinkwise.estimates.reading.layout import Batch, Layout
from shrinkwise.estimates.units import Units

_STATUSES = np.array(
    [
        "ok",
        "some outcomes missing: those are predicted",
        "missing estimate: predicted",
        "missing standard error: predicted",
        "no trials: predicted",
        "missing estimate and covariates: predicted at the average",
    ]
)


class Results(NamedTuple):
    """Arrays (units, outcomes)."""

    estimate: Floats
    sd: Floats
    lower: Floats
    upper: Floats
    target: Floats

    @classmethod
    def of(cls, model: MeansModel, units: Units) -> Results:
        """Everything at once."""
        estimate = model.ensemble.estimates(units)
        sd, lower, upper = model.spreads(units, estimate)
        return cls(estimate, sd, lower, upper, model.ensemble.targets(units))


def raw_values(layout: Layout, units: Units) -> tuple[Floats, Floats]:
    """The raw estimates and their standard errors, on the scale of the results."""
    if isinstance(layout.columns, CountColumns):
        trials = np.where(units.trials > 0, units.trials, np.nan)
        return units.successes / trials, np.sin(2 * units.y) * units.se
    return units.y if layout.origin is None else units.y + layout.origin, units.se


def by_row(layout: Layout, batch: Batch, values: np.ndarray) -> np.ndarray:
    """Values (units, outcomes) in the shape and row order of the input."""
    if batch.cells:
        return values[batch.cells.unit, batch.cells.outcome]
    return values[:, 0] if layout.flat else values


def outcome_columns(layout: Layout, batch: Batch, parts: dict[str, np.ndarray]) -> pd.DataFrame:
    """Columns such as `y_shrunk`, with a row for each of the input's."""
    rows = {suffix: by_row(layout, batch, values) for suffix, values in parts.items()}
    return pd.DataFrame(
        {
            f"{name}_{suffix}": values if values.ndim == 1 else values[:, at]
            for at, name in enumerate(layout.columns.values)
            for suffix, values in rows.items()
        },
    )


def results_table(layout: Layout, batch: Batch, results: Results) -> pd.DataFrame:
    """The input's columns, unchanged, and then ours."""
    raw, se = raw_values(layout, batch.units)
    parts = {"raw": raw} if isinstance(layout.columns, CountColumns) else {}
    parts |= {"shrunk": results.estimate, "sd": results.sd}
    parts |= {"lower": results.lower, "upper": results.upper}
    parts |= {"target": results.target, "moved": results.estimate - raw}
    added = outcome_columns(layout, batch, parts)
    added["status"] = pd.array(_STATUSES, "str").take(_status_codes(layout, batch))

    frame = (
        batch.table.to_pandas()
        if batch.table is not None
        else _rebuilt_input(layout, batch, raw, se)
    )
    added.columns = [free_name(name, frame.columns) for name in added.columns]
    return pd.concat([frame, added.set_axis(frame.index)], axis=1)


def _status_codes(layout: Layout, batch: Batch) -> np.ndarray:
    units = batch.units
    seen = units.seen
    codes = np.where(seen, 0, np.where(np.isnan(units.y), 2, 3))
    if units.trials.shape[1]:
        codes = np.where(units.trials == 0, 4, codes)
    if units.imputed.shape[1]:
        codes = np.where(units.imputed > 0, 5, codes)
    if batch.cells or units.d == 1:
        return by_row(layout, batch, codes).ravel()
    return np.where(seen.all(axis=1), 0, np.where(seen.any(axis=1), 1, codes.max(axis=1)))


def _rebuilt_input(layout: Layout, batch: Batch, raw: Floats, se: Floats) -> pd.DataFrame:
    names, units = layout.columns.values, batch.units
    if isinstance(layout.columns, CountColumns):
        columns = dict(zip(names, units.successes.T, strict=True)) | {"trials": units.trials[:, 0]}
    else:
        columns = dict(zip(names, raw.T, strict=True))
        columns |= {f"{name}_se": each for name, each in zip(names, se.T, strict=True)}
    return pd.concat([batch.ids, pd.DataFrame(columns)], axis=1)
