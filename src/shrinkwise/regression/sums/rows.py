"""Reading training rows as numbers: the ones, the design's columns and the response."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import BLOCK_ROWS
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.levels import as_number, factorize
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design
from shrinkwise.formula.expressions import Expression
from shrinkwise.formula.grouping import GroupingTerm
from shrinkwise.formula.parse import Formula
from shrinkwise.regression.sums.packing import chunk_rows, pack

_PILOT_ROWS = 33  # enough that their medians lie within the bulk of each column
WIDE_COLUMNS = 200  # from so many on, the products of even one chunk are worth a thread
_WIDE_BLOCK_ROWS = 1_024  # so that a few thousand wide rows are still shared among threads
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
    trials: Expression | None = None  # of which the response counts the successes
    exposure: str | None = None
    has_link: bool = False  # whether offsets add to a function of the mean, not to the response
    event: str | None = None  # the value of the response that is read as 1, if it is not 1
    second_cluster: str | None = None
    absorbed: tuple[GroupingTerm, ...] = ()
    shrunk: tuple[GroupingTerm, ...] = ()

    @classmethod
    def of(cls, formula: Formula, columns: Mapping[str, str], imputes: bool) -> Roles:
        """Those of a formula that has a response, and the column behind each option given."""
        assert formula.response is not None
        predictors = dict.fromkeys(name for atom in formula.atoms for name in atom.argument.columns)
        weights, cluster, time = map(columns.get, ("weights", "cluster", "time"))
        offsets = tuple(name for offset in formula.offsets for name in offset.columns)
        roles = cls(formula.response, tuple(predictors), weights, cluster, time, imputes, offsets)
        if formula.trials and "trials" in columns:
            raise ShrinkwiseError("cbind() and trials= each give the trials. Use one.")
        trials = Expression.column(columns["trials"]) if "trials" in columns else formula.trials
        exposure, second_cluster = map(columns.get, ("exposure", "second_cluster"))
        return replace(roles, trials=trials, exposure=exposure, second_cluster=second_cluster)

    @property
    def clusters(self) -> list[str]:
        """The columns by which errors are clustered."""
        return [name for name in (self.cluster, self.second_cluster) if name is not None]

    @property
    def factors(self) -> tuple[GroupingTerm, ...]:
        """Those whose effects are partialled out, and so are not in the design."""
        return self.absorbed + self.shrunk

    @cached_property
    def extras(self) -> list[str]:
        """The columns that options name."""
        trials = self.trials.columns if self.trials else ()
        labels = (name for term in self.factors for name in term.columns)
        names = (self.weights, *self.clusters, self.time, self.exposure, *trials, *labels)
        return [name for name in names if name is not None]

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
        """The rows with a weight, trials or exposure of 0."""
        found = self.total_weights(rows) == 0 if self.is_weighted else np.zeros(len(rows), bool)
        return found | (rows.numbers(self.exposure) == 0) if self.exposure else found

    @property
    def is_weighted(self) -> bool:
        """Whether rows have weights or trials."""
        return self.weights is not None or self.trials is not None

    def total_weights(self, rows: Columns) -> Floats:
        """Each row's weight, times its trials."""
        weights = np.ones(len(rows)) if self.weights is None else read_weights(rows, self.weights)
        return weights * self.trials.evaluate(rows, {}) if self.trials else weights

    def row_weights(self, rows: Columns) -> Floats:
        """Each row's weight, which is 0 if it is left out."""
        return np.where(self.left_out(rows), 0.0, self.total_weights(rows))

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


def _is_event(rows: Columns, name: str, event: str) -> Floats:
    """1 where the column has that value, 0 where it has another, and NaN where it has none."""
    if not rows.is_text(name):
        values = rows.numbers(name)
        return np.where(np.isnan(values), np.nan, values == as_number(event))
    codes, labels = factorize(rows.series(name), name)
    return np.append([label == event for label in labels], np.nan)[codes]


def read_weights(rows: Columns, name: str, noun: str = "weight") -> Floats:
    """The weights or exposures, which must be finite and not negative."""
    weights = rows.numbers(name)
    wrong = (weights < 0) | np.isinf(weights)
    if wrong.any():
        fix = f"Each {noun} is a finite number, 0 or more."
        rows.table.refuse(wrong, name, f"a negative or infinite {noun}", fix)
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
        labels = response.columns if self.roles.event else response.compared_with_text()
        names = [name for name in response.columns if name not in labels]
        return [*names, *self.design.number_variables, *([weights] if weights else [])]

    def chunks(self, block: Columns) -> Iterator[Columns]:
        """Runs of rows small enough to read at once."""
        return block.chunks(chunk_rows(self.width, block), self.numbers)

    @property
    def block_rows(self) -> int:
        """How many rows one thread takes, in a pass whose cost is in their products."""
        return _WIDE_BLOCK_ROWS if self.width >= WIDE_COLUMNS else BLOCK_ROWS

    def response(self, rows: Columns) -> Floats:
        """The response in each row: per trial if it has trials, less any offset if no link."""
        roles, design = self.roles, self.design
        if roles.event is not None:
            return _is_event(rows, roles.response.label, roles.event)
        values = roles.response.evaluate(rows, design.scalings)
        if roles.trials:
            trials = roles.trials.evaluate(rows, {})
            return values / np.where(trials > 0, trials, np.nan)
        return values - design.offset(rows) if design.offsets and not roles.has_link else values

    def link_offsets(self, rows: Columns) -> Floats:
        """What each row adds to its linear predictor: the offsets, and the log of the exposure."""
        offsets = self.design.offset(rows)
        if self.roles.exposure:
            exposures = rows.numbers(self.roles.exposure)
            offsets += np.log(np.where(exposures > 0, exposures, np.nan))
        return offsets

    def level_effects(self, rows: Columns, combination: Floats) -> Floats:
        """What `read` takes from a combination of the columns, if it partials factors out."""
        return np.zeros(len(rows))

    def read(
        self, rows: Columns, shift: Floats | None, order: Ints | None = None
    ) -> tuple[Floats, Bools, Floats | None]:
        """The rows less `shift`, times the root of their weight, and zero where left out.

        Also returns which rows are used, and the shift. Given none, it takes a typical row,
        so that large offsets cost no digits; if no row is complete, that stays None.
        """
        order = np.arange(len(rows)) if order is None else order
        values, used, shift = self.read_unweighted(rows, shift, order)
        if self.roles.is_weighted:
            values *= np.where(used, np.sqrt(self.roles.total_weights(rows))[order], 0.0)
        return values, used, shift

    def read_unweighted(
        self, rows: Columns, shift: Floats | None, order: Ints
    ) -> tuple[Floats, Bools, Floats | None]:
        """As `read`, but for the weights."""
        pieces = self.design.pieces(rows, self.roles.left_out)
        pieces.append(self.response(rows)[None])
        if shift is None:
            shift = self._typical_row(pieces, len(rows))
        values, finite = pack(pieces, np.zeros(self.width) if shift is None else shift, order)
        used = np.ones(len(order), dtype=bool)
        if self.roles.has_link and self.design.offsets:  # they are not among the values
            finite = finite and bool(np.isfinite(self.design.offset(rows)).all())
        if not finite:
            rows.refuse_infinite(self.numbers)
        if not finite or self.roles.extras or self._has_empty_term:
            used = ~self._left_out(rows, finite)[order]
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
