"""The methods of a result that turn its posterior into decisions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.data.arguments import ColumnArgument, ColumnsArgument
from shrinkwise.data.levels import find_outcome
from shrinkwise.estimates.evidence.shared import JOINT_ERRORS
from shrinkwise.estimates.posterior.ensemble import ABOVE, Ensemble
from shrinkwise.estimates.posterior.ranks import simulate_ranks
from shrinkwise.estimates.posterior.selection import select_at_rate
from shrinkwise.estimates.posterior.totals import Total, TotalSums
from shrinkwise.estimates.posterior.within_hierarchy import predicted_joint_errors
from shrinkwise.estimates.reading.layout import Batch, Layout
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.estimates.units import Census, Units
from shrinkwise.mixed.equations import Effects
from shrinkwise.results.means.benchmark import Benchmark
from shrinkwise.results.means.regions import Totals
from shrinkwise.results.means.selection import (
    SIGNS,
    Selection,
    checked_ends,
    discovery_threshold,
    false_chances,
)
from shrinkwise.results.means.table import by_row, unit_index
from shrinkwise.results.means.thresholds import Threshold
from shrinkwise.results.means.unit_values import OfSelected, unit_weights

_TOTAL_BLOCK_VALUES, _SHORTEST_BLOCK = 2**14, 256


class Decisions(ABC):
    """Results "per unit" follow the input's rows or, for a long table, first appearances."""

    _batches: Source[Batch]
    _layout: Layout

    @property
    @abstractmethod
    def _census(self) -> Census: ...

    @property
    @abstractmethod
    def _drawn(self) -> ShrinkageRule: ...

    @property
    @abstractmethod
    def _estimate(self) -> Floats: ...

    @property
    @abstractmethod
    def _spreads(self) -> Floats: ...

    @cached_property
    def _joint_errors(self) -> Callable[[Batch], Floats] | None:
        """In a hierarchy, draws of the errors that units share. These are those of new units."""
        centre = self._layout.centre
        if not (centre and centre.root):
            return None
        return partial(_predicted_errors, self._drawn.ensemble, centre.root)

    @single_blas_thread()
    def prob_above(self, threshold: ColumnsArgument = 0.0) -> Floats:
        """The probability that each true value exceeds `threshold`, shaped like `estimate`.

        Under the default and the mixture methods, it allows for effects that are exactly zero.

        Parameters
        ----------
        threshold : number, one per outcome, "target", column(s) or array, default 0
            The last three give each unit its own. "target" is what it is shrunk toward, so the
            question becomes whether it is above what was expected of it.
        """
        ensemble, layout = self._drawn.ensemble, self._layout
        limits = self._threshold("threshold", threshold)

        def above(batch: Batch) -> Floats:
            return by_row(
                layout, batch, ensemble.sides(batch.units, limits.of(batch, ensemble))[ABOVE]
            )

        return self._batches.array(above)

    @single_blas_thread()
    def prob_wrong_sign(self) -> Floats:
        """The probability that each true value is zero or has the other sign than its estimate."""
        return self._per_row(partial(wrong_sign_chances, self._drawn.ensemble))

    @single_blas_thread()
    def ranks(
        self, outcome: str | int | None = None, top: int | None = None, bottom: int | None = None
    ) -> pd.DataFrame:
        """Each unit's rank, 1 being the largest, with its uncertainty.

        Parameters
        ----------
        outcome : name or position, optional
            Needed if there are several.
        top, bottom : int, optional
            Add `prob_top` or `prob_bottom`: the probability of being among that many.

        Returns
        -------
        DataFrame
            Per unit: the `rank` of its estimate, and the `rank_mean`, `rank_lower` and
            `rank_upper` of its true value.
        """
        units = _jointly(self._whole("ranks()"), self._joint_errors)
        at, model = self._position(outcome), self._drawn
        ends = checked_ends(len(units), top=top, bottom=bottom)
        estimate = self._estimate[:, at]
        table = simulate_ranks(model.ensemble, units, at, estimate, model.level, ends, model.seed)
        return table.set_axis(self._unit_index())

    @single_blas_thread()
    def select(
        self,
        top: int | None = None,
        bottom: int | None = None,
        fdr: float | None = None,
        above: ColumnArgument | None = None,
        below: ColumnArgument | None = None,
        outcome: str | int | None = None,
    ) -> Bools:
        """Choose units by one rule.

        Parameters
        ----------
        top, bottom : int, optional
            That many with the largest, or smallest, shrunk estimates.
        fdr : float, optional
            As many as possible while the expected share of false discoveries stays below this.
        above, below : number, "target", column or array, optional
            With `fdr`, what makes a discovery true. By default, a true value above 0. Rates, and
            other values that cannot be negative, need one of these.
        outcome : name or position, optional
            Needed if there are several.

        Returns
        -------
        ndarray of bool
            Per unit. Pass it to `total`. For a Dask frame it is lazy, and
            `summary(top=..., total=True)` gives the total.
        """
        batches, at = self._batches, self._position(outcome)
        ends = checked_ends(self._census.units, top=top, bottom=bottom)
        rules = [each for each in (top, bottom, fdr) if each is not None]
        thresholds = [each for each in (above, below) if each is not None]
        if len(rules) != 1 or len(thresholds) > 1 or (thresholds and fdr is None):
            raise ShrinkwiseError(
                "Give one of top=, bottom= and fdr=. Only fdr= takes above= or below=, not both."
            )
        if fdr is None:
            ((end, count),) = ends.items()
            if not isinstance(batches, InMemory):
                return batches.array(
                    Selection.at_end(batches, self._drawn.ensemble, at, end, count).of
                )
            order = np.argsort(-SIGNS[end] * self._estimate[:, at], kind="stable")
            return np.isin(np.arange(len(order)), order[:count])
        beyond = self._at_hand(discovery_threshold(self._drawn, fdr, above, below))
        ensemble = self._drawn.ensemble
        if isinstance(batches, InMemory):
            return select_at_rate(false_chances(ensemble, batches.whole, at, beyond), fdr)
        return batches.array(Selection.at_rate(batches, ensemble, at, beyond, fdr).of)

    @single_blas_thread()
    def total(
        self, weights: ColumnArgument | OfSelected | None = None, outcome: str | int | None = None
    ) -> Total:
        """A weighted sum of true values, free of the winner's curse.

        Parameters
        ----------
        weights : column, mask or numbers, optional
            Per unit or per row; 1 for all by default. Use +1 and −1 for a contrast.
        outcome : name or position, optional
            Needed if there are several.

        Returns
        -------
        Total
        """
        at, model = self._position(outcome), self._drawn
        self._require_column(
            "weights", weights.weights if isinstance(weights, OfSelected) else weights
        )
        ensemble, joint_errors = model.ensemble, self._joint_errors

        def weighted(batch: Batch) -> Units:
            units = _jointly(batch, joint_errors)
            return replace(units, weights=unit_weights(batch, weights, at)[:, None])

        sums = self._batches.map(weighted).reduce(
            lambda units: TotalSums.of(ensemble, units, at),
            size=max(_TOTAL_BLOCK_VALUES // len(model.layout.outcomes), _SHORTEST_BLOCK),
        )
        return sums.total(ensemble, model.level)

    @single_blas_thread()
    def benchmark(
        self,
        total: Totals,
        weights: ColumnArgument | None = None,
        outcome: str | int | None = None,
        by: ColumnArgument | None = None,
    ) -> pd.DataFrame:
        """Adjust the estimates so that their weighted sum is a known total.

        Parameters
        ----------
        total : float
            With `by`, each region's: a dict or Series by region, or a column that repeats it.
        weights, outcome
            As for `total`. With rates, populations (over `per`) as weights make `total` a count.
        by : column or array, optional
            Each unit's region. Every region is then adjusted to its own total.

        Returns
        -------
        DataFrame
            Per unit: the adjusted `estimate`, an `sd` that includes the adjustment, `lower`,
            `upper`, and the `adjustment` itself. Lazy for Dask.
        """
        found, layout = self.benchmarking(total, weights, self._position(outcome), by), self._layout
        return self._batches.frame(
            lambda batch: found.of(batch).set_axis(unit_index(layout, batch))
        )

    def benchmarking(
        self, total: Totals, weights: ColumnArgument | None, outcome: int, by: ColumnArgument | None
    ) -> Benchmark:
        """What `benchmark` applies to each batch of units."""
        self._require_column("weights", weights)
        self._require_column("regions", by)
        bounds = self._drawn.likelihood.support
        return Benchmark(self._posterior(), bounds, outcome, copy(total), weights, by).solved(
            self._batches
        )

    def _posterior(self) -> Callable[[Batch], Sequence[Floats]]:
        if isinstance(self._batches, InMemory):
            return lambda _: (self._estimate, *self._spreads)
        rule = self._drawn
        return lambda batch: rule.results(batch.units)[:4]

    def _require_column(self, what: str, given: ColumnArgument | None) -> None:
        if not isinstance(given, str | None):
            self._whole(f"An array of {what}")

    def _whole(self, what: str) -> Batch:
        if not isinstance(self._batches, InMemory):
            raise ShrinkwiseError(
                f"{what} needs all units in one process. Apply the fit to the rows that matter "
                "with fit.predict(frame.compute()), and ask that result."
            )
        return self._batches.whole

    def _threshold(self, option: str, given: ColumnsArgument) -> Threshold:
        return self._at_hand(Threshold(option, given, len(self._layout.outcomes)))

    def _at_hand(self, threshold: Threshold) -> Threshold:
        if threshold.is_array_of_units:
            self._whole("An array of thresholds")
        return threshold

    def _per_row(self, function: Callable[[Units], Floats]) -> Floats:
        layout = self._layout
        return self._batches.array(lambda batch: by_row(layout, batch, function(batch.units)))

    def _unit_index(self) -> pd.Index:
        return unit_index(self._layout, self._whole("Labelling units"))

    def _position(self, outcome: str | int | None) -> int:
        return find_outcome(outcome, self._layout.outcomes)


def wrong_sign_chances(ensemble: Ensemble, units: Units) -> Floats:
    """(n, d): see `Decisions.prob_wrong_sign`."""
    below, above = ensemble.sides(units, np.zeros(units.d))
    return 1 - np.where(ensemble.estimates(units) > 0, above, below)


def _predicted_errors(ensemble: Ensemble, root: Effects, batch: Batch) -> Floats:
    assert batch.placement is not None
    errors = batch.placement.design.of(root) * np.sqrt(root.coef.shape[1])
    both_ways = np.hstack([errors, -errors])
    return predicted_joint_errors(ensemble.working_estimate, batch.units, both_ways)


def _jointly(batch: Batch, joint_errors: Callable[[Batch], Floats] | None) -> Units:
    if joint_errors is None:
        return batch.units
    statistics = {**batch.units.statistics, JOINT_ERRORS: joint_errors(batch)}
    return replace(batch.units, statistics=statistics)
