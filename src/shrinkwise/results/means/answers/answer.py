"""A question put to a fit, worked out once for its summary, its table and its report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import InMemory, header, sharing_passes
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.estimates.posterior.ensemble import ABOVE
from shrinkwise.estimates.reading.layout import Batch, Layout
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.results.means.answers.decided import Decided
from shrinkwise.results.means.answers.discoveries import add_discoveries
from shrinkwise.results.means.answers.overview import Overview
from shrinkwise.results.means.answers.passing import Passing
from shrinkwise.results.means.answers.question import Question
from shrinkwise.results.means.answers.ranking import add_ranks
from shrinkwise.results.means.answers.streamed import add_selection
from shrinkwise.results.means.answers.subject import Subject
from shrinkwise.results.means.answers.sums import add_benchmark, add_totals
from shrinkwise.results.means.answers.threshold_words import thresholds_in_words
from shrinkwise.results.means.decisions import Decisions, wrong_sign_chances
from shrinkwise.results.means.table import result_columns
from shrinkwise.views.highlights import Highlights
from shrinkwise.views.result_columns import UnitResult, with_results
from shrinkwise.views.summary import Summary

_PROBABILITY = "prob_"  # how the parts that are probabilities start


class FitParts(NamedTuple):
    """What an answer needs of a fit. The functions are called only if their work is wanted."""

    decisions: Decisions
    subject: Callable[[], Subject]
    overview: Callable[[], Overview]
    summary: Callable[[], Summary]  # with no answer yet
    table: Callable[[], Callable[[Batch], pd.DataFrame]]  # with no decisions yet


class Answer:
    """Each part is worked out when first asked for."""

    def __init__(self, fit: FitParts, question: Question) -> None:
        self._fit, self._question = fit, question

    @cached_property
    def _subject(self) -> Subject:
        return self._fit.subject()

    @cached_property
    def _overview(self) -> Overview:
        return self._fit.overview()

    @single_blas_thread()
    def summary(self) -> Summary:
        """The decisions come first. Without any that names units, those that stand out do."""
        decided, overview = self._said, self._overview
        passages = [*decided.passages, *overview.typical()]
        jobs: list[Callable[[], object]] = [self._fit.summary]
        if overview.subject.count and not self._names_units:
            jobs.append(overview.standing_out)
        summary, *standing_out = sharing_passes(overview.subject.batches, *jobs)
        place = len(decided.passages) if overview.is_prediction else len(passages)
        passages[place:place] = standing_out
        return summary.extended(
            decided.facts, decided.tables, values=decided.values, answer=passages
        )

    @single_blas_thread()
    def table(self) -> pd.DataFrame:
        """With a column for each decision. Lazy for Dask."""
        batches, plain = self._subject.batches, self._fit.table()
        if isinstance(batches, InMemory):
            return with_results(batches.frame(plain), self._columns)
        rule, question = self._subject.rule, self._question
        threshold, decided = self._passing.threshold if self._passing else None, self._decided

        def of_batch(batch: Batch) -> pd.DataFrame:
            above = None
            if threshold and question.prob_above is not None:
                above = rule.ensemble.sides(batch.units, threshold.of(batch, rule.ensemble))[ABOVE]
            parts = _probabilities(rule, batch, above, question.prob_wrong_sign)
            return with_results(plain(batch), _added(rule.layout, batch, parts, decided))

        return batches.frame(of_batch)

    @single_blas_thread()
    def highlights(self, table: pd.DataFrame) -> Highlights:
        """Those of `table()`, or of a table that ends with the same columns."""
        decided, batch = self._said, header(self._subject.batches)
        layout, parts = self._subject.rule.layout, {}
        added = table.columns[table.shape[1] - len(self._columns) :]
        for wanted, name in zip(self._columns, added, strict=True):
            parts[name] = next(part for part in decided.meanings if wanted in _names(layout, part))
        order = list(decided.meanings)
        names = sorted(parts, key=lambda name: order.index(parts[name]))
        found = Highlights(
            {name: decided.meanings[parts[name]] for name in names},
            frozenset(name for name in names if parts[name].startswith(_PROBABILITY)),
            thresholds=decided.thresholds,
        )
        if not isinstance(self._subject.batches, InMemory):
            return replace(found, named=self._overview.named_rows())
        units = decided.winners if self._names_units else self._overview.named_units()
        return replace(found, units=units, rows=_rows_of(batch, decided))

    @property
    def _names_units(self) -> bool:
        return self._question.selects or self._question.ranks or self._passing is not None

    @cached_property
    def _passing(self) -> Passing | None:
        question = self._question
        if question.prob_above is not None:
            return Passing(self._subject, "prob_above", question.prob_above)
        return Passing(self._subject, "prob_above", 0.0) if question.prob_wrong_sign else None

    @cached_property
    def _decided(self) -> Decided:
        """What needs all units at once, and adds columns."""
        fit, question, decided = self._fit.decisions, self._question, Decided()
        if not question.needs_all_units:
            return decided
        is_in_memory = isinstance(self._subject.batches, InMemory)
        if question.selects and not is_in_memory:
            add_selection(self._subject, question, decided)
        elif question.fdr is not None:
            add_discoveries(self._subject, question, decided)
        if is_in_memory and (question.ranks or question.ends):
            add_ranks(fit, self._subject, question, decided)
        if question.benchmark is not None:
            add_benchmark(fit, self._subject, question, decided)
        return decided

    @cached_property
    def _said(self) -> Decided:
        """With what only words need, which may take a pass."""
        question, decided = self._question, self._decided.copy()
        if question.selects:
            decided.facts["Selected"] = _selection(self._subject, question, decided)
        if question.total:
            add_totals(self._fit.decisions, self._subject, question, decided)
        if self._passing:
            self._passing.add_to(decided)
            if question.prob_wrong_sign and not self._passing.is_at_zero:
                decided.passages += Passing(self._subject, "prob_above", 0.0).passages()
            limit = thresholds_in_words(self._subject, self._passing.threshold)
            decided.meanings["prob_above"] = f"the chance that the true value is above {limit}"
            decided.meanings["prob_wrong_sign"] = "the chance that the true sign is another, or 0"
        return decided

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        """Those that are added. For Dask they are empty."""
        rule, batch, question = self._subject.rule, header(self._subject.batches), self._question
        above = None
        if self._passing and question.prob_above is not None:
            above = self._passing.in_memory[1][ABOVE]
        parts = _probabilities(rule, batch, above, question.prob_wrong_sign)
        return _added(rule.layout, batch, parts, self._decided)


def _added(
    layout: Layout, batch: Batch, probabilities: dict[str, Floats], decided: Decided
) -> dict[str, np.ndarray]:
    results = [each for of_batch in decided.results for each in of_batch(batch)]
    if decided.selected:
        results.append(UnitResult("selected", None, decided.selected(batch)))
    columns = result_columns(layout, batch)
    return columns.of_units(probabilities) | columns.of_some_outcomes(results)


def _probabilities(
    rule: ShrinkageRule, batch: Batch, above: Floats | None, has_wrong_sign: bool
) -> dict[str, Floats]:
    parts = {} if above is None else {"prob_above": above}
    if has_wrong_sign:
        parts["prob_wrong_sign"] = wrong_sign_chances(rule.ensemble, batch.units)
    return parts


def _names(layout: Layout, part: str) -> list[str]:
    """Those that a part's columns may have."""
    return [part, *(f"{column}_{part}" for column in layout.columns.values)]


def _selection(subject: Subject, question: Question, decided: Decided) -> str:
    outcome = next(iter(decided.winners))
    rules = [f"{end} {count}" for end, count in question.ends.items()] or [f"fdr {question.fdr:g}"]
    name = subject.rule.layout.outcomes[outcome]
    return f"{decided.count_selected:,} of {subject.all_units}, on {name}: {', '.join(rules)}"


def _rows_of(batch: Batch, decided: Decided) -> Ints:
    """The winners' rows. In a long table, a selected unit brings those of all its outcomes."""
    units, cells = len(batch.units), batch.cells
    if not decided.winners:
        return np.empty(0, int)
    if cells is None:
        return pd.unique(np.concatenate(list(decided.winners.values())))
    rows = []
    for outcome, winners in decided.winners.items():
        place = np.full(units, units)
        place[winners] = np.arange(len(winners))
        is_own = cells.outcome == outcome
        own = np.flatnonzero(
            (place[cells.unit] < units) & (is_own | (decided.selected is not None))
        )
        rows.append(own[np.lexsort((~is_own[own], place[cells.unit[own]]))])
    return np.concatenate(rows)
