"""Selections, totals and benchmarks, from the posterior."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.estimates.ensemble import Ensemble
from shrinkwise.estimates.units import Units


@dataclass(frozen=True)
class Total:
    """A weighted sum of the true values.

    Attributes
    ----------
    estimate, sd : float
        Its posterior mean, and a standard deviation that includes the doubt about the prior,
        which all units share.
    lower, upper : float
        Its interval, at the fit's level.
    raw : float
        The same sum of the raw values; NaN if one is missing.
    """

    estimate: float
    sd: float
    lower: float
    upper: float
    raw: float


def total_sums(ensemble: Ensemble, units: Units, outcome: int, raw: Floats) -> Floats:
    """What `total_from` needs, from a block whose `weights` are those of the sum."""
    counted = units.weights[:, 0] != 0
    units, raw = units.take(counted), raw[counted, outcome]
    weight = units.weights[:, 0]
    rows = [[weight @ ensemble.estimates(units)[:, outcome], weight @ raw, 0.0]]
    rows.append([weight[weight < 0].sum(), weight[weight > 0].sum(), 0.0])  # the range for rates
    for prior in (prior for family in ensemble.draws for prior in family.priors):
        posterior = ensemble.scale.reported(prior.posterior(units).outcome(outcome))
        mean = posterior.expectation[0] + ensemble.scale.origin[outcome]
        apart = posterior.mean - posterior.expectation
        third = posterior.average(apart * (apart**2 + 3 * posterior.var))[0]
        rows.append([weight @ mean, weight**2 @ posterior.variance[0], weight**3 @ third])
    return np.array(rows)


def total_from(ensemble: Ensemble, sums: Floats, level: float, is_rate: bool) -> Total:
    """Units are independent given the prior; the draws add what they share."""
    (estimate, raw, _), (least, most, _), start = sums[0], sums[1], 2
    variance = uncertainty = third = 0.0
    for family in ensemble.draws:
        totals, within, skewed = sums[start : start + len(family.priors)].T
        start += len(family.priors)
        apart = (totals - estimate) * math.sqrt(family.damping)
        shared = family.share * np.mean(apart**2)
        third += family.share * np.mean(apart * (apart**2 + 3 * within) + skewed)
        variance += family.share * within.mean() + shared
        uncertainty += shared**2 / len(totals)
    # The shared part is itself estimated from a few draws (Satterthwaite).
    freedom = min(variance**2 / uncertainty, 1e6) if uncertainty > 0 else 1e6
    sd = math.sqrt(variance)
    reach = float(stdtrit(freedom, (1 + level) / 2))
    # A sum of few units can be lopsided. Its long side is stretched (Cornish and Fisher).
    stretch = np.clip(third / sd**3 * (reach**2 - 1) / 6, -1.5, 1.5) if sd**3 else 0.0
    lower, upper = estimate + sd * np.array([min(stretch, 0) - reach, max(stretch, 0) + reach])
    if is_rate:
        lower, upper = max(lower, least), min(upper, most)
    return Total(float(estimate), sd, float(lower), float(upper), float(raw))


def select_at_rate(doubt: Floats, rate: float) -> Bools:
    """The largest set whose mean probability of being a false discovery is at most `rate`."""
    ordered = np.sort(doubt)
    allowed = np.cumsum(ordered) <= rate * np.arange(1, len(doubt) + 1)
    allowed[:-1] &= ordered[:-1] < ordered[1:]  # equal units are taken together or not at all
    return doubt <= ordered[allowed].max(initial=-1)


def benchmarked(
    estimate: Floats, variance: Floats, weight: Floats, total: float, bounds: tuple[float, float]
) -> Floats:
    """The estimates given that their weighted sum is `total`: the least certain move most."""
    adjusted, free = estimate.copy(), weight != 0
    while free.any():
        pull = np.where(free, weight * variance, 0)
        moved = adjusted + pull * (total - weight @ adjusted) / (weight @ pull)
        adjusted = np.clip(moved, *bounds)
        if (adjusted == moved).all():
            return adjusted
        free &= adjusted == moved
    raise ShrinkwiseError(
        f"No estimates can add up to {total:g} with these weights. For rates, pass the "
        "population sizes as weights= to match a total count."
    )
