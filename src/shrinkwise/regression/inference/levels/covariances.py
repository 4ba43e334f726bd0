"""The full model's covariance with two clusterings, or with absorbed or shrunk factors."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.estimators.restriction import Restriction
from shrinkwise.regression.inference.covariance import (
    CR1,
    CR2,
    HC3,
    HC3_WITHIN,
    TWO_WAY,
    Covariance,
)
from shrinkwise.regression.inference.full_covariances import FullCovariances, refuse_one_cluster
from shrinkwise.regression.inference.levels.clusters import (
    SIGNS,
    blind_directions,
    cluster_scores,
    has_silent_direction,
)
from shrinkwise.regression.levels.census import LevelCensus
from shrinkwise.regression.levels.groupings import Grouping
from shrinkwise.regression.levels.rows import LevelRows
from shrinkwise.regression.levels.variances import ShrunkVariances
from shrinkwise.regression.sums.passes import TrainingRows


class MultiwayCovariances(FullCovariances):
    """Clustered errors by fixest's rules: the fewer clusters set the correction and the df."""

    @cached_property
    def _census(self) -> LevelCensus:
        return LevelCensus.of(self.rows.source, self.rows.reader.roles)

    def _clustered(self, whitening: Floats, to_residual: Floats) -> Covariance:
        census, reader, shift = self._census, self.rows.reader, self.whole.working.shift
        fewest = min(census.clusters, key=census.sizes.__getitem__)
        count = census.sizes[fewest]
        refuse_one_cluster(count, fewest.label)
        if self.asked is CR2:
            return self._with_leverage(whitening, to_residual, count)
        sums = cluster_scores(census, reader, shift, to_residual)
        middles = [
            self._middle(clusters, scores, whitening, to_residual)
            for clusters, scores in zip(census.clusters, sums, strict=True)
        ]
        slopes = slice(1 if census.absorbed else 0, None)  # an absorbed intercept is never shown
        blind = None
        if has_silent_direction([each[slopes, slopes] for each in middles], self.noise_variance):
            blind = blind_directions(census, reader, shift, whitening)
        middle = np.tensordot(SIGNS[: len(middles)], middles, axes=1)
        middle = middle * count / (count - 1) * self._correction()
        shown = (self.whole.working.design_map() @ self.whole.inverse_root)[slopes]
        if (((shown @ middle) * shown).sum(axis=1) < 0).any():
            # A difference of covariances need not be one. This is the nearest that is.
            values, vectors = np.linalg.eigh(middle)
            middle = vectors * values.clip(0) @ vectors.T
        kind = CR1 if len(middles) == 1 else TWO_WAY
        return replace(
            self.classical, kind=kind, middle=middle, df=count - 1, clusters=count, blind=blind
        )

    def _middle(
        self, clusters: Grouping, scores: Floats, whitening: Floats, to_residual: Floats
    ) -> Floats:
        whitened = scores @ whitening.T
        return whitened.T @ whitened


class LevelCovariances(MultiwayCovariances):
    """The scores are those of the partialled rows, and of the shrunk levels' priors."""

    rows: LevelRows

    @cached_property
    def _census(self) -> LevelCensus:
        return self.rows.census

    @cached_property
    def classical(self) -> Covariance:
        """With shrunk factors, each contrast has its own degrees of freedom."""
        if (variances := self.rows.variances) is None:
            return super().classical
        satterthwaite = self._satterthwaite(self.whole, variances)
        return replace(super().classical, satterthwaite=satterthwaite.df)

    def variances_df(self, restriction: Restriction, whole: LeastSquares) -> float:
        """A term that varies only between shrunk levels has as few degrees of freedom as they."""
        variances = self.rows.variances
        if variances and len(contrasts := restriction.equations(whole)[0]):
            orthonormal = np.linalg.qr((contrasts @ whole.inverse_root).T)[0].T
            return self._satterthwaite(whole, variances).df(orthonormal)
        return math.inf

    def _satterthwaite(self, whole: LeastSquares, variances: ShrunkVariances) -> _Satterthwaite:
        root = whole.working.coordinates.lift(whole.inverse_root)
        log_slopes = self._variance_slopes * variances.marginals[:, None, None]
        return _Satterthwaite(root, log_slopes, variances.freedom, whole.df)

    @cached_property
    def _variance_slopes(self) -> Floats:
        """For each shrunk factor, how fast X'V⁻¹X falls as its variance grows."""
        partialling, slopes = self.rows.partialling, []
        for factor, span in partialling.spans():
            if factor in self._census.shrunk:
                scores = partialling.precision[span, None] * partialling.loadings[span, :-1]
                slopes.append(scores.T @ scores)
        return np.array(slopes)

    def _sandwich(self) -> Covariance:
        """Without clusters, a shrunk level's prior brings the variance that the model gives it."""
        covariance = super()._sandwich()
        if covariance.clusters:
            return covariance
        whitening = self.whole.working.coordinates.lift(self.whole.inverse_root).T
        spare_rows = self._rows - self._level_df(self._census.factors)
        middle = covariance.middle * self._rows / spare_rows
        for _, rows in self.rows.partialling.prior_rows():
            middle = middle + self._prior_middle(rows, whitening)
        kind = HC3_WITHIN if covariance.kind is HC3 else covariance.kind
        return replace(covariance, kind=kind, middle=middle)

    def _for_lags(self, scores: Floats, whitening: Floats) -> Floats:
        """The terms' scores, since the effects of times would leave no sum of residuals."""
        return scores @ whitening.sum(axis=0)

    def _middle(
        self, clusters: Grouping, scores: Floats, whitening: Floats, to_residual: Floats
    ) -> Floats:
        """A prior joins the cluster that holds its level, or else is independent of them all."""
        census, independent = self._census, np.zeros((len(whitening),) * 2)
        for factor, rows in self.rows.partialling.prior_rows():
            if census.nests(factor, clusters):
                own = rows[:, :-1] * (rows @ to_residual)[:, None]
                np.add.at(scores, census.parents[factor, clusters], own)
            else:
                independent += self._prior_middle(rows, whitening)
        return super()._middle(clusters, scores, whitening, to_residual) + independent

    def _prior_middle(self, rows: Floats, whitening: Floats) -> Floats:
        whitened = rows[:, :-1] @ whitening.T
        return self.noise_variance * whitened.T @ whitened

    def _correction(self) -> float:
        """Levels within a cluster cost its total nothing, so only the others are counted."""
        census = self._census
        crossing = tuple(
            factor
            for factor in census.factors
            if not any(census.nests(factor, clusters) for clusters in census.clusters)
        )
        spare = self._rows - float(self.whole.column_edf.sum()) - self._level_df(crossing)
        return (self._rows - 1) / max(spare, 1)

    @property
    def _rows(self) -> int:
        return self.whole.working.rows_used - self._census.singletons

    def _level_df(self, factors: tuple[Grouping, ...]) -> float:
        census, used = self._census, self.rows.partialling.used_df()
        used |= {factor: census.sizes[factor] - 1.0 for factor in census.absorbed}
        return min(sum(used[factor] for factor in factors), self._rows - 1)


def covariances_for(rows: TrainingRows) -> type[FullCovariances]:
    """The class that suits these rows."""
    if isinstance(rows, LevelRows):
        return LevelCovariances
    return MultiwayCovariances if rows.reader.roles.second_cluster else FullCovariances


@dataclass(frozen=True)
class _Satterthwaite:
    """A contrast's variance as parts that the factors' variances and the noise's each decide."""

    root: Floats  # from a whitened contrast to a direction in (1, design)
    slopes: Floats  # (factors, width, width): quadratic forms in that
    freedom: Floats  # of each factor's variance
    noise_df: float

    def df(self, contrasts: Floats) -> float:
        """For whitened, orthonormal contrasts."""
        directions = self.root @ contrasts.T
        shares = (directions * (self.slopes @ directions)).sum(axis=(1, 2)) / len(contrasts)
        shares /= max(shares.sum(), 1)
        return float(1 / (shares**2 @ (1 / self.freedom) + (1 - shares.sum()) ** 2 / self.noise_df))
