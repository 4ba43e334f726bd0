"""The terms of the centre, in the form that the mixed model takes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.linalg import block_diag

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.table import Table
from shrinkwise.estimates.hierarchy.safeguards import Trait
from shrinkwise.estimates.reading.hierarchy.centre import CentreColumns, refuse_missing_levels
from shrinkwise.estimates.units import Units
from shrinkwise.formula.grouping import GroupingTerm
from shrinkwise.mixed.levels import Levels
from shrinkwise.mixed.sums import LevelSums, OuterTerms, indicators

_CONSTANT = 1e-9  # a column with less of its variance within the units, or between them, has none
# Case mix may explain this share of the spread with no evidence, so that intervals allow for it.
_CASE_MIX_SHARE, _CASE_MIX_SIGNIFICANCE = 0.04, 0.05
# Size is allowed next to none, and needs firm evidence, since skewed noise mimics a trend.
_SIZE_SHARE, _SIZE_SIGNIFICANCE = 1e-6, 0.002

_CASE_MIX_FINDING = (
    "Units that get easier cases also differ in their own effects. So the adjustment rests on "
    "comparisons within units, and each is shrunk toward units with a similar mix of cases."
)
_SIZE_FINDING = (
    "Units of different sizes differ in their true values, so each is shrunk toward units of its "
    "own size."
)


@dataclass(frozen=True)
class CentreTerms:
    """The model's outer columns are the `columns`, centred, times `transform`."""

    columns: CentreColumns
    covariates: int  # how many of them the user named
    transform: Floats
    levels: tuple[Levels, ...]
    outer: OuterTerms
    traits: tuple[Trait, ...]
    unit_name: str | None  # that of a factor that turned out to be the unit itself

    @classmethod
    def learn(
        cls,
        table: Table,
        units: Units,
        factors: Sequence[GroupingTerm],
        *,
        case_mix: Sequence[str] = (),
        width: int = 1,
        follows_freely: bool,
    ) -> CentreTerms:
        """From a row for each unit. `width` is that of the rows' own columns, which come first.

        A trend in size is a trait, unless the user asked for it and so it `follows_freely`.
        """
        seen, covariates = units.seen[:, 0], units.x.shape[1]
        columns = CentreColumns.learn(table, units, tuple(case_mix))
        centred = columns.centred(table, units)
        mix, size = np.split(centred[seen, covariates:], [len(case_mix)], axis=1)
        blocks, traits = [np.eye(covariates), _whitening(mix, 0), _whitening(size, _CONSTANT)], []
        ends = (width + np.cumsum([each.shape[1] for each in blocks])).tolist()
        if ends[0] < ends[1]:
            shares = _CASE_MIX_SHARE, _CASE_MIX_SIGNIFICANCE
            traits.append(Trait(slice(*ends[:2]), *shares, _CASE_MIX_FINDING))
        if ends[1] < ends[2] and not follows_freely:
            traits.append(Trait(slice(*ends[1:]), _SIZE_SHARE, _SIZE_SIGNIFICANCE, _SIZE_FINDING))
        transform = block_diag(*blocks)
        found = [_levels_with_data(table, each, seen) for each in factors]
        is_unit = [len(each) == np.count_nonzero(seen) for each in found]
        levels = tuple(each for each, same in zip(found, is_unit, strict=True) if not same)
        parents = tuple(indicators(each.codes(table), len(each)) for each in levels)
        unit_name = next((each.label for each in compress(factors, is_unit)), None)
        outer = OuterTerms(parents, centred @ transform)
        return cls(columns, covariates, transform, levels, outer, tuple(traits), unit_name)


def has_case_mix(sums: LevelSums) -> Bools:
    """For each of the rows' covariates: whether it varies both within units and between them."""
    totals, squares = sums.by_level[sums.spans[0], :-1], sums.gram.diagonal()[1:-1]
    totals = totals[totals[:, 0] > 0]
    by_unit = (1 / totals[:, 0]) @ totals[:, 1:] ** 2
    by_all = sums.gram[0, 1:-1] ** 2 / sums.gram[0, 0]
    return np.minimum(squares - by_unit, by_unit - by_all) > _CONSTANT * squares


def require_levels(label: str, count: int) -> None:
    """One level has no spread to measure."""
    if count < 2:
        raise ShrinkwiseError(
            f"{label!r} has only {count} level with data, so its variance cannot be measured. "
            f"Leave (1|{label}) out."
        )


def _levels_with_data(table: Table, factor: GroupingTerm, seen: Bools) -> Levels:
    refuse_missing_levels(table, factor.columns, seen)
    levels, codes = Levels.of(table, factor.columns)
    has_data = np.bincount(codes[seen], minlength=len(levels)) > 0
    require_levels(factor.label, int(has_data.sum()))
    return Levels(levels.labels[has_data].reset_index(drop=True))


def _whitening(columns: Floats, least_sd: float) -> Floats:
    """From centred columns to uncorrelated ones of variance 1, less any that are constant."""
    sd = columns.std(axis=0)
    scale = np.divide(1, sd, out=np.zeros_like(sd), where=sd > least_sd)
    values, vectors = np.linalg.eigh((columns * scale).T @ (columns * scale) / len(columns))
    kept = values > _CONSTANT
    return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
