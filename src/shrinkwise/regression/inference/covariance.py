"""The covariance of the full model's coefficients: classical, HC3 or clustered."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.formula.columns import Columns
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.loss import Loss
from shrinkwise.regression.sums.passes import TrainingRows

_LEAST_RESIDUAL_SHARE = 1e-8  # a row whose leverage is nearer to 1 alone decides a coefficient
_LEAST_VARIANCE = 1e-300  # so that a contrast with none can still be standardised


@dataclass(frozen=True)
class ErrorKind:
    """A kind of standard error."""

    label: str
    is_robust: bool


HC3, CLUSTERED = ErrorKind("HC3", is_robust=True), ErrorKind("clustered", is_robust=True)
STANDARD_ERRORS = {"hc3": HC3, "classical": ErrorKind("classical", is_robust=False)}


@dataclass(frozen=True)
class Covariance:
    """The covariance root @ middle @ root.T of working coefficients.

    `root` whitens the design, so that ill-conditioned columns cost `middle` no digits.
    """

    root: Floats
    middle: Floats  # the covariance of the whitened design's scores
    prior: Floats  # what the splines' penalties add to it, to allow for smoothing bias
    df: float
    clusters: int | None = None

    def of(self, contrasts: Floats) -> Floats:
        """The covariance of contrasts @ coefficients."""
        whitened = contrasts @ self.root
        return whitened @ (self.middle + self.prior) @ whitened.T

    def sd(self, contrasts: Floats) -> Floats:
        """The standard error of each of contrasts @ coefficients."""
        whitened = contrasts @ self.root
        variances = ((whitened @ (self.middle + self.prior)) * whitened).sum(axis=1)
        return np.sqrt(np.maximum(variances, 0))

    def wald(self, contrasts: Floats, gaps: Floats) -> float:
        """The statistic for contrasts @ coefficients that miss their values by `gaps`."""
        covariance = self.of(contrasts)
        scales = np.sqrt(np.maximum(covariance.diagonal(), _LEAST_VARIANCE))
        values = gaps / scales
        return float(values @ np.linalg.lstsq(covariance / scales / scales[:, None], values)[0])


def t_quantile(df: float, level: float) -> float:
    """The half-width of a central t interval, in standard errors."""
    from scipy.special import stdtrit

    return float(stdtrit(df, 0.5 + level / 2))


@dataclass
class FullCovariances:
    """The full model's covariances, each worked out when it is first needed."""

    rows: TrainingRows
    loss: Loss
    whole: LeastSquares

    @cached_property
    def noise_variance(self) -> float:
        """The full model's estimate of the variance of a row of weight 1."""
        return self.loss.deviance(self.whole.full) / self.whole.df

    @property
    def classical(self) -> Covariance:
        """For independent rows whose variance is in inverse proportion to their weight."""
        root, prior = self.whole.inverse_root, self._prior()
        return Covariance(
            root, self.noise_variance * np.eye(len(root)) - prior, prior, self.whole.df
        )

    @cached_property
    def robust(self) -> Covariance:
        """One pass for HC3, or for the clustered covariance CR1 if the rows have clusters."""
        whole, coordinates = self.whole, self.whole.working.coordinates
        whitening = np.ascontiguousarray(coordinates.lift(whole.inverse_root).T)
        to_residual = np.append(-coordinates.lift(whole.full), 1.0)
        if self.rows.reader.roles.cluster is None:
            middle = _hc3_middle(self.rows, whitening, to_residual, np.sqrt(self.noise_variance))
            return Covariance(whole.inverse_root, middle, self._prior(), whole.df)
        scores = _cluster_scores(self.rows, to_residual) @ whitening.T
        clusters = len(scores)
        correction = clusters / (clusters - 1) * (whole.count - 1) / whole.df
        middle = correction * scores.T @ scores
        return Covariance(whole.inverse_root, middle, self._prior(), clusters - 1, clusters)

    def robust_wald(self, contrasts: Floats, gaps: Floats) -> tuple[float, float]:
        """Wald's statistic for contrasts that miss their values by `gaps`, and its df."""
        return self.robust.wald(contrasts, gaps), self.robust.df

    def _prior(self) -> Floats:
        root = self.whole.inverse_root
        return self.noise_variance * (root.T * self.whole.penalties[:-1]) @ root


def _hc3_middle(
    training: TrainingRows, whitening: Floats, to_residual: Floats, noise_sd: float
) -> Floats:
    reader, shift = training.reader, training.working.shift

    def of_block(block: Columns) -> Floats:
        middle = np.zeros((len(whitening), len(whitening)))
        for rows in reader.chunks(block):
            values = reader.read(rows, shift)[0]
            scores = whitening @ values[:-1]
            residual_share = 1 - np.einsum("ij,ij->j", scores, scores)
            inflated = to_residual @ values / np.maximum(residual_share, _LEAST_RESIDUAL_SHARE)
            # A row that alone decides a coefficient has no residual: it gets a typical one.
            scores *= np.where(residual_share > _LEAST_RESIDUAL_SHARE, inflated, noise_sd)
            middle += scores @ scores.T
        return middle

    return training.source.reduce(of_block)


def _cluster_scores(training: TrainingRows, to_residual: Floats) -> Floats:
    """(clusters, columns): each cluster's sum of residual times (1, design)."""
    reader, shift = training.reader, training.working.shift

    def of_block(block: Columns) -> _ClusterScores:
        parts = []
        for rows in reader.chunks(block):
            values, used, _ = reader.read(rows, shift)
            scores = values[:-1] * (to_residual @ values)
            parts.append(_sum_by_id(reader.roles.cluster_ids(rows)[used], scores.T[used]))
        return _ClusterScores(tuple(parts)).merged()

    ((_, scores),) = training.source.reduce(of_block).merged().parts
    if len(scores) < 2:
        raise ShrinkwiseError(
            f"Column {reader.roles.cluster!r} puts every row in one cluster, and clustered "
            "standard errors need several. Remove cluster=, or name a finer grouping."
        )
    return scores


@dataclass(frozen=True)
class _ClusterScores:
    """Pairs of cluster ids and their sums of scores. A cluster may appear in several pairs."""

    parts: tuple[tuple[Floats, Floats], ...]

    def merged(self) -> _ClusterScores:
        if len(self.parts) == 1:
            return self
        ids, scores = zip(*self.parts, strict=True)
        return _ClusterScores((_sum_by_id(np.concatenate(ids), np.concatenate(scores)),))

    def __add__(self, other: _ClusterScores) -> _ClusterScores:
        both = _ClusterScores(self.parts + other.parts)
        # Merging only once the backlog matches the first part keeps the total work near linear.
        sizes = [len(ids) for ids, _ in both.parts]
        return both.merged() if sum(sizes[1:]) >= sizes[0] else both


def _sum_by_id(ids: Floats, scores: Floats) -> tuple[Floats, Floats]:
    order = np.argsort(ids, kind="stable")
    starts = np.flatnonzero(np.diff(ids[order], prepend=-1))
    return ids[order[starts]], np.add.reduceat(scores[order], starts) if len(ids) else scores
