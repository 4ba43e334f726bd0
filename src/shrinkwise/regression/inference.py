"""The covariance of the full model's coefficients: classical, HC3 or clustered."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.formula.columns import Columns
from shrinkwise.regression.rows import Reader
from shrinkwise.regression.training import Training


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

    def wald(self, contrasts: Floats, coefficients: Floats) -> float:
        """The statistic for contrasts @ coefficients = 0."""
        covariance = self.of(contrasts)
        scales = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        values = contrasts @ coefficients / scales
        return float(values @ np.linalg.lstsq(covariance / scales / scales[:, None], values)[0])


def quantile(df: float, level: float) -> float:
    """The half-width of a central t interval, in standard errors."""
    from scipy.special import stdtrit

    return float(stdtrit(df, 0.5 + level / 2))


def full_coefficients(whole: Training) -> Floats:
    """The full model's working coefficients."""
    return whole.complete(whole.least_squares().slopes)


def noise_variance(whole: Training) -> float:
    """The full model's estimate of the variance of a row of weight 1."""
    return whole.problem.squared_error(full_coefficients(whole)) / whole.df


def classical_covariance(whole: Training) -> Covariance:
    """For independent rows whose variance is in inverse proportion to their weight."""
    root, variance = whole.inverse_root, noise_variance(whole)
    prior = variance * (root.T * whole.penalties[:-1]) @ root
    return Covariance(root, variance * np.eye(len(root)) - prior, prior, whole.df)


def robust_covariance(whole: Training, source: Source[Columns], reader: Reader) -> Covariance:
    """One pass for HC3, or for the clustered covariance CR1 if the rows have clusters."""
    problem, classical = whole.problem, classical_covariance(whole)
    whitening = np.ascontiguousarray(problem.coordinates.lift(whole.inverse_root).T)
    residual = np.append(-problem.coordinates.lift(full_coefficients(whole)), 1.0)
    shift, size, noise = problem.shift, problem.size, np.sqrt(noise_variance(whole))

    def hc3(block: Columns) -> Floats:
        middle = np.zeros((size, size))
        for rows in reader.chunks(block):
            values = reader.read(rows, shift)[0]
            scores = whitening @ values[:-1]
            left = 1 - np.einsum("ij,ij->j", scores, scores)
            # A row that alone decides a coefficient has no residual: it gets a typical one.
            scores *= np.where(left > 1e-8, residual @ values / np.maximum(left, 1e-8), noise)
            middle += scores @ scores.T
        return middle

    def clustered(block: Columns) -> _ClusterScores:
        parts = []
        for rows in reader.chunks(block):
            values, used, _ = reader.read(rows, shift)
            scores = values[:-1] * (residual @ values)
            parts.append(_sum_by_id(reader.roles.cluster_ids(rows)[used], scores.T[used]))
        return _ClusterScores(tuple(parts)).merged()

    if reader.roles.cluster is None:
        return Covariance(classical.root, source.reduce(hc3), classical.prior, whole.df)
    scores = source.reduce(clustered).merged().parts[0][1] @ whitening.T
    count = len(scores)
    if count < 2:
        raise ShrinkwiseError(
            f"Column {reader.roles.cluster!r} puts every row in one cluster, and clustered "
            "standard errors need several. Remove cluster=, or name a finer grouping."
        )
    correction = count / (count - 1) * (whole.count - 1) / whole.df
    middle = correction * scores.T @ scores
    return Covariance(classical.root, middle, classical.prior, count - 1, count)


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
