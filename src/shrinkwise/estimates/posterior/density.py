"""The density of the fitted prior, for plots."""

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.estimates.posterior.ensemble import Ensemble
from shrinkwise.estimates.sampling import even_sample, random_sample
from shrinkwise.estimates.units import OFFSET, Units

_UNITS, _BINS = 64, 200
# The grid covers this much of the prior, and the estimates between these quantiles.
_PRIOR_SHARE, _ESTIMATE_QUANTILES = 0.99, (0.001, 0.999)


def prior_density(
    ensemble: Ensemble, source: Source[Units], outcome: int, estimates: Floats
) -> tuple[Floats, Floats]:
    """A grid, and the density on it, averaged over some of the units' covariates."""
    units = source.whole if isinstance(source, InMemory) else random_sample(source, _UNITS, seed=0)
    units = even_sample(units, _UNITS, with_data=False).without_data()
    units = units if units.x.shape[1] or OFFSET in units.statistics else units.rows(0, 1)
    limits = ensemble.spreads(units, _PRIOR_SHARE)[1:, :, outcome]
    low, high = np.quantile(estimates, _ESTIMATE_QUANTILES)
    edges = np.linspace(min(low, limits.min()), max(high, limits.max()), _BINS + 1)
    prior, scale = ensemble.posterior(units).outcome(outcome), ensemble.likelihood.scale
    thresholds = scale.inward(np.tile(edges, (units.d, 1)))[outcome]
    above = [prior.average(scale.above(prior, each)).mean() for each in thresholds]
    return (edges[1:] + edges[:-1]) / 2, -np.diff(above) / np.diff(edges)
