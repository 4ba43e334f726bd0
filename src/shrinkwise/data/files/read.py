"""Open whichever kind of table the user has."""

import gzip
import sys
import zlib
from pathlib import Path

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.columns import interpret
from shrinkwise.data.files.request import FileCells, InputTable, ReadRequest

# A file's first bytes tell its format, so standard input and misnamed files need no option.
_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1\x15"
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(source: str, request: ReadRequest) -> InputTable:
    """Read the requested columns from a file.

    Parameters
    ----------
    source : str
        The path of a CSV, TSV, Excel or Parquet file, gzipped or not, or "-" for standard input.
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
    return interpret(_cells(_content(source), request), request)


def _content(source: str) -> bytes:
    name = "standard input" if source == "-" else repr(source)
    if source == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise ShrinkwiseError("Nothing is piped to standard input. Pipe a table, or name a file.")
    try:
        content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
        if content.startswith(_GZIP):
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise ShrinkwiseError(f"Cannot read {name}: {reason}.") from error
    if not content or content.isspace():
        raise ShrinkwiseError(f"Cannot read {name}: it is empty.")
    return content


def _cells(content: bytes, request: ReadRequest) -> FileCells:
    # Each reader is imported only when needed, to keep the start of a command short.
    if content.startswith(_WORKBOOK):
        from shrinkwise.data.files.workbook import read_workbook

        return read_workbook(content, request)
    if request.sheet is not None:
        raise ShrinkwiseError("--sheet is for workbooks, and this file is not one.")
    if content.startswith(_PARQUET):
        from shrinkwise.data.files.parquet import read_parquet

        return read_parquet(content)
    from shrinkwise.data.files.delimited import read_delimited

    return read_delimited(content, request)
