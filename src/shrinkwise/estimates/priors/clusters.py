"""A mixture of normals with one covariance, for outcomes too many for a grid."""

from dataclasses import replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.posterior import normalise
from shrinkwise.estimates.units import Units

_MOST_CLUSTERS, _FEWEST_UNITS_PER_CLUSTER = 32, 5
# Rounds of EM after a split: fewer where each is costly.
_ROUNDS, _ROUNDS_IF_MANY, _MANY_OUTCOMES = 6, 3, 8
_MEAN_STEPS = 4  # in a round, before the covariance's one
_SPLIT_SHARE = 0.8  # of the widest axis's variance, which a split puts between the halves
_LEAST_VARIANCE = 0.005  # in noise variances; EM could not leave 0
_LEAST_MEMBERS = 0.2  # a cluster with less than this many units is dropped
_RIDGE_UNITS = 1e-3  # keeps solvable the mean of an outcome that a cluster never observes


def fit_clusters(
    units: Units, weight: Floats, cov: Floats, root: Floats, diagonal: bool
) -> GaussianMixture:
    """Split every cluster in two and refit by EM, for as long as AIC improves.

    `root` is the factor of a typical unit's noise.
    """
    best = GaussianMixture.normal(np.zeros((1, units.d)), 0.0, cov)
    best_score = weight @ best.densities(units)[0]
    while 2 * best.size <= min(_MOST_CLUSTERS, weight.sum() / _FEWEST_UNITS_PER_CLUSTER):
        prior = _split(best, root, diagonal)
        for _ in range(_ROUNDS_IF_MANY if units.d > _MANY_OUTCOMES else _ROUNDS):
            prior = _improve(prior, units, weight, root, diagonal)
        loglik = weight @ normalise(prior.densities(units) + np.log(prior.shares)[:, None])[1]
        score = loglik - (prior.size - 1) * (units.d + 1)
        if not score > best_score or prior.size <= best.size:
            break
        best, best_score = prior, score
    return best


def _axes(cov: Floats, root: Floats, diagonal: bool) -> tuple[Floats, Floats]:
    """Variances and axes of `cov` relative to the noise, with none below a small floor."""
    whiten = np.linalg.inv(root)
    whitened = whiten @ cov @ whiten.T
    variances, axes = (
        (np.diag(whitened), np.eye(len(cov))) if diagonal else np.linalg.eigh(whitened)
    )
    return np.maximum(variances, _LEAST_VARIANCE), root @ axes


def _split(prior: GaussianMixture, root: Floats, diagonal: bool) -> GaussianMixture:
    variances, axes = _axes(prior.cov[0], root, diagonal)
    widest = variances.argmax()
    step = axes[:, widest] * np.sqrt(_SPLIT_SHARE * variances[widest])
    cov = (axes * variances) @ axes.T - np.outer(step, step)
    return replace(
        prior,
        shares=np.tile(prior.shares / 2, 2),
        shift=np.vstack([prior.shift + step, prior.shift - step]),
        cov=np.repeat(cov[None], 2 * prior.size, axis=0),
    )


def _improve(
    prior: GaussianMixture, units: Units, weight: Floats, root: Floats, diagonal: bool
) -> GaussianMixture:
    """EM steps for the shares and means, which need no new inverses, then for the covariance."""
    n, d = units.y.shape
    y = np.where(units.seen, units.y, 0)
    precision = prior.precisions(units)
    flat, weighted_y = precision.reshape(n, d * d), np.einsum("nab,nb->na", precision, y)
    ridge = _RIDGE_UNITS * np.linalg.inv(prior.cov[0] + root @ root.T)
    shares, shift = prior.shares, prior.shift
    for _ in range(_MEAN_STEPS):
        squares = (shift[:, :, None] * shift[:, None, :]).reshape(-1, d * d)
        joint = np.log(shares)[:, None] + shift @ weighted_y.T - squares @ flat.T / 2
        membership = normalise(joint)[0] * weight
        membership = membership[membership.sum(axis=1) > _LEAST_MEMBERS]
        information = (membership @ flat).reshape(-1, d, d)
        shift = np.linalg.solve(information + ridge, (membership @ weighted_y)[:, :, None])[:, :, 0]
        shares = membership.sum(axis=1) / membership.sum()

    weighted_shift = (precision.reshape(n * d, d) @ shift.T).reshape(n, d, -1).transpose(2, 1, 0)
    score = weighted_y.T - weighted_shift
    average = information.sum(axis=0) / weight.sum()
    excess = ((score * membership[:, None, :]) @ score.mT).sum(axis=0) / weight.sum() - average
    # Fisher scoring as if the noise were equal, damped by how unequal it is.
    typical = np.linalg.inv(average + ridge)
    size = flat @ typical.ravel() / d
    cov = prior.cov[0] + typical @ excess @ typical / max(weight @ size**2 / weight.sum(), 1)
    variances, axes = _axes(cov, root, diagonal)
    cov = np.repeat(((axes * variances) @ axes.T)[None], len(shares), axis=0)
    return replace(prior, shares=shares, shift=shift, cov=cov)
