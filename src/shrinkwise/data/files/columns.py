"""Turn a file's cells into the columns that a fit needs, and keep the originals for the output."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwise.core.errors import ShrinkwiseError, listing, warn
from shrinkwise.data.dates import spells_dates
from shrinkwise.data.files.header import locate
from shrinkwise.data.files.numerals import (
    LARGEST_EXACT_WHOLE,
    MISSING,
    WHOLE_NUMBER,
    Notation,
    Numerals,
    refuse_mixed_percent,
)
from shrinkwise.data.files.request import ColumnKind, FileCells, InputTable, ReadRequest
from shrinkwise.data.table import Table

# One numeral with any signs around it, such as "(0.5)" or "<3": meant as a number, valid or not.
# It goes straight to Arrow, since some versions of pandas refuse its Unicode classes.
_MEANT_AS_NUMBER = r"^[^\pL0-9]*[0-9][0-9.,\pZ'’]*(?:e[-+]?[0-9]+)?[^\pL0-9]*$"
_CODE = "0[0-9]+"
# With this share of numbers, a column's other text is more likely a slip than a category.
_SHARE_OF_NUMBERS = 0.5
_FIRST_LOOK_ROWS = 100  # enough to see that most columns are not TRUE and FALSE


def interpret(cells: FileCells, request: ReadRequest) -> InputTable:
    """Convert the requested columns, with errors that name the line."""
    as_typed = _without_blanks(cells.frame)
    header = list(as_typed.columns)
    kinds = request.kinds(header)
    positions = locate(kinds, header)
    if as_typed.empty:
        raise ShrinkwiseError("The file has a header but no rows of data.")
    notes = list(cells.notes)

    stand_ins = {at: f"column {at + 1}" for at, name in enumerate(header) if not name}
    as_typed = _renamed(as_typed, stand_ins)
    data = _renamed(as_typed, {at: name for name, at in positions.items()})
    if request.all_columns:
        data = data.drop(columns=list(stand_ins.values()))
        notes += [f"{name} has no name and is not used" for name in stand_ins.values()]
        kinds = dict.fromkeys(data.columns, ColumnKind.TERM) | kinds

    # Numerals wait until all are found, since one column may settle the notation of another.
    table = Table(data.copy(deep=False))
    numerals = {}
    for name, kind in kinds.items():
        column = table.series(name)
        if kind is ColumnKind.LABEL or kind is ColumnKind.TEXT:
            data[name] = _labels(column, kind)
        elif not _has_text(column):
            data[name] = column.infer_objects()
        elif spells_dates(_without_missing_marks(column.iloc[:_FIRST_LOOK_ROWS])):
            data[name] = _without_missing_marks(column)
        elif (booleans := _booleans(column)) is not None:
            data[name] = booleans
        elif _holds_numbers(column, candidate := Numerals(_text_cells(column)), kind):
            numerals[name] = candidate
        else:
            data[name] = _labels(column, ColumnKind.TEXT)
            notes += _factor_notes(data[name])

    notation = Notation.of(numerals, cells.separator, request.decimal, request.percent)
    for name, text in numerals.items():
        data[name] = _numbers(table.series(name), text, notation, kinds[name])
    if request.percent is None:
        for names in request.same_unit:
            refuse_mixed_percent(numerals, names)
    notes += _notation_notes(notation, numerals.values())
    if notation.decimal == "," or not notation.decimal_is_known:
        labels = [at for name, at in positions.items() if name not in numerals]
        as_typed = _with_decimal_points(as_typed, labels, notation.decimal_is_known)
    return InputTable(data, as_typed, tuple(notes))


def _renamed(frame: pd.DataFrame, names: dict[int, str]) -> pd.DataFrame:
    """Rename columns by position, since a file's names may repeat."""
    return frame.set_axis([names.get(at, name) for at, name in enumerate(frame.columns)], axis=1)


def _notation_notes(notation: Notation, columns: Iterable[Numerals]) -> list[str]:
    notes = []
    if notation.decimal == ",":
        notes.append("decimal commas")
    if any(column.has_percent for column in columns):
        notes.append(f"1% read as {1 / notation.percent_divisor:g}")
    return notes


def _without_blanks(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows with nothing in them, and the columns with neither a name nor a value."""
    frame = frame.rename(columns=str.strip)
    blank = np.arange(len(frame))
    for _, column in frame.items():
        blank = blank[_is_blank(column.iloc[blank])]
    used = [bool(name) or not _is_blank(column).all() for name, column in frame.items()]
    return frame.loc[:, used].drop(index=frame.index[blank])


def _is_blank(column: pd.Series) -> np.ndarray:
    blank = column.isna()
    if _has_text(column):
        blank |= _text_cells(column).str.strip() == ""
    return blank.to_numpy()


def _has_text(column: pd.Series) -> bool:
    if column.dtype == object:
        return any(isinstance(cell, str) for cell in column)
    return isinstance(column.dtype, pd.StringDtype)


def _text_cells(column: pd.Series) -> pd.Series:
    """The cells that are text. In a workbook, others of the same column may be true numbers."""
    if column.dtype == object:
        column = column.where([isinstance(cell, str) for cell in column])
    return column.astype("str")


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
        return bool((text.plain % 1 > 0).any()) or not _has_codes(text.cells)
    if kind is ColumnKind.FACTOR:
        return bool((text.valid(".") | text.valid(",")).all()) and not _has_codes(text.cells)
    counts = Numerals(column.astype("str")).tidy.value_counts()
    distinct = pa.array(counts.index, pa.large_string())
    numeric = np.asarray(pc.match_substring_regex(distinct, _MEANT_AS_NUMBER), bool)
    if numeric.all():
        return not _has_codes(text.cells)
    share_of_distinct = np.count_nonzero(numeric) / len(numeric)
    share_of_cells = counts[numeric].sum() / counts.sum()
    return bool(max(share_of_distinct, share_of_cells) >= _SHARE_OF_NUMBERS)


def _has_codes(cells: pd.Series) -> bool:
    """Whether any cell is like 007, which is a name and not an amount."""
    return bool(cells.str.fullmatch(_CODE).any())


def _numbers(column: pd.Series, text: Numerals, notation: Notation, kind: ColumnKind) -> pd.Series:
    advice = "" if kind is ColumnKind.NUMBER else f" For categories, add --text {column.name!r}."
    numbers = notation.read(text, advice)
    if column.dtype == object:
        others = column.where(text.cells.isna()).to_frame()
        numbers = numbers.fillna(pd.Series(Table(others).numbers(column.name), column.index))
    # Whole numbers make better names for the levels of C(x).
    whole = (
        kind is ColumnKind.FACTOR
        and ((numbers % 1 == 0) & (abs(numbers) < LARGEST_EXACT_WHOLE)).all()
    )
    return numbers.astype(np.int64) if whole else numbers


def _labels(column: pd.Series, kind: ColumnKind) -> pd.Series:
    """Text without stray spaces, with each accent stored in one way, and missing if empty."""
    if kind is ColumnKind.LABEL and not _has_text(column):
        return column
    text = column.astype("str").str.strip()
    if kind is ColumnKind.LABEL and text.str.fullmatch(WHOLE_NUMBER).all():
        return text.astype("int64[pyarrow]").astype(np.int64)
    if not text.dropna().str.isascii().all():
        text = text.str.normalize("NFC")
    text = text.mask(text == "")
    _warn_of_lookalikes(text)
    return text


def _warn_of_lookalikes(labels: pd.Series) -> None:
    distinct = pd.Series(labels.dropna().unique())
    if len(distinct) == labels.count():  # ids, where "a" and "A" may well be two things
        return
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


def _with_decimal_points(frame: pd.DataFrame, skipped: list[int], is_known: bool) -> pd.DataFrame:
    """Rewrite the number columns that show a decimal comma, or all if the file is known to."""
    rewritten = frame.copy(deep=False)
    for at, (_, column) in enumerate(frame.items()):
        if at in skipped or not _has_text(column):
            continue
        text = Numerals(_text_cells(column))
        if text.valid(",").all() and (is_known or text.count_only_valid(",")):
            is_numeral = column.index.isin(text.bare.index)
            rewritten.isetitem(at, column.mask(is_numeral, Notation(",").with_points(text.cells)))
    return rewritten
