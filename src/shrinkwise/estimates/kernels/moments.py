"""Sums over units for the method of moments, which needs each unit's (A + Λ)^(-1/2)."""

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.jit import helper, lean_kernel
from shrinkwise.estimates.kernels import lanes
from shrinkwise.estimates.kernels.simd import WIDTH, Lanes, fill, sqrt, total, where

_MAX_SWEEPS = 30  # a safeguard: Jacobi's method converges quadratically, in a handful
# A sweep that met squared correlations this small leaves them below rounding.
_DIAGONAL_ENOUGH = 1e-20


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
    d = len(known) if len(known) > 0 else y.shape[1]
    spare, vectors, matrices, design = lanes.divide(memory, d, coef.shape[1])
    values, errors, residual, z, sd, row, misfit_z, left, right = vectors
    noise, marginal, axes, inner, inverse_root = matrices[:5]

    for k in range(len(cov)):
        for start in range(0, len(y), WIDTH):
            lanes.load(y, se, corr, x, start, spare, values, errors, noise, design)
            weight = lanes.load_weight(weights, start, weighting[k], spare)
            spread = lanes.load_spread(follow, start, slope[k], spare)
            for a in range(d):
                residual[a] = (values[a] - lanes.predict(design, coef[k], a)) * scale[a]
                for b in range(d):
                    entry = (noise[a, b] + spread * cov[k, a, b]) * (scale[a] * scale[b])
                    identity = 1.0 if a == b else 0.0
                    both_observed = errors[a] * errors[b] > 0.0
                    marginal[a, b] = where(both_observed, entry, identity)
                    axes[a, b] = where(errors[a] > 0.0, identity, 0.0)
            _diagonalise(marginal, axes)
            for a in range(d):
                sd[a] = sqrt(marginal[a, a])
                for b in range(d):
                    inner[a, b] = 1.0 / sd[a] if a == b else fill(0.0)
            lanes.sandwich(axes, inner, inverse_root, row)
            lanes.apply(inverse_root, residual, z)
            for a in range(d):
                for b in range(d):
                    identity = 1.0 if a == b else 0.0
                    expected = where(errors[a] > 0.0, identity, 0.0)
                    excess[k, a, b] += total(weight * (z[a] * z[b] - expected))

            if len(misfit) > 0:
                for a in range(d):
                    misfit_z[a] = lanes.combine(misfit[k, a], z)
                lanes.apply(inverse_root, misfit_z, z)
            lanes.add_normal_equations(inverse_root, z, design, weight, information[k], score[k])
            if len(gradient) == 0:
                continue

            # The derivative of a matrix function, in each unit's own axes (Daleckii and Krein).
            for a in range(d):
                misfit_z[a] -= lanes.predict(design, adjoint[k], a)
            for a in range(d):
                left[a] = right[a] = fill(0.0)
                for b in range(d):
                    left[a] += axes[b, a] * misfit_z[b]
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
        squared_correlations = fill(0.0)
        for a in range(d):
            for b in range(a):
                gap, off = matrix[b, b] - matrix[a, a], 2.0 * matrix[a, b]
                length = gap + where(gap > 0.0, 1.0, -1.0) * sqrt(gap * gap + off * off)
                tangent = where(abs(length) > 0.0, off / length, 0.0)
                squared_correlations += off * off / (matrix[a, a] * matrix[b, b])
                cos = 1.0 / sqrt(1.0 + tangent * tangent)
                sin = tangent * cos
                for c in range(d):
                    matrix[c, a], matrix[c, b] = _rotated(matrix[c, a], matrix[c, b], cos, sin)
                    axes[c, a], axes[c, b] = _rotated(axes[c, a], axes[c, b], cos, sin)
                for c in range(d):
                    matrix[a, c], matrix[b, c] = _rotated(matrix[a, c], matrix[b, c], cos, sin)
        if d <= 2 or total(squared_correlations) < _DIAGONAL_ENOUGH:  # one rotation solves 2 × 2
            return


@helper
def _rotated(one: Lanes, other: Lanes, cos: Lanes, sin: Lanes) -> tuple[Lanes, Lanes]:
    return cos * one - sin * other, sin * one + cos * other
