"""The sweep operator, which moves columns of a Gram matrix G into a model and out of it.

Swept on the columns A, it holds −G_AA⁻¹, the other columns' slopes on A, and what A leaves of them.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas

from shrinkwise.core.arrays import Bools, Floats, Ints


def sweep(matrix: Floats, columns: Ints, is_leaving: Bools | bool = False) -> None:
    """Sweep a symmetric, Fortran-ordered matrix in place, on columns that enter or leave."""
    border = matrix[:, columns]
    inverse = np.linalg.inv(border[columns])
    scaled = border @ inverse
    subtract_product(matrix, scaled, border)
    signs = np.where(is_leaving, -1.0, np.ones(len(columns)))
    scaled *= signs
    matrix[:, columns], matrix[columns] = scaled, scaled.T
    matrix[np.ix_(columns, columns)] = -inverse * np.outer(signs, signs)


def subtract_product(matrix: Floats, left: Floats, right: Floats) -> None:
    """Take left @ right.T from a Fortran-ordered matrix in place."""
    assert matrix.flags.f_contiguous
    blas.dgemm(-1.0, left, right, 1.0, matrix, trans_b=1, overwrite_c=1)
