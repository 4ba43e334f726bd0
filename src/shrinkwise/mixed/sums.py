"""All that a mixed model needs of its rows: their sums by level, and by pair of levels.

The levels of all factors are numbered in one run, a factor after another. Z has an indicator for
each level, X holds the other columns, and W the rows' weights.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import BLOCK_ROWS
from shrinkwise.mixed.kernels import add_by_level

_LEAST_MERGED_PAIRS = 2**21  # fewer are kept as they come, since merging them costs a sort


def level_spans(sizes: Sequence[int]) -> list[slice]:
    """Where each factor's levels stand among all."""
    return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def block_size(sizes: Sequence[int]) -> int:
    """Rows enough that a block's sums, which cover every level, cost no more than its rows."""
    return max(BLOCK_ROWS, sum(sizes))


def indicators(codes: Ints, count: int) -> sparse.csr_array:
    """(rows, count), with a 1 at each row's code. A row with a negative code is empty."""
    known = codes >= 0
    starts = np.concatenate([[0], np.cumsum(known)])
    return sparse.csr_array((np.ones(starts[-1]), codes[known], starts), (len(codes), count))


@dataclass(frozen=True)
class LevelSums:
    """The cross-products of [Z, X]. X begins with a column of ones."""

    sizes: tuple[int, ...]  # each factor's number of levels
    rows: int  # with a positive weight
    between: sparse.csr_array  # Z'WZ
    by_level: Floats  # Z'WX
    gram: Floats  # X'WX

    @property
    def spans(self) -> list[slice]:
        """Where each factor's levels stand."""
        return level_spans(self.sizes)

    @property
    def weights(self) -> Floats:
        """Each level's total weight."""
        return self.by_level[:, 0]

    def only(self, factors: slice) -> LevelSums:
        """Those of a run of the factors."""
        spans = self.spans[factors]
        if len(spans) == len(self.sizes):
            return self
        own = slice(spans[0].start, spans[-1].stop)
        between, by_level = self.between[own, own], self.by_level[own]
        return replace(self, sizes=self.sizes[factors], between=between, by_level=by_level)


@dataclass(frozen=True)
class BlockSums:
    """The sums of some rows. Those of blocks add up, and are then `finished`."""

    sizes: tuple[int, ...]
    rows: int
    pairs: tuple[sparse.coo_array, ...]  # they add up to Z'WZ above its diagonal
    by_level: Floats
    gram: Floats

    @classmethod
    def of(
        cls, columns: Floats, weight: Floats | None, codes: Sequence[Ints], sizes: tuple[int, ...]
    ) -> BlockSums:
        """From X as (width, rows), and for each factor, each row's level within it."""
        weighted = columns if weight is None else columns * weight
        count, spans = sum(sizes), level_spans(sizes)
        by_level = np.zeros((count, len(columns)))
        for own, span in zip(codes, spans, strict=True):
            add_by_level(weighted, own, by_level[span])
        pairs = []
        if len(codes) > 1:
            kind = sparse.get_index_dtype(maxval=count)
            levels = [(own + at.start).astype(kind) for own, at in zip(codes, spans, strict=True)]
            each = weighted[0].copy()  # a view would keep the whole block alive
            pairs = [
                sparse.coo_array((each, both), (count, count))
                for both in itertools.combinations(levels, 2)
            ]
        rows = int(np.count_nonzero(weighted[0]))
        return cls(sizes, rows, tuple(pairs), by_level, weighted @ columns.T)

    def __add__(self, other: BlockSums) -> BlockSums:
        total = BlockSums(
            self.sizes,
            self.rows + other.rows,
            self.pairs + other.pairs,
            self.by_level + other.by_level,
            self.gram + other.gram,
        )
        counts = [each.nnz for each in total.pairs]
        if counts and sum(counts) > _LEAST_MERGED_PAIRS + 2 * max(counts):
            return replace(total, pairs=(total._above_diagonal().tocoo(),))
        return total

    def finished(self) -> LevelSums:
        """The sums of all rows."""
        between = sparse.diags_array(self.by_level[:, 0], format="csr")
        if self.pairs:
            above = self._above_diagonal()
            between = (above + between) + above.T.tocsr()
        return LevelSums(self.sizes, self.rows, between, self.by_level, self.gram)

    def _above_diagonal(self) -> sparse.csr_array:
        parts = zip(*((each.data, *each.coords) for each in self.pairs), strict=True)
        weight, first, second = map(np.concatenate, parts)
        return sparse.csr_array((weight, (first, second)), self.pairs[0].shape)


@dataclass(frozen=True)
class OuterTerms:
    """Factors and columns that are constant within the levels of the first factor.

    A school is so for its teachers. Their sums follow from the rows' own, with no further pass.
    """

    factors: tuple[sparse.csr_array, ...]  # the first factor's levels by each of these factors'
    columns: Floats  # (the first factor's levels, width)

    def expansion(self, row_levels: int) -> sparse.csr_array:
        """The effects that each of the rows' own levels brings: itself, and its outer levels."""
        below = row_levels - len(self.columns)
        outer = [
            sparse.vstack([each, sparse.csr_array((below, each.shape[1]))]) for each in self.factors
        ]
        return sparse.hstack([sparse.eye_array(row_levels), *outer], format="csr")

    def extended(self, sums: LevelSums) -> LevelSums:
        """With these factors last, and these columns before the last, which is the response."""
        first, width = slice(len(self.columns)), len(sums.gram)
        added = sums.between[first].T @ self.columns
        mixed = self.columns.T @ sums.by_level[first]
        gram = np.block([[sums.gram, mixed.T], [mixed, self.columns.T @ added[first]]])
        order = [*range(width - 1), *range(width, len(gram)), width - 1]
        by_level = np.hstack([sums.by_level[:, :-1], added, sums.by_level[:, -1:]])
        sums = replace(sums, by_level=by_level, gram=gram[np.ix_(order, order)])
        if not self.factors:
            return sums
        expansion = self.expansion(sum(sums.sizes))
        summing = expansion.T.tocsr()
        return replace(
            sums,
            sizes=(*sums.sizes, *(each.shape[1] for each in self.factors)),
            between=summing @ sums.between @ expansion,
            by_level=summing @ by_level,
        )
