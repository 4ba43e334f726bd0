"""Where the true value of one more unit may lie."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.pooling.centre import FittedCentre
from shrinkwise.estimates.priors.posterior import Posterior

_SIZES = 64  # the units whose sizes a new unit may have


def new_unit_limits(
    centre: FittedCentre, variances: Floats, estimation_variances: Floats, tail: float
) -> Floats:
    """(d, 2), on the users' scale, for a unit with average covariates.

    A normal prior gives a normal with these `variances` (d,). Any other keeps its own shape, and is
    widened by the `estimation_variances` of its centre and spread.
    """
    likelihood = centre.likelihood
    if centre.method.is_linear:
        limits = centre.coef[0] + ndtri(np.array([[tail], [1 - tail]])) * np.sqrt(variances)
        limits = likelihood.link.inverse(limits.T)
    else:
        prior = _widened_prior(centre, estimation_variances)
        limits = likelihood.scale.interval(prior, tail)[:, :, 0].T
    return np.clip(likelihood.scale.outward(limits), *likelihood.support)


def _widened_prior(centre: FittedCentre, estimation_variances: Floats) -> Posterior:
    """One mixture for each outcome, over the blend's priors and over the units' sizes."""
    training, members = centre.training, centre.blend.members
    units = training.refit_sample
    if units.follow.shape[1]:
        by_size = np.argsort(units.follow[:, 0])
        units = units.take(by_size[((np.arange(_SIZES) + 0.5) * len(units) / _SIZES).astype(int)])
    else:
        units = units.rows(0, 1)
    x = units.x.copy()
    x[:, : training.goal.plain_terms - 1] = 0
    units = replace(
        units.without_data(), x=x, centre_variance=np.tile(estimation_variances, (len(units), 1))
    )
    each = Posterior.mix(
        [member.prior.posterior(units) for member in members],
        [member.weight / len(units) for member in members],
    )
    parts = np.broadcast_arrays(each.weight, each.mean, each.var)
    weight, mean, var = (part.mT.reshape(-1, units.d, 1) for part in parts)
    return Posterior(weight, mean, var)
