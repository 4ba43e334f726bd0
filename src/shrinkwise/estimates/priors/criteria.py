"""What a normal prior is tuned by: likelihood, SURE or moments, with the centre profiled out.

Every method takes m priors at once: `cov` (m, d, d), `slope` (m,), and the `weighting` (m,) of
the units that each is judged under. Values are per unit and of order one in any units.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.estimates.kernels.criteria import criterion_sums
from shrinkwise.estimates.kernels.moments import moment_sums
from shrinkwise.estimates.training import Training
from shrinkwise.estimates.units import Units, block_rows

# The sd of a weak normal prior on the slope, without which it is undefined when Λ is 0.
SLOPE_SD = 1.5
# Enough to make solvable a coefficient that a fold cannot see, and no more.
_RIDGE = 1e-8


class Priors(NamedTuple):
    """The normal priors to evaluate."""

    weighting: Ints
    cov: Floats
    slope: Floats


class Sums(NamedTuple):
    """What a kernel adds up, with a row per prior."""

    value: Floats
    information: Floats
    score: Floats
    gradient: Floats


class Profile(NamedTuple):
    """The criterion at each prior's best centre."""

    value: Floats
    coef: Floats  # (m, terms, d)
    information: Floats  # (m, terms · d, terms · d)


class Criterion:
    """ML, REML or SURE on `count` units of `source`."""

    def __init__(
        self, method: str, follows: int, training: Training, source: Source[Units], count: int
    ) -> None:
        goal, d = training.goal, training.d
        self.method, self.follows, self.source, self.count = method, follows, source, count
        # The restricted likelihood is the same whichever centre is then shrunk toward.
        self.fits_centre = goal.toward == "fitted" or (method, goal.toward) == ("reml", "mean")
        self.restricted = method == "reml" and self.fits_centre
        self.start = np.zeros((training.weightings, goal.terms(follows), d))
        self.start[:, 0] = training.fixed_centres()

        noise = np.diag(training.noise)
        self.loss: Floats = np.empty((0, 0))
        self.unit, self.offset = 1 / count, 0.0
        total = noise + np.diag(training.scatter)
        ridge = _RIDGE / total
        if method == "sure":
            self.loss = goal.loss
            self.unit *= d / np.trace(goal.loss @ training.noise)
            ridge = _RIDGE * np.diag(goal.loss) * (noise / total) ** 2
        elif method != "moments":
            share = training.census.observed / training.census.used
            self.offset = float(d - share @ np.log(noise))
        self.ridge = np.diag(np.tile(ridge, goal.terms(follows)))
        # A grand mean moves with each estimate, which takes a little from the divergence.
        kept = 1 - (goal.toward == "mean") / np.maximum(training.census.observed, 1)
        self.divergence = (kept + kept[:, None]) / 2

    def profile(self, priors: Priors) -> Profile:
        """The value and the best centre: one pass."""
        coef = self.start[priors.weighting]
        sums = self._sums(priors, coef)
        if not self.fits_centre:
            return Profile(self._finish(sums.value, priors), coef, sums.information)
        information, step = self._solve(sums)
        value = sums.value - (step * sums.score).sum(axis=1) + self._restriction(information)
        return Profile(self._finish(value, priors), coef + step.reshape(coef.shape), information)

    def centre(self, priors: Priors) -> Floats:
        """The best coefficients, (m, terms, d)."""
        return self.profile(priors).coef

    def __call__(self, priors: Priors) -> tuple[Floats, Floats, Floats]:
        """The value, and its gradients in `cov` and `slope`: two passes."""
        coef, information = self.start[priors.weighting], None
        if self.fits_centre:
            information, step = self._solve(self._sums(priors, coef))
            coef = coef + step.reshape(coef.shape)
        sums = self._sums(priors, coef, information, gradient=True)
        return self._value_and_gradients(priors, coef, information, sums.value, sums.gradient)

    def _value_and_gradients(
        self,
        priors: Priors,
        coef: Floats,
        information: Floats | None,
        value: Floats,
        gradient: Floats,
    ) -> tuple[Floats, Floats, Floats]:
        if information is not None:
            moved = (coef - self.start[priors.weighting]).reshape(len(coef), -1)
            value = value + self._restriction(information) + moved**2 @ np.diag(self.ridge)
        gradient = _mirror(gradient) * self.unit
        slope = 2 * priors.slope / SLOPE_SD**2 * self.unit
        slope += (gradient[:, 1:] * priors.cov[:, None]).sum(axis=(1, 2, 3))
        return self._finish(value, priors), gradient[:, 0], slope

    def pooled_centre(self, priors: Priors, coef: Floats) -> Floats:
        """The one centre, near `coef`, that is best for the sum of these priors' criteria."""
        sums = self._sums(priors, np.repeat(coef[None], len(priors.cov), axis=0))
        pooled = Sums(*(part.sum(axis=0, keepdims=True) for part in sums))
        return coef + self._solve(pooled)[1].reshape(coef.shape)

    def _finish(self, total: Floats, priors: Priors) -> Floats:
        penalty = 0.0 if self.method == "sure" else (priors.slope / SLOPE_SD) ** 2
        return (total + penalty) * self.unit + self.offset

    def _restriction(self, information: Floats) -> Floats | float:
        return np.linalg.slogdet(information)[1] if self.restricted else 0.0

    def _solve(self, sums: Sums) -> tuple[Floats, Floats]:
        information = _mirror(sums.information) + self.ridge
        return information, np.linalg.solve(information, sums.score[:, :, None])[:, :, 0]

    def _sums(
        self,
        priors: Priors,
        coef: Floats,
        information: Floats | None = None,
        gradient: bool = False,
        equations: bool = False,
    ) -> Sums:
        """One pass: for the centre's equations, or for the gradient, or for both."""
        m, terms, d = coef.shape
        solved = m * (self.fits_centre and (equations or not gradient))
        moments = gradient * (1 + bool(self.follows))
        shapes = (
            (m,),
            (solved, terms * d, terms * d),
            (solved, terms * d),
            (m if moments else 0, moments, d, d),
        )
        coef_cov: Floats = np.empty((0, 0, 0))
        if self.restricted and information is not None:
            coef_cov = np.linalg.inv(information)
        arguments = (*priors, coef, self.loss, self.divergence, coef_cov)
        return self._reduce(criterion_sums, arguments, shapes)

    def _reduce(
        self,
        kernel: Callable[..., None],
        arguments: tuple[np.ndarray, ...],
        shapes: tuple[tuple[int, ...], ...],
    ) -> Sums:
        def block(units: Units) -> Sums:
            sums = Sums(*map(np.zeros, shapes))
            kernel(*units.kernel_arguments(terms), units.weights, *arguments, *sums)
            return sums

        _, terms, d = self.start.shape
        work = len(arguments[0]) * (d**3 + (terms * d) ** 2)
        return self.source.reduce(block, size=block_rows(work))


class Steered(Criterion):
    """A criterion on many units, in one pass where `Criterion` takes two.

    The pilot predicts how the centre moves since the last prior. The pass is made at that guess,
    and the pilot also corrects the gradient for what the guess missed, a second-order amount.
    """

    def __init__(self, pilot: Criterion, training: Training) -> None:
        super().__init__(
            pilot.method, pilot.follows, training, training.source, training.census.used
        )
        self.pilot, self.sd = pilot, np.sqrt(np.diag(training.noise))
        self.last: tuple[Priors, Floats, Floats] | None = None  # with its centre and information

    def centre(self, priors: Priors) -> Floats:
        sd = np.sqrt(np.diagonal(priors.cov[0]) + self.sd**2)
        # The pilot may lack a rare covariate's units, so only an intercept is left to its guess.
        last = self.last if self.start.shape[1] == 1 else None
        if last and (np.abs(priors.cov - last[0].cov) < 1e-4 * np.outer(sd, sd)).all():
            return self._guess(priors, *last[:2])
        return super().centre(priors)

    def __call__(self, priors: Priors) -> tuple[Floats, Floats, Floats]:
        if not self.fits_centre or len(priors.cov) > 1:
            return super().__call__(priors)
        guess, information = self.pilot.centre(priors), None
        if self.last:
            guess, information = self._guess(priors, *self.last[:2]), self.last[2]
        sums = self._sums(priors, guess, information, gradient=True, equations=True)
        information, step = self._solve(sums._replace(score=sums.score - self._pull(guess)))
        coef = guess + step.reshape(guess.shape)
        if np.abs((coef - guess) / self.sd).max() > 0.05 or (self.restricted and not self.last):
            exact = self._sums(priors, coef, information, gradient=True)
            value, gradient = exact.value, exact.gradient
        else:
            value = sums.value - (step * (sums.score + self._pull(coef))).sum(axis=1)
            after, before = (self.pilot._sums(priors, at, gradient=True) for at in (coef, guess))
            gradient = (
                sums.gradient + (after.gradient - before.gradient) * self.count / self.pilot.count
            )
        self.last = priors, coef, information
        return self._value_and_gradients(priors, coef, information, value, gradient)

    def _guess(self, priors: Priors, last: Priors, coef: Floats) -> Floats:
        return coef + self.pilot.centre(priors) - self.pilot.centre(last)

    def _pull(self, coef: Floats) -> Floats:
        """The ridge's part of the score."""
        return (coef - self.start).reshape(1, -1) @ self.ridge


class Moments(Criterion):
    """The squared residual of Σ zz' = N·I on Λ's free entries, where Σ X'z = 0."""

    def __init__(
        self, diagonal: bool, follows: int, training: Training, source: Source[Units], count: int
    ) -> None:
        super().__init__("moments", follows, training, source, count)
        self.free = np.eye(training.d) if diagonal else np.ones((training.d, training.d))
        self.scale = np.sqrt(np.diag(training.goal.loss))
        self.ridge = np.sqrt(self.ridge * _RIDGE) / np.tile(self.scale, self.start.shape[1])

    def profile(self, priors: Priors) -> Profile:
        """The value and the centre: two passes."""
        coef = self.centre(priors)
        return Profile((self._misfit(priors, coef) ** 2).sum(axis=(1, 2)), coef, np.empty(0))

    def __call__(self, priors: Priors) -> tuple[Floats, Floats, Floats]:
        """The value and its gradient: four passes, since the centre is no stationary point."""
        coef = self.centre(priors)
        misfit, adjoint = self._misfit(priors, coef), np.zeros_like(coef)
        if self.fits_centre:
            adjoint = self._solve(self._moment_sums(priors, coef, misfit))[1].reshape(coef.shape)
        gradient = 4 * self._moment_sums(priors, coef, misfit, adjoint).gradient / self.count
        return (misfit**2).sum(axis=(1, 2)), gradient, np.zeros(len(coef))

    def centre(self, priors: Priors) -> Floats:
        coef = self.start[priors.weighting]
        if not self.fits_centre:
            return coef
        step = self._solve(self._moment_sums(priors, coef))[1]
        return coef + step.reshape(coef.shape) / self.scale

    def _misfit(self, priors: Priors, coef: Floats) -> Floats:
        return self._moment_sums(priors, coef).value * self.free / self.count

    def _moment_sums(
        self,
        priors: Priors,
        coef: Floats,
        misfit: Floats | None = None,
        adjoint: Floats | None = None,
    ) -> Sums:
        m, terms, d = coef.shape
        none = np.empty((0, 0, 0))
        gradients = 0 if adjoint is None else m
        shapes = (m, d, d), (m, terms * d, terms * d), (m, terms * d), (gradients, d, d)
        given = (none if part is None else part for part in (misfit, adjoint))
        return self._reduce(moment_sums, (*priors, coef, self.scale, *given), shapes)


def _mirror(lower: Floats) -> Floats:
    """Symmetric matrices from their lower halves."""
    size = lower.shape[-1]
    return lower if size == 1 else lower + lower.mT - lower * np.eye(size)
