"""Open whichever kind of table the user has."""

import sys
import zlib
from pathlib import Path

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.cells.table import interpret
from shrinkwise.data.files.packing import GZIP, ZIP, gunzip
from shrinkwise.data.files.request import FileCells, InputTable, ReadRequest
from shrinkwise.data.files.statistical import read_statistical

# A file's first bytes tell its format, so standard input and misnamed files need no option.
_PARQUET = b"PAR1\x15"
_WORKBOOK = (ZIP, b"\xd0\xcf\x11\xe0")


def read_table(source: str, request: ReadRequest) -> InputTable:
    """Read the requested columns from a file.

    Parameters
    ----------
    source : str
        The path of a text, Excel, Parquet, Stata, SPSS or SAS file, gzipped or not, or "-" for
        standard input.
    request : ReadRequest
        The columns wanted, and how to read them.

    Returns
    -------
    InputTable
        The table, indexed by line or row number.

    Raises
    ------
    ShrinkwiseError
        If the file is unreadable or ambiguous, or lacks a column.
    """
    cells = _cells(_content(source), request)
    if request.lines is not None and cells.layout is None:
        raise ShrinkwiseError(f"{request.spell('lines', request.lines)} is for text and workbooks.")
    return interpret(cells, request)


def _content(source: str) -> bytes:
    name = "standard input" if source == "-" else repr(source)
    if source == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise ShrinkwiseError("Nothing is piped to standard input. Pipe a table, or name a file.")
    try:
        content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
        if content.startswith(GZIP):
            content = gunzip(content)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise ShrinkwiseError(f"Cannot read {name}: {reason}.") from error
    if not content or content.isspace():
        raise ShrinkwiseError(f"Cannot read {name}: it is empty.")
    return content


def _cells(content: bytes, request: ReadRequest) -> FileCells:
    # Each reader is imported only when needed, to keep the start of a command short.
    if content.startswith(_WORKBOOK):
        from shrinkwise.data.files.workbook.sheets import read_workbook

        return read_workbook(content, request)
    if request.sheet is not None:
        option = request.spell("sheet", request.sheet)
        raise ShrinkwiseError(f"{option} is for workbooks, and this file is not one.")
    if content.startswith(_PARQUET):
        from shrinkwise.data.files.parquet import read_parquet

        return read_parquet(content)
    from shrinkwise.data.files.text.delimited import read_delimited

    return read_statistical(content, request) or read_delimited(content, request)
