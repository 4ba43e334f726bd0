"""Weighted least squares on the centre's columns, at little cost where they are a factor's.

A level's column holds one value in all rows but its own, and no row is in two levels of a factor.
So, less that value, the largest factor's part of X'WX is diagonal, and is eliminated first.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TypeAlias

import numpy as np
from scipy import sparse

from shrinkwise.core.arrays import TINY, Bools, Floats, Ints
from shrinkwise.core.blocks import spans
from shrinkwise.core.threads import in_threads

WIDE_TERMS = 32  # with fewer, dense loops cost less than finding the structure does

_PROBED_ROWS = 63  # a column's usual value is its median in so many
_SPARSE_SHARE = 0.1  # of entries that are not the usual value
_DISTINCT_SHARE = 0.5  # of rows, below which merging the equal ones pays
_BLOCK_VALUES = 2**20
_LEAST_RIDGE = 1e-11  # of a column's own sum of squares
_ROUNDING = 1e-24  # of the largest sum of squares: a column with less has no data
_NO_LEVELS = sparse.csr_array((0, 0))

Matrix: TypeAlias = Floats | sparse.csr_array


@dataclass(frozen=True, eq=False)
class Regressors:
    """The columns X, intercept first, as `usual` in every row plus two groups of columns."""

    usual: Floats  # (terms,) and 0 for the intercept
    level_at: Ints  # columns of which no row has more than one
    levels: sparse.csr_array
    other_at: Ints  # the rest, intercept first
    others: Matrix

    @classmethod
    def of(cls, x: Floats, terms: int) -> Regressors:
        """So many columns: an intercept, and then the first of `x`."""
        x = x[:, : max(terms - 1, 0)]
        if not len(x) or terms < WIDE_TERMS:
            return cls._of_dense(x, terms)
        return cls._if_sparse(x) or cls._if_rows_repeat(x) or cls._of_dense(x, terms)

    @classmethod
    def _if_sparse(cls, x: Floats) -> Regressors | None:
        probed = x[np.linspace(0, len(x) - 1, _PROBED_ROWS).astype(int)]
        usual = np.sort(probed, axis=0)[_PROBED_ROWS // 2]
        is_unusual = x != usual
        if np.count_nonzero(is_unusual) >= _SPARSE_SHARE * x.size:
            return None
        rows, columns = np.divmod(np.flatnonzero(is_unusual), x.shape[1])
        entries = x[rows, columns] - usual[columns], (rows, columns)
        return cls._of_sparse(sparse.csc_array(entries, x.shape), usual)

    @classmethod
    def _if_rows_repeat(cls, x: Floats) -> Regressors | None:
        n, terms = len(x), x.shape[1] + 1
        # Sorting one number for each row is quick, and irrational weights seldom let two collide.
        digest = x @ np.sqrt(np.arange(1, terms))
        _, first, repeats = np.unique(digest, return_index=True, return_inverse=True)
        if len(first) >= _DISTINCT_SHARE * n or not np.array_equal(x[first][repeats], x):
            return None
        members = sparse.csr_array((np.ones(n), (repeats, np.arange(n))))
        return _RepeatedRows(**vars(cls._of_dense(x[first], terms)), members=members)

    @classmethod
    def _of_dense(cls, x: Floats, terms: int) -> Regressors:
        others = np.column_stack([np.ones(len(x)), x])[:, :terms]
        return cls(np.zeros(terms), np.arange(0), _NO_LEVELS, np.arange(terms), others)

    @classmethod
    def _of_sparse(cls, x: sparse.csc_array, usual: Floats) -> Regressors:
        run = _longest_disjoint_run(x)
        rest = np.setdiff1d(np.arange(x.shape[1]), run)
        others = sparse.hstack([sparse.csc_array(np.ones((x.shape[0], 1))), x[:, rest]], "csr")
        others = others.toarray() if len(rest) < WIDE_TERMS else others
        return cls(np.append(0, usual), run + 1, x[:, run].tocsr(), np.append(0, rest + 1), others)

    @property
    def has_levels(self) -> bool:
        """Whether it was found to be sparse."""
        return len(self.level_at) > 0

    def take(self, index: slice | Bools | Ints) -> Regressors:
        """Some rows of one that `has_levels`, for far less than finding those again costs."""
        assert self.has_levels
        return replace(self, levels=self.levels[index], others=self.others[index])

    def times(self, coef: Floats) -> Floats:
        """X · coef, for coefficients (terms,) or (terms, k)."""
        product = self.others @ coef[self.other_at]
        if self.has_levels:
            product += self.usual @ coef
            product += self.levels @ coef[self.level_at]
        return product

    def sums(self, values: Floats) -> Floats:
        """X' · values, for values (n,) or (n, k)."""
        sums = np.multiply.outer(self.usual, values.sum(axis=0))
        sums[self.other_at] += self.others.T @ values
        if self.has_levels:
            sums[self.level_at] += self._by_level @ values
        return sums

    def gram(self, weight: Floats) -> BlockGram:
        """X'WX, for weights (n,) that are not negative."""
        root = np.sqrt(weight)[:, None]

        def block(span: tuple[int, int]) -> Floats:
            rows = self.others[slice(*span)] * root[slice(*span)]
            return _dense(rows.T @ rows)

        blocks = spans(len(weight), _BLOCK_VALUES * len(weight) // max(self.others.size, 1) + 1)
        diagonal, cross = np.empty(0), np.empty((0, len(self.other_at)))
        if self.has_levels:
            diagonal = self._squares_by_level @ weight
            cross = _dense(self._by_level @ (self.others * weight[:, None]))
        return BlockGram(self, diagonal, cross, reduce(np.add, in_threads(block, blocks)))

    def variances(self, cov: Floats) -> Floats:
        """(n,): each row's x' · cov · x."""
        shifted, levels, others = cov.copy(), self.level_at, self.other_at
        shifted[:1] += self.usual @ shifted
        shifted[:, :1] += shifted @ self.usual[:, None]
        parts = shifted[np.ix_(levels, others)], shifted[np.ix_(others, others)]
        return np.maximum(self.quadratic_forms(np.diag(shifted)[levels], *parts), 0)

    def quadratic_forms(self, of_levels: Floats, cross: Floats, of_others: Floats) -> Floats:
        """The same from three parts of any matrix, with `usual` moved into the intercept."""
        product, variances = self.others @ of_others, np.zeros(self.others.shape[0])
        if len(of_levels):
            product += self.levels @ (2 * cross)
            variances = self._squares @ of_levels
        return variances + (self.others * product).sum(axis=1)

    @cached_property
    def _by_level(self) -> sparse.csr_array:
        return self.levels.T.tocsr()

    @cached_property
    def _squares(self) -> sparse.csr_array:
        return self.levels.power(2)

    @cached_property
    def _squares_by_level(self) -> sparse.csr_array:
        return self._by_level.power(2)


@dataclass(frozen=True, eq=False)
class _RepeatedRows(Regressors):
    """Decorrelated levels are dense, but have few distinct rows. Only those are held."""

    members: sparse.csr_array  # (distinct rows, n)

    def times(self, coef: Floats) -> Floats:
        return self.members.T @ super().times(coef)

    def sums(self, values: Floats) -> Floats:
        return super().sums(self.members @ values)

    def gram(self, weight: Floats) -> BlockGram:
        return super().gram(self.members @ weight)

    def quadratic_forms(self, of_levels: Floats, cross: Floats, of_others: Floats) -> Floats:
        return self.members.T @ super().quadratic_forms(of_levels, cross, of_others)


@dataclass(frozen=True, eq=False)
class BlockGram:
    """X'WX in the design's groups of columns, with `usual` moved into the intercept."""

    design: Regressors
    diagonal: Floats  # (levels,)
    cross: Floats  # (levels, others)
    block: Floats  # (others, others)

    def ridged(self, ridge: Floats) -> BlockGram:
        """With this (terms,) added to the diagonal.

        The intercept's holds the centre of a row of usual values, not that of a row of zeros.
        """
        design = self.design
        block = self.block + np.diag(ridge[design.other_at])
        return BlockGram(design, self.diagonal + ridge[design.level_at], self.cross, block)

    def unaliased(self) -> BlockGram:
        """With a ridge that leaves fitted values as they are, and any aliased column solvable."""
        sizes = np.empty(len(self.design.usual))
        sizes[self.design.level_at] = self.diagonal
        sizes[self.design.other_at] = self.block.diagonal()
        largest = sizes.max(initial=TINY)
        return self.ridged(np.where(sizes > _ROUNDING * largest, _LEAST_RIDGE * sizes, largest))

    def solve(self, score: Floats) -> Floats:
        """The inverse times a vector (terms,)."""
        design, coef = self.design, np.empty_like(score)
        score = score - design.usual * score[0]
        of_levels = score[design.level_at]
        others = np.linalg.solve(self._schur, score[design.other_at] - of_levels @ self._slopes)
        coef[design.other_at] = others
        coef[design.level_at] = of_levels / self.diagonal - self._slopes @ others
        coef[0] -= design.usual @ coef
        return coef

    def log_determinant(self) -> float:
        """Which moving `usual` does not change."""
        return float(np.log(self.diagonal).sum() + np.linalg.slogdet(self._schur)[1])

    def variances(self) -> Floats:
        """(n,): each row's x' · inverse · x."""
        of_others = np.linalg.inv(self._schur)
        cross = -self._slopes @ of_others
        of_levels = 1 / self.diagonal - (cross * self._slopes).sum(axis=1)
        return np.maximum(self.design.quadratic_forms(of_levels, cross, of_others), 0)

    def matrix(self) -> Floats:
        """(terms, terms)."""
        design, terms = self.design, len(self.design.usual)
        levels, others = design.level_at, design.other_at
        if not len(levels):
            return self.block
        matrix = np.zeros((terms, terms))
        matrix[levels, levels], matrix[np.ix_(others, others)] = self.diagonal, self.block
        matrix[np.ix_(levels, others)], matrix[np.ix_(others, levels)] = self.cross, self.cross.T
        half = matrix[0] + matrix[0, 0] / 2 * design.usual
        matrix += np.column_stack([design.usual, half]) @ np.array([half, design.usual])
        return matrix

    def covariance(self, precision: Floats) -> Floats:
        """(terms, terms): the inverse of X'WX + diag(precision)."""
        design, levels, ridged = self.design, self.design.level_at, self.ridged(precision)
        of_others = np.linalg.inv(ridged._schur)
        if not len(levels):
            return of_others
        lift = np.zeros((len(precision), len(of_others)))
        lift[design.other_at], lift[levels] = np.eye(len(of_others)), -ridged._slopes
        cov = lift @ of_others @ lift.T
        cov[levels, levels] += 1 / ridged.diagonal
        cov[0] -= design.usual @ cov
        cov[:, 0] -= cov @ design.usual
        # Woodbury's identity moves the intercept's precision from the usual row to that of zeros.
        rows = np.eye(1, len(precision)) + np.outer([0, 1], design.usual)
        across = rows @ cov
        inner = np.diag([1, -1]) / precision[0] + across @ rows.T
        return cov - across.T @ np.linalg.solve(inner, across)

    @cached_property
    def _slopes(self) -> Floats:
        return self.cross / self.diagonal[:, None]

    @cached_property
    def _schur(self) -> Floats:
        return self.block - self.cross.T @ self._slopes


def _dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _longest_disjoint_run(x: sparse.csc_array) -> Ints:
    """The most consecutive columns that share no row."""
    by_row = x.tocsr().tocoo()
    follows = np.flatnonzero(np.diff(by_row.row) == 0)
    # A run that reaches a column must start after the last one that shares a row with it.
    first = np.zeros(x.shape[1], int)
    np.maximum.at(first, by_row.col[follows + 1], by_row.col[follows] + 1)
    first = np.maximum.accumulate(first)
    last = int(np.argmax(np.arange(len(first)) - first))
    return np.arange(first[last], last + 1)
