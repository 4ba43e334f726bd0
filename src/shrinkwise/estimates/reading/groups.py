"""From a row per observation to a row per group, with moderated errors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source, header
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.estimates import EstimateColumns
from shrinkwise.estimates.reading.long import unit_codes
from shrinkwise.estimates.reading.numbers import LARGEST, gather, refuse
from shrinkwise.estimates.reading.variances import VARIANCE_SAMPLE, VariancePrior


class GroupSums(NamedTuple):
    """A row per group, or per group and block until `merged`."""

    labels: pd.DataFrame  # the group's key, and the columns that describe it
    rows: Floats  # (groups,)
    counts: Floats  # (groups, d, d) rows that have both outcomes
    centres: Floats  # (groups, d, d) the first outcome's mean over those rows
    products: Floats  # (groups, d, d) of deviations from the centres

    @property
    def means(self) -> Floats:
        """(groups, d)."""
        return np.diagonal(self.centres, axis1=1, axis2=2)

    @property
    def empty_cells(self) -> int:
        """The number of missing values."""
        return int(self.rows.sum() * self.means.shape[1] - np.einsum("gaa->", self.counts))

    def merged(self, by: tuple[str, ...]) -> GroupSums:
        """Combine the rows that share a key."""
        table = Table.of(self.labels)
        group, first = unit_codes(table, by)
        for name in self.labels.columns.difference(by):
            codes = pd.factorize(self.labels[name])[0]
            fix = "It must describe the whole group: average it by group first, or leave it out."
            named = replace(table, id=by[0])
            named.refuse(codes != codes[first][group], name, "two values in one group", fix)

        def total(values: Floats) -> Floats:
            flat = values.reshape(len(group), int(np.prod(values.shape[1:]))).T
            sums = np.column_stack([np.bincount(group, each, len(first)) for each in flat])
            return sums.reshape(len(first), *values.shape[1:])

        counts = total(self.counts)
        centres = total(self.counts * self.centres) / np.maximum(counts, 1)
        gap = self.centres - centres[group]
        products = total(self.products + self.counts * gap * gap.mT)
        return GroupSums(self.labels.iloc[first], total(self.rows), counts, centres, products)


def sum_groups(
    source: Source[Table], values: tuple[str, ...], by: tuple[str, ...], carried: list[str]
) -> GroupSums:
    """One pass. `carried` names the columns that must be constant within a group."""
    names = list(dict.fromkeys([*by, *carried]))

    def block(table: Table) -> GroupSums:
        numbers, low, high = gather(table, values)
        if max(-low, high) > LARGEST:
            fix = "Correct those cells, or empty them if the value is missing."
            refuse(
                table, np.abs(numbers) > LARGEST, values, "an infinite value, or a huge one,", fix
            )
        labels = pd.DataFrame({name: table.series(name) for name in names})
        if not isinstance(table.frame, pd.DataFrame):
            labels.index += table.start
        seen = ~np.isnan(numbers)
        counts = (seen[:, :, None] & seen[:, None, :]).astype(float)
        centres = counts * np.nan_to_num(numbers)[:, :, None]
        return GroupSums(labels, np.ones(len(table)), counts, centres, 0 * counts).merged(by)

    def join(left: GroupSums, right: GroupSums) -> GroupSums:
        arrays = map(np.concatenate, zip(left[1:], right[1:], strict=True))
        return GroupSums(pd.concat([left.labels, right.labels]), *arrays).merged(by)

    for name in (*values, *names):
        header(source).require(name)
    return source.reduce(block, join, size=max(2**21 // len(values) ** 2, 4_096))


@dataclass(frozen=True)
class Grouping:
    """How groups are formed, and what their within-group spreads have in common."""

    values: tuple[str, ...]
    by: tuple[str, ...]
    variances: tuple[VariancePrior, ...]
    correlation: Floats  # (d, d) within groups, pooled
    empty_cells: int

    @classmethod
    def learn(cls, sums: GroupSums, values: tuple[str, ...], by: tuple[str, ...]) -> Grouping:
        """From the groups that have two observations or more."""
        priors = []
        for at, name in enumerate(values):
            freedom, squares = sums.counts[:, at, at] - 1, _squares(sums)[:, at]
            if not squares.sum() > 0:
                raise ShrinkwiseError(
                    f"Column {name!r} never varies within a group of {listing(list(map(repr, by)))}"
                    ", so its noise is unknown. Some groups need two different observations; "
                    "for a row per unit with a standard error, use means()."
                )
            order = np.lexsort([squares, freedom])[np.count_nonzero(freedom < 1) :]
            picks = order[:: len(order) // VARIANCE_SAMPLE + 1]
            priors.append(VariancePrior.fit(squares[picks] / freedom[picks], freedom[picks], False))
        spare = np.maximum(sums.counts - 1, 0).sum(axis=0)
        pooled = _correlation(sums.products.sum(axis=0) / np.maximum(spare, 1))
        # Pairs seen on different rows need not fit together.
        least = np.linalg.eigvalsh(pooled)[0]
        pooled = _correlation(pooled + max(1e-6 - least, 0) * np.eye(len(values)))
        return cls(values, by, tuple(priors), pooled, sums.empty_cells)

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
        return EstimateColumns(self.values, "se", noise, corr, (), 0.95)

    def table(self, sums: GroupSums) -> Table:
        """A row per group: its size, means, their standard errors and correlations."""
        own = np.diagonal(sums.counts, axis1=1, axis2=2)
        freedom, present = np.maximum(own - 1, 0), np.where(own > 0, own, np.nan)
        observed = _squares(sums) / np.maximum(freedom, 1)
        variance = np.column_stack(
            [
                prior.moderate(observed[:, at], freedom[:, at])
                for at, prior in enumerate(self.variances)
            ]
        )
        lent = len(self.values) + 1 + max(prior.freedom for prior in self.variances)
        sd = np.sqrt(variance)
        complete = (sums.counts == own[:, :1, None]).all(axis=(1, 2))[:, None, None]
        within = (
            lent * self.correlation * sd[:, :, None] * sd[:, None, :] + complete * sums.products
        )
        overlap = sums.counts / np.sqrt(present[:, :, None] * present[:, None, :])
        first, second = np.triu_indices(len(self.values), 1)
        corr = (_correlation(within) * overlap)[:, first, second]

        names = [*self.columns.values, *self.columns.noise, *self.columns.corr]
        numbers = np.hstack([np.where(own > 0, sums.means, np.nan), sd / np.sqrt(present), corr])
        frame = sums.labels.reset_index(drop=True)
        if clash := [name for name in (self.size, *names) if name in frame.columns]:
            raise ShrinkwiseError(f"The table of groups needs the name {clash[0]!r}. Rename it.")
        frame = pd.concat(
            [
                frame.assign(**{self.size: sums.rows.astype(int)}),
                pd.DataFrame(numbers, columns=names),
            ],
            axis=1,
        )
        return Table.of(frame, self.by[0] if len(self.by) == 1 else None)


def _squares(sums: GroupSums) -> Floats:
    """(groups, d) sums of squares, with the rounding of equal values taken for the 0 it is."""
    squares = np.diagonal(sums.products, axis1=1, axis2=2)
    return np.where(squares > 1e-28 * sums.rows[:, None] * sums.means**2, squares, 0)


def _correlation(cov: Floats) -> Floats:
    sd = np.sqrt(np.diagonal(cov, axis1=-2, axis2=-1))
    return cov / sd[..., :, None] / sd[..., None, :]
