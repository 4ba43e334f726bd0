"""Simulated truths for many noisy estimates, each with its exact Bayes rule.

Every law is written as a mixture of normals, finely enough to stand for it, and is sampled from
that mixture. So the Bayes rule here is exact, and shares no code with the package.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats
from scipy.special import softmax

import shrinkwise as sw

_MIDPOINTS = (np.arange(200) + 0.5) / 200


class Law(NamedTuple):
    shares: np.ndarray
    means: np.ndarray
    variances: np.ndarray


def mixture(*components):
    """From (share, mean, variance) triples."""
    return Law(*np.array(components, float).T)


def atoms(law):
    points = law.ppf(_MIDPOINTS)
    return Law(np.full(200, 1 / 200), points, (np.gradient(points) / 2) ** 2)


def student(df, scale=1.0):
    return Law(np.full(200, 1 / 200), np.zeros(200), scale**2 * df / stats.chi2(df).ppf(_MIDPOINTS))


def uniform_noise(rng, n):
    return rng.uniform(0.1, 1, n)


class Data(NamedTuple):
    truth: np.ndarray  # (n, d)
    y: np.ndarray
    variance: np.ndarray  # (n,), the same for each outcome
    noise_corr: float
    bayes: np.ndarray

    def fit(self, follows, **options):
        """Ours, with 1 / variance standing for the sample size if `follows`."""
        d = self.y.shape[1]
        return sw.means(
            estimate=self.y,
            var=np.repeat(self.variance[:, None], d, axis=1),
            corr=self.noise_corr if d > 1 else None,
            follow=1 / self.variance if follows else None,
            **options,
        )


@dataclass(frozen=True)
class Scenario:
    """θ = centre(v) + scale(v) · η, with η from `law` and noise variance v."""

    law: Law
    noise: Callable = uniform_noise
    centre: Callable = np.zeros_like
    scale: Callable = np.ones_like
    follows: bool = False

    def draw(self, rng, n, d=1, joint=True):
        """With `joint`, outcomes share a component and are correlated, as is their noise."""
        variance = self.noise(rng, n)
        centre, scale = self.centre(variance)[:, None], self.scale(variance)[:, None]
        truth_corr, noise_corr = (0.5, 0.3) if joint and d > 1 else (0.0, 0.0)
        component = rng.choice(len(self.law.shares), (n, 1 if joint else d), p=self.law.shares)
        eta = self.law.means[component]
        eta = eta + np.sqrt(self.law.variances[component]) * _correlated(rng, n, d, truth_corr)
        truth = centre + scale * eta
        y = truth + np.sqrt(variance)[:, None] * _correlated(rng, n, d, noise_corr)
        parts = [y] if joint else np.hsplit(y, d)
        bayes = [
            self._bayes(part - centre, variance, scale, truth_corr, noise_corr) for part in parts
        ]
        return Data(truth, y, variance, noise_corr, centre + np.hstack(bayes))

    def _bayes(self, y, variance, scale, truth_corr, noise_corr):
        """Equicorrelated matrices share their axes: the outcomes' mean, and contrasts with it."""
        d, mean = y.shape[1], y.mean(axis=1, keepdims=True)
        signal, noise, shift = (
            scale**2 * self.law.variances,
            variance[:, None],
            scale * self.law.means,
        )
        along = signal * (1 + (d - 1) * truth_corr), noise * (1 + (d - 1) * noise_corr)
        across = signal * (1 - truth_corr), noise * (1 - noise_corr)
        scatter = ((y - mean) ** 2).sum(axis=1, keepdims=True)
        deviance = np.log(sum(along)) + d * (mean - shift) ** 2 / sum(along)
        deviance += (d - 1) * np.log(sum(across)) + scatter / sum(across)
        weight = softmax(np.log(self.law.shares) - deviance / 2, axis=1)
        level = (weight * (shift + along[0] / sum(along) * (mean - shift))).sum(axis=1)
        kept = (weight * across[0] / sum(across)).sum(axis=1)
        return level[:, None] + kept[:, None] * (y - mean)


def _correlated(rng, n, d, corr):
    return np.sqrt(1 - corr) * rng.normal(size=(n, d)) + np.sqrt(corr) * rng.normal(size=(n, 1))


NORMAL = mixture((1, 0, 1))
SCENARIOS = {
    "normal": Scenario(NORMAL),
    "uniform": Scenario(atoms(stats.uniform())),
    "truth = variance": Scenario(mixture((1, 0, 0)), centre=lambda v: v, follows=True),
    "two precisions": Scenario(
        NORMAL,
        noise=lambda rng, n: rng.choice([0.1, 0.5], n),
        centre=lambda v: 2.0 * (v < 0.3),
        scale=np.sqrt,
        follows=True,
    ),
    "sparse": Scenario(mixture((0.9, 0, 0), (0.1, 0, 9))),
    "heavy tails": Scenario(student(3, 0.5)),
    "two clusters": Scenario(mixture((0.5, -1.5, 0.04), (0.5, 1.5, 0.04))),
    "wide errors": Scenario(NORMAL, noise=lambda rng, n: np.exp(rng.normal(0, 2.4, n))),
    "spread follows": Scenario(
        student(4, 0.6), lambda rng, n: np.exp(rng.normal(size=n)), scale=np.sqrt, follows=True
    ),
    "skewed": Scenario(atoms(stats.expon())),
    "equal errors": Scenario(mixture((1, 0, 0.5)), noise=lambda rng, n: np.ones(n)),
    "three clusters": Scenario(mixture((0.25, -3, 0.1), (0.6, 0, 0.1), (0.15, 4, 0.1))),
    "rare winners": Scenario(mixture((0.95, 0, 0.02), (0.05, 3, 0.5))),
    "sparse, wide errors": Scenario(
        mixture((0.8, 0, 0), (0.2, 0, 4)), noise=lambda rng, n: np.exp(rng.normal(0, 1.6, n))
    ),
    "small is worse": Scenario(
        mixture((1, 0, 0.25)),
        noise=lambda rng, n: np.exp(rng.normal(-0.5, 1, n)),
        centre=lambda v: -0.4 * np.log(v),
        follows=True,
    ),
    "larger tests, smaller effects": Scenario(
        NORMAL, lambda rng, n: np.exp(rng.normal(0, 1.5, n)), scale=np.sqrt, follows=True
    ),
}


def wald_proportions(rng, n):
    trials, truth = rng.integers(40, 200, n), rng.beta(20, 180, n)
    y = (rng.binomial(trials, truth) + 0.5) / (trials + 1)
    return truth, y, y * (1 - y) / trials


def skewed_means(rng, n):
    truth = rng.normal(0, 0.45, n)
    values = truth[:, None] + rng.exponential(size=(n, 5)) - 1
    return truth, values.mean(axis=1), values.var(axis=1, ddof=1) / 5


def log_odds_ratios(rng, n):
    trials, truth = rng.integers(30, 150, n), rng.normal(-1.5, 0.3, n)
    cells = [rng.binomial(trials, 1 / (1 + np.exp(-odds))) + 0.5 for odds in (truth - 0.5, -0.5)]
    logits = [np.log(hits / (trials + 1 - hits)) for hits in cells]
    variance = sum(1 / hits + 1 / (trials + 1 - hits) for hits in cells)
    return truth, logits[0] - logits[1], variance


# Each gives (truth, estimate, variance), with a variance that was computed from the estimate.
DEPENDENT_ERRORS = {
    "Wald proportions": wald_proportions,
    "means of 5 skewed values": skewed_means,
    "log odds ratios": log_odds_ratios,
}


def beta_binomial_estimates(successes, trials):
    """Posterior means under the maximum-likelihood beta prior, by SciPy."""

    def deviance(logs):
        return -stats.betabinom.logpmf(successes, trials, *np.exp(logs)).sum()

    start = np.log([1, trials.sum() / successes.sum()])
    a, b = np.exp(optimize.minimize(deviance, start, method="Nelder-Mead", bounds=[(-9, 15)] * 2).x)
    return (successes + a) / (trials + a + b)
