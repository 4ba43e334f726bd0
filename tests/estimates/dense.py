"""The normal-prior formulas, written plainly with one matrix per unit, to test against."""

import numpy as np
from scipy.linalg import sqrtm


def simulate(rng, n, d, missing=0.0, rank=None, spread=0.7):
    """Truth, estimates and their unequal, correlated covariances."""
    factors = rng.normal(size=(n, d, d + 2)) * np.exp(rng.normal(0, spread, (n, d, 1)))
    cov = factors @ factors.mT / (d + 2)
    rank = d if rank is None else rank
    truth = 1 + rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d))
    y = truth + (np.linalg.cholesky(cov) @ rng.normal(size=(n, d, 1)))[:, :, 0]
    y[3:][rng.random((n - 3, d)) < missing] = np.nan
    return truth, y, cov


def precisions(y, cov, prior):
    """(A + Λ)⁻¹ on each unit's observed outcomes, and A there; both 0 elsewhere."""
    seen = ~np.isnan(y)
    both = seen[:, :, None] & seen[:, None, :]
    padding = np.eye(y.shape[1]) * ~seen[:, :, None]
    return np.linalg.inv((cov + prior) * both + padding) * both, cov * both, padding


def posterior(y, cov, prior, centre):
    weight = precisions(y, cov, prior)[0]
    mean = centre + (prior @ weight @ np.nan_to_num(y - centre)[:, :, None])[:, :, 0]
    return mean, prior - prior @ weight @ prior


def criterion(method, y, cov, prior, loss):
    """The value that `method` minimises, and its centre."""
    weight, noise, padding = precisions(y, cov, prior)
    shrink = noise @ weight
    if method == "moments":
        scale = np.sqrt(np.diag(loss))
        matrices = np.array(
            [sqrtm(each).real for each in weight / np.outer(scale, scale) + padding]
        )
        matrices = (matrices - padding) * scale
    else:
        matrices = shrink.mT @ loss @ shrink if method == "sure" else weight
    values = np.nan_to_num(y)[:, :, None]
    centre = np.linalg.solve(matrices.sum(axis=0), (matrices @ values).sum(axis=0))
    residual = values - centre
    if method == "moments":
        z = (matrices @ residual)[:, :, 0]
        return ((z.T @ z - np.diag((~np.isnan(y)).sum(axis=0))) ** 2).sum() / len(y) ** 2, centre[
            :, 0
        ]
    value = (residual.mT @ matrices @ residual).sum()
    if method == "sure":
        value += np.einsum("ab,nba->", loss, noise - 2 * shrink @ noise)
    else:
        value -= np.linalg.slogdet(weight + padding)[1].sum()
        value += (method == "reml") * np.linalg.slogdet(matrices.sum(axis=0))[1]
    return value / len(y), centre[:, 0]


def scaled_loss(y, cov):
    variances = np.where(np.isnan(y), np.nan, np.diagonal(cov, axis1=1, axis2=2))
    return np.diag(1 / np.nanmean(variances, axis=0))
