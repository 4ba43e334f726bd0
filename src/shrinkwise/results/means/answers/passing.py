"""Thresholds: how many units pass on each outcome and which, and discoveries at a given rate."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, header
from shrinkwise.core.errors import check_fraction
from shrinkwise.data.arguments import ColumnsArgument, names_in
from shrinkwise.data.levels import find_outcome
from shrinkwise.estimates.posterior.selection import select_at_rate
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.results.means.answers.decided import Decided
from shrinkwise.results.means.answers.question import Question
from shrinkwise.results.means.answers.ranking import belonging, first_rows
from shrinkwise.results.means.answers.shortlist import (
    ABOVE,
    BELOW,
    MOST_NAMED,
    MOST_NAMED_OUTCOMES,
    SIDE_NAMES,
    Shortlist,
    passing,
)
from shrinkwise.results.means.answers.subject import Subject, largest, unit_rows
from shrinkwise.results.means.decisions import require_signs
from shrinkwise.results.means.thresholds import TARGET, Threshold
from shrinkwise.results.wording import agreeing, series
from shrinkwise.views.summary import Passage
from shrinkwise.views.text import format_chance, percent

_SAID, _SAID_WITHOUT_A_TABLE = 3, 10
_NOTABLE_ZEROS = 0.1  # with a larger share of exact zeros, chances and intervals visibly disagree


class Passing:
    """Each unit's chances of lying on either side of a threshold."""

    def __init__(self, subject: Subject, option: str, given: ColumnsArgument) -> None:
        self.subject, self.threshold = subject, Threshold(option, given, len(subject.outcomes))

    @cached_property
    def in_memory(self) -> tuple[Floats, Floats]:
        """The thresholds, and the chances (2, n, d), of units that are all at hand."""
        return _sides(self.subject.rule, self.threshold, header(self.subject.batches))

    def add_to(self, decided: Decided) -> None:
        """The words and, for units in memory, the winners."""
        subject, found = self.subject, self._shortlist()
        if len(subject.outcomes) == 1:
            decided.passages.append(self._of_one_outcome(found))
        else:
            decided.passages += self._of_several_outcomes(found)
        decided.values["clearly_above"], decided.values["clearly_below"] = (
            dict(zip(subject.rule.layout.outcomes, found.counts[side].tolist(), strict=True))
            for side in (ABOVE, BELOW)
        )
        decided.thresholds = _shared(subject, self.threshold) | decided.thresholds
        if isinstance(subject.batches, InMemory) and decided.selected is None:
            for at, chances in enumerate(self.in_memory[1][ABOVE].T):
                passed, named = np.flatnonzero(chances >= subject.rule.level), found.of(at, ABOVE)
                others = passed[np.argsort(-chances[passed], kind="stable")]
                decided.winners[at] = pd.unique(np.append(named["position"], others))

    def _shortlist(self) -> Shortlist:
        subject, rule, threshold = self.subject, self.subject.rule, self.threshold
        if isinstance(subject.batches, InMemory):
            return passing(rule, subject.batches.whole, *self.in_memory)
        return subject.gather(
            lambda batch: passing(rule, batch, *_sides(rule, threshold, batch)),
            Shortlist.merged,
        )

    def _of_one_outcome(self, found: Shortlist) -> Passage:
        subject, winners = self.subject, found.of(0, ABOVE)
        above, below = found.counts[[ABOVE, BELOW], 0].tolist()
        text = (
            f"{_among(subject, 0)}, {agreeing(above, 'is', 'are')} clearly above "
            f"{_described(subject, self.threshold, 0)}"
            f"{self._names(found, 0, ABOVE, _SAID)}; {agreeing(below, 'is', 'are')} clearly below"
            f"{self._names(found, 0, BELOW, _SAID)}; and "
            f"{agreeing(subject.count - above - below, 'is', 'are')} in doubt. {self._clearly} "
            f"In all, about {found.expected[0]:,.0f} should truly be above."
        )
        if winners.empty:
            return Passage(text)
        table = subject.shown(winners, _own_threshold(subject, self.threshold))
        table.insert(1, "Chance", winners["chance"].map(format_chance))
        key = f"Those clearly above, the furthest first. {first_rows(above)}"
        return Passage(text, table, key + _chance_key(subject, "above"))

    def _of_several_outcomes(self, found: Shortlist) -> list[Passage]:
        subject, (below, above) = self.subject, found.counts
        limits = [_described(subject, self.threshold, at) for at in subject.outcomes]
        names = [subject.outcome_name(at) for at in subject.outcomes]
        wins = [f"{count:,} on {name}" for count, name in zip(above, names, strict=True)]
        limit = described(subject, self.threshold)
        text = (
            f"Of {subject.all_units}, those clearly above {limit} number "
            f"{series(wins, shown=MOST_NAMED_OUTCOMES)}. {self._clearly}"
        )
        counts = {"Above": above, "Below": below, "In doubt": subject.count - above - below}
        counts["Expected above"] = found.expected
        table = pd.DataFrame({"Outcome": names} | counts).set_index("Outcome").map("{:,.0f}".format)
        if limit != limits[0]:
            table.insert(0, "Threshold", limits)
        key = (
            "Above and Below count the clear cases. Expected above is the number among all, "
            "those in doubt included."
        )
        lists = [
            Passage(
                f"On {names[at]}, {agreeing(above[at], 'is', 'are')} clearly above"
                f"{self._names(found, at, ABOVE, _SAID_WITHOUT_A_TABLE)} and "
                f"{agreeing(below[at], 'is', 'are')} clearly below"
                f"{self._names(found, at, BELOW, _SAID)}."
            )
            for at in subject.outcomes[:MOST_NAMED_OUTCOMES]
            if above[at] or below[at]
        ]
        return [Passage(text, table.reset_index(), key), *lists]

    def _names(self, found: Shortlist, outcome: int, side: int, shown: int) -> str:
        names = found.of(outcome, side)["name"].tolist()
        return f" ({series(names, int(found.counts[side, outcome]), shown)})" if names else ""

    @property
    def _clearly(self) -> str:
        return f"Clearly means a chance of at least {percent(self.subject.rule.level)}."


def add_discoveries(subject: Subject, question: Question, decided: Decided) -> None:
    """Select at a false discovery rate."""
    rule, spell, rate = subject.rule, question.spell, question.fdr
    assert rate is not None
    at = find_outcome(question.outcome, rule.layout.outcomes, spell("outcome"))
    threshold = discovery(subject, question)
    side = ABOVE if question.below is None else BELOW
    batch = header(subject.batches)
    limits = threshold.of(batch, rule.ensemble)
    chances = rule.ensemble.sides(batch.units, limits, selects=True)[side, :, at]
    chosen = np.flatnonzero(select_at_rate(1 - chances, rate))
    gaps = (rule.ensemble.estimates(batch.units) - limits)[chosen, at]
    chosen = chosen[largest(gaps if side == ABOVE else -gaps, len(chosen))]
    decided.select(at, chosen, subject.count)
    decided.values["expected_correct"] = float(chances[chosen].sum())
    decided.thresholds |= {at: shared[at]} if (shared := _shared(subject, threshold)) else {}

    claim = f"{SIDE_NAMES[side]} {_described(subject, threshold, at)}"
    text = discoveries_in_words(subject, at, threshold, len(chosen), rate)
    shown = chosen[:MOST_NAMED] if len(chosen) else np.argmax(chances, keepdims=True)
    rows = unit_rows(rule, batch, at, shown)
    rows["reference"] = np.broadcast_to(limits, batch.units.y.shape)[shown, at]
    table = subject.shown(rows, _own_threshold(subject, threshold))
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
        key = first_rows(len(chosen)) + _chance_key(subject, claim)
        passage = Passage(f"{text}: {series(names, len(chosen), _SAID)}. {sure}", table, key)
    decided.passages.append(passage)


def discovery(subject: Subject, question: Question) -> Threshold:
    """What a true value must lie beyond, on the side that the threshold's option names."""
    spell = question.spell
    side, given = (ABOVE, question.above) if question.below is None else (BELOW, question.below)
    if given is None:
        thresholds = f"{spell('above')} or {spell('below')}"
        require_signs(subject.rule.likelihood, spell("fdr"), thresholds)
    check_fraction("fdr", question.fdr, 0.1)
    return Threshold(SIDE_NAMES[side], 0.0 if given is None else given, len(subject.outcomes))


def discoveries_in_words(
    subject: Subject, outcome: int, threshold: Threshold, count: int, rate: float
) -> str:
    """How many were selected, and as what."""
    return (
        f"{_among(subject, outcome)}, {agreeing(count, 'is', 'are')} selected as "
        f"{threshold.option} {_described(subject, threshold, outcome)}, "
        f"at a false discovery rate of {percent(rate)}"
    )


def described(subject: Subject, threshold: Threshold) -> str:
    """The threshold of all outcomes, in words."""
    limits = {_described(subject, threshold, at) for at in subject.outcomes}
    return limits.pop() if len(limits) == 1 else "the threshold"


def _among(subject: Subject, outcome: int) -> str:
    return f"Of {subject.all_units} judged by {subject.measure(outcome)}"


def _chance_key(subject: Subject, claim: str) -> str:
    text, zeros = f"Chance is that of truly being {claim}", subject.rule.ensemble.zeros
    if zeros and zeros.expected_shares.max() > _NOTABLE_ZEROS:
        text += "; unlike the interval, it allows for effects of exactly 0"
    return f"{text}. {subject.key}"


def _sides(rule: ShrinkageRule, threshold: Threshold, batch: Batch) -> tuple[Floats, Floats]:
    ensemble = rule.ensemble
    limits = threshold.of(batch, ensemble)
    return limits, ensemble.sides(batch.units, limits)


def _own_threshold(subject: Subject, threshold: Threshold) -> str:
    """The heading of the units' thresholds, unless they share one."""
    return "" if _shared(subject, threshold) else "Threshold"


def _shared(subject: Subject, threshold: Threshold) -> dict[int, float]:
    """By outcome, if the threshold is a number."""
    if names_in(threshold.given) is not None or threshold.is_array_of_units:
        return {}
    return dict(enumerate(threshold.of(header(subject.batches), subject.rule.ensemble).tolist()))


def _described(subject: Subject, threshold: Threshold, outcome: int) -> str:
    if shared := _shared(subject, threshold):
        return f"{shared[outcome]:,.12g}"
    names = names_in(threshold.given)
    if names == (TARGET,):
        return "the value expected"
    return f"their own {names[outcome % len(names)]}" if names else "their own thresholds"
