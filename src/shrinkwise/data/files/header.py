"""Recognise a header row by the columns that the user named."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

from shrinkwise.core.errors import ShrinkwiseError, listing, suggest

HEADER_SEARCH_ROWS = 200  # longer than any preamble, and still quick to score

_NUMERAL = re.compile(r"[-+\d.,%eE ]*\d%?")


class Likeness(NamedTuple):
    """How much a row looks like the header. The greatest wins."""

    names_found: int
    distinct_words: int  # tells the header from a title or a row of data that has one name in it


def likeness(row: Sequence[object], names: Collection[str]) -> Likeness:
    """Score one row as a candidate for the header."""
    cells = {str(cell).strip() for cell in row} - {""}
    keys = {_key(cell) for cell in cells}
    return Likeness(
        len([name for name in names if _key(name) in keys]),
        len([cell for cell in cells if not _NUMERAL.fullmatch(cell)]),
    )


def locate(names: Collection[str], header: Sequence[str]) -> dict[str, int]:
    """The position of each named column. Letter case, spaces and underscores may differ."""
    positions: dict[str, int] = {}
    for name in names:
        found = [at for at, column in enumerate(header) if column == name]
        if not found:
            unclaimed = [
                at
                for at, column in enumerate(header)
                if column not in names and at not in positions.values()
            ]
            found = [at for at in unclaimed if _key(header[at]) == _key(name)]
        if not found:
            known = [column for column in header if column]
            raise ShrinkwiseError(f"There is no column {name!r}. {suggest(name, known)}")
        if len(found) > 1:
            places = listing([f"{at + 1} ({header[at]!r})" for at in found])
            raise ShrinkwiseError(f"{name!r} could be any of columns {places}. Rename all but one.")
        positions[name] = found[0]
    return positions


def _key(name: str) -> str:
    return re.sub(r"[\s_]+|(?<=\w)-", "", unicodedata.normalize("NFKC", name).casefold())
