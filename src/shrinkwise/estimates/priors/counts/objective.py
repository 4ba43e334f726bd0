"""The likelihood under one beta or gamma, as a function of a point.

A point holds the centre's coefficients, then √dispersion, then the slope.
"""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.core.optimise import Objective
from shrinkwise.estimates.priors.counts.laws import LEAST_DISPERSION, CountLaw, with_offset
from shrinkwise.estimates.priors.counts.mixture import CountMixture
from shrinkwise.estimates.units import Units

COEF, ROOT, SLOPE = slice(-2), -2, -1  # places in a point

_BLOCK_VALUES, _SHORTEST_BLOCK = 2**15, 512  # so that a block's arrays stay in the cache


def point_of(prior: CountMixture) -> Floats:
    """The point of a single component."""
    return np.array([*prior.coef[:, 0], np.sqrt(prior.dispersion[0]), prior.slope])


def prior_at(form: type[CountMixture], point: Floats) -> CountMixture:
    """The inverse of `point_of`."""
    return form.single(point[COEF], point[SLOPE], LEAST_DISPERSION + point[ROOT] ** 2)


def information(units: Units, prior: CountMixture) -> Floats:
    """(n,): what each unit tells about the centre of a single component."""
    dispersion = prior.dispersion[0] * prior.spread(units)[:, 0]
    return prior.law.information(units, prior.centre(units), dispersion)


def centre_information(units: Units, prior: CountMixture) -> Floats:
    """(terms, terms): what the units tell about its coefficients."""
    return units.regressors(len(prior.coef)).gram(information(units, prior)).matrix()


def objective(
    law: CountLaw, source: Source[Units], count: int, penalty: Objective, share: float = 1.0
) -> Objective:
    """Minus the penalised log-likelihood per unit. A sample bears its `share` of the penalty."""

    def evaluate(point: Floats, weighting: Ints) -> tuple[Floats, Floats]:
        loglik, gradient = source.reduce(
            lambda units: _loglik(law, units, point, weighting),
            size=max(_BLOCK_VALUES // len(point), _SHORTEST_BLOCK),
        )
        value, penalty_gradient = penalty(point, weighting)
        return (share * value - loglik) / count, (share * penalty_gradient - gradient) / count

    return evaluate


def _loglik(law: CountLaw, units: Units, point: Floats, weighting: Ints) -> tuple[Floats, Floats]:
    """One block's log-likelihood at each point, and its gradient."""
    coef, root, slope = point[:, COEF], point[:, [ROOT]], point[:, [SLOPE]]
    covariates, is_followed = units.x[:, : coef.shape[1] - 1], bool(units.follow.shape[1])
    base = LEAST_DISPERSION + root**2
    dispersion = base * np.exp(slope * units.follow.T) if is_followed and slope.any() else base
    # A centre that all units share needs its exponential only once.
    centre = coef[:, :1] + coef[:, 1:] @ covariates.T if covariates.shape[1] else coef
    a, b = law.shapes(with_offset(units, centre), dispersion)
    parts = law.loglik(a, b, law.counts(units))
    if units.weights.shape[1]:
        parts *= units.weights.T[weighting]
    value, in_a, in_b = parts
    in_centre = in_a * (a - 1 / dispersion) - in_b * (b - law.depletion / dispersion)
    in_log_precision = in_a * a + in_b * b
    in_root = -in_log_precision.sum(axis=1, keepdims=True) * 2 * root / base
    in_slope = -in_log_precision @ units.follow if is_followed else np.zeros(len(point))
    gradient = [in_centre.sum(axis=1), in_centre @ covariates, in_root, in_slope]
    return value.sum(axis=1), np.column_stack(gradient)
