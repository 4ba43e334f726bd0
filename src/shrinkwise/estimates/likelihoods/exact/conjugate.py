"""What the exact likelihoods of counts share."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.candidates import UNITS_FOR_SHAPES, following
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.fitting.risk import PosteriorRisk, RiskEstimator
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.priors.counts.atoms import CountAtoms
from shrinkwise.estimates.priors.counts.mixture import CountMixture
from shrinkwise.estimates.priors.counts.single import Conjugate
from shrinkwise.estimates.priors.family import Family, each_outcome
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.units import Units

_CENTRE_NOISE = 0.1  # that of ten events; rare counts have no typical noise of their own


class ConjugateLikelihood(Likelihood):
    """Each outcome is fitted on its own, with conjugate priors and mixtures of them."""

    form: ClassVar[type[CountMixture]]

    @abstractmethod
    def raw_variance(self, units: Units, mean: Floats, var: Floats) -> Floats:
        """(n, d): the raw rates' expected squared error, given the truth's mean and variance."""

    def candidates(self, training: Training) -> list[Family]:
        families: list[Family] = [Conjugate(self.form)]
        if training.goal.fits_centre and training.spare_units >= UNITS_FOR_SHAPES:
            families.append(CountAtoms(self.form))
        if training.d > 1:
            families = [each.separately(each_outcome(training.d)) for each in families]
        return families + following(families, training)

    def risk_estimator(self, blend: Blend) -> RiskEstimator:
        return PosteriorRisk(blend, self.raw_variance)

    def typical_noise(self, training: Training) -> Floats:
        return np.full(training.d, _CENTRE_NOISE)


def require_default_method(options: MeansOptions, option: str) -> None:
    """The named methods all rest on normal noise."""
    if not options.chosen.is_blend:
        raise ShrinkwiseError(
            f"method={options.method!r} is for normal noise, and {option} needs the exact "
            "likelihood of the counts. Leave out method=."
        )
