"""A row per observation, with its unit, its covariates and its levels of other factors."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.bounds import Extremes
from shrinkwise.estimates.reading.hierarchy.values import ValueColumns, Values
from shrinkwise.estimates.reading.long import refuse_varying, unit_codes
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.dates import as_days
from shrinkwise.formula.design import Design
from shrinkwise.mixed.kernels import add_by_level
from shrinkwise.mixed.levels import NO_LEVEL, Levels, rows_of
from shrinkwise.mixed.links import Logit
from shrinkwise.mixed.rows import MixedRows, Observations
from shrinkwise.mixed.sums import LevelSums

_WHOLE = sys.maxsize  # rows in a block: levels are found a partition at a time
_ROWS_FOR_ORIGIN = 4_096
_FIX_COVARIATE = "Fill it in, remove the row, or leave it out of adjust=."


@dataclass(frozen=True)
class RowTerms:
    """What is read of each row."""

    values: ValueColumns
    by: tuple[str, ...]
    design: Design | None
    factors: tuple[tuple[str, ...], ...]

    @property
    def covariates(self) -> list[str]:
        """The names of the design's columns."""
        return self.design.names if self.design else []

    @property
    def text_columns(self) -> list[str]:
        """Those that hold labels."""
        names = [name for columns in self.factors for name in columns]
        names += [*self.design.text_variables, *self.design.dates] if self.design else []
        return [*names, self.values.value] if self.values.labels else names

    @property
    def names(self) -> list[str]:
        """The table's columns."""
        factors = [name for columns in self.factors for name in columns]
        variables = self.design.variables if self.design else []
        return list(dict.fromkeys([*self.values.names, *self.by, *variables, *factors]))


@dataclass(frozen=True)
class _Block:
    table: Columns
    values: Values
    codes: Sequence[Ints]

    def __len__(self) -> int:
        return len(self.table)

    def rows(self, start: int, stop: int) -> _Block:
        mean, weight = self.values
        values = Values(mean[start:stop], None if weight is None else weight[start:stop])
        return _Block(
            self.table.rows(start, stop), values, [each[start:stop] for each in self.codes]
        )


@dataclass(frozen=True)
class _Survey:
    """The units and levels in some rows. Adding two gives those of both."""

    by: tuple[str, ...]
    units: pd.DataFrame  # a row for each: its key, and the columns that describe it
    levels: tuple[Levels, ...]

    @classmethod
    def of(
        cls, terms: RowTerms, carried: Sequence[str], table: Table
    ) -> tuple[_Survey, list[Ints]]:
        units, codes = describe_units(table, terms.by, carried)
        found = [Levels.of(table, columns) for columns in terms.factors]
        survey = cls(terms.by, units, tuple(levels for levels, _ in found))
        return survey, [codes, *(own for _, own in found)]

    def __add__(self, other: _Survey) -> _Survey:
        if not (len(self.units) and len(other.units)):
            return self if len(self.units) else other
        both = Table.of(pd.concat([self.units, other.units], ignore_index=True))
        levels = tuple(a + b for a, b in zip(self.levels, other.levels, strict=True))
        return _Survey(self.by, describe_units(both, self.by, both.columns)[0], levels)


@dataclass(frozen=True)
class GroupRows:
    """The units are the first factor of `mixed`."""

    terms: RowTerms
    units: pd.DataFrame
    levels: tuple[Levels, ...]  # of the other factors
    mixed: MixedRows
    origin: Floats  # taken from each covariate, and last from the value, to spare their digits

    @classmethod
    def open(
        cls, source: Source[Table], terms: RowTerms, carried: Sequence[str], origin: Floats | None
    ) -> GroupRows:
        """One pass finds the levels. `carried` names the columns that describe a unit."""
        for name in (*terms.names, *carried):
            header(source).require(name)
        surveyed = partial(_Survey.of, terms, carried)
        blocks: Source[_Block]
        if isinstance(source, InMemory):
            survey, codes = surveyed(source.whole)
            blocks = InMemory(_block(terms, source.whole, codes))
        else:
            survey = source.reduce(lambda table: surveyed(table)[0], size=_WHOLE)
            every = Levels(survey.units[list(terms.by)]), *survey.levels
            blocks = source.map(
                lambda rows: _block(terms, rows, [each.codes(rows) for each in every])
            )
        if not len(survey.units):
            raise ShrinkwiseError("The table has no rows.")
        if origin is None:
            sums = blocks.reduce(partial(_first_sums, terms), size=_WHOLE)
            origin = sums[1:] / max(sums[0], 1)
            if terms.values.link:
                origin[-1] = 0
        sizes = len(survey.units), *(max(len(each), 1) for each in survey.levels)
        mixed = MixedRows(blocks, partial(_observe, terms, origin), sizes, len(origin))
        return cls(terms, survey.units, survey.levels, mixed, origin)

    @cached_property
    def sums(self) -> LevelSums:
        """Those of a linear model: one pass."""
        return self.mixed.linear_sums()

    @cached_property
    def weights(self) -> Floats:
        """Each unit's total."""
        return self.sums.weights[: len(self.units)]

    @cached_property
    def means(self) -> Floats:
        """(units, columns): of each covariate and then of the value, less their origin."""
        weights = np.where(self.weights > 0, self.weights, np.nan)
        return self.sums.by_level[: len(self.units), 1:] / weights[:, None]

    def extremes(self) -> Extremes:
        """Of the values that are used: one pass."""
        return self.mixed.source.reduce(_extremes)

    def mean_offset(self) -> float | None:
        """That of the adjustment, if it has any: one pass."""
        if not (self.terms.design and self.terms.design.offsets):
            return None
        return self.mixed.reduce(lambda block: block.weights @ block.offset) / self.weights.sum()

    def can_show_dispersion(self) -> bool:
        """Counts can. Yes/no rows cannot, even if each has the number of its copies as a weight."""
        values = self.terms.values
        if not isinstance(values.link, Logit):
            return values.link is not None
        return bool(values.weights and self.mixed.reduce(_count_shares))

    def by_unit(self, function: Callable[[Observations], Sequence[Floats]]) -> Floats:
        """(results, units): one pass, which adds up within each unit some values of its rows."""
        count = len(self.units)

        def block(rows: Observations) -> Floats:
            values = np.array(function(rows), float)
            sums = np.zeros((count, len(values)))
            add_by_level(values, rows.codes[0], sums)
            return sums

        return self.mixed.reduce(block).T


def describe_units(
    table: Table, by: tuple[str, ...], carried: Sequence[str]
) -> tuple[pd.DataFrame, Ints]:
    """A row for each unit, with the `carried` columns, which must not vary within it."""
    codes, first = unit_codes(table, by)
    fix = (
        "It must describe the whole group. If it describes the rows, move it to adjust=; if "
        f"the ids in {by[-1]!r} start again within it, add it to by=."
    )
    refuse_varying(table, by, carried, (codes, first), fix)
    return rows_of(table, list(dict.fromkeys([*by, *carried])), first), codes


def _block(terms: RowTerms, table: Table, codes: list[Ints]) -> _Block:
    values = terms.values.read(table)
    for columns, own in zip(terms.factors, codes[1:], strict=True):
        if (is_missing := own == NO_LEVEL).any():
            _refuse_missing(table, columns, is_missing & _is_used(values))
            own[is_missing] = 0
    design = terms.design
    rows = Columns.of(table, design.variables if design else [])
    return _Block(as_days(design.dates, rows) if design else rows, values, codes)


def _extremes(block: _Block) -> Extremes:
    mean, weight = block.values
    return Extremes.of((mean if weight is None else mean[weight > 0])[:, None])


def _count_shares(rows: Observations) -> int:
    """Those that are not a whole number of yeses, or a whole number of noes."""
    return int(np.count_nonzero(rows.response % 1) + np.count_nonzero(rows.weights % 1))


def _is_used(values: Values) -> Bools:
    return np.ones(len(values.mean), bool) if values.weight is None else values.weight > 0


def _observe(terms: RowTerms, origin: Floats, block: _Block) -> Observations:
    design, rows = terms.design, block.table
    columns = np.empty((len(origin) + 1, len(block)))
    columns[0], offset = 1, np.zeros(1)
    np.subtract(block.values.mean, origin[-1], out=columns[-1])
    if design:
        pieces = design.pieces(rows, lambda _: ~_is_used(block.values))
        for term, piece in enumerate(pieces):
            own = slice(design.starts[term], design.starts[term + 1])
            np.subtract(piece, origin[own, None], out=columns[1:][own])
        offset = design.offset(rows) if design.offsets else offset
        with np.errstate(invalid="ignore", over="ignore"):
            is_finite = np.isfinite(columns.sum() + offset.sum())
        if not is_finite:
            is_undefined = ~(np.isfinite(columns).all(axis=0) & np.isfinite(offset))
            _refuse_undefined(design, rows, is_undefined & _is_used(block.values))
            columns[1:, is_undefined], offset = 0, np.where(is_undefined, 0, offset)
    return Observations(columns, block.values.weight, offset, block.codes)


def _first_sums(terms: RowTerms, block: _Block) -> Floats:
    first = block.rows(0, _ROWS_FOR_ORIGIN)
    columns = _observe(terms, np.zeros(len(terms.covariates) + 1), first).columns
    return columns[:, _is_used(first.values)].sum(axis=1)


def _refuse_undefined(design: Design, rows: Columns, where: Bools) -> None:
    if where.any():
        _refuse_missing(rows.table, design.variables, where)
        rows.refuse_infinite(design.number_variables)
        raise ShrinkwiseError(
            f"The terms of adjust= are undefined at {rows.table.name_rows(where)}."
        )


def _refuse_missing(table: Table, names: Sequence[str], where: Bools) -> None:
    for name in names:
        table.refuse(where & table.series(name).isna().to_numpy(), name, "no value", _FIX_COVARIATE)
