"""Units as checked arrays, and the totals over all of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import BLOCK_ROWS
from shrinkwise.estimates.kernels.lanes import scratch
from shrinkwise.estimates.kernels.simd import WIDTH
from shrinkwise.estimates.kernels.tally import tally
from shrinkwise.estimates.regressors import WIDE_TERMS, Regressors

# The statistic of counts that may be suppressed: by how much each may exceed the value kept for it,
# and NaN for one that was reported.
HEADROOM = "headroom"
# That of a formula with offsets: what each unit adds to its centre, with no coefficient.
OFFSET = "offset"

Made = TypeVar("Made")

_FULL_BLOCK_WORK = 64  # operations per unit beyond which blocks get shorter
_SHORTEST_BLOCK = 512


@dataclass(frozen=True)
class Units:
    """Estimates and their noise: C-ordered floats, a row per unit.

    Every likelihood gives an estimate `y` and its `se`, at least as an approximation, and keeps
    whatever else it needs in `statistics`. An outcome is missing where `y` is NaN or `se` is not
    finite. `x`, `follow`, `weights` and `centre_variance` go to the kernels, and have no columns
    when unused.
    """

    y: Floats  # (n, d)
    se: Floats  # (n, d)
    corr: Floats  # (n, pairs), or (1, pairs) if shared; the upper triangle, row by row
    x: Floats  # (n, p) standardised covariates, without the intercept
    follow: Floats  # (n, 1) the standardised logarithm of what the prior may follow
    weights: Floats  # (n, weightings) for fitting to folds and resamples
    statistics: Mapping[str, Floats]  # each (n, d), such as counts
    # (n, d) what a unit adds to every component of its prior, because its centre is not known as
    # the others' are: its level of a factor has no data, or it is held out.
    centre_variance: Floats
    # What `once` made, each with the arrays that it was made from, since `replace` shares this.
    _made: dict[Hashable, tuple[Sequence[Floats], Any]] = field(default_factory=dict, compare=False)

    @classmethod
    def of(
        cls,
        y: Floats,
        se: Floats,
        corr: Floats | None = None,
        x: Floats | None = None,
        follow: Floats | None = None,
        statistics: Mapping[str, Floats] | None = None,
    ) -> Units:
        """Units with no correlation, covariates or other parts but those given."""
        n, d = y.shape
        unused = np.empty((n, 0))
        return cls(
            y,
            se,
            corr=np.zeros((1, d * (d - 1) // 2)) if corr is None else corr,
            x=unused if x is None else x,
            follow=unused if follow is None else follow,
            weights=unused,
            statistics=statistics or {},
            centre_variance=unused,
        )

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

    def take(self, index: slice | Bools | Ints) -> Units:
        """The units picked by a slice, a mask or positions."""
        x, made = self.x[index], list(self._made.items())
        return Units(
            self.y[index],
            self.se[index],
            self.corr[index] if len(self.corr) == len(self) else self.corr,
            x,
            self.follow[index],
            self.weights[index],
            {name: values[index] for name, values in self.statistics.items()},
            self.centre_variance[index],
            {
                terms: ([x], design.take(index))
                for terms, (sources, design) in made
                if isinstance(design, Regressors) and sources[0] is self.x and design.has_levels
            },
        )

    def join(self, other: Units) -> Units:
        """These units, then those."""
        if not len(self) or not len(other):
            return self if len(self) else other
        corr = self.corr
        if len(corr) > 1 or not np.array_equal(corr, other.corr):
            corr = np.concatenate([self._corr_of_each(), other._corr_of_each()])
        return Units(
            np.concatenate([self.y, other.y]),
            np.concatenate([self.se, other.se]),
            corr,
            np.concatenate([self.x, other.x]),
            np.concatenate([self.follow, other.follow]),
            np.concatenate([self.weights, other.weights]),
            {
                name: np.concatenate([values, other.statistics[name]])
                for name, values in self.statistics.items()
            },
            np.concatenate([self.centre_variance, other.centre_variance]),
        )

    def outcomes(self, columns: Sequence[int]) -> Units:
        """Some of the outcomes, in rising order."""
        first, second = np.triu_indices(self.d, 1)
        pairs = np.flatnonzero(np.isin(first, columns) & np.isin(second, columns))
        variance = self.centre_variance
        return replace(
            self,
            y=self.y.take(columns, axis=1),
            se=self.se.take(columns, axis=1),
            corr=self.corr.take(pairs, axis=1),
            statistics={
                name: values.take(columns, axis=1) for name, values in self.statistics.items()
            },
            centre_variance=variance.take(columns, axis=1) if variance.shape[1] else variance,
        )

    def without_data(self) -> Units:
        """The same units with every outcome missing."""
        return replace(self, y=np.full_like(self.y, np.nan))

    def without_covariates(self) -> Units:
        """The same units with no `x`."""
        return replace(self, x=np.empty((len(self), 0)), _made={})

    def less_offset(self) -> Units:
        """The same units with any offset taken from their estimates, and so left at 0."""
        if OFFSET not in self.statistics:
            return self
        statistics = {**self.statistics, OFFSET: np.zeros_like(self.y)}
        return replace(self, y=self.y - self.statistics[OFFSET], statistics=statistics)

    def at_average_level(self) -> Units:
        """The same units, with no `centre_variance` left on the outcomes that are missing."""
        if not self.centre_variance.shape[1]:
            return self
        return replace(self, centre_variance=np.where(self.seen, self.centre_variance, 0))

    def design(self, terms: int) -> Floats:
        """The intercept and the first covariates: (n, terms)."""
        return np.column_stack([np.ones(len(self)), self.x[:, : terms - 1]])

    def regressors(self, terms: int) -> Regressors:
        """The same for least squares, which is made once."""
        return self.once(terms, [self.x], lambda: Regressors.of(self.x, terms))

    def once(self, key: Hashable, sources: Sequence[Floats], make: Callable[[], Made]) -> Made:
        """The result of `make`, remembered for as long as these are its arrays `sources`."""
        found = self._made.get(key)
        if found is None or not all(map(operator.is_, found[0], sources)):
            found = self._made[key] = sources, make()
        return found[1]

    def centre(self, coef: Floats) -> Floats:
        """The design times `coef`, which may have fewer rows than there are covariates."""
        if len(coef) >= WIDE_TERMS:
            return self.regressors(len(coef)).times(coef)
        return coef[0] + self.x[:, : len(coef) - 1] @ coef[1:]

    def weight(self, weighting: int) -> Floats:
        """(n,): each unit's under one weighting, which is 1 if there are none."""
        return self.weights[:, weighting] if self.weights.shape[1] else np.ones(len(self))

    def spread(self, slope: float) -> Floats:
        """The factor on the prior covariance of each unit: (n, 1)."""
        return np.exp(slope * self.follow) if slope else np.ones((len(self), 1))

    def added_variance(self) -> Floats:
        """(n, d): `centre_variance`, or zeros if that is unused."""
        return self.centre_variance if self.centre_variance.shape[1] else np.zeros_like(self.y)

    def _corr_of_each(self) -> Floats:
        return np.broadcast_to(self.corr, (len(self), self.corr.shape[1]))


def correlation_matrices(corr: Floats, d: int) -> Floats:
    """Unpack upper triangles (..., pairs) into matrices (..., d, d)."""
    first, second = np.triu_indices(d, 1)
    matrices = np.ones((*corr.shape[:-1], d, d))
    matrices[..., first, second] = matrices[..., second, first] = corr
    return matrices


def block_rows(work_per_unit: int) -> int:
    """Units per block, so that costly units are still shared among threads."""
    rows = BLOCK_ROWS * _FULL_BLOCK_WORK // max(work_per_unit, 1)
    return min(max(rows, _SHORTEST_BLOCK), BLOCK_ROWS)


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
