"""Normal priors, and mixtures of them, for counts on the scale of their link."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.evidence.counts import CountEvidence
from shrinkwise.estimates.evidence.shared import CAVITY, NEW_LEVELS, SharedError
from shrinkwise.estimates.priors.family import Family, Handicap, Shape
from shrinkwise.estimates.priors.gaussian import LEAST_SHARE
from shrinkwise.estimates.priors.normal import JointNormal
from shrinkwise.estimates.priors.posterior import Posterior, normalise
from shrinkwise.estimates.priors.prior import AllowedPriors, Prior
from shrinkwise.estimates.priors.proportions import best_proportions
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.units import OFFSET, Units
from shrinkwise.mixed.links import LINKS, CanonicalLink

# The statistics of a unit's likelihood, in the order of `CountEvidence`.
EVIDENCE = ("linked events", "linked size", "linked slope", "linked origin")
# A rate's moments take no wider sd than this, since they would rest on a tail that no data showed.
WIDEST_SD = 1.5

_LEAST_VARIANCE, _MOST_VARIANCE = 1e-12, 1e4
# The normal prior's variance has seen the held-out units, so the mixture needs no greater handicap.
_MIXTURE_HANDICAP = Handicap(0.0, 0.7)
_SMALLEST_SIZE, _SIZE_RATIO = 0.1, 2.5  # in noise variances; and of neighbouring components
_LARGEST_SD = 4.0


def evidence_of(link: CanonicalLink, units: Units) -> CountEvidence:
    """A unit that is not `seen` has no events and no size."""
    events, size, slope, origin = (units.statistics[name][:, 0] for name in EVIDENCE)
    events, size = np.where(units.seen[:, 0], [events, size], 0)
    return CountEvidence(link, events, size, slope, origin)


@dataclass(frozen=True)
class _Update:
    """Each component's prior on what the counts measure, and the truth's regression on that."""

    evidence: CountEvidence
    mean: Floats
    variance: Floats  # (K, n)
    centre: Floats
    slope: Floats
    left: Floats

    @classmethod
    def of(cls, link: CanonicalLink, variances: Floats, units: Units, view: str) -> _Update:
        error, offset = SharedError.of(units, view), units.statistics[OFFSET][:, 0]
        own = np.maximum(variances, _LEAST_VARIANCE)[:, None]
        variance, covariance = own + error.total_variance, own + error.covariance
        left = np.maximum(own + error.centre_variance - covariance**2 / variance, 0)
        mean, centre = offset + error.total_shift, offset + error.centre_shift
        return cls(evidence_of(link, units), mean, variance, centre, covariance / variance, left)

    def true_values(self, measured: Floats) -> Floats:
        return self.centre + self.slope * (measured - self.mean)

    def quadrature(self) -> tuple[Floats, Floats, Floats]:
        """Nodes of the true value and their weights (J, K, n), and each component's likelihood."""
        nodes, log_weight = self.evidence.nodes(self.mean, self.variance)
        return self.true_values(nodes), *normalise(log_weight)


@dataclass(frozen=True)
class LinkedMixture(Prior):
    """Normals about a unit's centre. Its posterior is that of the true value, centre included."""

    kind = "linked-mixture"

    link: CanonicalLink
    shares: Floats
    variances: Floats
    is_at_mode: bool = False  # whether estimates are conditional modes, as in lme4

    @property
    def size(self) -> int:
        return len(self.shares)

    def densities(self, units: Units) -> Floats:
        """(K, n): the log-likelihood of each unit under each component."""
        return _Update.of(self.link, self.variances, units, CAVITY).quadrature()[2]

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        update = _Update.of(self.link, self.variances, units, CAVITY)
        nodes, node_weight, density = update.quadrature()
        mean = (node_weight * nodes).sum(axis=0)
        var = (node_weight * (nodes - mean) ** 2).sum(axis=0) + update.left
        weight, loglik = normalise(density + np.log(self.shares)[:, None])
        return Posterior(weight[:, None], mean[:, None], var[:, None], loglik)

    def estimate(self, units: Units) -> Floats:
        return self.expected(lambda values: values, units)

    def expected(self, function: Callable[[Floats], Floats], units: Units) -> Floats:
        """(1, n): the estimate of a function of the true value."""
        update = _Update.of(self.link, self.variances, units, NEW_LEVELS)
        if self.is_at_mode:
            return function(
                update.true_values(update.evidence.mode(update.mean, update.variance)[0])
            )
        # With no data, the doubt about a new level would move the rate off that of the average one.
        bare = np.clip(self.variances, _LEAST_VARIANCE, WIDEST_SD**2)[:, None]
        seen = units.seen[:, 0]
        variance, slope = np.where(seen, update.variance, bare), np.where(seen, update.slope, 1)
        nodes, node_weight, density = replace(update, variance=variance, slope=slope).quadrature()
        weight = normalise(density + np.log(self.shares)[:, None])[0]
        return np.einsum("kn,jkn,jkn->n", weight, node_weight, function(nodes))[None]

    def moments(self) -> tuple[Floats, Floats]:
        return np.zeros((1, 1)), np.full((1, 1), self.shares @ self.variances)

    def guarded(self, variances: Floats, share: float) -> LinkedMixture:
        shares = np.append(self.shares, share) / (1 + share)
        return replace(self, shares=shares, variances=np.append(self.variances, _LARGEST_SD**2))

    def widened(self, variances: Floats) -> LinkedMixture:
        return replace(self, variances=self.variances + variances)

    def saved(self) -> Json:
        shape = {"shares": self.shares, "variances": self.variances}
        return {"family": self.link.name, **shape, "at_mode": self.is_at_mode}

    @classmethod
    def restored(cls, saved: Field, allowed: AllowedPriors) -> LinkedMixture:
        shares, is_at_mode = saved["shares"].shares(), saved["at_mode"].flag()
        saved["at_mode"].require(len(shares) == 1 or not is_at_mode, "be false for a mixture")
        variances = saved["variances"].array([len(shares)], 0, _MOST_VARIANCE)
        return cls(LINKS[saved["family"].choice(LINKS)], shares, variances, is_at_mode)


@dataclass(frozen=True)
class LinkedNormal(Family[LinkedMixture]):
    """The mixed model's own prior. The units' `y` and `se` must be their working residuals."""

    link: CanonicalLink
    variance: float
    is_at_mode: bool = False

    name, handicap, shape, is_bootstrapped = "normal", Handicap(0.0), Shape.BELL, False

    def fit(self, training: Training) -> list[LinkedMixture]:
        return [self._with_variance(self.variance)] * training.weightings

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> Sequence[Prior]:
        draws = JointNormal(variance=self.variance).draws(training, count, rng)
        return [self._with_variance(each.moments()[1].item()) for each in draws]

    def _with_variance(self, variance: float) -> LinkedMixture:
        variances = np.full(1, min(variance, _MOST_VARIANCE))
        return LinkedMixture(self.link, np.ones(1), variances, self.is_at_mode)


@dataclass(frozen=True)
class LinkedScaleMixture(Family[LinkedMixture]):
    """Normals of many sizes, for a few units that stand apart."""

    link: CanonicalLink

    name, handicap, shape = "scale-mixture", _MIXTURE_HANDICAP, Shape.HEAVY_TAILS

    def fit(self, training: Training) -> list[LinkedMixture]:
        low = _SMALLEST_SIZE * training.noise.item()
        steps = max(int(np.log(_LARGEST_SD**2 / low) / np.log(_SIZE_RATIO)), 1)
        variances = np.append(0, np.geomspace(min(low, _LARGEST_SD), _LARGEST_SD**2, steps + 1))
        density = LinkedMixture(self.link, np.empty(0), variances).densities(training.sample)
        priors = []
        for weight in map(training.weights, range(training.weightings)):
            used = np.ascontiguousarray(density[:, weight > 0])
            shares = best_proportions(used, weight[weight > 0]).shares
            kept = shares > LEAST_SHARE
            priors.append(
                LinkedMixture(self.link, shares[kept] / shares[kept].sum(), variances[kept])
            )
        return priors
