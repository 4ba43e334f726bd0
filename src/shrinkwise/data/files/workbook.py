"""Read the sheet of a workbook that holds the columns asked for."""

import io
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from shrinkwise.core.errors import ShrinkwiseError, listing, suggest
from shrinkwise.data.files.header import HEADER_SEARCH_ROWS, Likeness, likeness
from shrinkwise.data.files.numerals import LARGEST_EXACT_WHOLE
from shrinkwise.data.files.request import FileCells, ReadRequest


class _SheetHeader(NamedTuple):
    sheet: CalamineSheet
    header_position: int  # among the sheet's rows, counting from its first used one
    likeness: Likeness


def read_workbook(content: bytes, request: ReadRequest) -> FileCells:
    """Find the sheet and its header row, and return the cells below with their own types."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = _sheet_names(book, request.sheet)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as error:
        raise ShrinkwiseError(
            f"The file cannot be read as a workbook ({error}). Save it again as xlsx or CSV."
        ) from error
    sheet, position, _ = _choose(sheets, request.columns)
    header, *rows = sheet.to_python(preserve_errors=True)[position:]
    empty_rows_above = sheet.start[0] if sheet.start else 0
    header_row = empty_rows_above + position + 1
    index = pd.RangeIndex(header_row + 1, header_row + 1 + len(rows), name="row")
    frame = pd.DataFrame(
        {at: _column([row[at] for row in rows], index) for at in range(len(header))}
    )
    notes = [f"sheet {sheet.name!r}"] if len(book.sheet_names) > 1 else []
    if header_row > 1:
        notes.append(f"header on row {header_row}")
    return FileCells(frame.set_axis([str(_plain(cell)) for cell in header], axis=1), tuple(notes))


def _sheet_names(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets if sheet.name.casefold() == wanted.casefold()]
    if not names:
        raise ShrinkwiseError(f"There is no sheet {wanted!r}. {suggest(wanted, book.sheet_names)}")
    return names


def _choose(sheets: list[CalamineSheet], names: Collection[str]) -> _SheetHeader:
    candidates = []
    for sheet in sheets:
        rows = sheet.to_python(nrows=HEADER_SEARCH_ROWS)
        scores = [likeness([_plain(cell) for cell in row], names) for row in rows]
        if scores:
            candidates.append(_SheetHeader(sheet, scores.index(max(scores)), max(scores)))
    if not candidates:
        raise ShrinkwiseError("The workbook is empty.")
    complete = [each.sheet.name for each in candidates if each.likeness.names_found == len(names)]
    if len(complete) > 1:
        raise ShrinkwiseError(
            f"Sheets {listing([repr(name) for name in complete])} all have these columns. "
            f"Choose one, as in --sheet {complete[0]!r}."
        )
    return max(candidates, key=lambda each: each.likeness)


def _column(cells: list[object], index: pd.Index) -> pd.Series:
    """Cells of one type get that type; a mixture stays a mixture."""
    values = [None if cell == "" else _plain(cell) for cell in cells]
    column = pd.Series(values, index, dtype=object)
    whole = pd.api.types.infer_dtype(column) == "integer"
    return column.astype("Int64") if whole else column.infer_objects()


def _plain(cell: object) -> object:
    if isinstance(cell, CellError):
        return cell.value
    # Excel stores every number as a float, which would turn the id 7 into 7.0.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < LARGEST_EXACT_WHOLE:
        return int(cell)
    return cell
