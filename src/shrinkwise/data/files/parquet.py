"""Read a Parquet file into memory, or open a folder of them for streaming."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.data.files.header import locate
from shrinkwise.data.files.request import ColumnKind, FileCells, InputTable, ReadRequest

# Of uncompressed data. A thread holds one partition at a time, so this bounds the memory used.
_PARTITION_SIZE = "32MiB"
_EXTENSIONS = (".parquet", ".parq", ".pq")


def read_parquet(content: bytes) -> FileCells:
    """The file's columns with their own types. Rows are numbered from 1."""
    try:
        table = pq.ParquetFile(pa.BufferReader(content)).read()
    except (pa.ArrowException, OSError) as error:
        raise ShrinkwiseError(f"The file cannot be read as Parquet: {error}") from error
    table = table.select([at for at, name in enumerate(table.column_names) if _is_data(name)])
    frame = table.to_pandas(ignore_metadata=True)
    for at, column in enumerate(table.columns):
        if pa.types.is_integer(column.type) and column.null_count:  # floats would round long ids
            frame.isetitem(at, pd.arrays.ArrowExtensionArray(column))
    return FileCells(frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row")))


def require_dask() -> ModuleType:
    """The module `dask`, or a message that says how to get it."""
    try:
        import dask.dataframe
    except ImportError as error:
        raise ShrinkwiseError(
            "Parquet folders and --scheduler need Dask. Install shrinkwise with its dask extra: "
            "pip install 'shrinkwise[dask]'."
        ) from error
    return dask


def open_folder(path: Path, request: ReadRequest, keeps_others: bool) -> InputTable:
    """A lazy Dask DataFrame over the Parquet files of a folder, hive-style subfolders included.

    Columns that were not requested are read only if `keeps_others`.
    """
    dask = require_dask()
    partly_floats = _check_schemas(path)
    with reading_errors(path):
        frame = dask.dataframe.read_parquet(
            # Absolute, because workers have working directories of their own.
            str(path.resolve()),
            index=False,
            blocksize=_PARTITION_SIZE,
            split_row_groups="adaptive",
            parquet_file_extension=_EXTENSIONS,
        )
    header = [name for name in frame.columns if _is_data(name)]
    kinds = request.kinds(header)
    names = {header[at]: name for name, at in locate(kinds, header).items()}
    reads_all = keeps_others or request.all_columns
    frame = frame[[name for name in header if reads_all or name in names]]
    frame = frame.astype({name: float for name in frame.columns if name in partly_floats})
    data = frame.rename(columns=names)
    text = [name for name, kind in kinds.items() if kind is ColumnKind.TEXT]
    return InputTable(data.astype(dict.fromkeys(text, "str")), frame)


@contextmanager
def reading_errors(path: Path) -> Iterator[None]:
    """Turn Arrow's complaints, which may come at any pass over a folder, into a plain message."""
    try:
        yield
    except pa.ArrowException as error:
        reason = str(error).strip().splitlines()[-1]
        raise ShrinkwiseError(f"{str(path)!r} cannot be read as Parquet: {reason}") from error


def _check_schemas(path: Path) -> set[str]:
    """Check that all files have the same columns; return those that mix integers with floats.

    Dask takes the first file's columns and types for those of all, and fails much later if not.
    """
    files = [path] if path.is_file() else sorted(path.rglob("*"))
    files = [file for file in files if file.suffix in _EXTENSIONS and _is_visible(file, path)]
    if not files:
        raise ShrinkwiseError(f"There are no Parquet files to stream in {str(path)!r}.")
    expected: set[str] = set()
    integers, floats = set(), set()
    for file in files:
        with reading_errors(file):
            types = {each.name: each.type for each in pq.read_schema(file) if _is_data(each.name)}
        expected = expected or set(types)
        if different := sorted(expected ^ types.keys()):
            raise ShrinkwiseError(
                f"{str(file)!r} differs from the files before it in the columns "
                f"{listing([repr(name) for name in different])}. Give all files the same columns."
            )
        integers |= {name for name in types if pa.types.is_integer(types[name])}
        floats |= {name for name in types if pa.types.is_floating(types[name])}
    return integers & floats


def _is_visible(file: Path, folder: Path) -> bool:
    """Arrow passes over names that start with a dot or an underscore."""
    parts = file.relative_to(folder).parts
    return file.is_file() and not any(part.startswith((".", "_")) for part in parts)


def _is_data(name: str) -> bool:
    """False for the names under which pandas and Dask store an index that has none."""
    return not name.startswith(("__index_level_", "__null_dask_index__"))
