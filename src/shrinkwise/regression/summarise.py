"""The words of a regression's summary."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkwise.core.errors import listing
from shrinkwise.formula.bases import Factor
from shrinkwise.regression.curves import Curve
from shrinkwise.regression.estimators import Line
from shrinkwise.regression.reports import split_gram
from shrinkwise.regression.solution import Solution
from shrinkwise.views.summary import Summary

if TYPE_CHECKING:
    from shrinkwise.results.regression import RegressionFit

_METHODS = {
    "full": "least squares on every term",
    "sub": "least squares on the sub-model",
    "stein": "Stein shrinkage of the full model toward the sub-model",
    "positive": "positive-part Stein shrinkage of the full model toward the sub-model",
    "pretest": "the full model if the test rejects the sub-model, else the sub-model",
    "improved-pretest": "Stein shrinkage if the test rejects the sub-model, else the sub-model",
    "lasso": "an L1 penalty on the standardised coefficients",
    "ridge": "an L2 penalty on the standardised coefficients",
    "blend": "an average of estimators, weighted by cross-validation",
}
_ERRORS = {"hc3": "HC3", "classical": "classical", "clustered": "clustered"}
_SHOWN_COEFFICIENTS = 60


def summarise(fit: RegressionFit, solution: Solution) -> Summary:
    """See `RegressionFit.summary`."""
    options, line, curves = solution.options, solution.line, fit.curves(points=2)
    explained = _share_explained(solution)
    facts = {
        "Method": _method(fit, solution),
        "Rows": _rows(fit, solution),
        "Read as": _reading(solution),
    }
    if line:
        facts["Sub-model"] = _sub_model(fit, solution, line)
        if line.rule.doubtful and options.estimator != "blend":
            facts["Test"] = _test(fit, line)
    applies, facts["Guarantee"] = _guarantee(solution)
    facts["Fit"] = f"R² {explained:.3f}, log-likelihood {fit.loglik:,.2f}"

    tables, notes = {}, _notes(fit, solution, curves)
    if fit.blend_weights is not None:
        tables["Blend weights"] = fit.blend_weights.round(3).to_frame()
        if fit.blend_weights.get("minimal", 0) >= 0.0005:
            notes.append("The minimal model has only the intercept, any splines and keep= terms.")
    tables |= _coefficients(fit, solution, notes)
    if curves:
        rows = {term: (curve.edf, curve.p_value) for term, curve in curves.items()}
        columns = ["edf", "p_nonlinear"]
        tables["Splines"] = pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis(
            "term"
        )
    names = ["formula", "estimator", "rows_used", "rows_left_out", "weight", "statistic", "p_value"]
    names += ["penalty", "loglik", "sub_terms", "aliased"]
    values = {name: getattr(fit, name) for name in names} | {
        "coef": fit.coef.to_dict(),
        "r_squared": explained,
        "guarantee_applies": applies,
        "exact_selection": line.selection.exact if line and options.select != "given" else None,
    }
    rows_used = f"across the {fit.rows_used:,} rows used"
    finding = f"{_finding(fit, line)} It accounts for {explained:.0%} of the variation in "
    finding += f"{fit.response} {rows_used}."
    if not solution.problem.gram[-1, -1]:
        finding = f"{fit.response} does not vary {rows_used}, so there is nothing to explain."
    return Summary(f"Regression: {fit.formula}", finding, facts, tables, notes, values)


def _share_explained(solution: Solution) -> float:
    total = solution.problem.gram[-1, -1]
    return (
        float(1 - solution.problem.squared_error(solution.coefficients) / total) if total else 1.0
    )


def _finding(fit: RegressionFit, line: Line | None) -> str:
    terms = len(fit.model.design.terms)
    if fit.blend_weights is not None:
        weights = fit.blend_weights.sort_values(ascending=False, kind="stable")
        parts = [f"{name} {weight:.0%}" for name, weight in weights.items() if weight >= 0.005]
        return (
            f"The fit blends estimators by how well they predict held-out rows: {listing(parts)}."
        )
    if fit.estimator == "lasso":
        return f"The lasso keeps {len(fit.sub_terms)} of the {terms} terms."
    if fit.estimator == "ridge":
        return "Ridge keeps every term and pulls the coefficients toward zero."
    weight = fit.weight or 0.0
    if line is None or weight == 1 or not line.rule.doubtful:
        return "The fit is the full model, with nothing shrunk."
    doubtful = f"the {terms - len(fit.sub_terms)} doubtful term(s)"
    if weight == 0:
        return f"The fit is the sub-model: it drops {doubtful}."
    if weight < 0:
        return f"Stein's weight is {weight:.2f}, which reverses the signs of {doubtful}."
    return f"The fit keeps {weight:.0%} of the estimated effect of {doubtful}."


def _method(fit: RegressionFit, solution: Solution) -> str:
    options, text = solution.options, f"{fit.estimator}: {_METHODS[fit.estimator]}"
    if fit.penalty is not None:
        text += f", λ = {fit.penalty:.4g}"
    if options.needs_folds:
        return f"{text} ({len(solution.sample.folds[1])} folds, seed {options.seed})"
    return text


def _rows(fit: RegressionFit, solution: Solution) -> str:
    text = f"{fit.rows_used:,} used, {fit.rows_left_out:,} left out"
    if fit.rows_left_out:
        zero = " or a weight of 0" if solution.sample.reader.roles.weights else ""
        text += f" of every model for a missing value{zero}"
    return text


def _reading(solution: Solution) -> str:
    design, roles = solution.problem.design, solution.sample.reader.roles
    parts = [f"response {roles.response.label}"]
    if solution.model.matrix_columns:
        parts[0] += " (the matrix's columns are named y, x1, x2, …)"
    if design.number_variables:
        parts.append(f"numbers {listing(design.number_variables, shown=12)}")
    factors = [
        f"{basis.label} ({len(basis.levels)} levels, first {basis.levels[0]!r})"
        for basis in design.bases
        if isinstance(basis, Factor)
    ]
    parts += [f"factors {listing(factors, shown=8)}"] if factors else []
    parts += [f"weights {roles.weights}"] if roles.weights else []
    parts += [f"clusters {roles.cluster}"] if roles.cluster else []
    return "; ".join(parts)


def _sub_model(fit: RegressionFit, solution: Solution, line: Line) -> str:
    select = solution.options.select
    search = (
        "exact search" if line.selection.exact else "stepwise search with swaps, not proven best"
    )
    how = {"given": "given", "lasso": "chosen by the lasso"}.get(select)
    terms = listing(fit.sub_terms, shown=20) or "no terms"
    return f"{terms} ({how or f'chosen by {select.upper()}, {search}'})"


def _test(fit: RegressionFit, line: Line) -> str:
    text = f"{line.rule.test} test, ψ = {line.statistic:.4g} on {line.rule.doubtful} column(s)"
    text += "" if fit.p_value is None else f", p = {fit.p_value:.3g}"
    return f"{text}; weight on the full model {fit.weight:.4g}"


def _guarantee(solution: Solution) -> tuple[bool, str]:
    """Whether Stein's guarantee of a lower risk than the full model's applies, and why."""
    from shrinkwise.theory import dominance

    options, line = solution.options, solution.line
    if line is None or options.estimator not in ("stein", "positive"):
        return False, "does not apply: only Stein's estimators are sure to beat the full model"
    if options.select != "given":
        return False, (
            "does not apply: the sub-model was chosen from these data, and shrinking toward it can "
            "predict worse than the full model. The blend is safer"
        )
    if line.rule.doubtful < 3:
        return False, "does not apply: it needs at least 3 doubtful columns"
    if options.test == "robust":
        return False, "does not apply as proven: it takes the errors as independent and alike"
    text = (
        "applies: if the sub-model was fixed before seeing the data and the errors are "
        "independent and normal with one variance, the expected prediction error is below the full "
        "model's"
    )
    text += " (approximately, with a penalised spline)" if solution.problem.smooths else ""
    gram, scales, _ = split_gram(solution)
    if main := len(gram) - line.rule.doubtful:
        check = dominance(gram, line.rule.doubtful, loss=np.diag(scales[:main] ** -2.0))
        text += (
            f". For the sub-model's coefficients alone, the dominance condition "
            f"{'holds' if check.holds else 'fails'} ({check.ratio:.2f}; it needs {check.needed:g})"
        )
    return True, text


def _coefficients(
    fit: RegressionFit, solution: Solution, notes: list[str]
) -> dict[str, pd.DataFrame]:
    options, caption = solution.options, "Coefficients"
    table = fit.table().drop(fit.model.design.spline_names, errors="ignore")
    if covariance := solution.covariance:
        errors = _ERRORS[options.se]
        errors += f", {covariance.clusters:,} clusters" if covariance.clusters else ""
        caption += f" (the {100 * options.level:g}% intervals are the full model's; {errors})"
        if covariance.clusters and covariance.clusters < 30:
            notes.append("With fewer than 30 clusters, clustered intervals tend to be too narrow.")
    if len(table) > _SHOWN_COEFFICIENTS:
        notes.append(f"The first {_SHOWN_COEFFICIENTS} coefficients are shown; table() has all.")
    return {caption: table.head(_SHOWN_COEFFICIENTS)} if len(table) else {}


def _notes(fit: RegressionFit, solution: Solution, curves: dict[str, Curve]) -> list[str]:
    problem, line, design = solution.problem, solution.line, solution.problem.design
    notes = list(design.notes)
    if fit.aliased:
        notes.append(
            f"Left out as aliased, being constant or collinear with other columns: "
            f"{listing(fit.aliased, shown=20)}. Degrees of freedom count the rest."
        )
    if single := [
        label for label, width in zip(design.labels, design.widths, strict=True) if not width
    ]:
        notes.append(f"Left out as constant, having a single level: {listing(single)}.")
    shrinks = fit.estimator in ("stein", "positive", "improved-pretest")
    if line and shrinks and line.rule.doubtful < 3:
        notes.append(
            f"Stein shrinkage needs at least 3 doubtful columns, and there are "
            f"{line.rule.doubtful}, so it leaves the full model as it is."
        )
    if solution.sample.whole.is_wide:
        notes.append(
            f"With {problem.unpenalised:,} columns and {problem.count:,} rows the full model "
            "cannot be fitted, so coefficients have no intervals and only lasso and ridge apply."
        )
    elif solution.sample.whole.error <= 1e-20 * problem.gram[-1, -1] + 1e-289:
        notes.append("The full model fits perfectly, so tests and intervals mean little.")
    for term, label in enumerate(design.labels):
        width = design.widths[term]
        if (
            label in curves
            and curves[label].penalised
            and (problem.coordinates.terms == term).sum() < width
        ):
            notes.append(f"The straight part of {label} is aliased with an earlier spline's.")
        if label in curves and curves[label].penalised and curves[label].edf > 0.85 * width > 5:
            notes.append(
                f"{label} uses nearly all of its {width} columns. If the curve should bend more, "
                f"give it more, with k={2 * width + 2}."
            )
    return notes
