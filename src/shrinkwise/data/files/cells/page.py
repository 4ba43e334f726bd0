"""The kinds of row on a page that was laid out for people: data, headings, notes and gaps."""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Ints
from shrinkwise.data.files.cells.codes import is_missing_word
from shrinkwise.data.files.cells.kinds import has_text, is_blank, matches
from shrinkwise.data.files.cells.numerals import MISSING, Numerals
from shrinkwise.data.files.header import YEAR
from shrinkwise.data.files.request import PageLayout, ReadRequest

_SAMPLE_ROWS = 30  # enough to see which columns hold numbers
_FOOT_ROWS = 100
# Roughly the letters of all scripts. Arrow takes milliseconds to prepare the exact class.
_LETTER = r"A-Za-z\x{C0}-\x{1FFF}\x{3040}-\x{D7FF}"
# A number or a date, with any signs around it and perhaps a flag.
_NUMERAL = rf"^[^{_LETTER}0-9]{{0,4}}[0-9][^{_LETTER}]*(?:[{_LETTER}]{{1,3}}[^{_LETTER}]*)?$"
_CREDIT = r"(?i)^\W*(?:(?:data )?sources?|(?:foot)?notes?)\s*(?:\d*\s*:|$)"
# Each marks a note only if the labels of the rows of data do not show it too.
_SIGNS_OF_A_NOTE = (
    _CREDIT,
    r"^[^\pL0-9]{3,}$",  # a rule
    # A footnote's mark, and then words.
    r"^(?:[*#†‡§©¹²³]+|[0-9]{1,2}[./]|[(\[]?\w{1,2}[)\]])(?:\s|\S+\s\S+\s)",
    r"\pL: |https?:|\b(?:19|20)[0-9]{2}\b",  # a detail such as an address or a date
    r"(?:\S+\s+){3}\S+\.$|(?:\S+\s+){7}",  # a sentence
)
_RULE = re.compile(r"[-=]+|[-:]*---[-:]*")
_FIELD_TYPE = re.compile(r"\d+[sdn]")  # under the header of an RDB file, as the USGS writes
_UNIT = re.compile(r"%|[(\[].{2,}[)\]]")


class Page:
    """The rows under a header. Those with a number are data, so most are never looked at twice."""

    def __init__(self, frame: pd.DataFrame, layout: PageLayout, request: ReadRequest) -> None:
        self.frame, self.layout = frame, layout
        self._missing = {*MISSING, *(code.strip().lower() for code in request.na)}
        self.is_uneven: Bools = frame.index.isin(list(layout.uneven))
        numberless = np.arange(len(frame))
        for at in filter(self._holds_numbers, range(self.width)):
            numberless = numberless[~_are_numbers(self._column(at, numberless))]
            if not len(numberless):
                break
        self.has_number = np.ones(len(frame), bool)
        self.has_number[numberless] = False
        self.has_number[self._credits()] = False
        self.filled = self._count_filled(np.flatnonzero(~self.has_number))

    def __len__(self) -> int:
        return len(self.frame)

    def line(self, position: int) -> int:
        """The number in the file of the row at a position."""
        return int(self.frame.index[position])

    def cells(self, position: int) -> list[str]:
        """One row's own fields, as text."""
        row = self.layout.uneven.get(self.line(position)) or self.frame.iloc[position].tolist()
        return ["" if pd.isna(cell) else str(cell).strip() for cell in row]

    def starting_like(self, row: list[str]) -> Ints:
        """The positions of the rows that share the first filled cell of `row`."""
        at = next(at for at, cell in enumerate(row) if cell)
        column = self.frame.iloc[:, at]
        if not has_text(column):
            return np.empty(0, np.int64)
        texts = column.astype("str").array
        return np.flatnonzero((texts == row[at]) | (texts == f"\ufeff{row[at]}"))

    def heading_words(self, position: int) -> list[str]:
        """A row's words in the columns of numbers, unless any might stand for a missing number."""
        cells = self.cells(position)
        words = {at: cells[at] for at in self.number_columns if at < len(cells) and cells[at]}
        for at, word in words.items():
            is_word = any(map(str.isalpha, word)) and not is_missing_word(word)
            if word.lower() in self._missing or not (is_word or _UNIT.fullmatch(word)):
                return []
            twins = np.flatnonzero(self.frame.iloc[:, at].astype("str") == word)
            if any(self.cells(twin) != cells for twin in twins.tolist()):
                return []
        return [] if self._has_label_of_data(position) else list(words.values())

    def _has_label_of_data(self, position: int) -> bool:
        """Whether a row's text recurs in the rows of numbers near it, or has the form of theirs."""
        near = np.arange(max(position - _SAMPLE_ROWS, 0), min(position + _SAMPLE_ROWS, len(self)))
        rows = near[self.has_number[near] & ~self.is_uneven[near]]
        numbers = set(self.number_columns)
        for at, cell in enumerate(self.cells(position)[: self.width]):
            if cell and at not in numbers:
                forms = [_form(label) for label in self._texts(at, rows)]
                if forms.count(_form(cell)) > 1:
                    return True
        return False

    def _is_heading_of_numerals(self, position: int) -> bool:
        """Whether a row numbers the columns, or gives their types or their years."""
        cells = self.cells(position)
        places = [str(at + 1) for at in range(self.width)]
        if cells == [f"({place})" for place in places] or all(map(_FIELD_TYPE.fullmatch, cells)):
            return True
        filled = [at for at, cell in enumerate(cells) if cell]
        are_years = 1 < len(filled) < self.width and all(YEAR.fullmatch(cells[at]) for at in filled)
        if not (are_years or cells == places) or 0 in self.number_columns:
            return False
        below = self._sample[self._sample > position]
        if are_years:
            return not cells[0] and not any(
                YEAR.fullmatch(text) for at in filled for text in self._texts(at, below)[:1]
            )
        return not any(map(str.isdigit, self._texts(0, below)))

    def is_second_header(self, position: int) -> bool:
        """Whether a row at the top has descriptions or units, and cannot be taken for data."""
        if self.is_uneven[position]:
            return False
        if self.has_number[position]:
            return self._is_heading_of_numerals(position)
        cells = self.cells(position)
        if _RULE.fullmatch("".join(cells)):  # or the units of columns that have none
            return True
        words = self.heading_words(position)
        has_no_label = len(words) == len(list(filter(None, cells))) < self.width
        are_units = all(map(_UNIT.fullmatch, words))
        return bool(words) and (len(set(words)) > 1 or has_no_label or are_units)

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.frame.shape[1]

    def is_note(self, position: int) -> bool:
        """Whether a row is a remark, and not a unit that lacks its numbers."""
        text = next(filter(None, self.cells(position)), "")
        if self.is_uneven[position]:
            follows_gap = position > 0 and not self.filled[position - 1]
            if not self.has_number[position] and (follows_gap or not text[:1].isalnum()):
                return True
        elif self.filled[position] > 1:
            return bool(matches([text], _CREDIT)[0]) and _CREDIT in self._signs_of_a_note
        return any(matches([text], sign)[0] for sign in self._signs_of_a_note)

    @cached_property
    def _signs_of_a_note(self) -> list[str]:
        rows = np.flatnonzero(self.has_number & ~self.is_uneven)
        labels = self._column(0, rows).astype("str").unique()
        if not len(rows):  # with no numbers to tell data by, any text may be a label
            return []
        return [sign for sign in _SIGNS_OF_A_NOTE if not matches(labels, sign).any()]

    def _column(self, at: int, positions: Ints) -> pd.Series:
        column = self.frame.iloc[:, at]
        return column if len(positions) == len(column) else column.iloc[positions]

    def _texts(self, at: int, positions: Ints) -> list[str]:
        cells = self.frame.iloc[:, at].array[positions].tolist()
        return ["" if pd.isna(cell) else str(cell).strip() for cell in cells]

    @cached_property
    def number_columns(self) -> list[int]:
        """The positions of the columns whose first values are mostly numbers or dates."""
        return list(filter(self._holds_numbers, range(self.width)))

    @cached_property
    def _sample(self) -> Ints:
        return np.flatnonzero(~self.is_uneven)[:_SAMPLE_ROWS]

    def _holds_numbers(self, at: int) -> bool:
        texts = np.array([text.lower() for text in self._texts(at, self._sample)], object)
        if not any(map(str.isdigit, "".join(texts))):
            return False
        is_number = matches(texts, _NUMERAL)
        words = [t for t in texts[~is_number] if not (t in self._missing or is_missing_word(t))]
        return bool(np.count_nonzero(is_number) >= max(len(words), 1))

    def _credits(self) -> Ints:
        """Lines such as "Source: ONS, 2024", which may by chance have the shape of data."""
        foot = np.arange(max(len(self) - _FOOT_ROWS, 0), len(self))
        is_credit = matches(self._column(0, foot).astype("str"), _CREDIT)
        is_last = ~np.logical_or.accumulate((self.has_number[foot] & ~is_credit)[::-1])[::-1]
        return foot[:0] if (is_credit & ~is_last).any() or is_last.all() else foot[is_credit]

    def _count_filled(self, positions: Ints) -> Ints:
        """Each row's cells with something in them: none, one, or two for any more or a number."""
        filled = np.full(len(self), 2)
        filled[positions] = 0
        for position in positions[self.is_uneven[positions]].tolist():
            filled[position] = min(len(list(filter(None, self.cells(position)))), 2)
        sparse = positions[~self.is_uneven[positions]]
        for at in range(self.width):
            if not len(sparse):
                break
            filled[sparse[~is_blank(self._column(at, sparse))]] += 1
            sparse = sparse[filled[sparse] < 2]
        return filled


def _form(label: str) -> str:
    """What "Smith 2004" shares with "Lee 1999", and "Ward A" with "Ward B"."""
    if any(map(str.isdigit, label)):
        return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", label))
    return re.sub(r"\b[A-Z]$", "A", label)


def _are_numbers(column: pd.Series) -> Bools:
    if not has_text(column):
        return column.notna().to_numpy()
    text = column.astype("str")
    plain = Numerals(text).plain
    return matches(text, _NUMERAL) if plain is None else plain.notna().to_numpy()
