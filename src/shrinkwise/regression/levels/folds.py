"""Folds that hold out whole levels.

Partialling out mixes the rows of a level: with two, each is the other's mirror image. If they were
in different folds, the training rows would hold the very errors that they are scored on.
"""

from __future__ import annotations

from dataclasses import dataclass

from shrinkwise.core.arrays import Ints
from shrinkwise.formula.columns import Columns
from shrinkwise.regression.levels.census import LevelCensus
from shrinkwise.regression.levels.groupings import Grouping
from shrinkwise.regression.sums.folds import FoldPlan, Folds
from shrinkwise.regression.sums.rows import Roles


@dataclass(frozen=True, kw_only=True)
class LevelFolds(Folds):
    """`pattern` has the fold of each level of `grouping`."""

    grouping: Grouping

    def of(self, rows: Columns, roles: Roles) -> Ints:
        """The fold of each row."""
        return self.pattern.take(self.grouping.codes(rows))


def folds_by_level(plain: Folds, census: LevelCensus, plan: FoldPlan) -> Folds:
    """By the clusters, or else by the largest factor or the outermost one that it nests in.

    The `plain` folds stay if they run forward in time, or if levels are fewer than folds.
    """
    largest = max(census.factors, key=census.sizes.__getitem__)
    if census.clusters:
        choices = sorted(census.clusters[:2], key=lambda each: not census.nests(largest, each))
    else:
        outer = (each for each in census.factors if census.nests(largest, each))
        choices = sorted((each for each in outer if census.sizes[each] >= plan.count), key=len)
    if plain.starts is not None or not choices:
        return plain
    count = min(plan.count, len(choices[0]))
    return LevelFolds(count, choices[0].dealt(count, plan.seed), plain.offsets, grouping=choices[0])


def folds_of_levels(factor: Grouping, folds: Folds, census: LevelCensus, seed: int) -> Ints:
    """The fold for each level's prior: that of its rows if they share one, or else any."""
    if isinstance(folds, LevelFolds) and census.nests(factor, folds.grouping):
        return folds.pattern[census.parents[factor, folds.grouping]]
    return factor.dealt(folds.count, seed)
