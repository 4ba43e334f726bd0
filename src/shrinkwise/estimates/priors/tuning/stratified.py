"""Random numbers spread evenly, so that a few draws stand for a distribution."""

from functools import cache

import numpy as np
from scipy.special import ndtri

from shrinkwise.core.arrays import TINY, Floats, Ints

_LATTICE_COLUMNS = 8  # a hundred points cannot fill more dimensions better than chance does
_TIE_DECIMALS = 8  # so that rounding does not choose among equally good generators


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


def lattice(count: int, columns: int, rng: np.random.Generator) -> Floats:
    """Uniform numbers whose first columns are evenly spread jointly too: a shifted lattice rule."""
    slices = rng.permuted(np.tile(np.arange(count), (columns, 1)), axis=1).T
    generators = _generators(count)[:columns]
    shifts = rng.integers(count, size=len(generators))
    slices[:, : len(generators)] = (np.outer(np.arange(count), generators) + shifts) % count
    return (slices + 0.5) / count


def mirrored_normals(shares: Floats) -> Floats:
    """The normal quantiles of each row and then their negatives, with mean squares of 1."""
    normals = ndtri(shares)
    normals /= np.sqrt((normals**2).mean(axis=0))
    return np.stack([normals, -normals], axis=1).reshape(2 * len(shares), shares.shape[1])


@cache
def _generators(count: int) -> Ints:
    """Chosen one by one to minimise the worst-case error (Sloan and Reztsov), and distinct."""
    steps = np.arange(1, count // 2 + 1)
    unused = list(steps[np.gcd(steps, count) == 1])
    chosen: list[int] = []
    product = np.ones(count)
    while unused and len(chosen) < _LATTICE_COLUMNS:
        places = np.outer(unused, np.arange(count)) % count / count
        factors = 1 + 2 * np.pi**2 * (places**2 - places + 1 / 6) / (1 + len(chosen))
        best = int(np.round(factors @ product, _TIE_DECIMALS).argmin())
        product = product * factors[best]
        chosen.append(unused.pop(best))
    return np.array(chosen, int)
