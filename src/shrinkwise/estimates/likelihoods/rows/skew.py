"""Evidence that the units' errors depend on their noise, as they do when rows are skewed.

A mean and a variance that come from the same skewed rows err together. Low means then look
precise, and any method that trusts each unit's own error drags the centre toward them.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.estimates.reading.bounds import Extremes
from shrinkwise.estimates.reading.summaries import SUMMARY_STATISTICS
from shrinkwise.estimates.regressors import Regressors
from shrinkwise.estimates.units import Units

# A rank correlation is beyond chance past so many standard errors. Among few units, which lose
# little by being pooled, a strong one is enough.
_SIGNIFICANT_ERRORS, _STRONG_CORRELATION = 3.0, 0.5
_FEWEST_UNITS = 4

# For summaries of rows. These were set on real populations.
_MATERIAL_SKEW = 0.1  # of a mean, as its correlation with its variance implies it
_LARGEST_RELATIVE_VARIANCE = 10  # so that one unit does not decide how much variances vary
# With too few units for a correlation to show, one tail of the values this much longer decides.
_UNITS_FOR_CORRELATION, _LOPSIDED_TAILS = 36, 2.0
# Rows must be skewed if their mean is within so many sds of a bound. That matters if it leaves the
# means of the smallest quarter of the units this skewed.
_NEAR_A_BOUND, _MATERIAL_BOUND_SKEW, _SMALL_UNITS = 2.0, 0.3, 0.25

# For standard errors alone, where precision may truly predict the truth.
# Noise dilutes a true trend, which seldom reaches the first of these and hardly ever the second.
_CORRELATION_OF_SKEW, _TELLING_CORRELATION = 0.45, 0.65
_CORRELATION_OF_BOUNDS = 0.25
_FEWEST_ERRORS = 7  # with fewer, even a perfect order may be chance
_FEW_DEGREES_OF_FREEDOM, _SUGGESTIVE_ERRORS = 30, 2.0  # given so few, less evidence is enough
_MATERIAL_BIAS = 0.15  # in posterior sds, of the average estimate
_IMPOSSIBLE_SCATTER = (
    0.7  # about the trend with the errors, in noise variances; known ones give ≥ 1
)
_NEAR_ZERO_ERRORS, _NEAR_ZERO_SHARE = 2.0, 0.1
_AFFORDABLE_POOLING, _FEW_DISTINCT_ERRORS = 1.6, 10
_EXPLAINED_LOG_VARIANCE = 1e-6  # errors that the sizes explain to within this are not estimated


def has_skewed_rows(units: Units, outcome: int, pooled: float, extremes: Extremes) -> bool:
    """Whether the means of these summaries of rows are skewed, given their pooled variance."""
    units = units.take(units.seen[:, outcome])
    if not len(units):
        return False
    y = units.y[:, outcome]
    variance, freedom, weight = (units.statistics[key][:, outcome] for key in SUMMARY_STATISTICS)
    row_sd = np.sqrt(pooled * (freedom + 1).sum() / weight.sum())
    mean = np.average(y, weights=weight)
    tails = mean - extremes.low[outcome], extremes.high[outcome] - mean
    if len(units) < _UNITS_FOR_CORRELATION and max(tails) > _LOPSIDED_TAILS * min(tails):
        return True
    bounds = extremes.bounds()
    distance = min(mean - bounds.low[outcome], bounds.high[outcome] - mean)
    if (sds_from_bound := distance / row_sd) < _NEAR_A_BOUND:
        # As for a gamma, whose skewness is 2 sd / mean.
        few_rows = np.quantile(freedom + 1, _SMALL_UNITS)
        if _MATERIAL_BOUND_SKEW * sds_from_bound * np.sqrt(few_rows) < 2:
            return True
    if np.count_nonzero(freedom) < _FEWEST_UNITS:
        return False
    residual = _residuals(y, _predictors(units))[freedom > 0]
    relative, freedom = variance[freedom > 0] / pooled, freedom[freedom > 0]
    # The cube root of a chi-square is close to symmetric, about a mean that depends on its size.
    correlation = abs(_rank_correlation(residual, np.cbrt(relative) + 2 / (9 * freedom)))
    variation = np.minimum(relative, _LARGEST_RELATIVE_VARIANCE).std()
    chance = min(_SIGNIFICANT_ERRORS / np.sqrt(len(residual)), _STRONG_CORRELATION)
    return bool(correlation > chance and correlation * variation > _MATERIAL_SKEW)


def has_computed_errors(units: Units, outcome: int, stated_freedom: Floats) -> bool:
    """Whether the units' variances, beyond what their weight explains, come from skewed rows.

    They must rise or fall with the estimates strongly enough to lose the total. Since the truth may
    do that too, pooling them must also be cheap, or known errors must be implausible.
    """
    y, se, weight = (each[:, outcome] for each in (units.y, units.se, units.statistics["weight"]))
    variance = se**2
    own = np.log(variance * weight + TINY)
    if len(y) < _FEWEST_ERRORS or own.std() < _EXPLAINED_LOG_VARIANCE:
        return False
    predictors = _predictors(units)
    residual = _residuals(y, predictors)
    chance = _chance_correlation(len(y), _SIGNIFICANT_ERRORS)
    # With known errors the farthest units are the noisiest. Near two bounds they look the surest.
    if -_rank_correlation(np.abs(residual), own) > max(_CORRELATION_OF_BOUNDS, chance):
        return True
    correlation = abs(_rank_correlation(residual, own))
    # Student's t would take the largest values for noise, however little the rest are shrunk.
    telling = max(_TELLING_CORRELATION, _chance_correlation(len(y), _SUGGESTIVE_ERRORS))
    if np.median(stated_freedom) < _FEW_DEGREES_OF_FREEDOM and correlation > telling:
        return True
    if correlation < max(_CORRELATION_OF_SKEW, chance):
        return False

    pooled = np.mean(variance * weight) / weight
    signal = max(np.mean(residual**2 - variance), variance.mean() * np.sqrt(2 / len(y)))
    shrinkage = variance / (variance + signal)
    bias = np.mean(shrinkage * (np.average(residual, weights=1 / (variance + signal)) - residual))
    risk = signal * shrinkage.mean()
    if abs(bias) < _MATERIAL_BIAS * np.sqrt(risk):
        return False

    trend = np.column_stack([predictors, se / se.mean(), _ranks(se) / len(se)])
    is_too_regular = np.mean(_residuals(y, trend) ** 2) < _IMPOSSIBLE_SCATTER * variance.mean()
    is_cheap = np.mean(signal * pooled / (pooled + signal)) < _AFFORDABLE_POOLING * risk
    is_varied = len(np.unique(se)) > min(_FEW_DISTINCT_ERRORS, len(se) - 1)
    is_likely = is_varied and (is_cheap or correlation > _TELLING_CORRELATION)
    return bool(is_too_regular or _stays_off_zero(y, se) or is_likely)


def _chance_correlation(units: int, errors: float) -> float:
    """The rank correlation that is as unlikely as so many normal errors."""
    t = -stdtrit(units - 2, ndtr(-errors))
    return float(t / np.sqrt(units - 2 + t**2))


def _stays_off_zero(y: Floats, se: Floats) -> bool:
    """Normal noise would carry some estimates near zero across it. Rows of one sign cannot."""
    near_zero = np.count_nonzero(np.abs(y) <= _NEAR_ZERO_ERRORS * se)
    is_one_sign = (y >= 0).all() or (y <= 0).all()
    return bool(is_one_sign and near_zero > max(_NEAR_ZERO_SHARE * len(y), _FEWEST_UNITS))


def _predictors(units: Units) -> Floats:
    """The covariates and the followed size, unless they would use up the units."""
    columns = np.hstack([units.x, units.follow])
    if 2 * columns.shape[1] > len(units):
        columns = columns[:, :0]
    columns -= columns.mean(axis=0)
    size = np.maximum(columns.max(axis=0), -columns.min(axis=0))
    return np.divide(columns, size, out=columns, where=size > 0)


def _residuals(y: Floats, predictors: Floats) -> Floats:
    y, design = y - np.median(y), Regressors.of(predictors, predictors.shape[1] + 1)
    return y - design.times(design.gram(np.ones(len(y))).unaliased().solve(design.sums(y)))


def _ranks(values: Floats) -> Floats:
    return pd.Series(values).rank().to_numpy()


def _rank_correlation(left: Floats, right: Floats) -> float:
    if len(left) < 2 or np.ptp(left) == 0 or np.ptp(right) == 0:
        return 0.0
    return float(np.corrcoef(_ranks(left), _ranks(right))[0, 1])
