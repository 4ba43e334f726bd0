"""From the columns of two arms to checked effects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.errors import ShrinkwiseError, warn
from shrinkwise.data.arguments import Bound
from shrinkwise.data.table import FIX_CELLS, Table
from shrinkwise.estimates.pooling.measures import Arm, Measure
from shrinkwise.estimates.reading.numbers import LARGEST, gather, refuse

_ADDED_COUNT = 0.5  # to every cell of a study that has an empty one: metafor's add=1/2, to="only0"
_EMPTY_ARM = "If the arm has no data, empty the cell, and the row will get no effect."


@dataclass(frozen=True)
class Arms:
    """A measure, and the columns of each arm in the order that it names them."""

    measure: Measure
    treated: tuple[Bound, ...]
    control: tuple[Bound, ...]

    def effects(self, table: Table) -> tuple[Floats, Floats]:
        """Each row's effect and its standard error, which are NaN where a value is missing."""
        columns = (*self.treated, *self.control)
        table.refuse_totals_row([name for name in columns if isinstance(name, str)])
        arms = np.array([self._read(table, arm) for arm in (self.treated, self.control)])
        is_complete = ~np.isnan(arms).any(axis=(0, 1))
        arms[:, :, ~is_complete] = np.nan
        if not is_complete.all():
            warn(f"A value is missing at {table.name_rows(~is_complete)}, so the effect is too.")
        if self.measure.arm is Arm.MEAN:
            self._check_means(table, arms)
        else:
            self._fill_zero_cells(table, arms)
        effect, variance = self.measure.formula(*arms)
        return effect, np.sqrt(variance)

    def _read(self, table: Table, columns: tuple[Bound, ...]) -> Floats:
        """(parts, n)."""
        values, arm = gather(table, columns)[0], self.measure.arm
        refuse(table, np.abs(values) > LARGEST, columns, "an infinite or huge value", FIX_CELLS)
        amount, size = values[:, -2:-1], values[:, -1:]
        order = f"Each arm is ({', '.join(arm.value)}), in that order."
        refuse(table, amount < 0, columns[-2:-1], "a negative value", f"{order} {FIX_CELLS}")
        refuse(table, size <= 0, columns[-1:], "a size of 0 or less", _EMPTY_ARM)
        if arm is not Arm.RATE:
            refuse(table, size < 1, columns[-1:], "a size below 1", f"{order} {FIX_CELLS}")
        if arm is Arm.PROPORTION:
            fix = f"{order} The total counts those with the event and those without."
            refuse(table, amount > size, columns[:1], f"more events than {columns[1]!r}", fix)
        if arm is not Arm.MEAN:
            is_share = (amount > 0) & (amount < 1) & (amount != _ADDED_COUNT)
            fix = "Give the number of events, not their share or their rate."
            refuse(table, is_share, columns[:1], "a fraction of one event", fix)
        return values.T

    def _check_means(self, table: Table, arms: Floats) -> None:
        measure, (means, sds, sizes) = self.measure, arms.swapaxes(0, 1)
        # The sd of a single observation says nothing, whatever the cell holds.
        has_no_spread = (sds**2 * (sizes - 1)).sum(axis=0) == 0
        problem = f"no spread, in it or in {self.control[1]!r},"
        fix = "That leaves no standard error. Correct the cells, or empty them."
        _refuse_rows(table, has_no_spread, self.treated[1], problem, fix)
        problem = f"fewer than {measure.fewest} observations, with {self.control[2]!r},"
        fix = "Use measure='difference', or empty the cells."
        _refuse_rows(table, sizes.sum(axis=0) < measure.fewest, self.treated[2], problem, fix)
        if measure.divides_by_control:
            fix = "A lift is relative to a positive control mean. Use measure='difference'."
            _refuse_rows(table, means[1] <= 0, self.control[0], "a mean of 0 or less", fix)

    def _fill_zero_cells(self, table: Table, arms: Floats) -> None:
        events, sizes = arms.swapaxes(0, 1)
        has_zero, has_totals = (events == 0).any(axis=0), self.measure.arm is Arm.PROPORTION
        if has_totals:
            has_zero |= (events == sizes).any(axis=0)
            sizes[:, has_zero] += 2 * _ADDED_COUNT
        events[:, has_zero] += _ADDED_COUNT
        if has_zero.any():
            cells = "all four cells" if has_totals else "both counts"
            warn(
                f"There is a zero cell at {table.name_rows(has_zero)}, so {_ADDED_COUNT} was added "
                f"to {cells} there, as metafor does."
            )


def _refuse_rows(table: Table, where: Bools, column: Bound, problem: str, fix: str) -> None:
    if isinstance(column, str):
        table.refuse(where, column, problem, fix)
    elif where.any():
        rows = table.name_rows(where)
        raise ShrinkwiseError(f"The value {column:g} gives {problem} at {rows}. {fix}")
