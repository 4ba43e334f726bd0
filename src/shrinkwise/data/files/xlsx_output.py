"""Write a workbook in which text stays text."""

import datetime
import math
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.format import Format

from shrinkwise.core.errors import ShrinkwiseError

# Excel's own limits.
_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 1_048_576, 16_384, 32_767
_MAX_EXACT_WHOLE = 10**15  # Excel keeps 15 digits


def write_xlsx(table: pd.DataFrame, path: Path) -> None:
    """Write one sheet, with a frozen header that sorts and filters."""
    rows, columns = table.shape
    if rows >= _MAX_ROWS or columns > _MAX_COLUMNS:
        raise ShrinkwiseError(
            f"{rows:,} rows and {columns:,} columns do not fit a sheet, which holds "
            f"{_MAX_ROWS - 1:,} and {_MAX_COLUMNS:,}. Write .csv or .parquet instead."
        )
    try:
        # XlsxWriter keeps rows in files of its own, and leaves them there if it is interrupted.
        with (
            TemporaryDirectory() as folder,
            xlsxwriter.Workbook(
                path, {"constant_memory": True, "use_zip64": True, "tmpdir": folder}
            ) as book,
        ):
            sheet = _SheetWriter(book)
            for at, name in enumerate(table.columns):
                sheet.write_heading(at, str(name))
            for row, cells in enumerate(table.itertuples(index=False, name=None), start=1):
                for at, cell in enumerate(cells):
                    sheet.write(row, at, cell)
            sheet.cells.freeze_panes(1, 0)
            sheet.cells.autofilter(0, 0, rows, columns - 1)
    except FileCreateError as error:
        raise error.args[0] from error  # the OSError that XlsxWriter wrapped


class _SheetWriter:
    """Writes each cell by its type, since XlsxWriter's own `write` makes formulas and links."""

    def __init__(self, book: xlsxwriter.Workbook) -> None:
        self.cells = book.add_worksheet("shrinkwise")
        self.bold = book.add_format({"bold": True})
        self.date = book.add_format({"num_format": "yyyy-mm-dd"})
        self.date_and_time = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})

    def write_heading(self, column: int, name: str) -> None:
        self.cells.set_column(column, column, min(max(len(name) + 4, 12), 40))
        self._write_text(0, column, name, self.bold)

    def write(self, row: int, column: int, cell: Any) -> None:
        if pd.isna(cell) is True:
            return
        if pd.api.types.is_bool(cell):
            self.cells.write_boolean(row, column, cell)
        elif _is_exact_number(cell):
            self.cells.write_number(row, column, cell)
        elif isinstance(cell, datetime.date) and not getattr(cell, "tzinfo", None):
            style = self.date_and_time if isinstance(cell, datetime.datetime) else self.date
            self.cells.write_datetime(row, column, cell, style)
        elif text := str(cell):
            self._write_text(row, column, text)

    def _write_text(self, row: int, column: int, text: str, *style: Format) -> None:
        if len(text) > _MAX_CHARACTERS:
            raise ShrinkwiseError(
                f"Row {row} of column {column + 1} has {len(text):,} characters, and a cell "
                f"holds {_MAX_CHARACTERS:,}. Write .csv or .parquet instead."
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own markup and copy it into the XML unescaped.
            self.cells.write_rich_string(row, column, text[0], text[1], text[2:], *style)
        else:
            self.cells.write_string(row, column, text, *style)


def _is_exact_number(cell: Any) -> bool:
    if pd.api.types.is_integer(cell):
        return abs(int(cell)) < _MAX_EXACT_WHOLE
    return (pd.api.types.is_float(cell) or isinstance(cell, Decimal)) and math.isfinite(cell)
