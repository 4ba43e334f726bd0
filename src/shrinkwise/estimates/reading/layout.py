"""Everything needed to turn a table, today's or tomorrow's, into units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.data.arguments import Arguments
from shrinkwise.data.source import is_dask, open_source
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.basis import Basis
from shrinkwise.estimates.reading.counts import CountColumns
from shrinkwise.estimates.reading.estimates import NOISE_OPTIONS, EstimateColumns
from shrinkwise.estimates.reading.groups import Grouping, sum_groups
from shrinkwise.estimates.reading.long import Cells, LongOutcomes, refuse_duplicates, unit_codes
from shrinkwise.estimates.reading.numbers import gather
from shrinkwise.estimates.reading.variances import VariancePrior, moderated
from shrinkwise.estimates.units import Units
from shrinkwise.formula.design import Design

_NO_IDS = pd.DataFrame()  # made once, since even an empty frame is slow to make


@dataclass(frozen=True)
class Batch:
    """A whole table, or one Dask partition, with its units."""

    table: Table | None  # None for arrays, which the user may yet edit
    units: Units
    ids: pd.DataFrame  # a row per unit; no columns if there is no id
    cells: Cells | None  # for a long table


@dataclass(frozen=True)
class Layout:
    """The columns, and what was learned from the training data about reading them."""

    columns: EstimateColumns | CountColumns
    flat: bool  # whether results are (rows,) rather than (rows, outcomes)
    ids: tuple[str, ...] = ()
    long: LongOutcomes | None = None
    grouping: Grouping | None = None
    design: Design | None = None
    follow: str | None = None
    basis: Basis | None = None
    variances: tuple[VariancePrior, ...] = ()
    origin: Floats | None = None  # a large common offset, taken off to spare digits

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The name of each outcome."""
        return self.long.levels if self.long else self.columns.values

    @property
    def carried(self) -> list[str]:
        """The columns of covariates and `follow`."""
        names = [*(self.design.variables if self.design else []), self.follow]
        made = self.grouping.size if self.grouping else None
        return [name for name in names if name and name != made]

    @property
    def input_columns(self) -> list[str]:
        """The columns that a new table must have."""
        if self.grouping:
            return list(dict.fromkeys([*self.grouping.values, *self.ids, *self.carried]))
        keys = [*self.ids, self.long.column] if self.long else []
        return list(dict.fromkeys([*self.columns.names, *keys, *self.carried]))

    def describe(self) -> str:
        """How the input is read, in words."""
        ids = listing([repr(name) for name in self.ids])
        if self.grouping:
            return f"a row per observation of {listing(list(map(repr, self.outcomes)))}, by {ids}"
        parts = [self.columns.describe()] + [f"ids {ids}"] * bool(ids)
        if self.long:
            corr = listing([f"{each:g}" for each in dict.fromkeys(self.long.corr)]) or "none"
            parts.append(f"a row per outcome, named by {self.long.column!r}; correlations {corr}")
        return "; ".join(parts)

    def read(self, table: Table) -> Batch:
        """Checked units, before `finish`."""
        units = self.columns.read(table)
        if self.design:
            units = replace(units, x=np.ascontiguousarray(self._covariates(table, units)))
        if self.follow:
            units = replace(units, follow=self._log_follow(table, units))
        if not self.grouping:
            table.refuse_totals_row(self.columns.names)
        cells = self.long.cells(table, self.ids) if self.long else None
        ids = pd.DataFrame({name: table.series(name) for name in self.ids}) if self.ids else _NO_IDS
        if self.long and cells:
            units, ids = self.long.widen(table, units, cells), ids.iloc[cells.first_row]
        elif self.ids:
            fix = "Give each unit one row or, for a long table, pass outcome=."
            refuse_duplicates(table, unit_codes(table, self.ids)[0], self.ids, fix)
        return Batch(None if table.shares_memory else table, units, ids, cells)

    def finish(self, batch: Batch) -> Batch:
        """Apply what was learned."""
        units = moderated(batch.units, self.variances)
        if isinstance(self.columns, CountColumns):
            units = self.columns.with_correlations(units)
        if self.basis:
            units = self.basis.apply(units)
        if self.origin is not None:
            units = replace(units, y=units.y - self.origin)
        return replace(batch, units=units)

    def for_scoring(self) -> Layout:
        """The layout of a later period, which needs no covariates."""
        return replace(self, design=None, follow=None, basis=None)

    def open(self, data: Any, given: dict[str, Any]) -> tuple[Layout, Source[Batch]]:
        """Read new rows. `given` holds arrays, or the names of columns that are named otherwise."""
        if self.grouping:
            if given:
                raise ShrinkwiseError("A model of groups takes a table with its own columns only.")
            sums = sum_groups(open_source(data), self.grouping.values, self.ids, self.carried)
            layout = replace(self, grouping=replace(self.grouping, empty_cells=sums.empty_cells))
            source: Source[Table] = InMemory(self.grouping.table(sums))
        else:
            layout, source = self._rebind(data, given)
        return layout, source.map(lambda table: layout.finish(layout.read(table)))

    def _rebind(self, data: Any, given: dict[str, Any]) -> tuple[Layout, Source[Table]]:
        arguments, columns, flat = Arguments(data), self.columns, self.flat
        counts = isinstance(columns, CountColumns)
        main = "successes" if counts else "estimate"
        known = [main, "id", *(["trials"] if counts else [*NOISE_OPTIONS, "df"])]
        known += ["corr"] * (not counts and not self.long) + ["follow"] * bool(self.follow)
        if unknown := [name for name in given if name not in known]:
            raise ShrinkwiseError(
                f"{unknown[0]}= is not an option here. Use {listing(known, shown=9)}."
            )
        if main in given or data is None:
            values, flat = arguments.outcomes(main, given.get(main))
            if len(values) != len(columns.values):
                raise ShrinkwiseError(
                    f"{main}= has {len(values)} outcome(s); the model has {len(columns.values)}."
                )
            columns = replace(columns, values=values)
        follow = self.follow
        if isinstance(columns, CountColumns):
            trials = arguments.columns("trials", given.get("trials", columns.trials), 1)[0]
            if follow == columns.trials:
                follow = arguments.named("trials", trials)
            columns = replace(columns, trials=trials)
        else:
            columns = columns.rebind(arguments, given, bool(self.long))
        if given.get("follow") is not None:
            follow = arguments.named("follow", arguments.columns("follow", given["follow"], 1)[0])

        present = [] if data is None else data.columns if is_dask(data) else Table.of(data).columns
        ids = self.ids if self.long or set(self.ids) <= set(present) else ()
        ids = arguments.ids(given["id"]) if "id" in given else ids
        if self.long and is_dask(data):
            arguments.data = data.shuffle(on=list(ids))
        layout = replace(self, columns=columns, flat=flat, ids=ids, follow=follow)
        return layout, arguments.source(ids)

    def _covariates(self, table: Table, units: Units) -> Floats:
        assert self.design is not None
        matrix = self.design.matrix(table)
        unknown = np.any(np.isnan(matrix), axis=1) & np.any(units.seen, axis=1)
        for name in self.design.variables if unknown.any() else []:
            fix = "Fill it in, remove the row, or leave the covariate out."
            table.refuse(unknown & table.series(name).isna().to_numpy(), name, "no value", fix)
        if unknown.any():
            raise ShrinkwiseError(f"The covariates are undefined at {table.name_rows(unknown)}.")
        return matrix

    def _log_follow(self, table: Table, units: Units) -> Floats:
        assert self.follow is not None
        sizes = gather(table, [self.follow])[0]
        usable = (sizes > 0) & (sizes < np.inf)
        if not usable.all():
            fix = "follow= takes a positive number, such as the sample size, for every estimate."
            bad = ~usable[:, 0] & units.seen.any(axis=1)
            table.refuse(bad, self.follow, "a missing, zero or negative value", fix)
        return np.log(np.where(usable, sizes, np.nan))
