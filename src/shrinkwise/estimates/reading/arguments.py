"""Arguments that may each be a column name, several names or an array, as names in one table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.blocks import InMemory, Source, is_dask, open_source
from shrinkwise.errors import ShrinkwiseError
from shrinkwise.limits import MAX_OUTCOMES
from shrinkwise.table import Table, free_name


def names_in(value: Any) -> tuple[str, ...] | None:
    """The column names that an argument gives, flattened, or None if it gives numbers."""
    if isinstance(value, str):
        return (value,)
    if not isinstance(value, list | tuple | pd.Index) or not len(value):
        return None
    if not isinstance(value[0], str | list | tuple) or names_in(value[0]) is None:
        return None
    parts = [names_in(part) for part in value]
    return None if None in parts else tuple(name for part in parts for name in part or ())


def as_array(option: str, value: Any) -> np.ndarray:
    """An array of whatever type it has; text among numbers is reported later, with its rows."""
    if np.ma.isMaskedArray(value):
        return np.ma.filled(value.astype(float), np.nan)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ShrinkwiseError(f"{option}= must have rows of one length.") from error


def refuse_reordered(option: str, value: Any, index: pd.Index) -> None:
    """Values are matched by position, so pandas labels in another order would be misread."""
    if not isinstance(value, pd.Series | pd.DataFrame) or len(value) != len(index):
        return
    own = value.index
    if not own.equals(index) and own.nlevels == index.nlevels and own.isin(index).all():
        raise ShrinkwiseError(
            f"{option}= has the rows' labels in another order, but values are matched by position. "
            "Put it in the rows' order with .reindex(), or pass .to_numpy() if it already is."
        )


class Arguments:
    """Collects the arrays among the arguments, and gives each of their columns a name."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self.arrays: dict[str, Any] = {}
        table = None if data is None or is_dask(data) else Table.of(data)
        self.length = None if table is None else len(table)
        self.taken = [] if table is None else table.columns
        self.index = data.index if isinstance(data, pd.DataFrame) else None

    def outcomes(self, option: str, value: Any) -> tuple[tuple[str, ...], bool]:
        """The columns of the main argument, and whether it is a single flat one."""
        if value is None:
            raise ShrinkwiseError(f"{option}= is needed: a column name, several, or an array.")
        names, flat = self._names(option, value), isinstance(value, str)
        if names is None:
            array = self._array(option, value)
            if array.ndim not in (1, 2):
                raise ShrinkwiseError(
                    f"{option}= has shape {array.shape}; it needs (units,) or (units, outcomes)."
                )
            flat, count = array.ndim == 1, 1 if array.ndim == 1 else array.shape[1]
            _check_count(count)
            self.length = len(array) if self.length is None else self.length
            labels = getattr(value, "columns", None)
            names = self.add(option, array, count, None if labels is None else map(str, labels))
        _check_count(len(names))
        if len(set(names)) < len(names):
            raise ShrinkwiseError(f"{option}={list(names)} names a column twice.")
        return names, flat

    def columns(self, option: str, value: Any, count: int) -> tuple[str | float, ...]:
        """`count` columns, each by its name or as one number for all rows."""
        names = self._names(option, value)
        if names is not None and len(names) != count:
            raise ShrinkwiseError(
                f"{option}= names {len(names)} column(s), {list(names)}, but {count} are needed."
            )
        if names is not None:
            return names
        array = self._array(option, value)
        if array.ndim == 0 and array.dtype.kind in "fiu":
            return (float(array),) * count
        return self.add(option, array, count)

    def as_column(self, option: str, column: str | float) -> str:
        """The name of a column, which is added if it is one number for all rows."""
        if isinstance(column, str):
            return column
        return self.add(option, np.full(self.length or 0, column), 1)[0]

    def ids(self, value: Any) -> tuple[str, ...]:
        """The columns that identify a unit."""
        if value is None:
            return ()
        names = names_in(value)
        # A list of texts as long as the data holds the ids themselves, unless it names columns.
        labels = not isinstance(value, str) and len(names or ()) == self.length
        if names is None or (labels and not set(names) <= set(self.taken)):
            return self.add("id", self._array("id", value).copy(), 1)
        return self._names("id", value) or ()

    def add(
        self, option: str, array: np.ndarray, count: int, labels: Any = None
    ) -> tuple[str, ...]:
        """Register the `count` columns of an array."""
        if is_dask(self.data):
            raise ShrinkwiseError(f"With a Dask frame, {option}= must name columns.")
        if array.shape != (self.length, count) and (count > 1 or array.shape != (self.length,)):
            wanted = (self.length,) if count == 1 else (self.length, count)
            raise ShrinkwiseError(f"{option}= has shape {array.shape}, but {wanted} is needed.")
        numbered = [f"{option}{k + 1}" for k in range(count)] if count > 1 else [option]
        names = tuple(free_name(name, self.taken) for name in labels or numbered)
        self.taken += names
        columns = [array] if array.ndim == 1 else array.T
        self.arrays |= dict(zip(names, columns, strict=True))
        return names

    def source(self, ids: tuple[str, ...]) -> Source[Table]:
        """The table that holds every column named so far."""
        id_ = ids[0] if len(ids) == 1 else None
        if self.data is None:
            return InMemory(Table.of(self.arrays, id_))
        data = self.data
        if isinstance(data, Mapping) or self.arrays:
            data = Table.of(data).to_pandas().copy(deep=isinstance(data, Mapping))
            data = data.assign(**self.arrays)
        return open_source(data, id_)

    def _array(self, option: str, value: Any) -> np.ndarray:
        if self.index is not None:
            refuse_reordered(option, value, self.index)
        elif isinstance(value, pd.Series | pd.DataFrame):
            self.index = value.index
        return as_array(option, value)

    def _names(self, option: str, value: Any) -> tuple[str, ...] | None:
        names = names_in(value)
        if names is not None and self.data is None:
            raise ShrinkwiseError(
                f"{option}={value!r} names columns, but no table was given. "
                "Pass the table first, or pass arrays of numbers."
            )
        return names


def _check_count(outcomes: int) -> None:
    if not 1 <= outcomes <= MAX_OUTCOMES:
        raise ShrinkwiseError(
            f"There are {outcomes:,} outcomes; the limit is 1 to {MAX_OUTCOMES}. Units go in rows "
            "and outcomes in columns. Fit many outcomes in groups."
        )
