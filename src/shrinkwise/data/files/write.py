"""Write a table as CSV, Parquet or xlsx, whole or not at all."""

import gzip
import re
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from shrinkwise.core.atomic import atomic_path
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.csv_output import write_csv
from shrinkwise.data.files.numerals import WHOLE_NUMBER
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


def write_table(table: pd.DataFrame, path: Path, labels: Iterable[str] = ()) -> None:
    """Write a table in the format that its file name asks for.

    Parameters
    ----------
    table : pandas or Dask DataFrame
        Its index is not written. A Dask table becomes a folder of Parquet files, or one CSV.
    path : Path
        Ends in .csv, .csv.gz, .parquet or .xlsx.
    labels : iterable of str
        Columns of text that stay text even where every cell looks like a number.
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
            with gzip.open(scratch, "wb") as compressed:
                write_csv(table, compressed)
        else:
            with scratch.open("wb") as file:
                write_csv(table, file)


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
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise ShrinkwiseError(f"Parquet cannot hold two columns named {name!r}. Rename one.")
    mixed = [name for name, column in table.items() if "mixed" in pd.api.types.infer_dtype(column)]
    mixed = [name for name in mixed if not table[name].map(pd.api.types.is_list_like).any()]
    table.astype(dict.fromkeys(mixed, "str")).to_parquet(path, index=False)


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
    target = path.resolve()
    scratch, replaced = (target.with_name(f".{secrets.token_hex(6)}") for _ in range(2))
    try:
        table.to_parquet(scratch, write_index=False)
        if target.exists():
            target.rename(replaced)
        scratch.rename(target)
    except OSError as error:
        raise ShrinkwiseError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error
    finally:
        if replaced.exists() and not target.exists():  # the new results never took their place
            replaced.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)
    shutil.rmtree(replaced, ignore_errors=True)
