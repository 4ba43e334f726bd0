"""A design too wide for Gram matrices: what it may hold, and its rows in place of their sums."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.grams import RowGram
from shrinkwise.core.limits import MAX_DESIGN_COLUMNS
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design
from shrinkwise.regression.sums.folds import Folds
from shrinkwise.regression.sums.rows import Roles, RowReader
from shrinkwise.regression.sums.sample import SamplePart


def is_too_wide_to_sum(design: Design) -> bool:
    """Whether its rows are kept instead."""
    return design.starts[-1] > MAX_DESIGN_COLUMNS


def check_wide(design: Design, roles: Roles, count: int) -> None:
    """Refuse such a design unless its columns outnumber the rows and lasso and ridge suffice."""
    if count > design.starts[-1]:
        raise design.width_error()
    if roles.has_link:
        raise unavailable("a yes/no or count response", "Pass family='gaussian'")
    if roles.factors:
        raise unavailable("absorb= or (1|g)", "Make the factor a term, and name it in keep=")
    if roles.imputes:
        raise unavailable("missing='impute'", "Fill in the gaps first")
    if design.penalised_names:
        raise unavailable("a penalised spline", "Give the spline a size, as in s(x, intervals=3)")


def unavailable(what: str, remedy: str) -> ShrinkwiseError:
    """The error for something that needs a Gram matrix."""
    return ShrinkwiseError(
        f"With {what}, the limit is {MAX_DESIGN_COLUMNS:,} columns. {remedy}, or use fewer terms."
    )


@dataclass(frozen=True)
class KeptRows:
    """The rows that a fit uses, with the attributes and methods of `FoldSums`."""

    sampled: tuple[SamplePart]  # all of them
    counts: Ints
    rows_read: int

    @classmethod
    def gather(cls, source: Source[Columns], reader: RowReader, folds: Folds) -> KeptRows:
        """One pass."""
        origin = np.zeros(reader.width)

        def of_block(rows: Columns) -> tuple[list[SamplePart], int]:
            values, used, _ = reader.read(rows, origin)
            dealt, positions = folds.of(rows, reader.roles), np.flatnonzero(used)
            part = SamplePart(values.T[used], origin, dealt[used], folds.position(rows) + positions)
            return [part], len(rows)

        parts, rows_read = source.reduce(of_block)
        values = np.vstack([part.values for part in parts]).T
        dealt = np.concatenate([part.folds for part in parts])
        positions = np.concatenate([part.positions for part in parts])
        kept = SamplePart(values, origin, dealt, positions)
        return cls((kept,), np.bincount(dealt, minlength=folds.count), rows_read)

    @property
    def _values(self) -> Floats:
        """(width, rows), each times the root of its weight, which the first column is."""
        return self.sampled[0].values

    @property
    def origin(self) -> Floats:
        """That from which the values are measured."""
        return self.sampled[0].origin

    @property
    def count(self) -> int:
        """The number of rows used."""
        return int(self.counts.sum())

    @property
    def log_weights(self) -> float:
        """Their sum, for the likelihood."""
        return 2 * float(np.log(self._values[0]).sum())

    @property
    def limits(self) -> Floats:
        """(2, width): the least and the greatest value of each column."""
        plain = self._values / self._values[0]
        return np.array([plain.min(axis=1), plain.max(axis=1)])

    def squares(self) -> Floats:
        """(width,): each column's sum of squares."""
        with np.errstate(over="ignore"):
            return RowGram(self._values.T).diagonal()

    def means(self) -> Floats:
        """(width,): the weighted means, and 0 for the ones."""
        sums = self._values @ self._values[0]
        return np.append(0.0, sums[1:] / sums[0])

    def grams(self, shift: Floats) -> list[RowGram]:
        """Each fold's, of (1, design, response) less `shift`."""
        dealt = self.sampled[0].folds
        parts = (self._values.T[dealt == fold] for fold in range(len(self.counts)))
        return [RowGram(rows - rows[:, :1] * shift) for rows in parts]
