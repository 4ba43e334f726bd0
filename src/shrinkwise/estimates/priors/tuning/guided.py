"""A criterion on many units, in one pass where it would take two."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.tuning.criteria import Criterion, NormalPriors

_SAME_COVARIANCE = 1e-4  # relative to the marginal; the centre's error is then negligible
_CLOSE_CENTRE = 0.05  # in noise sds; a guess that misses by more gets a second pass


class _Evaluated(NamedTuple):
    priors: NormalPriors
    coef: Floats
    information: Floats


class PilotGuided:
    """The pilot predicts how the centre has moved since the last prior.

    The pass is made at that guess, and the pilot also corrects the gradient for what the guess
    missed, a second-order amount.
    """

    def __init__(self, exact: Criterion, pilot: Criterion, noise_sd: Floats) -> None:
        self.exact, self.pilot, self.noise_sd = exact, pilot, noise_sd
        self.last: _Evaluated | None = None

    def centre(self, priors: NormalPriors) -> Floats:
        """The best coefficients, with no pass if the last prior was all but the same."""
        # The pilot may lack a rare covariate's units, so only an intercept is left to its guess.
        if self.last and self.exact.start.shape[1] == 1:
            sd = np.sqrt(np.diagonal(priors.cov[0]) + self.noise_sd**2)
            change = np.abs(priors.cov - self.last.priors.cov)
            if (change < _SAME_COVARIANCE * np.outer(sd, sd)).all():
                return self._guess(priors)
        return self.exact.centre(priors)

    def __call__(self, priors: NormalPriors) -> tuple[Floats, Floats, Floats]:
        """The value, and its gradients in `cov` and `slope`."""
        exact = self.exact
        if not exact.fits_centre or len(priors.cov) > 1:
            return exact(priors)
        guess, information = self._guess(priors), self.last.information if self.last else None
        sums = exact.sums(priors, guess, information, gradient=True, equations=True)
        information, step = exact.solve(sums._replace(score=sums.score - self._ridge_score(guess)))
        coef = guess + step.reshape(guess.shape)
        missed = np.abs((coef - guess) / self.noise_sd).max() > _CLOSE_CENTRE
        if missed or (exact.restricted and not self.last):
            again = exact.sums(priors, coef, information, gradient=True)
            value, gradient = again.value, again.gradient
        else:
            value = sums.value - (step * (sums.score + self._ridge_score(coef))).sum(axis=1)
            after, before = (self.pilot.sums(priors, at, gradient=True) for at in (coef, guess))
            correction = (after.gradient - before.gradient) * exact.count / self.pilot.count
            gradient = sums.gradient + correction
        self.last = _Evaluated(priors, coef, information)
        return exact.value_and_gradients(priors, coef, information, value, gradient)

    def _guess(self, priors: NormalPriors) -> Floats:
        if not self.last:
            return self.pilot.centre(priors)
        return self.last.coef + self.pilot.centre(priors) - self.pilot.centre(self.last.priors)

    def _ridge_score(self, coef: Floats) -> Floats:
        return (coef - self.exact.start).reshape(1, -1) @ self.exact.ridge
