"""Mixed models of yes/no rows and counts, by Laplace's approximation, as in lme4's glmer.

Each pass over the rows makes a linear model of them at the present effects. Laplace's determinant
also moves with the effects, through the rows' weights, and that slope is the model's `tilt`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.mixed.components import (
    ROUGH,
    Components,
    Tolerance,
    search_components,
    warn_of_no_convergence,
)
from shrinkwise.mixed.elimination import LevelSolver
from shrinkwise.mixed.equations import Assumptions, Effects, MixedEquations, Solution
from shrinkwise.mixed.links import CanonicalLink
from shrinkwise.mixed.rows import MixedRows, Observations
from shrinkwise.mixed.sums import BlockSums, OuterTerms, indicators, level_spans

_MOST_PASSES = 100
_LEAST_MOVE = 1e-3  # in standard errors; a smaller one is the last, whatever the tolerance
# A step that leaves the deviance worse by this share, and this much more, went too far. The tilt
# alone can cost it a little.
_WORSE_SHARE, _WORSE = 0.05, 10.0
_LONGEST_STEP = 3.0  # of a level or the intercept: the linear model of a far count overshoots
# With rare events the variances and the tilt chase each other. So a step that takes back more than
# this share of the last one halves the length of the next, which then recovers at this rate.
_MOST_TAKEN_BACK, _RECOVERY = 0.5, 1.1
_MOST_LEVERAGE_WORK = 2**29  # multiplications; past this, a row's effects count as uncorrelated

Leverage = Callable[[Observations], Floats]  # the variance of each row's Zu


class Residuals(NamedTuple):
    """Sums over the rows, which show whether they vary more than their family does."""

    pearson: float  # of each squared residual over its variance
    squares: float
    variances: float


class _Linearised(NamedTuple):
    """The sums of one pass."""

    sums: BlockSums
    tilt: Effects
    deviance: float  # up to a constant
    residuals: Residuals


class LaplaceFit(NamedTuple):
    """The last linear model, and the rows' residuals."""

    components: Components
    residuals: Residuals


@dataclass(frozen=True)
class LaplaceModel:
    """Rows, and the terms that are constant within their first factor."""

    rows: MixedRows
    outer: OuterTerms
    link: CanonicalLink
    overall: float  # the linear predictor of all rows pooled, at which the search starts
    most_leverage: float = np.inf  # that a row is taken to have, in the tilt

    def fit(
        self, assumptions: Assumptions, tolerance: Tolerance, start: Components | None = None
    ) -> LaplaceFit:
        """Failure to converge gives a warning."""
        expansion = self.outer.expansion(sum(self.rows.sizes))
        found, last, tilt, last_step, length = start, None, None, None, 1.0
        effects = start.solution.effects if start else self._pooled(expansion)
        for _ in range(_MOST_PASSES):
            leverage = self._leverage(found.solution.solver, expansion) if found else None
            point = self._for_rows(effects, expansion)
            linear = self.rows.reduce(
                partial(_linearise, self.link, self.rows.sizes, point, leverage, self.most_leverage)
            )
            if found and last and _is_worse(found.solution, effects, linear.deviance, *last):
                effects = _part_way(last[0], effects, 1 / 2)
                continue
            sums = self.outer.extended(linear.sums.finished())
            tilt = _part_way(tilt or linear.tilt, linear.tilt, length)
            equations = MixedEquations(sums, assumptions, self._for_all(tilt, expansion))
            ratios = found.solution.ratios if found else None
            inner = tolerance if last and tolerance.errors < _LEAST_MOVE else ROUGH
            found, has_converged = search_components(equations, inner, ratios)
            step, goal = _standardised_step(effects, found.solution), found.solution.effects
            if leverage and np.abs(step).max() < length * max(tolerance.errors, _LEAST_MOVE):
                break
            turns_back = last_step is not None and _turns_back(step, last_step)
            length = length / 2 if turns_back else min(length * _RECOVERY, 1.0)
            last, last_step = (effects, linear.deviance), step if leverage else None
            farthest = np.abs(
                np.append(goal.levels - effects.levels, goal.coef[0] - effects.coef[0])
            ).max()
            effects = _part_way(effects, goal, min(length, _LONGEST_STEP / (farthest + TINY)))
        else:
            has_converged = False
        assert found is not None
        if not has_converged:
            warn_of_no_convergence(equations)
        return LaplaceFit(found, linear.residuals)

    def _pooled(self, expansion: sparse.csr_array) -> Effects:
        width = self.rows.width + self.outer.columns.shape[1]
        return Effects(np.zeros(expansion.shape[1]), self.overall * np.eye(width)[0])

    def _for_rows(self, effects: Effects, expansion: sparse.csr_array) -> Effects:
        """With the outer terms folded into the first factor."""
        levels, width = expansion @ effects.levels, self.rows.width
        levels[: len(self.outer.columns)] += self.outer.columns @ effects.coef[width:]
        return Effects(levels, effects.coef[:width])

    def _for_all(self, slope: Effects, expansion: sparse.csr_array) -> Effects:
        """The transpose of `_for_rows`."""
        outer = slope.levels[: len(self.outer.columns)] @ self.outer.columns
        return Effects(expansion.T @ slope.levels, np.append(slope.coef, outer))

    def _leverage(self, solver: LevelSolver, expansion: sparse.csr_array) -> Leverage:
        sizes = self.rows.sizes
        links = [np.diff(each.indptr).astype(float) for each in solver.blocks.values()]
        work = sum((each**3).sum() for each in links)
        if len(sizes) > 1 and solver.is_exact and work < _MOST_LEVERAGE_WORK:

            def exact(rows: Observations) -> Floats:
                own = sparse.hstack(list(map(indicators, rows.codes, sizes)), format="csr")
                return solver.covariances(own @ expansion)

            return exact
        variances = solver.covariances(expansion) if self.outer.factors else solver.variances
        by_factor = [variances[span] for span in level_spans(sizes)]
        return lambda rows: np.sum(list(map(np.take, by_factor, rows.codes)), axis=0)


def _linearise(
    link: CanonicalLink,
    sizes: tuple[int, ...],
    effects: Effects,
    leverage: Leverage | None,
    most_leverage: float,
    rows: Observations,
) -> _Linearised:
    predictor = rows.predictor(effects, sizes)
    mean = link.mean(predictor)
    variance = link.variance(mean) + TINY
    weight, residual = rows.weights * variance, rows.response - mean
    working = residual / variance
    deviance = 2 * rows.weights @ (link.cumulant(predictor) - rows.response * predictor)
    scores = rows.weights * residual
    residuals = Residuals(float(scores @ working), float(scores @ scores), float(weight.sum()))
    slope = np.zeros(len(mean))
    if leverage:
        slope = weight * link.skew(mean) * np.minimum(leverage(rows), most_leverage)
    by_level = np.concatenate(list(map(np.bincount, rows.codes, [slope] * len(sizes), sizes)))
    tilt = Effects(by_level, rows.columns[:-1] @ slope)
    rows.columns[-1] = predictor - rows.offset + working
    sums = BlockSums.of(rows.columns, weight, rows.codes, sizes)
    return _Linearised(sums, tilt, float(deviance), residuals)


def _is_worse(
    solution: Solution, effects: Effects, deviance: float, last: Effects, last_deviance: float
) -> bool:
    def penalty(point: Effects) -> float:
        return solution.precision @ point.levels**2 + solution.equations.ridge @ point.coef**2

    allowed = _WORSE + _WORSE_SHARE * penalty(effects)
    return not deviance + penalty(effects) < last_deviance + penalty(last) + allowed


def _part_way(start: Effects, goal: Effects, share: float) -> Effects:
    return Effects(*(a + share * (b - a) for a, b in zip(start, goal, strict=True)))


def _standardised_step(before: Effects, solution: Solution) -> Floats:
    """That of each effect, in its standard errors."""
    variances = np.append(solution.variances, (solution.coef_root**2).sum(axis=1))
    return (np.concatenate(solution.effects) - np.concatenate(before)) / np.sqrt(variances + TINY)


def _turns_back(step: Floats, last: Floats) -> bool:
    return bool(-step @ last > _MOST_TAKEN_BACK * last @ last)
