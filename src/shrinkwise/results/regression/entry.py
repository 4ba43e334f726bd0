"""`regress`: from the user's formula, data and options to a fit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.data.arguments import ColumnArgument
from shrinkwise.data.table import Table
from shrinkwise.formula.columns import Columns, open_columns, watched_afterwards
from shrinkwise.formula.dates import find_dates, with_days
from shrinkwise.formula.equations import Equations, read_equations
from shrinkwise.formula.grouping import split_grouping
from shrinkwise.formula.imputation import Gaps, with_indicators
from shrinkwise.formula.parse import Formula
from shrinkwise.regression.estimators.restriction import (
    DroppedTerms,
    LinearRestriction,
    Restriction,
)
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.glm.losses import family_loss
from shrinkwise.regression.glm.response import find_outcome, has_third_value, is_settled_by_sums
from shrinkwise.regression.inference.curves.pairs import choose_pairs
from shrinkwise.regression.levels.rows import LevelLoss, LevelRows
from shrinkwise.regression.loss import Loss, SquaredLoss
from shrinkwise.regression.options import IMPUTE, RegressionOptions, RegressionRequest
from shrinkwise.regression.sums.folds import FoldPlan
from shrinkwise.regression.sums.kept_rows import is_too_wide_to_sum, unavailable
from shrinkwise.regression.sums.passes import Specification, TrainingRows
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
from shrinkwise.results.regression.levels import (
    absorbed_terms,
    refuse_cr2,
    refuse_factors,
    split_clusters,
    without_coefficients,
    without_factors,
)
from shrinkwise.results.regression.model import RegressionModel

_AS_ARRAYS = "Rβ = r"


def regress(
    formula: str | TableOrMatrix,
    data: TableOrMatrix | None = None,
    *,
    family: str = "auto",
    trials: ColumnArgument | None = None,
    exposure: ColumnArgument | None = None,
    sub: str | Sequence[str] | None = None,
    restrict: Equations | None = None,
    estimator: str = "auto",
    select: str | None = None,
    keep: str | Sequence[str] | None = None,
    test: str | None = None,
    alpha: float | None = None,
    penalty: float | None = None,
    weights: ColumnArgument | None = None,
    absorb: str | Sequence[str] | None = None,
    cluster: ColumnArgument | Sequence[str] | None = None,
    time: ColumnArgument | None = None,
    lags: int | None = None,
    date_order: str | None = None,
    missing: str | None = None,
    se: str | None = None,
    level: float = 0.95,
    folds: int = 10,
    seed: int = 0,
) -> RegressionFit:
    """Fit a linear, logistic or Poisson regression, shrinking the terms that are in doubt.

    With a sub-model, the coefficients are sub + w (full − sub), where w grows with the evidence
    against the sub-model. Without one, they are a cross-validated blend of estimators.

    Parameters
    ----------
    formula : str
        Such as "y ~ a + b * g + s(t)". In "y ~ s(.)" each column may bend, and "y ~ s(.)^2"
        also tries pairs. Given only data, its first column is the response and
        the formula is "y ~ .".
    data : table or matrix
        A pandas, polars, Arrow or Dask frame, a dict of columns, or a matrix whose columns are
        then named y, x1, x2, ….
    family : {"auto", "gaussian", "binomial", "poisson"}
        Least squares, or R's glm() with the logit or the log link. "auto" is "binomial" for a
        response with two values or with `trials`, "poisson" with `exposure`, and else "gaussian".
    trials : str or array, optional
        The response counts successes out of these. R's "cbind(successes, failures) ~" also works.
    exposure : str or array, optional
        What a count is proportional to, such as years at risk. Its log is an offset.
    sub : str or list of str, optional
        The terms that you trust, such as "~ a + b" or "~ . - c". Splines and the intercept
        belong to every sub-model.
    restrict : str, list of str or (R, r), optional
        A sub-model as linear equations in the coefficients, such as "a + b = 1, c = d".
    estimator : str, default "auto"
        "full", "sub", "stein", "positive", "pretest", "improved-pretest", "lasso", "ridge" or
        "blend". "auto" is "positive" with `sub` or `restrict`, and "blend" without.
    select : {"aic", "bic", "lasso"}, optional
        How to find a sub-model when none is given. By default AIC; the blend tries AIC and BIC.
    keep : str or list of str, optional
        Terms that are never dropped or penalised.
    test : {"F", "chisq", "robust"}, optional
        The test of the sub-model that sets w. By default "F", or "robust" with `cluster` or `time`.
    alpha : float, optional
        The level of the pretest; by default 0.05.
    penalty : float, optional
        λ in RSS / 2n + λ Σ sd |b| for the lasso, or RSS / 2n + λ Σ (sd b)² / 2 for ridge. By
        default it is cross-validated. Other families have their deviance for RSS, as in glmnet.
    weights : str or array, optional
        Precision weights, as in R's lm() and glm().
    absorb : str or list of str, optional
        Factors of any size with an unshrunk effect for each level, as after the bar in fixest.
        "a:b" has a level for each combination. For shrunk effects, add (1|g) to the formula.
    cluster : str, array or two str, optional
        Groups of dependent rows. Errors are clustered, and a cluster stays within one fold. Two
        columns give two-way errors.
    time : str or array, optional
        Dates or numbers. Folds run forward in time, and errors are Newey–West unless clustered.
    lags : int, optional
        Of Newey–West errors. By default they follow the residuals' correlation.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read dates such as 01/02/2024, if they do not show it themselves.
    missing : {"impute", "drop"}, optional
        Keep the rows that lack a predictor, or leave them out. By default they are left out, but
        losing more than half of the rows is an error.
    se : {"hc3", "classical", "cr2", "cr1"}, optional
        The full model's standard errors; by default HC3, or CR2 with `cluster`. "classical" also
        gives the prediction intervals of normal theory. With (1|g) the default is lme4's classical
        errors, and clustered errors are CR1 with (1|g), `absorb` or two clusterings.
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
        restrict=restrict,
        family=family,
        trials=trials,
        exposure=exposure,
        estimator=estimator,
        select=select,
        keep=_listed(keep),
        test=test,
        alpha=alpha,
        penalty=penalty,
        weights=weights,
        absorb=absorb,
        cluster=cluster,
        time=time,
        lags=lags,
        date_order=date_order,
        missing=missing,
        se=se,
        level=level,
        folds=folds,
        seed=seed,
    )
    options = RegressionOptions.of(request)
    text, table = _formula_and_data(formula, data)
    source, matrix_columns = open_data(table)
    cluster, second_cluster = split_clusters(cluster, header(source))
    per_row = {"weights": weights, "time": time, "trials": trials, "exposure": exposure}
    per_row |= {"cluster": cluster, "second_cluster": second_cluster}
    source, bound = bind_columns(source, table, per_row)
    text, parsed, roles = _read_model(text, header(source), bound, request)
    refuse_cr2(options.errors, roles)

    opened = open_columns(source.whole if isinstance(source, InMemory) else table, roles.names)
    with single_blas_thread(), watched_afterwards(opened, roles.names) as columns:
        loss = _read_loss(columns, parsed, roles, request, options.folds)
        if pairs := choose_pairs(loss):
            rows = loss.rows
            loss = loss.on(type(rows)(rows.source, replace(rows.wanted, pairs=pairs), rows.plan))
        rows = loss.rows
        fitted = FittedRegression(rows, loss, options, _sub_model(rows, restrict))
        model = RegressionModel.of(fitted, text, matrix_columns)
        if header(rows.source).whole.shares_memory:
            fitted.finish_with_rows()
    call = _call(text, replace(request, cluster=cluster), second_cluster)
    return RegressionFit(fitted, model, call, _restriction_text(restrict))


def _read_model(
    text: str | None, table: Table, bound: dict[str, str], request: RegressionRequest
) -> tuple[str, Formula, Roles]:
    """The formula's text, its terms but for the (1|g), and what each column is for."""
    terms, shrunk = split_grouping(text) if text else (text, ())
    absorbed = absorbed_terms(request.absorb, shrunk, table)
    labels = [name for term in (*absorbed, *shrunk) for name in term.columns]
    terms, formula = read_formula(terms, table, [*bound.values(), *labels])
    if absorbed:  # their levels add up to an intercept
        formula = replace(formula, has_intercept=True)
    roles = Roles.of(formula, bound, imputes=request.missing == IMPUTE)
    return text or terms, formula, replace(roles, absorbed=absorbed, shrunk=shrunk)


def _read_loss(
    columns: Source[Columns],
    formula: Formula,
    roles: Roles,
    request: RegressionRequest,
    folds: FoldPlan,
) -> Loss:
    """Read the rows, for the loss that the family asked for or the response calls for."""
    if is_settled_by_sums(columns, roles, request.family):
        loss = _squared_loss(*_specify(columns, formula, roles, request), folds)
        if has_third_value(loss.rows):
            return loss
    roles, outcome = find_outcome(columns, roles, request.family)
    if outcome is None:
        return _squared_loss(*_specify(columns, formula, roles, request), folds)
    refuse_factors(outcome, roles)
    table = header(columns).whole
    if table.shares_memory:  # the user could edit the rows, which are read again later
        columns = open_columns(table.frame[roles.names].copy(), roles.names)
    return family_loss(TrainingRows(*_specify(columns, formula, roles, request), folds), outcome)


def _squared_loss(columns: Source[Columns], wanted: Specification, folds: FoldPlan) -> SquaredLoss:
    if wanted.roles.factors:
        return LevelLoss(LevelRows(columns, wanted, folds))
    return SquaredLoss(TrainingRows(columns, wanted, folds))


def _specify(
    columns: Source[Columns], formula: Formula, roles: Roles, request: RegressionRequest
) -> tuple[Source[Columns], Specification]:
    """Settle what only the rows can tell: which columns are dates, and which have gaps."""
    dates, first = find_dates(formula, roles.time, columns, request.date_order), header(columns)
    amounts = [name for name in formula.columns if name not in dates and not first.is_text(name)]
    first.whole.refuse_totals_row([name for name in amounts if not first.is_date(name)])
    columns, gaps = with_days(columns, dates), None
    if roles.imputes:
        gaps = Gaps.of(columns, roles.predictors, roles.left_out)
    kept = find_terms(without_factors(request.keep, "keep", roles), "keep", formula)
    trusted = find_terms(without_factors(request.sub, "sub", roles), "sub", formula)
    if gaps is not None:
        given, formula = formula, gaps.extend(formula)
        kept, trusted = (with_indicators(given, formula, terms) for terms in (kept, trusted))
    return columns, Specification(
        formula=formula,
        roles=roles,
        dates=dates,
        keep=kept,
        sub=None if request.sub is None else trusted,
        gaps=gaps,
        may_lose_most_rows=request.missing is not None,
    )


def _sub_model(rows: TrainingRows, restrict: Equations | None) -> Restriction | None:
    working = rows.working
    if restrict is not None:
        if is_too_wide_to_sum(working.design):
            raise unavailable("restrict=", "Remove it")
        left_out = without_coefficients(working.aliased_names, bool(rows.reader.roles.absorbed))
        equations = read_equations(restrict, working.design, left_out)
        return LinearRestriction.of(working, *equations)
    if rows.wanted.sub is None:
        return None
    dropped = DroppedTerms(working, working.fixed_terms | frozenset(rows.wanted.sub))
    check_margins(working.design, dropped.terms)
    return dropped


def _restriction_text(restrict: Equations | None) -> str | None:
    if restrict is None or isinstance(restrict, str):
        return restrict
    texts = [each for each in restrict if isinstance(each, str)]
    return ", ".join(texts) or _AS_ARRAYS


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


def _call(formula: str, request: RegressionRequest, second_cluster: str | None) -> str:
    keywords = dict(vars(request))
    for option in ("cluster", "time"):
        if not isinstance(keywords[option], str | None):
            keywords[option] = np.empty(0)  # labels in a list would be printed as column names
    if second_cluster is not None:
        keywords["cluster"] = [request.cluster, second_cluster]
    if request.restrict is not None and _restriction_text(request.restrict) == _AS_ARRAYS:
        keywords["restrict"] = np.empty(0)
    per_row = ("weights", "cluster", "time", "trials", "exposure", "restrict")
    return call_text(regress, [repr(formula), "data"], keywords, per_row)
