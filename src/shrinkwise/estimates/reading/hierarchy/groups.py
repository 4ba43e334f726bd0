"""From a row per observation to a row per unit, with the rows adjusted first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.data.table import Table
from shrinkwise.estimates.evidence.counts import ORIGIN, SLOPE, CountEvidence
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.counts.exposure import EventColumns
from shrinkwise.estimates.reading.counts.trials import CountColumns
from shrinkwise.estimates.reading.estimates import EstimateColumns
from shrinkwise.estimates.reading.hierarchy.adjustment import Adjustment, AdjustmentErrors
from shrinkwise.estimates.reading.hierarchy.rows import GroupRows, RowTerms
from shrinkwise.estimates.units import Units
from shrinkwise.mixed.equations import Effects
from shrinkwise.mixed.links import CanonicalLink, Logit
from shrinkwise.mixed.rows import Observations

# The columns of the table of groups that users do not see.
WEIGHT = "(total weight)"
_ADJUSTED, _SD, _COUNT, _EVENTS = "(adjusted)", "(within sd)", "(values)", "(events)"
_SLOPE, _ORIGIN, _ERRORS = "(slope)", "(origin)", ("(fitted error)", "(new level error)")
_HIDDEN = (WEIGHT, _ADJUSTED, _SD, _COUNT, _EVENTS, _SLOPE, _ORIGIN, *_ERRORS)


@dataclass(frozen=True)
class AdjustedGrouping:
    """How the groups of a mixed model are formed."""

    terms: RowTerms
    adjustment: Adjustment
    # The variance of a row over that of its residual, which fitted effects have taken from.
    inflation: float = 1.0
    # The mean and variance of all units' true values, under which counts are summarised.
    overall: tuple[float, float] = (0.0, 0.0)
    empty_cells: int = 0
    new_levels: int = 0  # of the adjustment's factors, in the rows last read

    @property
    def weights(self) -> str | None:
        """The column of the rows' weights."""
        return self.terms.values.weights

    @property
    def input_columns(self) -> list[str]:
        """The columns that the rows must have."""
        return self.terms.names

    @property
    def made(self) -> list[str]:
        """The columns of the table of groups that the rows do not have."""
        return [size_column(self.terms), *_HIDDEN, *case_mix_columns(self.terms)]

    @property
    def columns(self) -> UnitColumns:
        """The kind of data that its units have."""
        return group_columns(self.terms)

    @property
    def adjusted_for(self) -> list[str]:
        """The terms that are taken out."""
        design = self.terms.design
        offsets = [f"offset({each.label})" for each in design.offsets] if design else []
        factors = [f"(1|{each.label})" for each in self.adjustment.factors]
        return [*(design.labels if design else []), *offsets, *factors]

    def describe(self) -> list[str]:
        """Phrases on how the rows are read."""
        terms = self.adjusted_for
        adjusted = [f"adjusted for {listing(terms, shown=len(terms))}"] if terms else []
        return [*self.terms.values.describe(), *adjusted]

    def regroup(
        self, source: Source[Table], carried: Sequence[str]
    ) -> tuple[AdjustedGrouping, Table]:
        """New rows as a table of groups."""
        return self.grouped(GroupRows.open(source, self.terms, carried, self.adjustment.origin))

    def grouped(self, rows: GroupRows) -> tuple[AdjustedGrouping, Table]:
        """A row per group: its size, its raw mean, and what its likelihood needs."""
        effects, errors, new_levels = self.adjustment.applied_to(rows)
        link = self.terms.values.link
        if link is None:
            size, columns = _summaries(rows, effects, self.terms.values.value)
        else:
            size, columns = _counts(rows, effects, link, *self.overall)
        columns = {
            size_column(self.terms): size.astype(int),
            **columns,
            **dict(zip(_ERRORS, errors, strict=True)),
        }
        empty_cells = int(size.sum()) - rows.sums.rows
        grouping = replace(self, empty_cells=empty_cells, new_levels=new_levels)
        return grouping, unit_table(rows, columns)

    def read(self, table: Table) -> Units:
        """The units of its table of groups."""
        columns = self.columns
        if isinstance(columns, EstimateColumns):
            units = replace(columns, values=(_ADJUSTED,)).read(table)
            variance = units.statistics["variance"] * self.inflation
            statistics = {**units.statistics, "variance": variance}
            return replace(units, se=units.se * self.inflation**0.5, statistics=statistics)
        parts = (table.numbers(name)[:, None] for name in (_EVENTS, WEIGHT, _SLOPE, _ORIGIN))
        statistics = dict(zip([*columns.statistics, SLOPE, ORIGIN], parts, strict=True))
        rates = table.numbers(self.terms.values.value)[:, None]
        return Units.of(rates, np.zeros_like(rates), statistics=statistics)

    def errors(self, table: Table) -> AdjustmentErrors:
        """From its table of groups."""
        return AdjustmentErrors(*map(table.numbers, _ERRORS))

    def shown(self, table: pd.DataFrame, se: Floats) -> pd.DataFrame:
        """The table of groups as users see it, with the standard errors that the fit used."""
        values = self.terms.values
        sizes = {values.exposure: table[WEIGHT]} if values.exposure else {}
        table = table.drop(columns=self.made[1:], errors="ignore")
        return table.assign(**sizes, **{f"{values.value}_se": se[:, 0]})


def group_columns(terms: RowTerms) -> UnitColumns:
    """The kind of data that the groups of such rows have."""
    values, link = (terms.values.value,), terms.values.link
    if link is None:
        return EstimateColumns(values, "sd", (_SD,), counts=(_COUNT,), weights=(WEIGHT,))
    if link.name == Logit.name:
        return CountColumns(values, WEIGHT)
    return EventColumns(values, WEIGHT, per=1)


def size_column(terms: RowTerms) -> str:
    """Where the table of groups has each one's number of rows."""
    return "group_size" if "n" in (terms.values.value, terms.values.exposure, *terms.by) else "n"


def case_mix_columns(terms: RowTerms) -> list[str]:
    """Where the table of groups has each unit's mean of the covariates."""
    return [f"(mean {name})" for name in terms.covariates]


def unit_table(rows: GroupRows, columns: dict[str, Floats]) -> Table:
    """The units' own columns and these, then their total weight and their case mix."""
    mix = dict(zip(case_mix_columns(rows.terms), rows.means[:, :-1].T, strict=True))
    columns = {**columns, WEIGHT: rows.weights, **mix}
    if clashes := [name for name in rows.units if name in columns]:
        raise ShrinkwiseError(f"The table of groups needs the name {clashes[0]!r}. Rename it.")
    by = rows.terms.by
    frame = pd.concat([rows.units, pd.DataFrame(columns)], axis=1)
    return Table.of(frame, by[0] if len(by) == 1 else None)


def _summaries(rows: GroupRows, effects: Effects, value: str) -> tuple[Floats, dict[str, Floats]]:
    """The adjusted means follow from the sums, and one pass gives the spread about them."""
    count, sizes = len(rows.units), rows.mixed.sizes
    weights = np.where(rows.weights > 0, rows.weights, np.nan)
    adjusted = rows.means[:, -1] - effects.coef[0] - rows.means[:, :-1] @ effects.coef[1:]
    adjusted -= (rows.sums.between @ effects.levels)[:count] / weights
    effects.levels[:count] = np.nan_to_num(adjusted)

    def parts(block: Observations) -> list[Floats]:
        residual, weight = block.response - block.predictor(effects, sizes), block.weights
        return [block.columns[0], np.sign(weight), weight * block.response, weight * residual**2]

    size, used, total, squares = rows.by_unit(parts)
    sd = np.sqrt(squares / np.maximum(used - 1, 1))
    raw, adjusted = total / weights + rows.origin[-1], adjusted + rows.origin[-1]
    return size, {value: raw, _ADJUSTED: adjusted, _SD: sd, _COUNT: used}


def _counts(
    rows: GroupRows, effects: Effects, link: CanonicalLink, mean: float, variance: float
) -> tuple[Floats, dict[str, Floats]]:
    """The likelihood is matched at the overall mean and, unless that is exact, at each mode."""
    count, sizes = len(rows.units), rows.mixed.sizes

    def matched(at: Floats) -> tuple[Floats, CountEvidence]:
        moved = effects._replace(levels=np.append(at, effects.levels[count:]))

        def parts(block: Observations) -> list[Floats]:
            expected, weight = link.mean(block.predictor(moved, sizes)), block.weights
            moments = weight * expected, weight * link.variance(expected)
            return [block.columns[0], weight * block.response, *moments]

        sums = rows.by_unit(parts)
        return sums[0], CountEvidence.matching(link, sums[1], rows.weights, at, sums[2:])

    size, evidence = matched(np.full(count, mean))
    if not link.is_collapsible:
        evidence = matched(evidence.mode(np.full(count, mean), np.full(count, variance))[0])[1]
    raw = evidence.events / np.where(rows.weights > 0, rows.weights, np.nan)
    likelihood = {_EVENTS: evidence.events, _SLOPE: evidence.slope, _ORIGIN: evidence.origin}
    return size, {rows.terms.values.value: raw, **likelihood}
