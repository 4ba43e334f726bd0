"""Intervals for an error that is normal given τ, when τ itself is uncertain."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkwise.core.arrays import TINY, Floats

# The widest normal may be 1e15 times the narrowest, so a bracket is first halved in its logarithm.
_NARROW_BRACKET, _MOST_BISECTIONS, _NEWTON_STEPS = 1.05, 20, 4
_FAR_Z = 30.0  # the tail beyond it is nothing, and subnormal numbers are slow


def half_widths(variances: Floats, shares: Floats, tail: float) -> Floats:
    """Of mixtures of normals about 0, from their variances (scores, mixtures)."""
    sds = np.sqrt(np.clip(variances, TINY, 1 / TINY))
    low, high = -ndtri(tail) * sds.min(axis=0), -ndtri(tail) * sds.max(axis=0)
    for _ in range(_MOST_BISECTIONS):
        if not (high > _NARROW_BRACKET * low).any():
            break
        middle = np.sqrt(low) * np.sqrt(high)
        is_short = shares @ ndtr(-middle / sds) > tail
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    for _ in range(_NEWTON_STEPS):  # the tail is convex, so from below none overshoots
        z = np.minimum(low / sds, _FAR_Z)
        density = shares @ (np.exp(-(z**2) / 2) / sds) / np.sqrt(2 * np.pi)
        low = np.clip(low + (shares @ ndtr(-z) - tail) / np.maximum(density, TINY), low, high)
    return low
