"""Write a table as CSV, Parquet or xlsx, whole or not at all."""

import gzip
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from shrinkwise.core.atomic import atomic_folder, atomic_path
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.cells.numerals import WHOLE_NUMBER
from shrinkwise.data.files.csv_output import write_csv
from shrinkwise.data.source import is_dask

SUFFIXES = (".csv", ".csv.gz", ".parquet", ".xlsx")

# As a program would print it, so that a code such as 007 or 1e5 stays text.
_DECIMAL_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+][0-9]{1,2})?"
_PART_FILE = re.compile(r"part\.\d+\.parquet")


def format_of(path: Path) -> str:
    """The suffix that decides how `path` is written."""
    for suffix in SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    raise ShrinkwiseError(
        f"Cannot tell a format from the name {str(path)!r}. End it in {', '.join(SUFFIXES)}."
    )


def write_table(
    table: pd.DataFrame, path: Path, labels: Iterable[str] = (), verbatim: bool = False
) -> None:
    """Write a table in the format that its file name asks for.

    Parameters
    ----------
    table : pandas or Dask DataFrame
        Its index is not written. A Dask table becomes a folder of Parquet files, or one CSV.
    path : Path
        Ends in .csv, .csv.gz, .parquet or .xlsx.
    labels : iterable of str
        Columns of text that stay text even where every cell looks like a number.
    verbatim : bool
        Whether CSV cells are written unguarded, though a spreadsheet might run them.
    """
    suffix = format_of(path)
    if is_dask(table):
        check_streamed_output(path)
        if suffix == ".parquet":
            _write_folder(table, path)
            return
    with atomic_path(path) as scratch:
        if suffix == ".parquet":
            _write_parquet(with_numbers(table, set(labels)), scratch)
        elif suffix == ".xlsx":
            from shrinkwise.data.files.xlsx_output import write_xlsx

            write_xlsx(with_numbers(table, set(labels)), scratch)
        elif suffix == ".csv.gz":
            # The header holds a name for unpacking, which would otherwise be the scratch file's.
            with (
                scratch.open("wb") as file,
                gzip.GzipFile(path.stem, fileobj=file, mode="wb") as compressed,
            ):
                write_csv(table, compressed, verbatim)
        else:
            with scratch.open("wb") as file:
                write_csv(table, file, verbatim)


def with_numbers(table: pd.DataFrame, labels: set[str]) -> pd.DataFrame:
    """Store columns of numerals as numbers, unless that would alter a cell such as 007."""
    typed = table.copy(deep=False)
    for at, (name, column) in enumerate(table.items()):
        if name in labels or not isinstance(column.dtype, pd.StringDtype):
            continue
        numerals = column.mask(column.isin(["", "NA"]))
        present = numerals.dropna()
        if present.empty:
            continue
        if present.str.fullmatch(WHOLE_NUMBER).all():
            whole = numerals.astype("int64[pyarrow]")
            typed.isetitem(at, whole.astype("Int64" if whole.hasnans else "int64"))
        elif present.str.fullmatch(_DECIMAL_NUMBER).all():
            typed.isetitem(at, numerals.astype("float64[pyarrow]").astype(float))
    return typed


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    import pyarrow.parquet as pq

    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise ShrinkwiseError(f"Parquet cannot hold two columns named {name!r}. Rename one.")
    objects = [name for name, dtype in table.dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    mixed = [name for name in objects if "mixed" in pd.api.types.infer_dtype(table[name])]
    mixed = [name for name in mixed if not table[name].map(pd.api.types.is_list_like).any()]
    # pandas cannot read back its own note of an Arrow type such as a list, so those get none.
    unnoted = [name for name, dtype in table.dtypes.items() if _is_arrow_only(dtype)]
    noted = table.drop(columns=unnoted).astype(dict.fromkeys(mixed, "str"))
    stored = pa.Table.from_pandas(noted, preserve_index=False)
    for name in unnoted:
        stored = stored.add_column(table.columns.get_loc(name), name, pa.array(table[name]))
    pq.write_table(stored, path)


def _is_arrow_only(dtype: object) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "iu"


def check_streamed_output(path: Path) -> None:
    """Refuse a destination that a Dask table cannot be written to, or that holds other files."""
    suffix = format_of(path)
    if suffix == ".xlsx":
        raise ShrinkwiseError("A streamed table is written as .parquet or .csv, not as .xlsx.")
    is_ours = path.is_dir() and all(_PART_FILE.fullmatch(entry.name) for entry in path.iterdir())
    if suffix == ".parquet" and path.exists() and not is_ours:
        raise ShrinkwiseError(
            f"{str(path)!r} exists and is not a folder of earlier results. Choose a new name."
        )


def _write_folder(table: pd.DataFrame, path: Path) -> None:
    import dask

    parts, write = table.to_delayed(), dask.delayed(_write_parquet)
    digits = len(str(len(parts) - 1))  # most readers sort by name, and so put 10 before 2
    with atomic_folder(path) as scratch:
        files = [scratch / f"part.{number:0{digits}}.parquet" for number in range(len(parts))]
        dask.compute(*map(write, parts, files))
