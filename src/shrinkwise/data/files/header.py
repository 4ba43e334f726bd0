"""Recognise a header row by the columns that the user named."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from shrinkwise.core.errors import ShrinkwiseError, listing, suggest

HEADER_SEARCH_ROWS = 200  # longer than any preamble, and still quick to score
NUMERAL = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?")
YEAR = re.compile(r"(?:1[89]|20)\d\d")

_FULL_SHARE = 0.75  # of a usual row's cells: a title or a row of group names has fewer
_HYPHEN = re.compile(r"-(?<=\w-)")  # within a name, and so not a minus sign
_GAPS = r"[\s_-]*"


class Likeness(NamedTuple):
    """How much a row looks like the header. The first of the greatest wins."""

    names_found: int
    is_full: bool  # tells the header from a title


def best_header(rows: Sequence[Sequence[str]], names: Collection[str]) -> tuple[int, Likeness]:
    """The position of the row that is most like the header, and how much it is."""
    found = []
    for row in rows:
        found.append(names_found(row, names))
        if found[-1] == len(names) > 1:
            return len(found) - 1, Likeness(len(names), is_full=True)
    widths = [_width(row) for row in rows]
    counts = Counter(width for width in widths if width > 1)
    usual = max(counts, key=lambda width: (counts[width], width), default=1)
    scores = [
        Likeness(count, width > _FULL_SHARE * usual)
        for count, width in zip(found, widths, strict=True)
    ]
    best = max(scores, default=Likeness(0, is_full=False))
    at = scores.index(best) if scores else 0
    return (at if best.names_found or not rows else _by_shape(rows, at)), best


def _by_shape(rows: Sequence[Sequence[str]], at: int) -> int:
    """With no names to go by, the first full row may be just under the header, or just over."""
    if _has_data(rows[at]):
        is_under_header = at > 0 and _width(rows[at - 1]) > 1 and not _has_data(rows[at - 1])
        return at - 1 if is_under_header else at
    if at + 2 >= len(rows) or _has_data(rows[at + 1]) or not _has_data(rows[at + 2]):
        return at
    names_groups = len(set(rows[at])) < len(set(rows[at + 1])) == len(rows[at + 1])
    return at + 1 if names_groups else at


def _width(row: Sequence[str]) -> int:
    """The filled cells. The first counts anyway: above a column of labels it is often empty."""
    others = len(list(filter(str.strip, row[1:])))
    return others + 1 if others or "".join(row).strip() else 0


def _has_data(cells: Sequence[str]) -> bool:
    """Whether a row has a number other than a year, which may be a heading."""
    return any(NUMERAL.fullmatch(cell) and not YEAR.fullmatch(cell) for cell in cells)


def share_of_data(row: Sequence[str]) -> float:
    """The share of a row's cells that are such numbers."""
    return len([cell for cell in row if _has_data([cell])]) / max(len(row), 1)


def names_found(row: Sequence[str], names: Collection[str]) -> int:
    """How many of the names are among a row's cells."""
    if not names:
        return 0
    keys = set(_key("\0".join(row)).split("\0"))  # in one call, since every row is tried
    return len([key for key in _key("\0".join(names)).split("\0") if key in keys])


def loose_pattern(name: str) -> re.Pattern[str]:
    """Finds a name in a text, however its case and its gaps are written."""
    return re.compile(_GAPS.join(map(re.escape, _key(name))), re.IGNORECASE)


def stand_in(position: int) -> str:
    """The name that any column answers to, and the only one of a column without a heading."""
    return f"column {position + 1}"


def locate(
    names: Collection[str], header: Sequence[str], other_headers: Sequence[Sequence[str]] = ()
) -> dict[str, int]:
    """The position of each named column. Letter case, spaces and underscores may differ."""
    positions: dict[str, int] = {}
    headers = [header, *other_headers, [stand_in(at) for at in range(len(header))]]
    exact: dict[str, list[int]] = {}
    for at, column in enumerate(header):
        exact.setdefault(column, []).append(at)
    for name in names:
        found = exact.get(name, [])
        for row in headers:
            found = found or [
                at
                for at, column in enumerate(row)
                if _key(column) == _key(name)
                and header[at] not in names
                and at not in positions.values()
            ]
        if not found:
            known = [column or stand_in(at) for at, column in enumerate(header)]
            known += [column for row in other_headers for column in row if column]
            raise ShrinkwiseError(f"There is no column {name!r}. {suggest(name, known)}")
        if len(found) > 1:
            places = listing([f"{at + 1} ({header[at]!r})" for at in found])
            raise ShrinkwiseError(
                f"{name!r} could be any of columns {places}. Name the one that you mean by its "
                f"place, as {stand_in(found[0])!r}."
            )
        positions[name] = found[0]
    return positions


def _key(name: str) -> str:
    words = unicodedata.normalize("NFKC", name).casefold()
    return "".join(_HYPHEN.sub("", words).replace("_", "").split())
