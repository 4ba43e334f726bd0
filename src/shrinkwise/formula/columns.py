"""A run of a table's rows, cut and read without going through the table's library each time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import InMemory, Source, spans
from shrinkwise.data.dates import has_date_type
from shrinkwise.data.source import is_dask, open_source
from shrinkwise.data.table import FIX_CELLS, Table

_NUMBER_OBJECTS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean"}
_ROWS_FOR_TYPE = 1_000  # converting these few shows a column's type


@dataclass(frozen=True)
class Columns:
    """Rows `start` to `stop` of a table, with views of the columns that NumPy can see in place."""

    whole: Table
    start: int
    stop: int
    views: dict[str, np.ndarray]  # each begins at the row `views_start`
    views_start: int = 0

    @classmethod
    def of(cls, table: Table, names: Iterable[str]) -> Columns:
        """All rows of the named columns, which must exist."""
        labels = table.columns
        if not all(isinstance(label, str) for label in labels):
            labels = [str(label) for label in labels]
            table = replace(table, frame=table.frame.set_axis(labels, axis=1))
        counts = Counter(labels)
        views, floats = {}, table.float_columns
        for name in names:
            if counts[name] != 1:
                table.require(name)
            view = floats[name] if name in floats else _view(table.frame[name])
            if view is not None:
                views[name] = view
        return cls(table, 0, len(table), views)

    def __len__(self) -> int:
        return self.stop - self.start

    def rows(self, start: int, stop: int) -> Columns:
        """A run of these rows."""
        stop = min(self.start + stop, self.stop)
        return Columns(self.whole, self.start + start, stop, self.views, self.views_start)

    def chunks(self, size: int, numbers: Iterable[str]) -> Iterator[Columns]:
        """Runs of `size` rows. The columns `numbers` are converted once for all of them."""
        block = self
        absent = [name for name in numbers if name not in self.views]
        if absent and len(self) > size:
            table = self.table
            views = {name: self._cut(view) for name, view in self.views.items()}
            views |= {name: table.numbers(name) for name in absent}
            block = replace(self, views=views, views_start=self.start)
        return (block.rows(*span) for span in spans(len(self), size))

    @property
    def table(self) -> Table:
        """These rows as a table, for conversions and messages."""
        if len(self) == len(self.whole):
            return self.whole
        return self.whole.rows(self.start, self.stop)

    def numbers(self, name: str) -> Floats:
        """One column as floats, NaN where missing. Often a view: do not write to it."""
        view = self.views.get(name)
        if view is None:
            return self.table.numbers(name)
        return np.asarray(self._cut(view), dtype=np.float64)

    def view(self, name: str) -> np.ndarray:
        """These rows of one of `views`, with its own type."""
        return self._cut(self.views[name])

    def series(self, name: str) -> pd.Series:
        """One column with its own type."""
        return self.table.series(name)

    def is_text(self, name: str) -> bool:
        """Whether the column holds labels rather than numbers."""
        if name in self.views:
            return False
        series = self.rows(0, _ROWS_FOR_TYPE).series(name)
        if series.dtype == object:
            return pd.api.types.infer_dtype(self.series(name)) not in _NUMBER_OBJECTS
        return series.dtype.kind not in "fiubmMc"

    def is_date(self, name: str) -> bool:
        """Whether the column's own type is a date."""
        return name not in self.views and has_date_type(self.rows(0, 1).series(name))

    def missing(self, names: Iterable[str]) -> Bools:
        """The rows in which any of the columns has no value."""
        mask = np.zeros(len(self), dtype=bool)
        own = slice(self.start - self.views_start, self.stop - self.views_start)
        floats = []
        for name in names:
            view = self.views.get(name)
            if view is None:
                mask |= self.series(name).isna().to_numpy()
            elif view.dtype.kind == "f":
                floats.append(view[own])
        if len(floats) > len(self):  # many short columns cost less to copy than to visit
            return mask | np.isnan(floats).any(axis=0)
        for values in floats:
            mask |= np.isnan(values)
        return mask

    def refuse_infinite(self, names: Iterable[str]) -> None:
        """Raise if one of these number columns holds an infinity."""
        for name in names:
            infinite = np.isinf(self.numbers(name))
            if infinite.any():
                self.table.refuse(infinite, name, "an infinite value", FIX_CELLS)

    def _cut(self, view: np.ndarray) -> np.ndarray:
        return view[self.start - self.views_start : self.stop - self.views_start]


# Marks the rows that a fit does not use. None says that it uses them all.
RowsLeftOut = Callable[[Columns], Bools] | None


def open_columns(data: Any, names: Sequence[str], keep_others: bool = False) -> Source[Columns]:
    """The named columns of the user's data. Dask is spared reading the others."""
    if is_dask(data) and names and not keep_others and set(names) <= set(data.columns):
        data = data[list(names)]
    return open_source(data).map(lambda table: Columns.of(table, names))


@contextmanager
def watched_afterwards(source: Source[Columns], names: Sequence[str]) -> Iterator[Source[Columns]]:
    """The same rows. Once the block ends, a pass over them is refused if `names` have changed."""
    if not isinstance(source, InMemory):  # Dask's partitions are watched from the first pass on
        yield source
        return
    watched: list[Table] = []
    yield replace(source, refuse_changes=partial(_refuse_changes, watched))
    watched.append(source.whole.whole.watched(names))


def _refuse_changes(tables: Sequence[Table]) -> None:
    for table in tables:
        table.refuse_changes()


def _view(column: Any) -> np.ndarray | None:
    """The column's own memory, if it is one plain array of numbers."""
    if isinstance(column, pd.Series):
        plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub"
        return np.asarray(column.values) if plain else None
    if not (column.dtype.is_integer() or column.dtype in (nw.Float64, nw.Float32)):
        return None
    native = column.to_native()
    pieces = native.n_chunks() if hasattr(native, "n_chunks") else getattr(native, "num_chunks", 1)
    return column.to_numpy() if pieces == 1 and column.null_count() == 0 else None
