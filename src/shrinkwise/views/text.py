"""Values and small tables as text that is safe to print."""

import math
import re
from collections.abc import Collection, Iterable

import pandas as pd

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Four digits would need an exponent from here on, and 12,345 reads better than 1.234e+04.
_LEAST_WHOLE = 1e4
_MOST_WHOLE = 1e15  # a float has no more digits to show
_LEAST_PLAIN, _MOST_PLACES = 1e-5, 12  # more zeros or places are too many to count
_MOST_TINY_PLACES = 7  # of a value that is too small to be plain
_SURE = 0.995  # which would be rounded to 100%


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


def percent(level: float) -> str:
    """A level or a rate, as the user gave it."""
    return f"{100 * level:g}%"


def format_chance(probability: float) -> str:
    """As a percentage that never claims certainty."""
    if math.isnan(probability):
        return ""
    if probability >= _SURE:
        return ">99%"
    return "<1%" if probability <= 1 - _SURE else f"{probability:.0%}"


def format_to_places(value: float, places: int) -> str:
    """Rounded to these decimals or, for -1, to tens. An exponent replaces a long run of zeros."""
    if not math.isfinite(value):
        return format_cell(value)
    rounded = round(float(value), places)
    is_tiny = abs(rounded) < _LEAST_PLAIN and places > _MOST_TINY_PLACES
    if not is_tiny and abs(rounded) < _MOST_WHOLE:
        return f"{rounded:z,.{max(places, 0)}f}"
    if rounded == 0:
        return "0"
    return f"{rounded:.{max(places + math.floor(math.log10(abs(rounded))), 0)}e}"


def places_apart(values: Iterable[float]) -> int | None:
    """The decimals for an estimate and its limits: three digits, and two of their range.

    None if they need an exponent.
    """
    numbers = [float(value) for value in values if math.isfinite(value)] or [0.0]
    size, width = max(map(abs, numbers)), max(numbers) - min(numbers)
    if not _LEAST_PLAIN <= size < _MOST_WHOLE:
        return None
    places = 1 - math.floor(math.log10(min(size / 10, width or size)))
    return min(max(places, 0), _MOST_PLACES)


def format_apart(values: Collection[float], places: int | None = None) -> list[str]:
    """An estimate and its limits to the same decimals: by default, their `places_apart`."""
    places = places_apart(values) if places is None else places
    if places is None or max(map(abs, values)) >= _MOST_WHOLE:
        return [f"{value:.3g}" for value in values]
    return [f"{value:z,.{places}f}" for value in values]


def format_table(table: pd.DataFrame, decimals: int | None = None) -> str:
    """A small table as aligned text."""
    cells = table.astype(object).map(format_cell, decimals=decimals)
    cells = cells.rename(index=printable, columns=printable)
    return cells.rename_axis(index=None).to_string(index=not isinstance(table.index, pd.RangeIndex))
