"""The likelihood's best centre for several outcomes with many terms, by generalised least squares.

As for one outcome, the largest factor is eliminated first. Each level now has a block (d, d).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.tuning.centre import CentreFit, LeastSquaresCentre
from shrinkwise.estimates.regressors import BlockGram, Regressors
from shrinkwise.estimates.units import Units


@dataclass(frozen=True, eq=False)
class JointGram:
    """Σ xx' ⊗ W, from a `BlockGram` for each pair of outcomes. A term's outcomes are adjacent."""

    pairs: list[list[BlockGram]]

    @classmethod
    def of(cls, design: Regressors, weight: Floats, ridge: Floats) -> JointGram:
        """For weights (n, d, d), and a ridge (terms, d)."""
        d = weight.shape[1]
        lower = [[_signed_gram(design, weight[:, a, b]) for b in range(a)] for a in range(d)]
        for a, row in enumerate(lower):
            row.append(design.gram(np.maximum(weight[:, a, a], 0)).ridged(ridge[:, a]))
        return cls([[lower[max(a, b)][min(a, b)] for b in range(d)] for a in range(d)])

    def solve(self, score: Floats) -> Floats:
        """The inverse times (terms, d)."""
        design, coef = self._design, np.empty_like(score)
        score = score - np.outer(design.usual, score[0])
        of_levels = score[design.level_at]
        explained = np.tensordot(of_levels, self._slopes, 2)
        others = np.linalg.solve(self._schur, score[design.other_at].ravel() - explained)
        coef[design.other_at] = others.reshape(-1, len(self.pairs))
        own = (self._level_inverses @ of_levels[:, :, None])[:, :, 0]
        coef[design.level_at] = own - self._slopes @ others
        coef[0] -= design.usual @ coef
        return coef

    def log_determinant(self) -> float:
        """That of the whole."""
        of_levels = np.linalg.slogdet(self._level_inverses)[1].sum()
        return float(np.linalg.slogdet(self._schur)[1] - of_levels)

    def covariances(self) -> Floats:
        """(n, d, d): that of each unit's fitted centre."""
        d, of_others = len(self.pairs), np.linalg.inv(self._schur)
        cross = -self._slopes @ of_others
        of_levels = self._level_inverses - cross @ self._slopes.mT

        def of_pair(a: int, b: int) -> Floats:
            both_ways = (cross[:, a, b::d] + cross[:, b, a::d]) / 2
            parts = of_levels[:, a, b], both_ways, of_others[a::d, b::d]
            return self._design.quadratic_forms(*parts)

        return np.array([[of_pair(a, b) for b in range(d)] for a in range(d)]).T

    def matrix(self) -> Floats:
        """(terms · d, terms · d)."""
        return _interleaved(np.array([[each.matrix() for each in row] for row in self.pairs]))

    @property
    def _design(self) -> Regressors:
        return self.pairs[0][0].design

    @cached_property
    def _level_inverses(self) -> Floats:
        """(levels, d, d)."""
        return np.linalg.inv(np.array([[each.diagonal for each in row] for row in self.pairs]).T)

    @cached_property
    def _cross(self) -> Floats:
        """(levels, d, others · d)."""
        cross = _interleaved(np.array([[each.cross for each in row] for row in self.pairs]))
        return cross.reshape(-1, len(self.pairs), cross.shape[1])

    @cached_property
    def _slopes(self) -> Floats:
        return self._level_inverses @ self._cross

    @cached_property
    def _schur(self) -> Floats:
        block = _interleaved(np.array([[each.block for each in row] for row in self.pairs]))
        return block - np.tensordot(self._cross, self._slopes, ([0, 1], [0, 1]))


class JointCentre(LeastSquaresCentre):
    """A unit's weight is its precision matrix."""

    def weight(self, weighting: int, cov: Floats, slope: float) -> Floats:
        """(n, d, d)."""
        return self._precision(cov, slope) * self.units.weight(weighting)[:, None, None]

    def fit(self, weight: Floats, start: Floats, prior_gradient: Floats | float = 0.0) -> CentreFit:
        design, ridge = self.units.regressors(len(start)), self.ridge.reshape(start.shape)
        gram, residual = JointGram.of(design, weight, ridge), self._y - design.times(start)
        score = design.sums(np.einsum("nab,nb->na", weight, residual)).ravel() - prior_gradient
        step = gram.solve(score.reshape(start.shape))
        return CentreFit(start + step, gram, float((ridge * step**2).sum()))

    def _restriction_gradients(
        self, fit: CentreFit, weight: Floats, cov: Floats, slope: float
    ) -> Floats:
        assert isinstance(fit.gram, JointGram)
        return np.tril(-weight @ fit.gram.covariances() @ self._precision(cov, slope))

    def _precision(self, cov: Floats, slope: float) -> Floats:
        about_zero = GaussianMixture.normal(np.zeros((1, len(cov))), slope, cov)
        return about_zero.precisions(self._bare_units)

    @cached_property
    def _bare_units(self) -> Units:
        units = self.units.without_covariates()
        return replace(units, centre_variance=np.empty((len(units), 0)))


def _signed_gram(design: Regressors, weight: Floats) -> BlockGram:
    plus, minus = design.gram(np.maximum(weight, 0)), design.gram(np.maximum(-weight, 0))
    diagonal, cross = plus.diagonal - minus.diagonal, plus.cross - minus.cross
    return BlockGram(design, diagonal, cross, plus.block - minus.block)


def _interleaved(blocks: Floats) -> Floats:
    """(rows · d, columns · d), from (d, d, rows, columns)."""
    d, _, rows, columns = blocks.shape
    return blocks.transpose(2, 0, 3, 1).reshape(rows * d, columns * d)
