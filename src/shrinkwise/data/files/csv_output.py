"""Write CSV, with decimal points and only the quotes that are needed."""

from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwise.core.blocks import spans
from shrinkwise.core.threads import in_threads
from shrinkwise.data.files.guard import guarded
from shrinkwise.data.source import is_dask


class ByteSink(Protocol):
    """A binary file, or something that stands for one."""

    def write(self, content: bytes, /) -> object: ...


def write_csv(table: pd.DataFrame, file: ByteSink, verbatim: bool = False) -> None:
    """Write a pandas or Dask table as UTF-8. Unless `verbatim`, no cell can run as a formula."""

    def text_field(cells: pa.Array) -> pa.Array:
        return _quoted(cells if verbatim else guarded(cells))

    def lines(block: pd.DataFrame) -> bytes:
        return _lines(
            [
                _as_text(column) if column.dtype.kind in "fiu" else text_field(_as_text(column))
                for _, column in block.items()
            ]
        )

    file.write(_lines([text_field(pa.array([str(name)])) for name in table.columns]))
    parts = (part.compute() for part in table.to_delayed()) if is_dask(table) else [table]
    for part in parts:
        blocks = [part.iloc[start:stop] for start, stop in spans(len(part))]
        for content in in_threads(lines, blocks):
            file.write(content)


def _as_text(column: pd.Series) -> pa.Array:
    if column.dtype.type in (np.object_, bytes):  # such as Parquet's UUIDs, which are not text
        readable = [cell.hex() if isinstance(cell, bytes) else cell for cell in column]
        column = pd.Series(readable, dtype=object)
    cells = pa.array(column if column.dtype.kind in "fiu" else column.astype("str"))
    return pc.fill_null(cells.cast(pa.string()), "")


def _quoted(cells: pa.Array) -> pa.Array:
    # A spreadsheet may also split at semicolons and tabs, and run what follows one.
    needs_quotes = pc.match_substring_regex(cells, '[",;\t\r\n]')
    if not pc.any(needs_quotes).as_py():
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, cells)


def _lines(fields: list[pa.Array]) -> bytes:
    rows = pc.binary_join_element_wise(*fields, ",").to_pylist()
    return "\n".join([*rows, ""]).encode()
