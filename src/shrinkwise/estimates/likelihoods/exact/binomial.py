"""The exact binomial likelihood, with beta priors, for rare events and suppressed counts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.likelihoods.arcsine import ArcsineLikelihood
from shrinkwise.estimates.likelihoods.counts import (
    CountLikelihood,
    CountTotals,
)
from shrinkwise.estimates.likelihoods.exact.beta_scale import BetaScale
from shrinkwise.estimates.likelihoods.exact.conjugate import (
    ConjugateLikelihood,
    require_default_method,
)
from shrinkwise.estimates.likelihoods.scale import Scale
from shrinkwise.estimates.priors.counts.mixture import BetaMixture
from shrinkwise.estimates.priors.prior import ProductPrior
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.reading.counts.trials import CountColumns
from shrinkwise.estimates.units import HEADROOM, OFFSET, Census, Units


@dataclass(frozen=True)
class BinomialLikelihood(CountLikelihood, ConjugateLikelihood):
    """Each category's count is binomial, and is fitted on its own."""

    kind = "binomial"
    form = BetaMixture
    prior_types = (BetaMixture, ProductPrior)
    prior_scale = "log odds"
    link = BetaMixture.law

    def distinct(self, units: Units) -> tuple[Units, Ints | slice]:
        """Rare counts repeat, and beta quantiles are costly."""
        if not len(units):
            return super().distinct(units)
        traits = [units.seen, units.follow, units.x, units.centre_variance]
        table = pd.DataFrame(np.hstack([*traits, *units.statistics.values()]))
        repeats = table.groupby(list(table), sort=False, dropna=False).ngroup().to_numpy()
        example = np.empty(repeats.max() + 1, int)
        example[repeats] = np.arange(len(units))
        return units.take(example), repeats

    @property
    def scale(self) -> Scale:
        return BetaScale()

    def on_data_scale(self, estimates: Floats) -> Floats:
        return np.arcsin(np.sqrt(self.constrained(estimates)))

    def options_used(self, options: MeansOptions) -> MeansOptions:
        """The named methods all rest on normal noise."""
        return replace(options, method="auto", interval="posterior")

    def raw_variance(self, units: Units, mean: Floats, var: Floats) -> Floats:
        """The mean of p (1 − p) / trials."""
        return (mean * (1 - mean) - var) / np.maximum(units.statistics["trials"], 1)

    def notes(self, training: Training) -> list[str]:
        if {HEADROOM, OFFSET} & training.pilot.statistics.keys():
            return []
        return ["Many counts are 0 or 1 from an end, so the exact binomial likelihood was used."]


def learn_counts(
    columns: CountColumns, c: float, units: Source[Units], census: Census, options: MeansOptions
) -> CountLikelihood:
    """The arcsine, unless events are rare: for the default, or far too rare for any method."""
    totals = units.reduce(CountTotals.of)
    if not totals.repeated:
        raise ShrinkwiseError(
            f"No unit has more than 1 in trials={columns.trials!r}, so real differences cannot be "
            "told from chance. If a row is one trial, first add up the successes and trials of "
            "each unit."
        )
    if columns.suppressed:
        require_default_method(options, "suppressed=")
        columns.require_reported(units)
    if has_offset := OFFSET in header(units).statistics:  # which is on the log odds
        require_default_method(options, "offset()")
    if columns.suppressed or has_offset or totals.need_exact_likelihood(options.chosen.is_blend):
        return BinomialLikelihood(c, totals.exhaustive)
    return ArcsineLikelihood(c, totals.exhaustive)
