"""A change in the linear predictor, in the units of the user's response."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shrinkwise.formula.inverse import Inverse
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.glm.families import BINOMIAL
from shrinkwise.views.text import format_apart


@dataclass(frozen=True)
class EffectScale:
    """`subject` is what the terms act on. They add to it, or else multiply it."""

    subject: str
    multiplies: bool

    @classmethod
    def of(cls, fitted: FittedRegression, response: str) -> EffectScale:
        """Effects on a logarithm, be it the link or the user's own, are given as factors."""
        outcome = fitted.outcome
        if outcome and outcome.family is BINOMIAL:
            event = f"that {outcome.label} is {outcome.levels[1]}" if outcome.levels else None
            return cls(f"the odds {event or f'of {outcome.label}'}", multiplies=True)
        if outcome:
            return cls(f"the {'rate' if outcome.exposure else 'count'} of {outcome.label}", True)
        inverse = Inverse.of(fitted.rows.reader.roles.response, fitted.working.design.scalings)
        if inverse.steps == (np.exp,) and response == f"log({inverse.original.label})":
            return cls(inverse.original.label, multiplies=True)
        return cls(response, multiplies=False)

    def shown(self, changes: Sequence[float]) -> list[str]:
        """Such as "+3.1" or "×1.25", all to the same decimals."""
        if self.multiplies:
            with np.errstate(over="ignore"):
                return [f"×{text}" for text in format_apart(np.exp(changes).tolist())]
        texts = format_apart(changes)
        return [f"+{text}" if each > 0 else text for each, text in zip(changes, texts, strict=True)]

    def as_noun(self, change: float) -> str:
        """Such as "a fall of 3.1 in hours" or "1.25 times the wage"."""
        if self.multiplies:
            subject = self.subject.removeprefix("the ")
            return f"{self.shown([change])[0].removeprefix('×')} times the {subject}"
        size = format_apart([abs(change)])[0]
        return f"a {'rise' if change > 0 else 'fall'} of {size} in {self.subject}"

    def as_verb(self, change: float) -> str:
        """Such as "falls by 3.1" or "rises (×1.25)"."""
        verb = "rises" if change > 0 else "falls"
        if self.multiplies:
            return f"{verb} ({self.shown([change])[0]})"
        return f"{verb} by {format_apart([abs(change)])[0]}"
