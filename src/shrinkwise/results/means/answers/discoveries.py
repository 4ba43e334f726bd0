"""The units that are selected at a false discovery rate."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.blocks import header
from shrinkwise.data.levels import find_outcome
from shrinkwise.estimates.posterior.selection import select_at_rate
from shrinkwise.results.means.answers.decided import Decided
from shrinkwise.results.means.answers.question import Question
from shrinkwise.results.means.answers.ranking import belonging, first_rows
from shrinkwise.results.means.answers.shortlist import (
    MOST_NAMED,
    MOST_SAID,
    largest,
    unit_rows,
)
from shrinkwise.results.means.answers.subject import Subject
from shrinkwise.results.means.answers.threshold_words import (
    among_units,
    chance_key,
    shared_thresholds,
    threshold_heading,
    threshold_in_words,
)
from shrinkwise.results.means.selection import SIGNS, false_chances
from shrinkwise.results.means.thresholds import Threshold
from shrinkwise.results.wording import agreeing, series
from shrinkwise.views.summary import Passage
from shrinkwise.views.text import format_chance, percent


def add_discoveries(subject: Subject, question: Question, decided: Decided) -> None:
    """Select at a false discovery rate."""
    rule, spell, rate = subject.rule, question.spell, question.fdr
    assert rate is not None
    at = find_outcome(question.outcome, rule.layout.outcomes, spell("outcome"))
    threshold, batch = question.discovery(rule), header(subject.batches)
    limits = threshold.of(batch, rule.ensemble)
    false = false_chances(rule.ensemble, batch, at, threshold)
    chances, chosen = 1 - false, np.flatnonzero(select_at_rate(false, rate))
    gaps = (rule.ensemble.estimates(batch.units) - limits)[chosen, at]
    chosen = chosen[largest(SIGNS[threshold.option] * gaps, len(chosen))]
    decided.select(at, chosen, subject.count)
    decided.values["expected_correct"] = float(chances[chosen].sum())
    if shared := shared_thresholds(subject, threshold):
        decided.thresholds[at] = shared[at]

    claim = f"{threshold.option} {threshold_in_words(subject, threshold, at)}"
    text = discoveries_in_words(subject, at, threshold, len(chosen), rate)
    shown = chosen[:MOST_NAMED] if len(chosen) else np.argmax(chances, keepdims=True)
    rows = unit_rows(rule, batch, at, shown)
    rows["reference"] = np.broadcast_to(limits, batch.units.y.shape)[shown, at]
    table = subject.shown(rows, threshold_heading(subject, threshold))
    table.insert(1, "Chance", [format_chance(each) for each in chances[shown]])
    names, best = table["Name"].tolist(), table["Chance"].iloc[0]
    if not len(chosen):
        passage = Passage(f"{text}. The nearest is {names[0]}, with a {best} chance.")
    else:
        sure = (
            f"{belonging(chances[chosen])} truly are."
            if chosen[1:].size
            else f"Its chance is {best}."
        )
        key = first_rows(len(chosen)) + chance_key(subject, claim)
        passage = Passage(f"{text}: {series(names, len(chosen), MOST_SAID)}. {sure}", table, key)
    decided.passages.append(passage)


def discoveries_in_words(
    subject: Subject, outcome: int, threshold: Threshold, count: int, rate: float
) -> str:
    """How many were selected, and as what."""
    return (
        f"{among_units(subject, outcome)}, {agreeing(count, 'is', 'are')} selected as "
        f"{threshold.option} {threshold_in_words(subject, threshold, outcome)}, "
        f"at a false discovery rate of {percent(rate)}"
    )
