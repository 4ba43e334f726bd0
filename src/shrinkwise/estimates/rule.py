"""A fitted prior with the way to read rows: all that is saved, and all that predicts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.posterior.ensemble import Ensemble
from shrinkwise.estimates.posterior.robust import RobustMoments
from shrinkwise.estimates.reading.layout import Batch, Layout
from shrinkwise.estimates.units import Units


@dataclass(frozen=True)
class FittedPrior:
    """The centre and covariance of the true values. A mixture or blend has more shape than this.

    Attributes
    ----------
    coef : ndarray
        Coefficients of the centre: (terms,) for one outcome, (terms, outcomes) for several.
    cov : ndarray
        Λ, (outcomes, outcomes), for a unit with average log `follow`.
    terms, outcomes : tuple of str
        The names of the rows and columns of `coef`.
    scale : str
        "estimate" or, for rates, "arcsine" or "log odds".
    """

    coef: Floats
    cov: Floats
    terms: tuple[str, ...]
    outcomes: tuple[str, ...]
    scale: str

    @classmethod
    def of(
        cls, coef: Floats, cov: Floats, terms: tuple[str, ...], layout: Layout, scale: str
    ) -> FittedPrior:
        """From coefficients (terms, outcomes)."""
        return cls(coef[:, 0] if coef.shape[1] == 1 else coef, cov, terms, layout.outcomes, scale)

    def table(self) -> pd.DataFrame:
        """A column per outcome: the centre's coefficients, then the standard deviation."""
        rows = np.vstack([self.coef.reshape(len(self.terms), -1), np.sqrt(np.diag(self.cov))])
        return pd.DataFrame(rows, pd.Index([*self.terms, "prior sd"], name="term"), self.outcomes)


class UnitResults(NamedTuple):
    """Arrays (units, outcomes)."""

    estimate: Floats
    sd: Floats
    lower: Floats
    upper: Floats
    target: Floats


@dataclass(frozen=True)
class ShrinkageRule:
    """From any table with the right columns, to its units' estimates and intervals."""

    layout: Layout
    ensemble: Ensemble
    method: str
    families: tuple[str, ...]  # a label for each of the ensemble's priors
    prior: FittedPrior
    level: float
    fitted_units: int
    seed: int
    robust: RobustMoments | None

    @property
    def likelihood(self) -> Likelihood:
        """How the units' data depend on their true values."""
        return self.ensemble.likelihood

    def spreads(self, units: Units, estimate: Floats) -> Floats:
        """(3, n, d): sd, lower and upper. The limits always contain `estimate`."""
        ensemble = self.ensemble
        spreads = ensemble.spreads(units, self.level)
        if self.robust:
            half = self.robust.half_lengths(units, ensemble.priors[0], self.level)
            limits = ensemble.working_estimate(units) + np.array([-half, half])[:, None]
            spreads[1:] = self.likelihood.scale.outward(limits).mT
        spreads[1:] = self.likelihood.bounded(spreads[1:], units)
        np.minimum(spreads[1], estimate, out=spreads[1])
        np.maximum(spreads[2], estimate, out=spreads[2])
        return spreads

    def results(self, units: Units) -> UnitResults:
        """Everything at once."""
        estimate = self.ensemble.estimates(units)
        sd, lower, upper = self.spreads(units, estimate)
        return UnitResults(estimate, sd, lower, upper, self.ensemble.targets(units))


def finished(batch: Batch, layout: Layout, likelihood: Likelihood) -> Batch:
    """A batch as it was read, with all that was learned from the training data applied to it."""
    batch = layout.standardised(batch.with_units(likelihood.prepared(batch.units)))
    units = batch.units
    if batch.placement:
        units = batch.placement.applied(units, origin=likelihood.prior_centre(np.zeros(1)))
    return batch.with_units(likelihood.standardised(units))
