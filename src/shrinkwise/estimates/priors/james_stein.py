"""The positive-part James–Stein estimator."""

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.posterior import Posterior
from shrinkwise.estimates.priors.family import Family, Prior
from shrinkwise.estimates.priors.normal import Normal, Pooled
from shrinkwise.estimates.training import Training
from shrinkwise.estimates.units import Units


@dataclass(frozen=True)
class CommonFactor(Prior):
    """Every unit keeps the same share of its distance from the centre."""

    coef: Floats  # (terms, 1)
    kept: float
    noise: float  # the mean variance of the units fitted

    def moments(self) -> tuple[Floats, Floats]:
        """Those of the normal prior that would shrink a unit of average noise by as much."""
        return self.coef, np.array([[self.noise * self.kept / max(1 - self.kept, 1e-16)]])

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        centre, seen = units.centre(self.coef), units.seen
        mean = centre + self.kept * np.where(seen, units.y - centre, 0)
        var = self.kept * np.where(seen, units.se, 0) ** 2
        return Posterior(np.ones((1, 1, len(units))), mean.T[None], var.T[None])


@dataclass(frozen=True)
class JamesStein(Family):
    """One factor, 1 − (N − p − 2) / Σ (y − centre)² / se², floored at 0."""

    @property
    def name(self) -> str:
        return "james-stein"

    def fit(self, training: Training) -> list[Prior]:
        count, used = training.weightings, training.census.used
        coefs = np.array([prior.moments()[0] for prior in training.fitted(Pooled())])

        def sums(units: Units) -> tuple[Floats, Floats]:
            units = units.take(units.seen[:, 0])
            weights = units.weights if units.weights.shape[1] else np.ones((len(units), 1))
            z = (units.y - units.centre(coefs[:, :, 0].T)) / units.se
            return weights.sum(axis=0), (weights * z**2).sum(axis=0)

        size, distance = training.source.reduce(sums)
        fitted = 0 if training.goal.toward == "fixed" else coefs.shape[1]
        kept = np.clip(1 - (size - fitted - 2) / np.maximum(distance, 1e-200), 0, 1)
        noise = float(training.census.variance[0] / used)
        return [CommonFactor(coefs[k], float(kept[k]), noise) for k in range(count)]

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> list[Prior]:
        """The factor is no Bayes rule, so its errors are judged under the normal prior."""
        return Normal().draws(training, count, rng)
