"""The ways in which one atom of a formula becomes columns. Splines have modules of their own."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.errors import listing
from shrinkwise.data.levels import factorize, find_levels
from shrinkwise.formula.columns import Columns, RowsLeftOut
from shrinkwise.formula.expressions import Expression, Scalings
from shrinkwise.formula.splines import Spline

MAX_POWER = 20
# A trend goes on for this many times its column's range beyond each end, and then levels off.
# With less, the largest value of a heavy tail would often be cut short.
_REACH = 1.0


@dataclass(frozen=True, slots=True)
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
class BoundedNumber(Number):
    """The straight part of a column that may bend. Far beyond `limits` it levels off."""

    limits: tuple[float, float]  # the range of the data

    def columns(self, rows: Columns, scalings: Scalings, left_out: RowsLeftOut) -> Floats:
        """The (1, rows) values."""
        return _within_reach(self.argument.evaluate(rows, scalings), *self.limits)[None]


def _within_reach(values: Floats, low: float, high: float) -> Floats:
    """Infinities stay, to be refused with those of other columns."""
    reach = _REACH * (high - low)
    return np.where(np.isinf(values), values, values.clip(low - reach, high + reach))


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
        return self.at(self.argument.evaluate(rows, scalings))

    def at(self, values: Floats) -> Floats:
        """The same, from those of the argument."""
        values = (values - self.centre) / self.scale
        with np.errstate(invalid="ignore", over="ignore"):
            powers = np.vander(values, len(self.combinations) + 1, increasing=True)
            return np.array(self.combinations) @ powers.T


@dataclass(frozen=True)
class Margin:
    """Functions of one input, each a combination of the constant 1 and a basis's columns.

    A spline's come after the input itself, scaled to run from 0 to 1. Beyond the data only that
    goes on. A level that is not known gets the constant alone.
    """

    basis: Spline | Factor
    combinations: tuple[tuple[float, ...], ...]  # a row for each function

    def values(self, rows: Columns, scalings: Scalings) -> Floats:
        """The input in each row, NaN if it is missing. That of a factor is its level's place."""
        if isinstance(self.basis, Spline):
            return self.basis.argument.evaluate(rows, scalings)
        places, unseen = self.basis.places(rows, scalings)
        return np.where((places < 0) & ~unseen, np.nan, places)

    def at(self, values: Floats) -> Floats:
        """The (functions, len(values)) values."""
        constants, slopes = self._matrix[:, :1], self._matrix[:, 1:]
        if isinstance(self.basis, Factor):
            indicators = np.arange(len(self.basis.levels))[:, None] == values
            return constants + slopes @ np.where(np.isnan(values), np.nan, indicators)
        low, high = self.basis.limits
        line = (_within_reach(values, low, high) - low) / (high - low)
        with np.errstate(invalid="ignore"):
            functions = slopes @ np.vstack([line, self.basis.at(values.clip(low, high))])
        functions += constants
        return functions

    @cached_property
    def _matrix(self) -> Floats:
        return np.array(self.combinations)


class SmoothKind(StrEnum):
    """Where a `Smooth` comes from. The values are those of saved models."""

    BEND = "bend"  # s(.)
    PAIR = "pair"  # s(.)^2
    SURFACE = "surface"  # s(a, b)
    BY_LEVEL = "by_level"  # s(x, by=g)


class Component(NamedTuple):
    """A part of the prior variance of a smooth's columns, whose size is estimated."""

    variances: Floats  # of each column, up to that size
    price: float = 0.0  # see `VarianceProblem`
    shared_by: SmoothKind | None = None  # if all terms of that kind have one size


@dataclass(frozen=True)
class Smooth:
    """Products of one function from each margin. `smooths.py` builds them."""

    label: str
    kind: SmoothKind
    margins: tuple[Margin, ...]
    cells: tuple[tuple[int, ...], ...]  # for each column, its function in each margin
    # Only a fit needs these. A column that has no variance in any of them is unpenalised.
    components: tuple[Component, ...] = field(default=(), compare=False)
    has_baseline: ClassVar[bool] = False
    can_interact: ClassVar[bool] = False

    @cached_property
    def argument(self) -> Expression:
        """All its inputs."""
        return Expression.joint([margin.basis.argument for margin in self.margins])

    @property
    def is_optional(self) -> bool:
        """Whether s(.) offered it, rather than the formula naming it."""
        return self.kind in (SmoothKind.BEND, SmoothKind.PAIR)

    @property
    def suffixes(self) -> list[str]:
        """What follows the label in each column's name."""
        return [f"[{number + 1}]" for number in range(len(self.cells))]

    def columns(self, rows: Columns, scalings: Scalings, left_out: RowsLeftOut) -> Floats:
        """The (cells, rows) values."""
        return self.at([margin.values(rows, scalings) for margin in self.margins])

    def at(self, values: Sequence[Floats]) -> Floats:
        """The same, from each margin's input."""
        each = zip(self.margins, values, np.array(self.cells).T, strict=True)
        with np.errstate(invalid="ignore"):
            return functools.reduce(np.multiply, (one.at(own)[at] for one, own, at in each))


Basis = Number | Factor | Polynomial | Spline | Smooth


def level_values(argument: Expression, rows: Columns, scalings: Scalings) -> pd.Series:
    """A factor's value in each row."""
    if argument.is_column:
        return rows.series(argument.columns[0])
    return pd.Series(argument.evaluate(rows, scalings))
