"""What a command needs from a file, and what it gets back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


class ColumnKind(Enum):
    """How the cells of a column are to be read."""

    NUMBER = "numbers; any other text is an error"
    TEXT = "text"
    LABEL = "names of things: whole numbers if that loses nothing, otherwise text"
    FACTOR = "numbers if every cell is one, otherwise text"
    TERM = "numbers if most cells are, and then any other text is an error; otherwise text"


@dataclass(frozen=True)
class ReadRequest:
    """The columns wanted from a file, and the options that settle what a file leaves open.

    Attributes
    ----------
    columns : mapping of str to ColumnKind
        The columns named by the user. They identify the header row, separator and sheet.
    if_present : mapping of str to ColumnKind
        Further columns, which the file need not have.
    all_columns : bool
        Whether the other columns are used too, as terms of a formula.
    same_unit : tuple of tuples of str
        Columns that share a unit, such as an estimate and its standard error.
    sheet, encoding : str, optional
        The sheet of a workbook, and the encoding of a text file.
    decimal : {".", ","}, optional
        The decimal mark.
    percent : {"points", "fraction"}, optional
        Whether 12% is 12 or 0.12.
    """

    columns: Mapping[str, ColumnKind]
    if_present: Mapping[str, ColumnKind] = field(default_factory=dict)
    all_columns: bool = False
    same_unit: tuple[tuple[str, ...], ...] = ()
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    percent: str | None = None

    def kinds(self, header: Sequence[str]) -> dict[str, ColumnKind]:
        """The columns to be read from a file with this header."""
        present = {name: kind for name, kind in self.if_present.items() if name in header}
        return present | dict(self.columns)


@dataclass(frozen=True)
class FileCells:
    """The rows under a file's header, indexed by line number, before any text is interpreted."""

    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    separator: str | None = None


@dataclass(frozen=True)
class InputTable:
    """A file, ready to be fitted. The frames of a folder are Dask's.

    Attributes
    ----------
    data : DataFrame
        For the fit: the requested columns are converted, and bear the names the user gave.
    as_typed : DataFrame
        For the output: the same rows as the file has them, but with decimal points.
    notes : tuple of str
        Whatever was not plain about the reading.
    """

    data: pd.DataFrame
    as_typed: pd.DataFrame
    notes: tuple[str, ...] = ()
