"""The methods of a result that take a question: its summary and its table."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Unpack

import pandas as pd

from shrinkwise.core.arrays import Ints
from shrinkwise.core.blocks import InMemory, sharing_passes
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.estimates.fitting.methods import METHODS
from shrinkwise.estimates.fitting.risk import RiskEstimator
from shrinkwise.estimates.posterior.ensemble import Draws
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.results.means.answers.answer import Answer, FitParts
from shrinkwise.results.means.answers.names import unit_names
from shrinkwise.results.means.answers.overview import Overview
from shrinkwise.results.means.answers.question import DecisionKeywords, Question
from shrinkwise.results.means.answers.shortlist import MOST_EXAMINED, BatchValues
from shrinkwise.results.means.answers.subject import Subject
from shrinkwise.results.means.arrays import UnitArrays
from shrinkwise.results.means.summary import describe_fit
from shrinkwise.results.means.table import results_table
from shrinkwise.results.pooling.effects import ratio_in
from shrinkwise.results.pooling.tables import PooledTables
from shrinkwise.views.fits import ViewedPooled
from shrinkwise.views.summary import Summary


class Answering(UnitArrays, PooledTables):
    """The part of a fit that answers questions. `MeansFit.report` takes the same keywords."""

    @property
    @abstractmethod
    def _risks(self) -> RiskEstimator | None: ...

    def summary(self, **decisions: Unpack[DecisionKeywords]) -> Summary:
        """What was found and how sure it is, in words; then the method and diagnostics.

        With no decision it gives the typical value, the real spread and the units that stand out.

        Parameters
        ----------
        top, bottom : int, optional
            Name that many units, and say how many of them truly belong there.
        fdr, above, below : optional
            Name the units that `select` picks at this false discovery rate.
        prob_above : optional
            A threshold, as `prob_above` takes it. Count and name the units of each outcome that
            are on one side of it with a probability of at least `level`.
        prob_wrong_sign : bool, default False
            The same for a threshold of 0.
        ranks : bool, default False
            Name the first and the last units, with intervals for their ranks.
        total : bool, default False
            Sum the true values of the selected units, or of all.
        benchmark, benchmark_by : optional
            The `total` and `by` of `benchmark`.
        weights : column or array, optional
            Those of both sums.
        outcome : name or position, optional
            The one to select, rank or benchmark, if there are several.

        Returns
        -------
        Summary
            Text, with its parts as attributes.
        """
        return answer_to(self, Question.of(decisions)).summary()

    def table(self, **decisions: Unpack[DecisionKeywords]) -> pd.DataFrame:
        """The input's columns, unchanged, with the results and a `status`. Lazy for Dask.

        Each outcome y gets `y_shrunk`, `y_sd`, `y_lower`, `y_upper`, `y_target` and `y_moved`.
        The `decisions` of `summary` add theirs, such as `y_prob_top` and `selected`.
        """
        return answer_to(self, Question.of(decisions)).table()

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

    def unit_names(self, positions: Ints) -> list[str]:
        """What plots call these units of `by_unit`. Those of a Dask fit's sample have no names."""
        if not isinstance(self._batches, InMemory):
            return [""] * len(positions)
        return unit_names(self._layout, self._batches.whole, positions)

    def _subject(self, rule: ShrinkageRule | None = None) -> Subject:
        return Subject(rule or self._drawn, self._batches, lambda: self.n_units)

    @cached_property
    def _rule_for_words(self) -> ShrinkageRule:
        rule = self._rule
        has_levels = self._layout.factors or self._layout.centre  # a rare one stays in doubt
        is_pinned_down = self.n_units > MOST_EXAMINED and not has_levels
        if self._blend and is_pinned_down and METHODS[rule.method].is_linear:
            # Its draws would take passes over the units, and hardly widen an interval.
            own = (Draws(1.0, rule.ensemble.priors, variance_ratio=1.0),)
            return replace(rule, ensemble=replace(rule.ensemble, draws=own, draws_per_unit=1))
        return sharing_passes(self._batches, lambda: self._drawn, lambda: self._pooled)[0]

    def _overview(self) -> Overview:
        subject = self._subject(self._rule_for_words)
        ratios = [self._ratio(at) for at in subject.outcomes]
        values = self._values(subject.rule)
        return Overview(subject, values, self._pooled, ratios, is_prediction=not self._blend)

    def _plain_summary(self) -> Summary:
        rule = self._rule_for_words
        return describe_fit(rule, self._census, self._risks, self._pooled, self._ratio(0))

    def _plain_table(self) -> Callable[[Batch], pd.DataFrame]:
        rule = self._for_intervals
        results = self._values(rule).results
        return lambda batch: results_table(rule, batch, results(batch.units))

    def _values(self, rule: ShrinkageRule) -> BatchValues:
        if isinstance(self._batches, InMemory):
            return BatchValues(lambda _: self._estimate, lambda _: self._results)
        return BatchValues(rule.ensemble.estimates, rule.results)

    def _ratio(self, position: int) -> str | None:
        if not (isinstance(self._batches, InMemory) and self._rule.likelihood.is_untransformed):
            return None
        column = self._layout.columns.values[0 if self._layout.long else position]
        return ratio_in(self._batches.whole.table, column)


def answer_to(fit: Answering, question: Question) -> Answer:
    """The summary, table and highlights of one question, which share their work."""
    if question.needs_all_units and isinstance(fit._batches, InMemory) and not fit.n_units:
        raise ShrinkwiseError("There are no units to select, rank or benchmark.")
    if question.ranks:
        fit._whole("Ranking")
    for option in ("prob_above", "above", "below"):
        if (given := getattr(question, option)) is not None:
            fit._threshold(option, given)
    parts = FitParts(fit, fit._subject, fit._overview, fit._plain_summary, fit._plain_table)
    return Answer(parts, question)
