"""Means of skewed rows, under one pooled variance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.candidates import following
from shrinkwise.estimates.fitting.risk import LinearRisk, RiskEstimator
from shrinkwise.estimates.fitting.weights import Weigh
from shrinkwise.estimates.likelihoods.normal import NormalLikelihood, read_origin
from shrinkwise.estimates.likelihoods.rows.credibility import (
    Credibility,
    CredibilityPrior,
    ScoreNoise,
    by_studentised_likelihood,
)
from shrinkwise.estimates.likelihoods.rows.within_bounds import WithinBounds
from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.reading.bounds import Bounds
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.numbers import LARGEST
from shrinkwise.estimates.reading.summaries import require_summaries
from shrinkwise.estimates.units import Units, correlation_matrices

_ASSUMED_FREEDOM = 4  # behind a standard error that came with no df=: five rows
_LARGEST_FREEDOM = 1e12  # stands for infinity
_UNITS_FOR_SCORES = 10  # spare ones; the semi-linear rule has three more parameters


@dataclass(frozen=True)
class PooledLikelihood(WithinBounds, NormalLikelihood):
    """Only the noise's variance is assumed, and only linear rules are tried.

    A flexible prior would mistake skewed noise for skewed truth, and no score that assumes normal
    noise could see that.
    """

    kind = "pooled"
    sets_outliers_aside = False  # a far mean of skewed rows is noise, and belongs to the total
    prior_types = (*NormalLikelihood.prior_types, CredibilityPrior)

    bounds: Bounds
    variances: Floats  # (d,) of a row of weight 1; NaN where each unit keeps its own
    corr: Floats  # (pairs,)
    # For standard errors alone: a unit's weight is its size to this power. None for summaries.
    size_power: float | None = None
    score_noise: ScoreNoise | None = None  # of the rows' rank scores, while the prior is fitted
    is_assumed: bool = False  # whether the method asked for one variance, whatever the values

    def prepared(self, units: Units) -> Units:
        if self.size_power is not None:
            units = as_summaries(units, self.size_power)
        statistics = units.statistics
        variance = np.where(np.isnan(self.variances), statistics["variance"], self.variances)
        se = np.where(units.seen, np.sqrt(variance / statistics["weight"]), np.nan)
        return super().prepared(replace(units, se=se, corr=self.corr[None]))

    def as_tested(self, units: Units) -> Units:
        """Each has the larger of its own error and the pooled one.

        The pooled one is too small in the long tail of skewed noise, and its own in the short one.
        """
        own = np.sqrt(units.statistics["variance"] / units.statistics["weight"])
        return replace(units, se=np.where(units.seen, np.fmax(units.se, own), units.se))

    def standardised(self, units: Units) -> Units:
        """Only the centre follows the size. A spread that did would explain one far row."""
        return replace(units, follow=np.zeros_like(units.follow))

    @property
    def changes_estimates(self) -> bool:
        return True

    @property
    def typical_row_variances(self) -> Floats | None:
        return self.variances if self.size_power is None else None

    def candidates(self, training: Training) -> list[Family]:
        has_scores = training.goal.fits_centre and training.spare_units >= _UNITS_FOR_SCORES
        family = Credibility(training.goal.diagonal, self.score_noise if has_scores else None)
        return [family, *following([family], training)]

    @property
    def weigh(self) -> Weigh:
        return by_studentised_likelihood

    def risk_estimator(self, blend: Blend) -> RiskEstimator:
        return LinearRisk(blend)

    def facts(self) -> dict[str, str]:
        return {"Errors": "variances pooled over the units"}

    def notes(self, training: Training) -> list[str]:
        if self.is_assumed:
            return []
        if self.size_power is None:
            return [
                "The values are skewed or bounded, so a unit's own spread depends on its mean. "
                "One variance is pooled over the units, which keeps the total; each unit's own "
                "spread only widens or narrows its interval."
            ]
        return [
            "The standard errors rise or fall with the estimates, as those computed from skewed "
            "data do, and trusting them would lose the total. They are pooled instead. If you have "
            "the rows, groups() does better, and so do sd= and n=. If the errors are truly known, "
            "pass what they depend on as follow=, or name a method."
        ]

    def saved(self) -> Json:
        return super().saved() | {
            "bounds": self.bounds.saved(),
            "variances": [None if np.isnan(each) else each for each in self.variances],
            "correlations": self.corr,
            "size_power": self.size_power,
        }

    @classmethod
    def restored(cls, saved: Field, columns: UnitColumns, outcomes: int) -> Self:
        power = saved.optional("size_power")
        if power is None:
            require_summaries(saved, columns)
        variances = [
            np.nan if each.value is None and power else each.positive(LARGEST**3)
            for each in saved["variances"].items(outcomes)
        ]
        corr = saved["correlations"].array([outcomes * (outcomes - 1) // 2], -1, 1)
        is_definite = np.linalg.eigvalsh(correlation_matrices(corr, outcomes))[0] > 0
        saved["correlations"].require(is_definite, "be positive definite")
        return cls(
            read_origin(saved, outcomes),
            Bounds.restored(saved["bounds"], outcomes),
            np.array(variances),
            corr,
            power.number(0, 1) if power else None,
        )


def log_sizes(units: Units) -> Floats:
    """(n, d): of what is known about each unit's size, before `follow` is standardised."""
    if "freedom" in units.statistics:
        return np.log1p(np.minimum(units.statistics["freedom"], _LARGEST_FREEDOM))
    return np.broadcast_to(units.follow if units.follow.shape[1] else 0.0, units.y.shape)


def as_summaries(units: Units, size_power: float) -> Units:
    """Units with standard errors alone, as the summaries of rows that they are taken to be."""
    weight = np.exp(size_power * log_sizes(units))
    freedom = units.statistics.get("freedom", np.full_like(units.y, _ASSUMED_FREEDOM))
    freedom = np.minimum(freedom, _LARGEST_FREEDOM)
    statistics = {"variance": units.se**2 * weight, "freedom": freedom, "weight": weight}
    return replace(units, statistics=statistics)
