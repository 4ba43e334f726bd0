"""The best linear rule, which needs only variances and so holds whatever the noise (Bühlmann).

With the rows' rank scores as a second outcome it is semi-linear (De Vylder): a group whose mean is
high through one far row is then shrunk more than one whose rows are all high.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.fitting.crossfit import Scores
from shrinkwise.estimates.likelihoods.rows.cross_products import limited, moved, variance_limits
from shrinkwise.estimates.priors.family import Family, Handicap
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.priors.prior import AllowedPriors, Prior, write_prior
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.reading.numbers import LARGEST
from shrinkwise.estimates.reading.summaries import RANK_SCORE
from shrinkwise.estimates.units import Units

# The semi-linear rule gains up to a quarter, but its extra parameters are costly among few units.
# Its share beside the linear rule rises to the first number, and is halfway there at the second.
_MOST_SEMI_LINEAR_SHARE, _HALFWAY_UNITS = 0.6, 100
_OWN_VARIANCE_FREEDOM = 4  # a unit's own variance counts for half at this many degrees of freedom
_TREND_HANDICAP = Handicap(4.0)  # skewed noise mimics a trend: small units mostly miss the tail


class ScoreNoise(NamedTuple):
    """The noise in a mean rank score, beside that in the mean value."""

    sd_ratio: float
    correlation: float

    def under(self, variance_ratio: float) -> ScoreNoise:
        """The same noise, if the values' variance is so many times what it was taken to be."""
        factor = min(variance_ratio**-0.5, 1)
        return ScoreNoise(self.sd_ratio * variance_ratio**-0.5, self.correlation * factor)


class SemiLinear(NamedTuple):
    """A prior of the means and their rank scores together."""

    prior: Prior
    noise: ScoreNoise
    share: float


@dataclass(frozen=True)
class CredibilityPrior(Prior):
    """A normal prior under the pooled variance, whose errors allow for each unit's own."""

    kind = "credibility"

    linear: GaussianMixture
    semi_linear: SemiLinear | None = None

    @property
    def size(self) -> int:
        return self.linear.size + (self.semi_linear.prior.size if self.semi_linear else 0)

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        pooled = self.linear.posterior(units, loss)
        if self.semi_linear:
            prior, noise, share = self.semi_linear
            joint = prior.posterior(_with_scores(units, noise)).outcome(0)
            mixed = Posterior.mix([pooled, joint], [1 - share, share])
            pooled = replace(mixed, loglik=pooled.loglik)
        return replace(pooled, var=_with_own_variances(pooled.var, units))

    def moments(self) -> tuple[Floats, Floats]:
        return self.linear.moments()

    def spread(self, units: Units) -> Floats:
        return self.linear.spread(units)

    def saved(self) -> Json:
        semi_linear = self.semi_linear and {
            "prior": write_prior(self.semi_linear.prior),
            "noise_sd_ratio": self.semi_linear.noise.sd_ratio,
            "noise_correlation": self.semi_linear.noise.correlation,
            "share": self.semi_linear.share,
        }
        return {"linear": write_prior(self.linear), "semi_linear": semi_linear}

    @classmethod
    def restored(cls, saved: Field, allowed: AllowedPriors) -> CredibilityPrior:
        normal = replace(allowed, types=[GaussianMixture])
        linear = cast(GaussianMixture, normal.read(saved["linear"]))
        semi_linear = saved.optional("semi_linear")
        if semi_linear is None:
            return cls(linear)
        joint = replace(normal, outcomes=2).read(semi_linear["prior"])
        noise = ScoreNoise(
            semi_linear["noise_sd_ratio"].positive(LARGEST),
            semi_linear["noise_correlation"].fraction(),
        )
        return cls(linear, SemiLinear(joint, noise, semi_linear["share"].fraction()))


@dataclass(frozen=True)
class Credibility(Family[CredibilityPrior]):
    """REML under the pooled variance, as in lme4, but held to what the rows' products allow."""

    diagonal: bool
    score_noise: ScoreNoise | None  # None if the units have no rank scores

    @property
    def name(self) -> str:
        return "semi-linear" if self.score_noise else "linear"

    @property
    def handicap(self) -> Handicap:
        return _TREND_HANDICAP if self.follows else Handicap(0.0)

    @property
    def is_bootstrapped(self) -> bool:
        return False

    def fit(self, training: Training) -> list[CredibilityPrior]:
        limits, errors = variance_limits(training, self.follows)
        linear = limited(self._normal.priors(training), limits, training, self.follows)
        if (noise := self.score_noise) is None:
            return list(map(CredibilityPrior, linear))
        # The scores may show a spread that the products of the values miss by chance.
        joint_limits = np.hstack([limits + errors, np.full_like(limits, np.inf)])
        scored = _training_with_scores(training, noise)
        joint = limited(self._normal.priors(scored), joint_limits, scored, self.follows)
        used = (training.parent or training).census.used
        share = _MOST_SEMI_LINEAR_SHARE * used / (used + _HALFWAY_UNITS)
        return [
            CredibilityPrior(one, SemiLinear(both, noise, share))
            for one, both in zip(linear, joint, strict=True)
        ]

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> Sequence[Prior]:
        """Of the linear rule alone, whose errors are no smaller than the semi-linear one's."""
        reml, own = self._normal.priors(training)[0], self.priors(training)[0].linear
        draws = cast(Sequence[GaussianMixture], self._normal.draws(training, count, rng))
        noise = np.diag(training.noise)
        return [CredibilityPrior(moved(each, reml, own, noise)) for each in draws]

    @property
    def _normal(self) -> Normal:
        return Normal(diagonal=self.diagonal, follows=self.follows)


def by_studentised_likelihood(
    families: Sequence[Family], scores: Scores, units: Units, loss: Floats
) -> Floats:
    """Weights from each family's held-out gain over the first, as far as that gain is firm.

    Under normal noise, twice its squared t statistic is about the gain in log-likelihood itself.
    Taking the lesser keeps a few far units from owning it.
    """
    gains = scores.loglik - scores.loglik[0]
    total = gains.sum(axis=1)
    evidence = np.minimum(total, 2 * total**2 / ((gains**2).sum(axis=1) + TINY))
    evidence -= [each.handicap.at(len(units)) for each in families]
    weights = np.exp(evidence - evidence.max())
    return weights / weights.sum()


def _with_own_variances(var: Floats, units: Units) -> Floats:
    """An estimate that keeps the share w of its own value has w² times that value's noise.

    A unit's own variance is trusted for this as far as its mean is, given enough rows.
    """
    seen, statistics = units.seen.T, units.statistics
    if not statistics:
        return var
    pooled = np.where(seen, units.se.T**2, 1)
    own = np.where(seen, (statistics["variance"] / statistics["weight"]).T, 1)
    freedom = np.where(seen, statistics["freedom"].T, 0)
    kept = np.minimum(var / pooled, 1)
    return var + kept**3 * freedom / (freedom + _OWN_VARIANCE_FREEDOM) * (own - pooled)


def _with_scores(units: Units, noise: ScoreNoise) -> Units:
    scores = np.where(units.seen, units.statistics.get(RANK_SCORE, np.nan), np.nan)
    twice = replace(units, statistics={}).outcomes((0, 0))
    y, se = np.hstack([units.y, scores]), twice.se * [1, noise.sd_ratio]
    return replace(twice, y=y, se=se, corr=np.full((1, 1), noise.correlation))


def _training_with_scores(training: Training, noise: ScoreNoise) -> Training:
    """Scores have about the values' noise and mean 0, so the rest of the training carries over."""
    if RANK_SCORE not in training.fits:
        twice = training.outcomes((0, 0))
        centre = np.array([training.goal.centre[0], 0.0])
        training.fits[RANK_SCORE] = Training(
            training.source.map(lambda units: _with_scores(units, noise)),
            twice.census,
            replace(twice.goal, centre=centre, loss=np.diag(np.diag(twice.goal.loss))),
            training.weightings,
            training.parent and _training_with_scores(training.parent, noise),
        )
    return training.fits[RANK_SCORE]
