"""Beta priors for one rate, under the exact binomial likelihood."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy.special import expit, logit

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import InMemory, Partitioned, Source
from shrinkwise.core.errors import warn
from shrinkwise.core.optimise import Objective, minimise
from shrinkwise.estimates.kernels.rising import log_rising
from shrinkwise.estimates.posterior import Posterior, normalise
from shrinkwise.estimates.priors.criteria import SLOPE_SD
from shrinkwise.estimates.priors.family import Family, Prior
from shrinkwise.estimates.priors.hyperposterior import balanced_normals, grid_quantiles, stratified
from shrinkwise.estimates.priors.proportions import best_proportions
from shrinkwise.estimates.training import Training
from shrinkwise.estimates.units import Units

_LEAST_DISPERSION = 1e-8
_PSEUDO_EVENTS = 0.1  # keep the centre finite when nothing, or everything, succeeded
_COEFFICIENT_SD = 3.0  # likewise for a covariate whose units have no events
_GUARD_DISPERSIONS, _GUARD_SHARES = np.array([25.0, 1e4]), np.array([1.0, 1e-3])


@dataclass(frozen=True)
class BetaMixture(Prior):
    """Betas with mean μ = expit(x'coef + shift) and shapes 1 / (φ (1 − μ)) and 1 / (φ μ).

    The dispersion φ, times exp(slope · follow), is close to the variance of the log odds.
    """

    coef: Floats  # (terms, 1)
    slope: float
    shares: Floats  # (K,)
    shift: Floats
    dispersion: Floats

    @classmethod
    def single(cls, coef: Floats, slope: float, dispersion: float) -> BetaMixture:
        """One component."""
        return cls(coef[:, None], float(slope), np.ones(1), np.zeros(1), np.array([dispersion]))

    @property
    def size(self) -> int:
        return len(self.shares)

    def shapes(self, units: Units) -> tuple[Floats, Floats]:
        """(K, n) each."""
        odds = units.centre(self.coef).T + self.shift[:, None]
        return _shapes(odds, self.dispersion[:, None] * units.spread(self.slope).T)

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        (a, b), (hits, misses) = self.shapes(units), _counts(units)
        density = np.zeros_like(a)
        if self.size > 1 or loss is not None:
            density = _likelihood(a, b, hits, misses)[0] + np.log(self.shares)[:, None]
        weight, loglik = normalise(density)
        total = a + b + hits + misses
        mean = (a + hits) / total
        var = mean * (b + misses) / total / (total + 1)
        return Posterior(weight[:, None], mean[:, None], var[:, None], loglik)

    def moments(self) -> tuple[Floats, Floats]:
        """The log odds of the mean rate, and the dispersion of a beta with the same variance."""
        rates = expit(self.coef[0] + self.shift)
        mean, range_ = self.shares @ rates, rates * (1 - rates)
        within = self.dispersion * range_**2 / (1 + self.dispersion * range_)
        share = self.shares @ (within + (rates - mean) ** 2) / (mean * (1 - mean))
        dispersion = share / (1 - share) / (mean * (1 - mean))
        return np.vstack([[logit(mean)], self.coef[1:]]), np.array([[dispersion]])

    def guarded(self, variances: Floats, share: float) -> BetaMixture:
        shares = np.concatenate([self.shares, share * _GUARD_SHARES])
        shift = np.concatenate([self.shift, np.zeros(2)])
        dispersion = np.concatenate([self.dispersion, _GUARD_DISPERSIONS])
        return replace(self, shares=shares / shares.sum(), shift=shift, dispersion=dispersion)


@dataclass(frozen=True)
class BetaBinomial(Family):
    """One beta, by maximum likelihood."""

    @property
    def name(self) -> str:
        return "beta-binomial"

    def fit(self, training: Training) -> list[Prior]:
        pilot, count = training.pilot, training.weightings
        on_pilot = _objective(InMemory(pilot), len(pilot))
        if training.parent:
            start = _parameters(self.priors(training.parent)[0])
            start[-2] = max(start[-2], 0.1)
        else:
            scan = np.zeros((12, training.goal.terms(self.follows) + 2))
            scan[:, 0], scan[:, -2] = _first_centre(training), np.geomspace(0.03, 10, 12)
            start = scan[on_pilot(scan, np.zeros(12, int))[0].argmin()]
        inverse = np.tile(self._inverse_curvature(training, start), (count, 1))
        tolerance = 1e-3 if training.parent else 1e-6
        found = minimise(on_pilot, np.tile(start, (count, 1)), tolerance, inverse)
        if len(pilot) < training.census.used:
            found.point[:, -2] = np.maximum(np.abs(found.point[:, -2]), 0.03)
            on_all = _objective(training.source, training.census.used)
            inverse = self._inverse_curvature(training, found.point[0])[None]
            # Passes over a cluster are dear, and its blend rests on a random sample anyway.
            tolerance = 3e-3 if isinstance(training.source, Partitioned) else 1e-5
            found = minimise(on_all, found.point, tolerance, inverse)
        if not training.parent and not found.converged.all():
            warn("The beta-binomial prior did not converge, so the estimates may be poor.")
        return [
            BetaMixture.single(point[:-2], point[-1], _LEAST_DISPERSION + point[-2] ** 2)
            for point in found.point
        ]

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> list[Prior]:
        """The dispersion from its posterior on a grid, then the centre from a normal."""
        fit, units = self.priors(training)[0], training.refit_sample
        best, scale_up = _parameters(fit), training.census.used / len(units)
        information = _information(units, fit) * scale_up
        se = np.sqrt(2 / (information @ information / scale_up))
        steps = np.linspace(np.arcsinh(-fit.dispersion[0] / se), np.arcsinh(100 / se + 12), 48)
        grid = np.maximum(fit.dispersion[0] + se * np.sinh(steps), 0)
        if scale_up > 1:
            log_density = -0.5 * np.sinh(steps) ** 2
        else:
            scan = np.tile(best, (len(grid), 1))
            scan[:, -2] = np.sqrt(grid)
            value = _objective(InMemory(units), 1)(scan, np.zeros(len(grid), int))[0]
            log_density = -value - 0.5 * np.log(grid + 0.1) - 0.5 * np.log1p(grid)
        dispersions = grid_quantiles(grid, log_density, stratified(count, 1, rng)[:, 0])

        design, draws = units.design(len(fit.coef)), []
        normals = balanced_normals(count, len(fit.coef) + 1, rng)
        signal = (information / scale_up * fit.dispersion[0]) ** 2 * scale_up
        slope_sd = (signal.sum() / 2 + 4) ** -0.5 * bool(self.follows)
        for dispersion, normal in zip(dispersions + _LEAST_DISPERSION, normals, strict=True):
            draw = BetaMixture.single(best[:-2], best[-1] + slope_sd * normal[-1], dispersion)
            precision = design.T * _information(units, draw) @ design * scale_up
            root = np.linalg.cholesky(precision + np.eye(len(precision)) / 2)
            error = np.linalg.solve(root.T, normal[:-1]) * (training.goal.toward != "fixed")
            draws.append(replace(draw, coef=draw.coef + error[:, None]))
        return list(draws)

    def priors(self, training: Training) -> list[BetaMixture]:
        """The fitted prior under each weighting."""
        return cast(list[BetaMixture], training.fitted(self))

    def _inverse_curvature(self, training: Training, point: Floats) -> Floats:
        """A first guess. Zero for a parameter that is held fixed, which BFGS then never moves."""
        prior = BetaMixture.single(point[:-2], point[-1], point[-2] ** 2 + _LEAST_DISPERSION)
        information, floor = _information(training.pilot, prior), 0.3 / len(training.pilot)
        signal = np.mean((information * point[-2]) ** 2)
        inverse = np.full(
            len(point), (training.goal.toward == "fitted") / (information.mean() + floor)
        )
        inverse[-2] = 1 / (2 * signal + floor)
        inverse[-1] = bool(self.follows) / (signal * point[-2] ** 2 / 2 + floor)
        return inverse


@dataclass(frozen=True)
class BetaAtoms(Family):
    """Narrow betas on a grid of log odds: the smooth NPMLE for counts."""

    @property
    def name(self) -> str:
        return "beta mixture"

    def fit(self, training: Training) -> list[Prior]:
        singles = BetaBinomial(follows=self.follows).priors(training)
        return [
            _fit_atoms(training.sample, training.weights(weighting), single)
            for weighting, single in enumerate(singles)
        ]


def _fit_atoms(units: Units, weight: Floats, single: BetaMixture) -> BetaMixture:
    units, weight = _bin_counts(units, weight, single)
    hits, misses = _counts(units)
    observed = np.log((hits + 0.5) / (misses + 0.5)) - units.centre(single.coef)[:, 0]
    low = min(observed[misses > 0].min(initial=0), -3)
    high = max(observed[hits > 0].max(initial=0), 1)
    best = single
    best_score = weight @ _likelihood(*single.shapes(units), hits, misses)[0][0] - 2
    for width in min(np.sqrt(single.dispersion[0]), 1.5) * np.array([0.6, 0.3, 0.12]):
        gap = max(width, (high - low) / 60)
        shift = gap * np.arange(np.floor(low / gap), np.ceil(high / gap) + 1)
        atoms = replace(single, shift=shift, dispersion=np.full(len(shift), width**2))
        found = best_proportions(_likelihood(*atoms.shapes(units), hits, misses)[0], weight)
        kept = found.shares > 1e-12
        if (score := found.loglik - kept.sum()) > best_score:
            shares, dispersion = found.shares[kept], atoms.dispersion[kept]
            best = replace(atoms, shares=shares, shift=shift[kept], dispersion=dispersion)
            best_score = score
    return best


def _bin_counts(units: Units, weight: Floats, prior: BetaMixture) -> tuple[Units, Floats]:
    """One unit to stand for all those with nearly the same counts and centre."""
    units, weight = units.take(weight > 0), weight[weight > 0]
    traits = [*(np.log1p(count) for count in _counts(units)), units.centre(prior.coef)[:, 0]]
    key = np.round(np.array(traits) / 0.04).T @ np.array([1, 1e4, 1e8])
    _, first, index = np.unique(key, return_index=True, return_inverse=True)
    return units.take(first), np.bincount(index, weight)


def _counts(units: Units) -> tuple[Floats, Floats]:
    seen, hits = units.seen[:, 0], units.successes[:, 0]
    return np.where(seen, hits, 0), np.where(seen, units.trials[:, 0] - hits, 0)


def _shapes(log_odds: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
    odds = np.exp(np.clip(log_odds, -40, 40))
    return (1 + odds) / dispersion, (1 + 1 / odds) / dispersion


def _likelihood(
    a: Floats, b: Floats, hits: Floats, misses: Floats
) -> tuple[Floats, Floats, Floats]:
    """The log-likelihood, less the binomial coefficient, and its derivatives in `a` and `b`."""
    value, derivative = np.empty((2, 3, *a.shape))
    for part, (base, steps) in enumerate([(a, hits), (b, misses), (a + b, hits + misses)]):
        log_rising(np.ascontiguousarray(base), steps, value[part], derivative[part])
    in_a, in_b = derivative[:2] - derivative[2]
    return value[0] + value[1] - value[2], in_a, in_b


def _information(units: Units, prior: BetaMixture) -> Floats:
    """(n,): what each unit tells about the log odds of a single beta's centre."""
    rate = expit(units.centre(prior.coef)[:, 0])
    binomial = sum(_counts(units)) * rate * (1 - rate)
    return binomial / (1 + binomial * prior.dispersion[0] * units.spread(prior.slope)[:, 0])


def _parameters(prior: BetaMixture) -> Floats:
    return np.array([*prior.coef[:, 0], np.sqrt(prior.dispersion[0]), prior.slope])


def _first_centre(training: Training) -> float:
    if training.goal.toward == "fixed":
        return float(logit(np.clip(np.sin(training.goal.centre[0]) ** 2, 1e-12, 1 - 1e-12)))
    if training.goal.toward == "mean":

        def rates(units: Units) -> Floats:
            hits, misses = _counts(units)
            return (hits / np.maximum(hits + misses, 1)).sum()

        mean = training.source.reduce(rates) / training.census.used
        return float(logit(np.clip(mean, 1e-12, 1 - 1e-12)))
    hits, misses = _counts(training.pilot)
    return float(np.log((hits.sum() + 0.5) / (misses.sum() + 0.5)))


def _objective(source: Source[Units], count: int) -> Objective:
    """Minus the log-likelihood per unit, in (coefficients, √dispersion, slope)."""

    def evaluate(point: Floats, weighting: Ints) -> tuple[Floats, Floats]:
        coef, root, slope = point[:, :-2], point[:, -2:-1], point[:, -1:]

        def block(units: Units) -> tuple[Floats, Floats]:
            design = units.design(coef.shape[1])
            follow = units.follow.T if units.follow.shape[1] else np.zeros((1, len(units)))
            weight = units.weights.T[weighting] if units.weights.shape[1] else 1.0
            base = _LEAST_DISPERSION + root**2
            dispersion = base * np.exp(slope * follow)
            a, b = _shapes(coef @ design.T, dispersion)
            value, in_a, in_b = _likelihood(a, b, *_counts(units))
            in_odds = weight * (in_a * (a - 1 / dispersion) - in_b * (b - 1 / dispersion))
            in_log = -weight * (in_a * a + in_b * b)
            in_root = in_log.sum(axis=1, keepdims=True) * 2 * root / base
            gradient = [in_odds @ design, in_root, (in_log * follow).sum(axis=1)]
            return (weight * value).sum(axis=1), np.column_stack(gradient)

        value, gradient = source.reduce(block, size=max(2**16 // len(point), 512))
        sds = np.array([np.inf, *[_COEFFICIENT_SD] * (coef.shape[1] - 1), 10, SLOPE_SD])
        penalty = ((point / sds) ** 2).sum(axis=1) / 2
        penalty += _PSEUDO_EVENTS * (np.logaddexp(0, coef[:, 0]) + np.logaddexp(0, -coef[:, 0]))
        pull = point / sds**2
        pull[:, 0] = _PSEUDO_EVENTS * np.tanh(coef[:, 0] / 2)
        return (penalty - value) / count, (pull - gradient) / count

    return evaluate
