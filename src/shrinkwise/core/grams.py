"""Gram matrices of more columns than rows, which are held as those rows and never formed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np

from shrinkwise.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class RowGram:
    """rows.T @ rows. It is read like that array, and only the entries asked for are computed."""

    rows: Floats

    def __len__(self) -> int:
        return self.rows.shape[1]

    @property
    def size(self) -> int:
        """The number of cells held."""
        return self.rows.size

    def diagonal(self) -> Floats:
        """Each column's sum of squares."""
        return self._squares

    @cached_property
    def _squares(self) -> Floats:
        return np.einsum("ij,ij->j", self.rows, self.rows)

    def __getitem__(self, places: Any) -> Any:
        """The products of some columns with all, or with some others."""
        left, right = places if isinstance(places, tuple) else (places, slice(None))
        return self.rows[:, left].T @ self.rows[:, right]

    def __matmul__(self, vectors: Floats) -> Floats:
        return self.rows.T @ (self.rows @ vectors)


Gram = Floats | RowGram


def formed(gram: Gram) -> Floats:
    """The array, for work that is only done on designs narrow enough to have one."""
    assert not isinstance(gram, RowGram)
    return gram


@overload
def block(gram: Floats, columns: Ints) -> Floats: ...
@overload
def block(gram: Gram, columns: Ints) -> Gram: ...
def block(gram: Gram, columns: Ints) -> Gram:
    """That of some columns. If they are all of them in order, it is not a copy."""
    if len(columns) == len(gram) and np.array_equal(columns, np.arange(len(gram))):
        return gram
    if isinstance(gram, RowGram):
        return RowGram(gram.rows.take(columns, axis=1))
    return gram.take(columns, axis=0).take(columns, axis=1)


def total(grams: Sequence[Gram]) -> Gram:
    """That of all their rows. They are all of one kind."""
    if rows := [gram.rows for gram in grams if isinstance(gram, RowGram)]:
        return RowGram(np.vstack(rows))
    return sum(map(formed, grams[1:]), formed(grams[0]))


def squared_lengths(gram: Gram, vectors: Any) -> Floats:
    """v' gram v, for a vector or each column of a matrix. Entries that v lacks at its end are 0."""
    count = vectors.shape[0]
    if isinstance(gram, RowGram):
        return ((gram.rows[:, :count] @ vectors) ** 2).sum(axis=0)
    return (vectors.T * (vectors.T @ gram[:count, :count])).sum(axis=-1)
