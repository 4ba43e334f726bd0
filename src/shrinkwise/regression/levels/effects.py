"""The effects of a fit's levels, and what they add to the prediction of a new row."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.formula.columns import Columns
from shrinkwise.mixed.levels import NO_LEVEL
from shrinkwise.regression.levels.groupings import Grouping


class Partners(NamedTuple):
    """For each level of the largest factor: the level of another that it has most rows with."""

    levels: Ints
    covariances: Floats  # of the two effects' errors


@dataclass(frozen=True, eq=False)
class FactorEffects:
    """Each array has an entry for each level. Variances are in the response's units."""

    grouping: Grouping
    variance: float | None  # of the true effects; None if the factor is absorbed
    df: float  # with which their spread is known
    counts: Ints  # of rows
    effects: Floats
    standard_errors: Floats  # those that users are shown
    given_others: Floats  # the variance of each effect's error, in a row whose levels are all known
    given_terms: Floats  # and in any other row
    loadings: Floats  # (levels, width): the effects that (1, design) would be given
    connected_sets: Ints | None  # if it is absorbed, and the rows leave several
    partners: Partners | None = None  # once intervals are wanted, unless it is the largest

    @property
    def is_absorbed(self) -> bool:
        """Whether its effects are not shrunk."""
        return self.variance is None

    def new_level(self) -> tuple[float, float]:
        """The mean and the variance of the effect of a level that was not seen."""
        if self.variance is not None:
            return 0.0, self.variance
        count = len(self.effects)
        mean = float(np.average(self.effects, weights=self.counts))
        # Each level counts once here, because a new level is more like the rare ones.
        spread = np.mean((self.effects - mean) ** 2) * (count + 1) / max(count - 1, 1)
        return mean, float(spread)


class RowEffects(NamedTuple):
    """What the levels of some new rows bring."""

    effects: Floats  # NaN where a label is missing
    loadings: Floats  # (width, rows)
    known_variance: Floats  # of the error in the effects of levels that were seen
    new_variance: Floats  # of the effects of the others
    new_df: Floats
    is_unseen: Bools


@dataclass(frozen=True)
class LevelEffects:
    """Absorbed factors come first."""

    factors: tuple[FactorEffects, ...]
    noise_variance: float  # of a row of weight 1, in the full model
    df: float  # with which that is known

    @cached_property
    def _new_levels(self) -> list[tuple[float, float]]:
        return [each.new_level() for each in self.factors]

    @property
    def columns(self) -> list[str]:
        """The input columns that hold the labels."""
        names = (name for each in self.factors for name in each.grouping.levels.columns)
        return list(dict.fromkeys(names))

    @property
    def largest(self) -> int:
        """The place of the factor with the most levels."""
        return int(np.argmax([len(each.effects) for each in self.factors]))

    @property
    def absorbs(self) -> bool:
        """Whether a factor stands in for the intercept."""
        return self.factors[0].is_absorbed

    def with_codes(self, rows: Columns) -> Columns:
        """All rows of a table or partition, with their levels looked up."""
        for grouping in (each.grouping for each in self.factors):
            rows = grouping.added_to(rows, grouping.levels.codes(rows.table))
        return rows

    def of_rows(self, rows: Columns) -> RowEffects:
        """For rows that have their codes."""
        codes = [each.grouping.codes(rows) for each in self.factors]
        is_new = np.array(codes) == NO_LEVEL
        is_unseen, is_unlinked = is_new.any(axis=0), self.is_unlinked(rows)
        effects, known, new = np.zeros((3, len(rows)))
        loadings = np.zeros((self.factors[0].loadings.shape[1], len(rows)))
        df = np.full(len(rows), np.inf)
        for factor, own, lacks, (mean, spread) in zip(
            self.factors, codes, is_new, self._new_levels, strict=True
        ):
            effects += np.where(lacks, mean, factor.effects[own])
            loadings += np.where(lacks, 0.0, factor.loadings[own].T)
            errors = np.where(is_unseen, factor.given_terms[own], factor.given_others[own])
            if factor.partners is not None:
                usual, covariances = (each[codes[self.largest]] for each in factor.partners)
                errors += np.where((usual == own) & ~is_unseen, 2 * covariances, 0.0)
            known += np.where(lacks, 0.0, errors)
            is_doubtful = lacks | is_unlinked if factor.is_absorbed else lacks
            new[is_doubtful] += spread
            df[is_doubtful] = np.minimum(df[is_doubtful], factor.df)
        is_missing = rows.missing(self.columns)
        effects[is_missing] = np.nan
        is_unseen = (is_unseen | is_unlinked) & ~is_missing
        return RowEffects(effects, loadings, known.clip(0), new, df, is_unseen)

    def is_unlinked(self, rows: Columns) -> Bools:
        """The rows whose absorbed levels were all seen, but with no chain of rows between them."""
        least, greatest = np.full(len(rows), np.inf), np.full(len(rows), -np.inf)
        for factor in self.factors:
            if factor.connected_sets is not None:
                own = factor.grouping.codes(rows)
                sets = np.where(own == NO_LEVEL, np.nan, factor.connected_sets[own])
                least, greatest = np.minimum(least, sets), np.maximum(greatest, sets)
        return greatest > least
