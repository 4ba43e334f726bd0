"""The error in the effects that a unit shares with others.

A unit's true value is centre + u, and its data measure total + u, where the total is the centre
plus the adjustment for its rows. Both are estimated, and the unit's own data had a part in that.
Expectation propagation divides that part out, and calls what is left the cavity.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.estimates.units import OFFSET, Units

# The statistics that hold each view. Estimates take the fitted effects as known, and allow only for
# levels that had no data, so that a saved model gives the same ones. Intervals use the cavity.
NEW_LEVELS, CAVITY = "new levels", "cavity"
# (n, draws): the errors of the true values that units have in common, while a decision needs them.
JOINT_ERRORS = "joint errors"


class SharedError(NamedTuple):
    """(n,) each: the normal law of the true centre and total, less their fitted values."""

    centre_shift: Floats
    total_shift: Floats
    centre_variance: Floats
    total_variance: Floats
    covariance: Floats

    @classmethod
    def independent(cls, centre_variance: Floats, adjustment_variance: Floats) -> SharedError:
        """With no shift, and with the adjustment's error unrelated to the centre's."""
        zero, total = np.zeros_like(centre_variance), centre_variance + adjustment_variance
        return cls(zero, zero, centre_variance, total, centre_variance)

    @classmethod
    def of(cls, units: Units, view: str) -> SharedError:
        """From the units' statistics."""
        return cls(*(units.statistics[f"{view}: {name}"][:, 0] for name in cls._fields))

    def statistics(self, view: str) -> Mapping[str, Floats]:
        """The inverse of `of`."""
        return {f"{view}: {name}": each[:, None] for name, each in self._asdict().items()}


def shared_part(units: Units, variance: Floats) -> tuple[Floats, Floats]:
    """The joint errors (n, draws), held within each unit's posterior `variance`; their share."""
    errors = units.statistics[JOINT_ERRORS]
    shared = np.mean(errors**2, axis=1)
    total = np.maximum(variance, shared) + TINY
    return errors * np.sqrt(variance / total)[:, None], shared / total


def is_in_hierarchy(units: Units) -> bool:
    """Whether they carry shared errors."""
    return f"{CAVITY}: covariance" in units.statistics


def residual_units(units: Units, error: SharedError) -> Units:
    """Units with normal noise as observations of their own u, to which `error` adds noise."""
    added, statistics = error.total_variance[:, None], dict(units.less_offset().statistics)
    if "variance" in statistics:  # that of a row
        statistics["variance"] = statistics["variance"] + added * statistics["weight"]
    y = units.y - units.statistics[OFFSET] - error.total_shift[:, None]
    return replace(units, y=y, se=np.sqrt(units.se**2 + added), statistics=statistics)
