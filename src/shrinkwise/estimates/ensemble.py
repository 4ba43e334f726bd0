"""The fitted priors together, and the one posterior that every number comes from."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import BLOCK_ROWS, spans
from shrinkwise.core.threads import in_threads
from shrinkwise.estimates.posterior import Posterior
from shrinkwise.estimates.priors.family import Prior
from shrinkwise.estimates.scales import Arcsine, Beta, Plain
from shrinkwise.estimates.units import Units


@dataclass(frozen=True)
class Draws:
    """Priors of one family that the data could also have come from."""

    share: float
    priors: tuple[Prior, ...]
    damping: float  # the variance of the real fit over theirs, if they were made on fewer units


@dataclass(frozen=True)
class Nulls:
    """A mixture's spike that the data cannot tell from zero is taken to lie exactly on it.

    Otherwise half of all true zeros would count as gains.
    """

    noise: Floats  # (d,) a typical noise variance
    units: int
    evident: bool  # whether the fit is clearly sparse

    def among(self, posterior: Posterior, units: Units, zero: Floats) -> Bools:
        """(K, d, n): the components that are such spikes."""
        noise = self.noise[:, None]
        # Where zeros abound, chance lends some of them to the components just wider than a spike.
        width, sds = (0.3, 2.0) if self.evident else (0.1, 0.75)
        narrow = posterior.var < (width + 4 * self.units**-0.5) * np.fmin(units.se.T**2, noise)
        reach = 4 * np.sqrt(noise / self.units) + sds * np.sqrt(np.maximum(posterior.var, 0))
        return narrow & (np.abs(posterior.mean - zero) < reach)


@dataclass(frozen=True)
class Ensemble:
    """Estimates come from the weighted `priors`; their uncertainty comes from the `draws`."""

    scale: Plain
    priors: tuple[Prior, ...]
    weights: Floats
    categories: str = "free"  # or "partial" (rates sum to at most 1), or "exhaustive" (to 1)
    nulls: Nulls | None = None
    draws: tuple[Draws, ...] = ()
    draws_per_unit: int = 0  # many units pin the prior down, and then a few draws serve each

    def estimates(self, units: Units) -> Floats:
        """(n, d): posterior means."""
        return self._each_block(self._estimate, units, 1, self.priors)[0]

    def spreads(self, units: Units, level: float) -> Floats:
        """(3, n, d): the posterior sd, and the lower and upper limits."""

        def block(units: Units) -> tuple[Floats, ...]:
            posterior = self.posterior(units)
            lower, upper = self.scale.outward(self.scale.interval(posterior, (1 - level) / 2))
            return np.sqrt(self.scale.reported(posterior).variance), lower, upper

        return self._each_block(block, units, 3, self._unit_draws()[0])

    def sides(self, units: Units, threshold: Floats, cautious: bool = False) -> Floats:
        """(2, n, d): the probabilities of lying below and above each outcome's threshold."""
        limit = self.scale.inward(threshold[:, None])

        def block(units: Units) -> tuple[Floats, Floats]:
            posterior = self.posterior(units)
            above, apart = self.scale.above(posterior, limit), np.ones_like(posterior.mean)
            if self.nulls and (cautious or self.nulls.evident):
                apart -= self.nulls.among(posterior, units, limit) & (threshold == 0)[:, None]
            return posterior.average((1 - above) * apart), posterior.average(above * apart)

        return np.clip(self._each_block(block, units, 2, self._unit_draws()[0]), 0, 1)

    def targets(self, units: Units) -> Floats:
        """(n, d): the prior's prediction for each unit, without its own data."""
        return self.estimates(without_data(units))

    def posterior(self, units: Units) -> Posterior:
        """The mixture over the draws, centred on the estimates; on the working scale."""
        priors, shares = self._unit_draws()
        mixture = Posterior.mix([prior.posterior(units) for prior in priors], shares)
        return self.scale.centred(mixture, self.working_estimate(units))

    def working_estimate(self, units: Units) -> Floats:
        """(d, n): posterior means on the working scale."""
        return self._blend(lambda prior: prior.estimate(units))

    def _estimate(self, units: Units) -> tuple[Floats]:
        if isinstance(self.scale, Arcsine):
            mean = self._blend(
                lambda prior: self.scale.reported(prior.posterior(units)).expectation
            )
        else:
            mean = self.scale.outward(self.working_estimate(units))
        if self.categories != "free":
            total = mean.sum(axis=0)
            # The margin keeps rounding from carrying the sum past 1.
            mean = mean / np.maximum(total * (1 + 1e-15), self.categories == "partial")
        return (mean,)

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
        priors: tuple[Prior, ...] | list[Prior],
    ) -> Floats:
        """(results, n, d), from a function of one block that gives arrays (d, n)."""
        repeats = None
        if isinstance(self.scale, Beta) and len(units):
            units, repeats = _distinct(units)
        out = np.empty((results, len(units), units.d))

        def fill(span: tuple[int, int]) -> None:
            for part, values in zip(out, function(units.rows(*span)), strict=True):
                if units.d <= 4:  # NumPy transposes a few long rows slowly
                    for outcome, row in enumerate(values):
                        part[slice(*span), outcome] = row
                else:
                    part[slice(*span)] = values.T

        width = sum(prior.size for prior in priors) * units.d
        size = int(np.clip(2**18 // width, 256, BLOCK_ROWS // 2))
        for _ in in_threads(fill, spans(len(units), size) if len(units) else []):
            pass
        return out if repeats is None else out[:, repeats]


def without_data(units: Units) -> Units:
    """The same units with every outcome missing."""
    return replace(units, y=np.full_like(units.y, np.nan))


def _distinct(units: Units) -> tuple[Units, np.ndarray]:
    """Rare counts repeat, and beta quantiles are costly: the distinct units, and who is which."""
    hits = np.where(units.seen, units.successes, -1)
    traits = pd.DataFrame(np.hstack([hits, units.trials, units.follow, units.x]))
    repeats = traits.groupby(list(traits), sort=False, dropna=False).ngroup().to_numpy()
    example = np.empty(repeats.max() + 1, int)
    example[repeats] = np.arange(len(units))
    return units.take(example), repeats
