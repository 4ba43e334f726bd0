"""The schema of pooled inference in a saved model. Every key here is file format."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.pooling.inference import (
    Coefficient,
    Heterogeneity,
    OutcomeInference,
    PooledEffect,
    PooledInference,
)
from shrinkwise.estimates.rule import ShrinkageRule

# The keys of each record, in the order of its fields, with the limits of their values.
Keys = Mapping[str, tuple[float, ...]]

_ANY, _NOT_NEGATIVE, _SHARE = (), (0.0,), (0.0, 1.0)
_EFFECT: Keys = {"estimate": _ANY, "lower": _ANY, "upper": _ANY}
_COEFFICIENT: Keys = {
    "estimate": _ANY,
    "se": _NOT_NEGATIVE,
    "lower": _ANY,
    "upper": _ANY,
    "p_value": _SHARE,
}
_HETEROGENEITY: Keys = {
    "tau": _NOT_NEGATIVE,
    "tau_lower": _NOT_NEGATIVE,
    "tau_upper": _NOT_NEGATIVE,
    "i2": _SHARE,
    "q": _NOT_NEGATIVE,
    "p_value": _SHARE,
    "new_lower": _ANY,
    "new_upper": _ANY,
}


def write_pooled(pooled: PooledInference | None) -> Json:
    """The field to add to a rule's. A number that the data cannot give is null."""
    if pooled is None:
        return {"pooled": None}
    outcomes = [
        {
            "coefficients": [_write(_COEFFICIENT, row) for row in each.coefficients],
            "effect": _write(_EFFECT, each.effect),
            "heterogeneity": _write(_HETEROGENEITY, each.heterogeneity),
            "freedom": each.freedom,
        }
        for each in pooled.outcomes
    ]
    return {"pooled": {"terms": pooled.terms, "outcomes": outcomes}}


def read_pooled(model: Field, rule: ShrinkageRule) -> PooledInference | None:
    """The inverse of `write_pooled`. A model of format 1 has no such field."""
    saved = model.optional("pooled") if "pooled" in model.fields() else None
    if saved is None:
        return None
    terms = saved["terms"].texts()
    saved["terms"].require(terms == rule.prior.terms[: len(terms)], "be those of the centre")
    outcomes = saved["outcomes"].items(len(rule.layout.outcomes))
    return PooledInference(terms, tuple(_read_outcome(each, len(terms)) for each in outcomes))


def _read_outcome(saved: Field, terms: int) -> OutcomeInference:
    rows = saved["coefficients"].items(terms)
    return OutcomeInference(
        tuple(Coefficient(*_read(_COEFFICIENT, row)) for row in rows),
        PooledEffect(*_read(_EFFECT, saved["effect"])),
        Heterogeneity(*_read(_HETEROGENEITY, saved["heterogeneity"])),
        saved["freedom"].whole(),
    )


def _write(keys: Keys, values: Sequence[float]) -> Json:
    pairs = zip(keys, values, strict=True)
    return {key: value if math.isfinite(value) else None for key, value in pairs}


def _read(keys: Keys, saved: Field) -> list[float]:
    """The first value is an estimate, which is never null."""
    values = {
        key: math.nan if at and saved.optional(key) is None else saved[key].number(*limits)
        for at, (key, limits) in enumerate(keys.items())
    }
    for lower in (key for key in keys if key.endswith("lower")):
        upper = lower.replace("lower", "upper")
        saved[lower].require(not values[lower] > values[upper], f"not exceed {upper}")
    return list(values.values())
