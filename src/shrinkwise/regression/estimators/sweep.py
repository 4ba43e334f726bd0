"""The sweep operator, which moves columns of a Gram matrix G into a model and out of it.

Swept on the columns A, it holds −G_AA⁻¹, the other columns' slopes on A, and what A leaves of them.
"""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.lapack import blas

_WAITING_SHARE = 1 / 3  # of the columns: with more updates waiting, a row is slow to read


class SweptGram:
    """A symmetric matrix, which it takes over, under sweeps whose updates wait until needed.

    Its `diagonal` is always up to date, and so is its `last_row` unless that is itself swept.
    """

    def __init__(self, matrix: Floats) -> None:
        self._matrix, self.diagonal = np.ascontiguousarray(matrix), matrix.diagonal().copy()
        self.last_row = matrix[-1].copy()
        self._updates, self._waiting = np.empty((2, *matrix.shape)), 0

    def rows(self, places: Ints | int) -> Floats:
        """Some rows, or one."""
        borders, scaled = self._updates[:, : self._waiting]
        return self._matrix[places] - scaled[:, places].T @ borders

    def block(self, span: slice) -> Floats:
        """A square on the diagonal."""
        borders, scaled = self._updates[:, : self._waiting, span]
        return self._matrix[span, span] - scaled.T @ borders

    def whole(self) -> Floats:
        """The matrix, once all updates are made."""
        borders, scaled = self._updates[:, : self._waiting]
        shape = *self._matrix.shape, self._waiting
        blas("dgemm", b"N", b"T", *shape, -1.0, scaled.T, borders.T, 1.0, self._matrix.T)
        self._waiting = 0
        return self._matrix

    def sweep(self, columns: Ints, is_leaving: Bools | bool = False) -> None:
        """Move columns into the model, or out of it."""
        if self._waiting and self._waiting + len(columns) > _WAITING_SHARE * len(self._matrix):
            self.whole()
        border = self.rows(columns)
        inverse = np.linalg.inv(border[:, columns])
        scaled = np.dot(inverse, border)
        self.diagonal -= np.einsum("ij,ij->j", scaled, border)
        self.last_row -= scaled[:, -1] @ border
        first, self._waiting = self._waiting, self._waiting + len(columns)
        self._updates[:, first : self._waiting] = border, scaled
        # Their own rows are written now, and so have no part in the updates that wait.
        self._updates[:, : self._waiting, columns] = 0.0
        signs = np.where(is_leaving, -1.0, np.ones(len(columns)))
        scaled *= signs[:, None]
        scaled[:, columns] = -inverse * signs * signs[:, None]
        self._matrix[:, columns], self._matrix[columns] = scaled.T, scaled
        self.diagonal[columns], self.last_row[columns] = -inverse.diagonal(), scaled[:, -1]
