"""Read a Parquet file into memory, or open a folder of them for streaming."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from shrinkwise.errors import ShrinkwiseError
from shrinkwise.io.header import locate
from shrinkwise.io.request import Cells, Input, Kind, Request

# Of uncompressed data. A thread holds one partition at a time, so this bounds the memory used.
_PARTITION_SIZE = "32MiB"


def read_parquet(content: bytes) -> Cells:
    """The file's columns with their own types. Rows are numbered from 1."""
    try:
        table = pq.ParquetFile(pa.BufferReader(content)).read()
    except (pa.ArrowException, OSError) as error:
        raise ShrinkwiseError(f"The file cannot be read as Parquet: {error}") from error
    # pandas stores an unnamed index under such a name; a named one is data like any other.
    table = table.select(
        [at for at, name in enumerate(table.column_names) if not name.startswith("__index_level_")]
    )
    frame = table.to_pandas(ignore_metadata=True)
    for at, column in enumerate(table.columns):
        if pa.types.is_integer(column.type) and column.null_count:  # floats would round long ids
            frame.isetitem(at, pd.arrays.ArrowExtensionArray(column))
    return Cells(frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row")))


def require_dask() -> Any:
    """The module `dask`, or a message that says how to get it."""
    try:
        import dask.dataframe
    except ImportError as error:
        raise ShrinkwiseError(
            "Parquet folders and --scheduler need Dask. Install shrinkwise with its dask extra: "
            "pip install 'shrinkwise[dask]'."
        ) from error
    return dask


def open_folder(path: Path, request: Request, keeps_others: bool) -> Input:
    """A lazy Dask DataFrame over the Parquet files of a folder, hive-style subfolders included.

    Columns that were not requested are read only if `keeps_others`.
    """
    dask = require_dask()
    try:
        frame = dask.dataframe.read_parquet(
            # Absolute, because workers have working directories of their own.
            str(path.resolve()),
            index=False,
            blocksize=_PARTITION_SIZE,
            split_row_groups="adaptive",
        )
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ShrinkwiseError(f"{str(path)!r} cannot be read as Parquet: {error}") from error
    header = [name for name in frame.columns if name not in ("__null_dask_index__", None)]
    header = [name for name in header if not name.startswith("__index_level_")]
    if not header:
        raise ShrinkwiseError(f"The folder {str(path)!r} holds no Parquet files.")
    kinds = request.kinds(header)
    names = {header[at]: name for name, at in locate(kinds, header).items()}
    frame = frame[[name for name in header if keeps_others or request.all_columns or name in names]]
    data = frame.rename(columns=names)
    text = [name for name, kind in kinds.items() if kind is Kind.TEXT]
    return Input(data.astype(dict.fromkeys(text, "str")), frame)
