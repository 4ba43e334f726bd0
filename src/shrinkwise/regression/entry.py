"""`regress`: from the user's formula, data and options to a fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError, suggest
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.data.source import open_source
from shrinkwise.data.table import Table
from shrinkwise.formula.columns import open_columns
from shrinkwise.formula.design import Design
from shrinkwise.formula.expressions import quote
from shrinkwise.formula.parse import Formula, Term, parse, parse_part, term_label
from shrinkwise.regression.model import as_matrix
from shrinkwise.regression.options import Options
from shrinkwise.regression.rows import Roles
from shrinkwise.regression.sample import Sample
from shrinkwise.regression.solution import Solution
from shrinkwise.results.regression import RegressionFit

_COPIED_CELLS = 500_000  # NumPy input up to this size is copied, so that later work can be lazy


def regress(
    formula: Any,
    data: Any = None,
    *,
    sub: str | Sequence[str] | None = None,
    estimator: str = "auto",
    select: str | None = None,
    keep: str | Sequence[str] | None = None,
    test: str | None = None,
    alpha: float | None = None,
    penalty: float | None = None,
    weights: Any = None,
    cluster: Any = None,
    se: str | None = None,
    level: float = 0.95,
    folds: int = 10,
    seed: int = 0,
) -> RegressionFit:
    """Fit a linear or partially linear model, shrinking the terms that are in doubt.

    With a sub-model, the coefficients are sub + w (full − sub), where w grows with the evidence
    against the sub-model. Without one, they are a cross-validated blend of estimators.

    Parameters
    ----------
    formula : str
        Such as "y ~ a + b * g + s(t)". Given only data, its first column is the response and
        the formula is "y ~ .".
    data : table or matrix
        A pandas, polars, Arrow or Dask frame, a dict of columns, or a matrix whose columns are
        then named y, x1, x2, …. Rows with a missing value are left out, and counted.
    sub : str or list of str, optional
        The terms that you trust, such as "~ a + b" or "~ . - c". Splines and the intercept
        belong to every sub-model.
    estimator : str, default "auto"
        "full", "sub", "stein", "positive", "pretest", "improved-pretest", "lasso", "ridge" or
        "blend". "auto" is "positive" with `sub`, and "blend" without.
    select : {"aic", "bic", "lasso"}, optional
        How to find a sub-model when none is given. By default AIC; the blend tries AIC and BIC.
    keep : str or list of str, optional
        Terms that are never dropped or penalised.
    test : {"F", "chisq", "robust"}, optional
        The test of the sub-model that sets w. By default "F", or "robust" with `cluster`.
    alpha : float, optional
        The level of the pretest; by default 0.05.
    penalty : float, optional
        λ in RSS / 2n + λ Σ sd |b| for the lasso, or RSS / 2n + λ Σ (sd b)² / 2 for ridge. By
        default it is cross-validated.
    weights : str or array, optional
        Precision weights, as in R's lm().
    cluster : str or array, optional
        Groups of dependent rows. Errors are clustered, and a cluster stays within one fold.
    se : {"hc3", "classical"}, optional
        The full model's standard errors; by default HC3.
    level : float, default 0.95
        Of intervals and bands.
    folds : int, default 10
    seed : int, default 0
        For dealing the folds.

    Returns
    -------
    RegressionFit

    Raises
    ------
    ShrinkwiseError
        If the data or the options cannot be used. The message says where and what to do.

    Examples
    --------
    >>> import shrinkwise as sw
    >>> formula = "hours ~ wc + mtr + exper + age + k5 + hc + s(nwifeinc)"
    >>> fit = sw.regress(formula, sw.datasets.mroz(), sub="~ wc + mtr + exper")
    >>> fit.sub_terms
    ['wc', 'mtr', 'exper', 's(nwifeinc)']
    """
    given = {name: value for name, value in locals().items() if name not in ("formula", "data")}
    options = Options.checked(given)
    if data is None and not isinstance(formula, str):
        formula, data = None, formula
    elif data is None or isinstance(data, str):
        raise ShrinkwiseError("Pass a formula and then a table, as in regress('y ~ a + b', data).")
    source, matrix_columns = _open(data)
    source, weights = _with_column(source, weights, "weights")
    source, cluster = _with_column(source, cluster, "cluster")
    formula, parsed = _read_formula(formula, header(source), [weights, cluster])
    assert parsed.response is not None
    predictors = dict.fromkeys(name for atom in parsed.atoms for name in atom.argument.columns)
    roles = Roles(parsed.response, tuple(predictors), weights, cluster)
    kept, trusted = _find_terms(keep, "keep", parsed), _find_terms(sub, "sub", parsed)

    rows = open_columns(source.whole if isinstance(source, InMemory) else data, roles.names)
    first = header(rows)
    first.whole.refuse_totals_row([name for name in parsed.columns if not first.is_text(name)])
    with single_blas_thread():
        sample = Sample(rows, parsed, roles, options, kept, trusted)
        _check_margins(sample.problem.design, sample.problem.given_terms)
        solution = Solution(sample, options, formula, matrix_columns)
        if first.whole.shares_memory:
            solution.finish_with_rows()
    return RegressionFit(solution, _call(formula, given))


def _open(data: Any) -> tuple[Source[Table], tuple[str, ...]]:
    """The data as a source, and the names given to its columns if it is a matrix."""
    names: tuple[str, ...] = ()
    if (matrix := as_matrix(data)) is not None:
        if matrix.ndim != 2 or not matrix.shape[1]:
            raise ShrinkwiseError(
                f"The data has shape {matrix.shape}. A matrix needs a row for each observation, "
                "with the response in its first column."
            )
        names = ("y", *(f"x{number}" for number in range(1, matrix.shape[1])))
        data = dict(zip(names, matrix.T, strict=True))
    source = open_source(data)
    table = header(source)
    if table.shares_memory and table.frame.size <= _COPIED_CELLS:
        source = InMemory(Table.of(table.frame.copy()))
    return source, names


def _with_column(source: Source[Table], values: Any, role: str) -> tuple[Source[Table], str | None]:
    """Let an array stand for a column, by adding a copy of it to the table."""
    if values is None or isinstance(values, str):
        return source, values
    table, name = header(source), f"({role})"
    if not isinstance(source, InMemory) or np.shape(values) != (len(table),):
        raise ShrinkwiseError(
            f"{role}= must name a column or, for data in memory, be an array with a value for "
            f"each row. Its shape is {np.shape(values)}."
        )
    is_labelled = isinstance(values, pd.Series) and isinstance(table.frame, pd.DataFrame)
    if is_labelled and not values.index.equals(table.frame.index):
        raise ShrinkwiseError(
            f"{role}= is a Series whose index differs from the data's. Match its rows by label "
            "with .reindex(data.index), or by position with .to_numpy()."
        )
    values = np.array(values)
    if isinstance(table.frame, pd.DataFrame):
        frame = table.frame.assign(**{name: values})
    else:
        values = values.tolist() if values.dtype == object else values
        backend = table.frame.implementation
        frame = table.frame.with_columns(nw.new_series(name, values, backend=backend))
    return InMemory(replace(table, frame=frame)), name


def _read_formula(text: Any, table: Table, extras: list[str | None]) -> tuple[str, Formula]:
    columns = [str(name) for name in table.columns if name not in extras]
    if text is None and columns:
        text = f"{quote(columns[0])} ~ ."
    formula = parse(text, columns)
    if formula.response is None:
        raise ShrinkwiseError(f"The formula {text!r} has no response. Write it as 'y ~ a + b'.")
    for atom in formula.atoms:
        if atom.argument == formula.response:
            raise ShrinkwiseError(
                f"{atom.argument.label!r} is on both sides of the formula. Keep it on the left."
            )
    for name in (name for atom in formula.removed for name in atom.argument.columns):
        if name not in columns:
            table.require(name)
    return text, formula


def _find_terms(wanted: str | Sequence[str] | None, option: str, formula: Formula) -> set[int]:
    """The places among the formula's terms of those that `sub` or `keep` names."""
    if wanted is None:
        return set()
    labels = {term_label(term): place for place, term in enumerate(formula.terms)}
    places = {frozenset(term): place for place, term in enumerate(formula.terms)}
    splines = {
        term[0].argument: place for place, term in enumerate(formula.terms) if _is_spline(term)
    }
    found = set()
    for text in (
        wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    ):
        if isinstance(text, str) and text in labels:
            found.add(labels[text])
            continue
        part = parse_part(text, formula)
        if part.response not in (None, formula.response):
            raise ShrinkwiseError(f"{option}={text!r} has another response. Start it with '~'.")
        if formula.has_intercept and not part.has_intercept:
            raise ShrinkwiseError(f"{option}={text!r} drops the intercept, which every model has.")
        for term in (*part.terms, *((atom,) for atom in part.removed if atom not in formula.atoms)):
            if _is_spline(term) and not term[0].options and term[0].argument in splines:
                continue  # s(x) may stand for the formula's spline in x, which is always kept
            if frozenset(term) not in places:
                raise ShrinkwiseError(
                    f"{option}= has the term {term_label(term)!r}, which the formula lacks, so it "
                    f"is not nested in the full model. {suggest(term_label(term), labels)}"
                )
            found.add(places[frozenset(term)])
    return found


def _is_spline(term: Term) -> bool:
    return len(term) == 1 and term[0].function == "s"


def _check_margins(design: Design, sub: frozenset[int]) -> None:
    """A factor's contrasts mean nothing without the term that they are measured from."""
    for term in sub:
        for place, skips_baseline in design.terms[term]:
            rest = {other for other, _ in design.terms[term]} - {place}
            if skips_baseline and rest and (margin := design.term_of(rest)) not in sub:
                raise ShrinkwiseError(
                    f"sub= has the interaction {design.labels[term]} without "
                    f"{design.labels[margin]}, so its fit would depend on the baseline level. "
                    f"Add {design.labels[margin]}."
                )


def _call(formula: str, given: Mapping[str, Any]) -> str:
    defaults = regress.__kwdefaults__ or {}
    arguments = [repr(formula), "data"]
    for name, value in given.items():
        if name in ("weights", "cluster") and not isinstance(value, str | None):
            arguments.append(f"{name}={name}")
        elif name in ("sub", "keep") and not isinstance(value, str | None):
            arguments.append(f"{name}={[str(term) for term in value]!r}")
        elif value != defaults[name]:
            arguments.append(f"{name}={np.asarray(value).item()!r}")
    return f"sw.regress({', '.join(arguments)})"
