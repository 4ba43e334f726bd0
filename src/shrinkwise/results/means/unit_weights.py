"""The `weights=` of a total or a benchmark, as a number for each unit."""

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.arguments import ColumnArgument, refuse_foreign_index
from shrinkwise.estimates.reading.layout import Batch


def unit_weights(batch: Batch, weights: ColumnArgument | None, outcome: int) -> Floats:
    """From a column, or from an array with a value for each unit or each row."""
    count, cells = len(batch.units), batch.cells
    if weights is None:
        return np.ones(count)
    if isinstance(weights, str):
        values = _from_column(batch, weights)
    else:
        values = _from_array(batch, weights)
        if values.shape == (count,):
            return values
    if not cells:
        return values
    # A unit with no row for this outcome takes the weight of its first row.
    own, per_unit = cells.outcome == outcome, values[cells.first_row]
    per_unit[cells.unit[own]] = values[own]
    return per_unit


def _from_column(batch: Batch, name: str) -> Floats:
    if batch.table is None:
        raise ShrinkwiseError("The fit was made from arrays, so pass weights= as an array.")
    values = batch.table.numbers(name)
    batch.table.refuse(~np.isfinite(values), name, "no weight", "Put 0 to leave a unit out.")
    return values


def _from_array(batch: Batch, weights: ColumnArgument) -> Floats:
    if isinstance(weights, pd.Series):
        refuse_foreign_index("weights", weights, *_labellings(batch, weights))
    try:
        values = np.asarray(weights, float)
    except (TypeError, ValueError):
        values = np.full(1, np.nan)
    count = len(batch.units)
    rows = len(batch.cells.unit) if batch.cells else count
    if not np.isfinite(values).all() or values.shape not in ((count,), (rows,)):
        raise ShrinkwiseError(
            f"weights= needs a finite number, or True or False, for each of the {count:,} units."
        )
    return values


def _labellings(batch: Batch, weights: pd.Series) -> list[pd.Index]:
    """A Series may be labelled by id, as the results of `ranks` are, or by the table's rows."""
    ids = list(batch.ids.columns)
    by_id = [batch.ids.set_index(ids).index] if ids else []
    if list(weights.index.names) == ids:
        return by_id
    if batch.table is None or not isinstance(batch.table.frame, pd.DataFrame):
        return [*by_id, pd.RangeIndex(len(weights))] if ids else []
    return [*by_id, batch.table.frame.index]
