"""Write CSV, with decimal points and only the quotes that are needed."""

import string
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwise.core.blocks import spans
from shrinkwise.core.threads import in_threads
from shrinkwise.data.files.guard import guarded
from shrinkwise.data.source import is_dask

# One look at a column's bytes spares most columns the search of each cell for quotes and formulas.
_HARMLESS = (string.ascii_letters + string.digits + " ._:/").encode()
_BLOCK_ROWS = 16_384  # few enough that each block reuses the memory of the last


class ByteSink(Protocol):
    """A binary file, or something that stands for one."""

    def write(self, content: memoryview, /) -> object: ...


def write_csv(table: pd.DataFrame, file: ByteSink, verbatim: bool = False) -> None:
    """Write a pandas or Dask table as UTF-8. Unless `verbatim`, no cell can run as a formula."""

    def text_field(cells: pa.Array) -> pa.Array:
        others = bytes(_content(cells)).translate(None, _HARMLESS)
        if not others or (not others.strip(b"+-") and _are_numbers(cells)):
            return cells
        return _quoted(cells if verbatim else guarded(cells))

    def lines(block: pd.DataFrame) -> memoryview:
        return _lines(
            [
                _as_text(column) if column.dtype.kind in "fiu" else text_field(_as_text(column))
                for _, column in block.items()
            ]
        )

    file.write(_lines([text_field(pa.array([str(name)])) for name in table.columns]))
    parts = (part.compute() for part in table.to_delayed()) if is_dask(table) else [table]
    for part in map(partial(_with_times_as_text, is_whole=not is_dask(table)), parts):
        blocks = [part.iloc[start:stop] for start, stop in spans(len(part), _BLOCK_ROWS)]
        for content in in_threads(lines, blocks):
            file.write(content)


def _with_times_as_text(part: pd.DataFrame, is_whole: bool) -> pd.DataFrame:
    """pandas shows as much of a time as the values at hand need, which blocks must agree on."""
    part = part.copy(deep=False)
    for at, (_, column) in enumerate(part.items()):
        if column.dtype.kind == "M" and not is_whole:
            part.isetitem(at, pa.array(column).cast(pa.string()).to_pandas().array)
        elif column.dtype.kind in "mM":
            part.isetitem(at, column.astype("str"))
    return part


def _as_text(column: pd.Series) -> pa.Array:
    if column.dtype.type in (np.object_, bytes):  # such as Parquet's UUIDs, which are not text
        readable = [cell.hex() if isinstance(cell, bytes) else cell for cell in column]
        column = pd.Series(readable, dtype=object)
    cells = pa.array(column if column.dtype.kind in "fiu" else column.astype("str"))
    text = pc.fill_null(cells.cast(pa.string()), "")
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def _quoted(cells: pa.Array) -> pa.Array:
    # A spreadsheet may also split at semicolons and tabs, and run what follows one.
    needs_quotes = pc.match_substring_regex(cells, '[",;\t\r\n]')
    if not pc.any(needs_quotes).as_py():
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, cells)


def _are_numbers(cells: pa.Array) -> bool:
    try:
        return pc.all(pc.is_finite(cells.cast(pa.float64()))).as_py()
    except pa.ArrowInvalid:
        return False


def _lines(fields: list[pa.Array]) -> memoryview:
    last = pc.binary_join_element_wise(fields[-1], "", "\n")
    return _content(pc.binary_join_element_wise(*fields[:-1], last, ","))


def _content(cells: pa.Array) -> memoryview:
    """The bytes of all cells, end to end, where Arrow holds them."""
    _, offsets, content = cells.buffers()
    if not len(cells) or content is None:
        return memoryview(b"")
    ends = np.frombuffer(offsets, np.int32, len(cells) + 1, cells.offset * np.int32().itemsize)
    return memoryview(content)[ends[0] : ends[-1]]
