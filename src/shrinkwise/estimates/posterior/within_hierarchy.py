"""A prior that was fitted to units' own effects, applied to their true values in a hierarchy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.estimates.evidence.shared import CAVITY, NEW_LEVELS, SharedError, residual_units
from shrinkwise.estimates.posterior.offset import AboutOffset
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.units import OFFSET, Units


@dataclass(frozen=True)
class WithinHierarchy(AboutOffset):
    """For normal noise. The offset is the fitted centre, which has an error of its own."""

    def estimate(self, units: Units) -> Floats:
        error = SharedError.of(units, NEW_LEVELS)
        residuals = residual_units(units, error)
        known, share = _centre_given_residual(units, residuals, error)
        return known + (1 - share) * self.prior.estimate(residuals)

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        error = SharedError.of(units, CAVITY)
        residuals = residual_units(units, error)
        known, share = _centre_given_residual(units, residuals, error)
        own = self.prior.posterior(residuals, loss)
        left = np.maximum(error.centre_variance - share * error.covariance, 0)
        return replace(
            own, mean=known + (1 - share) * own.mean, var=(1 - share) ** 2 * own.var + left
        )


def predicted_joint_errors(
    estimate: Callable[[Units], Floats], units: Units, errors: Floats
) -> Floats:
    """(n, draws): how far new units' estimates would move with these errors of their centres."""
    step = np.sqrt(np.mean(errors**2, axis=1, keepdims=True))
    statistics = {**units.statistics, OFFSET: units.statistics[OFFSET] + step}
    moved = estimate(replace(units, statistics=statistics)) - estimate(units)
    return errors * moved.T / (step + TINY)


def _centre_given_residual(
    units: Units, residuals: Units, error: SharedError
) -> tuple[Floats, Floats]:
    """The centre if u were 0; and the share that it takes of what u leaves of the residual."""
    seen, residual = units.seen[:, 0], residuals.y[:, 0]
    share = np.where(seen, error.covariance / residuals.se[:, 0] ** 2, 0)
    centre = units.statistics[OFFSET][:, 0] + error.centre_shift
    return centre + share * np.where(seen, residual, 0), share
