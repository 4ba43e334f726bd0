"""What the likelihoods of successes in trials share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.errors import ShrinkwiseError, warn
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.counts.suppression import is_suppressed
from shrinkwise.estimates.reading.counts.tally import CountTally
from shrinkwise.estimates.reading.counts.trials import CountColumns
from shrinkwise.estimates.units import Units

DEFAULT_ADDED_COUNT = 0.25

# The arcsine is biased if more than this share of the counts are within one of 0 or of the trials.
# Categories lose more by being fitted separately, and so bear more.
_RARE_SHARE, _RARE_SHARE_OF_CATEGORIES = 0.1, 1 / 3
# With more than this share of the counts at one end, it mostly measures the trials, not the rate.
_EMPTY_SHARE = 0.75
_SUM_MARGIN = 1e-15  # keeps rounding from carrying a sum of rates past 1
# 1 / (4 · trials) overstates the arcsine's variance below this many trials, which matters if such
# units hold more than this share of the noise.
_FEW_TRIALS, _TOLERATED_NOISE_SHARE = 10, 0.1


class CountTotals(NamedTuple):
    """What decides how counts are modelled."""

    observed: Floats  # (d,)
    rare: Floats  # (d,) units with at most one success, or at most one failure
    at_ends: Floats  # (2, d) units with no success, and with no failure
    remainder: float  # trials in no category, over units with every count
    complete: int
    repeated: int  # units with data from more than one trial

    @classmethod
    def of(cls, units: Units) -> CountTotals:
        """The totals of one block."""
        seen, successes, trials = units.seen, *successes_and_trials(units)
        rare = seen & (np.minimum(successes, trials - successes) <= 1)
        is_complete = (seen & ~is_suppressed(units)).all(axis=1)
        remainder = (trials[:, 0] - successes.sum(axis=1))[is_complete]
        return cls(
            np.count_nonzero(seen, axis=0),
            np.count_nonzero(rare, axis=0),
            np.count_nonzero([seen & (successes == 0), seen & (successes == trials)], axis=1),
            remainder.sum(),
            len(remainder),
            int(np.count_nonzero(seen.any(axis=1) & (trials[:, 0] > 1))),
        )

    @property
    def exhaustive(self) -> bool:
        """Whether several categories account for every trial."""
        return bool(len(self.observed) > 1 and self.complete > 0 and self.remainder == 0)

    @property
    def is_rare(self) -> bool:
        """Whether the arcsine would be biased."""
        share = _RARE_SHARE if len(self.rare) == 1 else _RARE_SHARE_OF_CATEGORIES
        return bool((self.rare > share * self.observed).any())

    @property
    def is_nearly_empty(self) -> bool:
        """Whether the arcsine would be of no use, because nearly all counts are at one end."""
        return bool((self.at_ends > _EMPTY_SHARE * self.observed).any())

    def need_exact_likelihood(self, is_default: bool) -> bool:
        """If events are rare, for the default; or far too rare for any method."""
        return self.is_nearly_empty or (self.is_rare and is_default)


@dataclass(frozen=True)
class CountLikelihood(Likelihood):
    """One proportion, or several categories of one multinomial."""

    columns_type = CountColumns
    noun = "rate"
    support = (0.0, 1.0)

    c: float  # added to each category's count, the remainder's too, for their correlations
    exhaustive: bool  # whether the categories leave no remainder

    def prepared(self, units: Units) -> Units:
        if units.d == 1:
            return units
        successes, trials = successes_and_trials(units)
        categories = units.d if self.exhaustive else units.d + 1
        share = (successes + self.c) / (trials + categories * self.c)
        root_odds = np.sqrt(np.nan_to_num(share / (1 - share)))
        if self.exhaustive:
            root_odds[:, -1] = 0  # it is fitted separately
        first, second = np.triu_indices(units.d, 1)
        corr = -root_odds[:, first] * root_odds[:, second]
        return replace(units, corr=np.ascontiguousarray(corr))

    def raw_values(self, units: Units) -> tuple[Floats, Floats]:
        successes, trials = successes_and_trials(units)
        rates = successes / np.where(trials > 0, trials, np.nan)
        raw, se = np.where(is_suppressed(units), np.nan, [rates, np.sin(2 * units.y) * units.se])
        return raw, se

    def tally(self, units: Units) -> CountTally:
        return CountTally.of(units, "successes", "trials", is_binomial=True)

    def reasons_for_no_data(self, units: Units) -> dict[str, Bools]:
        return {"no trials": units.statistics["trials"] == 0}

    def check_centre(self, centre: Floats) -> None:
        if not ((centre > 0) & (centre < 1)).all():
            shown = centre.tolist() if np.ptp(centre) else centre.tolist()[0]
            raise ShrinkwiseError(f"toward={shown!r} must be a rate between 0 and 1.")

    def constrained(self, estimates: Floats) -> Floats:
        if len(estimates) == 1:
            return estimates
        total = estimates.sum(axis=0) * (1 + _SUM_MARGIN)
        return estimates / (total if self.exhaustive else np.maximum(total, 1))

    def check_later_period(self, later: Units, scored: Bools) -> None:
        noise = np.where(scored, later.se**2, 0).sum(axis=1)
        few = (later.statistics["trials"][:, 0] < _FEW_TRIALS) & scored.any(axis=1)
        if noise[few].sum() > _TOLERATED_NOISE_SHARE * noise.sum():
            warn(
                f"{np.count_nonzero(few):,} unit(s) have fewer than {_FEW_TRIALS} trials in the "
                "later period. Too much noise is taken off for them, so both scores are too low "
                "and may be negative; their difference still holds. Leave those units out of the "
                "later period."
            )

    def describe_input(self, outcomes: int) -> list[str]:
        return [f"categories of one multinomial, c = {self.c:g}"] if outcomes > 1 else []

    def saved(self) -> Json:
        return {"added_count": self.c, "exhaustive": self.exhaustive}

    @classmethod
    def restored(cls, saved: Field, columns: UnitColumns, outcomes: int) -> Self:
        exhaustive = saved["exhaustive"].flag()
        saved["exhaustive"].require(outcomes > 1 or not exhaustive, "be false for one outcome")
        return cls(saved["added_count"].positive(), exhaustive)


def successes_and_trials(units: Units) -> tuple[Floats, Floats]:
    """(n, d) each."""
    return units.statistics["successes"], units.statistics["trials"]
