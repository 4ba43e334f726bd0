"""Write a table as CSV, Parquet or xlsx, whole or not at all."""

import gzip
import re
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwise.core.atomic import atomic_path
from shrinkwise.core.blocks import spans
from shrinkwise.core.errors import ShrinkwiseError, warn
from shrinkwise.core.threads import in_threads
from shrinkwise.data.files.columns import WHOLE_NUMBER
from shrinkwise.data.source import is_dask

SUFFIXES = (".csv", ".csv.gz", ".parquet", ".xlsx")

_DECIMAL_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+][0-9]{1,2})?"
_FORMULA = r"^\s*(?:=.|[-+@].*[(|!])"
_PART_FILE = re.compile(r"part\.\d+\.parquet")


def format_of(path: Path) -> str:
    """The suffix that decides how `path` is written."""
    for suffix in SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    raise ShrinkwiseError(
        f"Cannot tell a format from the name {str(path)!r}. End it in {', '.join(SUFFIXES)}."
    )


def write_table(table: Any, path: Path, labels: Iterable[str] = ()) -> None:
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
            from shrinkwise.data.files.xlsx import write_xlsx

            write_xlsx(with_numbers(table, set(labels)), scratch)
        else:
            opener: Any = gzip.open if suffix == ".csv.gz" else open
            with opener(scratch, "wb") as file:
                write_csv(table, file)


def write_csv(table: Any, file: Any) -> None:
    """Write UTF-8 to a binary file, with decimal points and only the quotes that are needed."""
    file.write(_lines([_quoted(pa.array([str(name)])) for name in table.columns]))
    parts = (part.compute() for part in table.to_delayed()) if is_dask(table) else [table]
    formulas: dict[str, None] = {}

    def lines(block: pd.DataFrame) -> bytes:
        fields = []
        for name, column in block.items():
            cells = _as_text(column)
            if column.dtype.kind not in "fiu":
                if pc.any(pc.match_substring_regex(cells, _FORMULA)).as_py():
                    formulas[name] = None
                cells = _quoted(cells)
            fields.append(cells)
        return _lines(fields)

    for part in parts:
        file.writelines(
            in_threads(lines, [part.iloc[start:stop] for start, stop in spans(len(part))])
        )
    for name in formulas:
        # CSV cannot mark a cell as text, and a guard character would change the user's ids.
        warn(
            f"Column {name!r} has text that a spreadsheet would run as a formula. CSV keeps it as "
            "typed; to open the result in a spreadsheet, write .xlsx, where it stays text."
        )


def _as_text(column: pd.Series) -> pa.Array:
    if column.dtype == object:  # a binary column, such as Parquet's UUIDs, need not be text
        readable = [cell.hex() if isinstance(cell, bytes) else cell for cell in column]
        column = pd.Series(readable, dtype=object)
    cells = pa.array(column if column.dtype.kind in "fiu" else column.astype("str"))
    return pc.fill_null(cells.cast(pa.string()), "")


def _quoted(cells: pa.Array) -> pa.Array:
    needs_quotes = pc.match_substring_regex(cells, '[",\r\n]')
    if not pc.any(needs_quotes).as_py():
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, cells)


def _lines(fields: list[pa.Array]) -> bytes:
    rows = pc.binary_join_element_wise(*fields, ",").to_pylist()
    return "\n".join([*rows, ""]).encode()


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


def _write_folder(table: Any, path: Path) -> None:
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
        shutil.rmtree(scratch, ignore_errors=True)
    shutil.rmtree(replaced, ignore_errors=True)
