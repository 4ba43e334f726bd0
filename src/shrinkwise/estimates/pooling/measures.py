"""Effect sizes from two arms, with their variances, as metafor's ``escalc`` computes them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

import numpy as np
from scipy.special import poch

from shrinkwise.core.arrays import Floats

# Takes the treated and the control arm, each (parts, n), and gives the effects and their variances.
Formula = Callable[[Floats, Floats], tuple[Floats, Floats]]


class Arm(Enum):
    """What is known of each arm."""

    PROPORTION = ("events", "total")
    RATE = ("events", "exposure")
    MEAN = ("mean", "sd", "n")


@dataclass(frozen=True)
class Measure:
    """One value of `measure=`."""

    name: str
    arm: Arm
    formula: Formula
    ratio: str | None = None  # what the effect is the logarithm of, if anything
    fewest: int = 0  # observations in both arms together
    divides_by_control: bool = False


def _log_odds_ratio(treated: Floats, control: Floats) -> tuple[Floats, Floats]:
    (a, n1), (c, n2) = treated, control
    b, d = n1 - a, n2 - c
    return np.log(a / b) - np.log(c / d), 1 / a + 1 / b + 1 / c + 1 / d


def _log_risk_ratio(treated: Floats, control: Floats) -> tuple[Floats, Floats]:
    (a, n1), (c, n2) = treated, control
    return np.log(a / n1) - np.log(c / n2), (1 - a / n1) / a + (1 - c / n2) / c


def _risk_difference(treated: Floats, control: Floats) -> tuple[Floats, Floats]:
    (a, n1), (c, n2) = treated, control
    p1, p2 = a / n1, c / n2
    return p1 - p2, p1 * (1 - p1) / n1 + p2 * (1 - p2) / n2


def _log_rate_ratio(treated: Floats, control: Floats) -> tuple[Floats, Floats]:
    (x1, t1), (x2, t2) = treated, control
    return np.log(x1 / t1) - np.log(x2 / t2), 1 / x1 + 1 / x2


def _difference(treated: Floats, control: Floats) -> tuple[Floats, Floats]:
    (m1, sd1, n1), (m2, sd2, n2) = treated, control
    return m1 - m2, sd1**2 / n1 + sd2**2 / n2


def _standardised_difference(treated: Floats, control: Floats) -> tuple[Floats, Floats]:
    """Hedges' g, with the exact correction for bias."""
    (m1, sd1, n1), (m2, sd2, n2) = treated, control
    freedom = n1 + n2 - 2
    pooled_sd = np.sqrt(((n1 - 1) * sd1**2 + (n2 - 1) * sd2**2) / freedom)
    g = poch((freedom - 1) / 2, 0.5) / np.sqrt(freedom / 2) * (m1 - m2) / pooled_sd
    return g, 1 / n1 + 1 / n2 + g**2 / (2 * (n1 + n2))


def _lift(treated: Floats, control: Floats) -> tuple[Floats, Floats]:
    """The relative change, with the delta method's variance."""
    (m1, sd1, n1), (m2, sd2, n2) = treated, control
    return (m1 - m2) / m2, (sd1**2 / n1 + (m1 / m2) ** 2 * sd2**2 / n2) / m2**2


MEASURES = {
    measure.name: measure
    for measure in (
        Measure("log-odds-ratio", Arm.PROPORTION, _log_odds_ratio, ratio="odds ratio"),
        Measure("log-risk-ratio", Arm.PROPORTION, _log_risk_ratio, ratio="risk ratio"),
        Measure("log-rate-ratio", Arm.RATE, _log_rate_ratio, ratio="rate ratio"),
        Measure("risk-difference", Arm.PROPORTION, _risk_difference),
        Measure("difference", Arm.MEAN, _difference),
        # The correction for bias needs two degrees of freedom.
        Measure("standardised-difference", Arm.MEAN, _standardised_difference, fewest=4),
        Measure("lift", Arm.MEAN, _lift, divides_by_control=True),
    )
}
