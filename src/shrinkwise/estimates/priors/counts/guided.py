"""The fit of one beta or gamma to all units, from its fit to a sample and a single pass."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.optimise import Minima, Objective
from shrinkwise.estimates.priors.counts.objective import COEF, ROOT
from shrinkwise.estimates.priors.tuning.guided import is_beyond_chance
from shrinkwise.estimates.units import Units

# Within these moves, of any unit's centre and of √dispersion, the sample's curvature still holds.
_LONGEST_CENTRE_MOVE, _LONGEST_ROOT_MOVE = 0.5, 0.25


def corrected(on_sample: Objective, on_all: Objective, anchor: Floats) -> Objective:
    """The sample's objective, tilted to have the gradient of all units at `anchor` (1, p)."""
    first = np.zeros(1, int)
    tilt = (on_all(anchor, first)[1] - on_sample(anchor, first)[1])[0]
    root = anchor[0, ROOT]

    def evaluate(point: Floats, weighting: Ints) -> tuple[Floats, Floats]:
        value, gradient = on_sample(point, weighting)
        moved, rates = point - anchor, np.ones_like(point)
        # The tilt is linear in the dispersion, as the likelihood is near 0.
        moved[:, ROOT] = (point[:, ROOT] ** 2 - root**2) / (2 * root)
        rates[:, ROOT] = point[:, ROOT] / root
        return value + moved @ tilt, gradient + rates * tilt

    return evaluate


def is_near(found: Minima, anchor: Floats, guide: Objective, sample: Units) -> bool:
    """Whether the guide's minimum can be trusted. A covariate that the sample lacks spoils it."""
    move = (found.point - anchor)[0]
    fall = 2 * len(sample) * (guide(anchor, np.zeros(1, int))[0] - found.value)[0]
    return bool(
        found.converged.all()
        and not is_beyond_chance(fall, len(move))
        and np.abs(sample.centre(move[COEF, None])).max() < _LONGEST_CENTRE_MOVE
        and abs(abs(found.point[0, ROOT]) - anchor[0, ROOT]) < _LONGEST_ROOT_MOVE
    )
