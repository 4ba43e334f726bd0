"""Long tables, with a row for each unit and outcome."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Partitioned, Source
from shrinkwise.core.errors import ShrinkwiseError, listing, suggest
from shrinkwise.core.limits import MAX_OUTCOMES
from shrinkwise.data.arguments import Arguments, as_array, names_in
from shrinkwise.data.levels import as_number, factorize, find_levels
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading import correlations
from shrinkwise.estimates.units import OFFSET, Units
from shrinkwise.mixed.levels import NO_LEVEL, number_rows

_ROUNDING = 1e-9  # covariates this close are the same
_ONE_ROW_EACH = "Give each unit one row or, for a long table, pass outcome=."


class Cells(NamedTuple):
    """The unit and the outcome of each row."""

    unit: Ints
    outcome: Ints
    first_row: Ints  # of each unit


def unit_codes(table: Table, ids: tuple[str, ...]) -> tuple[Ints, Ints]:
    """Each row's unit, numbered in order of appearance, and each unit's first row."""
    codes, first_row = number_rows(table, ids)
    if codes.min(initial=0) == NO_LEVEL:
        for name in ids:
            is_missing, fix = table.series(name).isna().to_numpy(), "Fill it in, or remove the row."
            replace(table, id=None).refuse(is_missing, name, "no id", fix)
    return codes, first_row


def refuse_varying(
    table: Table, by: Sequence[str], names: Iterable[str], groups: tuple[Ints, Ints], fix: str
) -> None:
    """Raise if one of the columns `names` varies within a group of `unit_codes`."""
    codes, first_row = groups
    for name in [name for name in names if name not in by]:
        column = table.series(name)
        is_plain = column.dtype in (np.int64, np.int32)  # these need no numbering to be compared
        own = column.to_numpy() if is_plain else number_rows(table, [name])[0]
        differs = own != own[first_row][codes]
        replace(table, id=by[0]).refuse(differs, name, "two values in one group", fix)


def refuse_duplicates(table: Table, codes: Ints, names: tuple[str, ...], fix: str) -> None:
    """Raise if two rows share a code."""
    if (repeated := np.bincount(codes)[codes] > 1).any():
        rows = replace(table, id=None).name_rows(repeated, table.series(names[0]))
        raise ShrinkwiseError(
            f"There are duplicate values of {listing(list(map(repr, names)))} at {rows}. {fix}"
        )


def refuse_repeated_ids(table: Table, ids: tuple[str, ...]) -> None:
    """Raise if two rows have the same ids."""
    refuse_duplicates(table, unit_codes(table, ids)[0], ids, _ONE_ROW_EACH)


def refuse_repeats_in_partitions(tables: Partitioned[Table], ids: tuple[str, ...]) -> None:
    """The same within and across partitions: one pass, and a shuffle of the ids alone."""

    def ids_by_partition(table: Table) -> pd.DataFrame:
        refuse_repeated_ids(table, ids)
        partitions = pd.Index(np.full(len(table), table.partition or 0))
        keys = pd.DataFrame({name: table.series(name) for name in ids}).set_axis(partitions)
        for name in ids:
            if keys[name].dtype == object:  # Dask would decode these as text, and fail on bytes
                keys[name] = keys[name].map(str).astype("str")
        return keys

    def checked(same_ids: pd.DataFrame) -> pd.DataFrame:
        repeats = same_ids[same_ids.duplicated(keep=False)].sort_index()
        if len(repeats):
            first = repeats[unit_codes(Table(repeats), ids)[0] == 0]
            values = listing([repr(first[name].tolist()[0]) for name in ids])
            raise ShrinkwiseError(
                f"There are duplicate values of {listing(list(map(repr, ids)))}: {values} is in "
                f"partitions {listing(first.index.tolist())}. {_ONE_ROW_EACH}"
            )
        return repeats

    keys = tables.frame(ids_by_partition)
    keys.shuffle(on=list(ids)).map_partitions(checked, meta=keys._meta).compute()


@dataclass(frozen=True)
class LongOutcomes:
    """The column that says which outcome a row holds."""

    column: str
    levels: tuple[str, ...]
    corr: tuple[float, ...]

    @classmethod
    def learn(cls, source: Source[Table], column: str, corr: Any) -> LongOutcomes:
        """The outcomes in sorted order, or in that of a labelled `corr`: one pass."""

        def labels(table: Table) -> frozenset[str]:
            found = factorize(table.series(column), column)[1]
            return frozenset(found[: MAX_OUTCOMES + 1])

        found = source.reduce(labels, operator.or_)
        if not found:
            raise ShrinkwiseError(f"Column {column!r} names no outcome in any row. Fill it in.")
        if len(found) > MAX_OUTCOMES:
            raise ShrinkwiseError(
                f"Column {column!r} has more than the limit of {MAX_OUTCOMES} outcomes. "
                "Check that it names the metric and not the unit, or fit them in groups."
            )
        levels = sorted(found, key=lambda label: (as_number(label) or 0.0, label))
        if isinstance(corr, pd.DataFrame) and not isinstance(corr.columns, pd.RangeIndex):
            order = find_levels(levels, list(map(str, corr.columns)))
            if -1 in order:
                raise ShrinkwiseError(f"corr= has no column for {levels[order.index(-1)]!r}.")
            corr = corr.to_numpy()[np.ix_(order, order)]
        d = len(levels)
        if names_in(corr) is not None or (
            d > 1 and as_array("corr", corr).shape not in ((), (d, d))
        ):
            raise ShrinkwiseError(
                f"With outcome=, corr= is one number or a matrix, {d} × {d}, not a column."
            )
        pairs = correlations.bind(Arguments(None), corr, d) if d > 1 else ()
        return cls(column, tuple(levels), tuple(map(float, pairs)))

    def cells(self, table: Table, ids: tuple[str, ...]) -> Cells:
        """Where each row belongs."""
        codes, labels = factorize(table.series(self.column), self.column)
        table.refuse(codes < 0, self.column, "no outcome", "Fill it in, or remove the row.")
        places = np.array(find_levels(labels, self.levels), int)
        if (places < 0).any():
            fix = suggest(labels[int(places.argmin())], self.levels)
            table.refuse(places[codes] < 0, self.column, "an outcome that was not fitted", fix)
        unit, first_row = unit_codes(table, ids)
        fix = "Each unit may have one row per outcome: add to id= what tells those rows apart."
        refuse_duplicates(table, unit * len(self.levels) + places[codes], (*ids, self.column), fix)
        return Cells(unit, places[codes], first_row)

    def widen(self, table: Table, rows: Units, cells: Cells) -> Units:
        """A unit for each id, from a unit for each row."""

        def scatter(values: Floats) -> Floats:
            wide = np.full((len(cells.first_row), len(self.levels) * values.shape[1]), np.nan)
            if values.shape[1]:
                wide[cells.unit, cells.outcome] = values[:, 0]
            return wide

        x, given = rows.x[cells.first_row], ~np.any(np.isnan(rows.x), axis=1)
        x[cells.unit[given]] = rows.x[given]
        if (
            differs := given & ~np.all(np.isclose(x[cells.unit], rows.x, _ROUNDING, 0), axis=1)
        ).any():
            raise ShrinkwiseError(
                f"The covariates differ between the rows of one unit, at {table.name_rows(differs)}"
                ". They describe the unit, so give every row of it the same values."
            )
        follow = scatter(rows.follow)
        if follow.shape[1]:
            known = ~np.isnan(follow).all(axis=1)
            follow[known, 0] = np.nanmean(follow[known], axis=1)
        statistics = {name: scatter(values) for name, values in rows.statistics.items()}
        if OFFSET in statistics:  # an outcome with no row takes that of the unit's first
            first = rows.statistics[OFFSET][cells.first_row]
            np.copyto(statistics[OFFSET], first, where=np.isnan(statistics[OFFSET]))
        units = Units.of(
            scatter(rows.y),
            scatter(rows.se),
            statistics=statistics,
            x=x,
            follow=follow[:, :1].copy(),
        )
        return correlations.attach(table, units, self.levels, self.corr, covariances=False)
