"""The best that the paper's estimator could do: its centre and diagonal Λ chosen in hindsight."""

from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import kernel

# Each λ is searched as its share of λ + the mean variance, which runs from 0 to nearly 1.
_LARGEST_SHARE = 1 - 1e-5
_SCAN_POINTS = 7  # along each share: a coarse start, which the steps below refine
_STEP_DIVISOR = 3  # the neighbours at a third of a step tile the cell just searched
_FINEST_STEP = 1e-4  # the loss is flat at its minimum, so its own error is far smaller


class _OracleUnits(NamedTuple):
    """Arrays (N,): the two estimates, their errors y − truth, and the entries of A."""

    y1: Floats
    y2: Floats
    noise_1: Floats
    noise_2: Floats
    a11: Floats
    a12: Floats
    a22: Floats


def oracle_loss(y: Floats, cov: Floats, truth: Floats) -> float:
    """The least Σ ‖t − truth‖² of t = y − A (A + Λ)⁻¹ (y − μ), over μ and diagonal Λ.

    Parameters
    ----------
    y, truth : (N, 2) array
    cov : (N, 2, 2) array
        The error covariances A.

    Returns
    -------
    float
    """
    # A contiguous array for each quantity lets the sums vectorise.
    y1, y2 = np.array(y.T, float, order="C")
    noise_1, noise_2 = np.array((y - truth).T, float, order="C")
    a11, a12, a22 = np.array([cov[:, 0, 0], cov[:, 0, 1], cov[:, 1, 1]], float)
    units = _OracleUnits(y1, y2, noise_1, noise_2, a11, a12, a22)
    return _search(units, a11.mean(), a22.mean())


@kernel
def _search(units: _OracleUnits, scale_1: float, scale_2: float) -> float:
    """Scan a grid, since the loss is not convex; then step to better neighbours, ever closer."""
    least, best_1, best_2 = np.inf, 0.5, 0.5
    radius, step = _SCAN_POINTS // 2, 1 / (_SCAN_POINTS - 1)
    while step > _FINEST_STEP:
        before, from_1, from_2 = least, best_1, best_2
        for move_1 in range(-radius, radius + 1):
            for move_2 in range(-radius, radius + 1):
                share_1 = min(max(from_1 + move_1 * step, 0.0), _LARGEST_SHARE)
                share_2 = min(max(from_2 + move_2 * step, 0.0), _LARGEST_SHARE)
                loss = _loss_at_best_centre(
                    units, scale_1 * share_1 / (1 - share_1), scale_2 * share_2 / (1 - share_2)
                )
                if loss < least:
                    least, best_1, best_2 = loss, share_1, share_2
        radius = 1
        if least == before:
            step /= _STEP_DIVISOR
    return least


@kernel
def _loss_at_best_centre(units: _OracleUnits, lambda_1: float, lambda_2: float) -> float:
    """With B = A (A + Λ)⁻¹, a unit's error is r + Bμ, so the best μ is a least-squares fit."""
    squares = g1 = g2 = h11 = h12 = h22 = 0.0  # Σ r'r, Σ B'r and Σ B'B
    for i in range(len(units.y1)):
        y1, y2, noise_1, noise_2 = units.y1[i], units.y2[i], units.noise_1[i], units.noise_2[i]
        a11, a12, a22 = units.a11[i], units.a12[i], units.a22[i]
        inverse = 1 / ((a11 + lambda_1) * (a22 + lambda_2) - a12 * a12)
        b11, b12 = (a11 * (a22 + lambda_2) - a12 * a12) * inverse, a12 * lambda_1 * inverse
        b21, b22 = a12 * lambda_2 * inverse, (a22 * (a11 + lambda_1) - a12 * a12) * inverse
        r1, r2 = noise_1 - b11 * y1 - b12 * y2, noise_2 - b21 * y1 - b22 * y2
        squares += r1 * r1 + r2 * r2
        g1 += b11 * r1 + b21 * r2
        g2 += b12 * r1 + b22 * r2
        h11 += b11 * b11 + b21 * b21
        h12 += b11 * b12 + b21 * b22
        h22 += b12 * b12 + b22 * b22
    return squares - (h22 * g1 * g1 - 2 * h12 * g1 * g2 + h11 * g2 * g2) / (h11 * h22 - h12 * h12)
