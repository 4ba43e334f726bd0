"""Intervals for the centre and the spread of any fit, which allow for the doubt about τ.

Given τ, an estimate's error is normal. It is averaged over the confidence distribution of τ, which
with equal errors is Student's t, but for τ never being negative. Hartung and Knapp's t interval
keeps the weights of the estimated τ, and covers far less often when one study outweighs the rest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.pooling.centre import FittedCentre
from shrinkwise.estimates.pooling.inference import (
    Coefficient,
    Heterogeneity,
    OutcomeInference,
    PooledEffect,
    PooledInference,
)
from shrinkwise.estimates.pooling.new_unit import new_unit_limits
from shrinkwise.estimates.pooling.normal_mixture import half_widths
from shrinkwise.estimates.pooling.q_profile import QProfile, q_profiles
from shrinkwise.estimates.priors.tuning.criteria import Reml
from shrinkwise.estimates.priors.tuning.sums import NormalPriors

# The trapezoid rule over the normal scores of τ. Large values of τ decide small p-values.
_SCORES = np.linspace(-5, 8, 131)
_SHARES = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()
# The weight on the distribution given τ > 0. With none, 95% intervals cover as little as 93% where
# one study dominates; with much more, they are needlessly wide elsewhere.
_POSITIVE_SHARE = 0.1
_QUARTILES = ndtri(np.array([0.25, 0.75]))


class _Profiles(NamedTuple):
    """One outcome's. They differ if its centre follows the size."""

    of_spread: QProfile | None
    of_coefficients: QProfile | None


def pool(centre: FittedCentre, level: float) -> PooledInference:
    """One pass over the units, and another for the joint errors of several outcomes."""
    likelihood, tail = centre.likelihood, (1 - level) / 2
    names, contrasts = centre.named
    scores = ndtri(np.array([tail, 1 - tail]))
    # The first contrast is the centre at average covariates, where every column is 0.
    contrasts = np.vstack([np.eye(1, len(centre.coef)), contrasts])
    estimates = contrasts @ centre.coef
    if names:
        estimates[1] = likelihood.prior_centre(estimates[1])
    profiles = list(enumerate(_profiles(centre, contrasts, scores)))
    tests = [
        _tests(centre, at, own.of_coefficients, estimates[:, at], tail) for at, own in profiles
    ]
    tests = _with_joint_errors(centre, contrasts, tests)
    averages = np.array([(first.estimate, first.lower, first.upper) for first, *_ in tests])
    effects = likelihood.scale.outward(likelihood.link.inverse(averages))
    variances, of_estimation = np.transpose(
        [_predictive(centre, at, *own, tail) for at, own in profiles]
    )
    limits = new_unit_limits(centre, variances, of_estimation, tail)
    outcomes = [
        OutcomeInference(
            tuple(tests[at][1:]),
            PooledEffect(*np.clip(effects[at], *likelihood.support).tolist()),
            _heterogeneity(centre, at, own.of_spread, scores, limits[at]),
            own.of_spread.freedom if own.of_spread else 0,
        )
        for at, own in profiles
    ]
    return PooledInference(names, tuple(outcomes))


def _profiles(centre: FittedCentre, contrasts: Floats, scores: Floats) -> list[_Profiles]:
    d, kinds = centre.training.d, [False, True] if centre.follows else [False]
    regressions = [centre.regression(at, follows) for follows in kinds for at in range(d)]
    found = q_profiles(centre.training, regressions, contrasts, scores)
    pairs = zip(found[:d], found[-d:], strict=True)
    return [_Profiles(plain, last or plain) for plain, last in pairs]


def _plausible(centre: FittedCentre, profile: QProfile, variance: float) -> float:
    """The τ² for standard errors. One tuned for other ends may be far from what the data say."""
    if centre.method.is_likelihood:
        return variance
    return float(np.clip(variance, *profile.quantiles(_QUARTILES)))


def _tests(
    centre: FittedCentre, outcome: int, profile: QProfile | None, estimates: Floats, tail: float
) -> list[Coefficient]:
    """One for each contrast."""
    se, half, p_value = np.full((3, len(estimates)), np.nan)
    if centre.training.goal.has_fixed_centre:
        half[:] = 0
    elif profile:
        variance = _plausible(centre, profile, centre.cov[outcome, outcome])
        se = np.sqrt(profile.mean_squared_errors(np.array([variance]))[0])
        known = se > 0
        variances = np.append(profile.quantiles(_SCORES), profile.positive_quantiles(_SCORES))
        shares = np.append((1 - _POSITIVE_SHARE) * _SHARES, _POSITIVE_SHARE * _SHARES)
        squared_errors = profile.mean_squared_errors(variances)[:, known]
        half[known] = half_widths(squared_errors, shares, tail)
        z = np.abs(estimates[known]) / np.sqrt(squared_errors)
        p_value[known] = np.minimum(2 * shares @ ndtr(-z), 1)
    rows = np.column_stack([estimates, se, estimates - half, estimates + half, p_value])
    return list(map(Coefficient._make, rows.tolist()))


def _with_joint_errors(
    centre: FittedCentre, contrasts: Floats, tests: list[list[Coefficient]]
) -> list[list[Coefficient]]:
    """Under ML and REML several outcomes inform one another, and the standard errors say so."""
    training, d = centre.training, centre.training.d
    is_joint = d > 1 and centre.likelihood.fits_outcomes_jointly
    if not (is_joint and centre.method.is_likelihood and training.goal.fits_centre):
        return tests
    follows = centre.blend.members[0].family.follows
    criterion = Reml(training, training.source, training.census.used, follows)
    fitted = NormalPriors(np.zeros(1, int), centre.cov[None], np.array([centre.slope]))
    cov = np.linalg.inv(criterion.profile(fitted).information[0])
    joint = []
    for at, own in enumerate(tests):
        errors = np.sqrt((contrasts @ cov[at::d, at::d] * contrasts).sum(axis=1)).tolist()
        pairs = zip(own, errors, strict=True)
        joint.append([each if np.isnan(each.se) else each._replace(se=se) for each, se in pairs])
    return joint


def _predictive(
    centre: FittedCentre,
    outcome: int,
    plain: QProfile | None,
    of_coefficients: QProfile | None,
    tail: float,
) -> tuple[float, float]:
    """The variance of a normal with the new unit's limits, and the part due to estimation."""
    if not (plain and of_coefficients):
        return 0.0, 0.0
    errors = of_coefficients.mean_squared_errors(of_coefficients.positive_quantiles(_SCORES))
    # An outcome that lacks a level has no average over the levels, so only τ is in doubt.
    variances = plain.positive_quantiles(_SCORES)[:, None] + np.nan_to_num(errors[:, :1])
    total = float(half_widths(variances, _SHARES, tail)[0] / ndtri(tail)) ** 2
    return total, max(total - _plausible(centre, plain, centre.variances[outcome]), 0)


def _heterogeneity(
    centre: FittedCentre, outcome: int, profile: QProfile | None, scores: Floats, new: Floats
) -> Heterogeneity:
    variance = float(centre.variances[outcome])
    if profile is None:
        return Heterogeneity(variance**0.5, *[np.nan] * (len(Heterogeneity._fields) - 1))
    if centre.method.is_linear:
        lower, upper = profile.quantiles(scores).tolist()
    else:  # these methods do not take the true values to be normal
        lower = profile.quantiles(scores, heavy_tails=True)[0]
        upper = profile.positive_quantiles(scores, heavy_tails=True)[1]
    return Heterogeneity(
        tau=variance**0.5,
        tau_lower=min(lower, variance) ** 0.5,
        tau_upper=max(upper, variance) ** 0.5,
        i2=float(variance / (variance + profile.typical_noise)),
        q=float(profile.q[0]),
        p_value=float(chdtrc(profile.freedom, profile.q[0])),
        new_lower=float(new[0]),
        new_upper=float(new[1]),
    )
