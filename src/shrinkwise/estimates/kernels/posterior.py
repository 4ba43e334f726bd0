"""Each unit's density and posterior under each component of a mixture of normals."""

import math

import numpy as np

from shrinkwise.arrays import Floats
from shrinkwise.estimates.kernels import lanes
from shrinkwise.jit import kernel

_LOG_2PI = math.log(2 * math.pi)


@kernel
def component_posteriors(
    y: Floats, se: Floats, corr: Floats, x: Floats, follow: Floats, width: int,
    coef: Floats, slope: float, shift: Floats, cov: Floats, loss: Floats,
    density: Floats, mean: Floats, var: Floats, cross: Floats, precisions: Floats,
) -> None:  # fmt: skip
    """Fill the outputs that are not empty. Their last axis is the unit.

    density (K, n) is the log density of the observed outcomes; mean and var (K, d, n) cover all
    outcomes; cross (K, n) is the part of tr(loss · covariance) off the diagonal, over observed
    outcomes; precisions (d, d, n) is the last component's (A + Λ)⁻¹.
    """
    d = y.shape[1]
    matrices, vectors = np.empty((2, d, d, width)), np.empty((8, d, width))
    noise, precision = matrices[0], matrices[1]
    seen, values, centre, residual = vectors[0], vectors[1], vectors[2], vectors[3]
    u, gain, variance, scratch = vectors[4], vectors[5], vectors[6], vectors[7]
    design, numbers = np.empty((len(coef), width)), np.empty((4, width))
    spread, root, term, off_diagonal = numbers[0], numbers[1], numbers[2], numbers[3]

    for start in range(0, len(y), width):
        n = min(width, len(y) - start)
        lanes.load(y, se, corr, x, start, n, seen, values, noise, design)
        lanes.load_spread(follow, slope, start, n, spread)
        lanes.load_spread(follow, slope / 2, start, n, root)
        lanes.predict(design, coef, n, centre)
        logdet = term[: n if len(density) else 0]

        for k in range(len(cov)):
            if k == 0 or _differ(cov[k], cov[k - 1]):
                lanes.invert_marginal(cov[k], spread, noise, seen, n, precision, logdet, scratch)
                if len(var):
                    _covariance(
                        cov[k], spread, noise, precision, seen, loss, n,
                        variance, off_diagonal, gain,
                    )  # fmt: skip
            for a in range(d):
                for i in range(n):
                    residual[a, i] = values[a, i] - centre[a, i] - root[i] * shift[k, a]
            lanes.apply(precision, residual, n, u)

            if len(density):
                out = density[k, start:]
                for i in range(n):
                    out[i] = -0.5 * term[i]
                for a in range(d):
                    for i in range(n):
                        out[i] -= 0.5 * (residual[a, i] * u[a, i] + _LOG_2PI * seen[a, i])
            for a in range(d if len(mean) else 0):
                out = mean[k, a, start:]
                for i in range(n):
                    out[i] = centre[a, i] + root[i] * shift[k, a]
                for b in range(d):
                    for i in range(n):
                        out[i] += cov[k, a, b] * spread[i] * u[b, i]
            for a in range(d if len(var) else 0):
                _copy(variance[a], n, var[k, a, start:])
            if len(cross):
                _copy(off_diagonal, n, cross[k, start:])
        for a in range(len(precisions)):
            for b in range(d):
                _copy(precision[a, b], n, precisions[a, b, start:])


@kernel
def _covariance(
    cov: Floats, spread: Floats, noise: Floats, precision: Floats, seen: Floats, loss: Floats,
    n: int, variance: Floats, off_diagonal: Floats, gain: Floats,
) -> None:  # fmt: skip
    """Λ W A where observed, which loses no digits however small A is, and Λ − Λ W Λ elsewhere."""
    d = len(cov)
    for i in range(n):
        off_diagonal[i] = 0.0
    for a in range(d):
        for i in range(n):
            variance[a, i] = (1 - seen[a, i]) * spread[i] * cov[a, a]
        for b in range(d):
            for i in range(n):
                gain[b, i] = 0.0
            for c in range(d):
                if cov[a, c] != 0:
                    for i in range(n):
                        gain[b, i] += cov[a, c] * spread[i] * precision[c, b, i]
            for i in range(n):
                unseen = (1 - seen[a, i]) * spread[i] * cov[a, b]
                variance[a, i] += gain[b, i] * (noise[a, b, i] - unseen)
            for c in range(len(loss)):
                if c != a:
                    for i in range(n):
                        off_diagonal[i] += loss[a, c] * seen[a, i] * gain[b, i] * noise[b, c, i]


@kernel
def _differ(left: Floats, right: Floats) -> bool:
    for a in range(len(left)):
        for b in range(a + 1):
            if left[a, b] != right[a, b]:
                return True
    return False


@kernel
def _copy(source: Floats, n: int, out: Floats) -> None:
    for i in range(n):
        out[i] = source[i]
