"""Find a table's own rows among the headings, notes and other tables around them."""

from dataclasses import dataclass, field, replace
from typing import NoReturn

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.data.files.cells.codes import is_missing_word
from shrinkwise.data.files.cells.kinds import is_blank, with_own_type
from shrinkwise.data.files.cells.page import Page
from shrinkwise.data.files.header import names_found
from shrinkwise.data.files.lines import all_but
from shrinkwise.data.files.request import FileCells, PageLayout, ReadRequest

_MOST_SECOND_HEADERS = 3
_MOST_LINES_NAMED = 20  # in an offer to leave out uneven ones


@dataclass(frozen=True)
class Body:
    """A table's rows, the other headings that its columns have, and what was passed over."""

    frame: pd.DataFrame
    other_headers: list[list[str]]
    left_out: dict[str, int] = field(default_factory=dict)
    page: Page | None = None
    separator: str | None = None

    def advice_on(self, line: int, request: ReadRequest) -> str:
        """If a line with text among the numbers may be no row of data, the way to pass it over."""
        page = self.page
        if page is None or request.lines is not None:
            return ""
        position = page.frame.index.get_loc(line)
        cells = page.cells(position)
        words = {cells[at] for at in page.number_columns if cells[at]}
        if page.has_number[position] or all(map(is_missing_word, words)):
            return ""
        first, name = page.layout.header_line, f"{page.frame.index.name} {line}"
        if line == self.frame.index[0]:
            choice = f"{all_but([], first, line - 1)},{line + 1}-"
            return f"If {name} is a second header, add {request.spell('lines', choice)}."
        gap = _start_of_gap(page, position)
        if gap < position or len(words) > 1 or not page.has_number[position:].any():
            choice = all_but([], first, page.line(gap) - 1)
            return f"If {name} starts notes or another table, add {request.spell('lines', choice)}."
        return ""


def find_body(cells: FileCells, request: ReadRequest) -> Body:
    """The rows of data. Empty rows go unremarked, as do columns with no name and no value."""
    frame = cells.frame.set_axis([name.strip() for name in cells.frame.columns.tolist()], axis=1)
    if cells.layout is not None and len(frame):
        body = _body_of_page(Page(frame, cells.layout, request), cells, request)
    else:
        blank = np.arange(len(frame))
        for _, column in frame.items():
            blank = blank[is_blank(column.iloc[blank])]
        descriptions = [list(cells.descriptions)] if cells.descriptions else []
        body = Body(frame.drop(index=frame.index[blank]), descriptions)
    used = [
        bool(name) or not is_blank(body.frame.iloc[:, at]).all()
        for at, name in enumerate(body.frame.columns)
    ]
    if all(used):
        return body
    headers = [np.array(row, object)[used].tolist() for row in body.other_headers]
    return replace(body, frame=body.frame.loc[:, used], other_headers=headers)


def _body_of_page(page: Page, cells: FileCells, request: ReadRequest) -> Body:
    positions = np.arange(len(page))
    second = _second_headers(page)
    other_headers = [page.cells(at) for at in second] + _header_above(page.layout, page.width)
    is_heading = _repeats(page, [list(page.frame.columns), *other_headers])
    is_heading[second] = True
    end = _end_of_table(page, is_heading, request)
    is_own = (positions < end) & (page.filled > 0)
    _refuse_reordered_header(page, is_own & ~is_heading, request)
    is_note = _notes(page, is_own & ~is_heading)
    is_data = is_own & ~is_heading & ~is_note
    if (is_uneven := is_data & page.is_uneven).any():
        _refuse_uneven(page, is_uneven, is_data, cells.separator, request)
    skipped = {
        "of further headings": is_own & is_heading,
        "of notes": is_note,
        "under the table's end": (positions >= end) & (page.filled > 0),
    }
    left_out = {
        f"{reason}, from {page.frame.index.name} {page.line(int(rows.argmax()))}": int(rows.sum())
        for reason, rows in skipped.items()
        if rows.any()
    }
    count = int(is_data.sum())
    # A slice spares the usual file, whose gaps, if any, are at its end, a copy.
    frame = page.frame.iloc[:count] if is_data[:count].all() else page.frame.loc[is_data]
    for at in np.flatnonzero(frame.dtypes == np.dtype(object)) if left_out else ():
        frame.isetitem(at, with_own_type(frame.iloc[:, at]))
    return Body(frame, other_headers, left_out, page, cells.separator)


def _second_headers(page: Page) -> list[int]:
    found = []
    for position in np.flatnonzero(page.filled)[:_MOST_SECOND_HEADERS].tolist():
        if not page.is_second_header(position):
            break
        found.append(position)
    return found


def _header_above(layout: PageLayout, width: int) -> list[list[str]]:
    row = [cell.strip() for cell in layout.above]
    return [row] if len(row) == width and len(list(filter(None, row))) > 1 else []


def _repeats(page: Page, headers: list[list[str]]) -> Bools:
    """The rows that repeat a header, as on each page of a report, or in files that were joined."""
    is_repeat = np.zeros(len(page), bool)
    for header in filter(any, headers):
        for position in page.starting_like(header):
            cells = [cell.removeprefix("\ufeff") for cell in page.cells(position)]
            is_repeat[position] |= list(filter(None, cells)) == list(filter(None, header))
            if not is_repeat[position] and page.filled[position - 1] > 1:
                break  # the word is also a value of its column
    return is_repeat


def _end_of_table(page: Page, is_heading: Bools, request: ReadRequest) -> int:
    """The position at which another table starts, with its title, or else the page's length."""
    starts_alike = np.zeros(len(page), bool)
    starts_alike[page.starting_like(list(page.frame.columns))] = True
    may_start = (~page.has_number | starts_alike) & (page.filled > 1)
    may_start[1:] &= page.filled[:-1] <= 1
    has_data_above = np.logical_or.accumulate(page.has_number & ~is_heading & ~may_start)
    end, names = len(page), request.names
    for position in np.flatnonzero(may_start & has_data_above).tolist():
        gap = _start_of_gap(page, position)
        if gap == position:
            continue
        has_title = bool(page.filled[gap:position].any())
        if is_heading[position] and position < end:
            if request.lines is None and (has_title or _lists_units_again(page, gap, position)):
                _refuse_twin(page, gap, position, request)
        elif names and names_found(page.cells(position), names) == len(names):
            _refuse_twin(page, min(gap, end), position, request)
        elif position < end and (starts_alike[position] or _is_header(page, position, has_title)):
            end = gap
    return end


def _refuse_reordered_header(page: Page, is_own: Bools, request: ReadRequest) -> None:
    """Files that were joined may have their columns in different orders."""
    wordy = np.flatnonzero(is_own & ~page.has_number & (page.filled > 1))
    if len(wordy):
        header = sorted(page.frame.columns)
        for position in wordy[page.frame.iloc[wordy, 0].isin(header)].tolist():
            if sorted(page.cells(position)) == header:
                _refuse_twin(page, position, position, request)


def _start_of_gap(page: Page, position: int) -> int:
    """The first of the empty rows, titles and notes that stand just above a row."""
    start = position
    while position > 0 and page.filled[position - 1] <= 1:
        position -= 1
        if not page.filled[position] or page.is_uneven[position] or page.is_note(position):
            start = position
    return start


def _is_header(page: Page, position: int, has_title: bool) -> bool:
    """Whether a row of words after a gap heads a table, and is not a unit without numbers."""
    if position + 1 == len(page) or page.filled[position + 1] <= 1:
        return False
    if page.is_uneven[position]:
        return len(page.cells(position + 1)) == len(page.cells(position))
    words = set(page.heading_words(position))
    return len(words) > 1 or (len(words) == 1 and has_title)


def _lists_units_again(page: Page, gap: int, header: int) -> bool:
    labels = page.frame.iloc[:gap, 0][page.has_number[:gap]]
    return (
        header + 1 < len(page) and labels.is_unique and page.frame.iat[header + 1, 0] in {*labels}
    )


def _refuse_twin(page: Page, end: int, header: int, request: ReadRequest) -> NoReturn:
    first, second = page.layout.header_line, page.line(header)
    upper, lower = f"{first}-{page.line(end) - 1}", f"{second}-"
    is_repeat = page.cells(header) == list(page.frame.columns)
    both = (
        f", or both as one with {request.spell('lines', f'{upper},{lower}')}" if is_repeat else ""
    )
    raise ShrinkwiseError(
        f"The tables on {page.frame.index.name}s {first} and {second} both have these columns. "
        f"Choose one with {request.spell('lines', upper)} or {request.spell('lines', lower)}{both}."
    )


def _notes(page: Page, is_own: Bools) -> Bools:
    """All from the first note under the last row of numbers, and comment lines above that."""
    is_note = np.zeros(len(page), bool)
    numbered = np.flatnonzero(is_own & page.has_number & ~page.is_uneven)
    foot = numbered[-1] + 1 if len(numbered) else len(page)
    for position in np.flatnonzero(is_own[:foot] & page.is_uneven[:foot]).tolist():
        is_note[position] = not page.has_number[position] and page.is_note(position)
        if not is_note[position]:
            break  # an error is due
    for position in (foot + np.flatnonzero(is_own[foot:])).tolist():
        if page.is_note(position):
            is_note[position:] = is_own[position:]
            break
    return is_note


def _refuse_uneven(
    page: Page, is_uneven: Bools, is_data: Bools, separator: str | None, request: ReadRequest
) -> NoReturn:
    lines = page.frame.index[is_uneven].tolist()
    cells = page.layout.uneven[lines[0]]
    message = (
        f"The header has {page.width} fields but line {lines[0]} has {len(cells)}: "
        f"{(separator or '').join(cells)[:80]!r}. Complete or remove the line, and put quotes "
        f"around any value that has {separator!r} in it."
    )
    if len(lines) <= _MOST_LINES_NAMED and request.lines is None:
        choice = all_but(lines, page.layout.header_line, int(page.frame.index[is_data][-1]))
        noun = "line" if len(lines) == 1 else "lines"
        message += f" To leave out {noun} {listing(lines)}, add {request.spell('lines', choice)}."
    raise ShrinkwiseError(message)
