"""A table's cells as text, with no more digits than their standard errors support, and no fewer."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.views.legends import with_p_values_as_text
from shrinkwise.views.tables.parts import (
    BENCHMARKED,
    ESTIMATES,
    GIVEN,
    PROBABILITIES,
    find_outcomes,
    is_number,
)
from shrinkwise.views.text import format_cell, format_chance, format_to_places

_ERRORS = ("sd", "se", "full_se")
_LIMITS = (("lower", "upper"), ("full_lower", "full_upper"))
# The parts that are in the units of the estimate.
_MEASURED = (
    *(*ESTIMATES, *BENCHMARKED, *_ERRORS, *_LIMITS[0], *_LIMITS[1]),
    *(
        "estimate",
        "effect",
        "full",
        "sub",
        "raw",
        "adjusted",
        "target",
        "moved",
        "benchmarked_sd",
        GIVEN,
    ),
)
_ERRORS_PER_INTERVAL = 3  # an interval narrower than this decides the digits
_POINT_INTERVAL = 1e-6  # in standard errors: a narrower one is a point, but for rounding


def as_text(table: pd.DataFrame, probabilities: Collection[str] = ()) -> pd.DataFrame:
    """Every cell as printable text. `probabilities` are any beyond an outcome's own."""
    outcomes = find_outcomes(table)
    chances = [at for at, name in enumerate(table.columns) if name in probabilities]
    chances += [at for outcome in outcomes for at in outcome.positions(PROBABILITIES)]
    texts = {at: list(map(format_chance, _numbers(table, at))) for at in chances}
    if not outcomes:
        table = with_p_values_as_text(table)
    for parts in _measured_together(table):
        places = _places({part: _numbers(table, at) for part, at in parts.items()})
        if places is not None:
            for at in parts.values():
                texts[at] = list(map(format_to_places, _numbers(table, at), places))
            if "full_se" in parts and "estimate" in parts:
                at = parts["estimate"]
                texts[at] = list(map(_shrunk_coefficient, _numbers(table, at), places))
    columns = {
        at: texts[at] if at in texts else list(map(_plain, table.iloc[:, at]))
        for at in range(table.shape[1])
    }
    return pd.DataFrame(columns, table.index, dtype=object).set_axis(table.columns, axis=1)


def _measured_together(table: pd.DataFrame) -> Iterator[dict[str, int]]:
    """The columns of each outcome or, in a table such as that of coefficients, its own."""
    own = {str(name): at for at, name in enumerate(table.columns)}
    for parts in [outcome.parts for outcome in find_outcomes(table)] or [own]:
        counts = [GIVEN] if "raw" in parts else []
        yield {
            part: at
            for part, at in parts.items()
            if part in _MEASURED and part not in counts and is_number(table, at)
        }


def _places(parts: Mapping[str, Floats]) -> list[int] | None:
    """Each row's decimals: two digits of its error, or one more or less to line up with others."""
    errors = [parts[name] for name in _ERRORS if name in parts][:1]
    for lower, upper in _LIMITS:
        if lower in parts and upper in parts:
            with np.errstate(invalid="ignore"):
                width = parts[upper] - parts[lower]
            is_point = width < _POINT_INTERVAL * (errors[0] if errors else 0)
            errors.append(np.where(is_point, np.nan, width / _ERRORS_PER_INTERVAL))
    if not errors:
        return None
    error = np.fmin.reduce(errors)
    is_known = np.isfinite(error) & (error > 0)
    if not is_known.any():
        return None
    own = 1 - np.floor(np.log10(error[is_known]))
    typical = math.ceil(np.median(own))
    places = np.full(len(error), typical)
    places[is_known] = np.clip(typical, own - 1, own + 1)
    return places.tolist()


def _shrunk_coefficient(value: float, places: int) -> str:
    """It may be far smaller than the full model's error, and "0" would say that it was dropped."""
    return f"{value:.2g}" if value and not round(value, places) else format_to_places(value, places)


def _numbers(table: pd.DataFrame, at: int) -> Floats:
    return table.iloc[:, at].to_numpy(float, na_value=np.nan)


def _plain(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return "" if pd.isna(value) is True else format_cell(value)
