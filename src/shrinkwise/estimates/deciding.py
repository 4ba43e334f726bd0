"""The methods of a result that turn its posterior into decisions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.core.errors import ShrinkwiseError, check_fraction, suggest
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.data.arguments import refuse_foreign_index
from shrinkwise.data.levels import find_levels, level_label
from shrinkwise.estimates import decisions
from shrinkwise.estimates.model import MeansModel
from shrinkwise.estimates.options import per_outcome
from shrinkwise.estimates.output import by_row, raw_values
from shrinkwise.estimates.ranks import simulate_ranks
from shrinkwise.estimates.reading.layout import Batch, Layout
from shrinkwise.estimates.units import Units


class Decisions(ABC):
    """Results "per unit" follow the input's rows or, for a long table, first appearances."""

    _batches: Source[Batch]
    _layout: Layout

    @property
    @abstractmethod
    def model(self) -> MeansModel: ...

    @property
    @abstractmethod
    def _estimate(self) -> Floats: ...

    @property
    @abstractmethod
    def _spreads(self) -> Floats: ...

    @single_blas_thread()
    def prob_above(self, threshold: Any = 0.0) -> Floats:
        """The probability that each true value exceeds `threshold`, shaped like `estimate`.

        Parameters
        ----------
        threshold : number, or one per outcome, default 0
        """
        ensemble = self.model.ensemble
        limits = per_outcome("threshold", threshold, len(self._layout.outcomes))
        return self._per_row(lambda units: ensemble.sides(units, limits)[1])

    @single_blas_thread()
    def prob_wrong_sign(self) -> Floats:
        """The probability that each true value is zero or has the other sign than its estimate."""
        ensemble, zero = self.model.ensemble, np.zeros(len(self._layout.outcomes))

        def wrong(units: Units) -> Floats:
            below, above = ensemble.sides(units, zero)
            return 1 - np.where(ensemble.estimates(units) > 0, above, below)

        return self._per_row(wrong)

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
        units, at, model = self._whole("ranks()").units, self._position(outcome), self.model
        ends = _ends(len(units), top=top, bottom=bottom)
        estimate = self._estimate[:, at]
        table = simulate_ranks(model.ensemble, units, at, estimate, model.level, ends, model.seed)
        return table.set_axis(self._unit_index())

    @single_blas_thread()
    def select(
        self,
        top: int | None = None,
        bottom: int | None = None,
        fdr: float | None = None,
        above: float | None = None,
        below: float | None = None,
        outcome: str | int | None = None,
    ) -> Bools:
        """Choose units by one rule.

        Parameters
        ----------
        top, bottom : int, optional
            That many with the largest, or smallest, shrunk estimates.
        fdr : float, optional
            As many as possible while the expected share of false discoveries stays below this.
        above, below : float, optional
            With `fdr`, what makes a discovery true. By default, a true value above 0.
        outcome : name or position, optional
            Needed if there are several.

        Returns
        -------
        ndarray of bool
            Per unit. Pass it to `total`.
        """
        units, at = self._whole("select()").units, self._position(outcome)
        ends = _ends(len(units), top=top, bottom=bottom)
        thresholds = (above is not None) + (below is not None)
        if len(ends) + (fdr is not None) != 1 or thresholds > (fdr is not None):
            raise ShrinkwiseError(
                "Give one of top=, bottom= and fdr=. Only fdr= takes above= or below=, not both."
            )
        if fdr is None:
            order = np.argsort(self._estimate[:, at] * (-1 if top else 1), kind="stable")
            return np.isin(np.arange(len(units)), order[: top or bottom])
        check_fraction("fdr", fdr, 0.1)
        side, threshold = (1, 0.0 if above is None else above) if below is None else (0, below)
        limits = per_outcome("above" if side else "below", threshold, units.d)
        true = self.model.ensemble.sides(units, limits, cautious=True)[side, :, at]
        return decisions.select_at_rate(1 - true, fdr)

    @single_blas_thread()
    def total(self, weights: Any = None, outcome: str | int | None = None) -> decisions.Total:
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
        at, model = self._position(outcome), self.model
        if not isinstance(weights, str | None):
            self._whole("An array of weights")
        ensemble, layout = model.ensemble, model.layout

        def weighted(batch: Batch) -> Units:
            return replace(batch.units, weights=_unit_weights(batch, weights, at)[:, None])

        sums = self._batches.map(weighted).reduce(
            lambda units: decisions.total_sums(ensemble, units, at, raw_values(layout, units)[0]),
            size=max(2**14 // len(layout.outcomes), 256),
        )
        return decisions.total_from(ensemble, sums, model.level, self._is_rate)

    @single_blas_thread()
    def benchmark(
        self, total: float, weights: Any = None, outcome: str | int | None = None
    ) -> pd.DataFrame:
        """Adjust the estimates so that their weighted sum is a known total.

        Parameters
        ----------
        total : float
        weights, outcome
            As for `total`. With rates, population sizes as weights make `total` a count.

        Returns
        -------
        DataFrame
            Per unit: the adjusted `estimate`, an `sd` that includes the adjustment, `lower`,
            `upper`, and the `adjustment` itself.
        """
        batch, at = self._whole("benchmark()"), self._position(outcome)
        estimate, (sd, lower, upper) = self._estimate[:, at], self._spreads[:, :, at]
        bounds = (0.0, 1.0) if self._is_rate else (-np.inf, np.inf)
        weight, goal = _unit_weights(batch, weights, at), per_outcome("total", total, 1)[0]
        adjusted = decisions.benchmarked(estimate, sd**2, weight, goal, bounds)
        shift = adjusted - estimate
        wider = np.hypot(sd, shift)
        limits = np.clip(adjusted + (np.array([lower, upper]) - estimate) * wider / sd, *bounds)
        columns = {"estimate": adjusted, "sd": wider, "lower": limits[0], "upper": limits[1]}
        return pd.DataFrame(columns | {"adjustment": shift}, self._unit_index())

    @property
    def _is_rate(self) -> bool:
        return self.model.prior.scale != "estimate"

    def _whole(self, what: str) -> Batch:
        if not isinstance(self._batches, InMemory):
            raise ShrinkwiseError(
                f"{what} needs all units in one process. Apply the fit to the rows that matter "
                "with fit.predict(frame.compute()), and ask that result."
            )
        return self._batches.whole

    def _per_row(self, function: Callable[[Units], Floats]) -> Floats:
        layout = self._layout
        return self._batches.array(lambda batch: by_row(layout, batch, function(batch.units)))

    def _unit_index(self) -> pd.Index:
        batch = self._whole("Labelling units")
        if self._layout.ids:
            return batch.ids.set_index(list(self._layout.ids)).index
        frame = batch.table.frame if batch.table is not None else None
        return frame.index if isinstance(frame, pd.DataFrame) else pd.RangeIndex(len(batch.units))

    def _position(self, outcome: str | int | None) -> int:
        names = self._layout.outcomes
        if outcome is None and len(names) == 1:
            return 0
        if outcome is None:
            raise ShrinkwiseError(f"Say which outcome, as in outcome={names[0]!r}.")
        # A long table's outcomes may be named by numbers, and then the name wins.
        if (place := find_levels([level_label(outcome)], names)[0]) >= 0:
            return place
        if isinstance(outcome, Integral) and 0 <= outcome < len(names):
            return int(outcome)
        raise ShrinkwiseError(f"There is no outcome {outcome!r}. {suggest(outcome, names)}")


def _ends(units: int, **counts: int | None) -> dict[str, int]:
    given = {name: count for name, count in counts.items() if count is not None}
    for name, count in given.items():
        if not isinstance(count, Integral) or not 1 <= count <= units:
            raise ShrinkwiseError(f"{name}={count!r} must be a whole number from 1 to {units:,}.")
    return given


def _refuse_reordered_weights(batch: Batch, weights: Any) -> None:
    """A Series is labelled by id, as the results of `ranks` are, or else by the table's rows."""
    if not isinstance(weights, pd.Series):
        return
    ids = list(batch.ids.columns)
    if list(weights.index.names) == ids:
        refuse_foreign_index("weights", weights, batch.ids.set_index(ids).index)
    elif batch.table is not None and isinstance(batch.table.frame, pd.DataFrame):
        refuse_foreign_index("weights", weights, batch.table.frame.index)


def _unit_weights(batch: Batch, weights: Any, outcome: int) -> Floats:
    count, cells = len(batch.units), batch.cells
    if weights is None:
        return np.ones(count)
    _refuse_reordered_weights(batch, weights)
    if isinstance(weights, str):
        if batch.table is None:
            raise ShrinkwiseError("The fit was made from arrays, so pass weights= as an array.")
        values = batch.table.numbers(weights)
        batch.table.refuse(~np.isfinite(values), weights, "no weight", "Put 0 to leave a unit out.")
    else:
        try:
            values = np.asarray(weights, float)
        except (TypeError, ValueError):
            values = np.full(1, np.nan)
    by_rows = cells and values.shape == cells.unit.shape
    if not np.isfinite(values).all() or (values.shape != (count,) and not by_rows):
        raise ShrinkwiseError(
            f"weights= needs a finite number, or True or False, for each of the {count:,} units."
        )
    if not cells or (not isinstance(weights, str) and values.shape == (count,)):
        return values
    # A unit with no row for this outcome takes the weight of its first row.
    own, per_unit = cells.outcome == outcome, values[cells.first_row]
    per_unit[cells.unit[own]] = values[own]
    return per_unit
