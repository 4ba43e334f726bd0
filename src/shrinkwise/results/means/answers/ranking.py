"""Ranks, and the top or bottom units: who they are, and how many of them truly belong there."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import header
from shrinkwise.data.levels import find_outcome
from shrinkwise.results.means.answers.decided import Decided
from shrinkwise.results.means.answers.question import Question
from shrinkwise.results.means.answers.shortlist import (
    MOST_NAMED,
    MOST_NAMED_OUTCOMES,
    MOST_SAID,
    largest,
    unit_rows,
)
from shrinkwise.results.means.answers.subject import Subject
from shrinkwise.results.means.decisions import Decisions
from shrinkwise.results.means.selection import SIGNS
from shrinkwise.results.wording import series
from shrinkwise.views.result_columns import UnitResult
from shrinkwise.views.summary import Passage
from shrinkwise.views.text import format_chance, percent

_SHOWN_AT_AN_END = 5
_LEAST_ROUNDED = 3  # a smaller expected count keeps a decimal
_MEANINGS = {
    "rank": "the place of its estimate, 1 being the highest",
    "rank_lower": "the best place that its true value plausibly has",
    "rank_upper": "the worst place that its true value plausibly has",
    "rank_mean": "the place that its true value is expected to have",
}


def add_ranks(fit: Decisions, subject: Subject, question: Question, decided: Decided) -> None:
    """Rank the outcome that was named, or else all, and pick any ends that were asked for."""
    outcomes = list(subject.outcomes)
    if question.outcome is not None or question.selects:
        names = subject.rule.layout.outcomes
        outcomes = [find_outcome(question.outcome, names, question.spell("outcome"))]
    estimates = subject.rule.ensemble.estimates(header(subject.batches).units)
    for end, count in question.ends.items():
        decided.meanings[f"prob_{end}"] = f"the chance that it truly is in the {end} {count:,}"
    decided.meanings |= _MEANINGS
    results: list[UnitResult] = []
    for at in outcomes:
        ranks = fit.ranks(subject.rule.layout.outcomes[at], **question.ends)
        results += [UnitResult(part, at, own.to_numpy()) for part, own in ranks.items()]
        ranking = _Ranking(subject, at, ranks, estimates[:, at])
        if question.ends:
            _add_ends(ranking, question.ends, decided)
        elif at in outcomes[:MOST_NAMED_OUTCOMES]:
            decided.passages.append(ranking.both_ends(math.ceil(_SHOWN_AT_AN_END / len(outcomes))))
    decided.results.append(lambda _: results)


class _Ranking:
    """That of one outcome."""

    def __init__(
        self, subject: Subject, outcome: int, ranks: pd.DataFrame, estimate: Floats
    ) -> None:
        self.subject, self.outcome, self.ranks, self.estimate = subject, outcome, ranks, estimate

    def end(self, end: str, count: int) -> Ints:
        """The units at the top or the bottom, from the outermost in."""
        return largest(SIGNS[end] * self.estimate, count)

    def chosen(self, end: str, chosen: Ints) -> Passage:
        """Who they are, and how many of them are expected to belong there."""
        subject, count = self.subject, len(chosen)
        chances = self.ranks[f"prob_{end}"].to_numpy()[chosen]
        table = self._table(chosen[:MOST_NAMED])
        table.insert(1, "Chance", [format_chance(each) for each in chances[:MOST_NAMED]])
        names, measure = table["Name"].tolist(), subject.measure(self.outcome)
        if count == 1:
            text = (
                f"{names[0]} is at the {end} of the {subject.all_units} by {measure}, and has a "
                f"{format_chance(chances[0])} chance of truly belonging there."
            )
        else:
            text = (
                f"The {end} {count:,} of {subject.all_units} by {measure} "
                f"{'are' if count <= MOST_SAID else 'start with'} {series(names[:MOST_SAID])}. "
                f"{belonging(chances)} truly belong there; a random pick would get "
                f"{_rounded(count**2 / subject.count)}."
            )
        if (np.delete(self.estimate, chosen) == self.estimate[chosen[-1]]).any():
            text += " Others tie with the last of them, and the order of the rows broke the tie."
        key = f"Chance is that of truly being in the {end} {count:,}. {self._key}"
        return Passage(text, table, first_rows(count) + key)

    def both_ends(self, count: int) -> Passage:
        """The first and the last few, and how far ranks can be trusted."""
        subject, ranks = self.subject, self.ranks
        if np.ptp(self.estimate) == 0:
            measure = subject.measure(self.outcome)
            return Passage(f"The data give no order by {measure}: all estimates are equal.")
        top, bottom = self.end("top", count), self.end("bottom", count)[::-1]
        table = self._table(pd.unique(np.concatenate([top, bottom])))
        first, last = table.iloc[0], table.iloc[-1]
        places = round(float((ranks["rank_upper"] - ranks["rank_lower"]).median())) + 1
        text = (
            f"Of {subject.all_units}, {first['Name']} ranks first by "
            f"{subject.measure(self.outcome)} (true rank {first['True rank']}) and {last['Name']} "
            f"last ({last['True rank']}). A typical {subject.noun}'s true rank could be any of "
            f"{places:,} places."
        )
        return Passage(text, table, f"The first and the last. {self._key}")

    def _table(self, positions: Ints) -> pd.DataFrame:
        subject, own = self.subject, self.ranks.iloc[positions]
        batch = header(subject.batches)
        table = subject.shown(unit_rows(subject.rule, batch, self.outcome, positions))
        limits = zip(own["rank_lower"], own["rank_upper"], strict=True)
        table["True rank"] = [f"{a:,}" if a == b else f"{a:,} to {b:,}" for a, b in limits]
        return table

    @property
    def _key(self) -> str:
        sure = percent(self.subject.rule.level)
        return f"{self.subject.key} True rank is a {sure} interval too, with 1 the highest."


def _add_ends(ranking: _Ranking, ends: dict[str, int], decided: Decided) -> None:
    chosen = {end: ranking.end(end, count) for end, count in ends.items()}
    decided.passages += [ranking.chosen(end, own) for end, own in chosen.items()]
    everyone = pd.unique(np.concatenate(list(chosen.values())))
    decided.select(ranking.outcome, everyone, ranking.subject.count)
    chances = np.zeros(ranking.subject.count)
    for end, own in chosen.items():
        chances[own] += ranking.ranks[f"prob_{end}"].to_numpy()[own]
    # Ends that overlap cover every rank, so a unit in both is sure to belong in one.
    decided.values["expected_correct"] = float(np.minimum(chances, 1).sum())


def belonging(chances: Floats) -> str:
    """Such as "About 5 of these 20": the expected number of the chosen that are right."""
    expected, count = float(chances.sum()), len(chances)
    if round(expected) == count:
        return f"All or nearly all of these {count:,}"
    return f"{_rounded(expected).capitalize()} of these {count:,}"


def first_rows(count: int) -> str:
    """What starts the key of a list that may have been cut."""
    return f"The first {MOST_NAMED} are shown. " if count > MOST_NAMED else ""


def _rounded(expected: float) -> str:
    if expected >= _LEAST_ROUNDED:
        return f"about {expected:,.0f}"
    return f"about {round(expected, 1):g}" if round(expected, 1) else "almost none"
