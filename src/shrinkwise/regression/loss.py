"""What a regression minimises. Estimators know the data only through this."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.grams import Gram, RowGram, squared_lengths
from shrinkwise.regression.sums.fold_grams import Held
from shrinkwise.regression.sums.passes import TrainingRows
from shrinkwise.regression.sums.working import WorkingDesign

# The root mean square change in the linear predictor over which an expansion stands for its loss.
# It then errs by about a hundredth, which cross-validation cannot see.
TRUSTED_STEP = 0.15
# Where an expansion takes a pass, a fold makes do with one this far away. With few events, folds
# differ too much to share a nearer one.
_ROUGH_STEP = 0.5
_UNINFORMED_SHARE = 0.1  # of the plain distance: the least that an informed one is taken to be


@dataclass(frozen=True)
class Quadratic:
    """The deviance of `count` rows: v' gram v, for v = (coefficients, -1)."""

    gram: Gram  # (size + 1, size + 1), of the working columns and the working response
    count: int
    triangle: Floats | None = None  # rows whose Gram matrix is `gram`, when that lacks the digits


@dataclass(frozen=True, kw_only=True)
class Expansion(Quadratic):
    """A quadratic that is the deviance only near `point`, and but for a constant."""

    gram: Floats = field(kw_only=False)
    loss: CurvedLoss
    point: Floats
    score: Floats  # there: the deviance's gradient, over -2
    deviance: float  # there
    dispersion: float  # the variance of a row of weight 1, over what its family gives it
    design_gram: Floats  # of these rows with only their own weights

    @property
    def weight(self) -> float:
        """The total of those weights."""
        return self.loss.working.weight_of(self.design_gram, self.count)

    def distances(self, targets: Floats) -> Floats:
        """The root mean square change in the linear predictor, from `point` to each target."""
        steps = targets.T - self.point
        return np.sqrt(abs(((steps @ self.design_gram[:-1, :-1]) * steps).sum(-1)) / self.weight)

    def informed_distances(self, targets: Floats) -> Floats:
        """The same, with rows weighted by their information, which is what bends the deviance.

        Rows that have none left could be moved to where they have some, so they count a little.
        """
        steps = targets.T - self.point
        squares = abs(((steps @ self.gram[:-1, :-1]) * steps).sum(-1)) / self.weight
        least = _UNINFORMED_SHARE * self.distances(targets)
        return np.maximum(np.sqrt(squares / self.curvature), least)

    @property
    def curvature(self) -> float:
        """A typical row's working weight over its own."""
        return float(self.gram[0, 0] / self.design_gram[0, 0])

    def second_order(self, target: Floats) -> float:
        """The second-order term of the deviance there."""
        step = target - self.point
        return float(step @ self.gram[:-1, :-1] @ step)

    def deviance_at(self, target: Floats) -> float:
        """That which this expansion foretells."""
        gain = 2 * float(self.score @ (target - self.point))
        return self.deviance - gain + self.second_order(target)


class ResidualSample(NamedTuple):
    """Some rows of the least-squares problem whose Gram matrix is an expansion."""

    columns: Floats  # (size, rows): the working columns, not weighted
    root_weights: Floats
    residuals: Floats  # times those
    folds: Ints
    positions: Ints  # in the table


def thinned(count: int, most: int | None) -> slice:
    """Evenly spaced rows, of which there are at most so many."""
    return slice(None, None, math.ceil(count / most) if most and count else 1)


class Loss(ABC):
    """A deviance of working coefficients, which are (size,) for one fit and (size, k) for k."""

    rows: TrainingRows

    @abstractmethod
    def on(self, rows: TrainingRows) -> Loss:
        """The same loss of the same response, with another design."""

    @abstractmethod
    def residual_sample(self, at: Floats, most: int | None = None) -> ResidualSample:
        """Up to `most` of the sampled rows, at some coefficients. At most one pass, once."""

    @abstractmethod
    def quadratic(self, held: Held, at: Floats | None) -> Quadratic:
        """The expansion at some coefficients, or at a start, of the rows outside `held`."""

    @abstractmethod
    def linearised(self, at: Floats) -> TrainingRows:
        """The rows, read as the least-squares problem whose Gram matrix is that expansion."""

    @abstractmethod
    def deviance(self, coefficients: Floats) -> float:
        """That of one fit on all rows."""

    @abstractmethod
    def null_deviance(self) -> float:
        """That of the intercept alone, or of 0 if there is no intercept."""

    @abstractmethod
    def log_likelihood(self, coefficients: Floats) -> float:
        """That of one fit on all rows."""

    def for_scoring(self, fits: Floats, held: Held) -> Floats:
        """Coefficients fitted without some folds, in the columns in which those are scored."""
        return fits

    @abstractmethod
    def fold_deviances(self, fits: Floats, fold: int) -> Floats:
        """(k,): that of each fit on one fold."""

    @abstractmethod
    def fold_products(self, fits: Floats, fold: int, near: Floats) -> Floats:
        """(k, k): Q such that w'Qw is a fold's deviance of the fits averaged with weights w.

        That need only hold for weights close to `near`.
        """


class CurvedLoss(Loss):
    """A loss that is not quadratic, and so is minimised by Newton's method."""

    working: WorkingDesign
    is_streamed: bool  # whether each expansion takes a pass over the rows
    has_prior: bool

    @abstractmethod
    def quadratic(self, held: Held, at: Floats | None, within: float = 0.0) -> Expansion:
        """Its point may be `within` this distance of `at`, if that saves a pass."""

    @abstractmethod
    def triangle(self, at: Floats) -> Floats:
        """That of all rows' expansion at a point, by QR, but for its corner."""

    @property
    @abstractmethod
    def with_prior(self) -> CurvedLoss:
        """The same loss with a weak prior, under which every estimate is finite."""

    def slack(self, held: Held) -> float:
        """How far a fit that is only scored may lie from the expansion that it came from."""
        return _ROUGH_STEP if held and self.is_streamed else TRUSTED_STEP

    def pilot(self) -> CurvedLoss | None:
        """A far cheaper loss whose minimum is a good start, if there is one."""
        return None


@dataclass(frozen=True)
class SquaredLoss(Loss):
    """The weighted sum of squared residuals, all of which comes from the Gram matrices."""

    rows: TrainingRows

    def on(self, rows: TrainingRows) -> SquaredLoss:
        """That of another design."""
        return type(self)(rows)

    def residual_sample(self, at: Floats, most: int | None = None) -> ResidualSample:
        """The rows with their own weights."""
        sample = self.rows.sample
        taken = thinned(len(sample.folds), most)
        roots, values = sample.values[0, taken], sample.values[:, taken]
        values = self.rows.working.coordinates.project(values)
        residuals = values[-1] - at @ values[:-1]
        return ResidualSample(
            values[:-1] / roots, roots, residuals, sample.folds[taken], sample.positions[taken]
        )

    def quadratic(self, held: Held, at: Floats | None) -> Quadratic:
        """The same at every point: all rows' Gram matrix, less those of the folds held out."""
        working = self.rows.working
        if not held:
            return Quadratic(working.gram, working.count, working.triangle)
        return Quadratic(*self.rows.by_fold.without(held))

    def linearised(self, at: Floats) -> TrainingRows:
        """The rows themselves."""
        return self.rows

    def for_scoring(self, fits: Floats, held: Held) -> Floats:
        """Each fold's fit imputes from its own rows, and is scored with all rows' fills."""
        return self.rows.by_fold.with_common_fills(fits, held)

    def deviance(self, coefficients: Floats) -> float:
        """The residual sum of squares."""
        working, vector = self.rows.working, np.append(coefficients, -1.0)
        if working.triangle is not None:
            return float(((working.triangle @ vector) ** 2).sum())
        return max(float(squared_lengths(working.gram, vector)), 0.0)

    def null_deviance(self) -> float:
        """The total sum of squares."""
        return float(self.rows.working.gram[-1, -1])

    def log_likelihood(self, coefficients: Floats) -> float:
        """The normal one, at the variance that maximises it."""
        count, error = self.rows.working.rows_used, self.deviance(coefficients)
        if error == 0:
            return math.inf
        return (self.rows.log_weights - count * (math.log(2 * math.pi * error / count) + 1)) / 2

    def fold_deviances(self, fits: Floats, fold: int) -> Floats:
        """Each fit's sum of squared residuals."""
        gram = self.rows.by_fold.grams[fold]
        if isinstance(gram, RowGram):
            return ((gram.rows[:, :-1] @ fits - gram.rows[:, -1:]) ** 2).sum(axis=0)
        return np.maximum(squared_lengths(gram, _with_response(fits)), 0)

    def fold_products(self, fits: Floats, fold: int, near: Floats) -> Floats:
        """The sums of products of the fits' residuals."""
        vectors = _with_response(fits)
        return vectors.T @ (self.rows.by_fold.grams[fold] @ vectors)


def _with_response(fits: Floats) -> Floats:
    return np.vstack([fits, np.full(fits.shape[1], -1.0)])
