"""Which columns of a table are results, going by the names that `result_columns` gives them."""

from __future__ import annotations

import re
from typing import NamedTuple

import pandas as pd

GIVEN = "given"  # the part of the input's own column of estimates or counts
ESTIMATES = ("shrunk", "predicted")
PROBABILITIES = ("prob_top", "prob_bottom", "prob_above", "prob_wrong_sign")
BENCHMARKED = ("benchmarked", "benchmarked_lower", "benchmarked_upper")
# In the order of reading.
DECISIONS = (*PROBABILITIES, "rank", "rank_lower", "rank_upper", *BENCHMARKED)
FINDINGS = (*ESTIMATES, "lower", "upper", "adjusted", "raw", GIVEN)
_DETAILS_OF_DECISIONS = ("rank_mean", "benchmarked_sd")
DETAILS = ("sd", "target", "moved", *_DETAILS_OF_DECISIONS)

_BEFORE_THE_ESTIMATE = ("raw", "adjusted")
_ESTIMATE = re.compile(f"(.*)_(?:{'|'.join(ESTIMATES)})_*", re.DOTALL)


class Outcome(NamedTuple):
    """An input's column of values, and the position of each part of its results."""

    name: str
    parts: dict[str, int]

    def positions(self, parts: tuple[str, ...]) -> list[int]:
        """Of those of these parts that it has."""
        return [self.parts[part] for part in parts if part in self.parts]

    @property
    def estimate(self) -> int:
        """The position of its shrunk or predicted values."""
        return self.positions(ESTIMATES)[0]


def find_outcomes(table: pd.DataFrame) -> list[Outcome]:
    """If the input had a result's name, the result is the later column, with underscores added."""
    names = [str(name) for name in table.columns]
    matches = [_ESTIMATE.fullmatch(name) for name in names]
    estimates = {
        match[1]: at for at, match in enumerate(matches) if match and is_number(table, at, "f")
    }
    outcomes = []
    for value, estimate in estimates.items():
        parts = {}
        for at, name in enumerate(names):
            part = name.removeprefix(f"{value}_").rstrip("_")
            is_ours = at >= (estimate - 1 if part in _BEFORE_THE_ESTIMATE else estimate)
            if name.casefold() == value.casefold():
                parts[GIVEN] = at
            elif is_ours and name.startswith(f"{value}_") and is_number(table, at):
                parts[part] = at
        known = (*DECISIONS, *FINDINGS, *DETAILS)
        outcomes.append(Outcome(value, {part: parts[part] for part in known if part in parts}))
    return _of_last_fit(outcomes, names)


def _of_last_fit(outcomes: list[Outcome], names: list[str]) -> list[Outcome]:
    """A fit's results come after any status that the input had, and all have the same parts."""
    if not outcomes:
        return []
    statuses = [at for at, name in enumerate(names) if name.rstrip("_") == "status"]
    input_end = statuses[-2] if len(statuses) > 1 else -1
    last = max(outcomes, key=lambda outcome: outcome.estimate)
    usual = last.parts.keys() - {*DECISIONS, *_DETAILS_OF_DECISIONS, GIVEN}
    return [each for each in outcomes if each.estimate > input_end and usual <= each.parts.keys()]


def find_last(table: pd.DataFrame, name: str) -> list[int]:
    """The position, if any, of a result that belongs to no outcome, such as "status"."""
    return [at for at, each in enumerate(table.columns) if str(each).rstrip("_") == name][-1:]


def is_number(table: pd.DataFrame, at: int, kinds: str = "fiu") -> bool:
    """Whether the column in this position holds numbers."""
    return table.dtypes.iloc[at].kind in kinds
