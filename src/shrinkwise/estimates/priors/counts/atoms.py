"""Narrow betas or gammas on a grid of centres: the smooth NPMLE for counts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.counts.mixture import CountMixture
from shrinkwise.estimates.priors.counts.single import Conjugate, trend_handicap
from shrinkwise.estimates.priors.family import Family, Handicap
from shrinkwise.estimates.priors.gaussian import LEAST_SHARE
from shrinkwise.estimates.priors.proportions import best_proportions
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.units import Units

_HANDICAP = Handicap(2.5, 0.5)
_SINGLE_PARAMETERS = 2  # in AIC; a mixture counts one for each atom
# The atoms' sds that are tried, as shares of the single component's, which counts up to a limit.
_WIDTH_SHARES, _LARGEST_SD = np.array([0.6, 0.3, 0.12]), 1.5
_LEAST_RANGE = (-3, 1)  # about the centre: zero counts hide how low a rate may be
_MOST_STEPS = 60
_BIN_WIDTH = 0.04  # in the logarithms of a unit's traits
_BIN_PLACES = np.array([1, 1e4, 1e8])  # make one key of three bins


@dataclass(frozen=True)
class CountAtoms(Family[CountMixture]):
    """The best of several widths by AIC, or the single component if none beats it."""

    form: type[CountMixture]

    @property
    def name(self) -> str:
        return self.form.labels[1]

    @property
    def handicap(self) -> Handicap:
        return _HANDICAP.plus(trend_handicap(self.follows))

    @property
    def foundation(self) -> Conjugate:
        return Conjugate(self.form, follows=self.follows)

    def fit(self, training: Training) -> list[CountMixture]:
        singles = self.foundation.priors(training)
        return training.for_each_weighting(
            lambda at: _fit_atoms(training.sample, training.weights(at), singles[at])
        )


def _fit_atoms(units: Units, weight: Floats, single: CountMixture) -> CountMixture:
    units, weight = _bin_counts(units, weight, single)
    events, rest = single.law.rough_counts(units)
    observed = single.law.rough_centre(events, rest) - single.centre(units)
    low = observed[rest > 0].min(initial=_LEAST_RANGE[0])
    high = observed[events > 0].max(initial=_LEAST_RANGE[1])
    best, best_score = single, weight @ single.densities(units)[0] - _SINGLE_PARAMETERS
    for width in min(np.sqrt(single.dispersion[0]), _LARGEST_SD) * _WIDTH_SHARES:
        gap = max(width, (high - low) / _MOST_STEPS)
        shift = gap * np.arange(np.floor(low / gap), np.ceil(high / gap) + 1)
        atoms = replace(single, shift=shift, dispersion=np.full(len(shift), width**2))
        found = best_proportions(atoms.densities(units), weight)
        kept = found.shares > LEAST_SHARE
        if (score := found.loglik - np.count_nonzero(kept)) > best_score:
            shares, dispersion = found.shares[kept], atoms.dispersion[kept]
            best = replace(atoms, shares=shares, shift=shift[kept], dispersion=dispersion)
            best_score = score
    return best


def _bin_counts(units: Units, weight: Floats, prior: CountMixture) -> tuple[Units, Floats]:
    """One unit to stand for all those with nearly the same counts and centre."""
    kept = (weight > 0) & units.seen[:, 0]
    units, weight = units.take(kept), weight[kept]
    counts, log_spread = prior.law.counts(units), np.log(prior.spread(units)[:, 0])
    traits = prior.law.traits(counts, prior.centre(units), log_spread)
    key = np.round(np.array(traits) / _BIN_WIDTH).T @ _BIN_PLACES
    key[counts.suppressed] += 0.5  # apart from the reported counts, whose keys are whole
    _, first, index = np.unique(key, return_index=True, return_inverse=True)
    return units.take(first), np.bincount(index, weight)
