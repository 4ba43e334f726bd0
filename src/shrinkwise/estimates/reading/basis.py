"""Covariates and `follow` in the well-conditioned form that priors are fitted on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source
from shrinkwise.estimates.units import Units, block_rows

_ALIASED = 1e-11  # the share of a column's variance that must be its own


@dataclass(frozen=True)
class _Scatter:
    """The count, mean, centred cross-products and range of some columns."""

    count: int
    mean: Floats
    products: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, units: Units) -> _Scatter:
        columns = np.hstack([units.x, units.follow, units.follow**2])[units.seen.any(axis=1)]
        columns = np.ascontiguousarray(columns.T)
        mean = columns.sum(axis=1) / max(columns.shape[1], 1)
        centred = columns - mean[:, None]
        extremes = columns.min(axis=1, initial=np.inf), columns.max(axis=1, initial=-np.inf)
        return cls(columns.shape[1], mean, centred @ centred.T, *extremes)

    def __add__(self, other: _Scatter) -> _Scatter:
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        products = self.products + other.products + np.outer(gap, gap) * self.count * share
        extremes = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return _Scatter(count, self.mean + share * gap, products, *extremes)


@dataclass(frozen=True)
class Basis:
    """Maps [covariates, log follow, its square] to uncorrelated columns, in the same order."""

    names: tuple[str, ...]
    kept: tuple[int, ...]  # the columns that are not aliased
    mean: Floats
    transform: Floats  # (kept, kept), upper triangular
    covariates: int  # how many of `names` are covariates
    follow_range: tuple[float, ...]  # of the logarithm: least, greatest and sd; empty if unused

    @classmethod
    def learn(cls, source: Source[Units], covariates: list[str], follow: str | None) -> Basis:
        """From one pass, if there is anything to learn."""
        names = (*covariates, *([f"log({follow})", f"log({follow})^2"] if follow else []))
        if not names:
            return cls((), (), np.empty(0), np.empty((0, 0)), 0, ())
        scatter = source.reduce(_Scatter.of, size=block_rows(8 * len(names)))
        cov = scatter.products / max(scatter.count, 1)
        varies = scatter.high - scatter.low > 1e-13 * np.abs(scatter.mean)
        root, kept = np.zeros_like(cov), []
        for column in np.flatnonzero(varies).tolist():
            rest = cov[column] - root[:, column] @ root
            if rest[column] > _ALIASED * cov[column, column]:
                root[column] = rest / np.sqrt(rest[column])
                kept.append(column)
        at = len(covariates)
        limits: tuple[float, ...] = ()
        if follow and varies[at]:
            limits = (scatter.low[at], scatter.high[at], np.sqrt(cov[at, at]))
        transform = np.triu(np.linalg.inv(np.triu(root[np.ix_(kept, kept)])))
        return cls(names, tuple(kept), scatter.mean, transform, at, tuple(map(float, limits)))

    @property
    def plain_terms(self) -> int:
        """The intercept and the covariates that are kept."""
        return 1 + sum(column < self.covariates for column in self.kept)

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
        imputed = np.isnan(units.x[:, :1]).astype(float)
        return replace(units, x=np.ascontiguousarray(x), follow=follow, imputed=imputed)

    def coefficients(self, coef: Floats) -> tuple[tuple[str, ...], Floats]:
        """The names and values of coefficients (terms, d) on the users' own columns."""
        kept = list(self.kept[: len(coef) - 1])
        slopes = self.transform[: len(kept), : len(kept)] @ coef[1:]
        names = ("Intercept", *(self.names[column] for column in kept))
        return names, np.vstack([coef[0] - self.mean[kept] @ slopes, slopes])
