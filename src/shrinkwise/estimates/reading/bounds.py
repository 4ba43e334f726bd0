"""The limits that a column's values show, such as no negative spend or at most five stars."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.reading.numbers import LARGEST

# An extreme is the end of a scale if so many values, and so large a share of them, sit on it.
_LEAST_PILE, _LEAST_PILE_SHARE = 3, 0.002
_VALUES_FOR_A_SIGN = 10  # so many values of one sign are no accident


@dataclass(frozen=True)
class Extremes:
    """Each column's least and greatest value, and how many values are known to equal each."""

    count: Floats
    low: Floats
    at_low: Floats
    high: Floats
    at_high: Floats

    @classmethod
    def of(cls, values: Floats, copies: Floats | None = None) -> Extremes:
        """From values (n, d), NaN where missing. Each may stand for `copies` equal ones."""

        def tally(where: np.ndarray) -> Floats:
            if copies is None:
                return np.array([np.count_nonzero(column) for column in where.T], float)
            return np.where(where, copies, 0).sum(axis=0)

        low = np.fmin.reduce(values, axis=0, initial=np.inf)
        high = np.fmax.reduce(values, axis=0, initial=-np.inf)
        return cls(tally(~np.isnan(values)), low, tally(values == low), high, tally(values == high))

    def __add__(self, other: Extremes) -> Extremes:
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        both = self, other
        return Extremes(
            self.count + other.count,
            low,
            np.sum([np.where(each.low == low, each.at_low, 0) for each in both], axis=0),
            high,
            np.sum([np.where(each.high == high, each.at_high, 0) for each in both], axis=0),
        )

    def bounds(self) -> Bounds:
        """A pile of values on an extreme bounds the scale. So do 0 and 1, if none is beyond."""
        pile = np.maximum(_LEAST_PILE, _LEAST_PILE_SHARE * self.count)
        is_many = self.count >= _VALUES_FOR_A_SIGN
        is_positive = (self.low == 0) | ((self.low > 0) & is_many)
        is_negative = (self.high == 0) | ((self.high < 0) & is_many)
        is_share = is_positive & is_many & (self.high <= 1) & (self.high > 1 / 2)
        low = np.select([self.at_low >= pile, is_positive], [self.low, 0.0], -np.inf)
        high = np.select([self.at_high >= pile, is_negative, is_share], [self.high, 0, 1], np.inf)
        return Bounds(low, high)


@dataclass(frozen=True)
class Bounds:
    """(d,) each: what the true values lie between."""

    low: Floats
    high: Floats

    @classmethod
    def none(cls, outcomes: int) -> Bounds:
        """The whole line."""
        return cls(np.full(outcomes, -np.inf), np.full(outcomes, np.inf))

    @property
    def support(self) -> tuple[float, float]:
        """The bounds that hold for every outcome."""
        return float(self.low.min()), float(self.high.max())

    def clip(self, values: Floats, raw: Floats) -> Floats:
        """Results (..., n, d). A new unit whose `raw` value is beyond a bound refutes it."""
        if np.isinf(self.low).all() and np.isinf(self.high).all():
            return values
        low = np.where(raw < self.low, -np.inf, self.low)
        return np.clip(values, low, np.where(raw > self.high, np.inf, self.high))

    def saved(self) -> list[Json]:
        """For each outcome, with null for no bound."""
        return [
            {"low": low if low > -np.inf else None, "high": high if high < np.inf else None}
            for low, high in zip(self.low, self.high, strict=True)
        ]

    @classmethod
    def restored(cls, saved: Field, outcomes: int) -> Bounds:
        """The inverse of `saved`."""
        bounds = cls.none(outcomes)
        for outcome, each in enumerate(saved.items(outcomes)):
            if low := each.optional("low"):
                bounds.low[outcome] = low.number(-LARGEST, LARGEST)
            if high := each.optional("high"):
                bounds.high[outcome] = high.number(max(bounds.low[outcome], -LARGEST), LARGEST)
        return bounds
