"""The test of whether a spline bends."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.formula.splines import Spline
from shrinkwise.regression.estimators.least_squares import LEAST_ERROR
from shrinkwise.regression.estimators.smoothing import (
    LEAST_INFORMATION,
    LOG_SMOOTHING,
    Spectrum,
    remove_unpenalised,
    spline_places,
)
from shrinkwise.regression.inference.full_covariances import FullCovariances

_BATCHES, _DRAWS = 10, 2_000  # a p-value of 0.05 then has a standard error of 0.0015
_SEED = 0  # fixed, so that a p-value repeats
_LOGS = LOG_SMOOTHING[::2]  # coarse, but the same for the data and for the draws
_LEAST_GAIN = 1e-6  # in deviance; with less, the best curve is the straight line


def nonlinearity_p_value(
    covariances: FullCovariances, term: int, spline: Spline, robust: bool
) -> float:
    """Test a straight line against the spline, with a classical or a `robust` covariance."""
    if spline.penalty:
        return _likelihood_ratio_p_value(covariances, term, robust)
    whole, working = covariances.whole, covariances.whole.working
    covariance = covariances.robust if robust else covariances.classical
    bends = working.term_contrasts(term, spline.roughness())
    count = int(np.count_nonzero(working.coordinates.terms == term)) - 1
    if count < len(bends) or count < 1 or count > covariance.df:
        return np.nan
    return covariance.test(bends, bends @ whole.full).p_value


def _likelihood_ratio_p_value(covariances: FullCovariances, term: int, robust: bool) -> float:
    """The restricted likelihood ratio against its simulated null law (Crainiceanu and Ruppert).

    Choosing λ is part of the statistic, which is why the test holds its level.
    """
    whole, working = covariances.whole, covariances.whole.working
    smooths, roughness = working.smooths, working.coordinates.roughness
    which = [working.coordinates.terms[columns[0]] for columns in smooths].index(term)
    free, penalised = np.flatnonzero(roughness[:-1] == 0), np.concatenate(smooths)
    reduced, rank = remove_unpenalised(whole.gram, free, smooths)
    own, df = spline_places(smooths)[which], whole.count - rank
    spectrum = Spectrum.of(reduced, own, whole.penalties[penalised], roughness[penalised], df)
    observed = spectrum.deviance(_LOGS).min() if spectrum.straight_error > 0 else 0.0
    if observed > -_LEAST_GAIN:
        return 1.0

    sandwich, sandwich_df = None, None
    if robust:
        covariance, columns = covariances.robust, smooths[which]
        smoothing = whole.penalties[columns[0]] / roughness[columns[0]]
        information = spectrum.data + smoothing * spectrum.penalty
        to_directions = np.linalg.solve(spectrum.directions, covariance.root[columns])
        to_scores = information[:, None] * to_directions
        values, vectors = np.linalg.eigh(to_scores @ covariance.middle @ to_scores.T)
        noise_variance = max(covariances.noise_variance, LEAST_ERROR)
        sandwich = vectors * np.sqrt(np.maximum(values, 0) / noise_variance)
        if covariance.clusters or covariance.lags is not None:
            sandwich_df = covariance.df
    random, as_extreme = np.random.default_rng(_SEED), 0
    for _ in range(_BATCHES):
        simulated = spectrum.deviance(_LOGS, _null_draws(spectrum, sandwich, sandwich_df, random))
        as_extreme += int(np.count_nonzero(simulated.min(axis=1) <= observed))
    return (1 + as_extreme) / (1 + _BATCHES * _DRAWS)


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
