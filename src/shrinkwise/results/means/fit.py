"""The result of `means`, `rates` and `groups`, and the model that predicts more such results."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.schema import Field, Json
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.data.arguments import ColumnsArgument
from shrinkwise.data.source import Data
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.methods import METHODS
from shrinkwise.estimates.fitting.risk import Risk, RiskEstimator
from shrinkwise.estimates.pooling.centre import FittedCentre
from shrinkwise.estimates.pooling.inference import PooledInference
from shrinkwise.estimates.pooling.intervals import pool
from shrinkwise.estimates.pooling.residuals import standardised_residuals
from shrinkwise.estimates.posterior.density import prior_density
from shrinkwise.estimates.posterior.draws import with_draws
from shrinkwise.estimates.posterior.fay_herriot import FayHerriot
from shrinkwise.estimates.priors.training import Toward
from shrinkwise.estimates.reading.basis import OnColumns
from shrinkwise.estimates.reading.counts.tally import CountTally
from shrinkwise.estimates.reading.layout import Batch, units_of
from shrinkwise.estimates.rule import FittedPrior, ShrinkageRule, UnitResults, finished
from shrinkwise.estimates.sampling import random_sample
from shrinkwise.estimates.units import Census, Units
from shrinkwise.results.means.components import ComponentTables
from shrinkwise.results.means.decisions import Decisions
from shrinkwise.results.means.score import score_against
from shrinkwise.results.means.summary import describe_fit, describe_model
from shrinkwise.results.means.table import results_table
from shrinkwise.results.pooling.effects import ratio_in
from shrinkwise.results.pooling.tables import PooledTables
from shrinkwise.results.saved.file import Schema, write_model
from shrinkwise.results.saved.means import read_rule, write_rule
from shrinkwise.results.saved.means_format_1 import means_from_format_1
from shrinkwise.results.saved.pooled import read_pooled, write_pooled
from shrinkwise.views.fits import ViewedPooled
from shrinkwise.views.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from shrinkwise.views.means_plots import MeansPlotOptions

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


@dataclass(frozen=True, repr=False)
class MeansModel(ShrinkageRule, PooledTables, ComponentTables):
    """A prior for many noisy estimates, as `shrinkwise.load` returns it.

    Attributes
    ----------
    method : str
        The method that fitted it.
    prior : FittedPrior
    level : float
        The coverage of its intervals.
    """

    pooled: PooledInference | None = None  # which a model of format 1 lacks

    @classmethod
    def of(cls, rule: ShrinkageRule, pooled: PooledInference | None) -> MeansModel:
        """A rule that has its draws, for users to call."""
        return replace(cls(**vars(rule)), pooled=pooled)

    @property
    def columns(self) -> list[str]:
        """The columns that a new table needs."""
        return self.layout.input_columns

    @property
    def text_columns(self) -> list[str]:
        """The columns that hold labels rather than numbers."""
        return self.layout.text_columns

    @single_blas_thread()
    def predict(self, new: Data | None = None, **columns: ColumnsArgument) -> MeansFit:
        """Apply the prior to new units, without refitting it.

        Parameters
        ----------
        new : table, optional
            With the columns that were fitted.
        **columns
            Arrays, or other column names, for `estimate`, `se` and the like.

        Returns
        -------
        MeansFit
            The new units' estimates, intervals and decisions.
        """
        (layout, tables), likelihood = self.layout.open(new, columns), self.likelihood
        batches = tables.map(lambda table: finished(layout.read(table), layout, likelihood))
        return _Predictions(replace(self, layout=layout), batches)

    def summary(self) -> Summary:
        """What the model is and which columns it reads."""
        return describe_model(self, self.pooled)

    def __repr__(self) -> str:
        return f"<MeansModel: {self.method}, fitted to {self.fitted_units:,} units>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _pooled(self) -> PooledInference | None:
        return self.pooled

    @property
    def _outcomes(self) -> tuple[str, ...]:
        return self.layout.outcomes

    @property
    def _as_rule(self) -> ShrinkageRule:
        return self


def _write_model(model: MeansModel) -> Json:
    return write_rule(model) | write_pooled(model.pooled)


def _read_model(saved: Field) -> MeansModel:
    rule = read_rule(saved)
    return MeansModel.of(rule, read_pooled(saved, rule))


MEANS_SCHEMA: Schema[MeansModel] = Schema("means", _write_model, _read_model, [means_from_format_1])


class MeansFit(Decisions, PooledTables, ComponentTables):
    """Shrunk estimates with their uncertainty. Each part is computed when first asked for.

    Arrays are read-only and have the input's shape and row order. For a Dask frame they are
    lazy Dask arrays.

    Attributes
    ----------
    call : str
        The call that made this result.
    """

    def __init__(
        self,
        rule: ShrinkageRule,
        batches: Source[Batch],
        blend: Blend | None,
        on_columns: OnColumns | None,
        call: str,
    ) -> None:
        """A fit has its `blend`, and a `rule` with no draws yet. Predictions have no `blend`."""
        self._rule, self._batches, self._blend = rule, batches, blend
        self._layout, self._on_columns, self.call = rule.layout, on_columns, call

    @cached_property
    def model(self) -> MeansModel:
        """The prior and the way to read rows: what `save` writes."""
        return MeansModel.of(self._drawn, self._pooled)

    @property
    def method(self) -> str:
        """The method that fitted the prior."""
        return self._rule.method

    @property
    def label(self) -> str:
        """The name of this fit's own row in `compare()`."""
        return self.method if METHODS[self.method].is_blend else self._rule.families[0]

    @property
    def level(self) -> float:
        """The coverage of the intervals."""
        return self._rule.level

    @property
    def prior(self) -> FittedPrior:
        """The fitted prior's centre, `coef`, and covariance, `cov`."""
        prior = self._rule.prior
        return replace(prior, coef=prior.coef.copy(), cov=prior.cov.copy())

    @property
    def weights(self) -> pd.Series:
        """The weight of each prior family that has any."""
        rule = self._rule
        return pd.Series(rule.ensemble.weights, list(rule.families), name="weight", copy=True)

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

    @property
    @single_blas_thread()
    def mse(self) -> Floats:
        """The Fay–Herriot second-order mean squared error, as R's ``sae::mseFH``.

        For one outcome of `means` or `groups`, fitted by "ml" or "reml" without `follow`.
        """
        blend, rule = self._fitted("mse").blend, self._rule
        training = blend.training
        goal, method = training.goal, METHODS[rule.method]
        is_plain = training.d == 1 and not goal.can_follow and goal.toward is not Toward.MEAN
        if not (method.is_likelihood and is_plain and rule.likelihood.is_untransformed):
            raise ShrinkwiseError(
                "mse is for one outcome of means() or groups(), with method='ml' or 'reml', no "
                "follow= and a fitted or fixed centre. Use sd for other fits."
            )
        prior, is_biased = blend.members[0].prior, method.underestimates_variance
        errors = FayHerriot.fit(training.source, prior, is_biased, goal.fits_centre)
        return self._per_row(errors.mse)

    @property
    @single_blas_thread()
    def risk(self) -> Risk:
        """The expected loss of the raw and of the shrunk estimates, and the error removed."""
        return self._fitted("risk").of_blend

    @single_blas_thread()
    def compare(self) -> pd.DataFrame:
        """The cross-fitted risk of the raw estimates, of each prior family and of this fit.

        Returns
        -------
        DataFrame
            By method: `risk`, its `se`, the risk `relative` to raw, and the `weight` in this fit.
        """
        estimator, candidates = self._fitted("compare()"), self._rule.likelihood.candidates
        risks = {"raw": Risk(self.risk.raw, self.risk.raw, 0.0)}
        by_family = estimator.of_families(candidates(estimator.training))
        risks |= by_family | {self.label: self.risk}
        table = pd.DataFrame(
            [(each.shrunk, each.se, each.relative) for each in risks.values()],
            pd.Index(list(risks), name="method"),
            ["risk", "se", "relative"],
        )
        table["weight"] = self.weights.reindex(list(by_family), fill_value=0.0)
        return table

    @single_blas_thread()
    def table(self) -> pd.DataFrame:
        """The input's columns, unchanged, with the results and a `status`. Lazy for Dask.

        Each outcome y gets `y_shrunk`, `y_sd`, `y_lower`, `y_upper`, `y_target` and `y_moved`.
        """
        model = self._drawn
        if isinstance(self._batches, InMemory):
            return results_table(model, self._batches.whole, self._results)
        return self._batches.frame(
            lambda batch: results_table(model, batch, model.results(batch.units))
        )

    @single_blas_thread()
    def summary(self) -> Summary:
        """What was found, in words; the method, the rows used and how they were read."""
        return describe_fit(self._rule, self._census, self._risks, self._pooled, self._ratio(0))

    def predict(self, new: Data | None = None, **columns: ColumnsArgument) -> MeansFit:
        """Apply the fitted prior to new units. See `MeansModel.predict`."""
        return self.model.predict(new, **columns)

    @single_blas_thread()
    def score(self, later: Data | None = None, **columns: ColumnsArgument) -> pd.Series:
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
        return score_against(self._rule, self._whole("score()"), later, columns)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior as JSON, without any training rows, for `shrinkwise.load`."""
        write_model(path, MEANS_SCHEMA, self.model)

    def plot(
        self, kind: str | None = None, ax: Axes | None = None, **options: Unpack[MeansPlotOptions]
    ) -> Axes:
        """Draw the fit and return the axes. See `shrinkwise.views.means_plots.plot`."""
        from shrinkwise.views.means_plots import plot

        return plot(self, kind, ax, **options)

    def report(self, path: str | os.PathLike[str], ratio: bool | None = None) -> None:
        """Write one self-contained HTML page about the fit. `ratio` is for its forest plots."""
        from shrinkwise.views.means_page import MeansPage
        from shrinkwise.views.report import write_report

        write_report(MeansPage(self, ratio), path)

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

    @single_blas_thread()
    def standardised_residuals(self) -> Floats:
        """Each unit's distance from the centre in its own sds, shaped like `by_unit`'s arrays.

        Under "reml" and "ml", for one outcome, this is R's ``metafor::rstandard``.
        """
        return standardised_residuals(self._centre("standardised_residuals()"), self._units_shown)

    def pooled_outcome(self, position: int) -> ViewedPooled:
        """What a forest plot shows of the outcome in this position, beside its units."""
        pooled = self._available()
        found = pooled.outcomes[position]
        return ViewedPooled(
            effect=found.effect,
            new=(found.heterogeneity.new_lower, found.heterogeneity.new_upper),
            is_fixed=not pooled.terms,
            has_covariates=bool(self._layout.design or self._layout.centre),
            is_untransformed=self._rule.likelihood.is_untransformed,
            ratio=self._ratio(position),
        )

    def __repr__(self) -> str:
        outcomes = len(self._layout.outcomes)
        return f"<MeansFit: {self.method}, {self.n_units:,} units, {outcomes} outcome(s)>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @cached_property
    @single_blas_thread()
    def _drawn(self) -> ShrinkageRule:
        """The rule with its draws, which intervals and decisions need."""
        if not self._blend:
            return self._rule
        return replace(self._rule, ensemble=with_draws(self._rule.ensemble, self._blend))

    @cached_property
    @single_blas_thread()
    def _pooled(self) -> PooledInference | None:
        return pool(self._centre("Pooled inference"), self.level)

    @property
    def _outcomes(self) -> tuple[str, ...]:
        return self._layout.outcomes

    @property
    def _as_rule(self) -> ShrinkageRule:
        return self._rule

    def _centre(self, what: str) -> FittedCentre:
        if not (self._blend and self._on_columns):
            raise _not_fitted(what)
        likelihood, basis = self._rule.likelihood, self._layout.basis
        return FittedCentre(self._blend, likelihood, METHODS[self.method], basis, self._on_columns)

    def _ratio(self, position: int) -> str | None:
        if not (isinstance(self._batches, InMemory) and self._rule.likelihood.is_untransformed):
            return None
        column = self._layout.columns.values[0 if self._layout.long else position]
        return ratio_in(self._batches.whole.table, column)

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
    def _risks(self) -> RiskEstimator | None:
        return self._rule.likelihood.risk_estimator(self._blend) if self._blend else None

    @cached_property
    def _estimate(self) -> Floats:
        return self._rule.ensemble.estimates(self._whole("estimate").units)

    @cached_property
    def _spreads(self) -> Floats:
        return self._drawn.spreads(self._whole("sd").units, self._estimate)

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
        model = self._drawn
        return self._per_row(lambda units: pick(model.results(units)))

    def _tally(self, units: Units) -> CountTally | None:
        likelihood, goal = self._rule.likelihood, self._blend.training.goal if self._blend else None
        tally = likelihood.tally(units)
        if tally and goal and goal.has_fixed_centre:
            return replace(tally, fixed_rates=likelihood.scale.outward(goal.centre[:, None])[:, 0])
        return tally

    def _fitted(self, what: str) -> RiskEstimator:
        if self._risks is None:
            raise _not_fitted(what)
        return self._risks

    @staticmethod
    def _read_only(values: Floats) -> Floats:
        view = values.view()
        view.flags.writeable = False
        return view


class _Predictions(MeansFit):
    """New units under a model, which brings the pooled inference of those it was fitted to."""

    def __init__(self, model: MeansModel, batches: Source[Batch]) -> None:
        super().__init__(model, batches, None, None, "sw.load(path).predict(data)")
        self._pooled = model.pooled


def _not_fitted(what: str) -> ShrinkwiseError:
    return ShrinkwiseError(f"{what} belongs to the fit, not to predictions made from it.")
