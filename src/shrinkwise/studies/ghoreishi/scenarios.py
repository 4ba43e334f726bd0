"""The simulated worlds, and each method's loss on one data set from them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import shrinkwise as sw
from shrinkwise.core.arrays import Floats
from shrinkwise.studies.ghoreishi.methods import PAPER_METHODS, covariances
from shrinkwise.studies.ghoreishi.oracle import oracle_loss

METHODS = ("oracle", "Bayes", *PAPER_METHODS)
PAPER_SCENARIOS = ("I", "II", "III")
WRONG_PRIOR = "wrong prior"

# A unit's correlation is this times its smaller standard error over its larger.
_STRENGTH = {"I": 0.95, "II": 0.25, "III": 0.05, WRONG_PRIOR: 0.25}


class Scenario(NamedTuple):
    """A scenario at one number of units."""

    name: str
    size: int

    def losses(self, rng: np.random.Generator) -> Floats:
        """Draw a data set, and return the mean of ‖estimate − θ‖² for each of `METHODS`."""
        draw_units = _two_groups if self.name == WRONG_PRIOR else _one_population
        variance, prior_mean, prior_variance = draw_units(self.size, rng)
        se = np.sqrt(variance)
        corr = _STRENGTH[self.name] * se.min(axis=1) / se.max(axis=1)
        cov = covariances(se, corr)
        truth = rng.normal(prior_mean, np.sqrt(prior_variance))
        y = truth + (np.linalg.cholesky(cov) @ rng.normal(size=(self.size, 2, 1)))[..., 0]

        marginal = cov + prior_variance[:, :, None] * np.eye(2)
        bayes = y - (cov @ np.linalg.solve(marginal, (y - prior_mean)[..., None]))[..., 0]
        fitted = [
            sw.means(estimate=y, se=se, corr=corr, **options).estimate
            for options in PAPER_METHODS.values()
        ]
        errors = [np.sum((estimate - truth) ** 2) for estimate in (bayes, *fitted)]
        return np.array([oracle_loss(y, cov, truth), *errors]) / self.size


class Population(NamedTuple):
    """Each unit's error variances, and the law of its true values. All are (N, 2)."""

    variance: Floats
    prior_mean: Floats
    prior_variance: Floats


def _one_population(size: int, rng: np.random.Generator) -> Population:
    """The paper's units, for which the working prior is the true one."""
    variance = rng.uniform([1, 0.1], [2, 1], (size, 2))
    return Population(variance, np.zeros((size, 2)), np.full((size, 2), 0.9))


def _two_groups(size: int, rng: np.random.Generator) -> Population:
    """Precise units lie around 2 and noisy ones around 0, so no one prior suits both."""
    precise = np.tile(rng.random((size, 1)) < 0.5, 2)
    variance = np.where(precise, 0.1, 0.5)
    return Population(variance, np.where(precise, 2.0, 0.0), variance)
