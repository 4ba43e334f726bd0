"""What each column of a table of estimates means."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from shrinkwise.views.tables.parts import GIVEN, find_last, find_outcomes
from shrinkwise.views.text import percent

_OF_THE_INPUT = "from your data"
_OF_AN_OUTCOME = {
    "shrunk": "the best estimate of the true value, once noise is allowed for",
    "raw": "the value as observed, before shrinking",
    GIVEN: "as in the data, before shrinking",
    "adjusted": "what the unit would show with the whole table's mix of rows, before shrinking",
    "sd": "the standard deviation of the true value: the typical miss of the best estimate",
    "target": "what the unit was pulled toward: the guess without its own data",
    "moved": "how far shrinking moved it",
}
_OF_A_ROW = {"status": '"ok", or why the row was not estimated in the usual way'}


def column_meanings(table: pd.DataFrame, level: float, stated: Mapping[str, str]) -> list[str]:
    """One for each column. `level` is the intervals' coverage, and `stated` adds to or replaces."""
    interval = f"the true value lies between these with {percent(level)} probability"
    glossary = _OF_AN_OUTCOME | {"lower": interval, "upper": interval}
    meanings = {at: text for name, text in _OF_A_ROW.items() for at in find_last(table, name)}
    for outcome in find_outcomes(table):
        meanings |= {at: glossary[part] for part, at in outcome.parts.items() if part in glossary}
    return [
        stated.get(name) or meanings.get(at, _OF_THE_INPUT) for at, name in enumerate(table.columns)
    ]
