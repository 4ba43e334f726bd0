"""Notice that rows which a fit reads again are no longer those that it was fitted to."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.core.threads import in_threads
from shrinkwise.data import frames

_SUM_TOLERANCE = 1e-10  # relative: it allows for floats that were added up in another order


class SharedColumns:
    """Columns too large to copy, which the user may yet edit through an array under the frame."""

    def __init__(self, frame: Any, names: Collection[str] | None = None) -> None:
        self._frame, self._names = frame, list(frame.columns)
        positions = [
            at
            for at in frames.number_columns(frame)
            if names is None or str(self._names[at]) in names
        ]
        self._first = self._checksums(positions)

    def refuse_changes(self, name: Hashable | None = None) -> None:
        """Raise if that column, or by default any, has been edited."""
        positions = [at for at in self._first if name is None or self._names[at] == name]
        now = self._checksums(positions)
        if changed := [repr(self._names[at]) for at in now if now[at] != self._first[at]]:
            raise ShrinkwiseError(
                f"The array under column {listing(changed)} has changed since the fit, and this "
                "result needs its old values. A table this large is not copied: fit again, and "
                "pass a copy if you mean to edit the array."
            )

    def __getstate__(self) -> dict[str, Any]:
        """An unpickled table has memory of its own, and nothing to watch."""
        self.refuse_changes()
        return vars(self) | {"_first": {}}

    def _checksums(self, positions: list[int]) -> dict[int, list[bytes]]:
        frame = self._frame
        if not isinstance(frame, pd.DataFrame):
            sums = in_threads(
                lambda at: _checksums(frames.column_of(frame, self._names[at])), positions
            )
            return dict(zip(positions, sums, strict=True))
        memory = {at: _memory_under(frame.iloc[:, at]) for at in positions}
        distinct = {id(each): each for each in memory.values()}
        by_id = dict(zip(distinct, in_threads(_checksums, list(distinct.values())), strict=True))
        return {at: by_id[id(each)] for at, each in memory.items()}


def _memory_under(column: pd.Series) -> pd.Series | np.ndarray:
    """The column or, if it runs across the rows of a matrix, that matrix, which is read faster."""
    if not isinstance(column.dtype, np.dtype) or column.values.flags.contiguous:
        return column
    base = column.values.base
    is_matrix = isinstance(base, np.ndarray) and base.shape[:-1] == column.shape
    return base if is_matrix else column


class PartitionFingerprint:
    """What a Dask partition held when a fit first read it.

    After a shuffle, Dask gives the same rows in any order, and sums of them with other rounding.
    Such a partition is known by each column's totals.
    """

    def __init__(self, frame: pd.DataFrame, is_shuffled: bool) -> None:
        self._is_shuffled = is_shuffled
        self._columns = {name: self._of(column) for name, column in frame.items()}

    def refuse_changes(self, frame: pd.DataFrame, partition: int | None) -> None:
        """Raise if the partition now holds anything else."""
        now = PartitionFingerprint(frame, self._is_shuffled)._columns
        changed = [
            repr(name)
            for name, first in self._columns.items()
            if name not in now or not _agree(first, now[name])
        ]
        if changed:
            raise ShrinkwiseError(
                f"The data has changed since the fit first read it, in column {listing(changed)} "
                f"of partition {partition}. Fit again. If its files are being rewritten, or it "
                "differs each time that it is computed, persist() the frame or fit to a copy."
            )

    def _of(self, column: pd.Series) -> Any:
        return _totals(column) if self._is_shuffled else _checksums(column)


def _agree(first: Any, now: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(now, np.ndarray):
        return bool(np.allclose(first, now, _SUM_TOLERANCE, atol=0))
    return type(first) is type(now) and first == now


def _totals(column: pd.Series) -> np.ndarray | int:
    if column.dtype.kind == "f":
        values = column.to_numpy(np.float64, na_value=np.nan)
        values = values[np.isfinite(values)]
        return np.array([len(values), values.clip(min=0).sum(), values.clip(max=0).sum()])
    try:
        return int(pd.util.hash_pandas_object(column, index=False).to_numpy().sum())
    except (TypeError, ValueError):  # lists and the like, which no fit uses
        return len(column)


def _checksums(column: pd.Series | np.ndarray) -> list[bytes]:
    from shrinkwise.core.checksum import checksum  # which loads Numba

    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return [checksum(np.asarray(column))]
    try:
        cells = pa.array(column)
    except (pa.ArrowException, OverflowError):  # objects of mixed types
        return [str(_totals(column)).encode()]
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    is_null = cells.is_null().to_numpy(zero_copy_only=False)
    return list(map(checksum, [is_null, *_values(cells.drop_null())]))


def _values(cells: pa.Array) -> list[np.ndarray]:
    """Arrays that depend on the values alone, and not on how they were sliced or sent."""
    kind, start, stop = cells.type, cells.offset, cells.offset + len(cells)
    if not len(cells):
        return []
    if pa.types.is_boolean(kind):
        return [cells.to_numpy(zero_copy_only=False)]
    if kind in (pa.string(), pa.binary()):
        return _values(cells.cast(pa.large_binary()))
    if kind in (pa.large_string(), pa.large_binary()):
        _, offsets, content = cells.buffers()
        ends = np.frombuffer(offsets, np.int64, stop + 1)[start:]
        return [np.diff(ends), np.frombuffer(content or b"", np.uint8)[ends[0] : ends[-1]]]
    if pa.types.is_primitive(kind) or isinstance(kind, pa.FixedSizeBinaryType):  # or a decimal
        content = np.frombuffer(cells.buffers()[1], np.uint8)
        return [content[start * kind.byte_width : stop * kind.byte_width]]
    return []  # lists and the like, which no fit uses
