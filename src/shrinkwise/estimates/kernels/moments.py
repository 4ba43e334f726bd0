"""Sums over units for the method of moments, which needs each unit's (A + Λ)^(-1/2)."""

import math

import numpy as np

from shrinkwise.arrays import Floats, Ints
from shrinkwise.estimates.kernels import lanes
from shrinkwise.jit import kernel

_MAX_SWEEPS = 30


@kernel
def moment_sums(
    y: Floats, se: Floats, corr: Floats, x: Floats, follow: Floats, width: int,
    weights: Floats, weighting: Ints, cov: Floats, slope: Floats, coef: Floats,
    scale: Floats, misfit: Floats, adjoint: Floats,
    excess: Floats, information: Floats, score: Floats, gradient: Floats,
) -> None:  # fmt: skip
    """Add this block's sums for each prior, on outcomes multiplied by `scale`.

    With S = (A + Λ)^(-1/2) and z = S r, `excess` is Σ (zz' − I) and `information` is Σ X'SX.
    `score` is Σ X'z if `misfit` R is empty, and Σ X'S R z otherwise. `gradient` is the
    derivative in Λ of Σ (R z − X adjoint)' S r with only S varying; it is skipped if empty.
    """
    d, p = y.shape[1], coef.shape[1]
    matrices, vectors = np.empty((5, d, d, width)), np.empty((9, d, width))
    noise, total, axes, inner, root = (
        matrices[0], matrices[1], matrices[2], matrices[3], matrices[4],
    )  # fmt: skip
    seen, values, residual, z, scratch = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    sd, tilt, left, right = vectors[5], vectors[6], vectors[7], vectors[8]
    design, numbers = np.empty((p, width)), np.empty((4, width))
    spread, weight, cosine, sine = numbers[0], numbers[1], numbers[2], numbers[3]

    for start in range(0, len(y), width):
        n = min(width, len(y) - start)
        lanes.load(y, se, corr, x, start, n, seen, values, noise, design)
        for k in range(len(cov)):
            lanes.load_weight(weights, weighting[k], start, n, weight)
            lanes.load_spread(follow, slope[k], start, n, spread)
            lanes.predict(design, coef[k], n, residual)
            for a in range(d):
                for i in range(n):
                    residual[a, i] = (values[a, i] - residual[a, i]) * seen[a, i] * scale[a]
                for b in range(d):
                    for i in range(n):
                        both = seen[a, i] * seen[b, i]
                        entry = (noise[a, b, i] + both * spread[i] * cov[k, a, b]) * scale[a]
                        total[a, b, i] = entry * scale[b] if both else float(a == b)
                        axes[a, b, i] = a == b
            _diagonalise(total, axes, n, cosine, sine)
            for a in range(d):
                for i in range(n):
                    sd[a, i] = math.sqrt(total[a, a, i])
                for b in range(d):
                    for i in range(n):
                        inner[a, b, i] = (a == b) / sd[a, i]
                        axes[b, a, i] *= seen[b, i]
            lanes.sandwich(axes, inner, n, root, scratch)
            lanes.apply(root, residual, n, z)
            for a in range(d):
                for b in range(d):
                    sum_ = 0.0
                    for i in range(n):
                        sum_ += weight[i] * (z[a, i] * z[b, i] - (a == b) * seen[a, i])
                    excess[k, a, b] += sum_

            if len(misfit):
                for a in range(d):
                    for i in range(n):
                        tilt[a, i] = 0.0
                    for b in range(d):
                        for i in range(n):
                            tilt[a, i] += misfit[k, a, b] * z[b, i]
                lanes.apply(root, tilt, n, z)
            lanes.add_normal_equations(root, z, design, weight, n, information[k], score[k], sine)
            if not len(gradient):
                continue

            # The derivative of a matrix function, in each unit's own axes (Daleckii and Krein).
            lanes.predict(design, adjoint[k], n, z)
            for a in range(d):
                for i in range(n):
                    left[a, i] = right[a, i] = 0.0
                for b in range(d):
                    for i in range(n):
                        left[a, i] += axes[b, a, i] * (tilt[b, i] - z[b, i])
                        right[a, i] += axes[b, a, i] * residual[b, i]
            for a in range(d):
                for b in range(d):
                    for i in range(n):
                        outer = left[a, i] * right[b, i] + right[a, i] * left[b, i]
                        size = sd[a, i] * sd[b, i] * (sd[a, i] + sd[b, i])
                        inner[a, b, i] = -0.5 * spread[i] * outer / size
            lanes.sandwich(axes, inner, n, total, scratch)
            for a in range(d):
                for b in range(d):
                    gradient[k, a, b] += lanes.dot(weight, total[a, b], n) * scale[a] * scale[b]


@kernel
def _diagonalise(matrix: Floats, axes: Floats, n: int, cosine: Floats, sine: Floats) -> None:
    """Jacobi rotations: eigenvalues end on the diagonal, eigenvectors in the columns of `axes`."""
    d = len(matrix)
    for _ in range(_MAX_SWEEPS):
        turned = 0.0
        for a in range(d):
            for b in range(a):
                for i in range(n):
                    gap, off = matrix[b, b, i] - matrix[a, a, i], 2 * matrix[a, b, i]
                    length = gap + math.copysign(math.sqrt(gap * gap + off * off), gap)
                    tangent = off / length if off != 0 else 0.0
                    turned += off * off / (matrix[a, a, i] * matrix[b, b, i])
                    cosine[i] = 1 / math.sqrt(1 + tangent * tangent)
                    sine[i] = tangent * cosine[i]
                for c in range(d):
                    _rotate(matrix[c, a], matrix[c, b], cosine, sine, n)
                    _rotate(axes[c, a], axes[c, b], cosine, sine, n)
                for c in range(d):
                    _rotate(matrix[a, c], matrix[b, c], cosine, sine, n)
        if d <= 2 or turned < 1e-20:
            return


@kernel
def _rotate(first: Floats, second: Floats, cosine: Floats, sine: Floats, n: int) -> None:
    for i in range(n):
        one, other = first[i], second[i]
        first[i] = cosine[i] * one - sine[i] * other
        second[i] = sine[i] * one + cosine[i] * other
