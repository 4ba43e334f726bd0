"""Gross outliers, which are left out when guarded priors are fitted.

A few units far beyond all others would set the spread and drag the centre for everyone, and no
fold or sample that lacks them could notice. Left to the guard, they stay where they are.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.estimates.priors.effects.mixed_model import with_data
from shrinkwise.estimates.priors.gaussian import GUARD_WIDTHS
from shrinkwise.estimates.priors.goal import Toward
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.units import Census, Units

# An outlier is this many robust sds from the centre. Nearer ones are for the mixtures to learn.
_LEAST_SDS = 20.0
# The robust sd of few units is itself unsure, as if it had this many degrees of freedom for each
# spare unit. Chance then makes an outlier of a unit with this probability.
_FREEDOM_PER_UNIT, _CHANCE, _FEWEST_SPARE_UNITS = 0.37, 1e-4, 3
# It is also this many times as far as all but a few of the sample; more would be a tail.
_GAP, _FEW, _FEW_SHARE = 3.0, 5, 0.2
_MEDIAN_SQUARE = 0.455  # of a standard normal
_MOST_STEPS, _SETTLED_SDS = 30, 0.1  # of reweighted least squares
_RIDGE = 1e-10  # relative; for a covariate that does not vary in the sample


class Outliers(NamedTuple):
    """What was left out."""

    values: int
    squares: Floats  # (d,) their summed squared distances from the centre
    census: Census  # of all units, these included

    @property
    def share(self) -> float:
        """Of all values."""
        return self.values / float(self.census.observed.sum())

    @property
    def guard(self) -> Floats:
        """(d,): the variances from which a guard is as wide as they lie."""
        return self.squares / self.values / GUARD_WIDTHS[0] ** 2


@dataclass(frozen=True)
class _Fence:
    """Each outcome's robust centre, robust variance of the truth, and limit in sds."""

    coef: Floats  # (terms, d)
    variance: Floats
    sds: Floats

    def beyond(self, units: Units) -> tuple[Bools, Floats]:
        """(n, d) each: the outliers, and every value's squared distance."""
        squares = (units.y - units.centre(self.coef)) ** 2
        return squares > self.sds**2 * (units.se**2 + self.variance), squares

    def tally(self, units: Units) -> tuple[int, Floats, Census]:
        """The outliers' number and summed squares, and the census of the rest."""
        is_outlier, squares = self.beyond(units)
        count = int(np.count_nonzero(is_outlier))
        rest = Census.of(self.emptied(units) if count else units)
        return count, np.sum(squares, axis=0, where=is_outlier), rest

    def emptied(self, units: Units) -> Units:
        return replace(units, y=np.where(self.beyond(units)[0], np.nan, units.y))


def without_outliers(training: Training) -> tuple[Training, Outliers | None]:
    """The training with its gross outliers made missing; itself, if it has none."""
    sample, goal = training.refit_sample, training.goal
    parts = [_fence(sample.outcomes([at]), goal.plain_terms) for at in range(training.d)]
    coefs, variances, sds = zip(*parts, strict=True)
    fence = _Fence(np.column_stack(coefs), np.array(variances), np.array(sds))
    count, squares, census = training.source.reduce(fence.tally)
    if not count:
        return training, None
    source = training.source.map(fence.emptied)
    if goal.toward is Toward.FITTED:
        goal = replace(goal, centre=census.total / census.observed)
    return Training(source, census, goal), Outliers(count, squares, training.census)


def _fence(units: Units, terms: int) -> tuple[Floats, float, float]:
    """For one outcome, from least squares reweighted as for Cauchy errors."""
    units = with_data(units)
    coef, spare = np.zeros(terms), len(units) - terms
    if spare < _FEWEST_SPARE_UNITS:
        return coef, 0.0, np.inf
    y, noise, design = units.y[:, 0], units.se[:, 0] ** 2, units.regressors(terms)
    coef[0] = np.median(y)
    residual = y - coef[0]
    for _ in range(_MOST_STEPS):
        marginal = noise + _robust_variance(residual, noise)
        weight = 1 / (marginal + residual**2)
        gram = design.gram(weight).ridged(np.full(terms, _RIDGE * weight.sum()))
        step = gram.solve(design.sums(weight * residual))
        coef, moved = coef + step, design.times(step)
        residual = residual - moved
        if (moved**2 < _SETTLED_SDS**2 * marginal).all():
            break
    # Each coefficient can bring one residual to zero, so the smallest say nothing of the spread.
    free = np.argsort(residual**2 / noise)[terms:]
    variance = _robust_variance(residual[free], noise[free])
    distances = np.sort(np.abs(residual) / np.sqrt(noise + variance))
    few = min(int(np.ceil(_FEW_SHARE * spare)), _FEW)
    by_chance = float(-stdtrit(_FREEDOM_PER_UNIT * spare, _CHANCE))
    return coef, variance, max(_LEAST_SDS, by_chance, _GAP * float(distances[-1 - few]))


def _robust_variance(residual: Floats, noise: Floats) -> float:
    """That of the truth, at which half the units lie within a normal's quartiles."""
    return max(float(np.median(residual**2 / _MEDIAN_SQUARE - noise)), 0.0)
