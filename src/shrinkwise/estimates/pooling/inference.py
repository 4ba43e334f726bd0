"""What is reported about the centre and the spread: all that is saved of pooled inference."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Coefficient(NamedTuple):
    """On the prior's scale. All but the estimate are NaN if the data cannot give them."""

    estimate: float
    se: float
    lower: float
    upper: float
    p_value: float


class Heterogeneity(NamedTuple):
    """τ is on the prior's scale, and the new unit's limits are on that of the estimates."""

    tau: float
    tau_lower: float
    tau_upper: float
    i2: float
    q: float
    p_value: float
    new_lower: float
    new_upper: float


class PooledEffect(NamedTuple):
    """The centre at average covariates, on the scale of the estimates. A fixed one has no width."""

    estimate: float
    lower: float
    upper: float


class OutcomeInference(NamedTuple):
    """All that is reported about one outcome."""

    coefficients: tuple[Coefficient, ...]
    effect: PooledEffect
    heterogeneity: Heterogeneity
    freedom: int  # of Q; 0 if the covariates leave none, and then only the estimates are known


@dataclass(frozen=True)
class PooledInference:
    """Its size does not grow with the units."""

    terms: tuple[str, ...]  # none if the centre is fixed
    outcomes: tuple[OutcomeInference, ...]
