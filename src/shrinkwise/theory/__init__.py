"""Asymptotic bias and risk of the six estimators, and the condition for Stein's to dominate.

The model is y = X₁β₁ + X₂β₂ + ε with doubtful coefficients β₂ = ω / √n. `gram` is the limit of
X'X / n after removing any spline, with the q doubtful columns last.

With `restrict=R` the sub-model is Rβ = r instead, and ω = √n (Rβ − r). The columns are then in any
order, and bias and loss are those of all the coefficients.
"""

from shrinkwise.theory.asymptotics import (
    Dominance,
    bias,
    dominance,
    noncentrality,
    risk,
    risk_curve,
)

__all__ = ["Dominance", "bias", "dominance", "noncentrality", "risk", "risk_curve"]
