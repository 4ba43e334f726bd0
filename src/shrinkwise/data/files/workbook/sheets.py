"""Read the sheet of a workbook that holds the columns asked for."""

import io
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from shrinkwise.core.arrays import LARGEST_EXACT_WHOLE
from shrinkwise.core.errors import ShrinkwiseError, listing, suggest
from shrinkwise.data.files.cells.codes import UNCALCULATED
from shrinkwise.data.files.cells.kinds import with_own_type, with_whole_numbers
from shrinkwise.data.files.header import HEADER_SEARCH_ROWS, Likeness, best_header, names_found
from shrinkwise.data.files.lines import only_lines
from shrinkwise.data.files.packing import ZIP, refuse_unpacked_size
from shrinkwise.data.files.request import FileCells, PageLayout, ReadRequest
from shrinkwise.data.files.workbook.survey import (
    BOOK,
    OPEN_DOCUMENT,
    Merged,
    merged_in_open_document,
    survey,
    survey_open_document,
)

_BINARY_BOOK = "xl/workbook.bin"

Rows = list[list[Any]]


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet
    uncalculated: list[tuple[int, int]]
    merged: list[Merged]

    @property
    def corner(self) -> tuple[int, int]:
        """The numbers of empty rows above the cells, and of empty columns before them."""
        return self.cells.start or (0, 0)

    def rows(self, lines: str | None, count: int | None = None) -> Rows:
        """The rows as a spreadsheet shows them, from the first that is used."""
        rows: Rows = self.cells.to_python(nrows=None if lines else count, preserve_errors=True)
        if not rows:
            return rows
        top, left = self.corner
        for row, column in self.uncalculated:
            if 0 <= row - top < len(rows) and column >= left:
                cells = rows[row - top]
                cells += [""] * (column - left + 1 - len(cells))
                cells[column - left] = UNCALCULATED
        if self.uncalculated:  # a column of nothing else lies outside calamine's range
            width = max(map(len, rows))
            rows = [cells + [""] * (width - len(cells)) for cells in rows]
        for (first_row, first), (last_row, last) in self.merged:
            if first_row >= top and first >= left:
                _fill(rows[first_row - top : last_row - top + 1], first - left, last - left + 1)
        if lines is None:
            return rows
        empty = [""] * len(rows[0])
        return only_lines([empty] * top + rows, lines, empty)[top:]


def read_workbook(content: bytes, request: ReadRequest) -> FileCells:
    """Find the sheet and its header row, and return the cells below with their own types."""
    try:
        archive = _open_archive(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [_load(book, name, archive) for name in _sheet_names(book, request.sheet)]
    except (CalamineError, BadZipFile, ParseError, KeyError, zlib.error) as error:
        raise ShrinkwiseError(
            f"The file cannot be read as a workbook ({error}). Save it again as xlsx or CSV."
        ) from error
    sheet, position = _choose(sheets, request)
    rows = sheet.rows(request.lines)
    header_row = sheet.corner[0] + position + 1
    header, below = _texts(rows[position]), rows[position + 1 :]
    index = pd.RangeIndex(header_row + 1, header_row + 1 + len(below), name="row")
    columns = zip(*below, strict=True) if below else [()] * len(header)
    frame = pd.DataFrame({at: _column(cells, index) for at, cells in enumerate(columns)})
    notes = [f"sheet {sheet.cells.name!r}"] if len(book.sheet_names) > 1 else []
    if header_row > 1:
        notes.append(f"header on row {header_row}")
    if any(last_row >= header_row for _, (last_row, _) in sheet.merged):
        notes.append("merged cells hold their value in every row")
    layout = PageLayout(header_row, tuple(_texts(rows[position - 1])) if position else ())
    return FileCells(frame.set_axis(header, axis=1), tuple(notes), layout=layout)


def _open_archive(content: bytes) -> ZipFile | None:
    """The zip archive that every kind of workbook is, but for xls."""
    if not content.startswith(ZIP):
        return None
    archive = ZipFile(io.BytesIO(content))
    if not {BOOK, _BINARY_BOOK, OPEN_DOCUMENT} & set(archive.namelist()):
        files = listing([repr(name) for name in archive.namelist()])
        raise ShrinkwiseError(f"The file is a zip archive of {files}. Unpack it first.")
    refuse_unpacked_size(sum(each.file_size for each in archive.infolist()), len(content))
    if OPEN_DOCUMENT in archive.namelist():
        survey_open_document(archive)
    return archive


def _sheet_names(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets if sheet.name.casefold() == wanted.casefold()]
    if not names:
        raise ShrinkwiseError(f"There is no sheet {wanted!r}. {suggest(wanted, book.sheet_names)}")
    return names


def _load(book: CalamineWorkbook, name: str, archive: ZipFile | None) -> _Sheet:
    parts = archive.namelist() if archive else []
    if archive and OPEN_DOCUMENT in parts:
        cells = book.get_sheet_by_name(name, load_merged_cells=False)
        return _Sheet(cells, [], merged_in_open_document(archive, name))
    uncalculated, has_merges = survey(archive, name) if archive and BOOK in parts else ([], True)
    cells = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    return _Sheet(cells, uncalculated, cells.merged_cell_ranges if has_merges else [])


def _fill(rows: Rows, start: int, stop: int) -> None:
    """Give all cells of a merged range its value. A title or a note stays in one column."""
    if not rows or start >= len(rows[0]):
        return
    value, width = rows[0][start], len(rows[0][start:stop])
    if isinstance(value, str) and len([cell for cell in rows[0] if cell != ""]) == 1:
        width = 1
    for row in rows:
        row[start : start + width] = [value] * width


def _choose(sheets: list[_Sheet], request: ReadRequest) -> tuple[_Sheet, int]:
    """The sheet that has the columns, and the position of its header among its rows."""
    names, found = request.names, []
    for count in (HEADER_SEARCH_ROWS, None):  # further down only if need be
        found = [
            (sheet, *_find_header(rows, names))
            for sheet in sheets
            if (rows := sheet.rows(request.lines, count))
        ]
        complete = [each.cells.name for each, _, like in found if like.names_found == len(names)]
        if len(complete) > 1:
            problem = "all have these columns" if names else "all have cells"
            raise ShrinkwiseError(
                f"Sheets {listing([repr(name) for name in complete])} {problem}. "
                f"Choose one, as in {request.spell('sheet', complete[0])}."
            )
        if complete:
            break
    if not found:
        raise ShrinkwiseError("The workbook is empty.")
    return max(found, key=lambda each: each[2])[:2]


def _find_header(rows: Rows, names: Collection[str]) -> tuple[int, Likeness]:
    first = next((at for at, row in enumerate(rows) if any(cell != "" for cell in row)), 0)
    stop = first + HEADER_SEARCH_ROWS
    position, likeness = best_header([_texts(row) for row in rows[first:stop]], names)
    if likeness.names_found < len(names):
        for at, row in enumerate(rows[stop:], stop):
            if names_found([cell for cell in row if isinstance(cell, str)], names) == len(names):
                return at, Likeness(len(names), is_full=True)
    return first + position, likeness


def _texts(row: list[Any]) -> list[str]:
    return [str(_plain(cell)) for cell in row]


def _column(cells: tuple[object, ...], index: pd.Index) -> pd.Series:
    """Cells of one type get that type; a mixture stays a mixture."""
    types = set(map(type, cells))
    if types == {float}:
        return with_whole_numbers(pd.Series(np.array(cells), index))
    if types == {str} and "" not in cells:
        return pd.Series(cells, index, dtype="str")
    values = [None if cell == "" else _plain(cell) for cell in cells]
    return with_own_type(pd.Series(values, index, dtype=object))


def _plain(cell: object) -> object:
    if isinstance(cell, CellError):
        return cell.value
    # Excel stores every number as a float, which would turn the id 7 into 7.0.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < LARGEST_EXACT_WHOLE:
        return int(cell)
    return cell
