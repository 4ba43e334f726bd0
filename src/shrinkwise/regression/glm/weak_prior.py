"""The weak prior that keeps a separated model finite, and the search for its leverages."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.triangles import GRAM_RESOLUTION, invert_upper, ordered_cholesky
from shrinkwise.regression.glm.observations import LEAST_VARIANCE, Observations

Reduce = Callable[[Callable[[Observations], Any]], Any]  # adds up a function of all rows

# Every row keeps this share of its leverage in the design, so that no fold is left with no prior.
_DESIGN_SHARE = 1e-3
_MOST_STEPS, _SETTLED_DEVIANCE = 40, 0.01
_STEP_LENGTHS = np.array([0, 0.1, 0.3, 1, 2])


@dataclass(frozen=True)
class WeakPrior:
    """Half an event for each coefficient, shared among the rows by their leverage.

    The leverages are those of Firth's fit, in which a far row that is well predicted has none. Held
    fixed they keep the loss convex, and pseudo-rows at the overall rate keep the fitted total.
    """

    intercept: float  # of the model that has nothing else
    events: float  # for each direction
    free: Ints  # the columns that have no other penalty
    at: Floats  # the coefficients that weight the rows
    # (directions, size) each: the squared length of a whitened, weighted row is its leverage.
    design_whitening: Floats
    whitening: Floats | None = None  # until it is `fitted`, the leverages are those of the design

    @classmethod
    def of_design(
        cls, gram: Floats, free: Ints, start: Floats, intercept: float, events: float
    ) -> WeakPrior:
        """On the `free` columns, which have this `gram`."""
        return cls(intercept, events, free, start, _whitening(gram, free, len(start)))

    def fitted(self, reduce: Reduce) -> WeakPrior:
        """With Firth's leverages, by Newton's method: three passes for each step."""

        def whitened(information: Floats) -> Floats:
            return _whitening(information[np.ix_(self.free, self.free)], self.free, len(self.at))

        def prior_at(point: Floats) -> WeakPrior:
            information = reduce(lambda rows: rows.derivatives(point).information)
            return replace(self, at=point, whitening=whitened(information))

        prior = prior_at(self.at)
        for _ in range(_MOST_STEPS):
            information, score = reduce(prior._derivatives)
            inverse_root = whitened(information)
            step = inverse_root.T @ (inverse_root @ score)
            points = prior.at[:, None] + np.outer(step, _STEP_LENGTHS)
            deviances = reduce(partial(prior._deviances, points))
            if deviances[0] - deviances.min() < _SETTLED_DEVIANCE * self.events:
                break
            prior = prior_at(points[:, deviances.argmin()])
        return prior

    def added_to(self, rows: Observations) -> Observations:
        """The rows, each merged with its share of the pseudo-rows."""
        leverages = ((self.design_whitening @ rows.columns) ** 2).sum(axis=0)
        if self.whitening is not None:
            variances = rows.family.moments(rows.predictors(self.at))[2]
            fitted = variances * ((self.whitening @ rows.columns) ** 2).sum(axis=0)
            leverages = fitted + _DESIGN_SHARE * (leverages - fitted)
        leverages = rows.weights * leverages
        means = rows.family.mean(self.intercept + rows.offsets)
        added = self.events * leverages / np.maximum(rows.family.rarer(means), LEAST_VARIANCE)
        weights = rows.weights + added
        responses = (rows.weights * rows.responses + added * means) / weights
        return replace(rows, responses=responses, weights=weights)

    def _derivatives(self, rows: Observations) -> tuple[Floats, Floats]:
        found = self.added_to(rows).derivatives(self.at)
        return found.information, found.score

    def _deviances(self, points: Floats, rows: Observations) -> Floats:
        return self.added_to(rows).deviances(points)


def _whitening(gram: Floats, free: Ints, size: int) -> Floats:
    kept, root = ordered_cholesky(gram, GRAM_RESOLUTION * gram.diagonal())
    whitening = np.zeros((len(root), size))
    whitening[:, free[kept]] = invert_upper(root[:, kept]).T
    return whitening
