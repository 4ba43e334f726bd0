"""The posterior probability that an effect is exactly zero, and what it leaves to either side."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.likelihoods.scale import NormalScale
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.units import Units


class ZeroAtom(NamedTuple):
    """One hypothesis about one outcome: a share of exact zeros, and the prior of the rest."""

    probability: float
    share: float
    slab: Prior

    def reaching(self, variance: Floats, share: float) -> ZeroAtom:
        """With this share of far effects added, which it was fitted without."""
        slab = self.slab.guarded(variance, share / (1 - self.share))
        return self._replace(share=self.share / (1 + share), slab=slab)

    def sides(self, units: Units, zero: float, at_zero: Floats) -> Floats:
        """(2, n): the probabilities below and above zero, given the log densities at zero."""
        posterior = self.slab.posterior(units, np.eye(1))
        above = posterior.average(NormalScale().above(posterior, np.array(zero)))[0]
        log_odds = np.log1p(-self.share) - np.log(self.share) + posterior.loglik - at_zero
        return expit(log_odds) * np.array([1 - above, above])


@dataclass(frozen=True)
class ExactZeros:
    """Each outcome's atoms. What their probabilities leave is that of no exact zeros at all."""

    atoms: tuple[tuple[ZeroAtom, ...], ...]

    @property
    def expected_shares(self) -> Floats:
        """(d,): the posterior mean share of exact zeros."""
        return np.array([sum(each.probability * each.share for each in own) for own in self.atoms])

    def sides(self, units: Units, zero: Floats, smooth: Floats) -> Floats:
        """(2, d, n): the probabilities below and above `zero` (d,), given those with no atom.

        Zeros can only take from a side, so that the result is one distribution with the rest.
        """
        averaged = smooth.copy()
        for outcome, atoms in enumerate(self.atoms):
            own, place = units.outcomes([outcome]), float(zero[outcome])
            at_zero = densities_at(own, place)
            for atom in atoms:
                change = atom.sides(own, place, at_zero) - smooth[:, outcome]
                averaged[:, outcome] += atom.probability * change
        return np.minimum(averaged, smooth)


def densities_at(units: Units, value: float) -> Floats:
    """(n,): the log density of each unit of one outcome, if its truth is exactly `value`."""
    point = GaussianMixture.normal(np.full((1, 1), value), 0.0, np.zeros((1, 1)))
    return point.densities(replace(units, centre_variance=np.empty((len(units), 0))))[0]
