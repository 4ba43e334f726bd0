"""A local search over subsets of terms, for problems too large to search exactly."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.regression.estimators.sweep import SweptGram

_LEAST_GAIN = 1e-12  # a move that gains less may be rounding error, and could cycle


@dataclass(frozen=True)
class PricedTerms:
    """Minimise log(error) + price × columns over terms, scaled so that the full error is 1."""

    starts: Ints  # each term's first column, and then the number of columns
    needs: Bools  # [a, b] says that term a needs term b
    price: float


@dataclass(frozen=True)
class SubsetCriterion(PricedTerms):
    """The same, with the full model from which a search drops terms."""

    inverse: Floats  # of the Gram matrix, with a unit diagonal
    slopes: Floats


def stepwise(criterion: SubsetCriterion, start: Bools | None = None) -> SweptModel:
    """Add, drop or swap terms until nothing gains.

    By default it starts from the terms that pay for themselves in the full model.
    """
    model = SweptModel.full(criterion)
    if start is None:
        start = model.scores_after_one_move(check=False) > model.score
        start |= criterion.needs[start].any(axis=0)
    model.toggle(np.flatnonzero(~start))
    return descend(model)


def descend(model: SweptModel) -> SweptModel:
    """Move from this model until nothing gains."""
    while True:
        scores = model.scores_after_one_move()
        move, score = [int(scores.argmin())], float(scores.min())
        if not score < model.score - _LEAST_GAIN:
            move, score = model.best_swap()
        if not score < model.score - _LEAST_GAIN:
            return model
        before = model.score
        model.toggle(np.array(move))
        if not model.score < before:  # rounding has taken over
            return model


@dataclass
class SweptModel:
    """The Gram matrix of columns and response, swept on the columns of the included terms."""

    criterion: PricedTerms
    swept: SweptGram
    included: Bools
    sizes: Ints
    pairs: tuple[Ints, ...]  # the terms that need another, and those others

    @classmethod
    def full(cls, criterion: SubsetCriterion) -> SweptModel:
        """The model with every term."""
        slopes = criterion.slopes[:, None]
        swept = np.block([[-criterion.inverse, slopes], [slopes.T, 1.0]])
        return cls.of(criterion, swept, np.ones(len(criterion.needs), dtype=bool))

    @classmethod
    def of(cls, criterion: PricedTerms, swept: Floats, included: Bools) -> SweptModel:
        """The model of a symmetric matrix that is swept on these terms, which it takes over."""
        sizes = np.diff(criterion.starts)
        pairs = np.divmod(np.flatnonzero(criterion.needs), len(sizes))
        return cls(criterion, SweptGram(swept), included, sizes, pairs)

    @property
    def score(self) -> float:
        """The criterion's value."""
        return float(self._score(self.swept.last_row[-1], 0))

    def _score(self, error: Floats, added_columns: Ints | int) -> Floats:
        columns = self.sizes.compress(self.included).sum() + added_columns
        return np.log(np.maximum(error, 1.0)) + self.criterion.price * columns

    def toggle(self, terms: Ints) -> None:
        """Sweep terms to the other side."""
        if not len(terms):
            return
        starts = self.criterion.starts
        columns = np.concatenate([np.arange(starts[term], starts[term + 1]) for term in terms])
        self.swept.sweep(columns, is_leaving=np.repeat(self.included[terms], self.sizes[terms]))
        self.included[terms] = ~self.included[terms]

    def movable(self) -> Bools:
        """The terms that can come or go without stranding an interaction."""
        (needy, needed), movable = self.pairs, np.ones(len(self.sizes), dtype=bool)
        movable[needed[self.included[needy]]] = False
        movable[needy[~self.included[needed]]] = False
        return movable

    def scores_after_one_move(self, check: bool = True) -> Floats:
        """The score after adding or dropping each term; infinite where that is not allowed."""
        starts, response = self.criterion.starts, self.swept.last_row
        gains = response[starts[:-1]] ** 2 / self.swept.diagonal[starts[:-1]]
        for term in np.flatnonzero(self.sizes > 1):
            own = slice(starts[term], starts[term + 1])
            gains[term] = response[own] @ np.linalg.solve(self.swept.block(own), response[own])
        scores = self._score(response[-1] - gains, np.where(self.included, -1, 1) * self.sizes)
        return np.where(self.movable(), scores, np.inf) if check else scores

    def best_swap(self) -> tuple[list[int], float]:
        """The best pair of a term to drop and a term to add, with its score."""
        movable, single = self.movable(), self.sizes == 1
        best: tuple[list[int], float] = [], np.inf
        leaving = np.flatnonzero(movable & single & self.included)
        entering = np.flatnonzero(movable & single & ~self.included)
        if len(leaving) and len(entering):
            out, into = self.criterion.starts[leaving, None], self.criterion.starts[entering]
            response, diagonal = self.swept.last_row, self.swept.diagonal
            cross = self.swept.rows(out[:, 0]).take(into, axis=1)
            gains = response[out] ** 2 * diagonal[into] + response[into] ** 2 * diagonal[out]
            gains -= 2 * response[out] * response[into] * cross
            gains /= diagonal[out] * diagonal[into] - cross**2
            if len(self.pairs[0]):
                gains[self.criterion.needs[np.ix_(entering, leaving)].T] = -np.inf
            row, column = np.unravel_index(gains.argmax(), gains.shape)
            score = self._score(response[-1] - gains[row, column], 0)
            best = [int(leaving[row]), int(entering[column])], float(score)
        for term in np.flatnonzero(movable & ~single):
            self.toggle(np.array([term]))
            scores = self.scores_after_one_move()
            self.toggle(np.array([term]))
            scores[term] = np.inf
            if scores.min() < best[1]:
                best = [int(term), int(scores.argmin())], float(scores.min())
        return best
