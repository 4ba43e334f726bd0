"""What a command needs from a file, and what it gets back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Protocol

from shrinkwise.data.files.spelling import Speller, for_shell

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwise.core.arrays import Bools

DECIMAL_MARKS = {"point": ".", "comma": ","}


class ColumnKind(Enum):
    """How the cells of a column are to be read."""

    NUMBER = "numbers; any other text is an error"
    TEXT = "text"
    LABEL = "names of things: whole numbers if that loses nothing, otherwise text"
    FACTOR = "numbers if every cell is one, otherwise text"
    TERM = "numbers if most cells are, and then any other text is an error; otherwise text"
    ANY = "like a term, but text unless its other cells are flags or words for no value"


class RowFilter(Protocol):
    """A condition on rows, which the formula language supplies."""

    @property
    def text(self) -> str: ...

    @property
    def columns(self) -> Mapping[str, ColumnKind]: ...

    def holds(self, rows: pd.DataFrame) -> Bools: ...

    def warn_of_absent_labels(self, rows: pd.DataFrame) -> None: ...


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
        Whether the other columns are used too.
    other_kind : ColumnKind
        How those are read. As terms of a formula, they need names.
    same_unit : tuple of tuples of str
        Columns that share a unit, such as an estimate and its standard error.
    counts, standard_errors : tuple of str
        The columns in these roles, which have pitfalls of their own.
    outcome : str, optional
        The column that names the outcomes of a long table.
    decimal : {".", ","}, optional
        The decimal mark.
    where : RowFilter, optional
        Says which rows to keep.
    spell : callable
        Spells an option in a message, for the shell or for Python.

    The others are the options of `shrinkwise.read`.
    """

    columns: Mapping[str, ColumnKind]
    if_present: Mapping[str, ColumnKind] = field(default_factory=dict)
    all_columns: bool = False
    other_kind: ColumnKind = ColumnKind.TERM
    same_unit: tuple[tuple[str, ...], ...] = ()
    counts: tuple[str, ...] = ()
    standard_errors: tuple[str, ...] = ()
    outcome: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    percent: str | None = None
    brackets: str | None = None
    quotes: str | None = None
    lines: str | None = None
    na: tuple[str, ...] = ()
    flag: tuple[str, ...] = ()
    where: RowFilter | None = None
    keep_totals: bool = False
    keep_codes: bool = False
    spell: Speller = for_shell

    @property
    def names(self) -> list[str]:
        """The columns that the file must have."""
        return list({**self.columns, **(self.where.columns if self.where else {})})

    def kinds(self, header: Sequence[str]) -> dict[str, ColumnKind]:
        """The columns to be read from a file with this header."""
        present = {name: kind for name, kind in self.if_present.items() if name in header}
        return present | dict(self.columns)


@dataclass(frozen=True)
class PageLayout:
    """What surrounds the cells of a file that was laid out for people to read.

    Attributes
    ----------
    header_line : int
    above : tuple of str
        The row above the header, which may hold other names for the columns.
    uneven : mapping of int to list of str
        By line, the rows with more or fewer fields than the header.
    """

    header_line: int
    above: tuple[str, ...] = ()
    uneven: Mapping[int, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class FileCells:
    """The rows under a file's header, indexed by line number, before any text is interpreted."""

    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    separator: str | None = None
    layout: PageLayout | None = None  # None if the format holds one table and nothing else
    descriptions: tuple[str, ...] = ()  # of each column, if the format has them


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
    left_out : mapping of str to int
        The number of rows under the header that are not in the table, by reason.
    """

    data: pd.DataFrame
    as_typed: pd.DataFrame
    notes: tuple[str, ...] = ()
    left_out: Mapping[str, int] = field(default_factory=dict)

    @property
    def left_out_text(self) -> str:
        """Such as "3 rows of notes, from line 33; 1 row by the condition n > 9"."""
        return "; ".join(
            f"{count:,} {'row' if count == 1 else 'rows'} {reason}"
            for reason, count in self.left_out.items()
        )
