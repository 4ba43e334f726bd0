"""From a row per observation to a row per group, which is then read as a summary of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.estimates import EstimateColumns
from shrinkwise.estimates.reading.group_sums import GroupSums, diagonals, sum_groups
from shrinkwise.estimates.reading.variances import VariancePrior

_LEAST_EIGENVALUE = 1e-6  # of the pooled correlations, so that they can be inverted
# A rank score turns from −1 to 1 within about this many sds of the mean. Set on real populations.
_SCORE_WIDTH = 0.5
_SAME_AS_THE_VALUE = 0.995  # a score more correlated than this with the value adds nothing


@dataclass(frozen=True)
class RankScore:
    """A smooth stand-in for a value's rank: bounded, so that one far row cannot own its mean.

    It is scaled to have the values' own variance within groups, and mean 0.
    """

    centre: float
    width: float
    offset: float = 0.0
    factor: float = 1.0

    def beside(self, values: Floats) -> Floats:
        """(rows, 2): one column of values, and their scores."""
        scores = self.factor * (np.tanh((values - self.centre) / self.width) - self.offset)
        return np.hstack([values, scores])


@dataclass(frozen=True)
class Grouping:
    """How groups are formed, and what their within-group spreads have in common."""

    values: tuple[str, ...]
    by: tuple[str, ...]
    weights: str | None
    variances: tuple[VariancePrior, ...]
    correlation: Floats  # (d, d) within groups, pooled
    score: RankScore | None
    empty_cells: int

    @classmethod
    def learn(
        cls, groups: GroupSums, values: tuple[str, ...], by: tuple[str, ...], weights: str | None
    ) -> Grouping:
        """From the groups that have two observations or more."""
        priors = tuple(map(VariancePrior.of_rows, groups.variances.T, groups.counts.T - 1))
        pooled = _correlation(groups.pooled_covariance)
        # Pairs seen on different rows need not fit together.
        shortfall = max(_LEAST_EIGENVALUE - np.linalg.eigvalsh(pooled)[0], 0)
        pooled = _correlation(pooled + shortfall * np.eye(len(values)))
        return cls(values, by, weights, priors, pooled, None, groups.empty_cells)

    def with_score(
        self, source: Source[Table], groups: GroupSums
    ) -> tuple[Grouping, Floats | None, float | None]:
        """For one outcome, a second pass: the groups' mean rank scores, if they add anything.

        Also gives the correlation within groups of a row's score with its value.
        """
        if len(self.values) > 1 or not groups.variances.any():
            return self, None, None
        overall = groups.overall
        sd = np.sqrt(overall.products.item() / overall.count.item())
        score = RankScore(overall.mean.item(), float(_SCORE_WIDTH * sd))
        both = sum_groups(source, self.values, self.by, self.weights, transform=score.beside)
        within = both.pooled_covariance
        correlation = float(_correlation(within)[0, 1])
        if not 0 < correlation < _SAME_AS_THE_VALUE:
            return self, None, None
        offset, factor = float(both.overall.mean[0, 1, 1]), (within[0, 0] / within[1, 1]) ** 0.5
        grouping = replace(self, score=replace(score, offset=offset, factor=factor))
        return grouping, factor * (both.means[:, 1:] - offset), correlation

    def regroup(self, source: Source[Table], carried: Sequence[str]) -> tuple[Grouping, Table]:
        """New rows as a table of groups."""
        groups, scores = sum_groups(source, self.values, self.by, self.weights, carried), None
        if self.score:
            both = sum_groups(source, self.values, self.by, self.weights, (), self.score.beside)
            scores = both.means[:, 1:]
        return replace(self, empty_cells=groups.empty_cells), self.table(groups, scores)

    @property
    def input_columns(self) -> list[str]:
        """The columns that the rows must have."""
        return [*self.values, *self.by, *([self.weights] if self.weights else [])]

    def describe(self) -> list[str]:
        """Phrases on how the rows are read."""
        return [f"weights {self.weights!r}"] if self.weights else []

    @property
    def size(self) -> str:
        """The column with each group's number of rows."""
        return "n" if "n" not in (*self.values, *self.by) else "group_size"

    @property
    def sample_size(self) -> str:
        """The column that the default follows: the values that one outcome has, or the rows."""
        return self._named("n")[0] if len(self.values) == 1 and self.empty_cells else self.size

    @property
    def columns(self) -> EstimateColumns:
        """How to read the table of groups."""
        pairs = zip(*np.triu_indices(len(self.values), 1), strict=True)
        return EstimateColumns(
            self.values,
            "sd",
            noise=self._named("within_sd"),
            corr=tuple(f"corr_{self.values[a]}_{self.values[b]}" for a, b in pairs),
            counts=self._named("n"),
            weights=self._named("weight"),
            scores=self._named("rank_score") if self.score else (),
        )

    @property
    def made(self) -> list[str]:
        """The columns of the table of groups that the rows do not have."""
        return [self.size, *self._named("se"), *self.columns.names[len(self.values) :]]

    def table(self, groups: GroupSums, scores: Floats | None) -> Table:
        """A row per group: its size, means, their standard errors and correlations."""
        columns, freedom = self.columns, np.maximum(groups.counts - 1, 0)
        weight = np.where(groups.counts > 0, groups.weights, np.nan)
        moderated = map(VariancePrior.moderate, self.variances, groups.variances.T, freedom.T)
        sd = np.sqrt(np.column_stack(list(moderated)))
        parts = [
            (self.values, groups.means),
            (self._named("se"), sd / np.sqrt(weight)),
            (columns.corr, self._correlations(groups, sd, weight)),
            (columns.noise, np.sqrt(groups.variances)),
            (columns.counts, groups.counts),
            (columns.weights, groups.weights),
        ]
        if scores is not None:
            parts.append((columns.scores, scores))
        names = [name for part, _ in parts for name in part]
        labels = groups.labels.reset_index(drop=True)
        every = pd.Index([*labels.columns, self.size, *names])
        if every.has_duplicates:
            clash = every[every.duplicated()][0]
            raise ShrinkwiseError(f"The table of groups needs the name {clash!r}. Rename it.")
        labels[self.size] = groups.rows.astype(int)
        numbers = pd.DataFrame(np.hstack([values for _, values in parts]), columns=names)
        frame = pd.concat([labels, numbers], axis=1)
        return Table.of(frame, self.by[0] if len(self.by) == 1 else None)

    def shown(self, table: pd.DataFrame, se: Floats) -> pd.DataFrame:
        """The table of groups as users see it, with the standard errors that the fit used."""
        columns = self.columns
        hidden = [*columns.noise, *columns.counts, *columns.weights, *columns.scores]
        table = table.drop(columns=[name for name in hidden if name != self.sample_size])
        return table.assign(**dict(zip(self._named("se"), se.T, strict=True)))

    def _named(self, part: str) -> tuple[str, ...]:
        return tuple(f"{name}_{part}" for name in self.values)

    def _correlations(self, groups: GroupSums, sd: Floats, weight: Floats) -> Floats:
        """(groups, pairs): those of the means, moderated toward the pooled ones."""
        sums, d = groups.sums, len(self.values)
        # An inverse Wishart needs d + 1 degrees of freedom more, to be as firm as the variances'.
        prior_freedom = d + 1 + max(prior.freedom for prior in self.variances)
        within = prior_freedom * self.correlation * sd[:, :, None] * sd[:, None, :]
        is_complete = np.all(groups.pairs == groups.counts[:, :1, None], axis=(1, 2))
        within[is_complete] += sums.products[is_complete]
        overlap = sums.count / np.sqrt(weight[:, :, None] * weight[:, None, :])
        first, second = np.triu_indices(d, 1)
        return (_correlation(within) * overlap)[:, first, second]


def _correlation(cov: Floats) -> Floats:
    """A column that does not vary is taken to be uncorrelated."""
    varies = diagonals(cov) > 0
    sd = np.sqrt(np.where(varies, diagonals(cov), 1))
    corr = cov / sd[..., :, None] / sd[..., None, :]
    return np.where(np.eye(cov.shape[-1], dtype=bool), 1.0, corr)
