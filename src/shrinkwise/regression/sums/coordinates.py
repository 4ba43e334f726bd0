"""Working coordinates: the columns that are fitted, in the order in which they are fitted.

The intercept comes first, then splines, terms that are always kept, the other terms, and last
the response. A penalised spline is rotated so that its penalty is diagonal.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.grams import Gram, block, formed
from shrinkwise.core.triangles import invert_upper, upper_triangle
from shrinkwise.formula.bases import Smooth
from shrinkwise.formula.design import Design

_NOMINAL_SHRINKAGE = 0.01  # of a smooth's smoothest column, until its variances are estimated


@dataclass(frozen=True)
class WorkingCoordinates:
    """A linear map W from working coefficients to those of (1, design, response)."""

    width: int  # of (1, design, response)
    rotations: tuple[tuple[slice, Floats], ...]  # applied to those columns before any are picked
    picked: Ints  # the column behind each working column
    terms: Ints  # the term of each; -1 for the intercept and the response
    roughness: Floats  # the penalty on each when its spline's smoothing parameter is 1

    @classmethod
    def of(cls, design: Design, order: Sequence[int], gram: Gram) -> WorkingCoordinates:
        """Every column of the terms in `order`, given the Gram matrix of all rows."""
        roughness, rotations = np.zeros(len(gram)), []
        for term, spline in design.spline_terms.items():
            span = slice(design.starts[term] + 1, design.starts[term + 1] + 1)
            if isinstance(spline, Smooth):
                roughness[span] = _nominal_penalties(spline, gram[0, 0])
            elif spline.penalty:
                rotation, roughness[span] = _diagonalise(gram[span, span], spline.roughness())
                rotations.append((span, rotation))
        lead = [0] if design.has_intercept else []
        columns = [column + 1 for term in order for column in design.columns_of(term)]
        picked = np.array([*lead, *columns, len(gram) - 1])
        owners = np.concatenate([[-1], np.repeat(range(len(design.terms)), design.widths), [-1]])
        terms = owners.astype(np.int64)[picked]
        return cls(len(gram), tuple(rotations), picked, terms, roughness[picked])

    def only(self, kept: Bools) -> WorkingCoordinates:
        """Without some working columns. The mask does not cover the response, which stays."""
        kept = np.append(kept, True)
        picked, terms, roughness = self.picked[kept], self.terms[kept], self.roughness[kept]
        return replace(self, picked=picked, terms=terms, roughness=roughness)

    def project(self, matrix: Floats) -> Floats:
        """W' @ matrix, which is that matrix itself if W changes nothing."""
        if self.rotations:
            matrix = matrix.copy()
        for span, rotation in self.rotations:
            matrix[span] = rotation.T @ matrix[span]
        return matrix if self._picks_all_in_order else matrix[self.picked]

    @cached_property
    def _picks_all_in_order(self) -> bool:
        return np.array_equal(self.picked, np.arange(self.width))

    def gram(self, gram: Gram) -> Gram:
        """W' @ gram @ W."""
        if self.rotations:
            return self.project(self.project(formed(gram)).T)
        return block(gram, self.picked)

    def lift(self, coefficients: Floats) -> Floats:
        """W @ coefficients, which have no entry for the response; nor has the result."""
        lifted = np.zeros((self.width - 1, *coefficients.shape[1:]))
        lifted[self.picked[:-1]] = coefficients
        for span, rotation in self.rotations:
            lifted[span] = rotation @ lifted[span]
        return lifted


def _nominal_penalties(smooth: Smooth, total_weight: float) -> Floats:
    """They have the shape of the smooth's first component that covers each column."""
    penalties = np.zeros(len(smooth.cells))
    for component in reversed(smooth.components):
        covered = component.variances > 0
        penalties[covered] = _NOMINAL_SHRINKAGE * total_weight / component.variances[covered]
    return penalties


def _diagonalise(gram: Floats, roughness: Floats) -> tuple[Floats, Floats]:
    """The Demmler-Reinsch basis: the straight line first, then ever rougher curves.

    The penalty enters through its root, because uneven knots give it a very wide range.
    """
    sizes, penalties = np.maximum(gram.diagonal(), 0), (roughness**2).sum(axis=0)
    roughness = roughness * np.sqrt(np.median(sizes / penalties) or sizes.sum() / penalties.sum())
    values, vectors = np.linalg.eigh(gram)
    data_root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
    whitening = invert_upper(upper_triangle(np.vstack([data_root, roughness])))
    _, singular, directions = np.linalg.svd(roughness @ whitening)
    return whitening @ directions[::-1].T, np.append(0.0, singular[::-1] ** 2)
