"""Runs of a file's lines, or of a sheet's rows, written as "1,3-40,52-"."""

import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

from shrinkwise.core.errors import ShrinkwiseError

Row = TypeVar("Row")

_RUN = re.compile(r"\s*([1-9]\d*)\s*(-\s*(\d+)?)?\s*")


def only_lines(rows: Sequence[Row], lines: str, empty: Row) -> list[Row]:
    """The rows with all but the chosen ones emptied, so that each keeps its number."""
    chosen = [empty] * len(rows)
    for text in lines.split(","):
        run = _RUN.fullmatch(text)
        if run is None:
            raise ShrinkwiseError(f"{lines!r} is not a choice of lines, such as 3-40 or 1,3-.")
        first, dash, last = run.groups()
        span = slice(int(first) - 1, int(last or len(rows)) if dash else int(first))
        if not rows[span]:
            raise ShrinkwiseError(f"{text!r} names none of the file's {len(rows):,} lines.")
        chosen[span] = rows[span]
    return chosen


def all_but(skipped: Iterable[int], first: int, last: int) -> str:
    """The choice of the lines from `first` to `last` that leaves out some of them."""
    runs = []
    for line in [*sorted(skipped), last + 1]:
        if line > first:
            runs.append(f"{first}-{line - 1}" if line > first + 1 else str(first))
        first = line + 1
    return ",".join(runs)
