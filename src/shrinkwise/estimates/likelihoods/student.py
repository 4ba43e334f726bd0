"""Noise whose variance was estimated: Student's t about the moderated variance (Smyth 2004)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.crossfit import Scores
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.fitting.reweighted import Reweighted
from shrinkwise.estimates.fitting.risk import PosteriorRisk, RiskEstimator
from shrinkwise.estimates.fitting.weights import Weigh, by_likelihood, by_sure
from shrinkwise.estimates.likelihoods.moderated import ModeratedLikelihood
from shrinkwise.estimates.priors.family import Family, Shape
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.student.noise import NOISE_FREEDOM, typical_freedom
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.units import Units

# SURE's bias is of the order of 1 / degrees of freedom. From this harmonic mean on, it is used.
_SURE_FROM_FREEDOM = 30


@dataclass(frozen=True)
class StudentLikelihood(ModeratedLikelihood):
    """Each outcome's noise is t, with the variance prior's degrees of freedom plus the unit's own.

    With no `variances`, the units come with `se` moderated and that sum as their "freedom".
    """

    kind = "student"

    def prepared(self, units: Units) -> Units:
        freedom = units.statistics["freedom"]
        if self.variances:
            freedom = freedom + [prior.freedom for prior in self.variances]
        units = super().prepared(units)
        return replace(units, statistics={**units.statistics, NOISE_FREEDOM: freedom})

    def candidates(self, training: Training) -> list[Family]:
        return [self.adapted(each, training.d) for each in super().candidates(training)]

    def adapted(self, family: Family, outcomes: int) -> Family:
        """Mixtures use the t's likelihood as they are; SURE and moments need only variances."""
        if family.shape is not Shape.BELL:
            return family
        return Reweighted(cast(Family[GaussianMixture], family), follows=family.follows)

    @classmethod
    def restored(cls, saved: Field, columns: UnitColumns, outcomes: int) -> Self:
        saved.require("freedom" in columns.statistics, "go with degrees of freedom")
        return super().restored(saved, columns, outcomes)

    @property
    def weigh(self) -> Weigh:
        return _by_sure_if_nearly_normal

    def risk_estimator(self, blend: Blend) -> RiskEstimator:
        if _is_nearly_normal(blend.crossfit.units):
            return super().risk_estimator(blend)
        return PosteriorRisk(blend, lambda units, mean, var: units.se**2)


def with_estimated_errors(options: MeansOptions) -> type[ModeratedLikelihood]:
    """Student's t, but for robust intervals: those are for an estimate linear in the data."""
    return ModeratedLikelihood if options.is_robust else StudentLikelihood


def _is_nearly_normal(units: Units) -> bool:
    return typical_freedom(units) >= _SURE_FROM_FREEDOM


def _by_sure_if_nearly_normal(
    families: Sequence[Family], scores: Scores, units: Units, loss: Floats
) -> Floats:
    weigh = by_sure if _is_nearly_normal(units) else by_likelihood
    return weigh(families, scores, units, loss)
