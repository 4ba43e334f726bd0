"""What the default allows for beyond lme4's model, and the test that calls for each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, stdtr

from shrinkwise.core.arrays import TINY, Bools, Floats
from shrinkwise.estimates.posterior.selection import benjamini_hochberg
from shrinkwise.mixed.components import Components
from shrinkwise.mixed.laplace import Residuals

# Rows are overdispersed if their Pearson ratio passes this by so many standard errors.
_LEAST_DISPERSION, _DISPERSION_ERRORS, _FEWEST_SPARE_ROWS = 1.05, 2.0, 10

_OUTLIER_RATE = 0.05  # the false discovery rate at which levels are set apart
_MEDIAN_DISTANCE = 0.6745  # of a normal from its mean
_FREEDOM_PER_LEVEL = 0.37  # the efficiency of that median
_FEWEST_LEVELS_FOR_OUTLIERS = 6

# A unit has a wild row if its variance is so many times this quantile of all units'.
_WILD_RATIO, _ORDINARY_QUANTILE = 50.0, 0.75


class Trait(NamedTuple):
    """Columns of the centre that no one asked for. Their coefficients share one normal prior."""

    columns: slice  # uncorrelated over the units, and of variance 1
    share: float  # of the variance among units, which they are allowed with no evidence
    significance: float  # at which the data may allow them more
    finding: str  # what the summary then says

    @property
    def width(self) -> int:
        """The number of its columns."""
        return self.columns.stop - self.columns.start


@dataclass(frozen=True)
class Safeguards:
    """What one fit allows for. Variances are ratios to the rows' own."""

    trait_variances: Floats  # of each coefficient of each trait
    evident: Bools  # the traits that the data showed
    dispersion: float = 1.0  # the variance of counts, over that of their family
    excess: Floats | float = 0.0  # what each level's variance has beyond its factor's
    most_leverage: float = np.inf  # that Laplace's approximation is trusted with


def revised_dispersion(components: Components, residuals: Residuals, assumed: float) -> float:
    """From a fit that took the dispersion to be `assumed`, which is returned if it will do."""
    solution, rows = components.solution, components.solution.sums.rows
    spent = len(solution.effects.coef) + np.sum(1 - solution.precision * solution.variances)
    freedom = rows - spent
    spare = min(freedom, rows - solution.sums.sizes[0])
    if spare < _FEWEST_SPARE_ROWS:
        return assumed
    pearson, squares, variances = residuals
    by_chance = _LEAST_DISPERSION + _DISPERSION_ERRORS * np.sqrt(2 / spare)
    if assumed == 1 and pearson / freedom < by_chance:
        return assumed
    # Large counts are often the more dispersed, and they own a unit's total.
    ratio = max(pearson, rows * squares / variances) / freedom
    is_settled = 1 / _LEAST_DISPERSION < ratio < _LEAST_DISPERSION
    return assumed if is_settled else max(float(assumed * ratio), 1.0)


def wild_noise(variances: Floats, freedom: Floats) -> Floats:
    """Each unit's variance over the ordinary units' if it has a wild row, and otherwise 1."""
    ordinary = np.quantile(variances[variances > 0], _ORDINARY_QUANTILE, method="lower")
    is_wild = variances > _WILD_RATIO * ordinary
    pooled = np.average(variances[~is_wild], weights=freedom[~is_wild])
    return np.where(is_wild, variances / pooled, 1.0)


def added_variance(components: Components, trait: Trait) -> float:
    """What its prior needs, to pass a score test. For case mix that test is Hausman's."""
    solution, count = components.solution, trait.width
    precision = solution.equations.ridge[trait.columns]
    score = precision * solution.effects.coef[trait.columns]
    root = solution.coef_root[trait.columns]
    information = np.diag(precision) - precision[:, None] * (root @ root.T) * precision
    statistic = score @ np.linalg.lstsq(information, score, rcond=None)[0] / solution.scale
    # One direction may hold it all, so each coefficient gets the whole excess.
    excess = max(statistic - chdtri(count, trait.significance), 0)
    return float(excess / information.diagonal().mean())


def outlying_variances(
    components: Components, span: slice, before: Floats, are_counts: bool
) -> Floats:
    """For the levels of one factor: the variance that makes each outlier ordinary, or else 0."""
    solution, information = components.solution, components.informations[span]
    has_data = solution.sums.weights[span] > 0
    count, excess = np.count_nonzero(has_data), np.zeros(len(before))
    if count < _FEWEST_LEVELS_FOR_OUTLIERS:
        return excess
    information = np.maximum(information[has_data], TINY**0.5)
    scores = np.abs(components.scores[span][has_data])
    weights = solution.sums.weights[span][has_data]
    residuals = scores / information
    if are_counts:
        residuals -= _overstatement(scores / weights)
    squares = residuals**2 / solution.scale
    marginal = np.maximum(1 / information - before[has_data], TINY)
    distance = np.sqrt(squares / marginal)
    # Outliers widen the fitted variance and so hide, until it has been fitted without them.
    freedom = max(count - np.count_nonzero(before) - 1, 1)
    robust = np.median(distance) / _MEDIAN_DISTANCE
    if are_counts:  # where most have no events, the median understates even their noise
        robust = max(robust, np.median(weights * marginal) ** -0.5)
    p_values = 2 * stdtr(freedom, -distance)
    if not before.any() and 0 < robust < 1:
        p_values = np.minimum(p_values, 2 * stdtr(_FREEDOM_PER_LEVEL * count, -distance / robust))
    is_outlier = benjamini_hochberg(p_values, _OUTLIER_RATE)
    excess[has_data] = np.where(is_outlier, np.maximum(squares - marginal, 0), 0)
    return excess


def _overstatement(residuals: Floats) -> Floats:
    """How far Pearson's relative residuals of counts exceed those of the deviance.

    One event where 0.02 were expected lies 7 of the first's standard errors out, and is no rarity.
    """
    deviance = 2 * ((1 + residuals) * np.log1p(residuals) - residuals)
    return residuals - np.sqrt(np.maximum(deviance, 0))
