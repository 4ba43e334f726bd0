"""Turn a table's cells into the columns that a fit needs: numbers, dates, labels."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import default_rng

from shrinkwise.core.errors import listing, warn
from shrinkwise.data.dates import spells_dates
from shrinkwise.data.files.cells.body import Body
from shrinkwise.data.files.cells.codes import (
    MissingCodes,
    is_missing_word,
    refuse_stray_text,
    refuse_uncalculated,
    without_flags,
)
from shrinkwise.data.files.cells.kinds import (
    has_text,
    matches,
    text_cells,
    with_own_type,
    with_whole_numbers,
)
from shrinkwise.data.files.cells.numerals import (
    MISSING,
    WHOLE_NUMBER,
    Notation,
    Numerals,
    refuse_mixed_percent,
    with_leading_signs,
)
from shrinkwise.data.files.request import ColumnKind, ReadRequest
from shrinkwise.data.levels import is_top_coded
from shrinkwise.data.table import Table

# One numeral with any signs around it, such as "(0.5)" or "<3": meant as a number, valid or not.
_MEANT_AS_NUMBER = r"^[^\pL0-9]*[0-9][0-9.,\pZ'’]*(?:e[-+]?[0-9]+)?[^\pL0-9]*$"
_WITH_FLAG = r"^[-+]?[0-9.,]+ \pL{1,3}$"
_FLAGGED_OR_SIGNED = r"^(?:[-+]?[0-9.,]+|:)(?: [a-z]{1,3}|\*+|-)$|^.? ?\(.?[0-9.,]+.?\).?$"
_CODE = "0[0-9]+"
_LONG_ID = "[0-9]{16,}"  # more digits than a float keeps
# With this share of numbers, a column's other text is more likely a slip than a category.
_SHARE_OF_NUMBERS = 0.5
_MOST_DOSES = 10  # a few different cells such as "10 mg" are categories; more are amounts
_SAMPLE_PER_ROOT = 20  # rows sampled, per square root of all rows
_FIRST_LOOK_ROWS = 100  # enough to see that most columns are not TRUE and FALSE


@dataclass(frozen=True)
class Converted:
    """A table, some of whose columns have been given their types."""

    frame: pd.DataFrame
    amounts: list[str]  # the columns that now hold numbers, and not as labels
    notation: Notation
    notes: list[str]


def convert(
    frame: pd.DataFrame, kinds: Mapping[str, ColumnKind], body: Body, request: ReadRequest
) -> Converted:
    """Read each of the named columns as its kind says."""
    table, data, notes = Table(frame), frame.copy(deep=False), []
    codes = {name: MissingCodes.of(request.na, name, kinds[name], frame.columns) for name in kinds}
    # Numerals wait until all are found, since one column may settle the notation of another.
    numerals: dict[str, Numerals] = {}
    for name, kind in kinds.items():
        column = codes[name].without_words(table.series(name))
        if body.separator is None:
            refuse_uncalculated(column)
        values = _values(column, kind, codes[name], request)
        if isinstance(values, Numerals):
            numerals[name], signs = with_leading_signs(values, request)
            notes += signs
        else:
            data[name] = values
            if kind in (ColumnKind.FACTOR, ColumnKind.TERM) and has_text(values):
                notes += _factor_notes(values)

    terms = [name for name in numerals if kinds[name] is not ColumnKind.NUMBER]
    refuse_stray_text(numerals, terms, request, body.advice_on)
    notation = Notation.of(numerals, body.separator, request)
    for name, text in numerals.items():
        data[name] = _numbers(frame[name], notation.read(text, request.spell), kinds[name])
    for names in request.same_unit:
        if request.percent is None and kinds.keys() >= set(names):
            refuse_mixed_percent(numerals, names, request.spell)
    for name in kinds if request.na else ():
        data[name] = codes[name].without_numbers(data[name])
        if declared := _count_values(frame[name]) - _count_values(data[name]):
            notes.append(f"{declared:,} in {name!r} declared missing")
    labels = (ColumnKind.LABEL, ColumnKind.FACTOR)
    amounts = [n for n in kinds if kinds[n] not in labels and data[n].dtype.kind in "fiu"]
    return Converted(data, amounts, notation, notes + _notation_notes(notation, numerals.values()))


def _values(
    column: pd.Series, kind: ColumnKind, codes: MissingCodes, request: ReadRequest
) -> pd.Series | Numerals:
    """The column in its final form, or its numerals."""
    if kind is ColumnKind.LABEL or kind is ColumnKind.TEXT:
        return _labels(column, kind)
    if not has_text(column):
        return with_own_type(column)
    bare = codes.without_words(without_flags(column, request.flag))
    text = Numerals(text_cells(bare))
    if text.plain is None or column.dtype == object:
        if spells_dates(_without_missing_marks(column.iloc[:_FIRST_LOOK_ROWS])):
            return _without_missing_marks(column)
        if (booleans := _booleans(column)) is not None:
            return booleans
    holds_numbers = _holds_numbers(bare, text, kind)
    if holds_numbers and kind is ColumnKind.ANY:
        holds_numbers = _is_surely_numbers(text, request)
    return text if holds_numbers else _labels(column, ColumnKind.TEXT)


def _count_values(column: pd.Series) -> int:
    return int((_without_missing_marks(column) if has_text(column) else column).count())


def _notation_notes(notation: Notation, columns: Iterable[Numerals]) -> list[str]:
    notes = []
    if notation.decimal == ",":
        notes.append("decimal commas")
    if any(column.has_percent for column in columns):
        notes.append(f"1% read as {1 / notation.percent_divisor:g}")
    return notes


def _without_missing_marks(column: pd.Series) -> pd.Series:
    text = column.astype("str").str.strip()
    return text.mask(text.str.lower().isin(MISSING))


def _booleans(column: pd.Series) -> pd.Series | None:
    """A column of TRUE and FALSE as booleans, or as 1, 0 and NaN if it has gaps."""
    first = column.iloc[:_FIRST_LOOK_ROWS].astype("str").fillna("").str.strip().str.lower()
    if not first.isin(["true", "false", *MISSING]).all():
        return None
    words = Numerals(column.astype("str")).tidy
    if words.empty or not words.isin(["true", "false"]).all():
        return None
    booleans = words == "true"
    return booleans if len(words) == len(column) else booleans.astype(float).reindex(column.index)


def _holds_numbers(column: pd.Series, text: Numerals, kind: ColumnKind) -> bool:
    if kind is ColumnKind.NUMBER:
        return True
    if text.plain is not None:
        return bool((text.plain > np.floor(text.plain)).any()) or not _has_codes(text.cells)
    if kind is ColumnKind.FACTOR:
        return text.stray.empty and not _has_codes(text.cells)
    if text.are_bands:
        return False
    every_cell = Numerals(column.astype("str")) if column.dtype == object else text
    counts = every_cell.tidy.value_counts()
    if is_top_coded(counts.index.tolist()):
        return False
    numeric = matches(counts.index, _MEANT_AS_NUMBER)
    if numeric.all() and _has_codes(text.cells):
        return False
    has_flag = matches(counts.index, _WITH_FLAG)
    if np.count_nonzero(has_flag) > _MOST_DOSES:
        numeric = numeric | has_flag
    share_of_distinct = numeric.mean() if len(numeric) else 1
    share_of_cells = counts[numeric].sum() / max(counts.sum(), 1)
    return bool(max(share_of_distinct, share_of_cells) >= _SHARE_OF_NUMBERS)


def _is_surely_numbers(text: Numerals, request: ReadRequest) -> bool:
    """Whether a column of mostly numerals holds amounts, where no use of it says so."""
    if text.cells.iloc[:_FIRST_LOOK_ROWS].str.fullmatch(_LONG_ID).any():
        return False
    stray = text.stray.unique()
    words = [
        cell for cell in stray[~matches(stray, _FLAGGED_OR_SIGNED)] if not is_missing_word(cell)
    ]
    if words:
        warn(
            f"Column {text.cells.name!r} is read as text: it has {words[0]!r} among its numbers. "
            f"If that stands for a missing value, add {request.spell('na', words[:1])}; to say "
            f"that it is text, {request.spell('text', [str(text.cells.name)])}."
        )
    return not words


def _has_codes(cells: pd.Series) -> bool:
    """Whether any cell is like 007, which is a name and not an amount."""
    return bool(cells.str.fullmatch(_CODE).any())


def _numbers(column: pd.Series, numbers: pd.Series, kind: ColumnKind) -> pd.Series:
    """The numbers read from a column's text, joined by those that it held as numbers."""
    if column.dtype == object:
        others = column.where(text_cells(column).isna()).to_frame()
        numbers = numbers.fillna(pd.Series(Table(others).numbers(column.name), column.index))
    # Whole numbers make better names for the levels of C(x), and better ids.
    prefers_whole = kind in (ColumnKind.FACTOR, ColumnKind.ANY) and not numbers.hasnans
    return with_whole_numbers(numbers) if prefers_whole else numbers


def _labels(column: pd.Series, kind: ColumnKind) -> pd.Series:
    """Text without stray spaces, with each accent stored in one way, and missing if empty."""
    if kind is ColumnKind.LABEL and not has_text(column):
        return column
    text = column.astype("str").str.strip()
    parts = (text.iloc[:_FIRST_LOOK_ROWS], text)  # the first few usually spare the rest
    if kind is ColumnKind.LABEL and all(part.str.fullmatch(WHOLE_NUMBER).all() for part in parts):
        return text.astype("int64[pyarrow]").astype(np.int64)
    if not text.dropna().str.isascii().all():
        text = text.str.normalize("NFC")
    text = text.mask(text == "")
    _warn_of_lookalikes(text)
    return text


def _warn_of_lookalikes(labels: pd.Series) -> None:
    # If labels typically recur, so many rows at random almost surely show a repeat.
    size = min(len(labels), _SAMPLE_PER_ROOT * math.isqrt(len(labels)) + _FIRST_LOOK_ROWS)
    sample = labels if size == len(labels) else labels.sample(size, random_state=default_rng(0))
    if sample.dropna().is_unique:  # ids, where "a" and "A" may well be two things
        return
    distinct = pd.Series(labels.dropna().unique())
    keys = distinct.str.normalize("NFKC").str.lower().str.rstrip(".")
    alike = distinct[keys.duplicated(keep=False)].sort_values(key=lambda text: keys[text.index])
    if len(alike):
        warn(
            f"Column {labels.name!r} has labels that differ only in letter case or form: "
            f"{listing([repr(label) for label in alike], shown=6)}. They count as different; "
            "if they are the same, spell them alike."
        )


def _factor_notes(labels: pd.Series) -> list[str]:
    levels = pd.Series(labels.dropna().unique(), dtype="str")
    notes = [
        f"{level!r} in {labels.name!r} is a category, not a missing value"
        for level in levels[levels.str.lower().isin(["na", "n/a", "#n/a", "nan", "null"])]
    ]
    if _has_codes(levels):
        notes.append(f"{labels.name!r} holds categories, as its leading zeros show")
    return notes


def with_decimal_points(frame: pd.DataFrame, skipped: list[int], is_known: bool) -> pd.DataFrame:
    """Rewrite the number columns that show a decimal comma, or all if the file is known to."""
    rewritten = frame.copy(deep=False)
    for at, (_, column) in enumerate(frame.items()):
        if at in skipped or not has_text(column):
            continue
        text = Numerals(text_cells(column))
        if text.valid(",").all() and (is_known or text.count_only_valid(",")):
            is_numeral = column.index.isin(text.bare.index)
            rewritten.isetitem(at, column.mask(is_numeral, Notation(",").with_points(text.cells)))
    return rewritten
