"""Learning the prior on the effects of factors, and resampling under it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shrinkwise.core.arrays import Ints
from shrinkwise.estimates.priors.effects.links import Link
from shrinkwise.estimates.priors.effects.mixed_model import MixedModel, with_data
from shrinkwise.estimates.priors.effects.prior import EffectsPrior
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.stratified import balanced_normals
from shrinkwise.estimates.sampling import random_sample


def learn_effects(training: Training, components: Sequence[Ints], link: Link) -> EffectsPrior:
    """Each outcome has variances of its own. `components` hold rows of the coefficients."""
    models = []
    for outcome in range(training.d):
        own = training.outcomes((outcome,))
        units = with_data(training.refit_sample.outcomes([outcome]))
        if not len(units):  # an outcome so seldom observed that the sample missed it
            units = random_sample(own.source, len(training.refit_sample), training.goal.seed)
        model = MixedModel.fit(units, training.goal.plain_terms, components, link)
        models.append(model.polished(own.source) if len(units) < own.census.used else model)
    return EffectsPrior.of(tuple(models))


def resampled(training: Training, count: int, rng: np.random.Generator) -> Training:
    """A Bayesian bootstrap. That cannot vary a level of few units, so the effects are drawn."""
    resamples = training.weighted(rng.exponential(size=(len(training.refit_sample), count)))
    if not (effects := training.goal.effects):
        return resamples
    normals = balanced_normals(count, effects.variance.size, rng).reshape(count, -1, training.d)
    return replace(resamples, goal=replace(training.goal, effects=effects.pinned(normals)))
