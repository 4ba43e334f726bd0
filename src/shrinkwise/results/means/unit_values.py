"""Arguments that give a value for each unit: weights, thresholds, totals and regions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.arguments import ColumnArgument, refuse_foreign_index
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.layout import Batch


class OfSelected(NamedTuple):
    """Weights that count only for the selected units."""

    is_selected: Callable[[Batch], Bools]
    weights: ColumnArgument | None


def unit_weights(batch: Batch, weights: ColumnArgument | OfSelected | None, outcome: int) -> Floats:
    """Those of a total or a benchmark."""
    if isinstance(weights, OfSelected):
        return np.where(
            weights.is_selected(batch), unit_weights(batch, weights.weights, outcome), 0.0
        )
    if weights is None:
        return np.ones(len(batch.units))
    if isinstance(weights, str):
        problem, fix = "no weight", "Put 0 to leave a unit out."
        return per_unit(batch, finite_column(batch, "weights", weights, problem, fix), outcome)
    wanted = "a finite number, or True or False,"
    return per_unit(batch, finite_array(batch, "weights", weights, wanted), outcome)


def per_unit(batch: Batch, values: np.ndarray, outcome: int) -> np.ndarray:
    """From a value for each unit or, in a long table, for each row."""
    cells = batch.cells
    if not cells or len(values) == len(batch.units):
        return values
    # A unit with no row for this outcome takes the value of its first row.
    own, of_units = cells.outcome == outcome, values[cells.first_row]
    of_units[cells.unit[own]] = values[own]
    return of_units


def table_of(batch: Batch, option: str) -> Table:
    """The table whose column `option` names."""
    if batch.table is None:
        raise ShrinkwiseError(f"The fit was made from arrays, so pass {option}= as an array.")
    return batch.table


def finite_column(batch: Batch, option: str, name: str, problem: str, fix: str) -> Floats:
    """A number for each row."""
    table = table_of(batch, option)
    values = table.numbers(name)
    table.refuse(~np.isfinite(values), name, problem, fix)
    return values


def finite_array(batch: Batch, option: str, given: ColumnArgument, wanted: str) -> Floats:
    """A number for each unit or each row."""

    def numbers() -> Floats:
        values = np.asarray(given, float)
        return values if np.isfinite(values).all() else np.empty(())

    return checked_array(batch, option, given, wanted, numbers)


def checked_array(
    batch: Batch, option: str, given: object, wanted: str, convert: Callable[[], np.ndarray]
) -> np.ndarray:
    """What `convert` makes of `given`, if it has a value for each unit or each row, in order."""
    if isinstance(given, pd.Series):
        refuse_foreign_index(option, given, *_labellings(batch, given))
    try:
        values = convert()
    except (TypeError, ValueError):
        values = np.empty(())
    count = len(batch.units)
    rows = len(batch.cells.unit) if batch.cells else count
    if values.shape not in ((count,), (rows,)):
        raise ShrinkwiseError(f"{option}= needs {wanted} for each of the {count:,} units.")
    return values


def _labellings(batch: Batch, values: pd.Series) -> list[pd.Index]:
    """A Series may be labelled by id, as the results of `ranks` are, or by the table's rows."""
    ids = list(batch.ids.columns)
    by_id = [batch.ids.set_index(ids).index] if ids else []
    if list(values.index.names) == ids:
        return by_id
    if batch.table is None or not isinstance(batch.table.frame, pd.DataFrame):
        return [*by_id, pd.RangeIndex(len(values))] if ids else []
    return [*by_id, batch.table.frame.index]
