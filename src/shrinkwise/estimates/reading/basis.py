"""Covariates and `follow` in the well-conditioned form that priors are fitted on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source
from shrinkwise.core.centred import CentredSums
from shrinkwise.core.triangles import GRAM_RESOLUTION, invert_upper, ordered_cholesky
from shrinkwise.estimates.units import Units, block_rows

_ROUNDING = 1e-13  # a column whose range is less than this share of its mean is constant
_WORK_PER_COLUMN = 8


@dataclass(frozen=True)
class _ColumnSummary:
    """The centred sums and the range of some columns."""

    sums: CentredSums
    low: Floats
    high: Floats

    @classmethod
    def of(cls, units: Units) -> _ColumnSummary:
        columns = np.hstack([units.x, units.follow, units.follow**2])[units.seen.any(axis=1)]
        columns = np.ascontiguousarray(columns.T)
        extremes = columns.min(axis=1, initial=np.inf), columns.max(axis=1, initial=-np.inf)
        return cls(CentredSums.of(columns), *extremes)

    def __add__(self, other: _ColumnSummary) -> _ColumnSummary:
        extremes = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return _ColumnSummary(self.sums + other.sums, *extremes)


@dataclass(frozen=True)
class CovariateBasis:
    """Maps [covariates, log follow, its square] to uncorrelated columns, in the same order."""

    names: tuple[str, ...]
    kept: tuple[int, ...]  # the columns that are not aliased
    mean: Floats
    transform: Floats  # (kept, kept), upper triangular
    covariates: int  # how many of `names` are covariates
    follow_range: tuple[float, ...]  # of the logarithm: least, greatest and sd; empty if unused

    @classmethod
    def learn(
        cls, source: Source[Units], covariates: list[str], follow: str | None
    ) -> CovariateBasis:
        """From one pass, if there is anything to learn."""
        names = basis_names(covariates, follow)
        if not names:
            return NO_BASIS
        summary = source.reduce(_ColumnSummary.of, size=block_rows(_WORK_PER_COLUMN * len(names)))
        mean, cov = summary.sums.mean[:, 0], summary.sums.products / summary.sums.count
        varies = summary.high - summary.low > _ROUNDING * np.abs(mean)
        kept, root = ordered_cholesky(cov, np.where(varies, GRAM_RESOLUTION * np.diag(cov), np.inf))
        transform = np.triu(invert_upper(np.triu(root[:, kept])))
        at = len(covariates)
        follow_range: tuple[float, ...] = ()
        if follow and varies[at]:
            follow_range = float(summary.low[at]), float(summary.high[at]), cov[at, at] ** 0.5
        return cls(names, tuple(np.flatnonzero(kept).tolist()), mean, transform, at, follow_range)

    @property
    def plain_terms(self) -> int:
        """The intercept and the covariates that are kept."""
        return 1 + len([column for column in self.kept if column < self.covariates])

    @property
    def aliased(self) -> list[str]:
        """The covariates left out for being constant or collinear."""
        return [self.names[k] for k in sorted(set(range(self.covariates)) - set(self.kept))]

    def apply(self, units: Units) -> Units:
        """Units with no data may lack covariates or `follow`, and then get the average."""
        if not self.names:
            return units
        columns, follow = units.x, np.empty((len(units), 0))
        if self.follow_range:
            low, high, sd = self.follow_range
            logs = np.clip(units.follow, low, high)
            columns = np.hstack([columns, logs, logs**2])
            follow = np.nan_to_num((logs - self.mean[self.covariates]) / sd)
        kept = list(self.kept)
        x = np.nan_to_num(columns[:, kept] - self.mean[kept], copy=False) @ self.transform
        return replace(units, x=np.ascontiguousarray(x), follow=follow)

    def coefficients(self, coef: Floats) -> tuple[tuple[str, ...], Floats]:
        """The names and values of coefficients (terms, d) on the users' own columns."""
        kept = list(self.kept[: len(coef) - 1])
        slopes = self.transform[: len(kept), : len(kept)] @ coef[1:]
        names = ("Intercept", *(self.names[column] for column in kept))
        return names, np.vstack([coef[0] - self.mean[kept] @ slopes, slopes])


NO_BASIS = CovariateBasis((), (), np.empty(0), np.empty((0, 0)), 0, ())


def basis_names(covariates: list[str], follow: str | None) -> tuple[str, ...]:
    """The names of the columns that a basis maps."""
    return (*covariates, f"log({follow})", f"log({follow})^2") if follow else tuple(covariates)
