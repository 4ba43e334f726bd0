"""The data and the formula of a regression, as users may give them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError, suggest
from shrinkwise.data.arguments import Arguments, ColumnArgument
from shrinkwise.data.frames import is_list_of_batches
from shrinkwise.data.source import Data, open_source
from shrinkwise.data.table import Table
from shrinkwise.formula.atoms import Atom
from shrinkwise.formula.columns import Columns, open_columns
from shrinkwise.formula.design import Design
from shrinkwise.formula.expressions import quote
from shrinkwise.formula.parse import Formula, Term, parse, parse_part, response_of, term_label
from shrinkwise.regression.sums.rows import read_weights

TableOrMatrix: TypeAlias = Data | ArrayLike

_ARRAY_EXPOSURE = "(exposure)"  # the column that `bind_columns` makes of an array


def as_matrix(data: object) -> np.ndarray | None:
    """The data as an array, NaN where masked, if it is rows with no column names."""
    if not isinstance(data, np.ndarray | list | tuple) or is_list_of_batches(data):
        return None
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(np.float64), np.nan)
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ShrinkwiseError("The rows of the matrix differ in length.") from error


def matrix_table(matrix: np.ndarray, names: Sequence[str]) -> Table:
    """A table over the same memory."""
    if matrix.dtype.kind not in "fiub":
        return Table.of(dict(zip(names, matrix.T, strict=True)))
    return Table(pd.DataFrame(matrix, columns=names, copy=False), shares_memory=True)


def open_data(data: object) -> tuple[Source[Table], tuple[str, ...]]:
    """The data as a source, and the names given to its columns if it is a matrix."""
    names: tuple[str, ...] = ()
    if (matrix := as_matrix(data)) is not None:
        if matrix.ndim != 2 or not matrix.shape[1]:
            raise ShrinkwiseError(
                f"The data has shape {matrix.shape}. A matrix needs a row for each observation, "
                "with the response in its first column."
            )
        names = ("y", *(f"x{number}" for number in range(1, matrix.shape[1])))
        data = matrix_table(matrix, names)
    source = open_source(data)
    if isinstance(source, InMemory):
        source = source.map(Table.detached)
    return source, names


def bind_columns(
    source: Source[Table], data: Data, given: Mapping[str, ColumnArgument | None]
) -> tuple[Source[Table], dict[str, str]]:
    """The name of the column behind each option given. Arrays are added to the table."""
    names = {option: value for option, value in given.items() if isinstance(value, str)}
    arrays = [option for option, value in given.items() if not isinstance(value, str | None)]
    if not arrays:
        return source, names
    arguments = Arguments(source.whole.frame if isinstance(source, InMemory) else data)
    for option in arrays:
        # The brackets keep a column that new rows happen to have from being taken for it.
        array, label = arguments.array(option, given[option]), f"({option})"
        (names[option],) = arguments.add(option, array, 1, [label])
    return InMemory(header(source).with_columns(arguments.arrays)), names


def open_with_exposure(
    new: Data,
    variables: Sequence[str],
    keep_others: bool,
    name: str,
    given: ColumnArgument | float | None,
) -> Source[Columns]:
    """New rows in which the column `name` holds their exposure: the one `given`, or its own."""
    if given is None and name == _ARRAY_EXPOSURE:
        raise ShrinkwiseError(
            "This model's exposure was given as an array, so that of new rows must be too. Pass "
            "exposure= to predict(), or exposure=1 for rates."
        )
    if given is None or isinstance(given, Real):
        source = open_columns(new, [*variables, name] if given is None else variables, keep_others)
        if given is None:
            return source
    else:
        table, bound = bind_columns(open_source(new), new, {"exposure": given})
        given = bound["exposure"]
        new = table.whole if isinstance(table, InMemory) else new
        source = open_columns(new, [*variables, given], keep_others)

    def with_exposure(rows: Columns) -> Columns:
        if isinstance(given, str):
            exposures = read_weights(rows, given, "exposure")
        elif 0 <= float(given) < np.inf:
            exposures = np.full(len(rows), float(given))
        else:
            raise ShrinkwiseError(f"exposure={given!r} must be a finite number, 0 or more.")
        return replace(rows, views=rows.views | {name: exposures})

    return source.map(with_exposure)


def read_formula(text: str | None, table: Table, extras: Sequence[str]) -> tuple[str, Formula]:
    """The formula's text and terms. Its `.` does not stand for the columns `extras`."""
    columns = [str(name) for name in table.columns if name not in extras]
    if text is None:
        if not columns:
            raise ShrinkwiseError("The table has no columns. Its first is to be the response.")
        text = f"{quote(columns[0])} ~ ."
    formula, response = parse(text, columns), response_of(text)
    for argument in (*(atom.argument for atom in formula.simple_atoms), *formula.offsets):
        if argument == response:
            raise ShrinkwiseError(
                f"{argument.label!r} is on both sides of the formula. Keep it on the left."
            )
    for name in (name for atom in formula.removed for name in atom.argument.columns):
        if name not in columns:
            table.require(name)
    return text, formula


def find_terms(wanted: str | list[str] | None, option: str, formula: Formula) -> set[int]:
    """The places among the formula's terms of those that `sub` or `keep` names."""
    if wanted is None:
        return set()
    labels = {term_label(term): place for place, term in enumerate(formula.terms)}
    places = {frozenset(term): place for place, term in enumerate(formula.terms)}
    in_splines = {term[0].argument for term in formula.terms if _is_spline(term)}
    in_lines = {atom.argument for atom in formula.atoms if atom.may_bend}
    found = set()
    for text in wanted if isinstance(wanted, list) else [wanted]:
        if isinstance(text, str) and text in labels:
            found.add(labels[text])
            continue
        part = parse_part(text, formula)
        if part.response not in (None, formula.response):
            raise ShrinkwiseError(f"{option}={text!r} has another response. Start it with '~'.")
        if formula.has_intercept and not part.has_intercept:
            raise ShrinkwiseError(f"{option}={text!r} drops the intercept, which every model has.")
        if foreign := [each.label for each in part.offsets if each not in formula.offsets]:
            raise ShrinkwiseError(
                f"{option}= has the offset {foreign[0]!r}, which the formula lacks. Add it there: "
                "every model has the formula's offsets."
            )
        unknown = [(atom,) for atom in part.removed if atom not in formula.atoms]
        for term in (*part.terms, *unknown):
            if _is_spline(term) and not term[0].options and term[0].argument in in_splines:
                continue  # s(x) may stand for the formula's spline in x, which is always kept
            if _is_spline(term) and not term[0].options and term[0].argument in in_lines:
                term = (Atom.plain(term[0].argument),)  # its bend is always kept
            if frozenset(term) not in places:
                raise ShrinkwiseError(
                    f"{option}= has the term {term_label(term)!r}, which the formula lacks, so it "
                    f"is not nested in the full model. {suggest(term_label(term), labels)}"
                )
            found.add(places[frozenset(term)])
    return found


def _is_spline(term: Term) -> bool:
    return len(term) == 1 and term[0].is_spline


def check_margins(design: Design, sub: frozenset[int]) -> None:
    """A factor's contrasts mean nothing without the term that they are measured from."""
    for term in sub:
        for part in design.terms[term]:
            rest = {other.basis for other in design.terms[term]} - {part.basis}
            if part.drops_baseline and rest and (margin := design.term_of(rest)) not in sub:
                raise ShrinkwiseError(
                    f"sub= has the interaction {design.labels[term]} without "
                    f"{design.labels[margin]}, so its fit would depend on the baseline level. "
                    f"Add {design.labels[margin]}."
                )
