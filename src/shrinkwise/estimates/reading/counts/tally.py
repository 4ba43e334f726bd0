"""Counts beside their sizes, and how far chance alone would scatter them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.estimates.reading.counts.suppression import reported
from shrinkwise.estimates.units import Units


@dataclass(frozen=True)
class CountTally:
    """Arrays are (units, outcomes). Rates are per `per` of the size."""

    counts: Floats  # NaN where missing or suppressed
    sizes: Floats  # the trials or the exposure
    is_binomial: bool
    per: float = 1.0
    fixed_rates: Floats | None = None  # (outcomes,) if the user chose what to shrink toward

    @classmethod
    def of(cls, units: Units, counts: str, sizes: str, is_binomial: bool) -> CountTally:
        """From the statistics with these names."""
        known = np.where(units.seen, reported(units, counts), np.nan)
        return cls(known, np.array(units.statistics[sizes]), is_binomial)

    def per_multiple(self, per: float) -> CountTally:
        """With sizes that were in multiples of `per` back in the table's own units."""
        return replace(self, sizes=self.sizes * per, per=per)

    def describe_per(self) -> str:
        """Words to follow "rate"."""
        return "" if self.per == 1 else f" per {self.per:,.12g}"

    def reference_rate(self, outcome: int, estimates: Floats) -> float:
        """The fixed rate, or that of all units pooled, with `estimates` for unknown counts."""
        if self.fixed_rates is not None:
            return float(self.fixed_rates[outcome])
        counts, sizes = self.counts[:, outcome], self.sizes[:, outcome]
        filled = np.where(np.isnan(counts), estimates * sizes, counts * self.per)
        return float(filled[sizes > 0].sum() / sizes[sizes > 0].sum())

    def limits(self, sizes: Floats, rate: float, level: float) -> Floats:
        """(2, n): the counts beyond which each exact tail is at most (1 − level) / 2."""
        law = self._law(sizes, rate)
        return np.array([law.ppf((1 - level) / 2), law.ppf((1 + level) / 2)])

    def outside(self, outcome: int, rate: float, level: float) -> Ints:
        """The units beyond the limits, the least likely first."""
        known = np.flatnonzero(~np.isnan(self.counts[:, outcome]))
        counts, sizes = self.counts[known, outcome], self.sizes[known, outcome]
        law = self._law(sizes, rate)
        tail = np.minimum(law.cdf(counts), law.sf(counts - 1))
        beyond = np.flatnonzero(tail < (1 - level) / 2)
        return known[beyond[np.argsort(tail[beyond], kind="stable")]]

    def _law(self, sizes: Floats, rate: float) -> Any:
        from scipy.stats import binom, poisson  # which are slow to import

        return binom(sizes, rate) if self.is_binomial else poisson(sizes * rate / self.per)
