"""The default: which families take part, and how they are weighted."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.simplex import simplex_weights
from shrinkwise.estimates.crossfit import CrossFit, Scores, raw_risks
from shrinkwise.estimates.priors.beta import BetaAtoms, BetaBinomial
from shrinkwise.estimates.priors.family import CURVE, LINE, Apart, Family
from shrinkwise.estimates.priors.normal import Normal, Pooled, is_far
from shrinkwise.estimates.priors.npmle import Npmle
from shrinkwise.estimates.priors.scale_mixture import ScaleMixture
from shrinkwise.estimates.training import Training
from shrinkwise.estimates.units import Units

_FEW_UNITS = 12  # beyond the coefficients; with fewer, only normal priors take part
_MANY_OUTCOMES = 8
# These were chosen by simulation. A slope of SURE must beat _DOUBT standard errors to move the
# weights, and counts in full once it is past _FIRM.
_DOUBT, _FIRM = 1.4, 2.5
_HANDICAPS = {
    "pooled": (1.5, -0.7),
    "scale-mixture": (0.3, 0.7),
    "npmle": (0.6, 0.9),
    "beta mixture": (2.5, 0.5),
    "sure": (3.0, 0.0),
}


def candidates(training: Training, diagonal: bool, exact: bool, can_follow: bool) -> list[Family]:
    """The families of the blend, the simplest first."""
    goal, d = training.goal, training.d
    spare = int(training.census.observed.min()) - goal.plain_terms
    free, alone = goal.toward == "fitted", tuple((outcome,) for outcome in range(d))
    families: list[Family]
    if exact:
        families = [BetaBinomial()] + [BetaAtoms()] * (free and spare >= _FEW_UNITS)
        families = [Apart(each, alone) if d > 1 else each for each in families]
    else:
        families = [Normal("reml", diagonal)]
        families += [Normal("reml", True)] * (d > 1 and not diagonal and spare >= 4)
        if spare >= _FEW_UNITS:
            shape_diagonal = diagonal or (d > 1 and spare < 5 * d)
            families += [ScaleMixture(shape_diagonal)] + [Npmle(shape_diagonal)] * free
            families += [Normal("sure", reports_runaway=False)] * (d == 1) + [Pooled()]
        # Outcomes fitted apart say nothing of their joint error, which a full loss would need.
        if d > 1 and spare >= 4 * _FEW_UNITS and not np.triu(goal.loss, 1).any():
            shapes = [ScaleMixture()] + [Npmle()] * free
            families += [Apart(each, alone, ", by outcome") for each in shapes]
    if can_follow and spare >= _FEW_UNITS:
        followers = [each for each in families if not each.name.startswith("sure")]
        families += [replace(each, follows=CURVE) for each in followers]
    if can_follow and free and spare >= 4:
        families += [replace(families[0], follows=LINE)]
    return families


def contenders(families: list[Family], crossfit: CrossFit) -> list[Family]:
    """The families worth cross-fitting.

    A SURE whose centre has run away is dropped. So, with many outcomes, is a costly family that
    loses even when scored on its own training data.
    """
    training, units = crossfit.training, crossfit.units
    families = [
        each
        for each in families
        if each.name != "sure" or not is_far(training.fitted(each)[0].moments()[0][0], training)
    ]
    cheap = [each for each in families if not isinstance(each, Apart | Npmle)]
    if training.d <= _MANY_OUTCOMES or not cheap:
        return families
    held_out = crossfit.scores(cheap).outcome_risks(units)
    best = held_out[held_out.sum(axis=1).argmin()]

    def deficit(family: Family, columns: tuple[int, ...]) -> float:
        part = training if len(columns) == training.d else training.outcomes(columns)
        scored = units.outcomes(columns)
        own = Scores.of(part.fitted(family), scored, part.goal.loss).outcome_risks(scored)
        return float(own.mean() - best[list(columns)].mean())

    def contends(family: Family) -> bool:
        if not isinstance(family, Apart):
            return deficit(family, tuple(range(training.d))) < 0.02
        probes = family.groups[:: len(family.groups) // 4]
        return min(deficit(family.inner, group) for group in probes) < 0.02

    return [each for each in families if each in cheap or contends(each)]


def blend_weights(
    families: list[Family], scores: Scores, units: Units, loss: Floats, by_likelihood: bool
) -> Floats:
    """Weights on the simplex, from held-out scores.

    SURE measures what matters but is noisy; likelihood is precise but trusts the families. So the
    weights start from the held-out likelihood, and minimise SURE as far as its evidence is firm.
    """
    evidence = scores.loglik.sum(axis=1) - [_handicap(each, len(units)) for each in families]
    anchor = np.exp(evidence - evidence.max())
    anchor /= anchor.sum()
    if by_likelihood:
        return anchor

    # Unweighted, a few noisy units would own the objective.
    raw = raw_risks(units, loss)
    emphasis = 1 / (raw + np.median(raw))
    moves = scores.moves(units)
    anchored = np.tensordot(anchor, moves, 1)
    apart = moves - anchored
    pushed = apart @ loss
    # The curvature is known exactly, so noisy units can count in it at full weight.
    stiffness = np.maximum(emphasis, emphasis.mean())[:, None]
    curvature = np.tensordot(pushed * stiffness, apart, ([1, 2], [1, 2]))
    terms = ((pushed * anchored).sum(axis=2) + scores.trace - anchor @ scores.trace) * emphasis
    slope, se = terms.sum(axis=1), np.sqrt((terms**2).sum(axis=1)) + 1e-300
    doubt = _DOUBT * se / (1 + (np.minimum(slope, 0) / (_FIRM * se)) ** 4)
    return simplex_weights(curvature, slope + doubt)


def _handicap(family: Family, units: int) -> float:
    """The log prior odds against a family. As in BIC, those against flexibility grow with N."""
    inner = family.inner
    base, growth = _HANDICAPS.get(inner.name.partition(",")[0], (0.0, 0.0))
    # Rare counts say little about small units, which is just where a trend would be extended.
    base += (
        2.2 * (family.follows + bool(family.follows)) * isinstance(inner, BetaAtoms | BetaBinomial)
    )
    return base + growth * np.log(np.clip(units / 30, 1, 30)) + (inner is not family)
