"""A selection among the units of a Dask frame, in words. It comes without ranks."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools
from shrinkwise.data.levels import find_outcome
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.results.means.answers.decided import Decided
from shrinkwise.results.means.answers.discoveries import discoveries_in_words
from shrinkwise.results.means.answers.question import Question
from shrinkwise.results.means.answers.ranking import first_rows
from shrinkwise.results.means.answers.shortlist import MOST_NAMED, MOST_SAID, furthest
from shrinkwise.results.means.answers.subject import Subject
from shrinkwise.results.means.selection import SIGNS, Selection, checked_ends
from shrinkwise.results.means.thresholds import Threshold
from shrinkwise.results.wording import series
from shrinkwise.views.summary import Passage


def add_selection(subject: Subject, question: Question, decided: Decided) -> None:
    """Those at either end or at both, or else the discoveries."""
    batches, ensemble = subject.batches, subject.rule.ensemble
    at = find_outcome(question.outcome, subject.rule.layout.outcomes, question.spell("outcome"))
    selections = []
    for end, count in checked_ends(subject.count, **question.ends).items():
        selections.append(Selection.at_end(batches, ensemble, at, end, count))
        rows = _first(subject, at, selections[-1], Threshold(end, 0.0, len(subject.outcomes)))
        text = f"The {end} {count:,} of {subject.all_units} by {subject.measure(at)}"
        decided.passages.append(_named(subject, text, rows, count))
    if question.fdr is not None:
        threshold = question.discovery(subject.rule)
        selections.append(
            found := Selection.at_rate(batches, ensemble, at, threshold, question.fdr)
        )
        decided.values["expected_correct"] = correct = found.count - found.cutoff.sum_below
        text = discoveries_in_words(subject, at, threshold, found.count, question.fdr)
        rows, sure = _first(subject, at, found, threshold), f" About {correct:,.0f} truly are."
        decided.passages.append(_named(subject, text, rows, found.count, sure))

    def is_selected(batch: Batch) -> Bools:
        return np.logical_or.reduce([each.of(batch) for each in selections])

    count = selections[0].count
    if len(selections) > 1:  # the ends may overlap
        count = subject.gather(lambda batch: int(np.count_nonzero(is_selected(batch))), int.__add__)
    decided.select_lazily(at, is_selected, count)


def _first(subject: Subject, outcome: int, selection: Selection, origin: Threshold) -> pd.DataFrame:
    """The selected units that lie furthest from `origin`."""
    ensemble = subject.rule.ensemble

    def lead(batch: Batch) -> np.ndarray:
        gaps = (ensemble.estimates(batch.units) - origin.of(batch, ensemble))[:, outcome]
        return np.where(selection.of(batch), SIGNS[origin.option] * gaps, np.nan)

    return furthest(subject, outcome, lead, MOST_NAMED)


def _named(subject: Subject, text: str, rows: pd.DataFrame, count: int, end: str = "") -> Passage:
    if not count:
        return Passage(f"{text}.")
    names, key = series(rows["name"].tolist(), count, MOST_SAID), first_rows(count) + subject.key
    return Passage(f"{text}: {names}.{end}", subject.shown(rows), key)
