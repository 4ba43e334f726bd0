"""The solutions of (A + shift I) x = b for many shifts, from one tridiagonal form of A."""

import numpy as np
from scipy.linalg.lapack import dgtsv

from shrinkwise.core.arrays import Floats
from shrinkwise.core.lapack import blas, lapack, with_contiguous_rows
from shrinkwise.core.triangles import LAPACK_BLOCK

_TOLERANCE = 1e-13  # of a residual, against b
# Lanczos is given up if, after its first steps, it is on course to need this share of the columns.
_LANCZOS_SHARE, _STEPS_OF_GRACE = 0.2, 20


def solve_shifted(matrix: Floats, right: Floats, shifts: Floats) -> Floats:
    """(size, shifts), for a positive semi-definite matrix and positive shifts."""
    matrix = with_contiguous_rows(matrix).T
    solutions = _by_lanczos(matrix, right, shifts)
    return _by_householder(matrix, right, shifts) if solutions is None else solutions


def _by_lanczos(matrix: Floats, right: Floats, shifts: Floats) -> Floats | None:
    """Only as much of the form as b needs, which is little if A is well conditioned."""
    size, length = len(right), np.linalg.norm(right)
    if not length:
        return np.zeros((size, len(shifts)))
    most = int(_LANCZOS_SHARE * size)
    basis, diagonal, beside = np.zeros((most + 1, size)), np.empty(most), np.empty(most)
    basis[0] = right / length
    residual, least_residual, pivot = 1.0, 1.0, np.inf
    for step in range(most):
        earlier, vector = basis[: step + 1], basis[step + 1]
        blas("dsymv", b"L", size, 1.0, matrix, basis[step], 1, 0.0, vector, 1)
        diagonal[step] = vector @ basis[step]
        for _ in range(2):  # once leaves it short of orthogonal if it nearly cancels
            vector -= (earlier @ vector) @ earlier
        beside[step] = np.linalg.norm(vector)
        # The least shift converges last. Its residual follows from the pivots of its form.
        pivot = diagonal[step] + shifts.min() - (beside[step - 1] ** 2 / pivot if step else 0.0)
        residual *= beside[step] / abs(pivot)
        if residual < _TOLERANCE:
            form = diagonal[: step + 1], beside[:step]
            return earlier.T @ _solve_tridiagonal(*form, length * np.eye(1, step + 1)[0], shifts)
        least_residual = min(least_residual, residual)
        is_too_slow = least_residual > _TOLERANCE ** ((step - _STEPS_OF_GRACE) / most)
        if is_too_slow:
            break
        vector /= beside[step]
    return None


def _by_householder(matrix: Floats, right: Floats, shifts: Floats) -> Floats:
    size, packed = len(right), np.array(matrix, order="F")
    diagonal, beside, scales = np.empty((3, size))
    work = np.empty(LAPACK_BLOCK * (max(size, len(shifts)) + LAPACK_BLOCK + 1))
    lapack("dsytrd", b"L", size, packed, diagonal, beside, scales, work, len(work))

    def rotated(vectors: Floats, form: bytes) -> Floats:
        vectors = np.array(vectors, order="F")
        shape = size - 1, vectors.shape[1], size - 1
        lapack("dormqr", b"L", form, *shape, packed[1:], scales, vectors[1:], work, len(work))
        return vectors

    right = rotated(right[:, None], b"T")[:, 0]
    return rotated(_solve_tridiagonal(diagonal, beside[:-1], right, shifts), b"N")


def _solve_tridiagonal(diagonal: Floats, beside: Floats, right: Floats, shifts: Floats) -> Floats:
    if not len(beside):
        return right[:, None] / (diagonal[:, None] + shifts)
    return np.column_stack([dgtsv(beside, diagonal + shift, beside, right)[3] for shift in shifts])
