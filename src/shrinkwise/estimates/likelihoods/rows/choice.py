"""Which likelihood the units of `means` and `groups` get."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.likelihoods.counts import DEFAULT_ADDED_COUNT, CountTotals
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.likelihoods.normal import NormalLikelihood, find_origin
from shrinkwise.estimates.likelihoods.rows.credibility import ScoreNoise
from shrinkwise.estimates.likelihoods.rows.pooled import PooledLikelihood, as_summaries, log_sizes
from shrinkwise.estimates.likelihoods.rows.skew import has_computed_errors, has_skewed_rows
from shrinkwise.estimates.likelihoods.rows.symmetric import SymmetricLikelihood
from shrinkwise.estimates.likelihoods.rows.yes_no import (
    YesNoArcsine,
    YesNoBinomial,
    as_counts,
    is_yes_no,
)
from shrinkwise.estimates.likelihoods.student import with_estimated_errors
from shrinkwise.estimates.reading.bounds import Extremes
from shrinkwise.estimates.reading.variances import VARIANCE_SAMPLE, VariancePrior
from shrinkwise.estimates.sampling import even_sample, random_sample
from shrinkwise.estimates.units import OFFSET, Census, Units

_LESS_ROUNDING = 0.9  # of a standard error that an export may have rounded up
# Ever finer grids for the log ratio of the variance between units to a mean's noise.
_LOG_RATIO_RANGE, _GRID_POINTS, _GRIDS = 14.0, 21, 4


class _RowTotals(NamedTuple):
    """Totals over summaries of rows, for each outcome."""

    squares: Floats  # within units
    freedom: Floats
    not_yes_no: Floats
    extremes: Extremes

    @classmethod
    def of(cls, units: Units) -> _RowTotals:
        seen, statistics = units.seen, units.statistics
        variance, freedom = (np.where(seen, statistics[key], 0) for key in ("variance", "freedom"))
        # Some row lies a standard error or more to each side of the mean. Only where a unit has no
        # spread are its rows known.
        means, reach = np.where(seen, units.y, np.nan), _LESS_ROUNDING * units.se
        copies = np.where(variance == 0, (freedom + 1) / 2, 0)
        extremes = Extremes.of(means - reach, copies) + Extremes.of(means + reach, copies)
        return cls(
            (variance * freedom).sum(axis=0),
            freedom.sum(axis=0),
            np.count_nonzero(~is_yes_no(units), axis=0),
            replace(extremes, count=np.count_nonzero(seen, axis=0)),
        )


def learn_summaries(
    names: tuple[str, ...],
    units: Source[Units],
    census: Census,
    options: MeansOptions,
    extremes: Extremes | None = None,
    score_correlation: float | None = None,
) -> Likelihood:
    """For means with their rows' spread and number. `groups` also knows the last two arguments."""
    if OFFSET in header(units).statistics:
        raise ShrinkwiseError(
            "Means of rows take no offset(), since their noise may depend on their level. Subtract "
            "it from the values, or give it as an ordinary covariate."
        )
    totals, d = units.reduce(_RowTotals.of), len(census.observed)
    if d == 1 and totals.freedom.all() and not totals.not_yes_no.any():
        counts = units.map(as_counts).reduce(CountTotals.of)
        is_exact = counts.need_exact_likelihood(options.chosen.is_blend)
        kind = YesNoBinomial if is_exact else YesNoArcsine
        return kind(DEFAULT_ADDED_COUNT, exhaustive=False)
    return _learn_numbers(names, units, census, options, totals, extremes, score_correlation)


def learn_numbers(
    names: tuple[str, ...],
    units: Source[Units],
    census: Census,
    options: MeansOptions,
    extremes: Extremes | None = None,
) -> Likelihood:
    """The same, for rows that are taken as numbers even if all are 0 or 1."""
    totals = units.reduce(_RowTotals.of)
    return _learn_numbers(names, units, census, options, totals, extremes, None)


def never_varies(name: str) -> ShrinkwiseError:
    """The error for rows that show no noise."""
    return ShrinkwiseError(
        f"Column {name!r} never varies within a group, so its noise is unknown. Some groups "
        "need two different observations; for a row per unit with a standard error, use "
        "means() with se=."
    )


def _learn_numbers(
    names: tuple[str, ...],
    units: Source[Units],
    census: Census,
    options: MeansOptions,
    totals: _RowTotals,
    extremes: Extremes | None,
    score_correlation: float | None,
) -> Likelihood:
    if not totals.squares.all():
        raise never_varies(names[min(int(totals.squares.argmin()), len(names) - 1)])
    d = len(census.observed)
    sample = random_sample(units, VARIANCE_SAMPLE, seed=0)
    pooled, origin = totals.squares / totals.freedom, find_origin(units, census)
    extremes = extremes or totals.extremes
    bounds = extremes.bounds()
    is_skewed = any(has_skewed_rows(sample, at, pooled[at], extremes) for at in range(d))
    if not is_skewed and not options.is_robust:
        variance, freedom = sample.statistics["variance"], sample.statistics["freedom"]
        priors = map(VariancePrior.of_rows, variance.T, np.where(sample.seen, freedom, 0).T)
        return SymmetricLikelihood(origin, row_variances=tuple(priors), bounds=bounds)
    variances, score_noise = pooled, None
    if len(sample) == census.used and not sample.x.shape[1]:
        variances = np.array([_reml_variance(sample, outcome) for outcome in range(d)])
    if score_correlation:
        score_noise = ScoreNoise(1.0, score_correlation).under(float(variances[0] / pooled[0]))
    corr = sample.corr.mean(axis=0)
    return PooledLikelihood(origin, bounds, variances, corr, score_noise=score_noise)


def learn_errors(units: Source[Units], census: Census, options: MeansOptions) -> Likelihood:
    """For estimates with standard errors. Only the default doubts them."""
    if options.chosen.is_blend and (pooled := _if_errors_are_computed(units, census)):
        return pooled
    has_freedom = "freedom" in header(units).statistics
    kind = with_estimated_errors(options) if has_freedom else NormalLikelihood
    return kind.learn(units, census, options)


def _if_errors_are_computed(units: Source[Units], census: Census) -> PooledLikelihood | None:
    # Evenly spaced units settle the usual case without the sort that a random sample needs.
    if isinstance(units, InMemory):
        spaced = even_sample(units.whole, VARIANCE_SAMPLE)
        if not any(_computed_errors(spaced, _size_power(spaced))):
            return None
    sample = random_sample(units, VARIANCE_SAMPLE, seed=0)
    power = _size_power(sample)
    if not any(are_computed := _computed_errors(sample, power)):
        return None

    def sums(block: Units) -> tuple[Floats, Extremes]:
        variance = as_summaries(block, power).statistics["variance"]
        means = np.where(block.seen, block.y, np.nan)
        extremes = Extremes.of(means, copies=np.zeros_like(means))
        return np.where(block.seen, variance, 0).sum(axis=0), extremes

    total, extremes = units.reduce(sums)
    bounds = replace(extremes, count=np.where(are_computed, census.observed, 0)).bounds()
    variances = np.where(are_computed, total / census.observed, np.nan)
    corr = sample.corr.mean(axis=0)
    return PooledLikelihood(find_origin(units, census), bounds, variances, corr, size_power=power)


def _computed_errors(sample: Units, power: float) -> list[bool]:
    """For each outcome, whether its errors seem to come from skewed rows."""
    freedom = sample.statistics.get("freedom", np.full_like(sample.y, np.inf))
    return [
        has_computed_errors(as_summaries(sample.take(seen), power), outcome, freedom[seen, outcome])
        for outcome, seen in enumerate(sample.seen.T)
    ]


def _size_power(sample: Units) -> float:
    """How fast variances fall with the units' size: 1 for means, and 0 if no size is known."""
    usable = sample.seen & (sample.se > 0)
    size = log_sizes(sample)[usable]
    if not usable.any() or np.ptp(size) == 0:
        return 0.0
    size = size - size.mean()
    return float(np.clip(-2 * size @ np.log(sample.se[usable]) / (size @ size), 0, 1))


def _reml_variance(units: Units, outcome: int) -> float:
    """The variance within units as lme4 has it, which also learns from the spread of the means.

    That matters when one far row is a unit of its own.
    """
    units = units.take(units.seen[:, outcome])
    variance, freedom, weight = (
        units.statistics[key][:, outcome] for key in ("variance", "freedom", "weight")
    )
    y = units.y[:, outcome] - np.median(units.y[:, outcome])
    rows = freedom.sum() + len(y) - 1
    log_ratios = np.linspace(-_LOG_RATIO_RANGE, _LOG_RATIO_RANGE, _GRID_POINTS)
    for _ in range(_GRIDS):
        precision = 1 / (1 / weight + np.exp(log_ratios[:, None]) / weight.mean())
        total = precision.sum(axis=1)
        residual = y - (precision @ y / total)[:, None]
        squares = variance @ freedom + (precision * residual**2).sum(axis=1)
        best = (rows * np.log(squares) - np.log(precision).sum(axis=1) + np.log(total)).argmin()
        if log_ratios[best] == _LOG_RATIO_RANGE:  # the means say nothing about so little noise
            return float(variance @ freedom / freedom.sum())
        step = log_ratios[1] - log_ratios[0]
        log_ratios = log_ratios[best] + np.linspace(-step, step, _GRID_POINTS)
    return float(squares[best] / rows)
