"""How the noise falls with a row's weight, from held-out rows.

Precision weights make its variance proportional to 1 / weight. Weights that say how much a row
matters, such as populations, may leave it the same in every row.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats

_POWERS = np.linspace(0, 1, 21)
_FEWEST_ROWS = 5
_POWER_PRICE = 3.84  # in deviance: a test of 1 / weight at 5%
_LEAST_QUANTILE = 0.01  # rows below it are too few to show that the noise goes on growing
_SCALING_STEPS = 8


@dataclass(frozen=True)
class WeightLaw:
    """The noise's variance is `variance` × (`typical_weight` / weight) ** `power`."""

    variance: float
    power: float
    typical_weight: float
    least_weight: float  # a smaller one counts as this

    def noise(self, weights: Floats | float) -> Floats:
        """The variances. A weight that is 0 or missing counts as typical."""
        known = np.where(weights > 0, np.maximum(weights, self.least_weight), self.typical_weight)
        return self.variance * (self.typical_weight / known) ** self.power


def fit_weight_law(
    errors: Floats, weights: Floats, estimation: Floats, unit_variance: float
) -> WeightLaw | None:
    """The law of errors whose variance is the noise's plus `estimation`.

    It stays at `unit_variance` / weight unless the errors reject that.
    """
    if len(errors) < _FEWEST_ROWS or not errors.any():
        return None
    typical = float(np.exp(np.log(weights).mean()))
    least = float(np.quantile(weights, _LEAST_QUANTILE, method="lower"))
    # In units of their mean, so that no response is too large or too small to square again.
    unit = float(np.mean(errors**2))
    squares, estimation = errors**2 / unit, estimation / unit
    shapes = (typical / np.maximum(weights, least)) ** _POWERS[:, None]
    variances = np.array([_variance(squares, shape, estimation) for shape in shapes])
    totals = variances[:, None] * shapes + estimation
    deviances = (np.log(totals) + squares / totals).sum(axis=1)
    best = int(deviances.argmin())
    dispersion = max(float(np.var(squares / totals[best])) / 2, 1.0)  # above 1 for heavy tails
    if deviances[-1] - deviances[best] <= _POWER_PRICE * dispersion:
        return WeightLaw(unit_variance / typical, 1.0, typical, least)
    return WeightLaw(float(variances[best]) * unit, float(_POWERS[best]), typical, least)


def _variance(squares: Floats, shape: Floats, estimation: Floats) -> float:
    """The multiple of `shape` with the greatest normal likelihood, by fixed-point steps."""
    variance = float(np.mean(squares / shape))
    for _ in range(_SCALING_STEPS):
        totals = variance * shape + estimation
        variance *= float(np.average(squares / totals, weights=shape / totals))
    return variance
