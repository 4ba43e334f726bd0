"""What a fit leaves in doubt about its own prior."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from shrinkwise.estimates.ensemble import Draws, Ensemble, Nulls, without_data
from shrinkwise.estimates.fitting import Fitting
from shrinkwise.estimates.priors.beta import BetaAtoms
from shrinkwise.estimates.priors.family import CURVE, LINE, Family
from shrinkwise.estimates.priors.hyperposterior import stratified
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.priors.npmle import Npmle
from shrinkwise.estimates.priors.scale_mixture import ScaleMixture
from shrinkwise.estimates.scales import Plain

_RESERVE = 15  # the simplest prior's share of the draws is this over itself plus the units
_BLUR = 1.4  # √2: the standard error of a variance, times √N


def with_draws(ensemble: Ensemble, fitting: Fitting) -> Ensemble:
    """The ensemble, ready for intervals and decisions."""
    training, used = fitting.training, fitting.training.census.used
    total = int(np.clip(2**18 // (used * training.d**2), 16, 64))
    rng, draws = np.random.default_rng([training.goal.seed, 1]), []
    for family, share in _shares(fitting).items():
        priors, damping = family.draws(training, 2 * math.ceil(share * total / 2), rng), 1.0
        if isinstance(family.inner, ScaleMixture | Npmle | BetaAtoms):
            # Every resample may find a spike, yet no data can tell it from a spread this small.
            blur = _BLUR * np.diag(training.noise) / math.sqrt(len(training.sample))
            sizes = -np.log(stratified(len(priors), 1, rng)[:, 0])
            priors = [each.blurred(blur * size) for each, size in zip(priors, sizes, strict=True)]
            damping = len(training.refit_sample) / len(training.sample)
        draws.append(Draws(share, tuple(map(fitting.crossfit.guarded, priors)), damping))
    per_unit = int(np.clip(2**20 // (used * training.d), 4, total))
    nulls = find_nulls(fitting, ensemble.scale)
    return replace(ensemble, nulls=nulls, draws=tuple(draws), draws_per_unit=per_unit)


def _shares(fitting: Fitting) -> dict[Family, float]:
    shares = {family: weight for family, weight, _ in fitting.members}
    if fitting.is_guarded:
        reserve = _RESERVE / (_RESERVE + fitting.training.census.used)
        shares = {family: share * (1 - reserve) for family, share in shares.items()}
        family = _reserve_family(fitting)
        shares[family] = shares.get(family, 0) + reserve
    shares = {family: share for family, share in shares.items() if share > 0.01}
    return {family: share / sum(shares.values()) for family, share in shares.items()}


def _reserve_family(fitting: Fitting) -> Family:
    """Resampling few units understates the doubt, and so does dropping a trend for want of proof.

    The posterior of the simplest prior, free to follow, does neither.
    """
    training = fitting.training
    spare = training.census.observed.min() - training.goal.plain_terms
    follows = (CURVE if spare >= 20 else LINE) if fitting.can_follow and spare >= 6 else 0
    if fitting.likelihood == "binomial":
        return replace(fitting.families[0], follows=follows)
    return fitting.without_redundancy(Normal("reml", fitting.diagonal, follows=follows))


def find_nulls(fitting: Fitting, scale: Plain) -> Nulls | None:
    """How exact zeros are recognised, for the fits that could show them."""
    training, zero = fitting.training, -scale.origin[:, None]
    if type(scale) is not Plain or not fitting.is_guarded or training.census.used < 25:
        return None
    nulls = Nulls(np.diag(training.noise), training.census.used, evident=False)
    blank = without_data(training.pilot.rows(0, 1))
    blank = replace(
        blank, x=0 * blank.x, follow=0 * blank.follow, se=np.full_like(blank.se, np.nan)
    )
    spike = 0.0
    for _, weight, prior in fitting.members:
        shape = prior.posterior(blank)
        has_slab = shape.variance > 0.3 * nulls.noise[:, None]
        spike += weight * float(np.mean(shape.average(nulls.among(shape, blank, zero)) * has_slab))
    return replace(nulls, evident=bool(spike > 0.7 and training.census.used >= 100))
