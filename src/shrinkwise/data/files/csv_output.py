"""Write CSV, with decimal points and only the quotes that are needed."""

from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwise.core.blocks import spans
from shrinkwise.core.errors import warn
from shrinkwise.core.threads import in_threads
from shrinkwise.data.source import is_dask

# Text that a spreadsheet would run. After +, - or @ it does harm only with a call or a link.
_FORMULA = r"^\s*(?:=.|[-+@].*[(|!])"


class ByteSink(Protocol):
    """A binary file, or something that stands for one."""

    def write(self, content: bytes, /) -> object: ...


def write_csv(table: pd.DataFrame, file: ByteSink) -> None:
    """Write a pandas or Dask table as UTF-8."""
    file.write(_lines([_quoted(pa.array([str(name)])) for name in table.columns]))
    parts = (part.compute() for part in table.to_delayed()) if is_dask(table) else [table]
    formulas: dict[str, None] = {}  # the columns that have any, in order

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
        blocks = [part.iloc[start:stop] for start, stop in spans(len(part))]
        for content in in_threads(lines, blocks):
            file.write(content)
    for name in formulas:
        # CSV cannot mark a cell as text, and a guard character would change the user's ids.
        warn(
            f"Column {name!r} has text that a spreadsheet would run as a formula. CSV keeps it as "
            "typed; to open the result in a spreadsheet, write .xlsx, where it stays text."
        )


def _as_text(column: pd.Series) -> pa.Array:
    if column.dtype.type in (np.object_, bytes):  # such as Parquet's UUIDs, which are not text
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
