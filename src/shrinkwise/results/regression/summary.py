"""The words of a regression's summary."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shrinkwise.core.errors import listing
from shrinkwise.regression.estimators.lines import Line
from shrinkwise.regression.estimators.recipes import MinimalModel, OnLine
from shrinkwise.regression.estimators.selectors import Selector
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.inference.risk import LocalTheory
from shrinkwise.regression.levels.folds import LevelFolds
from shrinkwise.regression.sums.fold_grams import NONE_HELD
from shrinkwise.results.regression.answers.answer import answer
from shrinkwise.results.regression.curves import named_curves
from shrinkwise.results.regression.families import describe_family, family_notes, ratio_table
from shrinkwise.results.regression.level_notes import level_facts, level_notes, variance_tables
from shrinkwise.results.regression.model import RegressionModel
from shrinkwise.results.regression.notes import (
    dependence_notes,
    describe_errors,
    design_notes,
    fit_notes,
    missing_value_notes,
    spline_notes,
    standard_error_notes,
)
from shrinkwise.results.regression.shapes import pair_labels, shape_facts, shape_notes, shape_table
from shrinkwise.results.regression.tables import blend_weights, coefficient_table
from shrinkwise.theory.stein import FEWEST_TO_SHRINK
from shrinkwise.views.legends import format_p_value, with_legend
from shrinkwise.views.summary import Summary
from shrinkwise.views.text import percent

_METHODS = {
    "full": "{fitting} on every term",
    "sub": "{fitting} on the sub-model",
    "stein": "Stein shrinkage of the full model toward the sub-model",
    "positive": "positive-part Stein shrinkage of the full model toward the sub-model",
    "pretest": "the full model if the test rejects the sub-model, else the sub-model",
    "improved-pretest": "Stein shrinkage if the test rejects the sub-model, else the sub-model",
    "lasso": "an L1 penalty on the standardised coefficients",
    "ridge": "an L2 penalty on the standardised coefficients",
    "blend": "an average of estimators, weighted by cross-validation",
}
_BLEND_LEGEND = (
    "weight: each estimator's share in the fit. full has every term; sub has a sub-model's few, "
    "and positive lies between the two; lasso and ridge pull coefficients toward 0; straight has "
    "no curves. In brackets is the rule that chose the sub-model."
)
_SHOWN_COEFFICIENTS = 60
_LEAST_NAMED_WEIGHT, _LEAST_TABLED_WEIGHT = 0.005, 0.0005  # less would be printed as 0


def summarise(fitted: FittedRegression, model: RegressionModel, restriction: str | None) -> Summary:
    """See `RegressionFit.summary`. `restriction` is the text of `restrict=`."""
    line, selector, shapes = fitted.line, fitted.fitter.selector, shape_table(fitted)
    curves = named_curves(fitted)
    total, weights = fitted.loss.null_deviance(), blend_weights(fitted)
    explained = 1 - fitted.loss.deviance(fitted.coefficients) / total if total else 1.0
    loglik = fitted.loss.log_likelihood(fitted.coefficients)
    sub_terms = [model.design.labels[term] for term in fitted.sub_terms]

    facts = {"Method": _method(fitted), "Rows": _rows(fitted), "Read as": _reading(fitted, model)}
    facts |= level_facts(fitted) | shape_facts(fitted, shapes)
    if fitted.outcome:
        facts["Family"] = describe_family(fitted)
    if sub_models := _sub_models(fitted, restriction):
        facts["Sub-model"] = "; ".join(sub_models)
    if line and line.rule.restrictions and not fitted.estimator.is_blend:
        facts["Test"] = _test(fitted, line)
    guarantee_applies, facts["Guarantee"] = _guarantee(fitted)
    measure = "share of deviance explained" if fitted.outcome else "R²"
    factors = listing([term.label for term in fitted.rows.reader.roles.factors])
    facts["Fit"] = f"{measure} {explained:.3f}" + (f" within {factors}" if factors else "")
    if not np.isnan(loglik):
        facts["Fit"] += f", log-likelihood {loglik:,.2f}"

    tables, notes = {}, [*design_notes(model), *fit_notes(fitted), *spline_notes(fitted, curves)]
    notes += [*level_notes(fitted, model), *shape_notes(fitted, shapes)]
    notes += [*family_notes(fitted), *missing_value_notes(fitted), *dependence_notes(fitted)]
    if weights is not None:
        tables["Blend weights"] = with_legend(weights.round(3).to_frame(), _BLEND_LEGEND)
        if weights.get(MinimalModel.label, 0) >= _LEAST_TABLED_WEIGHT:
            notes.append("The minimal model has only the intercept, any splines and keep= terms.")
    coefficients = coefficient_table(fitted, model)
    tables |= _coefficients(fitted, model, coefficients, notes)
    tables |= variance_tables(model)
    if len(shapes):
        tables["Shapes"] = shapes
    if curves:
        rows = {term: (curve.edf, curve.p_value) for term, curve in curves.items()}
        splines = pd.DataFrame.from_dict(rows, "index", columns=["edf", "p_nonlinear"])
        tables["Splines"] = splines.rename_axis("term")

    values = {
        "formula": model.formula,
        "family": model.family,
        "estimator": model.estimator,
        "rows_used": model.count,
        "rows_left_out": fitted.rows.rows_read - model.count,
        "weight": fitted.weight,
        "statistic": line.statistic if line else None,
        "p_value": fitted.p_value,
        "penalty": fitted.penalty,
        "loglik": loglik,
        "sub_terms": sub_terms,
        "aliased": list(model.aliased),
        "coef": dict(zip(model.coef.index.tolist(), model.coef.tolist(), strict=True)),
        "shapes": shapes["shape"].to_dict(),
        "pairs": pair_labels(fitted),
        "r_squared": explained,
        "guarantee_applies": guarantee_applies,
        "exact_selection": line.selection.is_exact if line and selector.is_searched else None,
    }
    rows_used = f"across the {model.count:,} rows used"
    if factors:
        values["variances"] = model.variances.to_dict()
        rows_used = f"that is left by {factors}, {rows_used}"
    if model.design.offsets and not fitted.outcome:
        rows_used = f"less its offset {rows_used}"
    if total:
        finding = (
            f"{_finding(fitted, weights, restriction)} It accounts for {explained:.0%} of the "
            f"{'deviance' if fitted.outcome else 'variation'} in {model.response} {rows_used}."
        )
    else:
        finding = f"{model.response} does not vary {rows_used}, so there is nothing to explain."
    passages = answer(fitted, model, coefficients, shapes["shape"]) if total else []
    return Summary(f"Regression: {model.formula}", finding, facts, tables, notes, values, passages)


def _sub_models(fitted: FittedRegression, restriction: str | None) -> list[str]:
    """The fit's sub-model or, for the blend, those that carry weight."""
    fitter, design = fitted.fitter, fitted.working.design
    lines: dict[str, tuple[Selector, Line]] = {}
    if fitted.estimator.is_blend:
        for recipe, weight in fitted.estimator.tune(fitter):
            if isinstance(recipe, OnLine) and weight >= _LEAST_NAMED_WEIGHT:
                line = fitter.line(recipe.selector, recipe.point, NONE_HELD)
                lines[recipe.selector.name] = recipe.selector, line
    elif fitted.line:
        lines[fitter.selector.name] = fitter.selector, fitted.line
    texts = []
    for selector, line in lines.values():
        named = sorted(line.selection.restriction.terms - design.optional_terms)
        terms = listing([design.labels[at] for at in named], shown=20)
        texts.append(f"{restriction or terms or 'no terms'} ({selector.describe(line.selection)})")
    return texts


def _finding(fitted: FittedRegression, weights: pd.Series | None, restriction: str | None) -> str:
    design = fitted.working.design
    terms, kept = (
        len(each) - len(design.optional_terms) for each in (design.terms, fitted.sub_terms)
    )
    if weights is not None:
        named = weights[weights >= _LEAST_NAMED_WEIGHT].sort_values(ascending=False, kind="stable")
        parts = listing([f"{name} {weight:.0%}" for name, weight in named.items()])
        return f"The fit blends estimators by how well they predict held-out rows: {parts}."
    if fitted.estimator.penalty and fitted.estimator.keeps_every_term:
        return "Ridge keeps every term and pulls the coefficients toward zero."
    if fitted.estimator.penalty:
        return f"The lasso keeps {kept} of the {terms} terms."
    weight = fitted.weight or 0.0
    if fitted.line is None or weight == 1 or not fitted.line.rule.restrictions:
        return "The fit is the full model, with nothing shrunk."
    if restriction and weight == 0:
        return "The fit is the sub-model: it meets the restriction exactly."
    if restriction:
        return f"The fit keeps {weight:.0%} of the full model's departure from the restriction."
    doubtful = f"the {terms - kept} doubtful term(s)"
    if weight == 0:
        return f"The fit is the sub-model: it drops {doubtful}."
    if weight < 0:
        return f"Stein's weight is {weight:.2f}, which reverses the signs of {doubtful}."
    return f"The fit keeps {weight:.0%} of the estimated effect of {doubtful}."


def _method(fitted: FittedRegression) -> str:
    name, folds = fitted.estimator.name, fitted.options.folds
    fitting = "maximum likelihood" if fitted.outcome else "least squares"
    text = f"{name}: {_METHODS[name].format(fitting=fitting)}"
    if fitted.penalty is not None:
        text += f", λ = {fitted.penalty:.4g}"
    if folds.is_needed and fitted.rows.reader.roles.time:
        text += f" ({len(fitted.rows.by_fold.scored(NONE_HELD))} folds, forward in time)"
    elif folds.is_needed:
        dealt = fitted.rows.folds
        whole = (
            f" of whole levels of {dealt.grouping.label}" if isinstance(dealt, LevelFolds) else ""
        )
        text += f" ({len(fitted.rows.by_fold.counts)} folds{whole}, seed {folds.seed})"
    return text


def _rows(fitted: FittedRegression) -> str:
    used = fitted.working.rows_used
    left_out = fitted.rows.rows_read - used
    text = f"{used:,} used, {left_out:,} left out"
    if left_out:
        roles = fitted.rows.reader.roles
        sizes = {"a weight": roles.weights, "trials": roles.trials, "an exposure": roles.exposure}
        zero = "".join(f" or {noun} of 0" for noun, column in sizes.items() if column)
        text += f" of every model for a missing value{zero}"
    return text


def _reading(fitted: FittedRegression, model: RegressionModel) -> str:
    design, roles = model.design, fitted.rows.reader.roles
    parts = [f"response {model.response}"]
    if model.matrix_columns:
        parts[0] += " (the matrix's columns are named y, x1, x2, …)"
    if numbers := [name for name in design.number_variables if name not in design.dates]:
        parts.append(f"numbers {listing(numbers, shown=12)}")
    if dates := fitted.rows.wanted.dates:
        named = [f"{name} ({how.order})" if how.order else name for name, how in dates.items()]
        parts.append(f"dates {listing(named)}, in days")
    if design.factors:
        factors = [
            f"{factor.label} ({len(factor.levels)} levels, first {factor.levels[0]!r})"
            for factor in design.factors.values()
        ]
        parts.append(f"factors {listing(factors, shown=8)}")
    if roles.weights:
        parts.append(f"weights {roles.weights}")
    if roles.cluster:
        parts.append(f"clusters {' and '.join(roles.clusters)}")
    if roles.time:
        parts.append(f"time {roles.time}")
    return "; ".join(parts)


def _test(fitted: FittedRegression, line: Line) -> str:
    rule = line.rule
    if not line.is_tested:
        return f"none. {fitted.why_untestable(rule.restrictions)}"
    name = "likelihood-ratio" if fitted.outcome and not rule.test.is_robust else rule.test.name
    text = f"{name} test, ψ = {line.statistic:.4g} on {rule.restrictions} column(s)"
    if fitted.p_value is not None:
        text += f", p {format_p_value(fitted.p_value, '= ')}"
    return (
        f"{text}; weight on the full model {fitted.weight:.4g}. The larger ψ is, the more the "
        "sub-model leaves out"
    )


def _guarantee(fitted: FittedRegression) -> tuple[bool, str]:
    """Whether Stein's guarantee of a lower risk than the full model's applies, and why."""
    line, kind = fitted.line, fitted.estimator.stein_type
    if line is None or kind is None or not kind.dominates:
        return False, "does not apply: only Stein's estimators are sure to beat the full model"
    if fitted.fitter.selector.is_searched:
        return False, (
            "does not apply: the sub-model was chosen from these data, and shrinking toward it can "
            "predict worse than the full model. The blend is safer"
        )
    if line.rule.restrictions < FEWEST_TO_SHRINK:
        return False, f"does not apply: it needs at least {FEWEST_TO_SHRINK} doubtful columns"
    if line.rule.test.is_robust:
        return False, "does not apply as proven: it takes the errors as independent and alike"
    if fitted.outcome:
        return False, "holds only as the rows grow many: it is proven exactly for least squares"
    text = (
        "applies: if the sub-model was fixed before seeing the data and the errors are "
        "independent and normal with one variance, the expected prediction error is below the full "
        "model's"
    )
    if fitted.rows.reader.roles.shrunk:
        text += " (approximately, with estimated variances)"
    elif fitted.working.smooths:
        text += " (approximately, with a penalised spline)"
    if check := LocalTheory.of(fitted.whole, line).dominance():
        text += (
            f". For the sub-model's coefficients alone, the dominance condition "
            f"{'holds' if check.holds else 'fails'} ({check.ratio:.2f}; it needs {check.needed:g})"
        )
    return True, text


def _coefficients(
    fitted: FittedRegression, model: RegressionModel, table: pd.DataFrame, notes: list[str]
) -> dict[str, pd.DataFrame]:
    options, caption = fitted.options, "Coefficients"
    table = table.drop(model.design.spline_names, errors="ignore")
    if covariance := fitted.covariance:
        errors = describe_errors(covariance)
        caption += f" (the {percent(options.level)} intervals are the full model's; {errors})"
        notes += standard_error_notes(covariance, table["full_se"])
    if len(table) > _SHOWN_COEFFICIENTS:
        notes.append(f"The first {_SHOWN_COEFFICIENTS} coefficients are shown; table() has all.")
    tables = {caption: table.head(_SHOWN_COEFFICIENTS)}
    if fitted.outcome:
        ratios = ratio_table(fitted, tables[caption])
        tables[f"{fitted.outcome.family.ratio_name.capitalize()}s"] = ratios
    return {caption: each for caption, each in tables.items() if len(each)}
