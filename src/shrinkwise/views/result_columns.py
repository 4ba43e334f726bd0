"""How results are named and placed among the columns of the user's table.

A wide table has a value column for each outcome, and each gets its own results: `y_shrunk`,
`z_shrunk`. A long table has one value column, and one result column serves all its outcomes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shrinkwise.core.arrays import Ints
from shrinkwise.data.table import free_name


class LongRows(NamedTuple):
    """The position of each row's unit and of its outcome, in a long table."""

    unit: Ints
    outcome: Ints


class UnitResult(NamedTuple):
    """One value for each unit, about the outcome at this position, or about the unit as a whole."""

    part: str
    outcome: int | None
    values: np.ndarray


@dataclass(frozen=True)
class ResultColumns:
    """Turns results into named columns, with a row for each of the input's.

    Attributes
    ----------
    value_columns : sequence of str
        The input's columns of estimates or counts.
    long : LongRows, optional
        For a long table.
    """

    value_columns: Sequence[str]
    long: LongRows | None = None

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Values (units, outcomes) as (rows, value columns)."""
        if self.long is None:
            return values
        return values[self.long.unit, self.long.outcome][:, None]

    def of_units(self, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The columns for arrays (units, outcomes), such as ``{"shrunk": estimate}``."""
        return self.of_rows({part: self.by_row(values) for part, values in parts.items()})

    def of_rows(self, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The columns for arrays (rows,) or (rows, value columns), each outcome's together."""
        return {
            _name(value_column, part): values if values.ndim == 1 else values[:, at]
            for at, value_column in enumerate(self.value_columns)
            for part, values in parts.items()
        }

    def of_some_outcomes(self, results: Sequence[UnitResult]) -> dict[str, np.ndarray]:
        """The columns for results that not every outcome need have. Other rows are left empty."""
        columns: dict[str, np.ndarray] = {}
        for part, outcome, values in results:
            on_rows = values if self.long is None else values[self.long.unit]
            if outcome is None:
                columns[part] = on_rows
            elif self.long is None:
                columns[_name(self.value_columns[outcome], part)] = on_rows
            else:
                name, is_own = _name(self.value_columns[0], part), self.long.outcome == outcome
                # Unlike NumPy's `where`, that of pandas keeps whole ranks whole if none is empty.
                merged = pd.Series(on_rows).where(is_own, columns.get(name, np.nan))
                columns[name] = merged.to_numpy()
        return columns


def with_results(table: pd.DataFrame, results: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """The table with further columns, by position. A name that is taken gets underscores added."""
    taken = set(table.columns)
    added = {}
    for wanted, values in results.items():
        name = free_name(wanted, taken)
        taken.add(name)
        added[name] = values
    if not added:
        return table
    return pd.concat([table, pd.DataFrame(added).set_axis(table.index)], axis=1)


def _name(value_column: str, part: str) -> str:
    return f"{value_column}_{part}"
