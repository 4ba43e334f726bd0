"""Values and small tables as text that is safe to print."""

import math
import re

import pandas as pd

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Four digits would need an exponent from here on, and 12,345 reads better than 1.234e+04.
_LEAST_WHOLE = 1e4
_MOST_WHOLE = 1e15  # a float has no more digits to show


def printable(text: object) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def format_cell(value: object, decimals: int | None = None) -> str:
    """A float to `decimals` places or four significant digits; anything else as printable text."""
    if not isinstance(value, float):
        return printable(value)
    if math.isnan(value):
        return ""
    if decimals is not None:
        return f"{value:.{decimals}f}"
    if _LEAST_WHOLE <= abs(value) < _MOST_WHOLE:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def format_table(table: pd.DataFrame, decimals: int | None = None) -> str:
    """A small table as aligned text."""
    cells = table.astype(object).map(format_cell, decimals=decimals)
    cells = cells.rename(index=printable, columns=printable)
    return cells.rename_axis(index=None).to_string(index=not isinstance(table.index, pd.RangeIndex))
