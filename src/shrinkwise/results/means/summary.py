"""The summaries of a fit, of predictions and of a saved model."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.core.blocks import sharing_passes
from shrinkwise.core.errors import listing
from shrinkwise.estimates.fitting.methods import METHODS
from shrinkwise.estimates.fitting.risk import Risk, RiskEstimator
from shrinkwise.estimates.pooling.inference import PooledInference
from shrinkwise.estimates.reading.layout import Layout
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.estimates.units import Census
from shrinkwise.results.means.components import variance_table
from shrinkwise.results.means.findings import findings
from shrinkwise.results.pooling.words import hidden_terms, with_pooled
from shrinkwise.results.wording import counted
from shrinkwise.views.legends import with_legend
from shrinkwise.views.summary import Summary
from shrinkwise.views.text import percent

_MOST_CORRELATIONS, _MOST_COLUMNS = 8, 20
_PRIOR = "A prior is the distribution of true values that is learned from all units"
_PRIOR_LEGEND = (
    "A column for each outcome. The centre is the Intercept plus each covariate times its row; "
    "prior sd is the standard deviation of the true values about it."
)
_CORRELATION_LEGEND = "From -1 to 1: how far a unit that is high on one outcome is high on another."
_BLEND_LEGEND = (
    "Each row is a shape for the prior, or a way to tune one. weight: its share in the estimates, "
    "earned by predicting held-out units."
)
_HALF_A_PERCENT = 0.005  # which prints as 0%
_VAGUE_GAIN = 0.1  # with a larger standard error, a gain near 100% is given as a range
_ENOUGH_UNITS = 2 / _VAGUE_GAIN**2  # so many with equal errors would give a smaller one


def describe_model(rule: ShrinkageRule, pooled: PooledInference | None) -> Summary:
    """The prior alone."""
    finding = f"A prior fitted to {rule.fitted_units:,} units, to be applied to new ones."
    needs = listing([repr(name) for name in rule.layout.input_columns], shown=_MOST_COLUMNS)
    facts = _facts(rule) | {"Needs": needs}
    summary = Summary("Saved prior", finding, facts, _tables(rule), [], _values(rule))
    return with_pooled(summary, rule, pooled, ratio=None)


def describe_fit(
    rule: ShrinkageRule,
    census: Census,
    risks: RiskEstimator | None,
    pooled: PooledInference | None,
    ratio: str | None,
) -> Summary:
    """The fit, or with no `risks`, the units that a prior was applied to."""
    layout, left_out = rule.layout, census.units - census.used
    noun = "groups" if layout.grouping else "units"
    facts, notes = _facts(rule) | {"Rows": _rows(census, noun)}, _notes_on_input(layout)
    values = _values(rule) | {"units": census.units, "used": census.used, "left_out": left_out}
    if risks is None:
        finding = f"A prior fitted to {rule.fitted_units:,} {noun} was applied to {census.units:,}."
    else:
        noticing = partial(findings, rule, risks.blend, pooled)
        risk, noticed = sharing_passes(risks.training.source, lambda: risks.of_blend, noticing)
        finding = _gain(risk, rule, census.used, noun.removesuffix("s"))
        notes = noticed + notes
        values["risk"] = vars(risk) | {"removed": risk.removed, "relative": risk.relative}
        if not risk.impossible and not math.isnan(risk.shrunk):
            size = f"{risk.shrunk:.3g} ± {risk.se:.2g}"
            size = size if risk.shrunk > 0 else f"at most about {2 * risk.se:.2g}"
            meaning = "the expected squared error, on one scale for both"
            facts["Risk"] = f"{size}, against {risk.raw:.3g} raw: {meaning} ({risks.evidence})"
    heading = f"Shrunk {rule.likelihood.noun}s: {listing(list(layout.columns.values))}"
    summary = Summary(heading, finding, facts, _tables(rule), notes, values)
    return with_pooled(summary, rule, pooled, ratio)


def _rows(census: Census, noun: str) -> str:
    left_out = census.units - census.used
    rows = f"{census.used:,} {noun} used; {left_out:,} left out for having no data"
    if left_out:
        rows += ", and predicted"
    if gaps := int((census.used - census.observed).sum()):
        rows += f"; {gaps:,} missing outcome(s) predicted from the rest"
    return rows


def _notes_on_input(layout: Layout) -> list[str]:
    notes = []
    if layout.grouping and layout.grouping.empty_cells:
        what = "empty or weightless" if layout.grouping.weights else "empty"
        notes.append(f"{layout.grouping.empty_cells:,} {what} value(s) were left out of the means.")
    if layout.basis.aliased:
        aliased = listing([repr(name) for name in layout.basis.aliased])
        notes.append(f"Covariates left out as constant or collinear: {aliased}.")
    if layout.adjusted and (new := layout.adjusted.new_levels):
        notes.append(f"{new:,} level(s) of the adjustment's factors are new, and count as average.")
    if layout.centre:
        notes += layout.centre.notes
    elif layout.follow and not layout.basis.follow_range:
        notes.append(f"{layout.follow!r} is the same for every unit, so it is not followed.")
    return [*notes, *layout.design.notes] if layout.design else notes


def _gain(risk: Risk, rule: ShrinkageRule, count: int, noun: str) -> str:
    removed, se, units = 1 - risk.relative, risk.se / risk.raw, counted(count, noun)
    if math.isnan(removed):
        return f"With {units} there are too few to measure what shrinking gained."
    has_stated_errors = rule.likelihood.is_untransformed and not rule.layout.grouping
    has_correlations = has_stated_errors and len(rule.layout.outcomes) > 1
    if risk.impossible and has_stated_errors:
        causes = "too large, or computed from the estimates"
        if has_correlations:
            causes += ", or more correlated than corr= says"
        return (
            "The estimates agree more closely than their stated errors allow, so the stated "
            f"errors are wrong: {causes}. No gain can be measured until they are corrected."
        )
    if risk.impossible:
        return (
            f"The {units} agree more closely than chance allows, as they would if their data were "
            "smoothed, shared or not independent. So no gain can be measured."
        )
    if abs(removed) < _HALF_A_PERCENT and se < _HALF_A_PERCENT:
        return (
            f"The {units} are precise next to their real differences, so shrinking changes little."
        )
    if removed <= 0:
        return f"For these {units}, shrinking shows no measurable gain ({removed:.0%} ± {se:.0%})."
    if se > _VAGUE_GAIN and removed + 2 * se > 1:
        floor = min(removed, 1) - 2 * se
        least = f"{floor:.0%}" if floor > 0 else "none"
        share = f"somewhere from {least} to nearly all"
        text = f"Shrinking {units} removes {share} of their squared error. "
        if count < _ENOUGH_UNITS:
            text += f"The {noun}s are too few to say more exactly."
        else:
            text += "The noisiest of them carry most of that error, so no more can be said."
        if has_stated_errors:
            correlations = " and their correlations" if has_correlations else ""
            text += f" The figure is only as good as the stated errors{correlations}."
        return text
    share = "nearly all" if removed >= 1 - _HALF_A_PERCENT else f"an estimated {removed:.0%}"
    error = "under 1%" if se < _HALF_A_PERCENT else f"{se:.0%}"
    return f"Shrinking {units} removes {share} of their squared error (standard error {error})."


def _facts(rule: ShrinkageRule) -> dict[str, str]:
    layout, likelihood = rule.layout, rule.likelihood
    facts = {
        "Method": f"{rule.method}: {METHODS[rule.method].description}. {_PRIOR}",
        "Input": layout.describe(likelihood.describe_input(len(layout.outcomes))),
        **likelihood.facts(),
    }
    if layout.centre and layout.centre.factors:
        levels = [f"{each.label!r} ({len(each.levels):,} levels)" for each in layout.centre.factors]
        facts["Hierarchy"] = f"each is shrunk toward its {listing(levels)}"
    if layout.basis.follow_range:
        facts["Follows"] = (
            f"the prior may depend on {layout.follow!r}, so that large and small differ"
        )
    kind = "robust (Armstrong, Kolesár and Plagborg-Møller)" if rule.robust else "posterior"
    facts["Intervals"] = (
        f"{percent(rule.level)} {kind}; that share hold their true value, on average over units"
    )
    return facts


def _tables(rule: ShrinkageRule) -> dict[str, pd.DataFrame]:
    prior = rule.prior
    caption = "Prior" if rule.likelihood.is_untransformed else f"Prior, on the {prior.scale} scale"
    if rule.layout.centre:  # whose coefficients have a table of their own
        variances = variance_table(rule)
        tables = {
            caption.replace("Prior", "Variances"): variances.to_frame().assign(sd=variances**0.5)
        }
    else:
        tables = {
            caption: with_legend(prior.table().drop(index=list(hidden_terms(rule))), _PRIOR_LEGEND)
        }
    sd = np.sqrt(np.diag(prior.cov))
    if 1 < len(sd) <= _MOST_CORRELATIONS and sd.all() and np.triu(prior.cov, 1).any():
        names = pd.Index(prior.outcomes, name="outcome")
        corr = (prior.cov / np.outer(sd, sd)).round(3)
        tables["Correlation of the true values"] = with_legend(
            pd.DataFrame(corr, names, prior.outcomes), _CORRELATION_LEGEND
        )
    if METHODS[rule.method].is_blend:
        names = pd.Index(rule.families, name="prior")
        weights = pd.DataFrame({"weight": rule.ensemble.weights.round(3)}, names)
        legend = _BLEND_LEGEND
        if any("following" in name for name in names):
            legend += f" Following means that it depends on {rule.layout.follow!r}."
        tables["Blend"] = with_legend(weights.sort_values("weight", ascending=False), legend)
    return tables


def _values(rule: ShrinkageRule) -> dict[str, Any]:
    variances = {"variances": rule.layout.centre.variances} if rule.layout.centre else {}
    return variances | {
        "method": rule.method,
        "level": rule.level,
        "prior": vars(rule.prior),
        "weights": dict(zip(rule.families, rule.ensemble.weights, strict=True)),
    }
