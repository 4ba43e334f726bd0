"""Each fold's sums, and which folds train and which are scored."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.grams import Gram, RowGram, formed, total
from shrinkwise.formula.bases import MissingIndicator
from shrinkwise.formula.design import Design
from shrinkwise.regression.sums.folds import TUNING_BLOCKS
from shrinkwise.regression.sums.working import WorkingDesign

Held = frozenset[int]  # the folds that are held out
NONE_HELD: Held = frozenset()

_NO_WEIGHT = 1e-10  # a smaller share of the rows' weight is rounding error


@dataclass(frozen=True)
class FoldGrams:
    """The working Gram matrix and the number of rows of each fold that has any."""

    working: WorkingDesign
    grams: list[Gram]
    counts: Ints
    labels: Ints  # the number under which each was dealt
    forecasts: int | None  # if the folds run forward in time, how many are scored

    def scored(self, held: Held) -> list[int]:
        """The folds on which the rows outside `held` are cross-validated."""
        others = [fold for fold in range(len(self.counts)) if fold not in held]
        if self.forecasts is None:
            return others
        first = 1 if held else min(1 + TUNING_BLOCKS, len(others) - 1)
        return others[first:][-self.forecasts :]

    def unseen(self, held: Held, fold: int) -> Held:
        """The folds to hold out of a fit that is scored on `fold`."""
        if self.forecasts is None:
            return held | {fold}
        return frozenset(range(fold, len(self.counts)))

    def fewest_rows(self, depth: int) -> int:
        """The size of the smallest training set of cross-validation nested to this depth."""
        if self.forecasts is None:
            return int(np.sort(self.counts)[: max(len(self.counts) - depth, 0)].sum())
        first = self.scored(frozenset())[0] if depth == 1 else 1
        return int(self.counts[:first].sum())

    def without(self, held: Held) -> tuple[Gram, int]:
        """The Gram matrix and the count of the rows outside `held`, imputed from those alone."""
        count = int(self.working.count - self.counts[list(held)].sum())
        if isinstance(self.working.gram, RowGram):
            return total([gram for fold, gram in enumerate(self.grams) if fold not in held]), count
        gram = self.working.gram - formed(total([self.grams[fold] for fold in held]))
        if self._gaps:
            refill = np.eye(len(gram))
            refill[:-1, :-1] += self._refill(held)
            gram = refill.T @ gram @ refill
        return gram, count

    def with_common_fills(self, fits: Floats, held: Held) -> Floats:
        """Coefficients fitted `without` some folds, as those of the columns in `grams`."""
        return fits + self._refill(held) @ fits if self._gaps else fits

    def _refill(self, held: Held) -> Floats:
        """What to add to each column so that its gaps hold the mean of the training rows.

        That is a multiple of its indicator, so no row is read again.
        """
        whole = self.working.gram[:-1, :-1]
        training = whole - sum(self.grams[fold][:-1, :-1] for fold in held)
        change = np.zeros_like(whole)
        for indicator, columns in self._gaps:
            is_known = np.eye(1, len(whole))[0] - indicator
            sums, all_sums = training @ is_known, whole @ is_known
            if sums[0] > _NO_WEIGHT * whole[0, 0]:
                shifts = sums[columns] / sums[0] - all_sums[columns] / all_sums[0]
                change[:, columns] += np.outer(indicator, shifts)
        return change

    @cached_property
    def _gaps(self) -> list[tuple[Floats, Ints]]:
        """Each indicator of missing values as a sum of working columns, and those that it marks."""
        working, design = self.working, self.working.design
        if design.fills is None or not design.has_intercept:
            return []
        indicators: dict[tuple[str, ...], int] = {}
        marked: dict[tuple[str, ...], list[int]] = {}
        for term, (part, *others) in enumerate(design.terms):
            basis = design.bases[part.basis]
            if isinstance(basis, MissingIndicator):
                indicators[basis.argument.columns] = design.starts[term] + 1
            elif not others:
                marked.setdefault(basis.argument.columns, []).append(term)
        places = np.array(list(indicators.values()), dtype=np.int64)
        sums = np.where(working.coordinates.picked[:-1, None] == places, 1.0, 0.0)
        if (is_aliased := working.aliased[places - 1]).any():
            sums[:, is_aliased] = working.in_working_columns(places[is_aliased])
        sums[0] += working.shift[places]
        terms = working.coordinates.terms[:-1]
        return [
            (indicator, np.flatnonzero(np.isin(terms, marked.get(names, []))))
            for names, indicator in zip(indicators, sums.T, strict=True)
        ]


def terms_within_folds(design: Design, sums: Floats, shift: Floats) -> frozenset[int]:
    """The terms of factors each of whose levels lies in one fold, given each fold's totals."""
    weights = sums[:, :1]
    totals, found = sums + weights * shift, set()
    for term in design.factor_terms:
        levels = totals[:, np.array(design.columns_of(term)) + 1]
        if len(design.terms[term]) == 1:  # with the baseline
            levels = np.hstack([levels, weights - levels.sum(axis=1, keepdims=True)])
        if np.count_nonzero(levels > _NO_WEIGHT * weights.sum(), axis=0).max() == 1:
            found.add(term)
    return frozenset(found)
