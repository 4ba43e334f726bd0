"""Least squares on factors alone, with no prior: what the demeaning of fixed effects takes out.

With several factors the equations are singular, since a constant can move from one to another.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.centred import sum_by_group
from shrinkwise.mixed.conjugate_gradients import conjugate_gradients
from shrinkwise.mixed.crossed import CrossedEquations
from shrinkwise.mixed.sums import LevelSums

# Shares of a level's weight, and of a column's sum of squares, that are only rounding error.
NO_WEIGHT, _NO_SQUARES = 1e-9, 1e-24
_RIDGE = 1e-12  # keeps rounding error from running away where the equations are singular


def absorb(sums: LevelSums) -> Floats:
    """(levels, columns): effects that fit each column best. The largest factor's are eliminated."""
    weights, largest = sums.weights, sums.spans[int(np.argmax(sums.sizes))]
    effects = np.zeros_like(sums.by_level)
    effects[largest] = sums.by_level[largest] / weights[largest, None]
    others = np.delete(np.arange(len(weights)), largest)
    if not len(others):
        return effects
    link, among = sums.between[largest][:, others], sparse.csr_array((len(others), len(others)))
    if len(sums.sizes) > 2:
        among = sums.between[others][:, others] - sparse.diags_array(weights[others])
    equations = CrossedEquations((1 + _RIDGE) * weights[others], among, [(link, weights[largest])])

    own_weights = weights[others] - link.power(2).T @ (1 / weights[largest])
    is_linked = own_weights > NO_WEIGHT * weights[others]
    scale = np.where(is_linked, own_weights, np.inf)[:, None] ** -0.5
    right = scale * (sums.by_level[others] - link.T @ effects[largest])
    unexplained = np.flatnonzero((right**2).sum(axis=0) > _NO_SQUARES * sums.gram.diagonal())
    if len(unexplained):
        effects[np.ix_(others, unexplained)] = scale * conjugate_gradients(
            lambda vectors: scale * equations.times(scale * vectors), right[:, unexplained]
        )
    effects[largest] -= link @ effects[others] / weights[largest, None]
    return effects


def connected_sets(sums: LevelSums) -> Ints:
    """A number for each level, shared by those that a chain of rows joins it to."""
    from scipy.sparse.csgraph import connected_components

    if len(sums.sizes) == 1:
        return np.zeros(sums.sizes[0], dtype=np.intp)
    # The matrix is symmetric, so its strong components are all there are, and cost no transpose.
    return connected_components(sums.between, connection="strong")[1].astype(np.intp)


def centre_later_factors(effects: Floats, sums: LevelSums, sets: Ints) -> None:
    """Move each factor's weighted mean in each connected set to the first factor, in place."""
    (first, *later), count = sums.spans, int(sets.max()) + 1
    for span in later:
        weights = sums.weights[span, None]
        totals = sum_by_group(weights * effects[span], sets[span], count)
        means = totals / sum_by_group(weights, sets[span], count)
        effects[span] -= means[sets[span]]
        effects[first] += means[sets[first]]
