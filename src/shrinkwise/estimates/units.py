"""Units as checked arrays, and the totals over all of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import BLOCK_ROWS
from shrinkwise.estimates.kernels.lanes import scratch
from shrinkwise.estimates.kernels.simd import WIDTH
from shrinkwise.estimates.kernels.tally import tally


@dataclass(frozen=True)
class Units:
    """Estimates and their noise: C-ordered floats, a row per unit. Unused parts have no columns.

    An outcome is missing where `y` is NaN or `se` is not finite.
    """

    y: Floats  # (n, d)
    se: Floats  # (n, d)
    corr: Floats  # (n, pairs), or (1, pairs) if shared; the upper triangle, row by row
    x: Floats  # (n, p) standardised covariates, without the intercept
    follow: Floats  # (n, 1) the standardised logarithm of what the prior may follow
    weights: Floats  # (n, weightings) for fitting to folds and resamples
    successes: Floats  # (n, d) for rates
    trials: Floats  # (n, 1) for rates
    freedom: Floats  # (n, d) degrees of freedom of estimated standard errors
    imputed: Floats  # (n, 1) 1 where average covariates stand in for missing ones

    @classmethod
    def of(cls, y: Floats, se: Floats, **parts: Floats) -> Units:
        """Units with no correlation, covariates or other parts but those given."""
        n, d = y.shape
        absent = dict.fromkeys(cls.__dataclass_fields__, np.empty((n, 0)))
        return cls(**absent | {"y": y, "se": se, "corr": np.zeros((1, d * (d - 1) // 2))} | parts)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def d(self) -> int:
        """The number of outcomes."""
        return self.y.shape[1]

    @property
    def seen(self) -> Bools:
        """Where an outcome is observed."""
        return ~np.isnan(self.y) & (self.se < np.inf)

    def kernel_arguments(self, terms: int) -> tuple[Any, ...]:
        """What every kernel takes first, for a centre with so many terms."""
        return self.y, self.se, self.corr, self.x, self.follow, *scratch(len(self), self.d, terms)

    def rows(self, start: int, stop: int) -> Units:
        """A view of a run of units."""
        return self.take(slice(start, stop))

    def take(self, index: Any) -> Units:
        """The units picked by a slice, a mask or positions."""
        n = len(self)
        return Units(*(part[index] if len(part) == n else part for part in vars(self).values()))

    def join(self, other: Units) -> Units:
        """These units, then those."""
        if not len(self) or not len(other):
            return self if len(self) else other
        both = (self, other)
        parts = {name: [vars(units)[name] for units in both] for name in vars(self)}
        if len(self.corr) == len(other.corr) == 1 and np.array_equal(self.corr, other.corr):
            parts["corr"] = [self.corr]
        else:
            parts["corr"] = [np.broadcast_to(u.corr, (len(u), u.corr.shape[1])) for u in both]
        return Units(**{name: np.concatenate(pieces) for name, pieces in parts.items()})

    def outcomes(self, columns: Sequence[int]) -> Units:
        """Some of the outcomes, in rising order."""
        first, second = np.triu_indices(self.d, 1)
        pairs = np.flatnonzero(np.isin(first, columns) & np.isin(second, columns))
        return replace(
            self,
            y=self.y.take(columns, axis=1),
            se=self.se.take(columns, axis=1),
            corr=self.corr.take(pairs, axis=1),
            freedom=self.freedom[:, :0],
            successes=self.successes.take(columns if self.trials.shape[1] else [], axis=1),
        )

    def design(self, terms: int) -> Floats:
        """The intercept and the first covariates: (n, terms)."""
        return np.column_stack([np.ones(len(self)), self.x[:, : terms - 1]])

    def centre(self, coef: Floats) -> Floats:
        """The design times `coef`, which may have fewer rows than there are covariates."""
        return coef[0] + self.x[:, : len(coef) - 1] @ coef[1:]

    def spread(self, slope: float) -> Floats:
        """The factor on the prior covariance of each unit: (n, 1)."""
        return np.exp(slope * self.follow) if slope else np.ones((len(self), 1))


def correlation_matrices(corr: Floats, d: int) -> Floats:
    """Unpack upper triangles (..., pairs) into matrices (..., d, d)."""
    first, second = np.triu_indices(d, 1)
    matrices = np.ones((*corr.shape[:-1], d, d))
    matrices[..., first, second] = matrices[..., second, first] = corr
    return matrices


def block_rows(work_per_unit: int) -> int:
    """Units per block, so that costly units are still shared among threads."""
    return min(max(BLOCK_ROWS * 64 // max(work_per_unit, 1), 512), BLOCK_ROWS)


class Census(NamedTuple):
    """Totals over units. The arrays have an entry per outcome and cover observed values."""

    units: int
    used: int  # units with an observed outcome
    observed: Floats
    total: Floats
    variance: Floats

    @classmethod
    def of(cls, units: Units) -> Census:
        """The totals of one block."""
        sums = np.zeros((3, units.d))
        return cls(len(units), int(tally(units.y, units.se, np.empty(WIDTH), sums)), *sums)
