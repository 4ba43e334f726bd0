"""What the summary says about the centre and the spread."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.estimates.pooling.inference import OutcomeInference, PooledInference
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.results.pooling.tables import NOT_SAVED, coefficient_table, heterogeneity_table
from shrinkwise.views.legends import format_p_value
from shrinkwise.views.summary import Summary
from shrinkwise.views.text import format_apart, format_cell, percent

_MOST_TERMS = 12  # a summary should fit a screen
_MOST_COEFFICIENTS = 36  # of all outcomes together, likewise


@dataclass(frozen=True)
class _Parts:
    """Parts of a `Summary`."""

    facts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)


def hidden_terms(rule: ShrinkageRule) -> set[str]:
    """The coefficients that a summary leaves out: splines', then whole factors, widest first."""
    design, terms = rule.layout.design, rule.prior.terms
    hidden: set[str] = set()
    if design is None:
        return hidden
    hidden |= set(design.spline_names) & set(terms)
    for term in np.argsort(np.negative(design.widths), kind="stable"):
        if len(terms) - len(hidden) <= _MOST_TERMS or design.widths[term] == 1:
            break
        hidden |= {design.names[column] for column in design.columns_of(term)} & set(terms)
    return hidden | set([name for name in terms if name not in hidden][_MOST_TERMS:])


def with_pooled(
    summary: Summary, rule: ShrinkageRule, pooled: PooledInference | None, ratio: str | None
) -> Summary:
    """With sentences for one outcome, or tables for several. `ratio` names what was logged."""
    parts = _parts(rule, pooled, ratio)
    return Summary(
        summary.heading,
        summary.finding,
        summary.facts | parts.facts,
        parts.tables | summary.tables,
        [*summary.notes, *parts.notes],
        summary.values | parts.values,
    )


def _parts(rule: ShrinkageRule, pooled: PooledInference | None, ratio: str | None) -> _Parts:
    hidden, outcomes, words = hidden_terms(rule), rule.layout.outcomes, _Parts()
    if hidden:
        rest = "fit.coefficients()" if pooled else "the model's prior"
        words.notes.append(f"{len(hidden):,} coefficient(s) are not shown here; {rest} has all.")
    if pooled is None:
        words.notes.append(NOT_SAVED)
        return words
    coefficients = coefficient_table(pooled, outcomes)
    heterogeneity = heterogeneity_table(pooled, outcomes)
    effects = pd.DataFrame([each.effect for each in pooled.outcomes], heterogeneity.index)
    words.values.update(
        pooled=effects.reset_index().to_dict("records") if pooled.terms else [],
        coefficients=coefficients.reset_index().to_dict("records"),
        heterogeneity=heterogeneity.reset_index().to_dict("records"),
    )
    where = ", at average covariates" if rule.layout.design else ""
    if len(outcomes) == 1:
        words.facts.update(_facts(rule, pooled, ratio, where))
    else:
        if pooled.terms:
            words.tables[f"Pooled effects{where}"] = effects
        words.tables[_on_scale("Heterogeneity", rule, ", with τ")] = heterogeneity
    shown = coefficients.drop(index=list(hidden), level="term", errors="ignore")
    if len(pooled.terms) > 1 and len(shown) <= _MOST_COEFFICIENTS:
        words.tables[coefficients_caption(rule)] = for_display(shown)
        if rule.layout.basis.follow_range:
            words.notes.append(
                f"Among the coefficients, the intercept is an average over {rule.layout.follow!r}."
            )
    return words


def coefficients_caption(rule: ShrinkageRule) -> str:
    """That of the table of coefficients."""
    return _on_scale("Coefficients", rule, ",")


def for_display(coefficients: pd.DataFrame) -> pd.DataFrame:
    """With one label for each row."""
    if coefficients.index.nlevels == 1:
        return coefficients
    if len(coefficients.index.unique("outcome")) == 1:
        return coefficients.droplevel("outcome")
    labels = [f"{outcome}: {term}" for outcome, term in coefficients.index]
    return coefficients.set_axis(pd.Index(labels, name="term"))


def _on_scale(text: str, rule: ShrinkageRule, joint: str = "") -> str:
    if rule.likelihood.is_untransformed:
        return text
    return f"{text}{joint} on the {rule.prior.scale} scale"


def _facts(
    rule: ShrinkageRule, pooled: PooledInference, ratio: str | None, where: str
) -> dict[str, str]:
    only, level, facts = pooled.outcomes[0], percent(rule.level), {}
    if not only.freedom:
        return {"Spread": "the covariates leave no degrees of freedom to measure it by"}
    if pooled.terms:
        text = "{} ({level} interval {} to {})".format(*format_apart(only.effect), level=level)
        if ratio:
            text += "; {ratio} {} ({} to {})".format(*_ratios(only.effect), ratio=ratio)
        facts["Pooled"] = text + where
    facts["Spread"] = _spread(rule, only)
    limits = only.heterogeneity.new_lower, only.heterogeneity.new_upper
    text = "true value from {} to {} ({level})".format(*format_apart(limits), level=level)
    if ratio:
        text += "; {ratio} {} to {}".format(*_ratios(limits), ratio=ratio)
    return facts | {"New unit": text + where}


def _ratios(logarithms: tuple[float, ...]) -> list[str]:
    with np.errstate(over="ignore"):
        return format_apart(np.exp(logarithms).tolist())


def _spread(rule: ShrinkageRule, only: OutcomeInference) -> str:
    found = only.heterogeneity
    tau = "τ = {} ({} to {})".format(*format_apart([found.tau, found.tau_lower, found.tau_upper]))
    if found.tau > 0 and found.tau in (found.tau_lower, found.tau_upper):
        tau = f"{tau.removesuffix(')')}; Q's interval was stretched to reach it, so is rough)"
    p = format_p_value(found.p_value, "= ")
    q = f"Q = {format_cell(found.q)} on {only.freedom:,} df, p {p}"
    return (
        f"{_on_scale(tau, rule)}, the standard deviation of the true values; I² = {found.i2:.0%}, "
        f"the real share of a typical unit's variance; {q}, which tests for no real spread"
    )
