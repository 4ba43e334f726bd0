"""The fitted priors together, and the one posterior that every number comes from."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import BLOCK_ROWS, spans
from shrinkwise.core.threads import in_threads
from shrinkwise.estimates.evidence.shared import is_in_hierarchy
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.posterior.offset import AboutOffset
from shrinkwise.estimates.posterior.within_hierarchy import WithinHierarchy
from shrinkwise.estimates.posterior.zeros.atoms import ExactZeros
from shrinkwise.estimates.posterior.zeros.spikes import ZeroSpikes
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.units import OFFSET, Units

BELOW, ABOVE = SIDES = 0, 1  # places in the result of `Ensemble.sides`

_BLOCK_CELLS, _SHORTEST_BLOCK = 2**18, 256  # so that a block's components stay in the cache
_THRESHOLD = "threshold"  # the statistic that holds each unit's own
_FEW_OUTCOMES = 4  # NumPy transposes a few long rows slowly


@dataclass(frozen=True)
class Draws:
    """Priors of one family that the data could also have come from."""

    share: float
    priors: tuple[Prior, ...]
    variance_ratio: float  # of the real fit over theirs, below 1 if they were made on fewer units


@dataclass(frozen=True)
class Ensemble:
    """Estimates come from the weighted `priors`; their uncertainty comes from the `draws`."""

    likelihood: Likelihood
    priors: tuple[Prior, ...]
    weights: Floats
    zeros: ExactZeros | None = None
    draws: tuple[Draws, ...] = ()
    draws_per_unit: int = 0  # many units pin the prior down, and then a few draws serve each
    spikes: ZeroSpikes | None = None  # in place of `zeros`, in a model saved in format 1

    def estimates(self, units: Units) -> Floats:
        """(n, d): posterior means."""
        scale = self.likelihood.scale

        def block(units: Units) -> tuple[Floats]:
            mean = self._blend(lambda prior: scale.estimate(self.located(prior, units), units))
            return (self.likelihood.constrained(mean),)

        return self.likelihood.bounded(self._each_block(block, units, 1, self.priors)[0], units)

    def spreads(self, units: Units, level: float) -> Floats:
        """(3, n, d): the posterior sd, and the lower and upper limits."""
        scale = self.likelihood.scale

        def block(units: Units) -> tuple[Floats, ...]:
            posterior = self.posterior(units)
            lower, upper = scale.outward(scale.interval(posterior, (1 - level) / 2))
            return np.sqrt(scale.reported(posterior).variance), lower, upper

        return self._each_block(block, units, 3, self._unit_draws()[0])

    def sides(self, units: Units, threshold: Floats, selects: bool = False) -> Floats:
        """(2, n, d): the probabilities of lying below and above a threshold, (d,) or (n, d).

        `selects` matters only to a model saved in format 1, whose selection is more cautious.
        """
        scale = self.likelihood.scale
        zero = scale.inward(np.zeros((units.d, 1)))
        if threshold.ndim == 2:  # so that it is cut into blocks with the units
            units = replace(units, statistics={**units.statistics, _THRESHOLD: threshold})

        def smooth_sides(posterior: Posterior, units: Units, level: Floats) -> Floats:
            above = scale.above(posterior, scale.inward(level))
            below = 1 - above
            if self.spikes and (selects or self.spikes.evident):
                is_zero = self.spikes.among(posterior, units, zero) & (level == 0)
                below[is_zero] = above[is_zero] = 0
            return np.array([posterior.average(below), posterior.average(above)])

        def block(units: Units) -> tuple[Floats, Floats]:
            level = np.atleast_2d(units.statistics.get(_THRESHOLD, threshold)).T
            posterior, sign = self.posterior(units), np.sign(level)
            sides = smooth_sides(posterior, units, level)
            if not self.zeros:
                return sides[0], sides[1]
            at_zero = smooth_sides(posterior, units, np.zeros_like(zero)) if sign.any() else sides
            # The atom takes the mass nearest to zero, so no tail holds more than its whole side.
            tested = self.likelihood.as_tested(units)
            below, above = np.minimum(sides, self.zeros.sides(tested, zero[:, 0], at_zero))
            return np.where(sign > 0, 1 - above, below), np.where(sign < 0, 1 - below, above)

        sides = np.clip(self._each_block(block, units, 2, self._unit_draws()[0]), 0, 1)
        # No true value lies beyond a bound, though a normal component may reach past it.
        at_threshold = np.broadcast_to(threshold, units.y.shape)
        nearest = self.likelihood.bounded(at_threshold, units)
        if nearest is not at_threshold:
            sides[:, nearest > threshold], sides[:, nearest < threshold] = [[0], [1]], [[1], [0]]
        return sides

    def targets(self, units: Units) -> Floats:
        """(n, d): the prior's prediction for each unit, without its own data."""
        return self.estimates(units.without_data())

    def posterior(self, units: Units) -> Posterior:
        """The mixture over the draws, centred on the estimates; on the working scale."""
        priors, shares = self._unit_draws()
        mixture = Posterior.mix(
            [self.located(prior, units).posterior(units) for prior in priors], shares
        )
        return self.likelihood.scale.moved(
            mixture, mixture.expectation, self.working_estimate(units)
        )

    def centring(self, units: Units) -> Floats:
        """(2, n, d): the mean over all draws, and the estimate that it is moved to."""

        def block(units: Units) -> tuple[Floats, Floats]:
            means = [
                np.mean([self.located(each, units).estimate(units) for each in family.priors], 0)
                for family in self.draws
            ]
            shares = [family.share for family in self.draws]
            return np.tensordot(shares, means, 1), self.working_estimate(units)

        return self._each_block(block, units, 2, self.priors)

    def working_estimate(self, units: Units) -> Floats:
        """(d, n): posterior means on the working scale."""
        return self._blend(lambda prior: self.located(prior, units).estimate(units))

    def located(self, prior: Prior, units: Units) -> Prior:
        """One of its priors or draws, as it applies to these units."""
        if not (OFFSET in units.statistics and self.likelihood.is_untransformed):
            return prior
        return WithinHierarchy(prior) if is_in_hierarchy(units) else AboutOffset(prior)

    def _blend(self, function: Callable[[Prior], Floats]) -> Floats:
        if len(self.priors) == 1:
            return function(self.priors[0])
        return np.tensordot(self.weights, [function(prior) for prior in self.priors], 1)

    def _unit_draws(self) -> tuple[list[Prior], list[float]]:
        priors: list[Prior] = []
        shares: list[float] = []
        for family in self.draws:
            taken = family.priors[: math.ceil(family.share * self.draws_per_unit)]
            priors += taken
            shares += [family.share / len(taken)] * len(taken)
        return priors, shares

    def _each_block(
        self,
        function: Callable[[Units], tuple[Floats, ...]],
        units: Units,
        results: int,
        priors: Sequence[Prior],
    ) -> Floats:
        """(results, n, d), from a function of one block that gives arrays (d, n)."""
        units, repeats = self.likelihood.distinct(units)
        out = np.empty((results, len(units), units.d))

        def fill(span: tuple[int, int]) -> None:
            for part, values in zip(out, function(units.rows(*span)), strict=True):
                if units.d <= _FEW_OUTCOMES:
                    for outcome, row in enumerate(values):
                        part[slice(*span), outcome] = row
                else:
                    part[slice(*span)] = values.T

        width = sum(prior.size for prior in priors) * units.d
        size = int(np.clip(_BLOCK_CELLS // width, _SHORTEST_BLOCK, BLOCK_ROWS // 2))
        for _ in in_threads(fill, spans(len(units), size) if len(units) else []):
            pass
        return out[:, repeats]
