"""Summaries of yes/no rows, which are counts of successes in trials."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shrinkwise.core.arrays import Bools
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.schema import Field
from shrinkwise.estimates.likelihoods.arcsine import ArcsineLikelihood
from shrinkwise.estimates.likelihoods.counts import CountLikelihood
from shrinkwise.estimates.likelihoods.exact.binomial import BinomialLikelihood
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.counts.trials import count_units
from shrinkwise.estimates.reading.estimates import EstimateColumns
from shrinkwise.estimates.reading.summaries import require_summaries
from shrinkwise.estimates.units import Units

_ROUNDING = 1e-5  # of a mean or a standard deviation; exports seldom keep fewer digits


def is_yes_no(units: Units) -> Bools:
    """(n, d): where a summary is missing, or is that of unweighted rows of 0 and 1."""
    count, freedom = units.statistics["weight"], units.statistics["freedom"]
    successes = np.round(units.y * count)
    share = successes / count
    sd = np.sqrt(np.abs(share * (1 - share)) * count / np.maximum(freedom, 1))
    # At the ends nothing is rounded, and tiny values must not pass for zeros.
    tolerance = np.where((share > 0) & (share < 1), _ROUNDING, 0)
    has_that_sd = (freedom == 0) | (np.abs(sd - np.sqrt(units.statistics["variance"])) <= tolerance)
    is_share = (share >= 0) & (share <= 1) & (np.abs(units.y - share) <= tolerance)
    is_unweighted = (count == freedom + 1) | ((freedom == 0) & (count == np.round(count)))
    return ~units.seen | (is_share & has_that_sd & is_unweighted)


def as_counts(units: Units) -> Units:
    """The same units as `rates` reads them."""
    if not (is_plain := is_yes_no(units)).all():
        raise ShrinkwiseError(
            f"The model was fitted to yes/no rows, but {np.count_nonzero(~is_plain):,} of these "
            "units have other values. Code them as 0 and 1, or fit a new model."
        )
    trials = np.where(units.seen, units.statistics["weight"], np.nan)
    counts = count_units(np.round(units.y * trials), trials)
    return replace(units, y=counts.y, se=counts.se, statistics=counts.statistics)


@dataclass(frozen=True)
class _FromSummaries(CountLikelihood):
    columns_type = EstimateColumns  # type: ignore[assignment]

    def prepared(self, units: Units) -> Units:
        return super().prepared(as_counts(units))

    @property
    def changes_estimates(self) -> bool:
        return True

    @classmethod
    def restored(cls, saved: Field, columns: UnitColumns, outcomes: int) -> Self:
        require_summaries(saved, columns)
        saved.require(outcomes == 1, "be for one outcome")
        return super().restored(saved, columns, outcomes)

    def facts(self) -> dict[str, str]:
        return {"Errors": "the rows are yes or no, so each unit is a count of successes in trials"}


@dataclass(frozen=True)
class YesNoBinomial(_FromSummaries, BinomialLikelihood):
    """For rare events."""

    kind = "yes-no-binomial"


@dataclass(frozen=True)
class YesNoArcsine(_FromSummaries, ArcsineLikelihood):
    """For common ones."""

    kind = "yes-no-arcsine"
