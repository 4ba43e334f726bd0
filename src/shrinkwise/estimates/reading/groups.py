"""From a row per observation to a row per group, with moderated errors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source, header
from shrinkwise.core.centred import CentredSums, sum_by_group
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.data.table import FIX_CELLS, Table
from shrinkwise.estimates.reading.estimates import EstimateColumns
from shrinkwise.estimates.reading.long import unit_codes
from shrinkwise.estimates.reading.numbers import LARGEST, gather, refuse
from shrinkwise.estimates.reading.variances import VARIANCE_SAMPLE, VariancePrior

_BLOCK_CELLS, _SHORTEST_BLOCK = 2**21, 4_096
_LEAST_EIGENVALUE = 1e-6  # of the pooled correlations, so that they can be inverted
_SQUARED_ROUNDING = 1e-28  # a relative variance below this is the rounding of equal values


class GroupSums(NamedTuple):
    """A row per group, or per group and block until `merged`."""

    labels: pd.DataFrame  # the group's key, and the columns that describe it
    rows: Floats  # (groups,)
    sums: CentredSums  # (groups, d, d), each pair of outcomes over the rows that have both

    @property
    def counts(self) -> Floats:
        """(groups, d): the values that are not missing."""
        return _diagonals(self.sums.count)

    @property
    def means(self) -> Floats:
        """(groups, d)."""
        return _diagonals(self.sums.mean)

    @property
    def squares(self) -> Floats:
        """(groups, d): sums of squares about the means."""
        squares = _diagonals(self.sums.products)
        rounding = _SQUARED_ROUNDING * self.rows[:, None] * self.means**2
        return np.where(squares > rounding, squares, 0)

    @property
    def empty_cells(self) -> int:
        """The number of missing values."""
        return int((self.rows[:, None] - self.counts).sum())

    def merged(self, by: tuple[str, ...]) -> GroupSums:
        """Combine the rows that share a key."""
        table = Table.of(self.labels)
        group, first = unit_codes(table, by)
        for name in self.labels.columns.difference(by):
            codes = pd.factorize(self.labels[name])[0]
            fix = "It must describe the whole group: average it by group first, or leave it out."
            named = replace(table, id=by[0])
            named.refuse(codes != codes[first][group], name, "two values in one group", fix)
        rows = sum_by_group(self.rows, group, len(first))
        return GroupSums(self.labels.iloc[first], rows, self.sums.by_group(group, len(first)))

    def joined(self, other: GroupSums) -> GroupSums:
        """These rows, then those."""
        sums = CentredSums(
            np.concatenate([self.sums.count, other.sums.count]),
            np.concatenate([self.sums.mean, other.sums.mean]),
            np.concatenate([self.sums.products, other.sums.products]),
        )
        labels = pd.concat([self.labels, other.labels])
        return GroupSums(labels, np.concatenate([self.rows, other.rows]), sums)


def sum_groups(
    source: Source[Table], values: tuple[str, ...], by: tuple[str, ...], carried: list[str]
) -> GroupSums:
    """One pass. `carried` names the columns that must be constant within a group."""
    names = list(dict.fromkeys([*by, *carried]))

    def block(table: Table) -> GroupSums:
        numbers, low, high = gather(table, values)
        if max(-low, high) > LARGEST:
            problem = "an infinite value, or a huge one,"
            refuse(table, np.abs(numbers) > LARGEST, values, problem, FIX_CELLS)
        labels = pd.DataFrame({name: table.series(name) for name in names})
        if not isinstance(table.frame, pd.DataFrame):
            labels.index += table.start
        seen = ~np.isnan(numbers)
        has_both = seen[:, :, None] & seen[:, None, :]
        count, mean = np.where(has_both, 1.0, 0.0), np.where(has_both, numbers[:, :, None], 0.0)
        sums = CentredSums(count, mean, np.zeros_like(count))
        return GroupSums(labels, np.ones(len(table)), sums).merged(by)

    for name in (*values, *names):
        header(source).require(name)
    size = max(_BLOCK_CELLS // len(values) ** 2, _SHORTEST_BLOCK)
    return source.reduce(block, lambda left, right: left.joined(right).merged(by), size)


@dataclass(frozen=True)
class Grouping:
    """How groups are formed, and what their within-group spreads have in common."""

    values: tuple[str, ...]
    by: tuple[str, ...]
    variances: tuple[VariancePrior, ...]
    correlation: Floats  # (d, d) within groups, pooled
    empty_cells: int

    @classmethod
    def learn(cls, groups: GroupSums, values: tuple[str, ...], by: tuple[str, ...]) -> Grouping:
        """From the groups that have two observations or more."""
        priors = []
        for name, count, squares in zip(values, groups.counts.T, groups.squares.T, strict=True):
            if not squares.sum() > 0:
                raise ShrinkwiseError(
                    f"Column {name!r} never varies within a group of {listing(list(map(repr, by)))}"
                    ", so its noise is unknown. Some groups need two different observations; "
                    "for a row per unit with a standard error, use means()."
                )
            freedom = count - 1
            order = np.lexsort([squares, freedom])[np.count_nonzero(freedom < 1) :]
            picks = order[:: len(order) // VARIANCE_SAMPLE + 1]
            variance = squares[picks] / freedom[picks]
            priors.append(VariancePrior.fit(variance, freedom[picks], with_trend=False))
        spare = np.maximum(groups.sums.count - 1, 0).sum(axis=0)
        pooled = _correlation(groups.sums.products.sum(axis=0) / np.maximum(spare, 1))
        # Pairs seen on different rows need not fit together.
        shortfall = max(_LEAST_EIGENVALUE - np.linalg.eigvalsh(pooled)[0], 0)
        pooled = _correlation(pooled + shortfall * np.eye(len(values)))
        return cls(values, by, tuple(priors), pooled, groups.empty_cells)

    @property
    def size(self) -> str:
        """The output column with each group's number of rows."""
        return "n" if "n" not in (*self.values, *self.by) else "group_size"

    @property
    def columns(self) -> EstimateColumns:
        """How to read the table of groups."""
        pairs = zip(*np.triu_indices(len(self.values), 1), strict=True)
        corr = tuple(f"corr_{self.values[a]}_{self.values[b]}" for a, b in pairs)
        noise = tuple(f"{name}_se" for name in self.values)
        return EstimateColumns(self.values, "se", noise, corr)

    def table(self, groups: GroupSums) -> Table:
        """A row per group: its size, means, their standard errors and correlations."""
        count = np.where(groups.counts > 0, groups.counts, np.nan)
        freedom = np.maximum(groups.counts - 1, 0)
        observed = groups.squares / np.maximum(freedom, 1)
        variances = [
            prior.moderate(observed[:, at], freedom[:, at])
            for at, prior in enumerate(self.variances)
        ]
        sd = np.sqrt(np.column_stack(variances))
        means = np.where(groups.counts > 0, groups.means, np.nan)
        numbers = np.hstack([means, sd / np.sqrt(count), self._correlations(groups, sd, count)])

        names = [*self.columns.values, *self.columns.noise, *self.columns.corr]
        labels = groups.labels.reset_index(drop=True)
        if clash := [name for name in (self.size, *names) if name in labels.columns]:
            raise ShrinkwiseError(f"The table of groups needs the name {clash[0]!r}. Rename it.")
        labels[self.size] = groups.rows.astype(int)
        frame = pd.concat([labels, pd.DataFrame(numbers, columns=names)], axis=1)
        return Table.of(frame, self.by[0] if len(self.by) == 1 else None)

    def _correlations(self, groups: GroupSums, sd: Floats, count: Floats) -> Floats:
        """(groups, pairs): those of the means, moderated toward the pooled ones."""
        sums, d = groups.sums, len(self.values)
        prior_freedom = d + 1 + max(prior.freedom for prior in self.variances)
        within = prior_freedom * self.correlation * sd[:, :, None] * sd[:, None, :]
        is_complete = np.all(sums.count == groups.counts[:, :1, None], axis=(1, 2))
        within[is_complete] += sums.products[is_complete]
        overlap = sums.count / np.sqrt(count[:, :, None] * count[:, None, :])
        first, second = np.triu_indices(d, 1)
        return (_correlation(within) * overlap)[:, first, second]


def _diagonals(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _correlation(cov: Floats) -> Floats:
    sd = np.sqrt(_diagonals(cov))
    return cov / sd[..., :, None] / sd[..., None, :]
