"""Tell a cell of several lines from rows that two stray quotes have swallowed.

Arrow accepts text after a closing quote, so it reports neither.
"""

import csv

from shrinkwise.core.arrays import Ints
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.header import NUMERAL
from shrinkwise.data.files.request import ReadRequest
from shrinkwise.data.files.text.header_row import HeaderRow


def refuse_stray_quotes(
    body: bytes, starts: Ints, heights: Ints, header: HeaderRow, request: ReadRequest
) -> None:
    """Raise if a row that takes several of the body's lines is likely to be several rows."""
    lines, separator = body.splitlines(), header.separator
    mark, gaps = separator.encode(), len(header.cells) - 1
    for start, height in zip(starts.tolist(), heights.tolist(), strict=True):
        own = lines[start : start + height]
        if b"".join(own).count(mark) < 2 * gaps:  # too few fields for two rows
            continue
        texts = [line.decode() for line in own]
        if _is_malformed(texts, separator) or _are_rows(texts, separator, gaps):
            first = header.last_line + 1 + start
            raise ShrinkwiseError(
                f"A quote on line {first} is not closed until line {first + height - 1}, which "
                f"makes one row of {height}: {texts[0][:80]!r}. If the quotes are part of the "
                f"text, add {request.spell('quotes', 'ignore')}; if a cell does hold those "
                f"lines, {request.spell('quotes', 'trust')}."
            )


def _is_malformed(lines: list[str], separator: str) -> bool:
    try:
        list(csv.reader(lines, delimiter=separator, strict=True))
    except csv.Error:
        return True
    return False


def _are_rows(lines: list[str], separator: str, gaps: int) -> bool:
    """Whether each line has a row's fields, and some field is a number in the first and last."""
    rows = [line.split(separator) for line in lines if line.strip()]
    return all(len(row) > gaps for row in rows) and any(
        NUMERAL.fullmatch(first) and NUMERAL.fullmatch(last)
        for first, last in zip(rows[0], rows[-1], strict=False)
    )
