"""Read CSV and its relatives into cells of text."""

import csv
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer import from_bytes
from pyarrow.csv import InvalidRow

from shrinkwise.core.arrays import Ints
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.guard import may_be_guarded, unguarded
from shrinkwise.data.files.header import names_found
from shrinkwise.data.files.lines import only_lines
from shrinkwise.data.files.request import FileCells, PageLayout, ReadRequest
from shrinkwise.data.files.text.header_row import LINE, SEPARATORS, HeaderRow, find_header
from shrinkwise.data.files.text.quotes import refuse_stray_quotes

_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK_BYTES = 16 << 20  # no row may be longer
_QUOTED = rb'"(?:[^"]|"")*+"'
_WEB_PAGE = re.compile(r"\s*<(?:!doctype|\?xml|html|head|body|meta|style|div|table)\b", re.I)


def read_delimited(content: bytes, request: ReadRequest) -> FileCells:
    """Find the header and the separator, and split every line below into cells."""
    text, encoding = _decode(content, request)
    if _WEB_PAGE.match(text):
        raise ShrinkwiseError(
            "The file is a web page (HTML or XML), whatever its name says. Open it in a "
            "spreadsheet, and save it as xlsx or CSV."
        )
    if request.lines is not None:
        text = "".join(only_lines(LINE.findall(text), request.lines, "\r\n"))
    quoting = csv.QUOTE_NONE if request.quotes == "ignore" else csv.QUOTE_MINIMAL
    header = find_header(text, request.names, quoting)
    if header is None:
        raise ShrinkwiseError("The file has no header row. Put the column names on its first line.")
    if "\0" in "".join(header.cells):
        raise ShrinkwiseError(
            "The file is not a table of text. Save it as CSV UTF-8, xlsx or Parquet, or name its "
            f"encoding, as in {request.spell('encoding', 'utf-16-le')}."
        )
    if len(header.cells) == 1 and names_found(header.cells[0].split(), request.names) > 1:
        raise ShrinkwiseError(
            f"Spaces separate the names on line {header.first_line}, but the rows under it do not "
            "have one word for each. Put quotes around labels that have a space in them and write "
            "NA in empty cells, or save the table as CSV."
        )
    table, lines, uneven = _split(text, header, request)
    names = header.cells
    if may_be_guarded(text):
        table = pa.table([unguarded(column) for column in table.columns], table.column_names)
        names = unguarded(pa.array(names)).to_pylist()
    frame = table.to_pandas().set_axis(pd.Index(lines, name="line"))
    if uneven:
        width = len(names)
        fitted = [[*cells, *[""] * width][:width] for cells in uneven.values()]
        others = pd.DataFrame(fitted, pd.Index(uneven, name="line"), frame.columns, dtype="str")
        frame = pd.concat([frame, others]).sort_index()
    layout = PageLayout(header.first_line, tuple(header.above), uneven)
    notes = _notes(header, encoding)
    return FileCells(frame.set_axis(names, axis=1), notes, header.separator, layout)


def _decode(content: bytes, request: ReadRequest) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    if request.encoding is not None:
        try:
            return content.decode(request.encoding).removeprefix("\ufeff"), request.encoding
        except (LookupError, UnicodeError) as error:
            raise ShrinkwiseError(
                f"The file cannot be read with {request.spell('encoding', request.encoding)}: "
                f"{error}."
            ) from error
    # A table is not prose, so the library gets no sample by which to judge valid UTF-8 unlikely.
    reading = from_bytes(
        content, steps=1, chunk_size=1, cp_isolation=_USUAL_ENCODINGS, preemptive_behaviour=False
    ).best()
    if reading is None:
        raise ShrinkwiseError(
            "The file is not UTF-8, UTF-16 or Windows-1252 text. Save it as CSV UTF-8, or name "
            f"its encoding, as in {request.spell('encoding', 'shift-jis')}."
        )
    return str(reading), reading.encoding


def _notes(header: HeaderRow, encoding: str) -> tuple[str, ...]:
    notes = []
    if encoding != "utf_8":
        notes.append(f"{encoding.replace('_', '-')} text")
    if header.separator != ",":
        notes.append(f"separated by {SEPARATORS[header.separator]}")
    if header.first_line > 1:
        notes.append(f"header on line {header.first_line}")
    if header.has_row_names:
        notes.append("row names in 'column 1'")
    return tuple(notes)


def _split(
    text: str, header: HeaderRow, request: ReadRequest
) -> tuple[pa.Table, Ints, dict[int, list[str]]]:
    """The rows that have the header's width, their lines, and by line the cells of the others."""
    body = _without_padding(text[header.end :].encode(), header)
    # The table thus ends in an empty row, unless an open quote swallows it.
    body += b"\n" if body.endswith(b"\n") else b"\n\n"
    has_quotes = request.quotes != "ignore" and b'"' in body
    table, ragged_rows = _parse(body, header, has_quotes)
    is_even = np.ones(len(table) + len(ragged_rows), bool)
    is_even[[row.number - 1 for row in ragged_rows]] = False
    heights = np.ones(len(is_even), np.int64)
    if has_quotes and _line_breaks(body) > len(heights):
        heights[is_even] += sum(map(_line_breaks_in_cells, table.columns))
        heights[~is_even] += np.array([_line_breaks(row.text.encode()) for row in ragged_rows], int)
    starts = np.cumsum(heights) - heights
    lines = header.last_line + 1 + starts
    if not is_even[-1] or table.columns[-1][-1].as_py():
        raise ShrinkwiseError(
            f"A quote opens on line {lines[-1]} and is never closed. Close it or, if quotes are "
            f"part of the text, add {request.spell('quotes', 'ignore')}."
        )
    if request.quotes is None and (is_tall := heights > 1).any():
        refuse_stray_quotes(body, starts[is_tall], heights[is_tall], header, request)
    uneven = {
        line: _cells_of(row, header.separator, has_quotes)
        for line, row in zip(lines[~is_even].tolist(), ragged_rows, strict=True)
    }
    return table[:-1], lines[is_even][:-1], uneven


def _without_padding(body: bytes, header: HeaderRow) -> bytes:
    """Remove the spaces that Arrow would take for fields, or that would hide an opening quote."""
    if header.separator == " ":
        return re.sub(rb"(?m)(%b)|^ +| +(?=[ \r\n]|\Z)" % _QUOTED, rb"\1", body)
    if header.is_padded:
        return re.sub(rb" *(%b|[^%b\r\n]*)" % (_QUOTED, header.separator.encode()), rb"\1", body)
    return body


def _parse(body: bytes, header: HeaderRow, has_quotes: bool) -> tuple[pa.Table, list[InvalidRow]]:
    ragged_rows: list[InvalidRow] = []

    def set_aside(row: InvalidRow) -> str:
        ragged_rows.append(row)
        return "skip"

    names = [str(position) for position in range(len(header.cells))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            # Arrow numbers the rows it sets aside only when it uses one thread.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                quote_char='"' if has_quotes else False,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
            ),
        )
    except pa.ArrowInvalid as error:
        raise ShrinkwiseError(
            f"The file cannot be split into rows ({error}). Look for a quote that is never closed."
        ) from error
    return table, ragged_rows


def _cells_of(row: InvalidRow, separator: str, has_quotes: bool) -> list[str]:
    if has_quotes and len(row.text) < csv.field_size_limit():
        return next(csv.reader([row.text], delimiter=separator))
    return row.text.split(separator)


def _line_breaks(text: bytes) -> int:
    lone_returns = text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0
    return text.count(b"\n") + lone_returns


def _line_breaks_in_cells(column: pa.ChunkedArray) -> Ints:
    return pc.count_substring_regex(column, r"\r\n?|\n").to_numpy()
