"""Read a Parquet file into memory, or open a folder of them for streaming."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.data.files.folder import find_parts, key_columns
from shrinkwise.data.files.header import locate
from shrinkwise.data.files.request import ColumnKind, FileCells, InputTable, ReadRequest
from shrinkwise.data.frames import arrow_to_pandas, nullable_dtype, plain_type

# Of uncompressed data. A thread holds one partition at a time, so this bounds the memory used.
_PARTITION_BYTES = 32 * 2**20


def read_parquet(content: bytes) -> FileCells:
    """The file's columns with their own types. Rows are numbered from 1."""
    try:
        table = pq.ParquetFile(pa.BufferReader(content)).read()
    except (pa.ArrowException, OSError) as error:
        raise ShrinkwiseError(f"The file cannot be read as Parquet: {error}") from error
    table = table.select([at for at, name in enumerate(table.column_names) if _is_data(name)])
    frame = arrow_to_pandas(table.replace_schema_metadata())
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
    files, others = find_parts(path)
    layout, partitions = _survey(path, files)
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dask.dataframe.from_map(
            layout.read, partitions, meta=layout.empty(), enforce_metadata=False
        )
    header = list(frame.columns)
    kinds = request.kinds(header)
    names = {header[at]: name for name, at in locate(kinds, header).items()}
    reads_all = keeps_others or request.all_columns
    frame = frame[[name for name in header if reads_all or name in names]]
    data = frame.rename(columns=names)
    text = [name for name, kind in kinds.items() if kind is ColumnKind.TEXT]
    passed_over = [repr(str(file.relative_to(path))) for file in others]
    notes = (f"not Parquet, and so not read: {listing(passed_over)}",) if others else ()
    return InputTable(data.astype(dict.fromkeys(text, "str")), frame, notes)


@contextmanager
def reading_errors(path: Path, *others: type[Exception]) -> Iterator[None]:
    """Turn Arrow's complaints, which may come at any pass over a folder, into a plain message."""
    try:
        yield
    except (pa.ArrowException, *others) as error:
        reason = str(error).strip().splitlines()[-1]
        raise ShrinkwiseError(f"{str(path)!r} cannot be read as Parquet: {reason}") from error


@dataclass(frozen=True)
class _Partition:
    """Some row groups of one file."""

    file: Path  # absolute, because workers have working directories of their own
    row_groups: list[int]
    file_shape: tuple[int, int]  # its rows and row groups when the folder was opened
    keys: Mapping[str, pa.Scalar]


@dataclass(frozen=True)
class _Layout:
    """The types that hold the values of every file, and that every partition is given.

    Dask's own reader takes the first file's types for those of all, and trusts a list of the
    files in `_metadata` though it be out of date.
    """

    schema: pa.Schema  # a field is nullable if some file has a null in it

    def read(self, partition: _Partition, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Dask passes the `columns` that it needs."""
        names = self.schema.names if columns is None else columns
        # Arrow reports a damaged page as an OSError.
        with reading_errors(partition.file, OSError), pq.ParquetFile(partition.file) as file:
            if (file.metadata.num_rows, file.num_row_groups) != partition.file_shape:
                raise ShrinkwiseError(f"{str(partition.file)!r} was rewritten while being read.")
            stored = [name for name in names if name not in partition.keys]
            table = file.read_row_groups(partition.row_groups, stored, use_threads=False)
            cells = {name: pa.repeat(key, len(table)) for name, key in partition.keys.items()}
            return self._frame(cells | {name: table[name] for name in stored}, names)

    def empty(self) -> pd.DataFrame:
        """No rows, but every column."""
        cells = {field.name: pa.nulls(0, field.type) for field in self.schema}
        return self._frame(cells, self.schema.names)

    def _frame(self, cells: Mapping[str, Any], names: Sequence[str]) -> pd.DataFrame:
        columns = {name: _column(cells[name], self.schema.field(name)) for name in names}
        return pd.DataFrame(columns, copy=False)


def _column(cells: pa.Array | pa.ChunkedArray, field: pa.Field) -> pd.Series:
    """What pandas would hold as objects stays in Arrow, so that no type depends on the rows."""
    kind = field.type
    if nullable_dtype(kind) is not None:
        return cells.cast(kind).to_pandas(types_mapper=nullable_dtype if field.nullable else None)
    if kind in (pa.string(), pa.large_string()):  # an older Arrow would make objects of these
        return pd.Series(cells.cast(kind), dtype="str")
    pandas_has_type = pa.types.is_floating(kind) or pa.types.is_timestamp(kind)
    return cells.cast(kind).to_pandas(types_mapper=None if pandas_has_type else pd.ArrowDtype)


def _survey(folder: Path, files: Sequence[Path]) -> tuple[_Layout, list[_Partition]]:
    """Read each file's footer, and check that all have the same columns."""
    fields: dict[str, pa.Field] = {}
    partitions = []
    for file, keys in zip(files, key_columns(folder, files), strict=True):
        with reading_errors(file, OSError):
            footer = pq.read_metadata(file)
            own = _fields(file, footer)
        keys = {name: key for name, key in keys.items() if name not in own}  # polars writes both
        own |= {name: pa.field(name, key.type, not key.is_valid) for name, key in keys.items()}
        if fields and (different := sorted(fields.keys() ^ own.keys())):
            raise ShrinkwiseError(
                f"{str(file)!r} differs from the files before it in the columns "
                f"{listing([repr(name) for name in different])}. Give all files the same columns."
            )
        fields = {name: _unified(file, each, own[name]) for name, each in fields.items()} or own
        shape = (footer.num_rows, footer.num_row_groups)
        partitions += [_Partition(file.resolve(), run, shape, keys) for run in _runs(footer)]
    return _Layout(pa.schema(fields.values())), partitions


def _fields(file: Path, footer: pq.FileMetaData) -> dict[str, pa.Field]:
    """Categories become their values, since each file has categories of its own."""
    may_have_nulls = set()
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.statistics is None or chunk.statistics.null_count != 0:
                may_have_nulls.add(chunk.path_in_schema)
    fields = {}
    for field in footer.schema.to_arrow_schema():
        if field.name in fields:
            raise ShrinkwiseError(f"{str(file)!r} has two columns {field.name!r}. Rename one.")
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        fields[field.name] = pa.field(field.name, plain_type(kind), field.name in may_have_nulls)
    return {name: field for name, field in fields.items() if _is_data(name)}


def _unified(file: Path, before: pa.Field, own: pa.Field) -> pa.Field:
    if before == own:
        return own
    try:
        schemas = [pa.schema([before]), pa.schema([own])]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException as error:
        raise ShrinkwiseError(
            f"Column {own.name!r} holds {own.type} values in {str(file)!r}, and {before.type} "
            "values in the files before it. Give it one type in all files."
        ) from error


def _runs(footer: pq.FileMetaData) -> list[list[int]]:
    """The row groups of each of a file's partitions."""
    runs: list[list[int]] = [[]]
    filled = 0
    for group in range(footer.num_row_groups):
        size = footer.row_group(group).total_byte_size
        if runs[-1] and filled + size > _PARTITION_BYTES:
            runs.append([])
            filled = 0
        runs[-1].append(group)
        filled += size
    return runs


def _is_data(name: str) -> bool:
    """False for the names under which pandas and Dask store an index that has none."""
    return not name.startswith(("__index_level_", "__null_dask_index__"))
