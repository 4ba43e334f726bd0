"""The migration of a saved model of many estimates from format 1 to format 2.

Format 1 tagged each object by its class of the time, under "is". Values are only moved here;
the schema checks them afterward.
"""

from __future__ import annotations

import math

from shrinkwise.core.arrays import Floats
from shrinkwise.core.limits import MAX_DESIGN_COLUMNS
from shrinkwise.core.schema import Field, Json
from shrinkwise.formula.saved import design_from_format_1

_COUNT_LIKELIHOODS = {"Arcsine": "arcsine", "Beta": "binomial"}
_LONGEST_AXIS = 100 * MAX_DESIGN_COLUMNS


def means_from_format_1(saved: Field) -> Json:
    """Format 2 of a whole model."""
    ensemble, moments = saved["ensemble"], saved["prior"]
    priors = ensemble["priors"].items()
    weights = ensemble["weights"]["values"].items(len(priors))
    members = zip(saved["families"].texts(len(priors)), weights, priors, strict=True)
    centre = _array(moments["coef"])
    zeros, robust = ensemble.optional("nulls"), saved.optional("robust")
    return {
        **_kept(saved, "method", "level", "fitted_units", "seed"),
        "input": _layout(saved["layout"]),
        "likelihood": _likelihood(saved["layout"], ensemble["scale"]),
        "blend": [
            {"label": label, "weight": weight.value, "prior": _prior(prior)}
            for label, weight, prior in members
        ],
        "moments": {
            "terms": moments["terms"].value,
            "centre": centre[:, None] if centre.ndim == 1 else centre,
            "covariance": _array(moments["cov"]),
        },
        "exact_zeros": None,
        "zero_spikes": zeros
        and {"noise": _array(zeros["noise"]), **_kept(zeros, "units", "evident")},
        "robust": robust and _kept(robust, "variance", "kurtosis"),
        "draws_per_unit": ensemble["draws_per_unit"].value,
        "draws": [
            {
                "weight": draws["share"].value,
                "variance_ratio": draws["damping"].value,
                "priors": [_prior(prior) for prior in draws["priors"].items()],
            }
            for draws in ensemble["draws"].items()
        ],
    }


def _layout(saved: Field) -> Json:
    long, grouping, design = map(saved.optional, ("long", "grouping", "design"))
    basis, log_follow = saved["basis"], None
    if basis["follow_range"].items():
        least, greatest, sd = (each.value for each in basis["follow_range"].items(3))
        log_follow = {"least": least, "greatest": greatest, "sd": sd}
    return {
        **_kept(saved, "flat", "ids", "follow"),
        "values": saved["columns"]["values"].value,
        "columns": _columns(saved["columns"]),
        "long": long and _renamed(long, column="column", outcomes="levels", correlations="corr"),
        "groups": grouping
        and {
            "variance_priors": _variance_priors(grouping["variances"]),
            "correlations": _array(grouping["correlation"]),
            "empty_cells": grouping["empty_cells"].value,
            "weights": None,
            "rank_score": None,
        },
        "covariates": design and design_from_format_1(design["value"]),
        "factors": None,
        "basis": {
            "means": _array(basis["mean"]),
            "kept": basis["kept"].value,
            "transform": _array(basis["transform"]),
            "log_follow": log_follow,
        },
    }


def _columns(saved: Field) -> Json:
    if saved["is"].choice(["EstimateColumns", "CountColumns"]) == "CountColumns":
        return _kept(saved, "trials") | {"suppressed": None}
    return {"counts": [], "weights": [], "rank_scores": []} | _renamed(
        saved,
        noise_kind="kind",
        noise="noise",
        correlations="corr",
        degrees_of_freedom="df",
        limits_level="ci_level",
    )


def _likelihood(layout: Field, scale: Field) -> Json:
    if (tag := scale["is"].choice(["Plain", *_COUNT_LIKELIHOODS])) in _COUNT_LIKELIHOODS:
        counts = _renamed(layout["columns"], added_count="c", exhaustive="exhaustive")
        return {"kind": _COUNT_LIKELIHOODS[tag], **counts}
    origin, variances = _array(scale["origin"]), _variance_priors(layout["variances"])
    if variances or layout.optional("grouping"):
        return {"kind": "moderated", "origin": origin, "variance_priors": variances}
    return {"kind": "normal", "origin": origin}


def _variance_priors(saved: Field) -> list[Json]:
    return [
        _renamed(each, degrees_of_freedom="freedom", scale="scale", trend="trend")
        for each in saved.items()
    ]


def _prior(saved: Field) -> Json:
    tag = saved["is"].choice(["GaussianMixture", "BetaMixture", "CommonFactor", "Product"])
    if tag == "Product":
        groups = saved["groups"].items()
        parts = [
            {"outcomes": len(group.items()), "prior": _prior(prior)}
            for group, prior in zip(groups, saved["priors"].items(len(groups)), strict=True)
        ]
        return {"kind": "product", "parts": parts}
    centre = {"centre": _array(saved["coef"])}
    if tag == "CommonFactor":
        factor = _renamed(saved, share_kept="kept", mean_noise="noise")
        return {"kind": "common-factor", **centre, **factor}
    mixture = centre | {
        "log_variance_slope": saved["slope"].value,
        "shares": _array(saved["shares"]),
    }
    if tag == "BetaMixture":
        betas = {"log_odds": _array(saved["shift"]), "dispersions": _array(saved["dispersion"])}
        return {"kind": "beta-mixture", **mixture, **betas}
    normals = {"means": _array(saved["shift"]), "covariances": _array(saved["cov"])}
    return {"kind": "normal-mixture", **mixture, **normals}


def _array(saved: Field) -> Floats:
    shape = [each.whole(0, _LONGEST_AXIS) for each in saved["shape"].items()]
    saved["shape"].require(1 <= len(shape) <= 3, "have 1 to 3 lengths")
    saved["shape"].require(all(shape) or not any(shape), "have no empty axis beside a full one")
    return saved["values"].array([math.prod(shape)]).reshape(shape)


def _kept(saved: Field, *keys: str) -> Json:
    return {key: saved[key].value for key in keys}


def _renamed(saved: Field, **old_keys: str) -> Json:
    return {new: saved[old].value for new, old in old_keys.items()}
