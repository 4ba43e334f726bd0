"""Asymptotic bias and risk of the six estimators, and the condition for Stein's to dominate.

The model is y = X₁β₁ + X₂β₂ + ε with doubtful coefficients β₂ = ω / √n. `gram` is the limit of
X'X / n after removing any spline, with the q doubtful columns last.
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
