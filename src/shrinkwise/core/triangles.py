"""Upper triangles: factors that skip the columns that earlier ones explain, and their algebra."""

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.lapack import blas, lapack, lapack_status, with_contiguous_rows

# A Gram matrix cannot tell a column from aliased when less than this share of it is its own.
GRAM_RESOLUTION = 1e-11
LAPACK_BLOCK = 64  # columns of workspace, enough for the blocked routines
_MIRRORED_ROWS = 128  # at a time, so that the transpose stays in the cache
_BELOW_DIAGONAL = np.tri(_MIRRORED_ROWS, k=-1, dtype=bool)


def factorise(gram: Floats) -> bool:
    """Overwrite a C-ordered upper triangle with its Cholesky factor. False if it has none."""
    return lapack_status("dpotrf", b"L", len(gram), gram.T) == 0


def ordered_cholesky(gram: Floats, floors: Floats) -> tuple[Bools, Floats]:
    """Eliminate the first len(floors) columns, skipping any whose pivot is not above its floor.

    Returns which were kept, and a row of the factor for each of those, across all columns.
    It reads only the first len(floors) rows of `gram`.
    """
    count, width = len(floors), gram.shape[1]
    if count:
        rows = np.zeros((count, width))
        np.copyto(rows, gram[:count], where=~np.tri(count, width, -1, dtype=bool))
        if factorise(rows[:, :count]) and (rows.diagonal() ** 2 > floors).all():
            rows[:, count:] = solve_upper(rows[:, :count], rows[:, count:], transposed=True)
            return np.ones(count, dtype=bool), rows
    kept, rows, rank = np.zeros(count, dtype=bool), np.zeros((count, width)), 0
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
    count, width = matrix.shape
    packed = np.zeros((max(count, width), width), order="F")
    work = np.empty(LAPACK_BLOCK * width + 1)
    packed[:count] = matrix
    lapack("dgeqrf", *packed.shape, packed, np.empty(width), work, len(work))
    return np.triu(packed[:width])


def stack_triangles(upper: Floats, lower: Floats) -> Floats:
    """The R of a QR decomposition of two sets of rows, either of which may itself be an R."""
    return np.asarray(np.linalg.qr(np.vstack([upper, lower]), mode="r"))


def solve_upper(root: Floats, right: Floats, transposed: bool = False) -> Floats:
    """Solve root @ x = right, or root.T @ x = right."""
    solution = np.array(right, float, order="F")
    columns = solution[:, None] if solution.ndim == 1 else solution
    lower, form = with_contiguous_rows(root).T, b"N" if transposed else b"T"
    lapack("dtrtrs", b"L", form, b"N", *columns.shape, lower, columns)
    return solution


def invert_upper(root: Floats) -> Floats:
    """The inverse of an upper triangle."""
    inverse = np.array(root, float, order="C")
    lapack("dtrtri", b"L", b"N", len(inverse), inverse.T)
    return inverse


def inverse_of_gram(root: Floats) -> Floats:
    """That of root.T @ root."""
    inverse = np.array(root, float, order="C")
    lapack("dpotri", b"L", len(inverse), inverse.T)
    return mirrored(inverse)


def times_upper(rows: Floats, root: Floats) -> Floats:
    """rows @ root, in half the time. Fortran-ordered `rows` are overwritten."""
    product = with_contiguous_rows(rows.T).T
    lower = with_contiguous_rows(root).T
    blas("dtrmm", b"R", b"L", b"T", b"N", *product.shape, 1.0, lower, product)
    return product


def add_products(gram: Floats, columns: Floats, factor: float = 1.0) -> None:
    """Add factor × columns @ columns.T to the upper triangle of a C-ordered matrix."""
    factor = float(factor)
    if columns.flags.f_contiguous:
        blas("dsyrk", b"L", b"N", *columns.shape, factor, columns, 1.0, gram.T)
    else:
        rows = with_contiguous_rows(columns).T
        blas("dsyrk", b"L", b"T", *columns.shape, factor, rows, 1.0, gram.T)


def mirrored(gram: Floats) -> Floats:
    """The matrix, with its upper triangle copied over its lower."""
    for start in range(0, len(gram), _MIRRORED_ROWS):
        own = slice(start, start + _MIRRORED_ROWS)
        gram[own, :start], corner = gram[:start, own].T, gram[own, own]
        np.copyto(corner, corner.T, where=_BELOW_DIAGONAL[: len(corner), : len(corner)])
    return gram
