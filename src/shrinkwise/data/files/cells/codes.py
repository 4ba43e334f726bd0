"""What publishers write in place of a number, or after one: words, codes such as -999, flags."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import listing
from shrinkwise.data.files.cells.kinds import has_text, text_cells
from shrinkwise.data.files.cells.numerals import Numerals
from shrinkwise.data.files.header import names_found
from shrinkwise.data.files.request import ColumnKind, ReadRequest
from shrinkwise.data.files.spelling import for_python
from shrinkwise.data.table import Table, stray_text

UNCALCULATED = "#UNCALCULATED!"  # stands for a workbook's formula that has no saved value

_MISSING_WORD = re.compile(
    r"\W*(?:supp(?:r\w*)?|withheld|masked|redacted|confidential|unreliable|too few.*|missing.*"
    r"|unknown|unavailable|refus\w+|(?:don.?t|do not) know.*|no (?:answer|data|response)"
    r"|not (?:a(?:vailable|pplicable|sked|scertained)|reported|stated|published|est(?:imable)?)"
    r"|not (?:calculated|collected|measured|recorded|tested)|insufficient.*|pending|withdrawn"
    r"|inapplicable|n\.? ?[acdersp]|[dnsx])?\W*",
    re.IGNORECASE,
)
# A number or a mark for none, and then a few letters, signs or a note in brackets.
_FLAGGED = re.compile(
    r"(?:[-+−]?[\d., ]*\d%?|:)\s*([a-zA-Z]{1,4}|[*†‡§#!¹²³⁴-⁹]+|\(\w{1,2}\)|\[[\w ]+\])"
)
_MULTIPLIED = re.compile(r".*\d(?:[kKmM]| ?(?:K|M|B|[bm]n))")  # 3k is not 3
_NUMBER_IN_WORDS = re.compile(r"(?![<>≤≥#]|\d+ ?[-–] ?\d+%?$).*\d")
_MOST_OFFERED = 12  # any more different words, and the column is hardly one of numbers

_CODE = re.compile(r"-(?:[1789]|(\d)\1\1+|9+[6-9])|-?(?:66+|77+|88+)|9[6-9]|99+[1-9]")
_NINES = re.compile(r"-9+\.9+|99+\.9+|-999+\.25")
# The distance from all other values, in multiples of their range, at which a value is suspect.
_FAR_IF_REPEATED, _FAR_IF_ALONE = 2, 10
_LEAST_OTHERS = 4  # values: fewer say nothing about their range
_LONG_CODE = 999  # from here on, a value is seldom met by chance
_LEAST_AMOUNTS = 10  # distinct ones: beside fewer, -1 may be a level or a contrast
_LEAST_AFTER_GAP = 2  # the value after -1, if that stands apart
_MOST_CODES = 4  # on one side of a column


def is_missing_word(text: str) -> bool:
    """Whether a cell is one of the usual ways to say that there is no value."""
    return bool(text) and _MISSING_WORD.fullmatch(text) is not None


def flag_of(cell: str) -> str | None:
    """The "p" of "2738 p"."""
    found = _FLAGGED.fullmatch(cell)
    return found[1] if found and not _MULTIPLIED.fullmatch(cell) else None


@dataclass(frozen=True)
class MissingCodes:
    """The codes that the user declared for one column."""

    words: frozenset[str]
    numbers: frozenset[float]

    @classmethod
    def of(
        cls, na: Collection[str], name: str, kind: ColumnKind | None, header: Collection[str]
    ) -> "MissingCodes":
        """Those of `na` that apply: a code written as "age=99" is for that column alone."""
        words, numbers = set(), set()
        for code in na:
            column, sign, own = code.partition("=")
            if sign and names_found(list(header), [column]):
                if not names_found([name], [column]):
                    continue
                code = own
            try:
                number = float(code)
            except ValueError:
                words.add(code.strip().lower())
                continue
            if kind is not ColumnKind.LABEL:  # an id of 99 is not a missing one
                words.add(code.strip())
                numbers.add(number)
        return cls(frozenset(words), frozenset(numbers))

    def without_words(self, column: pd.Series) -> pd.Series:
        """The column, with gaps where its text is a code."""
        if not self.words or not has_text(column):
            return column
        return column.mask(text_cells(column).str.strip().str.lower().isin(self.words))

    def without_numbers(self, column: pd.Series) -> pd.Series:
        """The column, with gaps where a cell is a number that is a code, or spells one."""
        if not self.numbers or column.dtype.kind in "bmM":
            return column
        numbers = pd.to_numeric(column, errors="coerce")
        # Stata keeps numbers in single precision, in which -99.9 is not quite that.
        return column.mask(numbers.isin([*self.numbers, *map(np.float32, self.numbers)]))


def without_flags(column: pd.Series, flags: Collection[str]) -> pd.Series:
    """The column, with any of these flags taken off the end of a number or a mark."""
    if not flags or not has_text(column):
        return column
    text, choices = text_cells(column), "|".join(map(re.escape, flags))
    bare = text.str.replace(rf"([0-9%:])\s*(?:{choices})\s*$", r"\1", regex=True)
    return column.mask(text.notna(), bare)


def refuse_stray_text(
    columns: Mapping[str, Numerals],
    terms: Collection[str],
    request: ReadRequest,
    advice_on_line: Callable[[int, ReadRequest], str],
) -> None:
    """Raise if there is text among numbers, with the options that read all of the columns."""
    faulty = {name: column for name, column in columns.items() if not column.stray.empty}
    if not faulty:
        return
    name, first = next(iter(faulty.items()))
    # A workbook's true numbers are gaps among the text cells, so gaps count as numbers.
    problem, fix = stray_text(len(first.stray), len(first.cells) - len(first.stray))
    cells = pd.concat([column.stray for column in faulty.values()]).unique().tolist()
    offer = _options_for(cells, request)
    if layout := advice_on_line(first.stray.index[0], request):
        first.refuse(first.stray.notna(), problem, f"{layout} Or is it data? {offer or fix}")
    advice = [f"{offer} Otherwise, correct those cells." if offer else fix]
    if counts := [each for each in faulty if each in request.counts]:
        advice.append(
            f"Suppressed counts are usually small, so leaving them out of {counts[0]!r} biases "
            "the rates: give their range too, as in --suppressed 0 9."
        )
    if name in terms and not all(is_missing_word(cell) or flag_of(cell) for cell in cells):
        advice.append(f"For categories, add {request.spell('text', [name])}.")
    first.refuse(first.stray.notna(), problem, " ".join(advice))


def _options_for(cells: list[str], request: ReadRequest) -> str:
    flags: dict[str, None] = {}
    words: dict[str, None] = {}
    for cell in cells:
        if flag := flag_of(cell):
            flags[flag] = None
            cell = cell.removesuffix(flag).strip()
        if not _NUMBER_IN_WORDS.match(cell):
            words[cell] = None
    options, meanings = [], []
    if 0 < len(words) <= _MOST_OFFERED:
        options.append(request.spell("na", [*request.na, *words]))
        meanings.append(f"to read {listing([repr(word) for word in words])} as missing")
    if 0 < len(flags) <= _MOST_OFFERED:
        options.append(request.spell("flag", [*request.flag, *flags]))
        meanings.append(f"to ignore {listing([repr(flag) for flag in flags])} after a number")
    gap = ", " if request.spell is for_python else " "
    return f"Add {gap.join(options)} {', and '.join(meanings)}." if options else ""


def refuse_uncalculated(column: pd.Series) -> None:
    """Raise if a cell of a workbook is a formula whose result was never saved."""
    if has_text(column):
        Table(column.to_frame()).refuse(
            (column == UNCALCULATED).to_numpy(bool),
            column.name,
            "formulas with no saved value",
            "Open the workbook in a spreadsheet and save it, which calculates them.",
        )


def refuse_sentinels(frame: pd.DataFrame, names: Collection[str], request: ReadRequest) -> None:
    """Raise if a column of numbers has a value such as -999 that is far from all its others."""
    columns = {name: frame[name].to_numpy(float, na_value=np.nan) for name in names}
    found = {name: codes for name, values in columns.items() if (codes := _sentinels(values))}
    if not found:
        return
    offered: dict[str, None] = {}
    for name, codes in found.items():
        for code in codes:
            is_real_elsewhere = any(
                code not in found.get(other, ()) and (values == code).any()
                for other, values in columns.items()
            )
            offered[f"{name}={_shown(code)}" if is_real_elsewhere else _shown(code)] = None
    name, codes = next(iter(found.items()))
    Table(frame).refuse(
        np.isin(columns[name], codes),
        name,
        "what looks like a code for a missing value, far from its other values,",
        f"If it is one, add {request.spell('na', [*request.na, *offered])}; if it is a real "
        f"value, {request.spell('keep_codes', True)}.",
    )


def _sentinels(values: Floats) -> list[float]:
    if len(values) <= _LEAST_OTHERS:
        return []
    if not (_is_code(np.fmin.reduce(values)) or _is_code(np.fmax.reduce(values))):
        return []
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    # Several codes may lie side by side, as 997, 998 and 999 do, and at both ends.
    low, high = _codes_at_start(distinct), _codes_at_start(distinct[::-1])
    if low and distinct[low - 1] == -1 and low < len(distinct) and distinct[low] < _LEAST_AFTER_GAP:
        low -= 1  # it is the end of a scale
    stop = len(distinct) - high
    if stop <= low or counts[low:stop].sum() < _LEAST_OTHERS:
        return []
    least, most = distinct[low], distinct[stop - 1]
    codes = []
    for at in [*range(low), *range(stop, len(distinct))]:
        code, is_repeated = float(distinct[at]), counts[at] > 1
        if code == -1 and stop - low < _LEAST_AMOUNTS:
            continue
        distance = max(least - code, code - most) / (most - least) if most > least else 0
        is_far = distance >= (_FAR_IF_REPEATED if is_repeated else _FAR_IF_ALONE)
        is_the_only_negative = code < 0 <= least and (is_repeated or -code >= _LONG_CODE)
        if is_far or is_the_only_negative:
            codes.append(code)
    return codes


def _codes_at_start(distinct: Floats) -> int:
    """How many of the first values have the form of a code."""
    first = distinct[:_MOST_CODES]
    return next((at for at, value in enumerate(first) if not _is_code(value)), len(first))


def _is_code(value: float) -> bool:
    return bool(_CODE.fullmatch(_shown(value)) or _NINES.fullmatch(_shown(value)))


def _shown(value: float) -> str:
    return f"{value:.0f}" if float(value).is_integer() else f"{value:.7g}"
