"""The default: which families take part, and how they are weighted."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shrinkwise.arrays import Floats
from shrinkwise.estimates.crossfit import Scores, raw_risks
from shrinkwise.estimates.priors.beta import BetaAtoms, BetaBinomial
from shrinkwise.estimates.priors.family import Apart, Family
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.priors.npmle import Npmle
from shrinkwise.estimates.priors.scale_mixture import ScaleMixture
from shrinkwise.estimates.training import Training
from shrinkwise.estimates.units import Units
from shrinkwise.simplex import simplex_weights

_FEW_UNITS = 12  # beyond the coefficients; with fewer, only normal priors take part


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
            families += [Normal("sure", diagonal)] * (d <= 3)
        # Outcomes fitted apart say nothing of their joint error, which a full loss would need.
        if d > 1 and spare >= 4 * _FEW_UNITS and not np.triu(goal.loss, 1).any():
            shapes = [ScaleMixture()] + [Npmle()] * free
            families += [Apart(each, alone, ", by outcome") for each in shapes]
    if can_follow and spare >= _FEW_UNITS:
        followers = [each for each in families if not each.name.startswith("sure")]
        families += [replace(each, follows=True) for each in followers]
    return families


def blend_weights(
    families: list[Family], scores: Scores, units: Units, loss: Floats, by_likelihood: bool
) -> Floats:
    """Weights on the simplex, from held-out scores."""
    evidence = scores.loglik.sum(axis=1)
    evidence[0] += 1
    anchor = np.exp(evidence - evidence.max())
    anchor /= anchor.sum()
    if by_likelihood:
        return anchor
    raw = raw_risks(units, loss)
    emphasis = 1 / (raw + np.median(raw))
    moves = scores.moves(units)
    quadratic = np.einsum("knd,lnd->kl", moves @ loss * emphasis[:, None], moves)
    return (anchor + simplex_weights(quadratic, scores.trace @ emphasis)) / 2
