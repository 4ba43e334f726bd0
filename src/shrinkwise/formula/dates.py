"""Which of a model's columns hold dates, and rows in which those are numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import pandas as pd

from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data import dates
from shrinkwise.data.serial_dates import are_serials, is_named_as_date
from shrinkwise.data.table import Table
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.covariates import learn_unpenalised, open_covariates
from shrinkwise.formula.design import Design
from shrinkwise.formula.expressions import quote
from shrinkwise.formula.parse import Formula

DateColumns = Mapping[str, dates.DateReading]

_FIRST_ROWS = 1_000  # converting these few usually shows what a column holds


def find_dates(
    formula: Formula, time: str | None, source: Source[Columns], order: str | None
) -> DateColumns:
    """The columns of dates among those that the terms use as numbers, and `time`."""
    plain: list[str] = []
    as_dates: list[str] = []
    as_numbers = [time] if time else []
    for atom in formula.simple_atoms:
        argument = atom.argument
        as_dates += argument.used_as_dates()
        if not argument.is_column or atom.is_spline or atom.is_polynomial:
            as_numbers += [n for n in argument.columns if n not in argument.compared_with_text()]
        elif not atom.is_declared_factor:
            plain += argument.columns
    first = header(source)
    # A number that is calculated with, as in I(date > 45000), must stay that number.
    calculated = {
        name
        for atom in formula.simple_atoms
        if not atom.argument.is_column
        for name in atom.argument.columns
    }

    def holds_dates(name: str) -> bool:
        if name in as_dates:
            return True
        if name not in calculated and is_named_as_date(name) and are_serials(first.series(name)):
            return True
        if name in first.views and name != time:
            return False
        if first.is_date(name):
            return True
        values = first.rows(0, _FIRST_ROWS).series(name)
        if not isinstance(source, InMemory):  # only the types are at hand
            return name in as_numbers and first.is_text(name)
        if values.isna().all():
            values = first.series(name)
        if name == time and dates.spells_compact_days(values):
            return True
        if name == time and first.is_text(name) and not _has_numbers(values):
            return True  # so that what cannot be read is refused as a date
        if name in as_numbers:
            return dates.may_spell_dates(values)
        if isinstance(values.dtype, pd.CategoricalDtype) or not dates.spells_dates(values):
            return False
        # Months or quarters that repeat are a panel's periods, each with an effect of its own.
        return dates.spells_days(values) or first.series(name).dropna().is_unique

    names = dict.fromkeys(plain + as_numbers)
    found = {name: dates.DateReading(order) for name in names if holds_dates(name)}
    # A column of a date type is read the same in any case, so it is not worth a streamed pass.
    if unsettled := [n for n in found if isinstance(source, InMemory) or not first.is_date(n)]:
        evidence = source.reduce(
            lambda rows: tuple(dates.DateEvidence.of(rows.series(name)) for name in unsettled)
        )
        for name, each in zip(unsettled, evidence, strict=True):
            found[name] = each.reading(name, order)
    return found


def _has_numbers(values: pd.Series) -> bool:
    return bool(pd.to_numeric(values.astype("str"), errors="coerce").notna().any())


def with_days(source: Source[Columns], columns: DateColumns) -> Source[Columns]:
    """`as_days` of every block."""
    return source.map(partial(as_days, columns)) if columns else source


def as_days(columns: DateColumns, rows: Columns) -> Columns:
    """The same rows, in which those columns read as days since 1970-01-01."""
    days = {name: dates.read_days(rows.whole, name, how) for name, how in columns.items()}
    return replace(rows, views=rows.views | days)


def learn_dated_covariates(text: str, source: Source[Table]) -> Design:
    """As `learn_covariates`, for rows that will be read through `as_days`."""
    formula, rows = open_covariates(text, source)
    found = find_dates(formula, None, rows, None)
    design = replace(learn_unpenalised(formula, with_days(rows, found)), dates=found)
    refuse_dates_as_levels(design)
    return design


def refuse_dates_as_levels(design: Design) -> None:
    """Dask shows that a term's text is dates only once its levels have been read."""
    for factor in design.factors.values():
        is_undeclared = factor.label == factor.argument.label
        if is_undeclared and dates.spells_days(pd.Series(factor.levels)):
            name = quote(factor.label)
            raise ShrinkwiseError(
                f"Column {factor.label!r} holds dates as text. In a streamed table, write "
                f"I({name}) for a trend, or C({name}) for an effect of each date."
            )
