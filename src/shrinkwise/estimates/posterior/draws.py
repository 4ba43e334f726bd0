"""Draws of the prior, which carry the uncertainty about it into every interval."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from shrinkwise.core.blocks import sharing_passes
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.candidates import allowed_trend
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.posterior.ensemble import Draws, Ensemble
from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.priors.tuning.stratified import stratified
from shrinkwise.estimates.sampling import seed_for

# Draws in all, and for each unit's interval: as many as these budgets allow, within these limits.
_DRAWING_WORK, _FEWEST_DRAWS, _MOST_DRAWS = 2**18, 16, 64
_INTERVAL_WORK, _FEWEST_DRAWS_PER_UNIT = 2**20, 4
# Few units leave a normal prior's parameters with long tails, which take more points to integrate.
_VAGUE_SPARE_UNITS, _VAGUE_NODES = 30, 128
_RESERVE_UNITS = 15  # the simplest prior's share of the draws is this over itself plus the units
# With fewer units than this, held-out scores often miss a real trend in `follow`. The reserve then
# also takes most of the share of the families that have none. Chosen by simulation.
_TREND_PROOF_UNITS = 60
_LEAST_SHARE = 0.01  # a family with less is not drawn from
_VARIANCE_ERROR = 1.4  # about √2: the relative standard error of a variance, times √N
_STREAM = 1  # of the seed; folds have their own


def with_draws(ensemble: Ensemble, blend: Blend) -> Ensemble:
    """The ensemble, ready for intervals."""
    training, used = blend.training, blend.training.census.used
    total = int(np.clip(_DRAWING_WORK // (used * training.d**2), _FEWEST_DRAWS, _MOST_DRAWS))
    is_vague = total == _MOST_DRAWS and training.spare_units <= _VAGUE_SPARE_UNITS
    nodes = _VAGUE_NODES if is_vague else total
    rng = np.random.default_rng([seed_for(used, training.goal.seed), _STREAM])
    jobs = [
        partial(_draw, blend, family, share, total if family.is_bootstrapped else nodes, rng)
        for family, share in _shares(blend, ensemble.likelihood).items()
    ]
    draws = tuple(sharing_passes(training.source, *jobs))
    per_unit = int(np.clip(_INTERVAL_WORK // (used * training.d), _FEWEST_DRAWS_PER_UNIT, nodes))
    if training.goal.effects:  # however many the units, a rare level's effect stays in doubt
        per_unit = nodes
    return replace(ensemble, draws=draws, draws_per_unit=per_unit)


def _draw(
    blend: Blend, family: Family, share: float, total: int, rng: np.random.Generator
) -> Draws:
    training, variance_ratio = blend.training, 1.0
    mirrored_pairs = math.ceil(share * total / 2)
    priors = family.draws(training, 2 * mirrored_pairs, rng)
    if family.is_bootstrapped:
        # Every resample may find a spike, yet no data can tell it from a spread this small.
        unresolved = _VARIANCE_ERROR * np.diag(training.noise) / math.sqrt(len(training.sample))
        sizes = -np.log(stratified(len(priors), 1, rng)[:, 0])
        priors = [each.widened(unresolved * size) for each, size in zip(priors, sizes, strict=True)]
        variance_ratio = len(training.refit_sample) / len(training.sample)
    return Draws(share, tuple(map(blend.crossfit.guarded, priors)), variance_ratio)


def _shares(blend: Blend, likelihood: Likelihood) -> dict[Family, float]:
    """The blend's weights, with a reserve for the simplest prior, free to follow.

    Resampling few units understates the uncertainty, and so does dropping a trend for want of
    proof. The posterior of that prior does neither.
    """
    training = blend.training
    shares = {member.family: member.weight for member in blend.members}
    if blend.crossfit.is_guarded:
        trend, used = allowed_trend(training), training.census.used
        odds = _RESERVE_UNITS / used
        if trend:
            dropped = sum(share for family, share in shares.items() if not family.follows)
            odds += dropped * (_TREND_PROOF_UNITS / used) ** 2
        reserve = odds / (1 + odds)
        shares = {family: share * (1 - reserve) for family, share in shares.items()}
        simplest = replace(likelihood.candidates(training)[0], follows=trend)
        shares[simplest] = shares.get(simplest, 0) + reserve
    shares = {family: share for family, share in shares.items() if share > _LEAST_SHARE}
    return {family: share / sum(shares.values()) for family, share in shares.items()}
