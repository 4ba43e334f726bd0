"""Everything needed to turn a table, today's or tomorrow's, into units."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import InMemory, Partitioned, Source
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.data.arguments import Arguments, ColumnsArgument
from shrinkwise.data.source import Data, open_source
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.basis import NO_BASIS, CovariateBasis
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.factors.coding import FactorCoding
from shrinkwise.estimates.reading.groups import Grouping
from shrinkwise.estimates.reading.hierarchy.centre import HierarchyCentre, Placement
from shrinkwise.estimates.reading.hierarchy.effects import FactorEffects
from shrinkwise.estimates.reading.hierarchy.groups import AdjustedGrouping
from shrinkwise.estimates.reading.long import (
    Cells,
    LongOutcomes,
    refuse_repeated_ids,
    refuse_repeats_in_partitions,
)
from shrinkwise.estimates.reading.numbers import gather
from shrinkwise.estimates.units import OFFSET, Units
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design

_NO_IDS = pd.DataFrame()  # made once, since even an empty frame is slow to make


@dataclass(frozen=True)
class Batch:
    """A whole table, or one Dask partition, with its units."""

    table: Table | None  # None for arrays, which the user may yet edit
    units: Units
    ids: pd.DataFrame  # a row per unit; no columns if there is no id
    cells: Cells | None  # for a long table
    lacks_covariates: Bools | None  # for each unit, if there are covariates
    has_new_level: Bools | None = None  # (n, d), if there are factors: whether one had no data
    placement: Placement | None = None  # in a mixed model

    def with_units(self, units: Units) -> Batch:
        """The same rows, with their units transformed."""
        return replace(self, units=units)


def units_of(batches: Source[Batch]) -> Source[Units]:
    """The units alone."""
    return batches.map(lambda batch: batch.units)


@dataclass(frozen=True)
class Layout:
    """The columns, and what was learned from the training data about reading them."""

    columns: UnitColumns
    flat: bool  # whether results are (rows,) rather than (rows, outcomes)
    ids: tuple[str, ...] = ()
    long: LongOutcomes | None = None
    grouping: Grouping | AdjustedGrouping | None = None
    design: Design | None = None
    follow: str | None = None
    basis: CovariateBasis = NO_BASIS
    factors: FactorCoding | None = None  # which reads the design's columns, if it has factors
    centre: HierarchyCentre | None = None  # of a mixed model, in place of `basis` and `factors`

    @property
    def adjusted(self) -> AdjustedGrouping | None:
        """The grouping, if it is that of a mixed model."""
        return self.grouping if isinstance(self.grouping, AdjustedGrouping) else None

    @property
    def grouping_factors(self) -> list[FactorEffects]:
        """Those of a mixed model's adjustment, and then those of its centre."""
        inner = self.adjusted.adjustment.factors if self.adjusted else ()
        return [*inner, *(self.centre.factors if self.centre else ())]

    @property
    def text_columns(self) -> list[str]:
        """The columns that hold labels rather than numbers."""
        names = [*self.ids, *([self.long.column] if self.long else [])]
        names += self.design.text_variables if self.design else []
        names += self.adjusted.terms.text_columns if self.adjusted else []
        return names + (self.centre.factor_columns if self.centre else [])

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The name of each outcome."""
        return self.long.levels if self.long else self.columns.values

    @property
    def carried(self) -> list[str]:
        """The columns of covariates and `follow`."""
        names = [*(self.design.variables if self.design else []), self.follow]
        names += self.centre.factor_columns if self.centre else []
        made = self.grouping.made if self.grouping else []
        return [name for name in names if name and name not in made]

    @property
    def input_columns(self) -> list[str]:
        """The columns that a new table must have."""
        if self.grouping:
            return list(dict.fromkeys([*self.grouping.input_columns, *self.carried]))
        keys = [*self.ids, self.long.column] if self.long else []
        return list(dict.fromkeys([*self.columns.names, *keys, *self.carried]))

    def describe(self, about_data: Sequence[str]) -> str:
        """How the input is read, in words, with the likelihood's phrases about the data."""
        ids = listing([repr(name) for name in self.ids])
        if self.grouping:
            text = f"a row per observation of {listing(list(map(repr, self.outcomes)))}, by {ids}"
            return "; ".join([text, *self.grouping.describe()])
        parts = [self.columns.describe(), *about_data]
        if ids:
            parts.append(f"ids {ids}")
        if self.long:
            corr = listing([f"{each:g}" for each in dict.fromkeys(self.long.corr)]) or "none"
            parts.append(f"a row per outcome, named by {self.long.column!r}; correlations {corr}")
        return "; ".join(parts)

    def read(self, table: Table) -> Batch:
        """Checked units, with their covariates as the table has them."""
        units = self.with_covariates(table, (self.adjusted or self.columns).read(table))
        if not self.grouping:
            table.refuse_totals_row(self.columns.names, self.long and self.long.column)
        cells = self.long.cells(table, self.ids) if self.long else None
        ids = pd.DataFrame({name: table.series(name) for name in self.ids}) if self.ids else _NO_IDS
        if self.long and cells:
            units, ids = self.long.widen(table, units, cells), ids.iloc[cells.first_row]
        elif self.ids and table.partition is None:  # see `check_partitions`
            refuse_repeated_ids(table, self.ids)
        lacks_covariates = np.isnan(units.x[:, 0]) if units.x.shape[1] else None
        batch = Batch(_kept(table), units, ids, cells, lacks_covariates)
        if not self.centre:
            return batch
        errors = self.adjusted.errors(table) if self.adjusted else None
        placement = self.centre.place(table, units, errors)
        return replace(batch, has_new_level=placement.has_new_level, placement=placement)

    def with_covariates(self, table: Table, units: Units) -> Units:
        """The table's units, with its covariates, offsets and `follow`."""
        if self.design:
            matrix = self.factors.terms.read(table) if self.factors else self.design.matrix(table)
            units = replace(units, x=_checked_covariates(matrix, self.design, table, units))
        if self.design and self.design.offsets:
            offset = np.repeat(_offsets(self.design, table)[:, None], units.d, axis=1)
            units = replace(units, statistics={**units.statistics, OFFSET: offset})
        if self.follow:
            units = replace(units, follow=_log_sizes(self.follow, table, units))
        return units

    def check_partitions(self, tables: Source[Table]) -> None:
        """Refuse what no one partition can show: an id that another has too."""
        if isinstance(tables, Partitioned) and self.ids and not self.long:
            refuse_repeats_in_partitions(tables, self.ids)

    def standardised(self, batch: Batch) -> Batch:
        """With covariates and `follow` as priors take them."""
        if not self.factors:
            return batch.with_units(self.basis.apply(batch.units))
        units = self.basis.apply(self.factors.expanded(batch.units))
        return replace(batch, units=units, has_new_level=self.factors.has_new_level(batch.units.x))

    def for_scoring(self) -> Layout:
        """The layout of a later period, which needs no covariates."""
        return replace(self, design=None, follow=None, basis=NO_BASIS, factors=None, centre=None)

    def open(
        self, data: Data | None, given: Mapping[str, ColumnsArgument]
    ) -> tuple[Layout, Source[Table]]:
        """New rows and their layout. `given` holds arrays, or columns that are named otherwise."""
        if not self.grouping:
            return self._rebound(data, given)
        if given:
            raise ShrinkwiseError("A model of groups takes a table with its own columns only.")
        grouping, table = self.grouping.regroup(open_source(data), self.carried)
        return replace(self, grouping=grouping), InMemory(table)

    def _rebound(
        self, data: Data | None, given: Mapping[str, ColumnsArgument]
    ) -> tuple[Layout, Source[Table]]:
        self._refuse_unknown_options(given)
        arguments, columns, flat = Arguments(data), self.columns, self.flat
        main, present = columns.main_option, set(arguments.taken)
        if main in given or data is None:
            values, flat = arguments.outcomes(main, given.get(main))
            if len(values) != len(columns.values):
                raise ShrinkwiseError(
                    f"{main}= has {len(values)} outcome(s); the model has {len(columns.values)}."
                )
            columns = replace(columns, values=values)
        columns = columns.rebound(arguments, given, bool(self.long))

        follow, size_then, size_now = self.follow, self.columns.size, columns.size
        if size_then and size_now and follow == size_then[1]:
            follow = arguments.named(*size_now)
        if given.get("follow") is not None:
            follow = arguments.named("follow", arguments.column("follow", given["follow"]))

        ids = self.ids if self.long or set(self.ids) <= present else ()
        ids = arguments.ids(given["id"]) if "id" in given else ids
        if self.long:
            arguments.gather_units(ids)
        layout = replace(self, columns=columns, flat=flat, ids=ids, follow=follow)
        tables = arguments.source(ids)
        layout.check_partitions(tables)
        return layout, tables

    def _refuse_unknown_options(self, given: Mapping[str, ColumnsArgument]) -> None:
        known = [self.columns.main_option, "id", *self.columns.other_options(bool(self.long))]
        if self.follow:
            known.append("follow")
        if unknown := [name for name in given if name not in known]:
            raise ShrinkwiseError(
                f"{unknown[0]}= is not an option here. Use {listing(known, shown=len(known))}."
            )


def _kept(table: Table) -> Table | None:
    """The table for later results to repeat. Dask's partitions are watched as they are read."""
    if table.shares_memory:
        return None
    return table.detached().watched() if table.partition is None else table


def _checked_covariates(matrix: Floats, design: Design, table: Table, units: Units) -> Floats:
    unknown = np.any(np.isnan(matrix), axis=1) & np.any(units.seen, axis=1)
    if unknown.any():
        for name in design.variables:
            fix = "Fill it in, remove the row, or leave the covariate out."
            table.refuse(unknown & table.series(name).isna().to_numpy(), name, "no value", fix)
        raise ShrinkwiseError(f"The covariates are undefined at {table.name_rows(unknown)}.")
    return np.ascontiguousarray(matrix)


def _offsets(design: Design, table: Table) -> Floats:
    names = list(dict.fromkeys(name for offset in design.offsets for name in offset.columns))
    rows = Columns.of(table, names)
    rows.refuse_infinite([name for name in design.number_variables if name in names])
    for name in names:
        fix = "An offset needs a value for every unit: fill it in, or remove the row."
        table.refuse(rows.missing([name]), name, "no value", fix)
    return design.offset(rows)


def _log_sizes(column: str, table: Table, units: Units) -> Floats:
    sizes = gather(table, [column])[0]
    usable = (sizes > 0) & (sizes < np.inf)
    if not usable.all():
        fix = "follow= takes a positive number, such as the sample size, for every estimate."
        bad = ~usable[:, 0] & units.seen.any(axis=1)
        table.refuse(bad, column, "a missing, zero or negative value", fix)
    return np.log(np.where(usable, sizes, np.nan))
