"""Normal noise whose variances were estimated, and are moderated toward one another."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shrinkwise.core.blocks import Source
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.fitting.weights import Weigh, by_likelihood
from shrinkwise.estimates.likelihoods.normal import NormalLikelihood, find_origin, read_origin
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.variances import (
    VARIANCE_SAMPLE,
    VariancePrior,
    describe_moderation,
)
from shrinkwise.estimates.sampling import random_sample
from shrinkwise.estimates.units import Census, Units

_KNOWN_FROM_FREEDOM = 1e6  # a variance with more degrees of freedom is as good as known


@dataclass(frozen=True)
class ModeratedLikelihood(NormalLikelihood):
    """Each variance is replaced by its posterior mean, and the noise is then taken as normal.

    Robust intervals need this, and so do models saved in format 1.
    """

    kind = "moderated"

    variances: tuple[VariancePrior, ...] = ()  # empty if the units come already moderated

    @classmethod
    def learn(cls, units: Source[Units], census: Census, options: MeansOptions) -> Self:
        sample = random_sample(units, VARIANCE_SAMPLE, options.seed)
        priors = []
        for se, freedom, seen in zip(
            sample.se.T, sample.statistics["freedom"].T, sample.seen.T, strict=True
        ):
            if not (known := seen & (freedom > 0)).any():
                raise ShrinkwiseError(
                    "df= is 0 for every unit, so no standard error means anything."
                )
            freedom = np.minimum(freedom[known], _KNOWN_FROM_FREEDOM)
            priors.append(VariancePrior.fit(se[known] ** 2, freedom, with_trend=True))
        return cls(find_origin(units, census), tuple(priors))

    def prepared(self, units: Units) -> Units:
        se, seen = units.se.copy(), units.seen
        for outcome, prior in enumerate(self.variances):
            rows = seen[:, outcome], outcome
            se[rows] = np.sqrt(prior.moderate(se[rows] ** 2, units.statistics["freedom"][rows]))
        return super().prepared(replace(units, se=se))

    @property
    def changes_estimates(self) -> bool:
        return bool(self.variances) or super().changes_estimates

    @property
    def weigh(self) -> Weigh:
        """SURE is not unbiased with estimated variances, so it does not choose the weights."""
        return by_likelihood

    def facts(self) -> dict[str, str]:
        return describe_moderation(self.variances)

    def saved(self) -> Json:
        return super().saved() | {"variance_priors": [each.saved() for each in self.variances]}

    @classmethod
    def restored(cls, saved: Field, columns: UnitColumns, outcomes: int) -> Self:
        is_learned = "freedom" in columns.statistics and bool(saved["variance_priors"].items())
        priors = saved["variance_priors"].items(outcomes if is_learned else 0)
        return cls(read_origin(saved, outcomes), tuple(map(VariancePrior.restored, priors)))
