"""Means of rows whose noise is symmetric, under moderated variances."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.likelihoods.normal import read_origin
from shrinkwise.estimates.likelihoods.rows.within_bounds import WithinBounds
from shrinkwise.estimates.likelihoods.student import StudentLikelihood
from shrinkwise.estimates.reading.bounds import Bounds
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.summaries import require_summaries
from shrinkwise.estimates.reading.variances import VariancePrior, describe_moderation
from shrinkwise.estimates.units import Units


@dataclass(frozen=True, kw_only=True)
class SymmetricLikelihood(WithinBounds, StudentLikelihood):
    """The rows' variances are moderated toward one another, and the means' noise is Student's t."""

    kind = "symmetric"

    row_variances: tuple[VariancePrior, ...]
    bounds: Bounds

    def prepared(self, units: Units) -> Units:
        seen, statistics = units.seen, units.statistics
        variance, freedom = (np.where(seen, statistics[key], 0) for key in ("variance", "freedom"))
        moderated = map(VariancePrior.moderate, self.row_variances, variance.T, freedom.T)
        se = np.sqrt(np.column_stack(list(moderated)) / statistics["weight"])
        freedom = freedom + [prior.freedom for prior in self.row_variances]
        return super().prepared(replace(units, se=se, statistics={"freedom": freedom}))

    @property
    def changes_estimates(self) -> bool:
        return True

    @property
    def typical_row_variances(self) -> Floats:
        no_rows = np.zeros(1)
        return np.concatenate([each.moderate(no_rows, no_rows) for each in self.row_variances])

    def facts(self) -> dict[str, str]:
        return describe_moderation(self.row_variances)

    def saved(self) -> Json:
        priors = [each.saved() for each in self.row_variances]
        return {"origin": self.origin, "variance_priors": priors, "bounds": self.bounds.saved()}

    @classmethod
    def restored(cls, saved: Field, columns: UnitColumns, outcomes: int) -> Self:
        require_summaries(saved, columns)
        priors = tuple(map(VariancePrior.restored, saved["variance_priors"].items(outcomes)))
        bounds = Bounds.restored(saved["bounds"], outcomes)
        return cls(read_origin(saved, outcomes), row_variances=priors, bounds=bounds)
