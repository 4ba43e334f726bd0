"""The design of a right-hand side alone, as `covariates=` and `adjust=` give it."""

from __future__ import annotations

from shrinkwise.core.blocks import Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.limits import MAX_DESIGN_COLUMNS
from shrinkwise.data.table import Table
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design
from shrinkwise.formula.learning import learn_bases
from shrinkwise.formula.parse import Formula, columns_named, parse, uses_all_columns


def learn_covariates(text: str, source: Source[Table]) -> Design:
    """The design of a right-hand side such as "~ log(size) + region".

    A spline with no size is a small unpenalised one, of four columns.
    """
    return learn_unpenalised(*open_covariates(text, source))


def open_covariates(text: str, source: Source[Table]) -> tuple[Formula, Source[Columns]]:
    """A right-hand side, and the columns that it names."""
    formula = parse(text)
    if formula.response is not None or uses_all_columns(text):
        raise ShrinkwiseError(
            f"Covariates are named one by one after a '~', as in '~ size + region', not {text!r}."
        )
    for name in columns_named(text):
        header(source).require(name)
    return formula, source.map(lambda table: Columns.of(table, formula.columns))


def learn_unpenalised(formula: Formula, rows: Source[Columns]) -> Design:
    """From the rows that have all of its columns."""
    names = formula.columns
    learned = learn_bases(formula, rows, lambda block: block.missing(names), penalise=False)
    design = Design.of(formula, learned)
    if sum(design.widths) > MAX_DESIGN_COLUMNS:
        raise design.width_error()
    return design
