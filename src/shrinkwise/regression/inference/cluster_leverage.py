"""Bell and McCaffrey's CR2, with the degrees of freedom of Pustejovsky and Tipton.

The design is whitened, so each cluster's Gram matrix has eigenvalues from 0 to 1: its leverages.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.regression.inference.own_directions import FULL_LEVERAGE

_NO_LEVERAGE = 1e-14
# The degrees of freedom use the products of every pair of clusters if there are up to this many
# clusters times contrasts. With more, each cluster's own terms all but make up the sum.
_MOST_PAIRED = 1_000


@dataclass(frozen=True)
class ClusterRows:
    """Rows that have, cluster by cluster, the Gram matrix of the whitened design and residual."""

    ids: Floats
    rows: Floats
    most: int  # beyond so many rows, each cluster's are reduced to a triangle

    def by_cluster(self) -> tuple[Floats, list[Floats]]:
        """Each cluster's id and rows."""
        order = np.argsort(self.ids, kind="stable")
        ids, starts = np.unique(self.ids[order], return_index=True)
        return ids, np.split(self.rows[order], starts[1:])

    def __add__(self, other: ClusterRows) -> ClusterRows:
        ids, rows = np.concatenate([self.ids, other.ids]), np.vstack([self.rows, other.rows])
        both = ClusterRows(ids, rows, self.most)
        if len(ids) <= self.most:
            return both
        ids, parts = both.by_cluster()
        parts = [np.asarray(np.linalg.qr(part, mode="r")) for part in parts]
        return ClusterRows(
            np.repeat(ids, [len(part) for part in parts]), np.vstack(parts), self.most
        )


@dataclass(frozen=True)
class ClusterLeverage:
    """Every cluster's eigenvectors, stacked. Those of leverage 1 are `blind`, and kept apart."""

    directions: Floats
    leverages: Floats
    starts: Ints  # each cluster's first
    scores: Floats  # (clusters, columns), each times (I − H)^-½
    blind: Floats

    @classmethod
    def of(cls, gathered: ClusterRows) -> ClusterLeverage:
        """Decompose each cluster."""
        directions, leverages, scores, blind = [], [], [], []
        for rows in gathered.by_cluster()[1]:
            left, roots, right = np.linalg.svd(rows[:, :-1], full_matrices=False)
            is_own = roots**2 > FULL_LEVERAGE
            blind.append(right[is_own])
            own = np.where(is_own | (roots**2 < _NO_LEVERAGE), 0.0, roots**2)
            scores.append((rows[:, -1] @ left * np.sqrt(own / (1 - own))) @ right)
            directions.append(right)
            leverages.append(own)
        starts = np.cumsum([0, *map(len, leverages[:-1])])
        return cls(
            np.vstack(directions),
            np.concatenate(leverages),
            starts,
            np.array(scores),
            np.vstack(blind),
        )

    def df(self, contrasts: Floats) -> float:
        """Those of the Wishart law that has the total variance of these contrasts' covariance.

        The contrasts are whitened and orthonormal. For one, this is Satterthwaite's.
        """
        count, clusters = len(contrasts), len(self.starts)
        adjusted = self.directions @ contrasts.T / np.sqrt(1 - self.leverages)[:, None]
        weighted = adjusted * self.leverages[:, None]
        own = np.add.reduceat(weighted[:, :, None] * adjusted[:, None], self.starts)
        shared = np.stack(
            [np.add.reduceat(each[:, None] * self.directions, self.starts) for each in weighted.T],
            axis=1,
        )
        # [g, h] is the covariance of cluster g's adjusted scores with cluster h's.
        diagonal = own - shared @ shared.mT
        pairs = diagonal[None]
        if count * clusters <= _MOST_PAIRED:
            flat = shared.reshape(clusters * count, -1)
            pairs = -(flat @ flat.T).reshape(clusters, count, clusters, count).swapaxes(1, 2)
            pairs[range(clusters), range(clusters)] = diagonal
        variance = (pairs * pairs.mT).sum() + (np.trace(pairs, axis1=2, axis2=3) ** 2).sum()
        if not variance > 0:
            return clusters - 1.0
        mean = np.trace(diagonal.sum(axis=0)) / count  # 1, less what a spline's penalty takes
        return min(float(count * (count + 1) * mean**2 / variance), clusters - 1.0)
