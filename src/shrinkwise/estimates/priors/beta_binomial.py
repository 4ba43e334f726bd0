"""One beta prior, by maximum likelihood.

A point of the search holds the centre's coefficients, then √dispersion, then the slope.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import BLOCK_ROWS, InMemory, Source
from shrinkwise.core.errors import warn
from shrinkwise.core.optimise import Minima, Objective, minimise
from shrinkwise.estimates.priors.beta import (
    LEAST_DISPERSION,
    BetaMixture,
    beta_binomial,
    beta_shapes,
    successes_and_failures,
)
from shrinkwise.estimates.priors.family import Family, Handicap
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.priors.training import Toward, Training
from shrinkwise.estimates.priors.tuning.criteria import SLOPE_SD
from shrinkwise.estimates.priors.tuning.stratified import (
    balanced_normals,
    grid_quantiles,
    stratified,
)
from shrinkwise.estimates.units import Units

_COEF, _ROOT, _SLOPE = slice(-2), -2, -1  # places in a point

# Rare counts say little about small units, which is just where a trend would be extended.
_HANDICAP_PER_TREND_PARAMETER = 2.2

# Weak priors, which keep the fit finite when nothing succeeded, overall or for a covariate.
_PSEUDO_EVENTS, _COEFFICIENT_SD, _ROOT_SD = 0.1, 3.0, 10.0
_EXTREME_RATE = 1e-12

_ROOT_SCAN = np.geomspace(0.03, 10, 12)
_LEAST_FOLD_START = 0.1  # of √dispersion, which has no gradient at 0
_LEAST_INFORMATION = 0.3  # over all units, in the guess at the curvature
_FINAL_TOLERANCE, _FOLD_TOLERANCE, _POLISH_TOLERANCE = 1e-6, 1e-3, 1e-5
_CLUSTER_TOLERANCE = 3e-3  # passes over a cluster are dear, and its blend rests on a sample anyway
_SHORTEST_BLOCK = 512

# The posterior of the dispersion: its grid, and a prior that is flat in √dispersion above the knee.
_GRID_POINTS, _GRID_TOP, _GRID_ERRORS = 48, 100, 12
_PRIOR_KNEE = 0.1
_DRAWN_SLOPE_PRECISION, _DRAWN_COEFFICIENT_PRECISION = 4, 0.5  # what is left with no events at all


def trend_handicap(follows: int) -> float:
    """For the centre's coefficients on `follow`, and the dispersion's slope."""
    return _HANDICAP_PER_TREND_PARAMETER * (follows + 1) if follows else 0.0


@dataclass(frozen=True)
class BetaBinomial(Family[BetaMixture]):
    """One beta, by maximum likelihood."""

    @property
    def name(self) -> str:
        return "beta-binomial"

    @property
    def handicap(self) -> Handicap:
        return Handicap(trend_handicap(self.follows))

    @property
    def is_bootstrapped(self) -> bool:
        return False

    def fit(self, training: Training) -> list[BetaMixture]:
        pilot, copies = training.pilot, (training.weightings, 1)
        on_pilot = _objective(InMemory(pilot), len(pilot))
        start = self._start(training, on_pilot)
        inverse = np.tile(self._inverse_curvature(training, start), copies)
        tolerance = _FOLD_TOLERANCE if training.parent else _FINAL_TOLERANCE
        found = minimise(on_pilot, np.tile(start, copies), tolerance, inverse)
        if len(pilot) < training.census.used:
            found = self._polish(training, found.point)
        if not training.parent and not found.converged.all():
            warn("The beta-binomial prior did not converge, so the estimates may be poor.")
        return [_prior_at(point) for point in found.point]

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> Sequence[Prior]:
        """The dispersion from its posterior on a grid, then the centre from a normal."""
        fit, units = self.priors(training)[0], training.refit_sample
        scale_up = training.census.used / len(units)
        information = _information(units, fit)
        dispersions = _draw_dispersions(units, fit, scale_up, stratified(count, 1, rng)[:, 0])
        normals = balanced_normals(count, len(fit.coef) + 1, rng)
        slope_sd = 0.0
        if self.follows:
            signal = ((information * fit.dispersion[0]) ** 2).sum() * scale_up
            slope_sd = (signal / 2 + _DRAWN_SLOPE_PRECISION) ** -0.5
        design, draws = units.design(len(fit.coef)), []
        for dispersion, normal in zip(dispersions, normals, strict=True):
            draw = BetaMixture.single(fit.coef[:, 0], fit.slope + slope_sd * normal[-1], dispersion)
            if not training.goal.has_fixed_centre:
                precision = design.T * _information(units, draw) @ design * scale_up
                precision += _DRAWN_COEFFICIENT_PRECISION * np.eye(len(precision))
                error = np.linalg.solve(np.linalg.cholesky(precision).T, normal[:-1])
                draw = replace(draw, coef=draw.coef + error[:, None])
            draws.append(draw)
        return draws

    def _start(self, training: Training, on_pilot: Objective) -> Floats:
        if training.parent:
            start = _point_of(self.priors(training.parent)[0])
            start[_ROOT] = max(start[_ROOT], _LEAST_FOLD_START)
            return start
        scan = np.zeros((len(_ROOT_SCAN), training.goal.terms(self.follows) + 2))
        scan[:, 0], scan[:, _ROOT] = _first_centre(training), _ROOT_SCAN
        return scan[on_pilot(scan, np.zeros(len(scan), int))[0].argmin()]

    def _polish(self, training: Training, point: Floats) -> Minima:
        point[:, _ROOT] = np.maximum(np.abs(point[:, _ROOT]), _ROOT_SCAN[0])
        inverse = self._inverse_curvature(training, point[0])[None]
        in_memory = isinstance(training.source, InMemory)
        tolerance = _POLISH_TOLERANCE if in_memory else _CLUSTER_TOLERANCE
        on_all = _objective(training.source, training.census.used)
        return minimise(on_all, point, tolerance, inverse)

    def _inverse_curvature(self, training: Training, point: Floats) -> Floats:
        """A first guess. Zero for a parameter that is held fixed, which BFGS then never moves."""
        information = _information(training.pilot, _prior_at(point))
        floor = _LEAST_INFORMATION / len(training.pilot)
        signal = np.mean((information * point[_ROOT]) ** 2)
        inverse = np.zeros(len(point))
        if training.goal.fits_centre:
            inverse[_COEF] = 1 / (information.mean() + floor)
        inverse[_ROOT] = 1 / (2 * signal + floor)
        if self.follows:
            inverse[_SLOPE] = 1 / (signal * point[_ROOT] ** 2 / 2 + floor)
        return inverse


def _draw_dispersions(units: Units, fit: BetaMixture, scale_up: float, shares: Floats) -> Floats:
    """Quantiles of the posterior, given a sample that is one in `scale_up` of the units."""
    information, fitted = _information(units, fit), fit.dispersion[0]
    se = np.sqrt(2 / (information @ information * scale_up))
    top = np.arcsinh(_GRID_TOP / se + _GRID_ERRORS)
    errors = np.sinh(np.linspace(np.arcsinh(-fitted / se), top, _GRID_POINTS))
    grid = np.maximum(fitted + se * errors, 0)
    if scale_up > 1:  # the likelihood is as good as quadratic
        log_density = -0.5 * errors**2
    else:
        scan = np.tile(_point_of(fit), (len(grid), 1))
        scan[:, _ROOT] = np.sqrt(grid)
        value = _objective(InMemory(units), 1)(scan, np.zeros(len(grid), int))[0]
        log_density = -value - 0.5 * np.log(grid + _PRIOR_KNEE) - 0.5 * np.log1p(grid)
    return grid_quantiles(grid, log_density, shares) + LEAST_DISPERSION


def _information(units: Units, prior: BetaMixture) -> Floats:
    """(n,): what each unit tells about the log odds of a single beta's centre."""
    rate = expit(units.centre(prior.coef)[:, 0])
    binomial = sum(successes_and_failures(units)) * rate * (1 - rate)
    return binomial / (1 + binomial * prior.dispersion[0] * prior.spread(units)[:, 0])


def _point_of(prior: BetaMixture) -> Floats:
    return np.array([*prior.coef[:, 0], np.sqrt(prior.dispersion[0]), prior.slope])


def _prior_at(point: Floats) -> BetaMixture:
    return BetaMixture.single(point[_COEF], point[_SLOPE], LEAST_DISPERSION + point[_ROOT] ** 2)


def _first_centre(training: Training) -> float:
    """The log odds of the fixed rate, of the mean rate, or of the pooled one."""

    def sum_of_rates(units: Units) -> Floats:
        successes, failures = successes_and_failures(units)
        return (successes / np.maximum(successes + failures, 1)).sum()

    if training.goal.fits_centre:
        successes, failures = successes_and_failures(training.pilot)
        return float(np.log((successes.sum() + 0.5) / (failures.sum() + 0.5)))
    if training.goal.toward is Toward.MEAN:
        rate = training.source.reduce(sum_of_rates) / training.census.used
    else:
        rate = training.goal.centre[0]
    return float(logit(np.clip(rate, _EXTREME_RATE, 1 - _EXTREME_RATE)))


def _objective(source: Source[Units], count: int) -> Objective:
    """Minus the penalised log-likelihood per unit."""

    def evaluate(point: Floats, weighting: Ints) -> tuple[Floats, Floats]:
        loglik, gradient = source.reduce(
            lambda units: _loglik(units, point, weighting),
            size=max(BLOCK_ROWS // len(point), _SHORTEST_BLOCK),
        )
        penalty, penalty_gradient = _penalty(point)
        return (penalty - loglik) / count, (penalty_gradient - gradient) / count

    return evaluate


def _loglik(units: Units, point: Floats, weighting: Ints) -> tuple[Floats, Floats]:
    """One block's log-likelihood at each point, and its gradient."""
    coef, root, slope = point[:, _COEF], point[:, [_ROOT]], point[:, [_SLOPE]]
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


def _penalty(point: Floats) -> tuple[Floats, Floats]:
    """Minus the log of the weak priors, and its gradient."""
    sds = np.full(point.shape[1], _COEFFICIENT_SD)
    sds[0], sds[_ROOT], sds[_SLOPE] = np.inf, _ROOT_SD, SLOPE_SD
    intercept = point[:, 0]
    penalty = ((point / sds) ** 2).sum(axis=1) / 2
    penalty += _PSEUDO_EVENTS * (np.logaddexp(0, intercept) + np.logaddexp(0, -intercept))
    gradient = point / sds**2
    gradient[:, 0] = _PSEUDO_EVENTS * np.tanh(intercept / 2)
    return penalty, gradient
