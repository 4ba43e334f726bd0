"""Training rows that have absorbed or shrunk factors, and the loss on what those leave."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.grams import Gram
from shrinkwise.core.triangles import stack_triangles
from shrinkwise.formula.columns import Columns
from shrinkwise.mixed.absorption import absorb, centre_later_factors, connected_sets
from shrinkwise.mixed.sums import LevelSums
from shrinkwise.regression.levels.census import LevelCensus
from shrinkwise.regression.levels.effects import LevelEffects
from shrinkwise.regression.levels.folds import LevelFolds, folds_by_level, folds_of_levels
from shrinkwise.regression.levels.linkage import with_links
from shrinkwise.regression.levels.partialling import (
    CodedReader,
    PartialledReader,
    Partialling,
    gather_fold_grams,
    gather_level_sums,
)
from shrinkwise.regression.levels.sample import LevelSample
from shrinkwise.regression.levels.variances import ShrunkVariances, fit_variances
from shrinkwise.regression.loss import ResidualSample, SquaredLoss, thinned
from shrinkwise.regression.sums.fold_sums import gather_triangle
from shrinkwise.regression.sums.folds import FoldPlan, Folds
from shrinkwise.regression.sums.group_effects import terms_within_groups
from shrinkwise.regression.sums.passes import Specification, TrainingRows
from shrinkwise.regression.sums.rows import Roles
from shrinkwise.regression.sums.working import WorkingDesign

# A column is absorbed if no more than this share of its sum of squares is left: by one factor's
# means, which are exact, and by several factors' effects, which are found by iteration.
_LEFT_BY_MEANS, _LEFT_BY_ITERATION = 1e-20, 1e-10


class LevelRows(TrainingRows):
    """`reader`, `working` and `by_fold` are those of the rows with their levels partialled out.

    Attributes
    ----------
    census : LevelCensus
    partialling : Partialling
    variances : ShrunkVariances or None
    connected_sets : array
        For each absorbed level. Only effects within one set can be compared.
    """

    def __init__(self, source: Source[Columns], wanted: Specification, plan: FoldPlan) -> None:
        self.census = census = LevelCensus.of(source, wanted.roles)
        super().__init__(census.source, wanted, plan)
        _refuse_unmeasurable(census, self.working.count)
        self.folds = folds_by_level(self.folds, census, plan)
        self.variances: ShrunkVariances | None = None
        self.connected_sets: Ints = np.zeros(0, dtype=np.intp)

        plain = self.working
        sums = gather_level_sums(self.source, self.reader, plain.shift, census.factors)
        self._between = sums.between
        absorbed = sums.only(slice(len(census.absorbed))) if census.absorbed else None
        if absorbed:
            self.connected_sets = connected_sets(absorbed)
            loadings = self._centred(absorb(absorbed), absorbed)
            no_prior = np.zeros(len(loadings))
            self._partial_out(
                plain, Partialling(census.absorbed, loadings, absorbed.weights, no_prior)
            )
        if census.shrunk:
            components = fit_variances(sums, self.working, census)
            self.variances = ShrunkVariances.of(components, len(census.absorbed))
            loadings = components.solution.solver.solve(sums.by_level)
            precision = components.solution.precision.copy()
            if absorbed:
                loadings = self._centred(loadings, absorbed)
                precision[: len(absorbed.weights)] = 0.0
            self._partial_out(plain, Partialling(census.factors, loadings, sums.weights, precision))

    @cached_property
    def level_sample(self) -> LevelSample:
        """One pass for a bounded sample of the rows as they are, with their levels."""
        shift, factors = self.working.shift, self.census.factors
        return LevelSample.of(self.source, self.reader, shift, factors, self.folds, self._stride)

    def with_links(self, levels: LevelEffects) -> LevelEffects:
        """The effects, with the errors that prediction intervals need."""
        return with_links(levels, self.partialling, self._between)

    def split_share(self) -> float:
        """The share of the rows used up by factors whose levels the folds do not hold out whole."""
        whole = self.folds.grouping if isinstance(self.folds, LevelFolds) else None
        used = self.partialling.used_df()
        split = (at for at in used if whole is None or not self.census.nests(at, whole))
        return sum(used[factor] for factor in split) / self.working.rows_used

    def _centred(self, loadings: Floats, absorbed: LevelSums) -> Floats:
        """The ones stay whole: they stand for the mean, which the first factor is measured from."""
        centre_later_factors(loadings, absorbed, self.connected_sets)
        loadings[:, 0] = 0.0
        return loadings

    def _partial_out(self, plain: WorkingDesign, partialling: Partialling) -> None:
        """One pass, or two if what is left is ill-conditioned."""
        census, self.partialling = self.census, partialling
        self.reader = PartialledReader(
            plain.design, self.reader.roles, grouping=census.factors[0], partialling=partialling
        )
        grams, counts = gather_fold_grams(self.source, self.reader, plain.shift, self.folds)
        priors = dict(partialling.prior_rows())
        for factor, rows in priors.items():
            folds = folds_of_levels(factor, self.folds, census, self.plan.seed)
            for fold, gram in enumerate(grams):
                own = rows[folds == fold]
                gram += own.T @ own

        def read_triangle() -> Floats:
            triangle = gather_triangle(self.source, self.reader, plain.shift)
            for rows in priors.values():
                triangle = stack_triangles(rows, triangle)
            return triangle

        left = _LEFT_BY_ITERATION if census.absorbed and len(census.factors) > 1 else _LEFT_BY_MEANS
        self.working = plain.partialled(grams.sum(axis=0), census.absorbed_df, left, read_triangle)
        # Each fold gives up its share of the rows that the absorbed levels use.
        ends = np.rint(counts.cumsum() * (self.working.count / plain.count)).astype(np.int64)
        self.by_fold = self._in_working_coordinates(list(grams), np.diff(ends, prepend=0))

    def _survey(self, assume_complete: bool) -> None:
        super()._survey(assume_complete)
        design, roles = self.reader.design, self.reader.roles
        self.reader = CodedReader(design, roles, grouping=self.census.factors[0])

    def _roles_for_folds(self) -> Roles:
        return replace(self.wanted.roles, cluster=None)  # the census has numbered the clusters

    def _folds_to_sum(self, by_fold: bool) -> Folds:
        return self.folds.single()

    def _cluster_effects(self, grams: Sequence[Gram], shift: Floats) -> frozenset[int]:
        if not self.census.clusters:
            return frozenset()
        clusters = self.census.clusters[0]
        return terms_within_groups(
            self.source, self.reader, lambda at: clusters.codes(at).astype(float)
        )


class LevelLoss(SquaredLoss):
    """The sum of squared residuals and the shrunk effects' penalty, at the best effects."""

    rows: LevelRows

    def residual_sample(self, at: Floats, most: int | None = None) -> ResidualSample:
        """The columns as they are, and the residuals less the levels' effects. One pass, once."""
        sample, project = self.rows.level_sample, self.rows.working.coordinates.project
        sample = sample.only(thinned(len(sample.folds), most))
        left, roots = project(sample.partialled(self.rows.partialling)), np.sqrt(sample.weights)
        residuals = roots * (left[-1] - at @ left[:-1])
        return ResidualSample(
            project(sample.values)[:-1], roots, residuals, sample.folds, sample.positions
        )

    def null_deviance(self) -> float:
        """That of the factors, and any intercept."""
        gram = self.rows.working.gram
        explained = gram[0, -1] ** 2 / gram[0, 0] if self.rows.working.design.has_intercept else 0
        return max(float(gram[-1, -1] - explained), 0.0)

    def log_likelihood(self, coefficients: Floats) -> float:
        """With shrunk effects integrated out, at the full model's variance ratios."""
        variances = self.rows.variances
        volume = variances.log_determinant if variances else 0.0
        return super().log_likelihood(coefficients) - volume / 2


def _refuse_unmeasurable(census: LevelCensus, count: int) -> None:
    if census.absorbed and (census.singletons == count or count - census.absorbed_df < 2):
        levels = ", ".join(f"{len(each):,} of {each.label!r}" for each in census.absorbed)
        raise ShrinkwiseError(
            f"The absorbed levels ({levels}) fit all {count:,} rows exactly, so nothing is left "
            "for the other terms. Absorb fewer factors, or coarser ones."
        )
    for factor in census.shrunk:
        term = f"(1|{factor.label})"
        if len(factor) in (1, count):
            rows = "all rows have one level" if len(factor) == 1 else "each row has its own level"
            raise ShrinkwiseError(
                f"The variance of {term} cannot be measured, since {rows}. Leave it out."
            )
        for other in census.factors:
            is_repeat = other in census.absorbed or census.nests(factor, other)
            if other is not factor and census.nests(other, factor) and is_repeat:
                raise ShrinkwiseError(
                    f"The variance of {term} cannot be measured, since the effects of "
                    f"{other.label!r} include its own. Leave one of them out."
                )
