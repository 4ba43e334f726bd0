"""A result's numbers for each unit, which are worked out when first asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.posterior.density import prior_density
from shrinkwise.estimates.posterior.draws import with_draws
from shrinkwise.estimates.posterior.zeros.evidence import find_zeros
from shrinkwise.estimates.reading.counts.tally import CountTally
from shrinkwise.estimates.reading.layout import Batch, units_of
from shrinkwise.estimates.rule import ShrinkageRule, UnitResults
from shrinkwise.estimates.sampling import random_sample
from shrinkwise.estimates.units import Census, Units
from shrinkwise.results.means.decisions import Decisions

_SAMPLE_SHOWN = 20_000


@dataclass(frozen=True)
class ByUnit:
    """Results as arrays (units, outcomes), whatever the shape of the input."""

    ids: np.ndarray | None
    outcomes: tuple[str, ...]
    raw: Floats
    se: Floats
    estimate: Floats
    sd: Floats
    lower: Floats
    upper: Floats
    target: Floats
    tally: CountTally | None = None  # if the data are counts


class UnitArrays(Decisions):
    """A fit has its `blend`, and a `rule` with no draws yet. Predictions have no `blend`."""

    def __init__(self, rule: ShrinkageRule, batches: Source[Batch], blend: Blend | None) -> None:
        self._rule, self._batches, self._blend, self._layout = rule, batches, blend, rule.layout

    @property
    def n_units(self) -> int:
        """The number of units, those with no data included."""
        return self._census.units

    @property
    def unit_of_row(self) -> Ints | None:
        """For a long table, each row's unit, in order of first appearance. Otherwise None."""
        cells = self._batches.whole.cells if isinstance(self._batches, InMemory) else None
        return None if cells is None else cells.unit.copy()

    @property
    def estimate(self) -> Floats:
        """The shrunk estimates: posterior means."""
        if not isinstance(self._batches, InMemory):  # which needs no draws
            return self._per_row(self._rule.ensemble.estimates)
        return self._result(attrgetter("estimate"), lambda: self._estimate)

    @property
    def sd(self) -> Floats:
        """Posterior standard deviations, which include the uncertainty of the fitted prior."""
        return self._result(attrgetter("sd"), lambda: self._spreads[0])

    @property
    def lower(self) -> Floats:
        """Lower limits of the intervals."""
        return self._result(attrgetter("lower"), lambda: self._spreads[1])

    @property
    def upper(self) -> Floats:
        """Upper limits of the intervals."""
        return self._result(attrgetter("upper"), lambda: self._spreads[2])

    @property
    def target(self) -> Floats:
        """What each unit is shrunk toward: the prior's prediction without the unit's own data."""
        return self._result(attrgetter("target"), lambda: self._target)

    @cached_property
    @single_blas_thread()
    def by_unit(self) -> ByUnit:
        """The results as arrays (units, outcomes). For a Dask frame, of a bounded sample."""
        if isinstance(self._batches, InMemory):
            units, results, ids = self._batches.whole.units, self._results, self._unit_index()
            labels = ids.to_flat_index().to_numpy() if self._layout.ids else None
        else:
            units = self._units_shown
            results, labels = self._drawn.results(units), None
        raw, se = map(self._read_only, self._rule.likelihood.raw_values(units))
        parts = {name: self._read_only(each) for name, each in results._asdict().items()}
        return ByUnit(labels, self._layout.outcomes, raw, se, tally=self._tally(units), **parts)

    @single_blas_thread()
    def prior_density(self, outcome: str | int | None = None) -> tuple[Floats, Floats]:
        """A grid, and the prior's density on it, averaged over the units' covariates.

        It is that of the first outcome, unless another is named.
        """
        at = 0 if outcome is None else self._position(outcome)
        estimates = self.by_unit.estimate[:, at]
        return prior_density(self._drawn.ensemble, units_of(self._batches), at, estimates)

    @cached_property
    @single_blas_thread()
    def _for_intervals(self) -> ShrinkageRule:
        """The rule with its draws."""
        if not self._blend:
            return self._rule
        return replace(self._rule, ensemble=with_draws(self._rule.ensemble, self._blend))

    @cached_property
    @single_blas_thread()
    def _drawn(self) -> ShrinkageRule:
        """The rule with its draws and any exact zeros, which decisions also need."""
        rule = self._for_intervals
        if not self._blend:
            return rule
        zeros = find_zeros(self._blend, rule.likelihood)
        return replace(rule, ensemble=replace(rule.ensemble, zeros=zeros))

    @cached_property
    def _units_shown(self) -> Units:
        if isinstance(self._batches, InMemory):
            return self._batches.whole.units
        return random_sample(units_of(self._batches), _SAMPLE_SHOWN, self._rule.seed)

    @cached_property
    def _census(self) -> Census:
        if self._blend:
            return self._blend.crossfit.census
        return units_of(self._batches).reduce(Census.of)

    @cached_property
    def _estimate(self) -> Floats:
        return self._rule.ensemble.estimates(self._whole("estimate").units)

    @cached_property
    def _spreads(self) -> Floats:
        return self._for_intervals.spreads(self._whole("sd").units, self._estimate)

    @cached_property
    def _target(self) -> Floats:
        return self._rule.ensemble.targets(self._whole("target").units)

    @property
    def _results(self) -> UnitResults:
        sd, lower, upper = self._spreads
        return UnitResults(self._estimate, sd, lower, upper, self._target)

    @single_blas_thread()
    def _result(
        self, pick: Callable[[UnitResults], Floats], cached: Callable[[], Floats]
    ) -> Floats:
        if isinstance(self._batches, InMemory):
            return self._read_only(self._per_row(lambda _: cached()))
        model = self._for_intervals
        return self._per_row(lambda units: pick(model.results(units)))

    def _tally(self, units: Units) -> CountTally | None:
        likelihood, goal = self._rule.likelihood, self._blend.training.goal if self._blend else None
        tally = likelihood.tally(units)
        if tally and goal and goal.has_fixed_centre:
            return replace(tally, fixed_rates=likelihood.scale.outward(goal.centre[:, None])[:, 0])
        return tally

    @staticmethod
    def _read_only(values: Floats) -> Floats:
        view = values.view()
        view.flags.writeable = False
        return view
