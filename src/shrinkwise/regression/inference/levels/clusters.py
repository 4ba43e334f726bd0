"""Scores summed by cluster, for one clustering or for two (Cameron, Gelbach and Miller 2011)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.formula.columns import Columns
from shrinkwise.mixed.kernels import add_by_level
from shrinkwise.mixed.sums import block_size
from shrinkwise.regression.inference.own_directions import MarkedProducts
from shrinkwise.regression.levels.census import LevelCensus
from shrinkwise.regression.sums.rows import RowReader

SIGNS = (1.0, 1.0, -1.0)  # rows that share both clusters would otherwise count twice
_NO_SCORES = 1e-8  # a smaller share of the classical variance may be a direction with no residual


def cluster_scores(
    census: LevelCensus, reader: RowReader, shift: Floats, to_residual: Floats
) -> tuple[Floats, ...]:
    """One pass for each clustering's (clusters, width) sums of the scores of (1, design)."""
    clusterings = census.clusters

    def of_block(block: Columns) -> tuple[Floats, ...]:
        sums = tuple(np.zeros((len(each), reader.width - 1)) for each in clusterings)
        for rows in reader.chunks(block):
            values = reader.read(rows, shift)[0]
            values[:-1] *= to_residual @ values
            for clusters, own in zip(clusterings, sums, strict=True):
                add_by_level(values[:-1], np.maximum(clusters.codes(rows), 0), own)
        return sums

    return census.source.reduce(of_block, size=block_size(list(map(len, clusterings))))


def has_silent_direction(middles: Sequence[Floats], noise_variance: float) -> bool:
    """Whether some direction has no scores, as one that a single cluster decides has none."""
    least = min(np.linalg.eigvalsh(middle).min(initial=np.inf) for middle in middles)
    return bool(least < _NO_SCORES * noise_variance)


def blind_directions(
    census: LevelCensus, reader: RowReader, shift: Floats, whitening: Floats
) -> Floats:
    """One pass for the whitened directions that a single cluster, of either kind, decides."""
    clusterings = census.clusters[:2]

    def of_block(block: Columns) -> tuple[MarkedProducts, ...]:
        none = MarkedProducts(*np.zeros((2, len(whitening), len(whitening))))
        products = [none] * len(clusterings)
        for rows in reader.chunks(block):
            whitened = whitening @ reader.read(rows, shift)[0][:-1]
            for at, clusters in enumerate(clusterings):
                products[at] += MarkedProducts.of(whitened, clusters.codes(rows))
        return tuple(products)

    return np.vstack([each.own_directions() for each in census.source.reduce(of_block)])
