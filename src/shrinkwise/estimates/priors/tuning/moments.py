"""The method of moments, as a criterion to minimise."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.kernels.moments import moment_sums
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.criterion import RIDGE, Criterion, Profile
from shrinkwise.estimates.priors.tuning.sums import KernelSums, NormalPriors

_SKIPPED = np.empty((0, 0, 0))


class MomentCriterion(Criterion):
    """The squared residual of Σ zz' = N·I on Λ's free entries, where Σ X'z = 0."""

    name = "moments"
    is_likelihood = False
    is_stationary_in_centre = False

    def profile(self, priors: NormalPriors) -> Profile:
        """The value and the centre: two passes."""
        coef = self.centre(priors)
        return Profile((self._residual(priors, coef) ** 2).sum(axis=(1, 2)), coef, np.empty(0))

    def __call__(self, priors: NormalPriors) -> tuple[Floats, Floats, Floats]:
        """The value and its gradient: four passes, since the centre is no stationary point."""
        coef = self.centre(priors)
        residual, adjoint = self._residual(priors, coef), np.zeros_like(coef)
        if self.fits_centre:
            adjoint = self.solve(self._moment_sums(priors, coef, residual))[1].reshape(coef.shape)
        gradient = 4 * self._moment_sums(priors, coef, residual, adjoint).gradient / self.count
        return (residual**2).sum(axis=(1, 2)), gradient, np.zeros(len(coef))

    def centre(self, priors: NormalPriors) -> Floats:
        coef = self.start[priors.weighting]
        if not self.fits_centre:
            return coef
        step = self.solve(self._moment_sums(priors, coef))[1]
        return coef + step.reshape(coef.shape) / self.scale

    def _set_up(self, training: Training) -> None:
        self.free = np.eye(training.d) if self.diagonal else np.ones((training.d, training.d))
        self.scale = np.sqrt(np.diag(training.goal.loss))
        # The equations weight by the root of the precision, and so does their ridge.
        self.ridge_diagonal = np.sqrt(self.ridge_diagonal * RIDGE) / self._on_each_term(self.scale)

    def _residual(self, priors: NormalPriors, coef: Floats) -> Floats:
        return self._moment_sums(priors, coef).value * self.free / self.count

    def _moment_sums(
        self,
        priors: NormalPriors,
        coef: Floats,
        residual: Floats = _SKIPPED,
        adjoint: Floats = _SKIPPED,
    ) -> KernelSums:
        m, terms, d = coef.shape
        shapes = (m, d, d), (m, terms * d, terms * d), (m, terms * d), (len(adjoint), d, d)
        return self._reduce(moment_sums, priors, coef, (self.scale, residual, adjoint), shapes)
