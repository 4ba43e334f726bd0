"""The ways in which one atom of a formula becomes columns. Splines have a module of their own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.errors import listing
from shrinkwise.data.levels import factorize, find_levels
from shrinkwise.formula.columns import Columns, RowsLeftOut
from shrinkwise.formula.expressions import Expression, Scalings
from shrinkwise.formula.splines import Spline

MAX_POWER = 20


@dataclass(frozen=True)
class Number:
    """One column of numbers."""

    label: str
    argument: Expression
    has_baseline: ClassVar[bool] = False
    can_interact: ClassVar[bool] = True

    @property
    def suffixes(self) -> list[str]:
        """What follows the label in each column's name."""
        return [""]

    def columns(self, rows: Columns, scalings: Scalings, left_out: RowsLeftOut) -> Floats:
        """The (1, rows) values."""
        return self.argument.evaluate(rows, scalings)[None]


@dataclass(frozen=True)
class MissingIndicator(Number):
    """1 in the rows that lack a column, and 0 in the others."""

    def columns(self, rows: Columns, scalings: Scalings, left_out: RowsLeftOut) -> Floats:
        """The (1, rows) values."""
        return np.where(rows.missing(self.argument.columns), 1.0, 0.0)[None]


@dataclass(frozen=True)
class Factor:
    """An indicator for each level. The first level is the baseline."""

    label: str
    argument: Expression
    levels: tuple[str, ...]
    has_baseline: ClassVar[bool] = True
    can_interact: ClassVar[bool] = True

    @property
    def suffixes(self) -> list[str]:
        """What follows the label in each column's name."""
        return [f"[{level}]" for level in self.levels]

    def places(self, rows: Columns, scalings: Scalings) -> tuple[Ints, Bools]:
        """Each row's level, -1 if it is missing or unseen; and the rows in which it is unseen."""
        codes, labels = factorize(level_values(self.argument, rows, scalings), self.label)
        places = np.array([*find_levels(labels, self.levels), -1])[codes]
        return places, (places < 0) & (codes >= 0)

    def columns(self, rows: Columns, scalings: Scalings, left_out: RowsLeftOut) -> Floats:
        """The (levels, rows) indicators. An unseen level is an error in a row that is used."""
        places, unseen = self.places(rows, scalings)
        if unseen.any():
            rows.table.refuse(
                unseen & ~left_out(rows) if left_out else unseen,
                self.argument.columns[0],
                "a level unseen in training",
                f"The known levels are {listing([repr(level) for level in self.levels], shown=12)}."
                " Recode or remove those rows, or fit again with them.",
            )
        indicators = (np.arange(len(self.levels))[:, None] == places).astype(np.float64)
        indicators[:, places < 0] = np.nan
        return indicators


@dataclass(frozen=True)
class Polynomial:
    """Combinations of the powers 0, 1, … of (x - centre) / scale."""

    label: str
    argument: Expression
    centre: float
    scale: float
    combinations: tuple[tuple[float, ...], ...]  # a row for each column
    has_baseline: ClassVar[bool] = False
    can_interact: ClassVar[bool] = True

    @property
    def suffixes(self) -> list[str]:
        """What follows the label in each column's name."""
        return [f"[{number + 1}]" for number in range(len(self.combinations))]

    def columns(self, rows: Columns, scalings: Scalings, left_out: RowsLeftOut) -> Floats:
        """The (degree, rows) values."""
        values = (self.argument.evaluate(rows, scalings) - self.centre) / self.scale
        with np.errstate(invalid="ignore", over="ignore"):
            powers = np.vander(values, len(self.combinations) + 1, increasing=True)
            return np.array(self.combinations) @ powers.T


Basis = Number | Factor | Polynomial | Spline


def level_values(argument: Expression, rows: Columns, scalings: Scalings) -> pd.Series:
    """A factor's value in each row."""
    if argument.is_column:
        return rows.series(argument.columns[0])
    return pd.Series(argument.evaluate(rows, scalings))
