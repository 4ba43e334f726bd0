"""What shrinking gained in a mixed model, where the centres gain as well as the units."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.risk import Risk, RiskEstimator
from shrinkwise.estimates.posterior.ensemble import Ensemble
from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.units import Units

_DRAWS_PER_FAMILY = 16  # enough for a standard error


class HierarchyRisk(RiskEstimator):
    """Squared errors averaged over the posterior. The raw values are the adjusted ones."""

    evidence = "from the posterior"

    def __init__(self, blend: Blend, ensemble: Ensemble, sample: Units, loss: float) -> None:
        """The ensemble has its draws, and every unit of the `sample` has data."""
        super().__init__(blend)
        self.ensemble, self.sample, self.loss = ensemble, sample, loss

    @cached_property
    def of_blend(self) -> Risk:
        return self._of_estimates(self.ensemble.estimates(self.sample)[:, 0])

    def of_weights(self, families: Sequence[Family], weights: Floats) -> Risk:
        shares = weights.mean(axis=1)
        used = np.flatnonzero(shares).tolist()
        priors = (self.crossfit.guarded(families[at].priors(self.training)[0]) for at in used)
        ensemble = Ensemble(self.ensemble.likelihood, tuple(priors), shares[used])
        return self._of_estimates(ensemble.estimates(self.sample)[:, 0])

    @cached_property
    def _by_draw(self) -> tuple[Floats, Floats, Floats]:
        """Each draw's weight, and the posterior means and variances (draws, n) under it."""
        scale, shares, means, variances = self.ensemble.likelihood.scale, [], [], []
        for family in self.ensemble.draws:
            for prior in (priors := family.priors[:_DRAWS_PER_FAMILY]):
                working = self.ensemble.located(prior, self.sample).posterior(self.sample)
                shares.append(family.share / len(priors))
                means.append(scale.mean(working)[0])
                variances.append(scale.reported(working).variance[0])
        return np.array(shares), np.array(means), np.array(variances)

    def _of_estimates(self, estimates: Floats) -> Risk:
        shares, means, variances = self._by_draw
        raw_values = self.ensemble.likelihood.raw_values(self.sample)[0][:, 0]
        raw, shrunk = (
            self.loss * ((each - means) ** 2 + variances).mean(axis=1)
            for each in (raw_values, estimates)
        )
        ratio = shares @ shrunk / (shares @ raw)
        se = math.sqrt(shares @ (shrunk - ratio * raw) ** 2)
        return Risk(float(shares @ raw), float(shares @ shrunk), se)
