"""The levels of a grouping factor, of which there may be millions, and each row's place in them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Ints
from shrinkwise.core.schema import Field, Json
from shrinkwise.data.levels import find_levels, level_label, number_values
from shrinkwise.data.table import Table

NO_LEVEL = -1  # of a row whose label is missing, or is not among the levels
RESIDUAL = "residual"  # names the one variance that is no factor's


def factor_label(columns: Sequence[str]) -> str:
    """The name of the factor that has a level for each combination of these columns."""
    return ":".join(columns)


def number_rows(table: Table, columns: Sequence[str]) -> tuple[Ints, Ints]:
    """Each row's combination of labels, numbered in order of appearance; and its first row."""
    codes, count = _number_column(table, columns[0])
    for name in columns[1:]:
        own, size = _number_column(table, name)
        known = (codes != NO_LEVEL) & (own != NO_LEVEL)
        codes[known], distinct = pd.factorize(codes[known] * size + own[known])
        codes[~known], count = NO_LEVEL, len(distinct)
    highest = np.maximum.accumulate(codes)
    return codes, np.searchsorted(highest, np.arange(count))


def _number_column(table: Table, name: str) -> tuple[Ints, int]:
    codes, distinct = number_values(table.series(name), name)
    return codes, len(distinct)


def rows_of(table: Table, columns: Sequence[str], rows: Ints) -> pd.DataFrame:
    """Some cells of a table, with their own types."""
    return pd.DataFrame({name: table.series(name).array.take(rows) for name in columns})


@dataclass(frozen=True, eq=False)
class Levels:
    """In order of first appearance."""

    labels: pd.DataFrame  # a row for each level, and a column for each of the factor's

    @classmethod
    def of(cls, table: Table, columns: Sequence[str]) -> tuple[Levels, Ints]:
        """The levels in some rows, and each row's."""
        codes, first = number_rows(table, columns)
        return cls(rows_of(table, columns, first)), codes

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: Levels) -> Levels:
        if not (len(self) and len(other)):
            return self if len(self) else other
        return Levels.of(Table.of(pd.concat([self.labels, other.labels])), self.columns)[0]

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that hold the labels."""
        return tuple(self.labels.columns)

    @property
    def label(self) -> str:
        """The factor's name in results."""
        return factor_label(self.columns)

    @property
    def index(self) -> pd.Index:
        """For results that have a row for each level."""
        return self.labels.set_index(list(self.columns)).index

    def codes(self, table: Table) -> Ints:
        """Each row's level. Labels are matched by their text if their types differ."""
        found, codes = Levels.of(table, self.columns)
        places = [
            _find(found.labels[name], distinct)
            for name, (_, distinct) in zip(self.columns, self._numbered, strict=True)
        ]
        if len(places) > 1:
            places = [self._combinations.get_indexer(pd.MultiIndex.from_arrays(places))]
        return np.append(places[0], NO_LEVEL)[codes]

    @cached_property
    def _numbered(self) -> list[tuple[Ints, pd.Index]]:
        return [pd.factorize(column) for _, column in self.labels.items()]

    @cached_property
    def _combinations(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([codes for codes, _ in self._numbered])

    def saved(self) -> Json:
        """Its fields in a saved model: each column's labels as text."""
        return {name: _as_text(column) for name, column in self.labels.items()}

    @classmethod
    def restored(cls, saved: Field) -> Levels:
        """The inverse of `saved`."""
        columns = {name: each.texts() for name, each in saved.fields().items()}
        saved.require(len(set(map(len, columns.values()))) == 1, "have columns of one length")
        labels = pd.DataFrame(columns, dtype=object)
        saved.require(len(labels) and not labels.duplicated().any(), "name each level once")
        return cls(labels)


def _find(labels: pd.Series, known: pd.Index) -> Ints:
    if labels.dtype == known.dtype and known.dtype != object:
        return known.get_indexer(labels)
    return np.array(find_levels(_as_text(labels), _as_text(known)), int)


def _as_text(labels: pd.Series | pd.Index) -> list[str]:
    return [level_label(label) for label in labels.tolist()]
