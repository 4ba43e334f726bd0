"""The result of `means`, `rates`, `groups` and `predict`."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.estimates.deciding import Decisions
from shrinkwise.estimates.ensemble import without_data
from shrinkwise.estimates.fay_herriot import FayHerriot
from shrinkwise.estimates.fitting import Fitting
from shrinkwise.estimates.model import MEANS_SCHEMA, FittedPrior, MeansModel
from shrinkwise.estimates.output import Results, raw_values, results_table
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.estimates.risk import Risk
from shrinkwise.estimates.sample import even_sample, random_sample
from shrinkwise.estimates.scoring import score_against
from shrinkwise.estimates.uncertainty import with_draws
from shrinkwise.estimates.units import Census, Units
from shrinkwise.results.saved.file import write_model
from shrinkwise.views.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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


class MeansFit(Decisions):
    """Shrunk estimates with their uncertainty. Each part is computed when first asked for.

    Arrays are read-only and have the input's shape and row order. For a Dask frame they are
    lazy Dask arrays.

    Attributes
    ----------
    call : str
        The call that made this result.
    """

    def __init__(
        self, model: MeansModel, batches: Source[Batch], call: str, fitting: Fitting | None
    ) -> None:
        self._point_model, self._batches, self._fitting = model, batches, fitting
        self._layout, self.call = model.layout, call

    @cached_property
    @single_blas_thread()
    def model(self) -> MeansModel:
        """The prior and the way to read rows: what `save` writes."""
        if self._fitting is None:
            return self._point_model
        ensemble = with_draws(self._point_model.ensemble, self._fitting)
        return replace(self._point_model, ensemble=ensemble)

    @property
    def method(self) -> str:
        """The method that fitted the prior."""
        return self._point_model.method

    @property
    def level(self) -> float:
        """The coverage of the intervals."""
        return self._point_model.level

    @property
    def prior(self) -> FittedPrior:
        """The fitted prior's centre, `coef`, and covariance, `cov`."""
        prior = self._point_model.prior
        return replace(prior, coef=prior.coef.copy(), cov=prior.cov.copy())

    @property
    def weights(self) -> pd.Series:
        """The weight of each prior family that has any."""
        model = self._point_model
        return pd.Series(model.ensemble.weights, list(model.families), name="weight", copy=True)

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
        return self._result("estimate", lambda: self._estimate)

    @property
    def sd(self) -> Floats:
        """Posterior standard deviations, which include the uncertainty of the fitted prior."""
        return self._result("sd", lambda: self._spreads[0])

    @property
    def lower(self) -> Floats:
        """Lower limits of the intervals."""
        return self._result("lower", lambda: self._spreads[1])

    @property
    def upper(self) -> Floats:
        """Upper limits of the intervals."""
        return self._result("upper", lambda: self._spreads[2])

    @property
    def target(self) -> Floats:
        """What each unit is shrunk toward: the prior's prediction without the unit's own data."""
        return self._result("target", lambda: self._target)

    @property
    @single_blas_thread()
    def mse(self) -> Floats:
        """The Fay–Herriot second-order mean squared error, as R's ``sae::mseFH``.

        For one outcome of `means` or `groups`, fitted by "ml" or "reml" without `follow`.
        """
        fitting, prior = self._fitted("mse"), self._point_model.ensemble.priors[0]
        toward = fitting.training.goal.toward
        plain = fitting.training.d == 1 and not fitting.can_follow and toward != "mean"
        if self.method not in ("ml", "reml") or not plain or self.prior.scale != "estimate":
            raise ShrinkwiseError(
                "mse is for one outcome of means() or groups(), with method='ml' or 'reml', no "
                "follow= and a fitted or fixed centre. Use sd for other fits."
            )
        assert isinstance(prior, GaussianMixture)
        source = fitting.training.source
        return self._per_row(
            FayHerriot.fit(source, prior, self.method == "ml", toward == "fitted").mse
        )

    @property
    @single_blas_thread()
    def risk(self) -> Risk:
        """The expected loss of the raw and of the shrunk estimates, and the error removed."""
        return self._fitted("risk").risk

    @single_blas_thread()
    def compare(self) -> pd.DataFrame:
        """The cross-fitted risk of the raw estimates, of each prior family and of this fit.

        Returns
        -------
        DataFrame
            By method: `risk`, its `se`, the risk `relative` to raw, and the `weight` in this fit.
        """
        fitting = self._fitted("compare()")
        risks = {"raw": Risk(self.risk.raw, self.risk.raw, 0.0)} | fitting.family_risks()
        risks["auto" if self.method == "auto" else fitting.families[0].label] = self.risk
        table = pd.DataFrame(
            [(each.shrunk, each.se, each.relative) for each in risks.values()],
            pd.Index(list(risks), name="method"),
            ["risk", "se", "relative"],
        )
        table["weight"] = self.weights.reindex(table.index, fill_value=0.0)
        table.loc[table.index.isin(["raw", "auto"]), "weight"] = np.nan
        return table

    @single_blas_thread()
    def table(self) -> pd.DataFrame:
        """The input's columns, unchanged, with the results and a `status`. Lazy for Dask.

        Each outcome y gets `y_shrunk`, `y_sd`, `y_lower`, `y_upper`, `y_target` and `y_moved`.
        """
        model = self.model
        if isinstance(self._batches, InMemory):
            return results_table(model.layout, self._batches.whole, self._results)
        return self._batches.frame(
            lambda batch: results_table(model.layout, batch, Results.of(model, batch.units))
        )

    @single_blas_thread()
    def summary(self) -> Summary:
        """What was found, in words; the method, the rows used and how they were read."""
        from shrinkwise.estimates.describe import describe_fit

        return describe_fit(self._point_model, self._census, self._fitting)

    def predict(self, new: Any = None, **columns: Any) -> MeansFit:
        """Apply the fitted prior to new units. See `MeansModel.predict`."""
        return self.model.predict(new, **columns)

    @single_blas_thread()
    def score(self, later: Any = None, **columns: Any) -> pd.Series:
        """Score the estimates against a later period of the same units.

        TSE is Σ (later − estimate)², less the later period's own noise, so it estimates the total
        squared error. Rates are scored on the arcsine scale.

        Parameters
        ----------
        later : table, optional
            With the columns that were fitted. Matched by id, or else by position.
        **columns
            Arrays, or other column names, for `estimate`, `se`, `successes` and the like.

        Returns
        -------
        Series
            `tse`, the raw estimates' `raw_tse`, their `ratio` (NaN unless `raw_tse` is
            positive), and the number of `units` scored.
        """
        return score_against(
            self._point_model, self._whole("score()"), self._estimate, later, columns
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior as JSON, without any training rows, for `shrinkwise.load`."""
        write_model(path, MEANS_SCHEMA, self.model)

    def plot(self, kind: str | None = None, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the fit and return the axes. See `shrinkwise.views.means_plots.plot`."""
        from shrinkwise.views.means_plots import plot

        return plot(self, kind, ax, **options)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page about the fit."""
        from shrinkwise.views.means_page import MeansPage
        from shrinkwise.views.report import write_report

        write_report(MeansPage(self), path)

    @cached_property
    @single_blas_thread()
    def by_unit(self) -> ByUnit:
        """The results as arrays (units, outcomes). For a Dask frame, of a bounded sample."""
        if isinstance(self._batches, InMemory):
            units, results, ids = self._batches.whole.units, self._results, self._unit_index()
            labels = ids.to_flat_index().to_numpy() if self._layout.ids else None
        else:
            units = random_sample(self._units, _SAMPLE_SHOWN, self.model.seed)
            results, labels = Results.of(self.model, units), None
        arrays = map(self._read_only, (*raw_values(self._layout, units), *results))
        return ByUnit(labels, self._layout.outcomes, *arrays)

    @single_blas_thread()
    def prior_density(self, outcome: str | int | None = 0) -> tuple[Floats, Floats]:
        """A grid, and the prior's density on it, averaged over the units' covariates."""
        at, ensemble, view = self._position(outcome), self.model.ensemble, self.by_unit
        source = self._units
        units = source.whole if isinstance(source, InMemory) else random_sample(source, 64, 0)
        units = without_data(even_sample(units, 64, with_data=False))
        units = units if units.x.shape[1] else units.rows(0, 1)
        limits = ensemble.spreads(units, 0.99)[1:, :, at]
        low, high = np.quantile(view.estimate[:, at], [0.001, 0.999])
        edges = np.linspace(min(low, limits.min()), max(high, limits.max()), 201)
        posterior = ensemble.posterior(units).outcome(at)
        limits = ensemble.scale.inward(np.tile(edges, (units.d, 1)))[at]
        above = [posterior.average(ensemble.scale.above(posterior, each)).mean() for each in limits]
        return (edges[1:] + edges[:-1]) / 2, -np.diff(above) / np.diff(edges)

    def __repr__(self) -> str:
        outcomes = len(self._layout.outcomes)
        return f"<MeansFit: {self.method}, {self.n_units:,} units, {outcomes} outcome(s)>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _units(self) -> Source[Units]:
        return self._batches.map(lambda batch: batch.units)

    @cached_property
    def _census(self) -> Census:
        return self._fitting.training.census if self._fitting else self._units.reduce(Census.of)

    @cached_property
    def _estimate(self) -> Floats:
        return self._point_model.ensemble.estimates(self._whole("estimate").units)

    @cached_property
    def _spreads(self) -> Floats:
        return self.model.spreads(self._whole("sd").units, self._estimate)

    @cached_property
    def _target(self) -> Floats:
        return self._point_model.ensemble.targets(self._whole("target").units)

    @property
    def _results(self) -> Results:
        sd, lower, upper = self._spreads
        return Results(self._estimate, sd, lower, upper, self._target)

    @single_blas_thread()
    def _result(self, name: str, in_memory: Callable[[], Floats]) -> Floats:
        if isinstance(self._batches, InMemory):
            return self._read_only(self._per_row(lambda _: in_memory()))
        if name == "estimate":
            return self._per_row(self._point_model.ensemble.estimates)
        model = self.model
        return self._per_row(lambda units: getattr(Results.of(model, units), name))

    def _fitted(self, what: str) -> Fitting:
        if self._fitting is None:
            raise ShrinkwiseError(f"{what} belongs to the fit, not to predictions made from it.")
        return self._fitting

    @staticmethod
    def _read_only(values: Floats) -> Floats:
        view = values.view()
        view.flags.writeable = False
        return view
