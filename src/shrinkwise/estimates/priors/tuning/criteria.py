"""What a normal prior is tuned by: the likelihood, the restricted likelihood, or SURE."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source
from shrinkwise.estimates.priors.goal import Toward
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.criterion import (
    RIDGE,
    Criterion,
)
from shrinkwise.estimates.units import Units

# SURE on few units has by far the most local minima.
_SURE_STARTS_PER_OUTCOME, _FEW_UNITS_PER_OUTCOME = 32, 20
# With many outcomes, finding the centre at each step doubles the work, and so does REML's
# correction for it. A large fold hardly needs either.
_MANY_OUTCOMES, _MANY_UNITS_PER_TERM = 4, 200


class Ml(Criterion):
    """Minus twice the log-likelihood."""

    name = "ml"
    is_likelihood = True

    def _set_up(self, training: Training) -> None:
        share = training.census.observed / training.census.used
        self.offset = float(training.d - share @ np.log(np.diag(training.noise)))


class Reml(Ml):
    """Minus twice the restricted log-likelihood."""

    name = "reml"

    @classmethod
    def suited_to(
        cls, training: Training, source: Source[Units], count: int, follows: int, diagonal: bool
    ) -> Criterion:
        if is_sure_of_centre(training, count, follows):
            return Ml(training, source, count, follows)
        return cls(training, source, count, follows)

    def _set_up(self, training: Training) -> None:
        super()._set_up(training)
        # The restricted likelihood is the same whichever estimated centre is then shrunk toward.
        self.fits_centre = self.restricted = not training.goal.has_fixed_centre


class Sure(Criterion):
    """Stein's unbiased estimate of the risk."""

    name = "sure"
    is_likelihood = False

    def most_starts(self, outcomes: int) -> int:
        if self.count < _FEW_UNITS_PER_OUTCOME * outcomes:
            return outcomes * _SURE_STARTS_PER_OUTCOME
        return super().most_starts(outcomes)

    def relative_curvature(self, row_signal: Floats, column_signal: Floats) -> Floats | float:
        return 2 - row_signal - column_signal

    def _set_up(self, training: Training) -> None:
        self.loss = training.goal.loss
        self.factor *= training.d / np.trace(self.loss @ training.noise)
        shrinkage = np.diag(training.noise) / training.marginal_variances
        self.ridge_diagonal = self._on_each_term(RIDGE * np.diag(self.loss) * shrinkage**2)
        noise, scatter = np.diag(training.noise), np.diag(training.scatter)
        self.effect_weight = np.diag(self.loss) * noise**2 / np.maximum(scatter, noise)
        if training.goal.toward is Toward.MEAN:
            # A grand mean moves with each estimate, which takes a little from the divergence.
            kept = 1 - 1 / np.maximum(training.census.observed, 1)
            self.divergence = (kept + kept[:, None]) / 2


def is_sure_of_centre(training: Training, count: int, follows: int) -> bool:
    """Whether it is a costly refit, of so many units that its centre's error hardly moves Λ."""
    is_large = count > _MANY_UNITS_PER_TERM * training.goal.terms(follows)
    return training.parent is not None and training.d > _MANY_OUTCOMES and is_large
