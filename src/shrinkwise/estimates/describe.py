"""The summaries of a fit, of predictions and of a saved model."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.core.errors import listing
from shrinkwise.estimates.findings import findings
from shrinkwise.estimates.fitting import Fitting
from shrinkwise.estimates.model import MeansModel
from shrinkwise.estimates.risk import Risk
from shrinkwise.estimates.units import Census
from shrinkwise.views.summary import Summary

_METHODS = {
    "auto": "a blend of priors, weighted by cross-fitting",
    "sure": "a normal prior tuned by Stein's unbiased risk estimate (SURE)",
    "reml": "a normal prior by restricted maximum likelihood (REML)",
    "ml": "a normal prior by maximum likelihood (ML)",
    "moments": "a normal prior by the method of moments",
    "james-stein": "the positive-part James–Stein factor",
    "scale-mixture": "a scale mixture of normals",
    "npmle": "a smooth prior of free shape (NPMLE)",
}
_MOST_CORRELATIONS = 8


def describe_model(model: MeansModel) -> Summary:
    """The prior alone."""
    finding = f"A prior fitted to {model.fitted_units:,} units, to be applied to new ones."
    facts = _facts(model) | {"Needs": listing([repr(name) for name in model.columns], shown=20)}
    return Summary("Saved prior", finding, facts, _tables(model), [], _values(model))


def describe_fit(model: MeansModel, census: Census, fitting: Fitting | None) -> Summary:
    """The fit, or with no `fitting`, the units that a prior was applied to."""
    layout, left_out = model.layout, census.units - census.used
    noun = "groups" if layout.grouping else "units"
    rows = f"{census.used:,} {noun} used; {left_out:,} left out for having no data"
    rows += ", and predicted" * bool(left_out)
    if gaps := int(census.used * len(layout.outcomes) - census.observed.sum()):
        rows += f"; {gaps:,} missing outcome(s) predicted from the rest"
    facts, notes = _facts(model) | {"Rows": rows}, []
    values = _values(model) | {"units": census.units, "used": census.used, "left_out": left_out}
    if layout.grouping and layout.grouping.empty_cells:
        notes.append(f"{layout.grouping.empty_cells:,} empty value(s) were left out of the means.")
    if layout.basis and layout.basis.aliased:
        aliased = listing([repr(name) for name in layout.basis.aliased])
        notes.append(f"Covariates left out as constant or collinear: {aliased}.")
    if layout.follow and layout.basis and not layout.basis.follow_range:
        notes.append(f"{layout.follow!r} is the same for every unit, so it is not followed.")
    notes += layout.design.notes if layout.design else []

    if fitting is None:
        finding = (
            f"A prior fitted to {model.fitted_units:,} {noun} was applied to {census.units:,}."
        )
    else:
        risk = fitting.risk
        finding, notes = _gain(risk, f"{census.used:,} {noun}"), findings(model, fitting) + notes
        values["risk"] = vars(risk) | {"removed": risk.removed, "relative": risk.relative}
        if not risk.impossible and not math.isnan(risk.shrunk):
            how = "from the posterior" if fitting.likelihood == "binomial" else "cross-fitted SURE"
            size = f"{risk.shrunk:.3g} ± {risk.se:.2g}"
            size = size if risk.shrunk > 0 else f"at most about {2 * risk.se:.2g}"
            facts["Risk"] = f"{size}, against {risk.raw:.3g} raw ({how})"
    heading = f"Shrunk {'estimates' if model.prior.scale == 'estimate' else 'rates'}"
    names = listing(list(layout.columns.values))
    return Summary(f"{heading}: {names}", finding, facts, _tables(model), notes, values)


def _gain(risk: Risk, units: str) -> str:
    removed, se = 1 - risk.relative, risk.se / risk.raw
    if math.isnan(removed):
        return f"With {units} there are too few to measure what shrinking gained."
    if risk.impossible:
        return (
            "The estimates agree more closely than their stated errors allow, so the stated "
            "errors are wrong: too large, computed from the estimates or, for several outcomes, "
            "more correlated than corr= says. No gain can be measured until they are corrected."
        )
    if abs(removed) < 0.005 and se < 0.005:
        return (
            f"The {units} are precise next to their real differences, so shrinking changes little."
        )
    if removed <= 0:
        return f"For these {units}, shrinking shows no measurable gain ({removed:.0%} ± {se:.0%})."
    if se > 0.1 and removed + 2 * se > 1:
        floor = min(removed, 1) - 2 * se
        least = f"{floor:.0%}" if floor > 0 else "none"
        return (
            f"Shrinking {units} removes somewhere from {least} to nearly all of their squared "
            "error. The units are too few, or too unequal in precision, to say more exactly. The "
            "figure is only as good as the stated errors and their correlations."
        )
    share = "nearly all" if removed >= 0.995 else f"an estimated {removed:.0%}"
    doubt = "under 1%" if se < 0.005 else f"{se:.0%}"
    return f"Shrinking {units} removes {share} of their squared error (standard error {doubt})."


def _facts(model: MeansModel) -> dict[str, str]:
    layout = model.layout
    facts = {"Method": f"{model.method}: {_METHODS[model.method]}", "Input": layout.describe()}
    if layout.variances or layout.grouping:
        priors = layout.grouping.variances if layout.grouping else layout.variances
        lent = listing([f"{prior.freedom:.3g}" for prior in priors])
        facts["Errors"] = f"variances moderated with {lent} degrees of freedom from other units"
    if layout.follow and layout.basis and layout.basis.follow_range:
        facts["Follows"] = f"the prior's centre and spread may depend on {layout.follow!r}"
    kind = "robust (Armstrong, Kolesár and Plagborg-Møller)" if model.robust else "posterior"
    facts["Intervals"] = f"{100 * model.level:g}% {kind}; coverage is an average over units"
    return facts


def _tables(model: MeansModel) -> dict[str, pd.DataFrame]:
    prior = model.prior
    caption = "Prior" if prior.scale == "estimate" else f"Prior, on the {prior.scale} scale"
    tables = {caption: prior.table()}
    sd = np.sqrt(np.diag(prior.cov))
    if 1 < len(sd) <= _MOST_CORRELATIONS and sd.all() and np.triu(prior.cov, 1).any():
        names = pd.Index(prior.outcomes, name="outcome")
        corr = (prior.cov / np.outer(sd, sd)).round(3)
        tables["Correlation of the true values"] = pd.DataFrame(corr, names, prior.outcomes)
    if model.method == "auto":
        names = pd.Index(model.families, name="prior")
        weights = pd.DataFrame({"weight": model.ensemble.weights.round(3)}, names)
        tables["Blend"] = weights.sort_values("weight", ascending=False)
    return tables


def _values(model: MeansModel) -> dict[str, Any]:
    weights = dict(zip(model.families, model.ensemble.weights, strict=True))
    return {
        "method": model.method,
        "level": model.level,
        "prior": vars(model.prior),
        "weights": weights,
    }
