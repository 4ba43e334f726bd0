"""The blend's weights, from held-out scores."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.core.simplex import simplex_weights
from shrinkwise.estimates.fitting.crossfit import Scores, raw_risks
from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.units import Units

# The families, their held-out scores, the units scored and the loss, to weights that sum to 1.
Weigh = Callable[[Sequence[Family], Scores, Units, Floats], Floats]

# A slope of SURE must beat the first number of standard errors to move the weights, and counts in
# full once it is well past the second. Both were chosen by simulation.
_THRESHOLD_ERRORS, _FIRM_ERRORS = 1.4, 2.5
_FADE_POWER = 4  # how abruptly the threshold fades there


def by_likelihood(families: Sequence[Family], scores: Scores, units: Units, loss: Floats) -> Floats:
    """Each family's posterior probability, from its held-out likelihood and its handicap."""
    evidence = scores.loglik.sum(axis=1) - [each.handicap.at(len(units)) for each in families]
    weights = np.exp(evidence - evidence.max())
    return weights / weights.sum()


def by_sure(families: Sequence[Family], scores: Scores, units: Units, loss: Floats) -> Floats:
    """Start from the weights `by_likelihood`, and minimise SURE as far as its evidence is firm.

    SURE measures what matters but is noisy; likelihood is precise but trusts the families.
    """
    start = by_likelihood(families, scores, units, loss)
    # Unweighted, a few noisy units would own the objective.
    raw = raw_risks(units, loss)
    unit_weight = 1 / (raw + np.median(raw))
    moves = scores.moves(units)
    start_move = np.tensordot(start, moves, 1)
    difference = moves - start_move
    weighted = difference @ loss
    # The curvature is known exactly, so noisy units can count in it at full weight.
    curvature_weight = np.maximum(unit_weight, unit_weight.mean())[:, None]
    curvature = np.tensordot(weighted * curvature_weight, difference, ([1, 2], [1, 2]))
    terms = (weighted * start_move).sum(axis=2) + scores.trace - start @ scores.trace
    terms *= unit_weight
    slope, se = terms.sum(axis=1), np.sqrt((terms**2).sum(axis=1)) + TINY
    threshold = (
        _THRESHOLD_ERRORS * se / (1 + (np.minimum(slope, 0) / (_FIRM_ERRORS * se)) ** _FADE_POWER)
    )
    return simplex_weights(curvature, slope + threshold)
