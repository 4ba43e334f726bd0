"""Random numbers spread evenly, so that a few draws stand for a distribution."""

import numpy as np
from scipy.special import ndtri

from shrinkwise.core.arrays import TINY, Floats


def stratified(count: int, columns: int, rng: np.random.Generator) -> Floats:
    """Uniform numbers with one in each equal slice of every column, and mirrored pairs of rows."""
    half = (count + 1) // 2
    lower = rng.permuted(np.tile((np.arange(half) + 0.5) / (2 * half), (columns, 1)), axis=1).T
    lower = np.where(rng.random(lower.shape) < 0.5, lower, 1 - lower)
    return np.stack([lower, 1 - lower], axis=1).reshape(-1, columns)[:count]


def balanced_normals(count: int, columns: int, rng: np.random.Generator) -> Floats:
    """Normal numbers whose columns have a mean square of exactly 1."""
    normals = ndtri(stratified(count, columns, rng))
    return normals / np.sqrt((normals**2).mean(axis=0))


def grid_quantiles(grid: Floats, log_density: Floats, shares: Floats) -> Floats:
    """Quantiles of the distribution with this unnormalised log density on a rising grid."""
    density = np.exp(log_density - log_density.max()) + TINY
    mass = np.concatenate([[0], np.cumsum((density[1:] + density[:-1]) * np.diff(grid))])
    return np.interp(shares * mass[-1], mass, grid)
