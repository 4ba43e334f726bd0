"""The test of whether a spline bends."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.grams import formed
from shrinkwise.formula.splines import Spline
from shrinkwise.regression.estimators.least_squares import LEAST_ERROR
from shrinkwise.regression.estimators.smoothing.spectrum import (
    LEAST_INFORMATION,
    LOG_SMOOTHING,
    Spectrum,
    each_alone,
    remove_unpenalised,
)
from shrinkwise.regression.inference.full_covariances import FullCovariances

_BATCHES, _DRAWS = 10, 2_000  # a p-value of 0.05 then has a standard error of 0.0015
_ENOUGH_AS_EXTREME = 400  # a larger p-value is then known to within a twentieth of itself
_SEED = 0  # fixed, so that a p-value repeats
_LOGS = LOG_SMOOTHING[::2]  # coarse, but the same for the data and for the draws
_LEAST_GAIN = 1e-6  # in deviance; with less, the best curve is the straight line
_MOST_INFLATION = 6.0  # of a score's variance; uneven noise alone seldom raises it so far
_OUT_OF_REACH = 10.0  # times the largest gain of a batch: no later draw will come near it


def nonlinearity_p_values(covariances: FullCovariances, robust: bool) -> dict[int, float]:
    """For each spline's term, the test of a straight line, a plane or, for a pair, nothing.

    What s(.) offers always gets the `robust` covariance, or uneven noise would pass for a bend.
    """
    whole, working = covariances.whole, covariances.whole.working
    design, roughness = working.design, working.coordinates.roughness
    found = {}
    for term in range(len(design.terms)):
        spline = design.spline_of(term)
        if isinstance(spline, Spline) and not spline.penalty:
            found[term] = _wald_p_value(covariances, term, spline, robust)
    if not working.smooths:
        return found
    free, penalised = np.flatnonzero(roughness[:-1] == 0), np.concatenate(working.smooths)
    reduced, rank = remove_unpenalised(formed(whole.gram), free, penalised)
    alone = each_alone(reduced, list(map(len, working.smooths)), whole.penalties[penalised])
    for columns, gram in zip(working.smooths, alone, strict=True):
        found[int(working.coordinates.terms[columns[0]])] = _likelihood_ratio_p_value(
            covariances,
            columns,
            gram,
            max(whole.count - rank, 1),
            robust or working.optional[columns[0]],
        )
    return found


def _wald_p_value(covariances: FullCovariances, term: int, spline: Spline, robust: bool) -> float:
    whole, working = covariances.whole, covariances.whole.working
    covariance = covariances.robust if robust else covariances.classical
    bends = working.term_contrasts(term, spline.roughness())
    count = int(np.count_nonzero(working.coordinates.terms == term)) - 1
    if count < len(bends) or count < 1 or count > covariance.df:
        return np.nan
    return covariance.test(bends, bends @ whole.full).p_value


def _likelihood_ratio_p_value(
    covariances: FullCovariances, columns: Ints, gram: Floats, df: int, robust: bool
) -> float:
    """The restricted likelihood ratio against its simulated null law (Crainiceanu and Ruppert).

    Choosing λ is part of the statistic, which is why the test holds its level. `gram` is that of
    the penalised `columns`, from `each_alone`.
    """
    whole = covariances.whole
    spectrum = Spectrum.of(gram, whole.working.coordinates.roughness[columns], df)
    if not spectrum.straight_error > 0:
        return 1.0
    sandwich, sandwich_df = None, None
    if robust:
        covariance = covariances.robust
        information = gram[:-1, :-1] + np.diag(whole.penalties[columns])
        to_scores = spectrum.directions.T @ information @ covariance.root[columns]
        noise_variance = max(covariances.noise_variance, LEAST_ERROR)
        spread = to_scores @ covariance.middle @ to_scores.T / noise_variance
        spectrum, sandwich = _studentised(spectrum, spread)
        if covariance.clusters or covariance.lags is not None:
            sandwich_df = covariance.df
    observed = spectrum.deviance(_LOGS).min()
    if observed > -_LEAST_GAIN:
        return 1.0
    random, as_extreme = np.random.default_rng(_SEED), 0
    for batches in range(1, _BATCHES + 1):
        draws = _null_draws(spectrum, sandwich, sandwich_df, random)
        simulated = spectrum.deviance(_LOGS, draws).min(axis=1)
        as_extreme += int(np.count_nonzero(simulated <= observed))
        if as_extreme >= _ENOUGH_AS_EXTREME:
            return as_extreme / (batches * _DRAWS)
        if observed < _OUT_OF_REACH * simulated.min():
            break
    return (1 + as_extreme) / (1 + _BATCHES * _DRAWS)


def _studentised(spectrum: Spectrum, spread: Floats) -> tuple[Spectrum, Floats]:
    """Scale the scores down where their robust covariance, `spread`, far exceeds the classical.

    Otherwise one far row could outweigh all the evidence. Also returns their new covariance's root.
    """
    sds = np.sqrt(spectrum.data)
    per_sd = 1 / np.where(spectrum.data > LEAST_INFORMATION, sds, np.inf)
    ratios, axes = np.linalg.eigh(spread * np.outer(per_sd, per_sd))
    along = axes.T @ (per_sd * spectrum.scores) / np.sqrt(np.maximum(ratios / _MOST_INFLATION, 1))
    root = sds[:, None] * axes * np.sqrt(ratios.clip(0, _MOST_INFLATION))
    return replace(spectrum, scores=sds * (axes @ along)), root


def _null_draws(
    spectrum: Spectrum,
    sandwich: Floats | None,
    sandwich_df: float | None,
    random: np.random.Generator,
) -> Floats:
    """Squared scores over the error, if the truth is a line. `sandwich` is a covariance's root."""
    squares = random.standard_normal((_DRAWS, len(spectrum.data))) ** 2
    seen = spectrum.data > LEAST_INFORMATION
    errors, other_df = squares[:, seen].sum(axis=1), spectrum.df - np.count_nonzero(seen)
    if other_df > 0:
        errors += random.chisquare(other_df, _DRAWS)
    if sandwich is None:
        return squares * np.where(seen, spectrum.data, 0.0) / errors[:, None]
    if sandwich_df:  # the sandwich is itself estimated, from few pieces
        errors *= random.chisquare(sandwich_df, _DRAWS) / sandwich_df
    return (random.standard_normal(squares.shape) @ sandwich.T) ** 2 / errors[:, None]
