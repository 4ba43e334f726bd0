"""Triangular factors that take columns in order and skip those that earlier ones explain."""

import numpy as np
from scipy.linalg import lapack

from shrinkwise.core.arrays import Bools, Floats

# A Gram matrix cannot tell a column from aliased when less than this share of it is its own.
GRAM_RESOLUTION = 1e-11
_LAPACK_BLOCK = 64  # columns of workspace, enough for the blocked QR


def ordered_cholesky(gram: Floats, floors: Floats) -> tuple[Bools, Floats]:
    """Eliminate the first len(floors) columns, skipping any whose pivot is not above its floor.

    Returns which were kept, and a row of the factor for each of those, across all columns.
    It reads only the first len(floors) rows of `gram`.
    """
    count = len(floors)
    if count:
        root, failed = lapack.dpotrf(gram[:count, :count])
        if not failed and (root.diagonal() ** 2 > floors).all():
            rest = solve_upper(root, gram[:count, count:], transposed=True)
            return np.ones(count, dtype=bool), np.hstack([root, rest])
    kept, rows, rank = np.zeros(count, dtype=bool), np.zeros((count, gram.shape[1])), 0
    for column in range(count):
        left = gram[column] - rows[:rank, column] @ rows[:rank]
        if left[column] > floors[column]:
            rows[rank, column:] = left[column:] / np.sqrt(left[column])
            kept[column], rank = True, rank + 1
    return kept, rows[:rank]


def ordered_qr(matrix: Floats, floors: Floats) -> Bools:
    """Which of the first len(floors) columns keep a squared length above their floor."""
    kept, columns = np.ones(len(floors), dtype=bool), np.arange(len(floors))
    matrix = matrix[:, columns]
    while len(columns):
        matrix = upper_triangle(matrix)
        small = np.flatnonzero(matrix.diagonal() ** 2 <= floors[columns])
        if not len(small):
            break
        kept[columns[small[0]]] = False
        matrix, columns = matrix[small[0] :, small[0] + 1 :], columns[small[0] + 1 :]
    return kept


def upper_triangle(matrix: Floats) -> Floats:
    """The square R of a QR decomposition."""
    width = matrix.shape[1]
    if len(matrix) < width:
        matrix = np.vstack([matrix, np.zeros((width - len(matrix), width))])
    return np.triu(lapack.dgeqrf(matrix, lwork=_LAPACK_BLOCK * width)[0][:width])


def stack_triangles(upper: Floats, lower: Floats) -> Floats:
    """The R of a QR decomposition of two sets of rows, either of which may itself be an R."""
    return np.asarray(np.linalg.qr(np.vstack([upper, lower]), mode="r"))


def solve_upper(root: Floats, right: Floats, transposed: bool = False) -> Floats:
    """Solve root @ x = right, or root.T @ x = right."""
    if not root.size or not right.size:
        return np.zeros(right.shape)
    return lapack.dtrtrs(root, right, trans=int(transposed))[0]


def invert_upper(root: Floats) -> Floats:
    """The inverse of an upper triangle."""
    return lapack.dtrtri(root)[0] if root.size else root


def solve_shifted(matrix: Floats, right: Floats, shifts: Floats) -> Floats:
    """(size, shifts): x with (matrix + shift I) x = right, for a symmetric matrix.

    One reduction to tridiagonal form serves every shift.
    """
    workspace = _LAPACK_BLOCK * max(len(matrix), len(shifts))
    packed, diagonal, beside, scales, _ = lapack.dsytrd(matrix.T, lower=1, lwork=workspace)
    reflectors = np.asfortranarray(packed[1:, :-1])

    def rotated(vectors: Floats, transposed: str) -> Floats:
        rest = lapack.dormqr("L", transposed, reflectors, scales, vectors[1:], workspace)[0]
        return np.vstack([vectors[:1], rest])

    right = rotated(right[:, None], "T")
    solutions = [lapack.dgtsv(beside, diagonal + shift, beside, right)[3] for shift in shifts]
    return rotated(np.hstack(solutions), "N")
