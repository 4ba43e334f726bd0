"""The user's choices that every prior family honours."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.priors.effects.prior import EffectsPrior


class Toward(Enum):
    """What the units are shrunk toward."""

    FITTED = auto()
    MEAN = auto()
    FIXED = auto()


@dataclass(frozen=True)
class Goal:
    """The user's choices that every family honours."""

    loss: Floats  # Q, (d, d)
    toward: Toward
    centre: Floats  # (d,) the fixed value, or else the grand mean
    plain_terms: int  # the intercept and the covariates
    following_terms: int  # those, and the curve in `follow`
    can_follow: bool
    diagonal: bool  # whether true outcomes are taken to be uncorrelated
    seed: int
    effects: EffectsPrior | None = None  # if the effects of factors are shrunk
    # If they are not: for each outcome, the sums of coefficients (k, terms) that no data inform.
    held_at_zero: tuple[Floats, ...] = ()
    # Whether the units are a mixed model's residuals, whose centre is fixed, but not by the user.
    is_about_hierarchy: bool = False
    # Whether a prior may come from a sample and one pass, which leaves out only the last digits.
    spares_passes: bool = False

    @property
    def fits_centre(self) -> bool:
        """Whether the method chooses the centre."""
        return self.toward is Toward.FITTED

    @property
    def has_fixed_centre(self) -> bool:
        """Whether the centre was given, and so has no error."""
        return self.toward is Toward.FIXED

    @property
    def has_diagonal_loss(self) -> bool:
        """Whether the loss is a sum over outcomes."""
        return not np.triu(self.loss, 1).any()

    def terms(self, follows: int) -> int:
        """The number of coefficients of each outcome's centre, with a curve of this degree."""
        return min(self.plain_terms + follows, self.following_terms)

    def unshrunk_terms(self, follows: int) -> int:
        """Those of them that have no prior, and so need a unit each."""
        return self.terms(follows) - (len(self.effects.rows) if self.effects else 0)

    def freedom(self, follows: int = 0) -> int:
        """The degrees of freedom that all of them use up, which is fewer if some are shrunk."""
        return self.terms(follows) - (self.effects.terms_saved if self.effects else 0)

    def along(self, combination: Floats, coef: Floats) -> Goal:
        """The goal for one combination (d,) of the outcomes' residuals about `coef`."""
        effects = self.effects and self.effects.along(combination, coef)
        return replace(self, loss=np.eye(1), centre=np.zeros(1), effects=effects, held_at_zero=())

    def outcomes(self, columns: list[int]) -> Goal:
        """The goal for some of the outcomes."""
        return replace(
            self,
            loss=self.loss[np.ix_(columns, columns)],
            centre=self.centre[columns],
            effects=self.effects and self.effects.outcomes(columns),
            held_at_zero=self.held_at_zero and tuple(self.held_at_zero[at] for at in columns),
        )
