"""The Poisson likelihood of events over exposure, with gamma priors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import Source
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.likelihoods.exact.conjugate import (
    ConjugateLikelihood,
    require_default_method,
)
from shrinkwise.estimates.likelihoods.exact.gamma_scale import GammaScale
from shrinkwise.estimates.likelihoods.scale import Scale
from shrinkwise.estimates.priors.counts.mixture import GammaMixture
from shrinkwise.estimates.priors.prior import ProductPrior
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.counts.exposure import EventColumns
from shrinkwise.estimates.reading.counts.suppression import is_suppressed
from shrinkwise.estimates.reading.counts.tally import CountTally
from shrinkwise.estimates.units import Census, Units


@dataclass(frozen=True)
class PoissonLikelihood(ConjugateLikelihood):
    """events ~ Poisson(rate · exposure)."""

    kind = "poisson"
    columns_type = EventColumns
    form = GammaMixture
    prior_types = (GammaMixture, ProductPrior)
    link = GammaMixture.law
    noun = "rate"
    prior_scale = "log rate"
    support = (0.0, np.inf)

    per: float  # as in its columns

    def raw_values(self, units: Units) -> tuple[Floats, Floats]:
        raw, se = np.where(is_suppressed(units), np.nan, [units.y, units.se])
        return raw, np.where(raw == 0, 0, se)

    def reasons_for_no_data(self, units: Units) -> dict[str, Bools]:
        return {"no exposure": ~(units.statistics["exposure"] > 0)}

    def tally(self, units: Units) -> CountTally:
        return CountTally.of(units, "events", "exposure", is_binomial=False).per_multiple(self.per)

    @property
    def scale(self) -> Scale:
        return GammaScale()

    def check_centre(self, centre: Floats) -> None:
        if not (centre > 0).all():
            shown = centre.tolist() if np.ptp(centre) else centre.tolist()[0]
            raise ShrinkwiseError(f"toward={shown!r} must be a rate above 0.")

    def raw_variance(self, units: Units, mean: Floats, var: Floats) -> Floats:
        return mean / np.where(units.seen, units.statistics["exposure"], 1)

    def facts(self) -> dict[str, str]:
        return {"Errors": "the counts are Poisson, and their exact likelihood is used"}

    def saved(self) -> Json:
        return {}

    @classmethod
    def restored(cls, saved: Field, columns: UnitColumns, outcomes: int) -> Self:
        return cls(cast(EventColumns, columns).per)


def learn_poisson(
    columns: EventColumns, units: Source[Units], census: Census, options: MeansOptions
) -> PoissonLikelihood:
    """It has nothing to learn, but some things to refuse."""
    require_default_method(options, "events=")
    columns.require_reported(units)
    return PoissonLikelihood(columns.per)
