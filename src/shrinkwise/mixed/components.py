"""The factors' variances, by average-information REML or ML (Gilmour, Thompson and Cullis 1995)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.core.errors import ShrinkwiseError, warn
from shrinkwise.mixed.equations import Effects, MixedEquations, Solution

# A variance lies between these multiples of a typical level's noise. The first stands for 0.
_LEAST_SIGNAL, _MOST_SIGNAL = 1e-7, 1e10
# Where other factors add much to that noise, 0 is this share of the whole. Less would be rounding.
_LEAST_SHARE = 1e-10
_NEAR_BOUND = 10.0  # bounds move during a search, so a variance within this multiple is at one
_MOST_STEPS = 100
_MOST_GROWTH = 0.9  # a step multiplies a level's marginal variance by at most 1 / (1 − this)
_SECANT_FROM = 0.3  # after a shorter step, the gradient's change corrects the information
_DAMPING = 0.5  # of the steps, each time that one overshoots
_LEAST_FREEDOM = 1e-6  # a factor whose levels have less between them is explained by X
_ROUNDING = 1e-13  # of the response's sum of squares


class Tolerance(NamedTuple):
    """A search ends when its next step is below either of these."""

    relative: float  # in each level's marginal variance
    errors: float  # in standard errors


# The first agrees with other programs to their last digits. No interval shows the second's error.
EXACT, ROUGH = Tolerance(2e-6, 0.0), Tolerance(1e-4, 0.05)


@dataclass(frozen=True, eq=False)
class Components:
    """A solution, with the slope and curvature of its deviance in the variance ratios."""

    solution: Solution

    @property
    def ratios(self) -> Floats:
        """Each factor's variance over `scale`, and exactly 0 at its bound."""
        ratios = self.solution.ratios
        return np.where(ratios < _NEAR_BOUND * self.least_ratios, 0.0, ratios)

    @property
    def least_ratios(self) -> Floats:
        """Those that stand for 0."""
        noise = _typical_noise(self.solution.equations)
        return np.maximum(_LEAST_SIGNAL * noise, _LEAST_SHARE * self.marginals)

    @property
    def variances(self) -> Floats:
        """Each factor's."""
        return self.ratios * self.solution.scale

    @cached_property
    def scores(self) -> Floats:
        """Z'Py: what each level's data say against its prior, whose variance is `informations`."""
        return self.solution.precision * self.solution.effects.levels

    @cached_property
    def informations(self) -> Floats:
        """The diagonal of Z'PZ: 1 over each level's marginal variance, given all other data."""
        solution, precision = self.solution, self.solution.precision
        is_restricted = solution.equations.assumptions.is_restricted
        variances = solution.variances if is_restricted else solution.solver.variances
        return np.maximum(precision * (1 - precision * variances), 0)

    @cached_property
    def marginals(self) -> Floats:
        """For each factor, a typical level's variance and its noise together."""
        return self._by_factor(self.informations) / (self._by_factor(self.informations**2) + TINY)

    @cached_property
    def freedom(self) -> Floats:
        """For each factor, about how many levels measure its variance."""
        return self._by_factor(self.informations) * self.marginals

    @cached_property
    def gradient(self) -> Floats:
        """Of the deviance."""
        solution = self.solution
        terms = self.informations - self.scores**2 / solution.scale
        if tilt := solution.equations.tilt:
            moved = solution.solver.solve(tilt.levels[:, None])[:, 0]
            terms += moved * solution.precision * self.scores
        return self._by_factor(terms)

    @cached_property
    def curvature(self) -> Floats:
        """The average information of the deviance, with any `scale` profiled out."""
        solution, equations = self.solution, self.solution.equations
        scores = np.zeros((len(self.scores), len(solution.ratios)))
        for factor, span in enumerate(solution.sums.spans):
            scores[span, factor] = self.scores[span]
        scaled_scores = solution.precision[:, None] * scores
        no_coef = np.zeros((len(solution.effects.coef), scores.shape[1]))
        moved = solution.inverse_times(Effects(scaled_scores, no_coef)).levels
        curvature = scaled_scores.T @ (scores - moved) / solution.scale
        if not equations.assumptions.knows_scale:
            squares = self._by_factor(self.scores**2) / solution.scale
            curvature -= np.outer(squares, squares) / equations.freedom
        return (curvature + curvature.T) / 2

    def _by_factor(self, values: Floats) -> Floats:
        return np.array([values[span].sum() for span in self.solution.sums.spans])


def fit_components(
    equations: MixedEquations, tolerance: Tolerance, start: Floats | None = None
) -> Components:
    """The variances of least deviance. Failure to converge gives a warning."""
    found, has_converged = search_components(equations, tolerance, start)
    if not has_converged:
        warn_of_no_convergence(equations)
    return found


def warn_of_no_convergence(equations: MixedEquations) -> None:
    """The one message for any search that runs out of steps."""
    warn(
        f"The variances of {', '.join(map(repr, equations.assumptions.names))} did not converge, "
        "so the estimates may be poor. Look for extreme rows, or leave out a factor that is nearly "
        "the same as another."
    )


def search_components(
    equations: MixedEquations, tolerance: Tolerance, start: Floats | None = None
) -> tuple[Components, bool]:
    """The last point of the search, and whether it converged.

    The deviance itself is never needed, since with many crossed levels it cannot be had.
    """
    noise = _typical_noise(equations)
    low, high = _LEAST_SIGNAL * noise, _MOST_SIGNAL * noise
    ratios = np.clip(moment_ratios(equations) if start is None else start, low, high)
    ratios = np.maximum(ratios, _LEAST_SHARE * ratios.max())
    is_held = np.arange(len(ratios)) < equations.assumptions.held_factors
    last, length = None, 1.0
    for _ in range(_MOST_STEPS):
        here = _checked(Components(equations.solved(ratios)))
        curvature, low = here.curvature, np.where(is_held, ratios, here.least_ratios)
        if last:
            move, change = ratios - last.solution.ratios, here.gradient - last.gradient
            if np.abs(move / here.marginals).max() < _SECANT_FROM:
                curvature = _with_secant(curvature, move, change)
            elif move @ here.gradient > -move @ last.gradient:
                length *= _DAMPING
        step = _newton_step(here, curvature, low, high)
        if not here.solution.solver.is_exact:
            tolerance = ROUGH
        is_small = np.abs(step / here.marginals).max() < tolerance.relative
        if is_small or abs(step @ here.gradient) < 2 * tolerance.errors**2:
            return here, bool((ratios < high / _NEAR_BOUND).all())
        last, ratios = here, np.clip(ratios + length * step, low, high)
    return here, False


def _newton_step(here: Components, curvature: Floats, low: Floats, high: Floats) -> Floats:
    """Bent so as to be exact for a balanced design, and stopped at the bounds."""
    ratios, gradient, size = here.solution.ratios, here.gradient, here.marginals
    # With no spread among the levels the average information is 0, and the expected one is not.
    scaled = curvature * np.outer(size, size) + np.diag(_LEAST_FREEDOM * here.freedom)
    free = ~(((ratios <= low) & (gradient > 0)) | ((ratios >= high) & (gradient < 0)))
    free[: here.solution.equations.assumptions.held_factors] = False
    step, to_zero = np.zeros(len(ratios)), np.minimum(low - ratios, 0) / size
    stopped = np.zeros(len(ratios), bool)
    while free.any():
        free_gradient = size * gradient + scaled[:, stopped] @ to_zero[stopped]
        step[free] = np.linalg.solve(scaled[np.ix_(free, free)], -free_gradient[free])
        step = np.minimum(step, _MOST_GROWTH)
        # Nearly equal factors trade variance, and one cannot take more than the other has.
        if not (beyond := free & (step / (1 - step) < to_zero)).any():
            break
        free, stopped = free & ~beyond, stopped | beyond
    return np.clip(ratios + size * step / (1 - step), low, high) - ratios


def _with_secant(curvature: Floats, move: Floats, change: Floats) -> Floats:
    """One BFGS update, which makes up for what the average information misses among few levels."""
    image = curvature @ move
    if move @ change <= 0 or move @ image <= 0:
        return curvature
    learned = np.outer(change, change) / (move @ change)
    return curvature + learned - np.outer(image, image) / (move @ image)


def _typical_noise(equations: MixedEquations) -> Floats:
    """For each factor, that of a level of average weight."""
    weights = [equations.sums.weights[span] for span in equations.sums.spans]
    return np.array([np.count_nonzero(each) / each.sum() for each in weights])


def moment_ratios(equations: MixedEquations) -> Floats:
    """A start: the spread of each factor's mean residuals, taken out in order of size."""
    sums, kept = equations.sums, equations.kept
    gram = (sums.gram[:-1, :-1] + np.diag(equations.ridge))[np.ix_(kept, kept)]
    coef = np.linalg.solve(gram, sums.gram[kept, -1])
    totals = sums.by_level[:, -1] - sums.by_level[:, kept] @ coef
    squares, freedom = sums.gram[-1, -1] - sums.gram[kept, -1] @ coef, sums.rows - len(kept)
    spreads, noises = np.zeros((2, len(sums.sizes)))
    for factor in np.argsort(sums.sizes):
        span, means = sums.spans[factor], np.zeros(len(totals))
        weight = sums.weights[span]
        np.divide(totals[span], weight, out=means[span], where=weight > 0)
        count = int(np.count_nonzero(weight))
        explained = means[span] @ totals[span]
        spreads[factor], noises[factor] = explained / weight.sum(), count / weight.sum()
        squares, freedom = squares - explained, freedom - count
        totals = totals - sums.between @ means
    if not equations.assumptions.knows_scale:
        spreads /= max(squares, _ROUNDING * sums.gram[-1, -1], TINY) / max(freedom, 1)
    return np.maximum(spreads - noises, noises / 2) if freedom > 0 else spreads / 2


def _checked(here: Components) -> Components:
    solution, equations = here.solution, here.solution.equations
    squares = solution.scale * equations.freedom
    if not (equations.assumptions.knows_scale or squares > _ROUNDING * solution.sums.gram[-1, -1]):
        raise ShrinkwiseError(
            "The factors and terms explain the values exactly, so no noise is left to measure. "
            "Check that no term is a copy of the values, or leave one out."
        )
    # A vast variance can swamp another factor's, so a suspicion is checked at ordinary ones.
    if _unmeasured(here) and (
        names := _unmeasured(Components(equations.solved(_typical_noise(equations))))
    ):
        raise ShrinkwiseError(
            f"The other terms have a coefficient for every level of {names[0]!r}, so its variance "
            "cannot be measured. Leave out the term that repeats it, or use fewer."
        )
    return here


def _unmeasured(here: Components) -> list[str]:
    """The factors whose levels have no information left."""
    solution, sums = here.solution, here.solution.sums
    shares = here.informations * (1 / solution.precision + 1 / (sums.weights + TINY))
    return [
        name
        for name, span in zip(solution.equations.assumptions.names, sums.spans, strict=True)
        if shares[span][sums.weights[span] > 0].sum() < _LEAST_FREEDOM
    ]
