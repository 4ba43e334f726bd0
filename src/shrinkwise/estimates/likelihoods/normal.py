"""Normal noise with a known covariance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.candidates import contenders, normal_candidates
from shrinkwise.estimates.fitting.crossfit import CrossFit
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.fitting.risk import RiskEstimator, SureRisk
from shrinkwise.estimates.fitting.weights import Weigh, by_sure
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.likelihoods.scale import Scale, ShiftedScale
from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.james_stein import CommonFactor
from shrinkwise.estimates.priors.prior import Prior, ProductPrior
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.estimates import EstimateColumns
from shrinkwise.estimates.reading.numbers import LARGEST
from shrinkwise.estimates.sampling import random_sample
from shrinkwise.estimates.units import Census, Units

_HUGE_OFFSET = 1e4  # in standard errors; beyond this, squares lose digits that matter
_MEDIAN_UNITS = 1_024


class NormalNoise(Likelihood):
    """What every likelihood shares under which `y` is normal about the truth, with sd `se`."""

    prior_types: ClassVar[tuple[type[Prior], ...]] = (GaussianMixture, CommonFactor, ProductPrior)
    sets_outliers_aside = True

    def candidates(self, training: Training) -> list[Family]:
        return normal_candidates(training)

    def contenders(self, crossfit: CrossFit) -> list[Family]:
        return contenders(self.candidates(crossfit.training), crossfit)

    def adapted(self, family: Family, outcomes: int) -> Family:
        return family

    @property
    def fits_outcomes_jointly(self) -> bool:
        return True

    @property
    def weigh(self) -> Weigh:
        return by_sure

    def risk_estimator(self, blend: Blend) -> RiskEstimator:
        return SureRisk(blend)


@dataclass(frozen=True)
class NormalLikelihood(NormalNoise):
    """y ~ N(θ, A), with A known."""

    kind = "normal"
    columns_type = EstimateColumns
    is_untransformed = True

    origin: Floats  # (d,) a large common offset, taken off to spare digits; or 0

    @classmethod
    def learn(cls, units: Source[Units], census: Census, options: MeansOptions) -> Self:
        """The likelihood of these units."""
        return cls(find_origin(units, census))

    def prepared(self, units: Units) -> Units:
        return replace(units, y=units.y - self.origin) if self.origin.any() else units

    @property
    def changes_estimates(self) -> bool:
        return bool(self.origin.any())

    def raw_values(self, units: Units) -> tuple[Floats, Floats]:
        return self.scale.outward(units.y.T).T, units.se

    @property
    def scale(self) -> Scale:
        return ShiftedScale(self.origin)

    def prior_centre(self, intercept: Floats) -> Floats:
        return intercept + self.origin

    def saved(self) -> Json:
        return {"origin": self.origin}

    @classmethod
    def restored(cls, saved: Field, columns: UnitColumns, outcomes: int) -> Self:
        return cls(read_origin(saved, outcomes))


def find_origin(units: Source[Units], census: Census) -> Floats:
    """An offset that is huge next to the noise. The median, unlike the mean, resists an outlier."""
    huge = _HUGE_OFFSET * np.sqrt(census.variance / census.observed)
    if (abs(census.total) < huge * census.observed).all():
        return np.zeros(len(huge))
    sample = random_sample(units, _MEDIAN_UNITS, seed=0)
    medians = np.ma.median(np.ma.array(sample.y, mask=~sample.seen), axis=0).filled(0)
    return np.where(np.abs(medians) > huge, medians, 0)


def read_origin(saved: Field, outcomes: int) -> Floats:
    """The origin of a saved likelihood."""
    return saved["origin"].array([outcomes], -LARGEST, LARGEST)
