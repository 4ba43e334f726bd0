"""`regress`: from the user's formula, data and options to a fit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from shrinkwise.core.blocks import InMemory, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.data.arguments import ColumnArgument
from shrinkwise.formula.columns import open_columns
from shrinkwise.regression.estimators.restriction import DroppedTerms
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.loss import SquaredLoss
from shrinkwise.regression.options import RegressionOptions, RegressionRequest
from shrinkwise.regression.sums.passes import TrainingRows
from shrinkwise.regression.sums.rows import Roles
from shrinkwise.results.calls import call_text
from shrinkwise.results.regression.fit import RegressionFit
from shrinkwise.results.regression.inputs import (
    TableOrMatrix,
    bind_columns,
    check_margins,
    find_terms,
    open_data,
    read_formula,
)
from shrinkwise.results.regression.model import RegressionModel


def regress(
    formula: str | TableOrMatrix,
    data: TableOrMatrix | None = None,
    *,
    sub: str | Sequence[str] | None = None,
    estimator: str = "auto",
    select: str | None = None,
    keep: str | Sequence[str] | None = None,
    test: str | None = None,
    alpha: float | None = None,
    penalty: float | None = None,
    weights: ColumnArgument | None = None,
    cluster: ColumnArgument | None = None,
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
    request = RegressionRequest(
        sub=_listed(sub),
        estimator=estimator,
        select=select,
        keep=_listed(keep),
        test=test,
        alpha=alpha,
        penalty=penalty,
        weights=weights,
        cluster=cluster,
        se=se,
        level=level,
        folds=folds,
        seed=seed,
    )
    options = RegressionOptions.of(request)
    text, table = _formula_and_data(formula, data)
    source, matrix_columns = open_data(table)
    source, bound = bind_columns(source, table, {"weights": weights, "cluster": cluster})
    text, parsed = read_formula(text, header(source), list(bound.values()))
    roles = Roles.of(parsed, bound.get("weights"), bound.get("cluster"))
    kept, trusted = find_terms(request.keep, "keep", parsed), find_terms(request.sub, "sub", parsed)

    columns = open_columns(source.whole if isinstance(source, InMemory) else table, roles.names)
    first = header(columns)
    first.whole.refuse_totals_row([name for name in parsed.columns if not first.is_text(name)])
    with single_blas_thread():
        rows = TrainingRows(columns, parsed, roles, options.folds, kept, trusted)
        given = None
        if sub is not None:
            given = DroppedTerms(rows.working, rows.working.fixed_terms | trusted)
            check_margins(rows.working.design, given.terms)
        fitted = FittedRegression(rows, SquaredLoss(rows), options, given)
        model = RegressionModel.of(fitted, text, matrix_columns)
        if first.whole.shares_memory:
            fitted.finish_with_rows()
    return RegressionFit(fitted, model, _call(text, request))


def _listed(terms: str | Sequence[str] | None) -> str | list[str] | None:
    if isinstance(terms, str) or not isinstance(terms, Iterable):
        return terms
    return [str(term) if isinstance(term, str) else term for term in terms]  # not NumPy's str_


def _formula_and_data(formula: Any, data: Any) -> tuple[str | None, Any]:
    """Sort out the two positional arguments, of which the data may be the only one."""
    if data is None and not isinstance(formula, str):
        return None, formula
    if data is None or isinstance(data, str):
        raise ShrinkwiseError("Pass a formula and then a table, as in regress('y ~ a + b', data).")
    return formula, data


def _call(formula: str, request: RegressionRequest) -> str:
    keywords = dict(vars(request))
    if isinstance(request.cluster, Iterable) and not isinstance(request.cluster, str):
        keywords["cluster"] = np.empty(0)  # labels in a list would be printed as column names
    return call_text(regress, [repr(formula), "data"], keywords, per_row=("weights", "cluster"))
