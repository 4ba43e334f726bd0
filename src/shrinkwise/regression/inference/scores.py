"""The passes behind robust covariances. A row's score is its residual times its design."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.triangles import add_products, mirrored, times_upper
from shrinkwise.formula.columns import Columns
from shrinkwise.regression.inference.cluster_leverage import ClusterRows
from shrinkwise.regression.inference.own_directions import MarkedProducts
from shrinkwise.regression.sums.passes import TrainingRows

_LEAST_RESIDUAL_SHARE = 1e-8  # a row whose leverage is nearer to 1 alone decides a coefficient


def hc3_middle(
    training: TrainingRows, inverse_root: Floats, to_residual: Floats, noise_sd: float
) -> Floats:
    """The sum of products of the whitened scores, each divided by 1 − its row's leverage."""
    reader, working = training.reader, training.working

    def of_block(block: Columns) -> Floats:
        middle = np.zeros(inverse_root.shape)
        for rows in reader.chunks(block):
            values = reader.read(rows, working.shift)[0]
            residuals = to_residual @ values
            scores = times_upper(working.coordinates.project(values)[:-1].T, inverse_root).T
            residual_share = 1 - np.einsum("ij,ij->j", scores, scores)
            inflated = residuals / np.maximum(residual_share, _LEAST_RESIDUAL_SHARE)
            # A row that alone decides a coefficient has no residual: it gets a typical one.
            scores *= np.where(residual_share > _LEAST_RESIDUAL_SHARE, inflated, noise_sd)
            add_products(middle, scores)
        return middle

    return mirrored(training.source.reduce(of_block, size=reader.block_rows))


def cluster_rows(
    training: TrainingRows, whitening: Floats, to_residual: Floats, clusters: int
) -> ClusterRows:
    """Each cluster's whitened design and residuals, or fewer rows that stand for them."""
    reader, shift = training.reader, training.working.shift
    most = 2 * clusters * (len(whitening) + 1)  # twice what a reduction leaves

    def of_chunk(rows: Columns) -> ClusterRows:
        values, used, _ = reader.read(rows, shift)
        whitened = np.vstack([whitening @ values[:-1], to_residual @ values])
        return ClusterRows(reader.roles.cluster_ids(rows)[used], whitened.T[used], most)

    return training.source.reduce(
        lambda block: functools.reduce(operator.add, map(of_chunk, reader.chunks(block)))
    )


def grouped_scores(
    training: TrainingRows, whitening: Floats, to_residual: Floats
) -> tuple[Floats, Floats]:
    """The sums of scores of (1, design) by cluster or, without clusters, in order of time.

    Also returns the whitened directions that one such group decides.
    """
    reader, shift, roles = training.reader, training.working.shift, training.reader.roles
    group_of, groups = roles.cluster_ids if roles.cluster else roles.times, training.groups
    assert groups is not None

    def of_block(block: Columns) -> tuple[_GroupScores, MarkedProducts]:
        parts, products = [], MarkedProducts(*np.zeros((2, len(whitening), len(whitening))))
        for rows in reader.chunks(block):
            values, used, _ = reader.read(rows, shift)
            ids, scores = group_of(rows), values[:-1] * (to_residual @ values)
            parts.append(_sum_by_id(ids[used], scores.T[used]))
            products += MarkedProducts.of(whitening @ values[:-1], np.searchsorted(groups, ids))
        return _GroupScores(tuple(parts)).merged(), products

    gathered, products = training.source.reduce(of_block)
    ((_, scores),) = gathered.merged().parts
    return scores, products.own_directions()


@dataclass(frozen=True)
class _GroupScores:
    """Pairs of ids and their sums of scores. An id may appear in several pairs."""

    parts: tuple[tuple[Floats, Floats], ...]

    def merged(self) -> _GroupScores:
        if len(self.parts) == 1:
            return self
        ids, scores = zip(*self.parts, strict=True)
        return _GroupScores((_sum_by_id(np.concatenate(ids), np.concatenate(scores)),))

    def __add__(self, other: _GroupScores) -> _GroupScores:
        both = _GroupScores(self.parts + other.parts)
        # Merging only once the backlog matches the first part keeps the total work near linear.
        sizes = [len(ids) for ids, _ in both.parts]
        return both.merged() if sum(sizes[1:]) >= sizes[0] else both


def _sum_by_id(ids: Floats, scores: Floats) -> tuple[Floats, Floats]:
    order = np.argsort(ids, kind="stable")
    starts = np.flatnonzero(np.diff(ids[order], prepend=np.nan))
    return ids[order[starts]], np.add.reduceat(scores[order], starts) if len(ids) else scores
