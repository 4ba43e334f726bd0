"""The asymptotic theory, applied to a fit's own design and sub-model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.triangles import upper_triangle
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.estimators.lines import Line
from shrinkwise.theory.asymptotics import (
    CURVE_POINTS,
    Dominance,
    default_reach,
    dominance,
    risk_curve,
)

_RIDGE = 1e-13  # keeps the correlations of all but collinear columns positive definite
# The curve runs a little past this data's Δ, unless that would squeeze its start out of sight.
_PAST_ESTIMATE, _MOST_DELTA_PER_RESTRICTION = 1.2, 40


@dataclass(frozen=True)
class LocalTheory:
    """The linear columns and any others that are restricted, with the restricted ones last."""

    line: Line
    correlations: Floats
    scales: Floats  # the columns' lengths
    direction: Floats  # of the full model from the sub-model, in the restricted unit columns
    shared_edf: float  # of the intercept and the splines, which cost every estimator the same

    @classmethod
    def of(cls, whole: LeastSquares, line: Line) -> LocalTheory:
        """For a line that has at least one restriction."""
        design, terms = whole.working.design, whole.working.coordinates.terms[:-1]
        restriction = line.selection.restriction
        is_linear = np.array([term >= 0 and not design.spline_of(term) for term in terms])
        is_linear |= restriction.involved()
        linear, others = np.flatnonzero(is_linear), np.flatnonzero(~is_linear)
        root = upper_triangle(whole.root[:, np.concatenate([others, linear])])
        root = restriction.restricted_last(root[len(others) :, len(others) :], linear)
        scales = np.linalg.norm(root, axis=0)
        root = root / scales
        correlations = root.T @ root + _RIDGE * np.eye(len(linear))
        gaps = restriction.restricted_last((line.full - line.sub)[linear], linear) * scales
        shared_edf = whole.column_edf.sum() - len(linear)
        return cls(line, correlations, scales, gaps[-line.rule.restrictions :], shared_edf)

    def dominance(self) -> Dominance | None:
        """The condition for the sub-model's linear coefficients, if it has any."""
        if len(self.direction) == len(self.scales):
            return None
        return dominance(self.correlations, len(self.direction), loss=self._coefficient_loss())

    def prediction_risk(self) -> pd.DataFrame:
        """The six estimators' squared error of prediction, over the full model's."""
        curve, linear = self._curve(None), len(self.scales)
        return (curve * linear + self.shared_edf) / (linear + self.shared_edf)

    def coefficient_risk(self) -> pd.DataFrame:
        """Their squared error in the sub-model's linear coefficients, over the full model's."""
        return self._curve(self._coefficient_loss())

    @property
    def delta(self) -> float:
        """This data's estimate of the noncentrality."""
        return max(self.line.statistic - len(self.direction), 0.0)

    def _coefficient_loss(self) -> Floats:
        return np.diag(self.scales[: -len(self.direction)] ** -2.0)

    def _curve(self, loss: Floats | None) -> pd.DataFrame:
        count = len(self.direction)
        to_estimate = min(_PAST_ESTIMATE * self.delta, _MOST_DELTA_PER_RESTRICTION * count)
        return risk_curve(
            self.correlations,
            self.direction if self.direction.any() else np.ones(count),
            np.linspace(0, max(default_reach(count), to_estimate), CURVE_POINTS),
            loss="prediction" if loss is None else loss,
            alpha=self.line.rule.alpha,
        )
