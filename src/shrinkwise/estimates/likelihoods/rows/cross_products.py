"""A variance between units that one far row cannot inflate.

REML takes a far row in a small unit for a far truth, and then shrinks no unit enough. The product
of two different rows' deviations is unbiased for that variance too, and a far row enters it just
once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.criteria import Ml
from shrinkwise.estimates.priors.tuning.sums import NormalPriors
from shrinkwise.estimates.units import Units

_ROUNDS = 4  # of reweighting, each at the last variance
# Units of one row give no product. REML is trusted for so many of the errors that this costs.
_LOST_ERRORS = 1.5


def variance_limits(training: Training, follows: int) -> tuple[Floats, Floats]:
    """(weightings, d) each: the most that the products allow, and its standard error."""
    units, weightings = training.sample, range(training.weightings)
    weight = np.array([training.weights(each) for each in weightings])[:, :, None]
    freedom = np.where(units.seen, units.statistics["freedom"], 0)
    has_product, noise = freedom > 0, np.where(units.seen, units.se**2, np.inf)
    own = units.statistics["variance"] / units.statistics["weight"]
    variance = np.zeros((len(weightings), units.d))
    for _ in range(_ROUNDS):
        covs = variance[:, :, None] * np.eye(units.d)
        coefs = _centres(training, InMemory(units), follows, covs)
        precision = 1 / (variance[:, None] + noise)
        centre_variance = training.goal.freedom(follows) / ((weight * precision).sum(axis=1) + TINY)
        squares = (units.y - np.array([units.centre(coef) for coef in coefs])) ** 2
        products = np.where(has_product, squares - own + centre_variance[:, None], 0)
        # A mean product's variance needs no moment of the noise beyond its second.
        spread = 2 * (variance[:, None] + noise) ** 2 + 2 * noise**2 / np.maximum(freedom, 1)
        information = np.where(has_product, weight / spread, 0)
        total = information.sum(axis=1) + TINY
        variance = np.maximum((information * products).sum(axis=1) / total, 0)
    with_every_unit = (weight * precision**2).sum(axis=1) / 2 * training.census.used / len(units)
    lost = np.sqrt(np.maximum(1 / total - 1 / (with_every_unit + TINY), 0))
    return variance + _LOST_ERRORS * lost, total**-0.5


def limited(
    priors: Sequence[GaussianMixture], limits: Floats, training: Training, follows: int
) -> list[GaussianMixture]:
    """Normal priors with variances of at most `limits` (weightings, d), and centres to match."""
    covs = [
        with_variances(prior.cov[0], np.minimum(np.diag(prior.cov[0]), limit))
        for prior, limit in zip(priors, limits, strict=True)
    ]
    coefs = _centres(training, training.source, follows, np.array(covs))
    return list(map(GaussianMixture.normal, coefs, np.zeros(len(covs)), covs))


def moved(
    draw: GaussianMixture, old: GaussianMixture, new: GaussianMixture, noise: Floats
) -> GaussianMixture:
    """A draw about the prior `old`, as it would have been about `new`."""
    ratio = (np.diag(new.cov[0]) + noise) / (np.diag(old.cov[0]) + noise)
    variances = np.maximum(ratio * (np.diag(draw.cov[0]) + noise) - noise, 0)
    coef = new.coef + np.sqrt(ratio) * (draw.coef - old.coef)
    return replace(draw, coef=coef, cov=with_variances(draw.cov[0], variances)[None])


def with_variances(cov: Floats, variances: Floats) -> Floats:
    """The same correlations, with other variances."""
    factor = np.sqrt(variances / (np.diag(cov) + TINY))
    return cov * np.outer(factor, factor)


def _centres(training: Training, source: Source[Units], follows: int, covs: Floats) -> Floats:
    """The best centre under each weighting, given its covariance."""
    criterion = Ml(training, source, training.census.used, follows)
    return criterion.centre(NormalPriors(np.arange(len(covs)), covs, np.zeros(len(covs))))
