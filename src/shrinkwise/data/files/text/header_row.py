"""Find the header of a text file, and with it the separator."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from shrinkwise.data.files.header import (
    HEADER_SEARCH_ROWS,
    NUMERAL,
    best_header,
    loose_pattern,
    names_found,
)

# Where several fit equally, the first wins: commas and spaces also occur inside cells.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")

_PATTERN_ROWS = 5  # under the header: so many that agree are no accident
_FAR_TRIES = 50  # of lines further down that mention a name


class HeaderRow(NamedTuple):
    """A header, and what the rows under it say about it."""

    cells: list[str]
    separator: str
    first_line: int
    last_line: int  # later than the first if a name holds a line break
    end: int  # the position in the text at which the next line starts
    above: list[str]
    even_rows: int  # among the next few, those with as many fields
    is_padded: bool  # with a space after each separator
    has_row_names: bool


class _Row(NamedTuple):
    cells: list[str]
    start: int  # among the lines
    stop: int


def find_header(text: str, names: Collection[str], quoting: int) -> HeaderRow | None:
    """The row that has the most of the names, or without any the first full one."""
    start = len(text) - len(text.lstrip("\r\n")) if text[:1] in "\r\n" else 0
    best = _best_from(text, start, names, quoting)
    found = names_found(best.cells, names) if best else 0
    if found < len(names):
        for start in islice(_lines_that_mention(text, names), _FAR_TRIES):
            header = _best_from(text, start, names, quoting)
            if header and names_found(header.cells, names) == len(names):
                return header
    return best


def _lines_that_mention(text: str, names: Collection[str]) -> Iterator[int]:
    """Where each line starts that has all of the names in it."""
    patterns = [loose_pattern(name) for name in sorted(names, key=len, reverse=True)]
    end = 0
    while mention := patterns[0].search(text, end):
        start = max(end, *(text.rfind(each, end, mention.start()) + 1 for each in "\r\n"))
        line = LINE.match(text, start)
        if line is None:
            return
        end = line.end()
        if all(pattern.search(line[0]) for pattern in patterns):
            yield start


def _best_from(text: str, start: int, names: Collection[str], quoting: int) -> HeaderRow | None:
    lines = [line[0] for line in islice(LINE.finditer(text, start), HEADER_SEARCH_ROWS)]
    lines_before = len(LINE.findall(text, 0, start))
    candidates = []
    for separator in SEPARATORS:
        if separator == "," or any(separator in line for line in lines):
            rows = list(_rows(lines, separator, quoting))
            if header := _header_among(rows, lines, separator, names):
                candidates.append(header)
                if names_found(header.cells, names) == len(names) > 1:
                    break
    if not candidates:
        return None
    header = max(candidates, key=lambda each: (names_found(each.cells, names), each.even_rows))
    return header._replace(
        first_line=header.first_line + lines_before,
        last_line=header.last_line + lines_before,
        end=header.end + start,
    )


def _rows(lines: list[str], separator: str, quoting: int) -> Iterator[_Row]:
    if separator == " ":
        lines = [line.rstrip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)  # type: ignore[arg-type]
    start = 0
    try:
        for cells in reader:
            yield _Row(cells, start, reader.line_num)
            start = reader.line_num
    except csv.Error:  # an enormous cell: the header is above it, or has another separator
        return


def _header_among(
    rows: list[_Row], lines: list[str], separator: str, names: Collection[str]
) -> HeaderRow | None:
    def under(position: int) -> list[list[str]]:
        filled = (row.cells for row in rows[position + 1 :] if "".join(row.cells).strip())
        return list(islice(filled, _PATTERN_ROWS))

    def lacks_row_names(position: int) -> bool:
        # Unquoted, an extra field on each row is more likely a decimal comma or a stray mark.
        may_be_from_r = separator.isspace() or lines[rows[position].start].startswith('"')
        return may_be_from_r and _start_with_names(under(position), len(rows[position].cells))

    at, _ = best_header([row.cells for row in rows], names)
    if not rows or not "".join(rows[at].cells).strip():
        return None
    (cells, start, stop), below = rows[at], under(at)
    has_row_names = lacks_row_names(at)
    cells = ["", *cells] if has_row_names else _with_last_separator_of(below, cells)
    even_rows = len([row for row in below if len(row) == len(cells) > 1])
    if separator != "," and len(cells) == 1:
        return None
    has_numbers = any(NUMERAL.fullmatch(cell) for row in below for cell in row)
    if separator == " " and not (has_numbers and 2 * even_rows > len(below)):  # mere sentences
        return None
    return HeaderRow(
        cells,
        separator,
        first_line=start + 1,
        last_line=stop,
        end=sum(map(len, lines[:stop])),
        above=rows[at - 1].cells if at else [],
        even_rows=even_rows,
        is_padded=lines[stop - 1].count(f"{separator} ") >= len(cells) - 1 > 0,
        has_row_names=has_row_names,
    )


def _start_with_names(rows: list[list[str]], header_width: int) -> bool:
    """Whether rows are as R writes them: each starts with its own name, which has no heading."""
    return (
        {len(row) for row in rows} == {header_width + 1}
        and any(row[-1] for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )


def _with_last_separator_of(rows: list[list[str]], header: list[str]) -> list[str]:
    """Some programs end the header with a separator and not the rows, or the reverse."""
    widths = {len(row) for row in rows}
    if widths == {len(header) + 1} and len(rows) > 1 and not any(row[-1] for row in rows):
        return [*header, ""]
    return header[:-1] if widths == {len(header) - 1} and not header[-1] else header
