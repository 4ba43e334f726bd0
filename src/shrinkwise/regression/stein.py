"""The six estimators that lie on the line from the sub-model to the full model."""

from __future__ import annotations

import math
from dataclasses import dataclass

STEIN_FAMILY = ("full", "sub", "stein", "positive", "pretest", "improved-pretest")


@dataclass(frozen=True)
class WeightRule:
    """How the statistic ψ for `doubtful` columns turns into a weight on the full model."""

    doubtful: int
    test: str  # "F", "chisq" or "robust"
    df: float = math.inf
    alpha: float = 0.05

    @property
    def constant(self) -> float:
        """Stein's c. It is 0 below three doubtful columns, where shrinking gains nothing."""
        correction = self.df / (self.df + 2) if self.test == "F" else 1.0
        return max(self.doubtful - 2, 0) * correction

    @property
    def critical_value(self) -> float:
        """The ψ above which the pretest rejects the sub-model."""
        from scipy import special

        if self.test == "chisq":
            return float(special.chdtri(self.doubtful, self.alpha))
        return self.doubtful * float(special.fdtri(self.doubtful, self.df, 1 - self.alpha))

    def p_value(self, statistic: float) -> float:
        """The chance of a larger ψ if a sub-model fixed in advance were true."""
        from scipy import special

        if self.test == "chisq":
            return float(special.chdtrc(self.doubtful, statistic))
        return float(special.fdtrc(self.doubtful, self.df, statistic / self.doubtful))

    def shape(self, estimator: str) -> tuple[float, float]:
        """The a and t for which the weight is 1 - a / ψ when ψ > t, and 0 otherwise."""
        shrinks = estimator in ("stein", "positive", "improved-pretest")
        constant = self.constant if shrinks else 0.0
        if estimator.endswith("pretest"):
            return constant, self.critical_value
        return constant, {"sub": math.inf, "positive": constant}.get(estimator, 0.0)

    def weight(self, estimator: str, statistic: float) -> float:
        """The weight w on the full model."""
        if self.doubtful == 0:
            return float(estimator != "sub")
        constant, threshold = self.shape(estimator)
        if constant == threshold == 0:
            return 1.0
        return 1 - constant / statistic if statistic > threshold else 0.0
