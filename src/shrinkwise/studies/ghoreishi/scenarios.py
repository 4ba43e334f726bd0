"""The simulation's scenarios, and each method's loss on one data set from them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.results.means.entry import means
from shrinkwise.studies.ghoreishi.methods import PAPER_METHODS, covariances
from shrinkwise.studies.ghoreishi.oracle import oracle_loss

METHODS = ("oracle", "Bayes", *PAPER_METHODS)

# The paper's units: each outcome's error variance is uniform between these, around one prior.
_LEAST_VARIANCES, _MOST_VARIANCES = (1, 0.1), (2, 1)
_PRIOR_VARIANCE = 0.9
# The wrong prior's two groups are far enough apart that no one normal prior is close.
_PRECISE_SHARE, _PRECISE_MEAN = 0.5, 2.0
_PRECISE_VARIANCE, _NOISY_VARIANCE = 0.1, 0.5


class Population(NamedTuple):
    """Each unit's error variances, and the law of its true values. All are (N, 2)."""

    variance: Floats
    prior_mean: Floats
    prior_variance: Floats


def _one_population(size: int, rng: np.random.Generator) -> Population:
    """The paper's units, for which the working prior is the true one."""
    variance = rng.uniform(_LEAST_VARIANCES, _MOST_VARIANCES, (size, 2))
    return Population(variance, np.zeros((size, 2)), np.full((size, 2), _PRIOR_VARIANCE))


def _two_groups(size: int, rng: np.random.Generator) -> Population:
    """Precise units lie around 2 and noisy ones around 0, so no one prior suits both."""
    precise = np.tile(rng.random((size, 1)) < _PRECISE_SHARE, 2)
    variance = np.where(precise, _PRECISE_VARIANCE, _NOISY_VARIANCE)
    return Population(variance, np.where(precise, _PRECISE_MEAN, 0.0), variance)


class Scenario(NamedTuple):
    """A way to draw units."""

    name: str
    population: Callable[[int, np.random.Generator], Population]
    # A unit's correlation is this times its smaller standard error over its larger.
    correlation: float


STRONG = Scenario("I", _one_population, correlation=0.95)
MODERATE = Scenario("II", _one_population, correlation=0.25)
WEAK = Scenario("III", _one_population, correlation=0.05)
WRONG_PRIOR = Scenario("wrong prior", _two_groups, correlation=0.25)
PAPER_SCENARIOS = (STRONG, MODERATE, WEAK)


class BivariateDesign(NamedTuple):
    """A scenario at one number of units."""

    scenario: Scenario
    size: int

    def losses(self, rng: np.random.Generator) -> Floats:
        """Draw a data set, and return the mean of ‖estimate − θ‖² for each of `METHODS`."""
        variance, prior_mean, prior_variance = self.scenario.population(self.size, rng)
        se = np.sqrt(variance)
        corr = self.scenario.correlation * se.min(axis=1) / se.max(axis=1)
        cov = covariances(se, corr)
        truth = rng.normal(prior_mean, np.sqrt(prior_variance))
        y = truth + (np.linalg.cholesky(cov) @ rng.normal(size=(self.size, 2, 1)))[..., 0]

        marginal = cov + prior_variance[:, :, None] * np.eye(2)
        bayes = y - (cov @ np.linalg.solve(marginal, (y - prior_mean)[..., None]))[..., 0]
        fitted = [
            means(estimate=y, se=se, corr=corr, **options).estimate
            for options in PAPER_METHODS.values()
        ]
        errors = [np.sum((estimate - truth) ** 2) for estimate in (bayes, *fitted)]
        return np.array([oracle_loss(y, cov, truth), *errors]) / self.size
