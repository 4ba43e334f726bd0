"""A grouping factor's fitted effects, as they are applied to any rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.reading.numbers import LARGEST
from shrinkwise.mixed.levels import NO_LEVEL, Levels


@dataclass(frozen=True)
class FactorEffects:
    """On the scale on which effects add."""

    levels: Levels
    effects: Floats
    error_variances: Floats  # their posterior variances
    variance: float  # of the true effects
    new_variance: float  # that to allow a level with no data, since `variance` is estimated

    @property
    def label(self) -> str:
        """The factor's name in results."""
        return self.levels.label

    def at(self, codes: Ints) -> tuple[Floats, Floats]:
        """Each code's effect; and the variance that it is allowed if it is new, or else 0."""
        new_variances = np.where(codes == NO_LEVEL, self.new_variance, 0.0)
        return np.append(self.effects, 0)[codes], new_variances

    def saved(self) -> Json:
        """Its fields in a saved model."""
        return {
            "levels": self.levels.saved(),
            "effects": self.effects,
            "error_variances": self.error_variances,
            "variance": self.variance,
            "new_level_variance": self.new_variance,
        }

    @classmethod
    def restored(cls, saved: Field) -> FactorEffects:
        """The inverse of `saved`."""
        levels = Levels.restored(saved["levels"])
        return cls(
            levels,
            saved["effects"].array([len(levels)], -LARGEST, LARGEST),
            saved["error_variances"].array([len(levels)], 0, LARGEST**2),
            saved["variance"].number(0, LARGEST**2),
            saved["new_level_variance"].number(0, LARGEST**2),
        )
