"""Each spline's fitted curve, its band, and the test of whether it bends."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.formula.splines import Spline
from shrinkwise.regression.inference import (
    Covariance,
    full_coefficients,
    noise_variance,
    quantile,
)
from shrinkwise.regression.smoothing import LOG_SMOOTHING, Spectrum, places, remove_unpenalised
from shrinkwise.regression.stein import WeightRule
from shrinkwise.regression.training import Training

_BATCHES, _DRAWS = 10, 2_000


@dataclass(frozen=True)
class Curve:
    """One spline's contribution to the fit, measured from its mean over the training rows.

    Attributes
    ----------
    term, variable : str
        The formula's term, and what it is a curve in.
    table : DataFrame
        `x`; `estimate`, the fit's curve; and `full`, `lower` and `upper`, the full model's curve
        and its pointwise band. Those three are NaN when the full model cannot be fitted.
    edf : float
        Effective degrees of freedom: 1 is a straight line.
    p_value : float
        For the hypothesis that the curve is a straight line, in the full model.
    penalised : bool
    """

    term: str
    variable: str
    table: pd.DataFrame
    edf: float
    p_value: float
    penalised: bool


def curve_of(
    whole: Training,
    term: int,
    spline: Spline,
    coefficients: Floats,
    band: Covariance | None,
    level: float,
    p_value: float,
    points: int,
) -> Curve:
    """The curve of working `coefficients`, with a band if the full model has a covariance."""
    problem, x = whole.problem, np.linspace(*spline.limits, points)
    own = np.array(problem.design.columns_of(term)) + 1
    means = problem.shift[own] + problem.design_gram[0, own] / problem.design_gram[0, 0]
    contrasts = _in_working_coordinates(whole, term, spline.at(x).T - means)
    full = half = np.full(points, np.nan)
    if band is not None:
        full = contrasts @ full_coefficients(whole)
        half = quantile(band.df, level) * band.sd(contrasts)
    table = pd.DataFrame({"x": x, "estimate": contrasts @ coefficients, "full": full})
    table = table.assign(lower=full - half, upper=full + half)
    edf = whole.column_edf[problem.coordinates.terms[whole.columns] == term].sum()
    return Curve(spline.label, spline.argument.label, table, edf, p_value, bool(spline.penalty))


def nonlinearity_p_value(
    whole: Training, term: int, spline: Spline, covariance: Covariance, robust: bool
) -> float:
    """Test a straight line against the spline, with a classical or a `robust` covariance."""
    if spline.penalty:
        return _likelihood_ratio_p_value(whole, term, covariance if robust else None)
    bends = _in_working_coordinates(whole, term, spline.roughness())
    count = int(np.count_nonzero(whole.problem.coordinates.terms == term)) - 1
    if count < len(bends) or count < 1 or count > covariance.df:
        return np.nan
    statistic = covariance.wald(bends, full_coefficients(whole))
    return WeightRule(count, "F", covariance.df).p_value(statistic)


def _in_working_coordinates(whole: Training, term: int, contrasts: Floats) -> Floats:
    problem = whole.problem
    padded = np.zeros((problem.coordinates.width, len(contrasts)))
    padded[np.array(problem.design.columns_of(term)) + 1] = contrasts.T
    return problem.coordinates.project(padded)[:-1].T


def _likelihood_ratio_p_value(whole: Training, term: int, robust: Covariance | None) -> float:
    """The restricted likelihood ratio against its simulated null law (Crainiceanu and Ruppert).

    Choosing λ is part of the statistic, which is why the test holds its level.
    """
    problem, roughness = whole.problem, whole.problem.coordinates.roughness
    which = [problem.coordinates.terms[columns[0]] for columns in problem.smooths].index(term)
    free, penalised = np.flatnonzero(roughness[:-1] == 0), np.concatenate(problem.smooths)
    reduced, rank = remove_unpenalised(whole.gram, free, problem.smooths)
    own, df = places(problem.smooths)[which], whole.count - rank
    spectrum = Spectrum.of(reduced, own, whole.penalties[penalised], roughness[penalised], df)
    logs = LOG_SMOOTHING[::2]
    observed = spectrum.deviance(logs).min() if spectrum.straight_error > 0 else 0.0
    if observed > -1e-6:
        return 1.0

    sandwich = None
    if robust is not None:
        columns = problem.smooths[which]
        smoothing = whole.penalties[columns[0]] / roughness[columns[0]]
        information = spectrum.data + smoothing * spectrum.penalty
        to_scores = information[:, None] * np.linalg.solve(
            spectrum.directions, robust.root[columns]
        )
        values, vectors = np.linalg.eigh(to_scores @ robust.middle @ to_scores.T)
        sandwich = vectors * np.sqrt(np.maximum(values, 0) / max(noise_variance(whole), 1e-290))
    clusters, random = robust.clusters if robust else None, np.random.default_rng(0)
    as_extreme = 0
    for _ in range(_BATCHES):
        simulated = spectrum.deviance(logs, _null_draws(spectrum, sandwich, clusters, random))
        as_extreme += int(np.count_nonzero(simulated.min(axis=1) <= observed))
    return (1 + as_extreme) / (1 + _BATCHES * _DRAWS)


def _null_draws(
    spectrum: Spectrum, sandwich: Floats | None, clusters: int | None, random: np.random.Generator
) -> Floats:
    """Squared scores over the error, if the truth is a line. `sandwich` is a covariance's root."""
    normals, seen = random.standard_normal((_DRAWS, len(spectrum.data))), spectrum.data > 1e-12
    rest = spectrum.df - seen.sum()
    errors = normals**2 @ seen + (random.chisquare(rest, _DRAWS) if rest > 0 else 0)
    if sandwich is None:
        return normals**2 * (spectrum.data * seen) / errors[:, None]
    if clusters:  # the sandwich is itself estimated, from few pieces
        errors *= random.chisquare(clusters - 1, _DRAWS) / (clusters - 1)
    return (random.standard_normal(normals.shape) @ sandwich.T) ** 2 / errors[:, None]
