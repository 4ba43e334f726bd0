"""What each unit of a mixed model is shrunk toward."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.errors import warn
from shrinkwise.data.table import Table
from shrinkwise.estimates.evidence.shared import CAVITY, NEW_LEVELS, SharedError
from shrinkwise.estimates.reading.hierarchy.adjustment import AdjustmentErrors
from shrinkwise.estimates.reading.hierarchy.effects import FactorEffects
from shrinkwise.estimates.units import OFFSET, Units
from shrinkwise.mixed.equations import Combinations, Effects
from shrinkwise.mixed.levels import NO_LEVEL, Levels, factor_label
from shrinkwise.mixed.sums import indicators


@dataclass(frozen=True)
class Placement:
    """Some units' places in the hierarchy."""

    design: Combinations  # of the centre's effects
    centre: Floats
    new_levels: SharedError
    cavity: SharedError  # apart from that
    has_new_level: Bools
    first: int = 0  # among the units that were fitted, the position of the first of these

    def applied(self, units: Units, origin: Floats) -> Units:
        """The units with no covariates left, but their centre as an offset, less `origin`."""
        cavity = SharedError(*map(np.add, self.cavity, self.new_levels))
        statistics = {**units.statistics, OFFSET: self.centre[:, None] - origin}
        statistics |= {**self.new_levels.statistics(NEW_LEVELS), **cavity.statistics(CAVITY)}
        unused = np.empty((len(units), 0))
        return replace(units, x=unused, follow=unused, statistics=statistics)


@dataclass(frozen=True)
class CentreColumns:
    """A unit's covariates, and then its traits: its case mix, and the log of its size."""

    case_mix: tuple[str, ...]  # the columns of the table of groups that hold it
    mean: Floats
    # (2, traits): those of the fitted units. No one asked for these terms, so none extrapolates.
    trait_range: Floats

    @classmethod
    def learn(cls, table: Table, units: Units, case_mix: tuple[str, ...]) -> CentreColumns:
        """From the units that have data."""
        columns = _stacked(table, units, case_mix)[units.seen[:, 0]]
        traits = columns[:, units.x.shape[1] :]
        return cls(
            case_mix, columns.mean(axis=0), np.array([traits.min(axis=0), traits.max(axis=0)])
        )

    def centred(self, table: Table, units: Units) -> Floats:
        """(n, columns). A unit with no data may lack them, and then gets the average."""
        columns = _stacked(table, units, self.case_mix)
        traits = columns[:, units.x.shape[1] :]
        np.clip(traits, *self.trait_range, out=traits)
        return np.nan_to_num(columns - self.mean)


@dataclass(frozen=True)
class HierarchyCentre:
    """An intercept, coefficients of centred columns, and the effects of the unit's levels."""

    columns: CentreColumns
    coef: Floats
    factors: tuple[FactorEffects, ...]
    variances: dict[str, float]  # all of the model's, by name
    notes: tuple[str, ...] = ()
    # Times its transpose, the covariance of the effects. A fit makes it only for predictions.
    root: Effects | None = None

    @property
    def factor_columns(self) -> list[str]:
        """The columns that hold the factors' labels."""
        return list(dict.fromkeys(name for each in self.factors for name in each.levels.columns))

    def place(self, table: Table, units: Units, errors: AdjustmentErrors | None) -> Placement:
        """Units that have been read with their covariates, taken to be new ones."""
        count, seen = len(units), units.seen[:, 0]
        columns = np.column_stack([np.ones(count), self.columns.centred(table, units)])
        centre, new_variance, is_new = columns @ self.coef, np.zeros(count), np.zeros(count, bool)
        blocks = [sparse.csr_array((count, 0))]
        for factor in self.factors:
            codes = factor.levels.codes(table)
            _check_levels(table, factor.levels, codes, seen)
            effect, variance = factor.at(codes)
            centre, new_variance = centre + effect, new_variance + variance
            is_new |= codes == NO_LEVEL
            blocks.append(indicators(codes, len(factor.levels)))
        if OFFSET in units.statistics:
            centre += units.statistics[OFFSET][:, 0]
        design, none = Combinations(sparse.hstack(blocks, format="csr"), columns), np.zeros(count)
        variance = (design.of(self.root) ** 2).sum(axis=1) if self.root else none
        errors = errors or AdjustmentErrors(none, none)
        new_levels = SharedError.independent(new_variance, errors.new_levels)
        cavity = SharedError.independent(variance, errors.fitted)
        return Placement(design, centre, new_levels, cavity, is_new[:, None])


def refuse_missing_levels(table: Table, columns: tuple[str, ...], seen: Bools) -> None:
    """A unit that has data needs a label for every factor."""
    for name in columns:
        fix = f"Fill it in, remove the row, or leave (1|{factor_label(columns)}) out."
        table.refuse(seen & table.series(name).isna().to_numpy(), name, "no value", fix)


def _check_levels(table: Table, levels: Levels, codes: Ints, seen: Bools) -> None:
    if (is_new := seen & (codes == NO_LEVEL)).any():
        refuse_missing_levels(table, levels.columns, is_new)
        rows = table.name_rows(is_new, table.series(levels.columns[0]))
        warn(
            f"{levels.label!r} has a level unseen in training at {rows}. Those are "
            "shrunk toward the average of the levels, with wider intervals."
        )


def _stacked(table: Table, units: Units, case_mix: tuple[str, ...]) -> Floats:
    return np.column_stack([units.x, *map(table.numbers, case_mix), units.follow])
