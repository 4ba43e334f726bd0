"""Read CSV and its relatives into cells of text."""

import codecs
import csv
import re
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer import from_bytes
from pyarrow.csv import InvalidRow

from shrinkwise.core.arrays import Ints
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.header import HEADER_SEARCH_ROWS, likeness
from shrinkwise.data.files.request import FileCells, ReadRequest

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")
_BLOCK_BYTES = 16 << 20  # no row may be longer
_ANY_MESS = 10  # a table is not prose, so no decoding is to be rejected as too messy


class _HeaderRow(NamedTuple):
    cells: list[str]
    separator: str
    first_line: int
    last_line: int  # later than the first if a name holds a line break


def read_delimited(content: bytes, request: ReadRequest) -> FileCells:
    """Find the header and the separator, and split every line below into cells."""
    text, encoding = _decode(content, request.encoding)
    header = _find_header(text, request.columns)
    notes = []
    if encoding not in ("ascii", "utf_8"):
        notes.append(f"{encoding.replace('_', '-')} text")
    if header.separator != ",":
        notes.append(f"separated by {_SEPARATORS[header.separator]}")
    if header.first_line > 1:
        notes.append(f"header on line {header.first_line}")
    return FileCells(_split(text, header), tuple(notes), header.separator)


def _decode(content: bytes, encoding: str | None) -> tuple[str, str]:
    try:
        allowed = [codecs.lookup(encoding).name] if encoding else _USUAL_ENCODINGS
    except LookupError:
        raise ShrinkwiseError(f"--encoding {encoding!r} is not a known encoding.") from None
    readings = from_bytes(
        content, threshold=_ANY_MESS, cp_isolation=allowed, preemptive_behaviour=False
    )
    # Almost any bytes are valid cp1252, so prefer a reading with characters of several bytes.
    best = max(readings, key=lambda reading: reading.multi_byte_usage, default=None)
    if best is None:
        raise ShrinkwiseError(
            f"The file is not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text. "
            "Save it as CSV UTF-8, or name its encoding with --encoding."
        )
    return str(best), best.encoding


def _first_lines(text: str, count: int) -> list[str]:
    return [line[0] for line in islice(_LINE.finditer(text), count)]


def _find_header(text: str, names: Collection[str]) -> _HeaderRow:
    lines = _first_lines(text, HEADER_SEARCH_ROWS)
    candidates = []
    for separator in _SEPARATORS:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        lines_read = 0
        try:
            for row in rows:
                candidates.append(_HeaderRow(row, separator, lines_read + 1, rows.line_num))
                lines_read = rows.line_num
        except csv.Error:  # an enormous cell: the header is above it, or has another separator
            continue
    header = max(candidates, key=lambda each: likeness(each.cells, names), default=None)
    if header is None or not "".join(header.cells).strip():
        raise ShrinkwiseError("The file has no header row. Put the column names on its first line.")
    if "\0" in "".join(header.cells):
        raise ShrinkwiseError(
            "The file is not a table of text. Save it as CSV UTF-8, xlsx or Parquet, "
            "or name its encoding with --encoding."
        )
    return header


def _split(text: str, header: _HeaderRow) -> pd.DataFrame:
    lines = _first_lines(text, header.last_line)
    body = text[sum(map(len, lines)) :].encode()
    gaps = len(header.cells) - 1
    header_is_padded = gaps > 0 and lines[-1].count(f"{header.separator} ") >= gaps
    if header_is_padded:
        body = _without_padding(body, header.separator)
    table, ragged_rows = _parse(body, header)
    line_of_row, line_of_ragged_row = _line_numbers(
        table, ragged_rows, header.last_line + 1, b'"' in body
    )
    for row, line in zip(ragged_rows, line_of_ragged_row, strict=True):
        if not _is_blank(row, header.separator):
            raise ShrinkwiseError(
                f"The header has {row.expected_columns} fields but line {line} has "
                f"{row.actual_columns}: {row.text[:80]!r}. Complete or remove the line, "
                f"and put quotes around any value that has {header.separator!r} in it."
            )
    ends_in_empty_row = not table.columns[-1][-1].as_py()
    if not ends_in_empty_row:
        raise ShrinkwiseError(f"A quote opens on line {line_of_row[-1]} and is never closed.")
    frame = table.to_pandas().set_axis(header.cells, axis=1)
    return frame.set_axis(pd.Index(line_of_row, name="line")).iloc[:-1]


def _without_padding(body: bytes, separator: str) -> bytes:
    """Remove the spaces that start a field, which would hide an opening quote from Arrow."""
    quoted_or_plain = rb' *("(?:[^"]|"")*+"|[^%b\r\n]*)' % separator.encode()
    return re.sub(quoted_or_plain, rb"\1", body)


def _parse(body: bytes, header: _HeaderRow) -> tuple[pa.Table, list[InvalidRow]]:
    """The rows that have the header's width, and the others up to the first that is not blank."""
    ragged_rows: list[InvalidRow] = []
    has_found_error = False

    def set_aside(row: InvalidRow) -> str:
        nonlocal has_found_error
        if not has_found_error:
            ragged_rows.append(row)
            has_found_error = not _is_blank(row, header.separator)
        return "skip"

    names = [str(position) for position in range(len(header.cells))]
    try:
        table = pyarrow.csv.read_csv(
            # The table thus ends in an empty row, unless an open quote swallows it.
            pa.BufferReader(body + b"\n\n"),
            # Arrow numbers the rows it sets aside only when it uses one thread.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        raise ShrinkwiseError(
            f"The file cannot be split into rows ({error}). Look for a quote that is never closed."
        ) from error
    return table, ragged_rows


def _is_blank(row: InvalidRow, separator: str) -> bool:
    return not row.text.replace(separator, "").strip()


def _line_numbers(
    table: pa.Table, ragged_rows: list[InvalidRow], first_line: int, has_quotes: bool
) -> tuple[Ints, Ints]:
    """The line on which each row of the table starts, and each row that was set aside."""
    in_table = np.ones(len(table) + len(ragged_rows), bool)
    in_table[[row.number - 1 for row in ragged_rows]] = False
    lines_per_row = np.ones(len(in_table), np.int64)
    if has_quotes:
        lines_per_row[in_table] += sum(
            pc.count_substring(column, "\n").to_numpy() for column in table.columns
        )
    lines = first_line + np.cumsum(lines_per_row) - lines_per_row
    return lines[in_table], lines[~in_table]
