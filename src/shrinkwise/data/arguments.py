"""Arguments that may each be a column name, several names or an array, as names in one table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.limits import MAX_OUTCOMES
from shrinkwise.data.frames import copied, with_exact_integers
from shrinkwise.data.source import Data, is_dask, open_source
from shrinkwise.data.table import Table, free_name

# What users may pass: a name or an array; and for the second, also several names.
ColumnArgument: TypeAlias = str | ArrayLike
ColumnsArgument: TypeAlias = str | Sequence[str] | ArrayLike
# Once bound: the name of a column, or one number for all rows.
Bound: TypeAlias = str | float


def names_in(value: object) -> tuple[str, ...] | None:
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
    value = with_exact_integers(value)
    if np.ma.isMaskedArray(value):
        return np.ma.filled(value.astype(float), np.nan)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ShrinkwiseError(f"{option}= must have rows of one length.") from error


def refuse_foreign_index(option: str, value: object, *indexes: pd.Index) -> None:
    """Values are matched by position, so pandas labels must be the rows' own, in their order.

    With other labels, nothing shows that the values are in the order of the rows. A wrong
    length is left for the caller to report.
    """
    if not isinstance(value, pd.Series | pd.DataFrame):
        return
    candidates = [index for index in indexes if len(index) == len(value)]
    if not candidates or any(value.index.equals(index) for index in candidates):
        return
    raise ShrinkwiseError(
        f"{option}= has the rows' labels in another order, or other labels: its index differs from "
        "the data's. Match its rows by label with .reindex(), or by position with .to_numpy()."
    )


class Arguments:
    """Collects the arrays among the arguments, and gives each of their columns a name."""

    def __init__(self, data: Data | None) -> None:
        self.data = cast(Any, data)
        self.arrays: dict[str, np.ndarray] = {}
        self.length: int | None = None
        self.taken: list[Any] = []  # the names of the table's columns, and of those added
        self.together: Sequence[str] = ()
        if is_dask(data):
            self.taken = list(self.data.columns)
        elif data is not None:
            self._table = Table.of(data)  # once, since a stream cannot be read again
            self.length, self.taken = len(self._table), self._table.columns
        self.index = data.index if isinstance(data, pd.DataFrame) else None

    def outcomes(self, option: str, value: ColumnsArgument | None) -> tuple[tuple[str, ...], bool]:
        """The columns of the main argument, and whether it is a single flat one."""
        if value is None:
            raise ShrinkwiseError(f"{option}= is needed: a column name, several, or an array.")
        names, flat = self._names(option, value), isinstance(value, str)
        if names is None:
            array = self.array(option, value)
            if array.ndim not in (1, 2):
                raise ShrinkwiseError(
                    f"{option}= has shape {array.shape}; it needs (units,) or (units, outcomes)."
                )
            flat = array.ndim == 1
            count = 1 if flat else array.shape[1]
            _check_count(count)
            self.length = len(array) if self.length is None else self.length
            labels = getattr(value, "columns", None)
            names = self.add(option, array, count, None if labels is None else map(str, labels))
        _check_count(len(names))
        if len(set(names)) < len(names):
            raise ShrinkwiseError(f"{option}={list(names)} names a column twice.")
        return names, flat

    def columns(self, option: str, value: ColumnsArgument, count: int) -> tuple[Bound, ...]:
        """`count` columns, each by its name or as one number for all rows."""
        names = self._names(option, value)
        if names is not None and len(names) != count:
            raise ShrinkwiseError(
                f"{option}= names {len(names)} column(s), {list(names)}, but {count} are needed."
            )
        if names is not None:
            return names
        array = self.array(option, value)
        if array.ndim == 0 and array.dtype.kind in "fiu":
            return (float(array),) * count
        return self.add(option, array, count)

    def column(self, option: str, value: ColumnArgument) -> Bound:
        """One column, by its name or as one number for all rows."""
        return self.columns(option, value, 1)[0]

    def named(self, option: str, column: Bound) -> str:
        """The name of a column, which is added if it is one number for all rows."""
        if isinstance(column, str):
            return column
        return self.add(option, np.full(self.length or 0, column), 1)[0]

    def ids(self, value: ColumnsArgument | None) -> tuple[str, ...]:
        """The columns that identify a unit."""
        if value is None:
            return ()
        names = names_in(value)
        # A list of texts as long as the data holds the ids themselves, unless it names columns.
        may_be_ids = not isinstance(value, str) and len(names or ()) == self.length
        if names is None or (may_be_ids and not set(names) <= set(self.taken)):
            return self.add("id", self.array("id", value).copy(), 1)
        return self._names("id", value) or ()

    def array(self, option: str, value: object) -> np.ndarray:
        """Values for the rows. With no pandas table, the first pandas argument labels them."""
        if self.index is not None:
            refuse_foreign_index(option, value, self.index)
        elif isinstance(value, pd.Series | pd.DataFrame):
            self.index = value.index
        return as_array(option, value)

    def add(
        self, option: str, array: np.ndarray, count: int, labels: Iterable[str] | None = None
    ) -> tuple[str, ...]:
        """Register the `count` columns of an array, and return their names."""
        if is_dask(self.data):
            raise ShrinkwiseError(f"With a Dask frame, {option}= must name columns.")
        wanted = (self.length,) if count == 1 else (self.length, count)
        if array.shape not in (wanted, (self.length, count)):
            raise ShrinkwiseError(f"{option}= has shape {array.shape}, but {wanted} is needed.")
        numbered = [f"{option}{k + 1}" for k in range(count)] if count > 1 else [option]
        names = tuple(free_name(name, self.taken) for name in labels or numbered)
        self.taken += names
        columns = [array] if array.ndim == 1 else array.T
        self.arrays |= dict(zip(names, columns, strict=True))
        return names

    def gather_units(self, ids: Sequence[str]) -> None:
        """Bring the rows that share these ids into one partition."""
        self.together = ids

    def source(self, ids: tuple[str, ...] = ()) -> Source[Table]:
        """The table that holds every column named so far. Errors name its rows by `ids`."""
        id_ = ids[0] if len(ids) == 1 else None
        if self.data is None:
            return InMemory(Table.of(self.arrays, id_))
        if is_dask(self.data):
            return open_source(self.data, id_, self.together)
        table = self._table
        if isinstance(self.data, Mapping):  # whose arrays the user may yet edit
            table = Table(copied(table.frame))
        return InMemory(table.with_columns(self.arrays).named_by(id_))

    def _names(self, option: str, value: object) -> tuple[str, ...] | None:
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
