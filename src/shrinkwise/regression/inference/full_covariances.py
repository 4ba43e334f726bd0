"""The full model's covariance: classical, HC3, clustered or Newey–West."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.estimators.restriction import Restriction
from shrinkwise.regression.inference import newey_west
from shrinkwise.regression.inference.cluster_leverage import ClusterLeverage
from shrinkwise.regression.inference.covariance import (
    CLASSICAL,
    CR1,
    CR2,
    HC3,
    NEWEY_WEST,
    Covariance,
    ErrorKind,
)
from shrinkwise.regression.inference.scores import cluster_rows, grouped_scores, hc3_middle
from shrinkwise.regression.loss import Loss
from shrinkwise.regression.sums.passes import TrainingRows

# CR2 holds a triangle for each cluster, and compares each pair of clusters for each coefficient.
# These bound its time and memory. Beyond them clusters are many, and CR1 differs little.
_MOST_CR2_CLUSTERS, _MOST_CR2_SCORES, _MOST_CR2_CELLS = 1_000, 150_000, 20_000_000


@dataclass
class FullCovariances:
    """The full model's covariances, each worked out when it is first needed."""

    rows: TrainingRows
    loss: Loss
    whole: LeastSquares
    asked: ErrorKind | None  # None leaves it to the rows
    lags: int | None

    @cached_property
    def noise_variance(self) -> float:
        """The full model's estimate of the variance of a row of weight 1."""
        if self.whole.expansion:
            return self.whole.expansion.dispersion
        return self.loss.deviance(self.whole.full) / self.whole.df

    @property
    def nominal(self) -> Covariance:
        """The classical one but, as in R's glm, with the variance that a family itself gives."""
        classical, noise = self.classical, self.noise_variance
        if self.whole.expansion is None:
            return classical
        middle, prior = classical.middle / noise, classical.prior / noise
        return replace(classical, middle=middle, prior=prior, df=math.inf, noise_variance=1.0)

    @property
    def classical(self) -> Covariance:
        """For independent rows whose variance is in inverse proportion to their weight."""
        root, noise = self.whole.inverse_root, self.noise_variance
        penalties = self.whole.penalties[:-1]
        scaled = root[penalties > 0] * np.sqrt(noise * penalties[penalties > 0, None])
        prior = scaled.T @ scaled
        middle = noise * np.eye(len(root)) - prior
        return Covariance(CLASSICAL, root, middle, prior, self.whole.noise_df, noise)

    @cached_property
    def robust(self) -> Covariance:
        """One pass: clustered if the rows have clusters, Newey–West if times, and else HC3."""
        expansion = self.whole.expansion
        if expansion is None:
            return self._sandwich()
        sandwich = replace(self, rows=expansion.loss.linearised(self.whole.full))._sandwich()
        if not expansion.loss.has_prior:
            return sandwich
        # Separated rows have next to no residuals, which is no sign of precision.
        shortfalls, axes = np.linalg.eigh(self.classical.middle - sandwich.middle)
        return replace(sandwich, middle=sandwich.middle + axes * shortfalls.clip(0) @ axes.T)

    def _sandwich(self) -> Covariance:
        coordinates, roles = self.whole.working.coordinates, self.rows.reader.roles
        whitening = np.ascontiguousarray(coordinates.lift(self.whole.inverse_root).T)
        to_residual = np.append(-coordinates.lift(self.whole.full), 1.0)
        if roles.cluster:
            return self._clustered(whitening, to_residual)
        if roles.time:
            return self._newey_west(whitening, to_residual)
        noise_sd = np.sqrt(self.noise_variance)
        middle = hc3_middle(self.rows, self.whole.inverse_root, to_residual, noise_sd)
        # A model with a coefficient for every row has no residuals, and only its family's variance.
        df = self.whole.df if self.whole.df >= 1 else self.whole.noise_df
        return replace(self.classical, kind=HC3, middle=middle, df=df)

    def robust_wald(self, contrasts: Floats, gaps: Floats) -> tuple[float, float]:
        """ψ for contrasts that miss their values by `gaps`, and its df. NaN if they have none."""
        test = self.robust.test(contrasts, gaps)
        return test.f * test.restrictions, test.df

    def variances_df(self, restriction: Restriction, whole: LeastSquares) -> float:
        """No limit on a test's degrees of freedom, as there is no variance but the noise's."""
        return math.inf

    def _clustered(self, whitening: Floats, to_residual: Floats) -> Covariance:
        ids = self.rows.folds.clusters
        assert ids is not None
        refuse_one_cluster(len(ids), str(self.rows.reader.roles.cluster))
        if (self.asked or self._affordable(len(ids))) is CR2:
            return self._with_leverage(whitening, to_residual, len(ids))
        scores, blind = grouped_scores(self.rows, whitening, to_residual)
        scores, count = scores @ whitening.T, len(scores)
        middle = count / (count - 1) * self._correction() * scores.T @ scores
        return replace(
            self.classical, kind=CR1, middle=middle, df=count - 1, clusters=count, blind=blind
        )

    def _correction(self) -> float:
        """CR1's, for the variance that fitting takes out of the residuals."""
        return (self.whole.count - 1) / self.whole.df

    def _with_leverage(self, whitening: Floats, to_residual: Floats, count: int) -> Covariance:
        leverage = ClusterLeverage.of(cluster_rows(self.rows, whitening, to_residual, count))
        return replace(
            self.classical,
            kind=CR2,
            middle=leverage.scores.T @ leverage.scores,
            df=count - 1,
            clusters=count,
            blind=leverage.blind,
            leverage=leverage,
        )

    def _affordable(self, clusters: int) -> ErrorKind:
        columns = self.whole.working.size
        is_affordable = (
            clusters <= _MOST_CR2_CLUSTERS
            and clusters * columns <= _MOST_CR2_SCORES
            and min(self.whole.count, clusters * columns) * columns <= _MOST_CR2_CELLS
        )
        return CR2 if is_affordable else CR1

    def _newey_west(self, whitening: Floats, to_residual: Floats) -> Covariance:
        whole = self.whole
        scores, blind = grouped_scores(self.rows, whitening, to_residual)
        lags = self.lags
        if lags is None:
            lags = newey_west.choose_lags(self._for_lags(scores, whitening))
        if len(scores) < lags + 2:
            raise ShrinkwiseError(
                f"Newey–West errors with {lags} lag(s) need at least {lags + 2} times, but column "
                f"{self.rows.reader.roles.time!r} has {len(scores)}. Remove time=, or lower lags=."
            )
        middle = newey_west.long_run_products(scores @ whitening.T, lags) * whole.count / whole.df
        df = min(newey_west.equivalent_df(len(scores), lags), whole.df)
        covariance = replace(self.classical, kind=NEWEY_WEST, middle=middle, df=df, lags=lags)
        if len(scores) < whole.working.rows_used:  # a time's rows may share a shock of any size
            return replace(covariance, blind=blind)
        # As in HC3, a row that alone decides a coefficient gets a typical residual.
        return replace(covariance, middle=middle + self.noise_variance * blind.T @ blind)

    def _for_lags(self, scores: Floats, whitening: Floats) -> Floats:
        """The series whose persistence sets the lags: each time's sum of residuals."""
        return scores[:, 0]


def refuse_one_cluster(count: int, column: str) -> None:
    """Raise unless there are several."""
    if count < 2:
        raise ShrinkwiseError(
            f"Column {column!r} puts every row in one cluster, and clustered standard errors need "
            "several. Remove cluster=, or name a finer grouping."
        )
