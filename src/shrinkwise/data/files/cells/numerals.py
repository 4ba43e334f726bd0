"""Read numbers as people type them: 1,234.5 or 1.234,5, 12%, $3, −4, (4) or 4-."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.request import ReadRequest
from shrinkwise.data.files.spelling import Speller
from shrinkwise.data.table import Table

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".")
WHOLE_NUMBER = "0|-?[1-9][0-9]{0,14}"  # as a program would print it, and exact in a spreadsheet

_FIRST_CELLS = 100
_OTHER_MARK = {".": ",", ",": "."}
_CURRENCY_SIGNS = "$€£¥₹"
_CURRENCY = f"[{_CURRENCY_SIGNS}]"
_SPACERS = " \u00a0\u202f\u2009'’"  # between thousands, whichever the decimal mark
_AMOUNT = f"[{_CURRENCY_SIGNS}]? ?[.,]?[0-9][0-9.,{_SPACERS}]*[%{_CURRENCY_SIGNS}]?"
_IN_BRACKETS = rf"^\s*({_CURRENCY}?) ?\( ?({_AMOUNT}) ?\)( ?[%{_CURRENCY_SIGNS}]?)\s*$"
_TRAILING_MINUS = rf"^\s*({_AMOUNT})[-−]\s*$"


def _numeral(decimal: str) -> str:
    thousands = f"[{_OTHER_MARK[decimal]}{_SPACERS}]"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if decimal == "." else ""  # as in India
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+{lakhs})"
    plain = f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[-+]?[0-9]+)?"
    return f"[-+]?(?:{plain}|inf|infinity)"


class Numerals:
    """A column of text that should hold numbers. Missing cells are left out.

    Parameters
    ----------
    cells : Series of str
        Named, and indexed by line.
    """

    def __init__(self, cells: pd.Series) -> None:
        self.cells = cells
        self.plain = _cast(cells)

    @cached_property
    def tidy(self) -> pd.Series:
        """The cells that are not missing, in lower case and with ordinary minus signs."""
        text = self.cells.dropna().str.strip().str.lower().str.replace("[−–]", "-", regex=True)
        return text[~text.isin(MISSING)]

    @cached_property
    def bare(self) -> pd.Series:
        """`tidy` without a percent sign, a currency sign or the ± of a margin of error."""
        text = self.tidy.str.replace(
            f"^(?:(?:±|[+]/?-) ?{_CURRENCY}?|([-+]?){_CURRENCY} ?)", r"\1", regex=True
        )
        return text.str.replace(f"[{_SPACERS}]?(?:%|{_CURRENCY})$", "", regex=True)

    @cached_property
    def has_percent(self) -> bool:
        """Whether any cell is a percentage."""
        return self.plain is None and bool(self.tidy.str.endswith("%").any())

    def valid(self, decimal: str) -> pd.Series:
        """Which cells of `bare` are numbers if this is the decimal mark."""
        return self.bare.str.fullmatch(_numeral(decimal))

    @cached_property
    def stray(self) -> pd.Series:
        """The cells that are neither missing nor numbers, whichever the decimal mark."""
        if self.plain is not None:
            return self.cells.iloc[:0]
        others = self.bare[~self.valid(".")]
        return self.cells.loc[others.index[~others.str.fullmatch(_numeral(","))]].str.strip()

    @property
    def are_bands(self) -> bool:
        """Whether the cells are like 25-, 30- and 35-, which name ranges and are not negative."""
        parts = self.tidy.iloc[:_FIRST_CELLS], self.tidy  # the first few usually spare the rest
        return all(len(part) and part.str.fullmatch("[0-9]+-").all() for part in parts)

    def count_only_valid(self, decimal: str) -> int:
        """How many cells are numbers with this decimal mark and not with the other."""
        return int((self.valid(decimal) & ~self.valid(_OTHER_MARK[decimal])).sum())

    def refuse(self, where: pd.Series, problem: str, fix: str) -> None:
        """Raise if any cell is marked, naming the column, the lines and the cells."""
        marked = where.reindex(self.cells.index, fill_value=False).to_numpy(bool)
        Table(self.cells.to_frame()).refuse(marked, self.cells.name, problem, fix)


@dataclass(frozen=True)
class Notation:
    """How one file writes its numbers."""

    decimal: str = "."
    decimal_is_known: bool = True  # so that 1.234, or 1,234 with a decimal comma, is near 1
    groups_thousands: bool = False  # so that the other of the two is over a thousand
    percent_divisor: int = 1

    @classmethod
    def of(
        cls,
        columns: Mapping[str, Numerals],
        separator: str | None,
        request: ReadRequest,
    ) -> Notation:
        """Learn the notation from the cells that can be read in only one way."""
        decimal, divisor = request.decimal, 100 if request.percent == "fraction" else 1
        if decimal is not None:
            return cls(
                decimal, decimal_is_known=True, groups_thousands=True, percent_divisor=divisor
            )
        # Semicolons are the separator of countries that write a thousand as 1.000.
        points_are_usual = separator != ";"
        formatted = [column for column in columns.values() if column.plain is None]
        if points_are_usual and not any(
            column.bare.str.contains(",").any() for column in formatted
        ):
            return cls(percent_divisor=divisor)
        evidence = {
            mark: sum(column.count_only_valid(mark) for column in columns.values()) for mark in ".,"
        }
        decimal = max(evidence, key=lambda mark: evidence[mark])
        two_marks = f"[{_OTHER_MARK[decimal]}].*[.,]"
        groups_thousands = any(
            (column.valid(decimal) & column.bare.str.contains(two_marks)).any()
            for column in formatted
        )
        decimal_is_known = evidence[decimal] > 0 or points_are_usual
        return cls(decimal, decimal_is_known, groups_thousands, divisor)

    def read(self, column: Numerals, spell: Speller) -> pd.Series:
        """A column that has no stray cells, as floats."""
        if column.plain is not None and self.decimal == "." and self.decimal_is_known:
            return column.plain
        self._refuse_unreadable(column, spell)
        divisor = self.percent_divisor if column.has_percent else 1
        numbers = self.with_points(column.bare).astype("float64[pyarrow]").astype(float)
        return numbers.reindex(column.cells.index) / divisor

    def with_points(self, numerals: pd.Series) -> pd.Series:
        """Numerals with a decimal point and nothing between their thousands."""
        thousands = f"[{_OTHER_MARK[self.decimal]}{_SPACERS}]"
        return numerals.str.replace(thousands, "", regex=True).str.replace(self.decimal, ".")

    def _refuse_unreadable(self, column: Numerals, spell: Speller) -> None:
        other = _OTHER_MARK[self.decimal]
        valid, valid_otherwise = column.valid(self.decimal), column.valid(other)
        options = f"{spell('decimal', 'point')} or {spell('decimal', 'comma')}"
        column.refuse(
            ~valid,
            f"the decimal mark {other!r} instead of {self.decimal!r}",
            f"Use one decimal mark throughout the file, and say which with {options}. If the "
            f"cells are labels, add {spell('text', [str(column.cells.name)])}.",
        )
        unsettled = ""  # the marks that could be read in either way
        if not self.groups_thousands:
            unsettled += other
        if not self.decimal_is_known:
            unsettled += self.decimal
        if unsettled:
            column.refuse(
                valid_otherwise & column.bare.str.contains(f"[{unsettled}]"),
                "ambiguous numbers",
                "The mark could start the decimals or separate thousands: say which the decimal "
                f"mark is, with {options}.",
            )
        if column.has_percent:
            column.refuse(
                ~column.tidy.str.endswith("%") & column.bare.str.contains("[1-9]"),
                "numbers without a percent sign among its percentages",
                "Write them all in one way.",
            )
        signs = column.tidy.str.replace(f"[^{_CURRENCY_SIGNS}]", "", regex=True)
        if len(currencies := signs[signs != ""].unique()) > 1:
            column.refuse(signs == currencies[1], "a second currency", "Convert to one.")


def with_leading_signs(column: Numerals, request: ReadRequest) -> tuple[Numerals, list[str]]:
    """The column with (4) and 4- written as -4, and a note of each that it has."""
    if column.stray.empty:
        return column, []
    cells, notes = column.cells, []
    has_minus = column.bare.str.match("-[0-9.,]").any()
    if column.stray.str.match(_TRAILING_MINUS).any() and not (has_minus or column.are_bands):
        cells = cells.str.replace(_TRAILING_MINUS, r"-\1", regex=True)
        notes.append(f"trailing minus signs in {cells.name!r}")
    if column.stray.str.match(_IN_BRACKETS).any():
        in_brackets = column.tidy.str.match(_IN_BRACKETS)
        # Standard errors are put in brackets too: in a column of their own, or on every other row.
        may_be_errors = in_brackets.all() or (
            in_brackets.iloc[1::2].all() and not in_brackets.iloc[::2].any()
        )
        if request.brackets is None and (may_be_errors or has_minus):
            column.refuse(
                in_brackets,
                "numbers in brackets",
                f"Say what they are, with {request.spell('brackets', 'negative')} or "
                f"{request.spell('brackets', 'positive')}.",
            )
        meaning = request.brackets or "negative"
        sign = "-" if meaning == "negative" else ""
        cells = cells.str.replace(_IN_BRACKETS, rf"{sign}\1\2\3", regex=True)
        notes.append(f"numbers in brackets in {cells.name!r} read as {meaning}")
    return (Numerals(cells) if notes else column), notes


def refuse_mixed_percent(
    columns: Mapping[str, Numerals], same_unit: tuple[str, ...], spell: Speller
) -> None:
    """Refuse percentages beside bare numbers in the same unit, where 3 could be 3% or 300%."""
    signed = [name for name in same_unit if name in columns and columns[name].has_percent]
    bare = [name for name in same_unit if name not in signed]
    if signed and bare:
        raise ShrinkwiseError(
            f"Column {signed[0]!r} has percent signs and {bare[0]!r} has none, so their scales may "
            f"differ. Use {spell('percent', 'points')} to read 12% as 12, or "
            f"{spell('percent', 'fraction')} for 0.12."
        )


def _cast(cells: pd.Series) -> pd.Series | None:
    """The floats of a column of plain numerals and gaps, which is the usual case and quick."""
    texts = pa.array(cells)
    is_gap = pc.or_(pc.equal(texts, ""), pc.equal(texts, "NA"))
    if pc.any(is_gap).as_py():
        texts = pc.if_else(is_gap, None, texts)
    try:
        texts[:_FIRST_CELLS].cast(pa.float64())  # Arrow is slow to fail on many cells
        numbers = texts.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return pd.Series(numbers.to_numpy(zero_copy_only=False), cells.index)
