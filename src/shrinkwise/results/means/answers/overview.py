"""The answer if no decision is asked for: what is typical, the spread, and who stands out."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Ints
from shrinkwise.estimates.pooling.inference import OutcomeInference, PooledEffect, PooledInference
from shrinkwise.estimates.posterior.ensemble import ABOVE, BELOW
from shrinkwise.results.means.answers.shortlist import (
    MOST_NAMED_OUTCOMES,
    MOST_SAID,
    SIDE_NAMES,
    BatchValues,
    Shortlist,
    standing_out,
)
from shrinkwise.results.means.answers.subject import Subject
from shrinkwise.results.wording import about_share, counted, series, span, with_interval
from shrinkwise.views.summary import Passage
from shrinkwise.views.text import format_apart, percent

_SHOWN_ON_A_SIDE = 5  # with one outcome; with two it is 2 each, and with more, 1


@dataclass(frozen=True)
class Overview:
    """A fit in a few sentences.

    `ratios` says for each outcome what its estimates are the logarithms of, if anything.
    """

    subject: Subject
    values: BatchValues
    pooled: PooledInference | None
    ratios: list[str | None]
    is_prediction: bool

    def typical(self) -> list[Passage]:
        """The centre and the spread. A model of format 1 has neither."""
        subject, pooled = self.subject, self.pooled
        if pooled is None:
            return []
        fitted = counted(subject.rule.fitted_units, subject.noun)
        opening = f"Across the {fitted}"
        if self.is_prediction:
            opening += " that the model was fitted to"
        elif subject.rule.fitted_units < subject.count:
            opening += " with data"
        if len(pooled.outcomes) > 1:
            return [self._by_outcome(pooled, opening)]
        return [Passage(f"{opening}, {self._centre(pooled)} {self._spread(pooled.outcomes[0])}")]

    def standing_out(self) -> Passage:
        """How many are clearly above and below, and the furthest of them."""
        subject, found = self.subject, self._shortlist
        reference = self._reference
        if found.rows.empty and not found.counts.any():
            none = f"None of the {subject.all_units} clearly differs"
            if subject.count == 1:
                none = f"This {subject.noun} does not clearly differ"
            return Passage(f"{none} from {reference}.")
        if len(subject.outcomes) == 1:
            text = f"Of the {subject.all_units}, {self._side(ABOVE, f' {reference}')}, and "
            text += f"{self._side(BELOW, '')}."
        else:
            counts = [
                f"on {subject.outcome_name(at)}, {self._count(at, ABOVE)} above and "
                f"{self._count(at, BELOW)} below"
                for at in subject.outcomes[:MOST_NAMED_OUTCOMES]
            ]
            text = f"Of the {subject.all_units}, these clearly differ from {reference}: "
            text += "; ".join(counts) + "."
        return Passage(text, *self._furthest())

    def named_rows(self) -> pd.DataFrame:
        """The `unit_rows` of those that stand out, the furthest first."""
        return self._shortlist.rows.sort_values("gap", ascending=False, kind="stable")

    def named_units(self) -> dict[int, Ints]:
        """By outcome, the positions of those that stand out, the furthest first."""
        rows = self.named_rows()
        return {at: own["position"].to_numpy() for at, own in rows.groupby("outcome")}

    @property
    def _has_covariates(self) -> bool:
        return self.subject.rule.layout.design is not None

    @property
    def _has_one_centre(self) -> bool:
        centre = self.subject.rule.layout.centre
        return self.pooled is not None and not (self._has_covariates or (centre and centre.factors))

    @property
    def _another(self) -> str:
        noun = self.subject.noun
        return f"a {noun} with average covariates" if self._has_covariates else f"another {noun}"

    @property
    def _reference(self) -> str:
        if not (self.pooled and self._has_one_centre):
            return "the value expected"
        return "the typical value" if self.pooled.terms else "the value shrunk toward"

    @cached_property
    def _shortlist(self) -> Shortlist:
        subject, typical, half_widths = self.subject, None, np.zeros(1)
        if self.pooled:
            centre, lower, upper = np.transpose([each.effect for each in self.pooled.outcomes])
            typical = centre if self._has_one_centre else None
            half_widths = (upper - lower) / 2
        of_batch = partial(
            standing_out,
            subject.rule,
            self.values,
            typical=typical,
            half_widths=np.nan_to_num(half_widths),
            all_units=subject.count,
        )
        return subject.gather(of_batch, Shortlist.merged)

    def _centre(self, pooled: PooledInference) -> str:
        found, measure, ratio = pooled.outcomes[0], self.subject.measure(0), self.ratios[0]
        value = with_interval(*found.effect, self.subject.rule.level)
        if not pooled.terms:
            return f"the {measure} was shrunk toward {value}, as asked."
        text = f"the typical {measure} is {value}"
        if ratio:
            text += f"; the {ratio} is {with_interval(*_exponentials(found.effect))}"
        spans_zero = found.heterogeneity.new_lower < 0 < found.heterogeneity.new_upper
        if (ratio or spans_zero) and found.freedom:
            text += f", which is {_against_zero(found.effect)} {1 if ratio else 0}"
        return f"{text}."

    def _spread(self, found: OutcomeInference) -> str:
        noun, spread = self.subject.noun, found.heterogeneity
        if not found.freedom:
            return "The covariates leave nothing to measure the real spread by."
        beyond = " beyond what the model expects of them" if self._has_covariates else ""
        verdict = f"The {noun}s really differ{beyond}"
        if not _differ(found):
            verdict = f"The data do not establish that the {noun}s really differ{beyond}"
        limits = spread.new_lower, spread.new_upper
        where = "between {} and {}".format(*format_apart(limits))
        if ratio := self.ratios[0]:
            where += f" ({ratio} {span(*_exponentials(limits))})"
        sure = percent(self.subject.rule.level)
        return f"{verdict}: the true value of {self._another} has a {sure} chance of lying {where}."

    def _by_outcome(self, pooled: PooledInference, opening: str) -> Passage:
        subject, sure = self.subject, percent(self.subject.rule.level)
        rows = [
            (
                subject.outcome_name(at),
                with_interval(*found.effect),
                span(found.heterogeneity.new_lower, found.heterogeneity.new_upper)
                if found.freedom
                else "unknown",
                "yes" if _differ(found) else "not shown",
            )
            for at, found in enumerate(pooled.outcomes)
        ]
        differing = [
            row[0] for row, found in zip(rows, pooled.outcomes, strict=True) if _differ(found)
        ]
        beyond = " beyond what the model expects" if self._has_covariates else ""
        text = f"{opening}, no outcome shows real differences{beyond}."
        if differing:
            which = "every outcome" if len(differing) == len(rows) else series(differing)
            text = f"{opening}, the true values really differ{beyond} on {which}."
        typical = f"the centre, with its {sure} interval" if pooled.terms else "the centre given"
        key = (
            f"Typical is {typical}. The true value of {self._another} has a {sure} chance of lying "
            "in the real spread. Really differ says whether the data rule out no spread at all."
        )
        columns = ["Outcome", "Typical", "Real spread", "Really differ"]
        return Passage(text, pd.DataFrame(rows, columns=columns), key)

    def _count(self, outcome: int, side: int) -> str:
        found = self._shortlist
        count = int(found.counts[side, outcome])
        if found.examined == self.subject.count:
            return f"{count:,}" if count else "none"
        return about_share(count / found.examined)

    def _side(self, side: int, reference: str) -> str:
        found = self._shortlist
        count, is_exact = found.counts[side, 0], found.examined == self.subject.count
        verb = "is" if is_exact and count <= 1 else "are"
        text = f"{self._count(0, side)} {verb} clearly {SIDE_NAMES[side]}{reference}"
        names = found.of(0, side)["name"].tolist()[:MOST_SAID]
        if not names:
            return text
        lead = "" if is_exact and count == len(names) else "furthest: "
        return f"{text} ({lead}{series(names)})"

    def _furthest(self) -> tuple[pd.DataFrame | None, str]:
        subject, found = self.subject, self._shortlist
        if found.rows.empty:
            return None, ""
        each = math.ceil(_SHOWN_ON_A_SIDE / len(subject.outcomes) ** 2)
        rows = found.rows.groupby(["outcome", "side"]).head(each)
        rows = rows.assign(lead=rows["estimate"] - rows["reference"])
        rows = rows.sort_values(["outcome", "lead"], ascending=[True, False], kind="stable")
        table, key = subject.shown(rows, "" if self._has_one_centre else "Expected"), subject.key
        if not self._has_one_centre:
            key += " Expected is what the model predicts without those data."
        clearly = f"allowing for the doubt in both numbers, at {percent(subject.rule.level)}"
        return table, f"The furthest are shown. Clearly means still apart after {clearly}. {key}"


def _against_zero(effect: PooledEffect) -> str:
    if effect.lower <= 0 <= effect.upper:
        return "not clearly different from"
    return "clearly above" if effect.lower > 0 else "clearly below"


def _differ(found: OutcomeInference) -> bool:
    """Whether the interval for the spread excludes none at all."""
    return found.heterogeneity.tau_lower > 0


def _exponentials(logarithms: tuple[float, ...]) -> list[float]:
    with np.errstate(over="ignore"):
        return np.exp(logarithms).tolist()
