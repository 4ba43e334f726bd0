"""Whether some effects are exactly zero, and how many: a posterior over such hypotheses.

A smooth prior gives a true zero an even chance of being a gain, or a better one if the real
effects are gains. So probabilities are averaged over priors with an atom at zero, and without.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from shrinkwise.core.arrays import Floats
from shrinkwise.core.threads import in_threads
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.posterior.zeros.atoms import ExactZeros, ZeroAtom, densities_at
from shrinkwise.estimates.posterior.zeros.logspline import Fits, Grid, LogSpline
from shrinkwise.estimates.priors.effects.mixed_model import with_data
from shrinkwise.estimates.priors.gaussian import LEAST_SHARE, GaussianMixture
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.priors.proportions import LEAST_LOG_LIKELIHOOD, bin_units, standardise
from shrinkwise.estimates.units import OFFSET, Units

# These beliefs were chosen by simulation, to hold a false discovery rate at the least cost where
# nothing is zero. First, the atom's log odds under each hypothesis; the first has no atom.
_LOG_ODDS = np.array([-40, 0.3, 1.3, 2.5, 4, 6, 8])
_BELIEFS_IF_ATOM = np.array([0.28, 0.28, 0.18, 0.12, 0.08, 0.06])
# The odds on no atom are these, plus the square of this number over the units: a handful of units
# make few discoveries in any case, and cannot outweigh a belief in zeros where there are none.
_ODDS_ON_NONE, _HANDFUL = 0.35, 6
_SLAB_WIDTHS = np.array([0.25, 0.8, 2.5])  # in sds of the estimates; equally likely beforehand
# Zeros dilute a trend in the covariates, so that of the slab may be this many times the fitted one.
_TREND_MULTIPLES = (1.0, 2.5)
_UNBINNED_UNITS = 4_096  # units with covariates cannot be binned, and these fix a share well enough
_LEAST_PROBABILITY = 0.002  # a less likely atom is not worth its cost
_ZERO_SDS = 8  # an estimate farther from zero than this is not that of a zero
_QUARTILE_SDS = 1.35  # from a normal's first quartile to its third


class _Frame(NamedTuple):
    """How the slab's centre and spread vary among units, and how many parameters that took."""

    prior: GaussianMixture
    parameters: int


def find_zeros(blend: Blend, likelihood: Likelihood) -> ExactZeros | None:
    """For the default and the mixtures. A named normal prior is taken at its word: it has none."""
    if not (blend.crossfit.is_guarded and likelihood.is_untransformed and has_signs(likelihood)):
        return None
    training, outliers = blend.training, blend.crossfit.outliers
    if OFFSET in training.pilot.statistics:  # zero is then another place for each unit
        return None
    zeros = likelihood.scale.inward(np.zeros((training.d, 1)))[:, 0]
    tested = likelihood.as_tested(training.sample)
    frames = [_frames(blend, outcome) for outcome in range(training.d)]

    def atoms_of(outcome: int) -> tuple[ZeroAtom, ...]:
        own = _atoms(with_data(tested.outcomes([outcome])), zeros[outcome], frames[outcome])
        if outliers and outliers.squares[outcome] > 0:
            return tuple(each.reaching(outliers.guard[[outcome]], outliers.share) for each in own)
        return own

    atoms = tuple(in_threads(atoms_of, range(training.d)))
    return ExactZeros(atoms) if any(atoms) else None


def has_signs(likelihood: Likelihood) -> bool:
    """Whether true values may lie on either side of zero."""
    return likelihood.support[0] < 0 < likelihood.support[1]


def _frames(blend: Blend, outcome: int) -> list[_Frame]:
    """One slab for all units, and those that vary as the normal prior does."""
    flat = GaussianMixture.normal(np.zeros((1, 1)), 0.0, np.zeros((1, 1)))
    goal, frames = blend.training.goal, [_Frame(flat, 0)]
    follows = max(blend.members, key=lambda member: member.weight).family.follows
    if follows or goal.plain_terms > 1:
        normal = Normal(diagonal=goal.diagonal, follows=follows).priors(blend.training)[0]
        coef = normal.coef[:, [outcome]]
        parameters = goal.freedom(follows) if follows else goal.freedom() - 1  # with any slope
        for multiple in _TREND_MULTIPLES:
            varying = replace(flat, coef=np.vstack([coef[:1], multiple * coef[1:]]))
            frames.append(_Frame(replace(varying, slope=normal.slope), parameters))
    return frames


def _atoms(units: Units, zero: float, frames: list[_Frame]) -> tuple[ZeroAtom, ...]:
    if not (np.abs(units.y - zero) < _ZERO_SDS * units.se).any():
        return ()
    if len(frames) > 1:
        units = units.rows(0, _UNBINNED_UNITS)
        weight = np.ones(len(units))
    else:
        units, weight = bin_units(units, np.ones(len(units)), 0.0)
    cells, fits = zip(*(_fit(units, weight, zero, frame) for frame in frames), strict=True)
    # As in AIC, a parameter that was fitted to these same units costs one in log-likelihood.
    evidence = [fit.log_evidence - each.parameters for fit, each in zip(fits, frames, strict=True)]
    shape = len(frames), len(_LOG_ODDS), len(_SLAB_WIDTHS)
    beliefs = np.append(_ODDS_ON_NONE + (_HANDFUL / weight.sum()) ** 2, _BELIEFS_IF_ATOM)
    posterior = softmax(np.reshape(evidence, shape) + np.log(beliefs)[:, None])
    kept = posterior.sum(axis=2) > _LEAST_PROBABILITY
    posterior /= posterior[kept].sum()
    atoms = []
    for frame, odds in np.argwhere(kept[:, 1:]) + np.array([0, 1]):
        # The widths merge, which leaves one slab for each share of zeros.
        by_width, fit = posterior[frame, odds], fits[frame]
        probability = float(by_width.sum())
        rest = by_width / probability * (1 - fit.zero_share.reshape(shape[1:])[odds])
        slab = rest @ fit.slab.reshape(*shape[1:], -1)[odds] / rest.sum()
        # No cell is dropped, since a unit outside the sample may need it.
        slab = np.maximum(slab, 2 * LEAST_SHARE)
        atoms.append(ZeroAtom(probability, float(1 - rest.sum()), cells[frame].with_shares(slab)))
    return tuple(atoms)


def _fit(units: Units, weight: Floats, zero: float, frame: _Frame) -> tuple[GaussianMixture, Fits]:
    """The cells of the slab, and the fit under each share of zeros and each width."""
    standard, _ = standardise(units, weight, frame.prior)
    centre, sd = _centre_and_sd(standard.y[:, 0], standard.se[:, 0], weight)
    grid = Grid.reaching((standard.y - centre) / sd)
    cells = replace(
        frame.prior,
        shares=np.ones(len(grid.mean)),
        shift=(centre + sd * grid.mean)[:, None],
        cov=(sd * grid.sd)[:, None, None] ** 2,
    )
    density = np.vstack([cells.densities(units), densities_at(units, zero)])
    peak = density.max(axis=0)
    fits = LogSpline(
        np.exp(np.maximum(density - peak, LEAST_LOG_LIKELIHOOD)),
        weight,
        grid.bumps(),
        np.tile(grid.log_masses(_SLAB_WIDTHS), (len(_LOG_ODDS), 1)),
        _LOG_ODDS.repeat(len(_SLAB_WIDTHS)),
    ).fit()
    return cells, fits._replace(log_evidence=fits.log_evidence + weight @ peak)


def _centre_and_sd(y: Floats, se: Floats, weight: Floats) -> tuple[float, float]:
    """Of the estimates, from quartiles in which very noisy units count for little."""
    error = float(np.quantile(se, 0.5, weights=weight, method="inverted_cdf"))
    weight = weight / (1 + (se / error) ** 2)
    low, median, high = np.quantile(y, [0.25, 0.5, 0.75], weights=weight, method="inverted_cdf")
    return float(median), max(float(high - low) / _QUARTILE_SDS, error)
