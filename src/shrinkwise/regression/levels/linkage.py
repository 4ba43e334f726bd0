"""How well the levels of crossed factors are tied together, which a new row's error depends on.

A worker's effect and their firm's have errors that cancel. Those of the worker and another firm do
not, and are large if few workers link the firms.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.mixed.absorption import NO_WEIGHT
from shrinkwise.regression.levels.effects import LevelEffects, Partners
from shrinkwise.regression.levels.partialling import Partialling

# A level with d equal links to levels like itself has (d − 1) / (d − 2) times the variance that
# links to known levels would leave. With fewer links than this, that is no longer a guide.
_FEWEST_LINKS = 2.5


def with_links(
    levels: LevelEffects, partialling: Partialling, between: sparse.csr_array
) -> LevelEffects:
    """With errors that allow for the largest factor's effects being fitted around the others'."""
    factors, spans = list(levels.factors), [span for _, span in partialling.spans()]
    largest, noise = levels.largest, levels.noise_variance
    pivots = (partialling.weights + partialling.precision)[spans[largest]]
    own_variances, rows = noise / pivots, between[spans[largest]]
    for place, span in enumerate(spans):
        if place == largest:
            continue
        link = rows[:, span]
        owners = np.repeat(np.arange(len(pivots)), np.diff(link.indptr))
        shares = sparse.csr_array(
            (link.data / pivots[owners], link.indices, link.indptr), link.shape
        )
        precision = partialling.precision[span] + _linking_weights(link, shares)
        is_linked = precision > NO_WEIGHT * partialling.weights[span]
        variances = noise / np.where(is_linked, precision, np.inf)
        own_variances = own_variances + shares.power(2) @ variances
        usual = np.lexsort([shares.data, owners])[shares.indptr[1:] - 1]
        partners = shares.indices[usual].astype(np.intp)
        factors[place] = replace(
            factors[place],
            given_others=variances,
            partners=Partners(partners, -shares.data[usual] * variances[partners]),
        )
    factors[largest] = replace(factors[largest], given_others=own_variances)
    return replace(levels, factors=tuple(factors))


def _linking_weights(link: sparse.csr_array, shares: sparse.csr_array) -> Floats:
    """The weight of each level's rows that the largest factor's effects do not take up."""
    left, count = link.data * (1 - shares.data), link.shape[1]
    totals, squares = (np.bincount(link.indices, each, count) for each in (left, left**2))
    links = np.maximum(totals**2 / (squares + TINY), _FEWEST_LINKS)
    return totals * (links - 2) / (links - 1)
