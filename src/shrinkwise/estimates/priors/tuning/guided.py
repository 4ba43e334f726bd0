"""A criterion on many units, with a pilot that guides the passes and spares some."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.tuning.criterion import Criterion
from shrinkwise.estimates.priors.tuning.sums import NormalPriors

_SAME_COVARIANCE = 1e-4  # relative to the marginal; the centre's error is then negligible
_CLOSE_CENTRE = 0.05  # in noise sds; a guess that misses by more gets a second pass
# A sample's optimum falls short by a χ², which chance keeps under this plus twice its freedom.
_CHANCE_DEVIANCE = 30
_NEAR_COVARIANCE = 0.3  # relative to the marginal; a pass says little about priors further off

Evaluation = tuple[Floats, Floats, Floats]  # the value, and its gradients in `cov` and `slope`


def is_beyond_chance(deviance: float, parameters: int) -> bool:
    """Whether all units gain more on a sample's optimum, at its scale, than its size explains."""
    return not deviance < _CHANCE_DEVIANCE + 2 * parameters


class _Evaluated(NamedTuple):
    priors: NormalPriors
    coef: Floats
    information: Floats


class PilotGuided:
    """The pilot predicts how the centre has moved since the last prior.

    The pass is made at that guess, and the pilot also corrects the gradient for what the guess
    missed, a second-order amount.
    """

    def __init__(self, exact: Criterion, pilot: Criterion, noise: Floats) -> None:
        self.exact, self.pilot, self.noise = exact, pilot, noise
        self.last: _Evaluated | None = None

    def centre(self, priors: NormalPriors) -> Floats:
        """The best coefficients, with no pass if the last prior was all but the same."""
        # The pilot may lack a rare covariate's units, so only an intercept is left to its guess.
        is_intercept = self.exact.start.shape[1] == 1
        if self.last and is_intercept and self._move(self.last.priors, priors) < _SAME_COVARIANCE:
            return self._guess(priors)
        return self.exact.centre(priors)

    def __call__(self, priors: NormalPriors) -> Evaluation:
        """The criterion on all units."""
        exact = self.exact
        if not exact.fits_centre or len(priors.cov) > 1:
            return exact(priors)
        guess, information = self._guess(priors), self.last.information if self.last else None
        sums = exact.sums(priors, guess, information, gradient=True, equations=True)
        information, step = exact.solve(sums._replace(score=sums.score - self._ridge_score(guess)))
        coef = guess + step.reshape(guess.shape)
        fall = (step * (sums.score + self._ridge_score(coef))).sum(axis=1)
        if self._needs_second_pass(coef - guess, float(fall[0])):
            again = exact.sums(priors, coef, information, gradient=True)
            value, gradient = again.value, again.gradient
        else:
            # The first pass has no information yet, so the pilot supplies REML's own term.
            after = self.pilot.sums(priors, coef, None if self.last else information, gradient=True)
            value, before = sums.value - fall, self.pilot.sums(priors, guess, gradient=True)
            correction = (after.gradient - before.gradient) * exact.count / self.pilot.count
            gradient = sums.gradient + correction
        self.last = _Evaluated(priors, coef, information)
        return exact.value_and_gradients(priors, coef, information, value, gradient)

    def _needs_second_pass(self, miss: Floats, fall: float) -> bool:
        is_far = np.abs(miss / np.sqrt(np.diag(self.noise))).max() > _CLOSE_CENTRE
        return bool(is_far or (self.exact.restricted and not self.last))

    def _move(self, old: NormalPriors, new: NormalPriors) -> float:
        """The largest change in a covariance, relative to the marginal one."""
        sd = np.sqrt(np.diag(old.cov[0] + self.noise))
        return float((np.abs(new.cov - old.cov) / np.outer(sd, sd)).max())

    def _guess(self, priors: NormalPriors) -> Floats:
        if not self.last:
            return self.pilot.centre(priors)
        return self.last.coef + self.pilot.centre(priors) - self.pilot.centre(self.last.priors)

    def _ridge_score(self, coef: Floats) -> Floats:
        return (coef - self.exact.start).reshape(1, -1) @ self.exact.ridge


class _Anchor(NamedTuple):
    """A prior, and by how much the criterion on all units exceeds the pilot's there."""

    priors: NormalPriors
    value: Floats
    in_cov: Floats
    in_slope: Floats


class OnePass(PilotGuided):
    """A single pass, at the pilot's best prior. Nearby, the pilot's criterion is corrected by it.

    The minimum is then off by about 1 / (the pilot's size), where the pilot's own is off by the
    square root of that. A search that strays goes on with a pass for each step.
    """

    anchor: _Anchor | None = None
    has_strayed = False

    def centre(self, priors: NormalPriors) -> Floats:
        return super().centre(priors) if self.has_strayed else self._guess(priors)

    def __call__(self, priors: NormalPriors) -> Evaluation:
        if self.anchor is None:
            best = NormalPriors(*(part[:1] for part in priors))
            self.anchor = _Anchor(best, *map(np.subtract, super().__call__(best), self.pilot(best)))
        # SURE is flat wherever the prior is wide, and there the estimates hardly depend on it.
        if self.exact.is_likelihood and self._move(self.anchor.priors, priors) > _NEAR_COVARIANCE:
            self.has_strayed = True
        return super().__call__(priors) if self.has_strayed else self._near(self.anchor, priors)

    def _near(self, anchor: _Anchor, priors: NormalPriors) -> Evaluation:
        """The correction is linear in the marginal precision, as it is exactly for equal noise."""
        marginal, precision = anchor.priors.cov + self.noise, np.linalg.inv(priors.cov + self.noise)
        excess = marginal @ anchor.in_cov @ marginal
        value, in_cov, in_slope = self.pilot(priors)
        value = value + anchor.value + anchor.in_slope * (priors.slope - anchor.priors.slope)
        value += (excess * (np.linalg.inv(marginal) - precision)).sum(axis=(1, 2))
        return value, in_cov + precision @ excess @ precision, in_slope + anchor.in_slope

    def _needs_second_pass(self, miss: Floats, fall: float) -> bool:
        """Only if the pilot lacks the units of a covariate that matters."""
        return is_beyond_chance(fall * self.exact.factor * self.pilot.count, miss.size)
