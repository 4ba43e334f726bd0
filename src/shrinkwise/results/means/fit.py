"""The result of `means`, `rates` and `groups`, and the model that predicts more such results."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Unpack

import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source
from shrinkwise.core.errors import ShrinkwiseError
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
from shrinkwise.estimates.posterior.fay_herriot import FayHerriot
from shrinkwise.estimates.priors.goal import Toward
from shrinkwise.estimates.reading.basis import OnColumns
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.estimates.rule import FittedPrior, ShrinkageRule, finished
from shrinkwise.results.calls import report_text
from shrinkwise.results.means.answers.methods import Answering, answer_to
from shrinkwise.results.means.answers.question import DecisionKeywords, Question
from shrinkwise.results.means.components import ComponentTables
from shrinkwise.results.means.model import StoredPrior, schema_of
from shrinkwise.results.means.score import score_against
from shrinkwise.results.saved.file import write_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from shrinkwise.views.plots.means.plot import MeansPlotOptions


@dataclass(frozen=True, repr=False)
class MeansModel(StoredPrior):
    """A prior for many noisy estimates, as `shrinkwise.load` returns it.

    Attributes
    ----------
    method : str
        The method that fitted it.
    prior : FittedPrior
    level : float
        The coverage of its intervals.
    """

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


MEANS_SCHEMA = schema_of(MeansModel)


class MeansFit(Answering, ComponentTables):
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
        super().__init__(rule, batches, blend)
        self._on_columns, self.call = on_columns, call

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
        """Draw the fit and return the axes. See `shrinkwise.views.plots.means.plot.plot`."""
        from shrinkwise.views.plots.means.plot import plot

        return plot(self, kind, ax, **options)

    def report(
        self,
        path: str | os.PathLike[str],
        ratio: bool | None = None,
        **decisions: Unpack[DecisionKeywords],
    ) -> None:
        """Write one self-contained HTML page about the fit.

        `ratio` is for its forest plots. With the `decisions` of `summary`, such as ``top=20``, the
        page opens with their answer, and its table with their columns and rows.
        """
        from shrinkwise.views.report.means import MeansPage
        from shrinkwise.views.report.page import write_report

        answer = answer_to(self, Question.of(decisions))
        table = answer.table()
        call = report_text(
            self.call, decisions, per_row=["above", "below", "weights", "benchmark_by"]
        )
        page = MeansPage(self, ratio, answer.highlights(table))
        write_report(page, path, call, summary=answer.summary(), table=table)

    @single_blas_thread()
    def standardised_residuals(self) -> Floats:
        """Each unit's distance from the centre in its own sds, shaped like `by_unit`'s arrays.

        Under "reml" and "ml", for one outcome, this is R's ``metafor::rstandard``.
        """
        return standardised_residuals(self._centre("standardised_residuals()"), self._units_shown)

    def __repr__(self) -> str:
        outcomes = len(self._layout.outcomes)
        return f"<MeansFit: {self.method}, {self.n_units:,} units, {outcomes} outcome(s)>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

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

    @cached_property
    def _risks(self) -> RiskEstimator | None:
        return self._rule.likelihood.risk_estimator(self._blend) if self._blend else None

    def _fitted(self, what: str) -> RiskEstimator:
        if self._risks is None:
            raise _not_fitted(what)
        return self._risks


class _Predictions(MeansFit):
    """New units under a model, which brings the pooled inference of those it was fitted to."""

    def __init__(self, model: MeansModel, batches: Source[Batch]) -> None:
        super().__init__(model, batches, None, None, "sw.load(path).predict(data)")
        self._pooled = model.pooled


def _not_fitted(what: str) -> ShrinkwiseError:
    return ShrinkwiseError(f"{what} belongs to the fit, not to predictions made from it.")
