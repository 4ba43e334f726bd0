"""The six estimators that lie on the line from the sub-model to the full model.

Each puts the weight 1 - a / ψ on the full model when the statistic ψ is above a threshold, and
0 otherwise.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

FEWEST_TO_SHRINK = 3  # restrictions: with fewer, no estimator dominates least squares


@dataclass(frozen=True)
class SubModelTest:
    """A way to test the sub-model against the full model."""

    name: str
    is_chi_square: bool = False  # the noise variance has the divisor n, and is taken as known
    is_exact: bool = False  # ψ / q has the F law itself, which corrects Stein's constant
    is_robust: bool = False  # ψ is Wald's, with a sandwich covariance


F_TEST = SubModelTest("F", is_exact=True)
CHI_SQUARE_TEST = SubModelTest("chisq", is_chi_square=True)
ROBUST_TEST = SubModelTest("robust", is_robust=True)
TESTS = {test.name: test for test in (F_TEST, CHI_SQUARE_TEST, ROBUST_TEST)}


@dataclass(frozen=True)
class WeightRule:
    """How the statistic ψ for some restrictions turns into a weight on the full model."""

    restrictions: int  # q, such as the number of doubtful columns
    test: SubModelTest
    df: float = math.inf
    alpha: float = 0.05

    def constant(self) -> float:
        """Stein's c. It is 0 below three restrictions, where shrinking gains nothing."""
        correction = 1 / (1 + 2 / self.df) if self.test.is_exact else 1.0
        return max(self.restrictions - 2, 0) * correction

    def critical_value(self) -> float:
        """The ψ above which the pretest rejects the sub-model."""
        from scipy import special

        count = self.restrictions
        if self.test.is_chi_square or self.df == math.inf:
            return float(special.chdtri(count, self.alpha))
        return count * float(special.fdtri(count, self.df, 1 - self.alpha))

    def p_value(self, statistic: float) -> float:
        """The chance of a larger ψ if a sub-model fixed in advance were true."""
        from scipy import special

        count = self.restrictions
        if self.test.is_chi_square or self.df == math.inf:
            return float(special.chdtrc(count, statistic))
        return float(special.fdtrc(count, self.df, statistic / count))

    def shape(self, kind: SteinType) -> tuple[float, float]:
        """The a and t for which the weight is 1 - a / ψ when ψ > t, and 0 otherwise."""
        return self.constant() if kind.shrinks else 0.0, kind.threshold(self)

    def weight(self, kind: SteinType, statistic: float) -> float:
        """The weight w on the full model."""
        if kind.fixed_weight is not None:
            return kind.fixed_weight
        if self.restrictions == 0:
            return 1.0
        constant, threshold = self.shape(kind)
        if constant == threshold == 0:
            return 1.0
        return 1 - constant / statistic if statistic > threshold else 0.0


@dataclass(frozen=True)
class SteinType:
    """One of the six estimators."""

    name: str
    threshold: Callable[[WeightRule], float]
    shrinks: bool = False  # whether a is Stein's constant rather than 0
    fixed_weight: float | None = None  # of the two that ignore the test
    dominates: bool = False  # whether its risk is proven to be below the full model's


def _zero(rule: WeightRule) -> float:
    return 0.0


def _infinity(rule: WeightRule) -> float:
    return math.inf


FULL = SteinType("full", _zero, fixed_weight=1.0)
SUB = SteinType("sub", _infinity, fixed_weight=0.0)
STEIN = SteinType("stein", _zero, shrinks=True, dominates=True)
POSITIVE = SteinType("positive", WeightRule.constant, shrinks=True, dominates=True)
PRETEST = SteinType("pretest", WeightRule.critical_value)
IMPROVED_PRETEST = SteinType("improved-pretest", WeightRule.critical_value, shrinks=True)

STEIN_TYPES = {kind.name: kind for kind in (FULL, SUB, STEIN, POSITIVE, PRETEST, IMPROVED_PRETEST)}
STEIN_FAMILY = tuple(STEIN_TYPES)
