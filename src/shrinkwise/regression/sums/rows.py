"""Reading training rows as numbers: the ones, the design's columns and the response."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design
from shrinkwise.formula.expressions import Expression
from shrinkwise.formula.parse import Formula
from shrinkwise.regression.sums.packing import chunk_rows, pack

_PILOT_ROWS = 33  # enough that their medians lie within the bulk of each column
_LARGEST_WHOLE = 2.0**62  # safely within a 64-bit integer
_SPARE_HASH_BITS = np.uint64(11)  # without them, a float holds a hash exactly


@dataclass(frozen=True)
class Roles:
    """The input columns of a fit, by what they are for."""

    response: Expression
    predictors: tuple[str, ...]
    weights: str | None
    cluster: str | None
    time: str | None
    imputes: bool  # whether rows that lack a predictor are kept
    offsets: tuple[str, ...] = ()

    @classmethod
    def of(cls, formula: Formula, columns: Mapping[str, str], imputes: bool) -> Roles:
        """Those of a formula that has a response, and the column behind each option given."""
        assert formula.response is not None
        predictors = dict.fromkeys(name for atom in formula.atoms for name in atom.argument.columns)
        weights, cluster, time = map(columns.get, ("weights", "cluster", "time"))
        offsets = tuple(name for offset in formula.offsets for name in offset.columns)
        return cls(formula.response, tuple(predictors), weights, cluster, time, imputes, offsets)

    @cached_property
    def extras(self) -> list[str]:
        """The columns that options name."""
        return [name for name in (self.weights, self.cluster, self.time) if name is not None]

    @cached_property
    def names(self) -> list[str]:
        """Every column used."""
        names = [*self.response.columns, *self.predictors, *self.offsets, *self.extras]
        return list(dict.fromkeys(names))

    @cached_property
    def never_imputed(self) -> list[str]:
        """The columns but those that only terms use."""
        return list(dict.fromkeys([*self.response.columns, *self.offsets, *self.extras]))

    @cached_property
    def required(self) -> list[str]:
        """The columns without which a row is left out."""
        return self.never_imputed if self.imputes else self.names

    def left_out(self, rows: Columns) -> Bools:
        """The rows with a missing value or no weight, which no model uses."""
        return rows.missing(self.required) | self.is_weightless(rows)

    def is_weightless(self, rows: Columns) -> Bools:
        """The rows with a weight of 0."""
        if self.weights is None:
            return np.zeros(len(rows), dtype=bool)
        return read_weights(rows, self.weights) == 0

    def row_weights(self, rows: Columns) -> Floats:
        """Each row's weight, which is 0 if it is left out."""
        weights = 1.0 if self.weights is None else rows.numbers(self.weights)
        return np.where(self.left_out(rows), 0.0, weights)

    def times(self, rows: Columns) -> Floats:
        """Each row's time."""
        rows.refuse_infinite([str(self.time)])
        return rows.numbers(str(self.time))

    def cluster_ids(self, rows: Columns) -> Floats:
        """A number for each row's cluster."""
        return label_ids(rows, str(self.cluster))


def label_ids(rows: Columns, name: str) -> Floats:
    """A number for each row's label that is the same in every block, NaN where missing."""
    labels = rows.series(name)
    missing = labels.isna().to_numpy()
    if labels.dtype.kind in "iu":
        hashes = pd.util.hash_array(labels.to_numpy(dtype=np.int64, na_value=0))
    elif labels.dtype.kind == "f":  # whole numbers are read as floats where some are missing
        values = labels.to_numpy(dtype=np.float64, na_value=0.0) + 0.0
        whole = (values == np.trunc(values)) & (abs(values) < _LARGEST_WHOLE)
        integers = np.where(whole, values, 0).astype(np.int64)
        hashes = pd.util.hash_array(np.where(whole, integers, values.view(np.int64)))
    else:
        hashes = pd.util.hash_pandas_object(labels, index=False).to_numpy()
    return np.where(missing, np.nan, hashes >> _SPARE_HASH_BITS)


def read_weights(rows: Columns, name: str) -> Floats:
    """The weights, which must be finite and not negative."""
    weights = rows.numbers(name)
    wrong = (weights < 0) | np.isinf(weights)
    if wrong.any():
        fix = "A weight is a finite number, 0 or more."
        rows.table.refuse(wrong, name, "a negative or infinite weight", fix)
    return weights


@dataclass(frozen=True)
class RowReader:
    """Turns rows into matrices of `width` rows: the ones, each design column, the response."""

    design: Design
    roles: Roles

    @cached_property
    def width(self) -> int:
        """The design's columns, plus two."""
        return self.design.starts[-1] + 2

    @cached_property
    def numbers(self) -> list[str]:
        """The input columns that hold numbers."""
        response, weights = self.roles.response, self.roles.weights
        names = [name for name in response.columns if name not in response.compared_with_text()]
        return [*names, *self.design.number_variables, *([weights] if weights else [])]

    def chunks(self, block: Columns) -> Iterator[Columns]:
        """Runs of rows small enough to read at once."""
        return block.chunks(chunk_rows(self.width, block), self.numbers)

    def response(self, rows: Columns) -> Floats:
        """The response in each row, less any offset."""
        values = self.roles.response.evaluate(rows, self.design.scalings)
        return values - self.design.offset(rows) if self.design.offsets else values

    def read(
        self, rows: Columns, shift: Floats | None, order: Ints | None = None
    ) -> tuple[Floats, Bools, Floats | None]:
        """The rows less `shift`, times the root of their weight, and zero where left out.

        Also returns which rows are used, and the shift. Given none, it takes a typical row,
        so that large offsets cost no digits; if no row is complete, that stays None.
        """
        order = np.arange(len(rows)) if order is None else order
        pieces = self.design.pieces(rows, self.roles.left_out)
        pieces.append(self.response(rows)[None])
        if shift is None:
            shift = self._typical_row(pieces, len(rows))
        values, finite = pack(pieces, np.zeros(self.width) if shift is None else shift, order)
        used = np.ones(len(rows), dtype=bool)
        if not finite:
            rows.refuse_infinite(self.numbers)
        if not finite or self.roles.extras or self._has_empty_term:
            used = ~self._left_out(rows, finite)[order]
        if self.roles.weights:
            values *= np.sqrt(rows.numbers(self.roles.weights))[order]
        if not used.all():
            values[:, np.flatnonzero(~used)] = 0.0
        return values, used, shift

    @cached_property
    def _has_empty_term(self) -> bool:
        """A factor of one level has no column in which a missing value would show."""
        return 0 in self.design.widths

    def _left_out(self, rows: Columns, finite: bool) -> Bools:
        roles = self.roles
        if finite and not self._has_empty_term:
            roles = replace(roles, predictors=())
        return roles.left_out(rows)

    def _typical_row(self, pieces: list[Floats], count: int) -> Floats | None:
        for step in (count // _PILOT_ROWS + 1, 1):
            values, _ = pack(pieces, np.zeros(self.width), np.arange(0, count, step))
            values = np.sort(values[:, np.isfinite(values).all(axis=0)], axis=1)
            if values.size:
                return np.append(0.0, values[1:, values.shape[1] // 2])
        return None
