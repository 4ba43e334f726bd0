"""The line from a sub-model to the full model, and the test that sets a point on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.estimators.paths import PenaltyPaths
from shrinkwise.regression.estimators.restriction import RestrictedFit, Restriction
from shrinkwise.regression.estimators.selectors import Selection, Selector
from shrinkwise.regression.sums.fold_grams import NONE_HELD, Held
from shrinkwise.theory.stein import F_TEST, SteinType, SubModelTest, WeightRule


class RobustWald(Protocol):
    """What a test needs of the full model's covariances. A robust one takes a pass."""

    def robust_wald(self, contrasts: Floats, gaps: Floats) -> tuple[float, float]:
        """ψ for contrasts that miss their values by `gaps`, and its df. NaN if they have none."""

    def variances_df(self, restriction: Restriction, whole: LeastSquares) -> float:
        """The degrees of freedom that estimated variances leave to the F test of a sub-model."""


@dataclass(frozen=True)
class Line:
    """The working coefficients of the sub-model and the full model, and their test."""

    selection: Selection
    sub: Floats
    full: Floats
    statistic: float
    rule: WeightRule

    @property
    def is_tested(self) -> bool:
        """False if the robust covariance is too poor to test the sub-model."""
        return not math.isnan(self.statistic)

    def weight(self, kind: SteinType) -> float:
        """The weight of one of the six estimators on the full model."""
        if kind.fixed_weight is None and not self.is_tested:
            return 1.0
        return self.rule.weight(kind, self.statistic)

    def at(self, kind: SteinType) -> Floats:
        """The working coefficients of one of the six estimators."""
        weight = self.weight(kind)
        return self.full if weight == 1 else self.sub + weight * (self.full - self.sub)


class Fitter:
    """What the estimators of one regression share: its solvers, its paths and its lines.

    The six Stein-type estimators use the first of `selectors`, and the blend uses them all.
    """

    def __init__(
        self,
        paths: PenaltyPaths,
        selectors: Sequence[Selector],
        test: SubModelTest,
        alpha: float,
        robust: RobustWald,
    ) -> None:
        self.paths, self.validation = paths, paths.validation
        self.selectors, self.selector = selectors, selectors[0]
        self._test, self._alpha, self._robust = test, alpha, robust

    def classical_on(self, paths: PenaltyPaths, selectors: Sequence[Selector]) -> Fitter:
        """That of another design, with the F test, which takes no pass over the rows."""
        return Fitter(paths, selectors, F_TEST, self._alpha, self._robust)

    def tuned_point(self, selector: Selector, held: Held = NONE_HELD) -> int:
        """Where on its penalty's path a selector selects, or 0 if it has no penalty."""
        return self.paths.best_point(selector.penalty, held) if selector.penalty else 0

    def wald(self, contrasts: Floats, gaps: Floats) -> float:
        """ψ for the full model's contrasts, with the covariance that the test uses."""
        if self._test.is_robust:
            return self._robust.robust_wald(contrasts, gaps)[0]
        whole = self.validation.whole
        step = np.linalg.lstsq(contrasts @ whole.inverse_root, gaps)[0]
        return float(step @ step) * whole.df / whole.error

    def main_line(self) -> Line:
        """The line of the six estimators, on all rows."""
        return self.line(self.selector, self.tuned_point(self.selector), NONE_HELD)

    def line(self, selector: Selector, point: int, held: Held) -> Line:
        """Find a sub-model and test it, on the rows outside `held`."""
        key = ("line", selector.name, point, held)
        return self.validation.once(
            key, lambda: self._tested(selector.select(self.paths, point, held), held)
        )

    def _tested(self, selection: Selection, held: Held) -> Line:
        solver, full = self.validation.solver(held), self.validation.full(held)
        sub = self._sub_model(selection.restriction, held)
        if self._test.is_robust and sub.restrictions:
            matrix, values = selection.restriction.equations(solver)
            statistic, df = self._robust.robust_wald(matrix, matrix @ full - values)
            # A fold has no residuals of its own: all rows' covariance is scaled to its size.
            statistic *= solver.count / solver.working.count
        else:
            by_count = self._test.is_chi_square and solver.expansion is None
            divisor = solver.count if by_count else solver.df
            statistic = sub.extra_error * divisor / solver.error
            limit = self._robust.variances_df(selection.restriction, self.validation.whole)
            df = min(solver.noise_df, limit)
        rule = WeightRule(sub.restrictions, self._test, df, self._alpha)
        return Line(selection, sub.coefficients, full, statistic, rule)

    def _sub_model(self, restriction: Restriction, held: Held) -> RestrictedFit:
        """Its extra error is in deviance, so that ψ is the likelihood ratio."""
        solver = self.validation.solver(held)
        sub = restriction.fit(solver)
        if solver.expansion is None or not sub.restrictions:
            return sub
        own = self.validation.solver_for(lambda each: restriction.fit(each).coefficients, held)
        coefficients = restriction.fit(own).coefficients
        extra = own.penalised_deviance(coefficients) - solver.penalised_deviance(solver.full)
        return RestrictedFit(coefficients, max(extra, 0.0), sub.restrictions)
