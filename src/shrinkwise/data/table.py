"""The user's table, whichever library made it, as checked NumPy columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.errors import ShrinkwiseError, listing, suggest
from shrinkwise.data import frames
from shrinkwise.data.fingerprints import SharedColumns
from shrinkwise.data.totals.search import KEEP_TOTALS, find_totals

FIX_CELLS = "Correct those cells, or empty them if the value is missing."

_SHOWN_ROWS = 5
_COPIED_CELLS = 500_000  # a fit copies a table up to this size, and watches a larger one
_MANY_COLUMNS = 10  # from which on pandas gives them sooner together than one by one


@dataclass(frozen=True)
class Table:
    """A view of some rows of a table. Only the columns asked for are converted.

    Edits made through a frame do not reach this view. Edits to a NumPy array do, and pandas,
    polars and Arrow can all wrap one without a copy. So a fit keeps its table `detached` and
    `watched`.
    """

    frame: Any  # a pandas or narwhals DataFrame
    id: Hashable | None = None  # the column that names rows in messages
    partition: int | None = None  # of a Dask DataFrame
    start: int = 0  # the position of the first row in the whole table, or in its partition
    shares_memory: bool = False  # whether it was made of the user's bare arrays
    shared: SharedColumns | None = None  # checked whenever they are read

    @classmethod
    def of(cls, data: object, id: Hashable | None = None, partition: int | None = None) -> Table:
        """Wrap a pandas, polars or Arrow frame, or a mapping of names to arrays or to one row."""
        if isinstance(data, Table):
            return data
        if isinstance(data, Mapping):
            return cls(frames.from_mapping(data), shares_memory=True).named_by(id)
        return cls(frames.open_frame(data), partition=partition).named_by(id)

    @property
    def _is_small(self) -> bool:
        """Or so short and wide that a copy costs less than watching each column."""
        rows, columns = self.frame.shape
        return rows * columns <= _COPIED_CELLS or rows < columns

    def detached(self) -> Table:
        """A copy of a small table. Of a large one, the columns of numbers are left uncopied."""
        if self._is_small:
            return replace(self, frame=frames.copied(self.frame), shares_memory=False)
        return replace(self, frame=frames.with_labels_copied(self.frame))

    def watched(self, names: Collection[str] | None = None) -> Table:
        """A detached table that refuses to give the columns `names`, or any, once they change."""
        return self if self._is_small else replace(self, shared=SharedColumns(self.frame, names))

    def refuse_changes(self, name: Hashable | None = None) -> None:
        """Raise if that watched column, or by default any, has been edited."""
        if self.shared:
            self.shared.refuse_changes(name)

    def named_by(self, id: Hashable | None) -> Table:
        """The same rows, named in messages by the column `id`, if there is one."""
        if id is None:
            return self
        self.require(id)
        return replace(self, id=id)

    def with_columns(self, arrays: Mapping[str, np.ndarray]) -> Table:
        """The same rows, with a copy of each array as a further column."""
        if not arrays:
            return self
        frame = self.frame
        if not isinstance(frame, pd.DataFrame) and all(map(_is_of_one_type, arrays.values())):
            columns = [
                nw.new_series(name, _as_column(array), backend=frame.implementation)
                for name, array in arrays.items()
            ]
            return replace(self, frame=frame.with_columns(columns))
        # Only pandas holds a column of mixed objects, whose stray text is reported with its rows.
        return replace(self, frame=frames.to_pandas(frame).assign(**arrays))

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def columns(self) -> list[Any]:
        """The column names, in order."""
        return list(self._names)

    @cached_property
    def _names(self) -> list[Any]:
        names = self.frame.columns
        return names.tolist() if isinstance(names, pd.Index) else names

    @cached_property
    def _name_counts(self) -> Counter[Any]:
        return Counter(self._names)

    def rows(self, start: int, stop: int) -> Table:
        """A view of a run of rows."""
        frame = self.frame.iloc if isinstance(self.frame, pd.DataFrame) else self.frame
        return replace(self, frame=frame[start:stop], start=self.start + start)

    def require(self, name: Hashable) -> None:
        """Refuse a name that does not pick exactly one column."""
        count = self._name_counts[name] if isinstance(name, Hashable) else 0
        if count == 0:
            raise ShrinkwiseError(f"There is no column {name!r}. {suggest(name, self.columns)}")
        if count > 1:
            raise ShrinkwiseError(f"{count} columns are named {name!r}. Rename all but one.")

    def series(self, name: Hashable) -> pd.Series:
        """One column as pandas, with its own type."""
        self.require(name)
        self.refuse_changes(name)
        return frames.column_of(self.frame, name)

    def numbers(self, name: Hashable) -> Floats:
        """One column as floats, NaN where missing. May be a read-only view. Text is an error."""
        self.require(name)
        self.refuse_changes(name)
        column = self.frame[name]
        if not isinstance(column, pd.Series) and column.dtype.is_float():
            return column.cast(nw.Float64).to_numpy()
        if not isinstance(column.dtype, np.dtype):
            column = frames.column_of(self.frame, name)
        if column.dtype.kind in "mMc":
            raise ShrinkwiseError(
                f"Column {name!r} holds {column.dtype} values. Convert it to plain numbers."
            )
        if column.dtype.kind not in "fiub":
            text = column.astype(object)
            column = pd.to_numeric(text, errors="coerce")
            is_text = (column.isna() & text.notna()).to_numpy()
            self.refuse(is_text, name, *stray_text(is_text.sum(), column.count()))
        return column.to_numpy(dtype=np.float64, na_value=np.nan)

    @cached_property
    def float_columns(self) -> dict[Hashable, Floats]:
        """Those of a small pandas frame that has many columns, read at once. Otherwise none."""
        frame = self.frame
        is_worthwhile = self._is_small and frame.shape[1] >= _MANY_COLUMNS and not self.shared
        if not (is_worthwhile and isinstance(frame, pd.DataFrame) and frame.columns.is_unique):
            return {}
        is_float = [dtype == np.float64 for dtype in frame.dtypes.tolist()]
        floats = frame if all(is_float) else frame.loc[:, is_float]
        return dict(zip(floats.columns.tolist(), floats.to_numpy().T, strict=True))

    def to_pandas(self) -> pd.DataFrame:
        """A copy of every column, for output that repeats the input."""
        self.refuse_changes()
        return frames.copied(frames.to_pandas(self.frame))

    def name_rows(self, where: Bools, values: pd.Series | np.ndarray | None = None) -> str:
        """Name the first few rows of a mask: "school 'A' (0.0), 'F' (0.0)" or "rows 3, 8"."""
        positions = np.flatnonzero(where)
        first = positions[:_SHOWN_ROWS]
        noun = "row" if len(positions) == 1 else "rows"
        if self.id is not None and (ids := self.series(self.id).iloc[first]).notna().all():
            noun, labels = str(self.id), ids.tolist()
        elif isinstance(self.frame, pd.DataFrame):
            noun, labels = str(self.frame.index.name or noun), self.frame.index[first].tolist()
        else:
            labels = (first + self.start).tolist()
        names = [repr(label) for label in labels]
        if values is not None:
            cells = pd.Series(values).iloc[first]
            names = [
                name if is_missing else f"{name} ({value!r})"
                for name, value, is_missing in zip(names, cells.tolist(), cells.isna(), strict=True)
            ]
        place = "" if self.partition is None else f" of partition {self.partition}"
        return f"{noun} {listing(names, len(positions))}{place}"

    def refuse(self, where: Bools, column: Hashable, problem: str, fix: str) -> None:
        """Raise if the mask holds anywhere, naming the column, the rows, the values and the fix."""
        if where.any():
            rows = self.name_rows(where, self.series(column))
            raise ShrinkwiseError(f"Column {column!r} has {problem} at {rows}. {fix}")

    def refuse_totals_row(self, used: Sequence[Hashable], outcome: Hashable = None) -> None:
        """Raise if some rows total others. The arguments are those of `find_totals`."""
        is_settled = isinstance(self.frame, pd.DataFrame) and self.frame.attrs.get(KEEP_TOTALS)
        if is_settled or self.partition is not None:
            return
        totals = find_totals(self, used, outcome)
        if totals is not None and totals.is_certain:
            raise ShrinkwiseError(
                f"{totals.describe(self)} Remove such rows or, if they are real data, pass a "
                f"pandas frame with attrs[{KEEP_TOTALS!r}] = True."
            )


def stray_text(words: int, numbers: int) -> tuple[str, str]:
    """The problem and the fix for text where numbers belong, given how many cells hold each."""
    if words > 1 and not numbers:
        return "text instead of numbers", "Choose another column, or recode this one as numbers."
    return "text among its numbers", FIX_CELLS


def free_name(name: str, taken: Collection[Hashable]) -> str:
    """A name for an output column that leaves the user's own columns theirs."""
    while name in taken:
        name += "_"
    return name


def _is_of_one_type(array: np.ndarray) -> bool:
    return array.dtype.kind in "fiub" or pd.api.types.infer_dtype(array, skipna=False) == "string"


def _as_column(array: np.ndarray) -> Any:
    """A copy that polars and Arrow both take."""
    return array.copy() if array.dtype.kind in "fiub" else array.tolist()
