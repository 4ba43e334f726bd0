"""The beta prior for one rate, and its posterior under the exact binomial likelihood."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.kernels.rising import log_rising
from shrinkwise.estimates.priors.posterior import Posterior, normalise
from shrinkwise.estimates.priors.prior import AllowedPriors, Prior
from shrinkwise.estimates.units import Units

LEAST_DISPERSION = 1e-8  # a beta cannot have none

_LARGEST_DISPERSION = 1e12
_LARGEST_LOG_ODDS = 40  # past this, a rate rounds to 1
# Two rare, wide components: their dispersion, and their relative weight.
_GUARD_DISPERSIONS, _GUARD_SHARES = np.array([25.0, 1e4]), np.array([1.0, 1e-3])


@dataclass(frozen=True)
class BetaMixture(Prior):
    """Betas with mean μ = expit(x'coef + shift) and shapes 1 / (φ (1 − μ)) and 1 / (φ μ).

    The dispersion φ, times exp(slope · follow), is close to the variance of the log odds.
    """

    kind = "beta-mixture"

    coef: Floats  # (terms, 1)
    slope: float
    shares: Floats  # (K,)
    shift: Floats
    dispersion: Floats

    @classmethod
    def single(cls, coef: Floats, slope: float, dispersion: float) -> BetaMixture:
        """One component."""
        return cls(coef[:, None], float(slope), np.ones(1), np.zeros(1), np.array([dispersion]))

    @property
    def size(self) -> int:
        return len(self.shares)

    def shapes(self, units: Units) -> tuple[Floats, Floats]:
        """(K, n) each."""
        log_odds = units.centre(self.coef).T + self.shift[:, None]
        dispersion = self.dispersion[:, None] * self.spread(units).T
        if not units.centre_variance.shape[1]:
            return beta_shapes(log_odds, dispersion)
        # The mean of the log odds is close to log((a − ½) / (b − ½)), and this keeps it in place.
        added = units.centre_variance.T
        a, b = beta_shapes(log_odds, dispersion + added)
        half = added / (dispersion + added) / 2
        return a + half, b + half

    def densities(self, units: Units) -> Floats:
        """(K, n): the log-likelihood of each unit under each component."""
        return beta_binomial(*self.shapes(units), *successes_and_failures(units))[0]

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        (a, b), (successes, failures) = self.shapes(units), successes_and_failures(units)
        density = np.zeros_like(a)
        if self.size > 1 or loss is not None:
            density = beta_binomial(a, b, successes, failures)[0] + np.log(self.shares)[:, None]
        weight, loglik = normalise(density)
        total = a + b + successes + failures
        mean = (a + successes) / total
        var = mean * (b + failures) / total / (total + 1)
        return Posterior(weight[:, None], mean[:, None], var[:, None], loglik)

    def moments(self) -> tuple[Floats, Floats]:
        """The log odds of the mean rate, and the dispersion of a beta with the same variance."""
        rates = expit(self.coef[0] + self.shift)
        mean, bernoulli = self.shares @ rates, rates * (1 - rates)
        within = self.dispersion * bernoulli**2 / (1 + self.dispersion * bernoulli)
        share = self.shares @ (within + (rates - mean) ** 2) / (mean * (1 - mean))
        dispersion = share / (1 - share) / (mean * (1 - mean))
        return np.vstack([[logit(mean)], self.coef[1:]]), np.array([[dispersion]])

    def spread(self, units: Units) -> Floats:
        return units.spread(self.slope)

    def guarded(self, variances: Floats, share: float) -> BetaMixture:
        shares = np.concatenate([self.shares, share * _GUARD_SHARES])
        shift = np.concatenate([self.shift, np.zeros(len(_GUARD_SHARES))])
        dispersion = np.concatenate([self.dispersion, _GUARD_DISPERSIONS])
        return replace(self, shares=shares / shares.sum(), shift=shift, dispersion=dispersion)

    def saved(self) -> Json:
        return {
            "centre": self.coef,
            "log_variance_slope": self.slope,
            "shares": self.shares,
            "log_odds": self.shift,
            "dispersions": self.dispersion,
        }

    @classmethod
    def restored(cls, saved: Field, allowed: AllowedPriors) -> BetaMixture:
        saved.require(allowed.outcomes == 1, "be for one outcome")
        shares = saved["shares"].shares()
        return cls(
            allowed.centre(saved["centre"]),
            allowed.slope(saved["log_variance_slope"]),
            shares,
            saved["log_odds"].array([len(shares)]),
            saved["dispersions"].array([len(shares)], LEAST_DISPERSION**2, _LARGEST_DISPERSION),
        )


def successes_and_failures(units: Units) -> tuple[Floats, Floats]:
    """(n,) each, and 0 where the outcome is missing."""
    seen = units.seen[:, 0]
    successes, trials = units.statistics["successes"][:, 0], units.statistics["trials"][:, 0]
    return np.where(seen, successes, 0), np.where(seen, trials - successes, 0)


def beta_shapes(log_odds: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
    """The usual parameters a and b."""
    odds = np.exp(np.clip(log_odds, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS))
    return (1 + odds) / dispersion, (1 + 1 / odds) / dispersion


def beta_binomial(
    a: Floats, b: Floats, successes: Floats, failures: Floats
) -> tuple[Floats, Floats, Floats]:
    """The log-likelihood, less the binomial coefficient, and its derivatives in `a` and `b`."""
    value, derivative = np.empty((2, 3, *a.shape))
    factorials = [(a, successes), (b, failures), (a + b, successes + failures)]
    for part, (base, steps) in enumerate(factorials):
        log_rising(np.ascontiguousarray(base), steps, value[part], derivative[part])
    in_a, in_b = derivative[:2] - derivative[2]
    return value[0] + value[1] - value[2], in_a, in_b
