"""The prior variances of penalised columns, by Newton's method on the restricted likelihood.

Column c has the variance Σ_g φ_g loadings[g, c] times the noise's, and so one over that for its
penalty. The search is in ρ = log(1 + φ), with φ = 1 where a component adds as much to the fitted
sum of squares as one row's noise. That is linear near 0, which it can reach, and a log beyond.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import warn
from shrinkwise.core.triangles import factorise, inverse_of_gram, solve_upper

LEAST_ERROR_SHARE = 1e-13  # of the straight line's error, so that a perfect curve has a logarithm
_ABSENT = 1e-6  # the least ρ, at which the derivatives still have ten digits
_NEAR_ABSENT = 1.0  # a larger ρ is at most halved: a leap to 0 may pass over a better minimum
_HIGHEST = 40.0
_LONGEST_STEP, _MOST_HALVINGS, _MOST_STEPS = 4.0, 12, 100
_LEAST_CURVATURE = 1e-3  # for directions in which components stand in for each other
_SETTLED_DEVIANCE = 1e-3  # a step that promises less is taken unchecked, and is the last


@dataclass(frozen=True)
class VarianceProblem:
    """Minimise -2 log restricted likelihood + Σ_g prices[g] ρ_g.

    A price of κ acts as κ more degrees of freedom, so that a component stays at 0 until the
    evidence for it is that much stronger.
    """

    reduced: Floats  # the Gram matrix of the columns and the response, less the unpenalised ones
    loadings: Floats  # (components, columns)
    prices: Floats
    df: float

    @cached_property
    def unit_loadings(self) -> Floats:
        """The loadings of φ."""
        sizes = self.loadings @ self._information
        return self.loadings / np.where(sizes > 0, sizes, np.inf)[:, None]

    @property
    def _information(self) -> Floats:
        return np.maximum(self.reduced.diagonal()[:-1], 0)

    def _wiggly(self) -> Floats:
        """Where half of each component's columns are learned. From 0, fine detail is not found."""
        each = (sizes[sizes > 0] for sizes in self.unit_loadings * self._information)
        return np.array([np.log1p(1 / np.median(sizes)) if len(sizes) else 0.0 for sizes in each])

    def solve(self, start: Floats | None = None) -> Floats:
        """The best ρ, which is exactly 0 for a component that is not wanted."""
        if not self.reduced[-1, -1] > 0:
            return np.zeros(len(self.prices))
        starts = [self._wiggly() if start is None else start]
        if start is None and self.prices.any():
            # A free component can crowd out a priced one that would do better, and the reverse.
            starts.append(np.where(self.prices > 0, starts[0], 0.0))
        _, logs = min(map(self._descend, starts), key=lambda found: found[0])
        return np.where(logs > _ABSENT, logs, 0.0)

    def _descend(self, start: Floats) -> tuple[float, Floats]:
        """The nearest minimum, and its ρ."""
        point = _Point(self, _bounded(start))
        if not np.isfinite(point.deviance):
            point = _Point(self, _bounded(np.zeros(len(start))))
        logs = point.logs
        for _ in range(_MOST_STEPS):
            step, gain = point.newton_step()
            if gain < _SETTLED_DEVIANCE:
                logs = _bounded(point.logs + step) if abs(step).max() < 1 else point.logs
                break
            trials = (_Point(self, _bounded(logs + step / 2**at)) for at in range(_MOST_HALVINGS))
            better = next((trial for trial in trials if trial.deviance < point.deviance), None)
            if better is None:
                break
            point, logs = better, better.logs
        else:
            warn(
                "The smoothness of the splines did not settle, as when their columns carry the "
                "same information. Leave one out, or give it a size with intervals=."
            )
        return point.deviance, logs

    def variances(self, logs: Floats) -> Floats:
        """Each column's, at these ρ."""
        return np.expm1(logs) @ self.unit_loadings


def _bounded(logs: Floats) -> Floats:
    return np.clip(logs, _ABSENT, _HIGHEST)


class _Point:
    """The criterion at one ρ, from the columns scaled by their prior standard deviations."""

    def __init__(self, problem: VarianceProblem, logs: Floats) -> None:
        self.problem, self.logs, reduced = problem, logs, problem.reduced
        self.variances = np.maximum(problem.variances(logs), np.finfo(float).tiny)
        sds = np.sqrt(self.variances)
        information = np.multiply(reduced[:-1, :-1], sds, order="C")
        information *= sds[:, None]
        information.flat[:: len(sds) + 1] += 1
        self.root, self.deviance = information, np.inf  # of which only the upper triangle counts
        if not factorise(self.root):
            return
        self.whitened = solve_upper(self.root, sds * reduced[:-1, -1], transposed=True)
        total = reduced[-1, -1]
        self.error = max(total - self.whitened @ self.whitened, LEAST_ERROR_SHARE * total)
        misfit = problem.df * np.log(self.error)
        self.deviance = misfit + 2 * np.log(self.root.diagonal()).sum() + problem.prices @ logs

    def newton_step(self) -> tuple[Floats, float]:
        """A step downhill in the components that are free to move, and the gain it promises."""
        gradient, hessian = self._derivatives()
        is_held = np.where(gradient > 0, self.logs <= _ABSENT, self.logs >= _HIGHEST)
        step, free = np.zeros(len(gradient)), np.flatnonzero(~is_held)
        floors = np.where(self.logs < _NEAR_ABSENT, _ABSENT, self.logs / 2)
        while len(free):
            values, vectors = np.linalg.eigh(hessian[np.ix_(free, free)])
            curvatures = np.maximum(abs(values), _LEAST_CURVATURE)
            lengths = np.clip(gradient[free] @ vectors / curvatures, -_LONGEST_STEP, _LONGEST_STEP)
            step[free] = -vectors @ lengths
            # One that would pass its floor stops there, so the others must not count on more.
            stops = self.logs[free] + step[free] < floors[free]
            stops &= (gradient[free] > 0) | (self.logs[free] <= _ABSENT)
            if not stops.any():
                break
            step[free[stops]] = (floors - self.logs)[free[stops]]
            free = free[~stops]
        return step, float(-gradient @ step / 2)

    def _derivatives(self) -> tuple[Floats, Floats]:
        problem, coefficients = self.problem, solve_upper(self.root, self.whitened)
        learned = -inverse_of_gram(self.root)  # the prior's covariance, I, less the posterior's
        learned.flat[:: len(learned) + 1] += 1
        rates = np.exp(self.logs)[:, None] * problem.unit_loadings / self.variances
        precision = problem.df / self.error
        scores = rates * coefficients
        gains = precision * scores @ coefficients
        gradient = rates @ learned.diagonal() - gains
        hessian = 2 * precision * scores @ learned @ scores.T - rates @ learned**2 @ rates.T
        hessian -= np.outer(gains, gains) / problem.df
        return gradient + problem.prices, hessian + np.diag(gradient)
