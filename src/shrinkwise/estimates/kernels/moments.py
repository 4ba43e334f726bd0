"""Sums over units for the method of moments, which needs each unit's (A + Λ)^(-1/2)."""

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.jit import helper, lean_kernel
from shrinkwise.estimates.kernels import lanes
from shrinkwise.estimates.kernels.simd import WIDTH, Lanes, carve, fill, sqrt, total, where

_MAX_SWEEPS = 30


@lean_kernel
def moment_sums(
    y: Floats, se: Floats, corr: Floats, x: Floats, follow: Floats,
    known: tuple[int, ...], memory: Floats,
    weights: Floats, weighting: Ints, cov: Floats, slope: Floats, coef: Floats,
    scale: Floats, misfit: Floats, adjoint: Floats,
    excess: Floats, information: Floats, score: Floats, gradient: Floats,
) -> None:  # fmt: skip
    """Add this block's sums for each prior, on outcomes multiplied by `scale`.

    With S = (A + Λ)^(-1/2) and z = S r, `excess` is Σ (zz' − I) and `information` is Σ X'SX.
    `score` is Σ X'z if `misfit` R is empty, and Σ X'S R z otherwise. `gradient` is the
    derivative in Λ of Σ (R z − X adjoint)' S r with only S varying; it is skipped if empty.
    """
    d, spare = len(known) or y.shape[1], memory[0]
    work, square = carve(memory, 1, (9, d)), carve(memory, 1 + 9 * d, (6, d, d))
    design = carve(memory, 1 + 9 * d + 6 * d * d, (coef.shape[1],))
    values, errors, residual, z, sd, row = work[0], work[1], work[2], work[3], work[4], work[5]
    tilt, left, right = work[6], work[7], work[8]
    noise, marginal, axes = square[0], square[1], square[2]
    inner, root = square[3], square[4]

    for k in range(len(cov)):
        for start in range(0, len(y), WIDTH):
            lanes.load(y, se, corr, x, start, spare, values, errors, noise, design)
            weight = lanes.load_weight(weights, start, weighting[k], spare)
            spread = lanes.load_spread(follow, start, slope[k], spare)
            for a in range(d):
                residual[a] = (values[a] - lanes.predict(design, coef[k], a)) * scale[a]
                for b in range(d):
                    entry = (noise[a, b] + spread * cov[k, a, b]) * (scale[a] * scale[b])
                    marginal[a, b] = where(errors[a] * errors[b], entry, 1.0 * (a == b))
                    axes[a, b] = where(errors[a], 1.0 * (a == b), 0.0)
            _diagonalise(marginal, axes)
            for a in range(d):
                sd[a] = sqrt(marginal[a, a])
                for b in range(d):
                    inner[a, b] = 1.0 / sd[a] if a == b else fill(0.0)
            lanes.sandwich(axes, inner, root, row)
            lanes.apply(root, residual, z)
            for a in range(d):
                for b in range(d):
                    expected = where(errors[a], 1.0 * (a == b), 0.0)
                    excess[k, a, b] += total(weight * (z[a] * z[b] - expected))

            if len(misfit):
                for a in range(d):
                    tilt[a] = lanes.combine(misfit[k, a], z)
                lanes.apply(root, tilt, z)
            lanes.add_normal_equations(root, z, design, weight, information[k], score[k])
            if not len(gradient):
                continue

            # The derivative of a matrix function, in each unit's own axes (Daleckii and Krein).
            for a in range(d):
                tilt[a] -= lanes.predict(design, adjoint[k], a)
            for a in range(d):
                left[a] = right[a] = fill(0.0)
                for b in range(d):
                    left[a] += axes[b, a] * tilt[b]
                    right[a] += axes[b, a] * residual[b]
                for b in range(a + 1):
                    outer = left[a] * right[b] + right[a] * left[b]
                    inner[a, b] = inner[b, a] = -0.5 * outer / (sd[a] * sd[b] * (sd[a] + sd[b]))
            lanes.sandwich(axes, inner, marginal, row)
            for a in range(d):
                for b in range(d):
                    gradient[k, a, b] += (
                        total(weight * spread * marginal[a, b]) * scale[a] * scale[b]
                    )


@helper
def _diagonalise(matrix: Lanes, axes: Lanes) -> None:
    """Jacobi rotations: eigenvalues end on the diagonal, eigenvectors in the columns of `axes`."""
    d = len(matrix)
    for _ in range(_MAX_SWEEPS):
        turned = fill(0.0)
        for a in range(d):
            for b in range(a):
                gap, off = matrix[b, b] - matrix[a, a], 2.0 * matrix[a, b]
                length = gap + where(gap, 1.0, -1.0) * sqrt(gap * gap + off * off)
                tangent = where(abs(length), off / length, 0.0)
                turned += off * off / (matrix[a, a] * matrix[b, b])
                cos = 1.0 / sqrt(1.0 + tangent * tangent)
                sin = tangent * cos
                for c in range(d):
                    matrix[c, a], matrix[c, b] = _rotated(matrix[c, a], matrix[c, b], cos, sin)
                    axes[c, a], axes[c, b] = _rotated(axes[c, a], axes[c, b], cos, sin)
                for c in range(d):
                    matrix[a, c], matrix[b, c] = _rotated(matrix[a, c], matrix[b, c], cos, sin)
        if d <= 2 or total(turned) < 1e-20:
            return


@helper
def _rotated(one: Lanes, other: Lanes, cos: Lanes, sin: Lanes) -> tuple[Lanes, Lanes]:
    return cos * one - sin * other, sin * one + cos * other
