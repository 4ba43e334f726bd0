"""What differs among pandas, polars and Arrow: their types, and whose memory they hold."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwise.core.arrays import LARGEST_EXACT_WHOLE
from shrinkwise.core.errors import ShrinkwiseError, listing


def open_frame(data: object) -> Any:
    """A pandas or narwhals frame over the same memory, which edits through `data` do not reach."""
    if isinstance(data, pa.RecordBatch | pa.RecordBatchReader):
        data = pa.table(data)
    elif is_list_of_batches(data):
        data = pa.Table.from_batches(data)
    if isinstance(data, pa.Table):
        if len(set(data.column_names)) < data.num_columns:
            data = arrow_to_pandas(data)  # narwhals refuses repeated names, even unused ones
        else:
            data = _with_plain_layouts(data)
    if isinstance(data, pd.DataFrame):
        frame = data.copy(deep=False)
        for at, dtype in enumerate(frame.dtypes.tolist()):
            if isinstance(dtype, pd.ArrowDtype):
                cells = _plain(_arrow_of(frame.iloc[:, at]))
                frame.isetitem(at, pd.arrays.ArrowExtensionArray(cells))
        return frame
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise ShrinkwiseError(
            f"The data is a {type(data).__name__}, not a table. Pass a pandas, polars, "
            "Arrow or Dask frame, or a dict of columns."
        )
    # Arrow, and so pandas, has no type for polars' widest integers, which serve as ids.
    widest = [name for name, dtype in frame.schema.items() if dtype in (nw.Int128, nw.UInt128)]
    return frame.with_columns(nw.col(widest).cast(nw.String)) if widest else frame.clone()


def is_list_of_batches(data: object) -> bool:
    """Whether it is what Arrow's `to_batches` returns."""
    return isinstance(data, list) and bool(data) and isinstance(data[0], pa.RecordBatch)


def from_mapping(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """A frame over the same arrays, or of one row if the values are single ones."""
    if columns and all(map(pd.api.types.is_scalar, columns.values())):
        return pd.DataFrame([dict(columns)])
    exact = {name: with_exact_integers(values) for name, values in columns.items()}
    try:
        return pd.DataFrame(exact, copy=False)
    except ValueError as error:
        shapes = [f"{name!r} {np.shape(values)}" for name, values in columns.items()]
        raise ShrinkwiseError(
            f"Columns must be flat and of one length, but their shapes are {listing(shapes)}."
        ) from error


def with_exact_integers(values: Any) -> Any:
    """The same values. Long integers beside a null become objects, which NumPy does not round."""
    cells = _integers_in(values)
    if cells is None or not (cells.hasnans and (cells.dropna().abs() > LARGEST_EXACT_WHOLE).any()):
        return values
    if isinstance(values, pd.Series):  # whose index is yet to be matched
        return values.astype(object)
    return cells.to_numpy(object, na_value=None)


def _integers_in(values: Any) -> pd.Series | None:
    """The values, exactly, if they are integers in a container that can also hold a null."""
    if isinstance(values, list | tuple):
        is_whole = pd.api.types.infer_dtype(values) in ("integer", "integer-na")
        return pd.Series(values, dtype=object) if is_whole else None
    if np.ma.isMaskedArray(values) and values.ndim == 1 and values.dtype.kind in "iu":
        return pd.Series(pd.arrays.IntegerArray(values.data, np.ma.getmaskarray(values)))
    if isinstance(values, np.ndarray):
        return None
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values, copy=False) if values.dtype.kind in "iu" else None
    native = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    column = nw.from_native(native, series_only=True, pass_through=True)
    is_whole = isinstance(column, nw.Series) and column.dtype.is_integer()
    return _from_arrow(_arrow_of(column)) if is_whole else None


def column_of(frame: Any, name: Hashable) -> pd.Series:
    """One column, with a type of pandas' own that means the same whichever rows it has."""
    column = frame[name]
    if isinstance(column, pd.Series):
        kind = column.dtype.pyarrow_dtype if isinstance(column.dtype, pd.ArrowDtype) else None
        if kind is None or pa.types.is_date(kind):  # pandas has only objects for dates
            return column
        return _from_arrow(_arrow_of(column)).set_axis(column.index).rename(name)
    if frame.implementation.is_pyarrow() or _pandas_would_alter(column):
        return _from_arrow(_arrow_of(column)).rename(name)
    return column.to_pandas()


def to_pandas(frame: Any) -> pd.DataFrame:
    """Every column, perhaps over the same memory."""
    if isinstance(frame, pd.DataFrame):
        return frame.copy(deep=False)
    if frame.implementation.is_pyarrow():
        return arrow_to_pandas(frame.to_native())
    converted = frame.to_pandas()
    for name, dtype in frame.schema.items():
        if dtype.is_integer() and frame[name].null_count():
            converted[name] = column_of(frame, name).array
    return converted


def arrow_to_pandas(table: pa.Table) -> pd.DataFrame:
    """As Arrow's own conversion, which makes floats of integers beside a null and so rounds ids."""
    frame = _with_plain_layouts(table).to_pandas()
    columns = list(zip(table.column_names, table.columns, strict=True))
    if len(columns) > frame.shape[1]:  # the others have become the index
        columns = [(name, cells) for name, cells in columns if name in frame.columns.map(str)]
    for at, (_, cells) in enumerate(columns):
        if pa.types.is_integer(cells.type) and cells.null_count:
            frame.isetitem(at, _from_arrow(cells).array)
    return frame


def number_columns(frame: Any) -> list[int]:
    """The positions of the columns of numbers and times, which may lie in a NumPy array."""
    if isinstance(frame, pd.DataFrame):
        return [at for at, dtype in enumerate(frame.dtypes.tolist()) if dtype.kind in "fiubmMc"]
    dtypes = frame.schema.dtypes()
    return [at for at, dtype in enumerate(dtypes) if dtype.is_numeric() or dtype.is_temporal()]


def copied(frame: Any) -> Any:
    """A frame that no edit of the user's arrays can reach. Text in Arrow's memory needs no copy."""
    if not isinstance(frame, pd.DataFrame):
        if frame.implementation.is_polars():  # whose own copies all share memory
            return frame[np.arange(len(frame))]
        numbers = frame[:, number_columns(frame)]
        return frame.with_columns(*numbers[np.arange(len(numbers))].iter_columns())
    copy = frame.copy()
    if not isinstance(frame.index, pd.RangeIndex):
        copy.index = frame.index.copy(deep=True)
    for at, dtype in enumerate(frame.dtypes.tolist()):
        if isinstance(dtype, pd.ArrowDtype):  # pandas takes these for immutable, and shares them
            copy.isetitem(at, frame.iloc[:, at].array.take(np.arange(len(frame))))
    return copy


def with_labels_copied(frame: Any) -> Any:
    """The same, but the `number_columns` stay where they are."""
    if not isinstance(frame, pd.DataFrame):
        return frame
    copy, numbers = frame.set_axis(frame.index.copy(deep=True)), set(number_columns(frame))
    for at in range(frame.shape[1]):
        if at not in numbers:
            copy.isetitem(at, frame.iloc[:, at].copy())
    return copy


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type with the same values in a layout that all of Arrow's functions and pandas take."""
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_float16(kind):
        return pa.float32()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), plain_type(kind.value_type), kind.ordered)
    return kind


def nullable_dtype(kind: pa.DataType) -> Any:
    """The pandas type that holds integers or Booleans beside a null. None for other types."""
    if pa.types.is_integer(kind):
        sign = "U" if pa.types.is_unsigned_integer(kind) else ""
        return pd.api.types.pandas_dtype(f"{sign}Int{kind.bit_width}")
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_run_end_encoded(cells.type):
        cells = pc.run_end_decode(cells)
    return cells.cast(plain_type(cells.type))


def _with_plain_layouts(table: pa.Table) -> pa.Table:
    columns = list(map(_plain, table.columns))
    return pa.table(columns, table.column_names, metadata=table.schema.metadata)


def _arrow_of(column: Any) -> pa.ChunkedArray:
    """Of a pandas or narwhals Series."""
    native = column if isinstance(column, pd.Series) else column.to_native()
    if isinstance(native, pd.Series):
        native = pa.array(native)
    elif not isinstance(native, pa.ChunkedArray):
        native = column.to_arrow()
    return pa.chunked_array([native]) if isinstance(native, pa.Array) else native


def _pandas_would_alter(column: Any) -> bool:
    is_exact = column.dtype.is_integer() or column.dtype == nw.Boolean
    return column.dtype == nw.Decimal or (is_exact and column.null_count() > 0)


def _from_arrow(cells: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_decimal(cells.type):
        cells = _decimals_as_numbers(cells)
    return cells.to_pandas(types_mapper=nullable_dtype if cells.null_count else None)


def _decimals_as_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Databases export ids as decimals with no fraction, so those stay exact."""
    if cells.type.scale > 0:
        return cells.cast(pa.string()).cast(pa.float64())  # a direct cast misses the nearest float
    try:
        return cells.cast(pa.int64())
    except pa.ArrowInvalid:  # too long for any type but Python's own
        return cells
