"""Solving the levels' equations, (Z'WZ + precision) effects = right-hand side.

A factor's own block is diagonal, so the largest is eliminated at the cost of its entries. So is
each factor that those before it are nested in. Any others are crossed, and are solved together.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.mixed.crossed import Crossed, CrossedEquations
from shrinkwise.mixed.sums import LevelSums

Blocks = dict[tuple[int, int], sparse.csr_array]  # between a stage and a later one


@dataclass(frozen=True, eq=False)
class Elimination:
    """The stages: each nested factor, innermost first, and last any crossed ones."""

    stages: list[slice | Ints]  # the levels of each
    nested: int  # the number of stages that are one nested factor
    blocks: Blocks
    among_crossed: sparse.csr_array | None  # Z'WZ, less its diagonal
    weights: Floats

    @classmethod
    def of(cls, sums: LevelSums) -> Elimination:
        """The order that suits these sums."""
        if len(sums.sizes) == 1:
            return cls(list(sums.spans), 1, {}, None, sums.weights)
        others = sorted(sums.spans, key=lambda span: span.start - span.stop)
        stages: list[slice | Ints] = [others.pop(0)]
        rows = [sums.between[stages[0]]]
        while outer := [span for span in others if all(_nests(each, span) for each in rows)]:
            others.remove(outer[0])
            stages.append(outer[0])
            rows.append(sums.between[outer[0]])
        among_crossed = None
        if others:
            crossed = np.concatenate([np.arange(span.start, span.stop) for span in others])
            stages.append(crossed)
            among_crossed = sums.between[crossed][:, crossed]
            among_crossed -= sparse.diags_array(among_crossed.diagonal())
        blocks = {
            (at, later): own[:, stages[later]].sorted_indices()
            for at, own in enumerate(rows)
            for later in range(at + 1, len(stages))
        }
        return cls(stages, len(rows), blocks, among_crossed, sums.weights)

    def solver(self, precision: Floats) -> LevelSolver:
        """The factorisation, given each level's prior precision."""
        diagonal = self.weights + precision
        pivots, blocks = [diagonal[stage] for stage in self.stages], dict(self.blocks)
        for at in range(self.nested):
            for later in range(at + 1, self.nested):
                scaled = _divided(blocks[at, later], pivots[at]).T.tocsr()
                pivots[later] = pivots[later] - scaled.power(2) @ pivots[at]
                for beyond in range(later + 1, len(self.stages)):
                    blocks[later, beyond] = blocks[later, beyond] - scaled @ blocks[at, beyond]
        crossed = None
        if self.among_crossed is not None:
            links = [(blocks[at, self.nested], pivots[at]) for at in range(self.nested)]
            crossed = CrossedEquations(pivots.pop(), self.among_crossed, links).factorised()
        return LevelSolver(self, pivots, blocks, crossed)

    def split(self, combinations: sparse.csr_array) -> list[sparse.csr_array]:
        """The columns of each stage."""
        return [combinations[:, stage] for stage in self.stages]


@dataclass(frozen=True, eq=False)
class LevelSolver:
    """A block LDL' factorisation. Its inverse is the effects' covariance, all else being known."""

    elimination: Elimination
    pivots: list[Floats]  # of the nested stages
    blocks: Blocks
    crossed: Crossed | None

    @property
    def is_exact(self) -> bool:
        """Whether covariances are computed, rather than simulated."""
        return self.crossed is None or self.crossed.is_exact

    @property
    def log_determinant(self) -> float:
        """That of the equations. NaN unless covariances are exact."""
        nested = sum(float(np.log(pivot).sum()) for pivot in self.pivots)
        return nested + self.crossed.log_determinant if self.crossed else nested

    def solve(self, right: Floats) -> Floats:
        """(levels, columns), for several right-hand sides."""
        parts = [right[stage] for stage in self.elimination.stages]
        for at, pivot in enumerate(self.pivots):
            parts[at] = parts[at] / pivot[:, None]
            for later in range(at + 1, len(parts)):
                parts[later] = parts[later] - self.blocks[at, later].T @ parts[at]
        if self.crossed:
            parts[-1] = self.crossed.solve(parts[-1])
        return self._substituted_back(parts)

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """(levels, count): normal errors with this covariance."""
        parts = [
            rng.standard_normal((len(pivot), count)) / np.sqrt(pivot)[:, None]
            for pivot in self.pivots
        ]
        if self.crossed:
            parts.append(self.crossed.draws(count, rng))
        return self._substituted_back(parts)

    def covariances(self, left: sparse.csr_array, right: sparse.csr_array | None = None) -> Floats:
        """Row by row, between two sets of combinations of the effects; or one set's variances."""
        first = self._reduced(left)
        second = first if right is None else self._reduced(right)
        total = np.zeros(left.shape[0])
        for one, other, pivot in zip(first, second, self.pivots, strict=False):
            total += (one * other) @ (1 / pivot)
        return total + self.crossed.covariances(first[-1], second[-1]) if self.crossed else total

    @cached_property
    def variances(self) -> Floats:
        """Each effect's."""
        stages, variances = self.elimination.stages, np.empty(len(self.elimination.weights))
        for at, pivot in enumerate(self.pivots):
            later = [self.blocks[at, each] for each in range(at + 1, len(stages))]
            self._eliminate(later, at + 1)
            shared = np.zeros(len(pivot))
            for part, outer in zip(later, self.pivots[at + 1 :], strict=False):
                shared += part.power(2) @ (1 / outer)
            if self.crossed:
                shared += self.crossed.covariances(later[-1], later[-1])
            variances[stages[at]] = (1 + shared / pivot) / pivot
        if self.crossed:
            variances[stages[-1]] = self.crossed.variances
        return variances

    def _reduced(self, combinations: sparse.csr_array) -> list[sparse.csr_array]:
        parts = self.elimination.split(combinations)
        self._eliminate(parts, 0)
        return parts

    def _eliminate(self, parts: list[sparse.csr_array], first: int) -> None:
        """Forward substitution, in place, on the sparse columns of the stages from `first` on."""
        for at in range(first, len(self.pivots)):
            for later in range(at + 1, first + len(parts)):
                if parts[at - first].nnz:
                    link = _divided(self.blocks[at, later], self.pivots[at])
                    parts[later - first] = parts[later - first] - parts[at - first] @ link

    def _substituted_back(self, parts: list[Floats]) -> Floats:
        stages = self.elimination.stages
        for at in reversed(range(len(self.pivots))):
            for later in range(at + 1, len(stages)):
                parts[at] -= self.blocks[at, later] @ parts[later] / self.pivots[at][:, None]
        result = np.empty((len(self.elimination.weights), parts[0].shape[1]))
        for stage, part in zip(stages, parts, strict=True):
            result[stage] = part
        return result


def _nests(rows: sparse.csr_array, outer: slice) -> bool:
    """Whether each of these levels meets at most one of another factor's."""
    return bool(np.diff(rows[:, outer].indptr).max(initial=0) <= 1)


def _divided(matrix: sparse.csr_array, by_row: Floats) -> sparse.csr_array:
    values = matrix.data / np.repeat(by_row, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
