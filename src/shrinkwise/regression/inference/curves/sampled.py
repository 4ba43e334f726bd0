"""A bounded sample of the rows, with the residuals of a fit and the inputs of its terms."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.loss import ResidualSample
from shrinkwise.regression.sums.working import WorkingDesign

_DIGITS = 11  # of a column's range: weighting and centring leave tied values equal to so many


@dataclass(frozen=True)
class SampledInputs:
    """Reads a plain term's values back from its working columns."""

    working: WorkingDesign
    sample: ResidualSample

    def numbers(self, term: int) -> Floats | None:
        """Those of a term of one column, or None if it is aliased or constant in the sample."""
        values = self._columns(term)[0]
        if not len(values) or not np.ptp(values) > 0:
            return None
        low, width = values.min(), np.ptp(values)
        return low + width * ((values - low) / width).round(_DIGITS)

    def levels(self, term: int) -> Floats:
        """The place of each row's level in a term of one factor."""
        indicators = self._columns(term)
        if self.working.design.terms[term][0].drops_baseline:
            indicators = np.vstack([1 - indicators.sum(axis=0), indicators])
        return indicators.argmax(axis=0).astype(float)

    def _columns(self, term: int) -> Floats:
        """The term's design columns, with 0 for any that are aliased."""
        working, design = self.working, self.working.design
        own = np.flatnonzero(working.coordinates.terms == term)
        picked = working.coordinates.picked[own]
        values = np.zeros((design.widths[term], len(self.sample.residuals)))
        values[picked - 1 - design.starts[term]] = (
            self.sample.columns[own] + working.shift[picked, None]
        )
        return values
