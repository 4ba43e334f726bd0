"""Each straight term or factor: whether it clearly matters, which way, and by how much."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.formula.bases import Factor, MissingIndicator, Number
from shrinkwise.formula.design import Design
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.inference.curves.pairs import effect_size
from shrinkwise.results.wording import counted

_COLUMNS = ["estimate", "full", "full_lower", "full_upper"]
_MOST_DESCRIBED = 100  # of the terms that are not clear; a summary speaks of far fewer


class Change(NamedTuple):
    """One in a term that is natural to speak of."""

    brief: str  # for a table
    phrase: str  # for a sentence
    effects: Floats  # the fit's; then, as far as they are known, the full model's and its limits


class TermEffect(NamedTuple):
    """What one term is found to do."""

    label: str
    size: float  # of its part in the fit, by which terms are ordered
    is_clear: bool | None  # None if it cannot be tested
    change: Change | None = None  # if one can stand for the term
    has_many_levels: bool = False
    is_partial: bool = False  # whether its columns are in other terms too


def term_effects(fitted: FittedRegression, coefficients: pd.DataFrame) -> Iterator[TermEffect]:
    """Those of all terms but splines and aliased ones, from the `coefficient_table`."""
    design = fitted.working.design
    numbers = coefficients.reindex(index=design.names, columns=_COLUMNS).to_numpy()
    shared = _terms_that_share_inputs(design)
    sizes = _sizes(fitted)
    largest = set(heapq.nlargest(_MOST_DESCRIBED, sizes, key=sizes.__getitem__))
    is_tested = fitted.is_testable
    for term, size in sizes.items():
        if not (is_tested or term in largest or size):
            yield TermEffect(design.labels[term], size, is_clear=None)
            continue
        own = numbers[design.starts[term] : design.starts[term + 1]]
        is_clear = _is_clear(fitted, term, own)
        yield TermEffect(
            design.labels[term],
            size,
            is_clear,
            _change(fitted, term, own) if is_clear or term in largest else None,
            has_many_levels=len(own) > 1,
            is_partial=term in shared,
        )


def _terms_that_share_inputs(design: Design) -> set[int]:
    """Apart from those that s(.) or imputation added."""
    first_users: dict[str, int] = {}
    shared: set[int] = set()
    for term, parts in enumerate(design.terms):
        if term in design.optional_terms or isinstance(
            design.bases[parts[0].basis], MissingIndicator
        ):
            continue
        for part in parts:
            for name in design.bases[part.basis].argument.columns:
                if (first := first_users.setdefault(name, term)) != term:
                    shared |= {first, term}
    return shared


def _sizes(fitted: FittedRegression) -> dict[int, float]:
    """The `effect_size` of each term that has columns and is not a spline."""
    working, coefficients = fitted.working, fitted.coefficients
    alone = (abs(coefficients) * np.sqrt(working.gram.diagonal()[:-1])).tolist()
    found = np.unique(working.coordinates.terms[:-1], return_index=True, return_counts=True)
    return {
        term: alone[first] if width == 1 else effect_size(working, coefficients, [term])
        for term, first, width in zip(*(each.tolist() for each in found), strict=True)
        if term >= 0 and term not in working.design.spline_terms
    }


def _is_clear(fitted: FittedRegression, term: int, numbers: Floats) -> bool | None:
    """In the full model: by its interval or, with several columns, by a test of them all."""
    covariance, working = fitted.covariance, fitted.working
    if covariance is None or fitted.interpolates:
        return None
    if len(numbers) == 1:
        _, _, lower, upper = numbers[0]
        return None if np.isnan(lower) else bool(lower > 0 or upper < 0)
    own = np.flatnonzero(working.coordinates.terms == term)
    contrasts = np.equal.outer(own, np.arange(working.size)).astype(float)
    part, *others = working.design.terms[term]
    if (
        part.basis in working.design.factors
        and not (part.drops_baseline or others)
        and own[1:].size
    ):
        contrasts = contrasts[1:] - contrasts[0]  # its levels stand in for the intercept
    p_value = covariance.test(contrasts, contrasts @ fitted.whole.full).p_value
    return None if np.isnan(p_value) else p_value < 1 - fitted.options.level


def _change(fitted: FittedRegression, term: int, numbers: Floats) -> Change | None:
    design = fitted.working.design
    part, *others = design.terms[term]
    basis, row = design.bases[part.basis], int(np.nanargmax(np.abs(numbers[:, 0])))
    label, effects = basis.label, numbers[row][~np.isnan(numbers[row])]
    if isinstance(basis, Factor) and part.drops_baseline and not others:
        level, baseline = basis.levels[row + 1], basis.levels[0]
        return Change(
            f"{level}, not {baseline}", f"{label} {level} rather than {baseline}", effects
        )
    if len(numbers) > 1 or not (others or isinstance(basis, Number)):
        return None
    step = _step(fitted, term)
    size = f"{step:,.12g}"
    if others:
        phrase = f"a rise of {size} in {design.labels[term]}"
        return Change(f"+{size} in the product", phrase, step * effects)
    for column in basis.argument.columns:
        if isinstance(basis, MissingIndicator):
            return Change("missing, not known", f"a missing {column}", effects)
        if label == f"log({column})":
            return Change(f"twice the {column}", f"twice the {column}", math.log(2) * effects)
    if label in design.dates:
        size = counted(round(step), "day") if step >= 1 else f"{size} days"
    return Change(f"+{size}", f"a rise of {size} in {label}", step * effects)


def _step(fitted: FittedRegression, term: int) -> float:
    """The power of ten nearest to the column's standard deviation; at least 1 for whole numbers."""
    working = fitted.working
    column = working.design.starts[term] + 1
    sd = math.sqrt(working.design_gram[column, column] / working.total_weight)
    step = 10.0 ** round(math.log10(sd))
    limits = fitted.rows.limits[:, column]
    return (
        max(step, 1.0) if np.allclose(limits, limits.round()) and np.ptp(limits.round()) else step
    )
