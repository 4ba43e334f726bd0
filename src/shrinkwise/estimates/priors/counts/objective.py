"""The beta-binomial likelihood as a function of a point.

A point holds the centre's coefficients, then √dispersion, then the slope.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import BLOCK_ROWS, Source
from shrinkwise.core.optimise import Objective
from shrinkwise.estimates.priors.counts.mixture import (
    LEAST_DISPERSION,
    BetaMixture,
    beta_binomial,
    beta_shapes,
    successes_and_failures,
)
from shrinkwise.estimates.units import Units

COEF, ROOT, SLOPE = slice(-2), -2, -1  # places in a point

_SHORTEST_BLOCK = 512


def point_of(prior: BetaMixture) -> Floats:
    """The point of a single beta."""
    return np.array([*prior.coef[:, 0], np.sqrt(prior.dispersion[0]), prior.slope])


def prior_at(point: Floats) -> BetaMixture:
    """The inverse of `point_of`."""
    return BetaMixture.single(point[COEF], point[SLOPE], LEAST_DISPERSION + point[ROOT] ** 2)


def information(units: Units, prior: BetaMixture) -> Floats:
    """(n,): what each unit tells about the log odds of a single beta's centre."""
    rate = expit(units.centre(prior.coef)[:, 0])
    binomial = sum(successes_and_failures(units)) * rate * (1 - rate)
    return binomial / (1 + binomial * prior.dispersion[0] * prior.spread(units)[:, 0])


def centre_information(units: Units, prior: BetaMixture) -> Floats:
    """(terms, terms): what the units tell about its coefficients."""
    design = units.design(len(prior.coef))
    return design.T * information(units, prior) @ design


def objective(source: Source[Units], count: int, penalty: Objective) -> Objective:
    """Minus the penalised log-likelihood per unit."""

    def evaluate(point: Floats, weighting: Ints) -> tuple[Floats, Floats]:
        loglik, gradient = source.reduce(
            lambda units: _loglik(units, point, weighting),
            size=max(BLOCK_ROWS // len(point), _SHORTEST_BLOCK),
        )
        value, penalty_gradient = penalty(point, weighting)
        return (value - loglik) / count, (penalty_gradient - gradient) / count

    return evaluate


def _loglik(units: Units, point: Floats, weighting: Ints) -> tuple[Floats, Floats]:
    """One block's log-likelihood at each point, and its gradient."""
    coef, root, slope = point[:, COEF], point[:, [ROOT]], point[:, [SLOPE]]
    design = units.design(coef.shape[1])
    follow = units.follow.T if units.follow.shape[1] else np.zeros((1, len(units)))
    weight = units.weights.T[weighting] if units.weights.shape[1] else 1.0
    base = LEAST_DISPERSION + root**2
    dispersion = base * np.exp(slope * follow)
    a, b = beta_shapes(coef @ design.T, dispersion)
    value, in_a, in_b = beta_binomial(a, b, *successes_and_failures(units))
    in_log_odds = weight * (in_a * (a - 1 / dispersion) - in_b * (b - 1 / dispersion))
    in_log_dispersion = -weight * (in_a * a + in_b * b)
    in_root = in_log_dispersion.sum(axis=1, keepdims=True) * 2 * root / base
    gradient = [in_log_odds @ design, in_root, (in_log_dispersion * follow).sum(axis=1)]
    return (weight * value).sum(axis=1), np.column_stack(gradient)
