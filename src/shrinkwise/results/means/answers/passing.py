"""Thresholds: how many units pass on each outcome, and which."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, header
from shrinkwise.data.arguments import ColumnsArgument
from shrinkwise.estimates.posterior.ensemble import ABOVE, BELOW
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.results.means.answers.decided import Decided
from shrinkwise.results.means.answers.ranking import first_rows
from shrinkwise.results.means.answers.shortlist import (
    MOST_NAMED_OUTCOMES,
    MOST_SAID,
    Shortlist,
    passing,
)
from shrinkwise.results.means.answers.subject import Subject
from shrinkwise.results.means.answers.threshold_words import (
    among_units,
    chance_key,
    shared_thresholds,
    threshold_heading,
    threshold_in_words,
    thresholds_in_words,
)
from shrinkwise.results.means.thresholds import Threshold
from shrinkwise.results.wording import agreeing, series
from shrinkwise.views.summary import Passage
from shrinkwise.views.text import format_chance, percent

_SAID_WITHOUT_A_TABLE = 10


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
        decided.passages += self._in_words(found)
        decided.values["clearly_above"], decided.values["clearly_below"] = (
            dict(zip(subject.rule.layout.outcomes, found.counts[side].tolist(), strict=True))
            for side in (ABOVE, BELOW)
        )
        decided.thresholds = shared_thresholds(subject, self.threshold) | decided.thresholds
        if isinstance(subject.batches, InMemory) and decided.selected is None:
            for at, chances in enumerate(self.in_memory[1][ABOVE].T):
                passed, named = np.flatnonzero(chances >= subject.rule.level), found.of(at, ABOVE)
                others = passed[np.argsort(-chances[passed], kind="stable")]
                decided.winners[at] = pd.unique(np.append(named["position"], others))

    def passages(self) -> list[Passage]:
        """The words alone."""
        return self._in_words(self._shortlist())

    @property
    def is_at_zero(self) -> bool:
        """Whether it asks for the sign of every outcome."""
        shared = shared_thresholds(self.subject, self.threshold)
        return bool(shared) and not any(shared.values())

    def _in_words(self, found: Shortlist) -> list[Passage]:
        if len(self.subject.outcomes) == 1:
            return [self._of_one_outcome(found)]
        return self._of_several_outcomes(found)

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
            f"{among_units(subject, 0)}, {agreeing(above, 'is', 'are')} clearly above "
            f"{threshold_in_words(subject, self.threshold, 0)}"
            f"{self._names(found, 0, ABOVE, MOST_SAID)}; "
            f"{agreeing(below, 'is', 'are')} clearly below"
            f"{self._names(found, 0, BELOW, MOST_SAID)}; and "
            f"{agreeing(subject.count - above - below, 'is', 'are')} in doubt. {self._clearly} "
            f"In all, about {found.expected[0]:,.0f} should truly be above."
        )
        if winners.empty:
            return Passage(text)
        table = subject.shown(winners, threshold_heading(subject, self.threshold))
        table.insert(1, "Chance", winners["chance"].map(format_chance))
        key = f"Those clearly above, the furthest first. {first_rows(above)}"
        return Passage(text, table, key + chance_key(subject, "above"))

    def _of_several_outcomes(self, found: Shortlist) -> list[Passage]:
        subject, (below, above) = self.subject, found.counts
        limits = [threshold_in_words(subject, self.threshold, at) for at in subject.outcomes]
        names = [subject.outcome_name(at) for at in subject.outcomes]
        wins = [f"{count:,} on {name}" for count, name in zip(above, names, strict=True)]
        limit = thresholds_in_words(subject, self.threshold)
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
                f"{self._names(found, at, BELOW, MOST_SAID)}."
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


def _sides(rule: ShrinkageRule, threshold: Threshold, batch: Batch) -> tuple[Floats, Floats]:
    ensemble = rule.ensemble
    limits = threshold.of(batch, ensemble)
    return limits, ensemble.sides(batch.units, limits)
