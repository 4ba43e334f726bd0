"""Covariates and `follow` in the well-conditioned form that priors are fitted on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.core.centred import CentredSums
from shrinkwise.core.triangles import GRAM_RESOLUTION, invert_upper, ordered_cholesky
from shrinkwise.estimates.units import Units, block_rows

_ROUNDING = 1e-13  # a column whose range is less than this share of its mean is constant
_WORK_PER_COLUMN = 8
_FOLLOW_COLUMNS = 2  # its logarithm, and the square of that

# From coefficients (terms, d) in a basis, to their names and values on the users' own columns.
OnColumns = Callable[[Floats], tuple[tuple[str, ...], Floats]]


@dataclass(frozen=True)
class _ColumnSums:
    """The centred sums and the range of some columns."""

    sums: CentredSums
    low: Floats
    high: Floats

    @classmethod
    def of(cls, units: Units) -> _ColumnSums:
        columns = np.hstack([units.x, units.follow, units.follow**2])[units.seen.any(axis=1)]
        columns = np.ascontiguousarray(columns.T)
        extremes = columns.min(axis=1, initial=np.inf), columns.max(axis=1, initial=-np.inf)
        return cls(CentredSums.of(columns), *extremes)

    def __add__(self, other: _ColumnSums) -> _ColumnSums:
        extremes = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return _ColumnSums(self.sums + other.sums, *extremes)


@dataclass(frozen=True)
class ColumnSummary:
    """Of [covariates, log follow, its square], over the units with data."""

    mean: Floats
    cov: Floats
    varies: Bools
    follow_range: tuple[float, ...]  # of the logarithm: least, greatest and sd; empty if unused

    @classmethod
    def learn(
        cls,
        source: Source[Units],
        covariates: int,
        expand: Callable[[Units], Units] = lambda units: units,
    ) -> ColumnSummary:
        """From one pass, in which each block's covariates may first be expanded."""
        size = block_rows(_WORK_PER_COLUMN * (covariates + _FOLLOW_COLUMNS))
        found = source.reduce(lambda units: _ColumnSums.of(expand(units)), size=size)
        mean, cov = found.sums.mean[:, 0], found.sums.products / found.sums.count
        varies, at = found.high - found.low > _ROUNDING * np.abs(mean), covariates
        follow_range: tuple[float, ...] = ()
        if len(mean) > at and varies[at]:
            follow_range = float(found.low[at]), float(found.high[at]), cov[at, at] ** 0.5
        return cls(mean, cov, varies, follow_range)

    def combined(self, matrix: Floats) -> ColumnSummary:
        """The summary of these columns times a matrix that leaves those of `follow` as they are."""
        varies = np.count_nonzero(matrix[self.varies], axis=0) > 0
        return replace(
            self, mean=self.mean @ matrix, cov=matrix.T @ self.cov @ matrix, varies=varies
        )

    def whitening(self, columns: Ints) -> tuple[Ints, Floats]:
        """Those of the columns that are not aliased, and the triangle that decorrelates them."""
        cov = self.cov[np.ix_(columns, columns)]
        floors = np.where(self.varies[columns], GRAM_RESOLUTION * np.diag(cov), np.inf)
        kept, root = ordered_cholesky(cov, floors)
        return columns[kept], np.triu(invert_upper(np.triu(root[:, kept])))


@dataclass(frozen=True)
class CovariateBasis:
    """Maps [covariates, log follow, its square] to centred columns, with those of `follow` last."""

    names: tuple[str, ...]  # of the columns mapped, if they are the users' own
    kept: tuple[int, ...]  # the columns that are used
    mean: Floats
    transform: Floats  # (kept, terms − 1)
    covariates: int  # how many of the columns mapped are covariates
    follow_range: tuple[float, ...]  # of the logarithm: least, greatest and sd; empty if unused
    aliased: tuple[str, ...]  # the covariates left out for being constant or collinear

    @classmethod
    def learn(
        cls, source: Source[Units], covariates: list[str], follow: str | None
    ) -> CovariateBasis:
        """From one pass, if there is anything to learn."""
        if not covariates and not follow:
            return NO_BASIS
        return cls.of(ColumnSummary.learn(source, len(covariates)), covariates, follow)

    @classmethod
    def of(
        cls, summary: ColumnSummary, covariates: list[str], follow: str | None
    ) -> CovariateBasis:
        """The basis of uncorrelated columns, in the same order."""
        names = basis_names(covariates, follow)
        columns, transform = summary.whitening(np.arange(len(names)))
        kept = tuple(columns.tolist())
        return cls(
            names,
            kept,
            summary.mean,
            transform,
            len(covariates),
            summary.follow_range,
            left_out(covariates, kept),
        )

    @property
    def terms(self) -> int:
        """The intercept and all the columns made."""
        return 1 + self.transform.shape[1]

    @property
    def plain_terms(self) -> int:
        """The intercept and the columns made from covariates."""
        return self.terms - len([column for column in self.kept if column >= self.covariates])

    def apply(self, units: Units) -> Units:
        """Units with no data may lack covariates or `follow`, and then get the average."""
        if not len(self.mean):
            return units
        columns, follow = units.x, np.empty((len(units), 0))
        if self.follow_range:
            low, high, sd = self.follow_range
            logs = np.clip(units.follow, low, high)
            columns = np.hstack([columns, logs, logs**2])
            follow = np.nan_to_num((logs - self.mean[self.covariates]) / sd)
        kept = list(self.kept)
        x = columns.take(kept, axis=1)
        x -= self.mean[kept]
        x[np.isnan(x)] = 0
        if len(mixed := self._mixed) < len(kept) == self.transform.shape[1]:
            x[:, mixed] = x[:, self._sources] @ self.transform[np.ix_(self._sources, mixed)]
        else:
            x = x @ self.transform
        return replace(units, x=x, follow=follow)

    @cached_property
    def _mixed(self) -> Ints:
        """The columns made that are not just copies, as those of shrunk effects are."""
        return np.flatnonzero((self.transform != np.eye(*self.transform.shape)).any(axis=0))

    @cached_property
    def _sources(self) -> Ints:
        return np.flatnonzero(self.transform[:, self._mixed].any(axis=1))

    def coefficients(self, coef: Floats) -> tuple[tuple[str, ...], Floats]:
        """The names and values of coefficients (terms, d), for a basis of the users' columns."""
        kept = list(self.kept[: len(coef) - 1])
        slopes = self.transform[: len(kept), : len(kept)] @ coef[1:]
        names = ("Intercept", *(self.names[column] for column in kept))
        return names, np.vstack([coef[0] - self.mean[kept] @ slopes, slopes])


NO_BASIS = CovariateBasis((), (), np.empty(0), np.empty((0, 0)), 0, (), ())


def basis_names(covariates: list[str], follow: str | None) -> tuple[str, ...]:
    """The names of the columns that a basis maps."""
    return (*covariates, f"log({follow})", f"log({follow})^2") if follow else tuple(covariates)


def left_out(covariates: list[str], kept: tuple[int, ...]) -> tuple[str, ...]:
    """The names of the covariates that are not kept."""
    return tuple(covariates[at] for at in sorted(set(range(len(covariates))) - set(kept)))
