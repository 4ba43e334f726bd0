"""Mixtures of betas or of gammas for one rate, and their exact posterior."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.priors.counts.laws import (
    LEAST_DISPERSION,
    BinomialLaw,
    CountLaw,
    Counts,
    PoissonLaw,
    with_offset,
)
from shrinkwise.estimates.priors.posterior import Posterior, normalise
from shrinkwise.estimates.priors.prior import AllowedPriors, Prior
from shrinkwise.estimates.units import Units

_LARGEST_DISPERSION = 1e12
# Two rare, wide components: their dispersion, and their relative weight.
_GUARD_DISPERSIONS, _GUARD_SHARES = np.array([25.0, 1e4]), np.array([1.0, 1e-3])


@dataclass(frozen=True)
class CountMixture(Prior):
    """Components whose means have the log odds, or the logarithm, x'coef + shift.

    The dispersion φ, times exp(slope · follow), is close to the variance on that scale.
    """

    law: ClassVar[CountLaw]
    labels: ClassVar[tuple[str, str]]  # of the families that fit one component, and several
    shift_key: ClassVar[str]  # in a saved model

    coef: Floats  # (terms, 1)
    slope: float
    shares: Floats  # (K,)
    shift: Floats
    dispersion: Floats

    @classmethod
    def single(cls, coef: Floats, slope: float, dispersion: float) -> Self:
        """One component."""
        return cls(coef[:, None], float(slope), np.ones(1), np.zeros(1), np.array([dispersion]))

    @property
    def size(self) -> int:
        return len(self.shares)

    def centre(self, units: Units) -> Floats:
        """(n,): that of a component with no shift."""
        return with_offset(units, units.centre(self.coef)[:, 0])

    def shapes(self, units: Units) -> tuple[Floats, Floats]:
        """(K, n) each."""
        centre = self.centre(units) + self.shift[:, None]
        dispersion = self.dispersion[:, None] * self.spread(units).T
        if not units.centre_variance.shape[1]:
            return self.law.shapes(centre, dispersion)
        # The mean of the log odds is close to log((a − ½) / (b − ½)), and that of a gamma's
        # logarithm to log((a − ½) / b). This keeps it in place.
        added = units.centre_variance.T
        a, b = self.law.shapes(centre, dispersion + added)
        half = added / (dispersion + added) / 2
        return a + half, b + self.law.depletion * half

    def densities(self, units: Units) -> Floats:
        """(K, n): the log-likelihood of each unit under each component."""
        return self.law.loglik(*self.shapes(units), self.law.counts(units))[0]

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        (a, b), counts = self.shapes(units), self.law.counts(units)
        density = np.zeros_like(a)
        if self.size > 1 or loss is not None:
            density = self.law.reported_loglik(a, b, counts)[0] + np.log(self.shares)[:, None]
        mean, var = self.law.updated(a, b, counts.events, counts.rest)
        if len(counts.suppressed):
            density, mean, var = self._split(a, b, counts, np.array([density, mean, var]))
        weight, loglik = normalise(density)
        return Posterior(weight[:, None], mean[:, None], var[:, None], loglik)

    def _split(self, a: Floats, b: Floats, counts: Counts, at_least: Floats) -> Floats:
        """Log weights, means and variances, with a component for each run of a suppressed range.

        The runs double in length. Within one, the posteriors of the counts differ so little that
        one with their exact mean and variance stands for them.
        """
        law, at, runs = self.law, counts.suppressed, [at_least]
        for power in range(1, int(counts.headroom.max() + 1).bit_length()):
            hidden, run = law.hidden(a, b, counts, 2**power - 1, 2 * 2**power - 2), at_least.copy()
            events = counts.events[at] + hidden.events
            rest = counts.rest[at] - law.depletion * hidden.events
            run[0] = -np.inf
            run[0][:, at] = at_least[0][:, at] + hidden.loglik
            run[1:, :, at] = law.updated(a[:, at], b[:, at], events, rest, hidden.scatter)
            runs.append(run)
        return np.concatenate(runs, axis=1)

    def moments(self) -> tuple[Floats, Floats]:
        """The centre of the mean rate, and the dispersion of one component with that variance."""
        depletion, (rates, complements) = (
            self.law.depletion,
            self.law.rate(self.coef[0] + self.shift),
        )
        mean, noise = self.shares @ rates, rates * complements
        within = self.dispersion * noise**2 / (1 + depletion * self.dispersion * noise)
        noise_at_mean = mean * (self.shares @ complements)
        share = self.shares @ (within + (rates - mean) ** 2) / noise_at_mean
        dispersion = share / (1 - depletion * share) / noise_at_mean
        return np.vstack([[self.law.centre_of(mean)], self.coef[1:]]), np.array([[dispersion]])

    def spread(self, units: Units) -> Floats:
        return units.spread(self.slope)

    def guarded(self, variances: Floats, share: float) -> Self:
        shares = np.concatenate([self.shares, share * _GUARD_SHARES])
        shift = np.concatenate([self.shift, np.zeros(len(_GUARD_SHARES))])
        dispersion = np.concatenate([self.dispersion, _GUARD_DISPERSIONS])
        return replace(self, shares=shares / shares.sum(), shift=shift, dispersion=dispersion)

    def saved(self) -> Json:
        return {
            "centre": self.coef,
            "log_variance_slope": self.slope,
            "shares": self.shares,
            self.shift_key: self.shift,
            "dispersions": self.dispersion,
        }

    @classmethod
    def restored(cls, saved: Field, allowed: AllowedPriors) -> Self:
        saved.require(allowed.outcomes == 1, "be for one outcome")
        shares = saved["shares"].shares()
        return cls(
            allowed.centre(saved["centre"]),
            allowed.slope(saved["log_variance_slope"]),
            shares,
            saved[cls.shift_key].array([len(shares)]),
            saved["dispersions"].array([len(shares)], LEAST_DISPERSION**2, _LARGEST_DISPERSION),
        )


class BetaMixture(CountMixture):
    """Betas with mean μ and shapes 1 / (φ (1 − μ)) and 1 / (φ μ)."""

    kind = "beta-mixture"
    law = BinomialLaw()
    labels = ("beta-binomial", "beta mixture")
    shift_key = "log_odds"


class GammaMixture(CountMixture):
    """Gammas with mean μ, shape 1 / φ and rate 1 / (φ μ)."""

    kind = "gamma-mixture"
    law = PoissonLaw()
    labels = ("gamma-Poisson", "gamma mixture")
    shift_key = "log_rates"
