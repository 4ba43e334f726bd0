"""The positive-part James–Stein estimator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.priors.family import Family, Handicap
from shrinkwise.estimates.priors.normal import Normal, Pooled
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.priors.prior import LARGEST_CENTRE, AllowedPriors, Prior
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.units import Units

_LEAST_SHRINKAGE = 1e-16  # keeps the implied variance finite
_LEAST_DISTANCE = 1e-200  # for estimates that are all equal


@dataclass(frozen=True)
class CommonFactor(Prior):
    """Every unit keeps the same share of its distance from the centre."""

    kind = "common-factor"

    coef: Floats  # (terms, 1)
    kept: float
    noise: float  # the mean variance of the units fitted

    def moments(self) -> tuple[Floats, Floats]:
        """Those of the normal prior that would shrink a unit of average noise by as much."""
        variance = self.noise * self.kept / max(1 - self.kept, _LEAST_SHRINKAGE)
        return self.coef, np.array([[variance]])

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        centre, seen = units.centre(self.coef), units.seen
        kept: Floats | float = self.kept
        if units.centre_variance.shape[1]:  # added to the variance that the factor implies
            extra = (1 - self.kept) * units.centre_variance / np.where(seen, units.se, 1) ** 2
            kept = (self.kept + extra) / (1 + extra)
        mean = centre + kept * np.where(seen, units.y - centre, 0)
        var = kept * np.where(seen, units.se, 0) ** 2
        return Posterior(np.ones((1, 1, len(units))), mean.T[None], var.T[None])

    def saved(self) -> Json:
        return {"centre": self.coef, "share_kept": self.kept, "mean_noise": self.noise}

    @classmethod
    def restored(cls, saved: Field, allowed: AllowedPriors) -> CommonFactor:
        saved.require(allowed.outcomes == 1, "be for one outcome")
        return cls(
            allowed.centre(saved["centre"]),
            saved["share_kept"].number(0, 1),
            saved["mean_noise"].positive(LARGEST_CENTRE**2),
        )


@dataclass(frozen=True)
class JamesStein(Family[CommonFactor]):
    """One factor, 1 − (N − p − 2) / Σ (y − centre)² / se², floored at 0."""

    @property
    def name(self) -> str:
        return "james-stein"

    @property
    def handicap(self) -> Handicap:
        return Handicap(0.0)  # it has no likelihood, and is never blended

    @property
    def is_bootstrapped(self) -> bool:
        return False

    def fit(self, training: Training) -> list[CommonFactor]:
        coefs = np.array([prior.moments()[0] for prior in Pooled().priors(training)])

        def sums(units: Units) -> tuple[Floats, Floats]:
            units = units.take(units.seen[:, 0])
            weights = units.weights if units.weights.shape[1] else np.ones((len(units), 1))
            z = (units.y - units.centre(coefs[:, :, 0].T)) / units.se
            return weights.sum(axis=0), (weights * z**2).sum(axis=0)

        size, distance = training.source.reduce(sums)
        fitted = 0 if training.goal.has_fixed_centre else coefs.shape[1]
        kept = np.clip(1 - (size - fitted - 2) / np.maximum(distance, _LEAST_DISTANCE), 0, 1)
        noise = float(training.census.variance[0] / training.census.used)
        return [CommonFactor(coefs[k], float(kept[k]), noise) for k in range(training.weightings)]

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> Sequence[Prior]:
        """The factor is no Bayes rule, so its errors are judged under the normal prior."""
        return Normal().draws(training, count, rng)
