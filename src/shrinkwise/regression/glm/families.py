"""The binomial and Poisson families, as a regression uses them."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.mixed.links import LARGEST_LOG, CanonicalLink, Log, Logit, bounded_exp


class Family(CanonicalLink):
    """What a regression needs of a response's law, beyond its link."""

    ratio_name: str  # what the exponential of a coefficient is

    @abstractmethod
    def moments(self, predictors: Floats) -> tuple[Floats, Floats, Floats]:
        """The cumulant and its first two derivatives, which are the mean and the variance."""

    @abstractmethod
    def saturated(self, responses: Floats) -> Floats:
        """yη − cumulant(η) where the mean is the response itself."""

    @abstractmethod
    def log_constants(self, responses: Floats, weights: Floats, trials: Floats) -> Floats:
        """The part of each row's log-likelihood that η has no part in."""

    @abstractmethod
    def rarer(self, means: Floats) -> Floats:
        """The expected number of the rarer kind of event, per unit of weight."""

    @abstractmethod
    def score_interval(self, observed: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """The two means μ at which (observed − μ)² is `reach` times the variance."""


class _Binomial(Logit, Family):
    ratio_name = "odds ratio"

    def moments(self, predictors: Floats) -> tuple[Floats, Floats, Floats]:
        odds = bounded_exp(predictors)
        totals = 1 + odds
        means = odds / totals
        return np.maximum(np.log(totals), predictors), means, means / totals

    def saturated(self, responses: Floats) -> Floats:
        return _x_log_x(responses) + _x_log_x(1 - responses)

    def log_constants(self, responses: Floats, weights: Floats, trials: Floats) -> Floats:
        from scipy.special import gammaln

        successes, failures = trials * responses, trials * (1 - responses)
        ways = gammaln(trials + 1) - gammaln(successes + 1) - gammaln(failures + 1)
        return weights / trials * ways

    def rarer(self, means: Floats) -> Floats:
        return np.minimum(means, 1 - means)

    def score_interval(self, observed: Floats, reach: Floats) -> tuple[Floats, Floats]:
        centre, half = observed + reach / 2, np.sqrt(reach * (observed - observed**2 + reach / 4))
        return (centre - half) / (1 + reach), (centre + half) / (1 + reach)


class _Poisson(Log, Family):
    ratio_name = "rate ratio"

    def moments(self, predictors: Floats) -> tuple[Floats, Floats, Floats]:
        means = self.mean(predictors)
        return means * np.maximum(predictors - LARGEST_LOG + 1, 1), means, means

    def saturated(self, responses: Floats) -> Floats:
        return _x_log_x(responses) - responses

    def log_constants(self, responses: Floats, weights: Floats, trials: Floats) -> Floats:
        from scipy.special import gammaln

        return -weights * gammaln(responses + 1)

    def rarer(self, means: Floats) -> Floats:
        return means

    def score_interval(self, observed: Floats, reach: Floats) -> tuple[Floats, Floats]:
        centre, half = observed + reach / 2, np.sqrt(reach * (observed + reach / 4))
        return centre - half, centre + half


def _x_log_x(values: Floats) -> Floats:
    if not ((values > 0) & (values != 1)).any():
        return np.zeros(values.shape)
    return values * np.log(np.where(values > 0, values, 1.0))


BINOMIAL, POISSON = _Binomial(), _Poisson()
FAMILIES: dict[str, Family] = {family.name: family for family in (BINOMIAL, POISSON)}
