"""What s(.) found each column to be, and the words for that."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from shrinkwise.core.errors import listing
from shrinkwise.formula.bases import SmoothKind
from shrinkwise.regression.estimators.selectors import BIC, LASSO_SUPPORT
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.inference.curves.missed import missed_curves
from shrinkwise.regression.inference.curves.pairs import effect_size
from shrinkwise.regression.sums.fold_grams import NONE_HELD

CURVED, STRAIGHT, IN_PAIRS, ABSENT = SHAPES = "curved", "straight", "only in pairs", "absent"

_FALSE_CLAIM = 0.05  # the chance that some bend is claimed when there is none; likewise a pair
_LEAST_EDF = 1.0  # decides instead, with too few rows for a test
_EDF_DIGITS = 4  # beyond them, a bend that is absent would show its rounding error
_SHOWN = 12


def earned_terms(fitted: FittedRegression, kind: SmoothKind) -> set[int]:
    """The bends or the pairs that the data establish."""
    terms = [term for term, one in fitted.working.design.smooth_terms.items() if one.kind is kind]
    if fitted.whole.is_wide:
        return {term for term in terms if fitted.whole.term_edf(term) > _LEAST_EDF}
    return {term for term in terms if fitted.nonlinearity.get(term, 1) * len(terms) < _FALSE_CLAIM}


def shape_table(fitted: FittedRegression) -> pd.DataFrame:
    """See `RegressionFit.shapes`."""
    design, whole = fitted.working.design, fitted.whole
    rows = {}
    if design.lines:
        curved, straight = earned_terms(fitted, SmoothKind.BEND), _selected_terms(fitted)
        earned = sorted(earned_terms(fitted, SmoothKind.PAIR))
    for term, line in design.lines.items():
        bend = design.bend_of.get(term)
        pairs = [at for at in earned if line.label in design.smooth_terms[at].argument.columns]
        has_slope = term in straight and not _is_by_product(fitted, term, pairs)
        holds = [bend in curved, has_slope, bool(pairs), True]
        edf = 0.0 if bend is None else round(whole.term_edf(bend), _EDF_DIGITS)
        p_value = np.nan if bend is None else fitted.nonlinearity.get(bend, np.nan)
        rows[line.label] = SHAPES[holds.index(True)], edf, p_value
    table = pd.DataFrame.from_dict(rows, "index", columns=["shape", "bend_edf", "p_nonlinear"])
    return table.rename_axis("column")


def _is_by_product(fitted: FittedRegression, term: int, pairs: list[int]) -> bool:
    """Whether a slope is no more than its pairs give it when their other columns' means err."""
    if not pairs:
        return False
    working, full = fitted.working, fitted.whole.full
    slope, joint = (effect_size(working, full, terms) for terms in ([term], pairs))
    return slope**2 < math.log(working.count) * joint**2 / working.count  # BIC's rule


def _selected_terms(fitted: FittedRegression) -> frozenset[int]:
    """The estimator's own choice of terms or, if it makes none, a sparing one."""
    estimator, fitter = fitted.estimator, fitted.fitter
    if estimator.penalty and not estimator.keeps_every_term:
        terms = frozenset(fitted.sub_terms)
    else:
        selector = LASSO_SUPPORT if fitted.whole.is_wide else BIC
        terms = selector.select(fitter.paths, fitter.tuned_point(selector), NONE_HELD)[0].terms
    return terms & set(fitted.working.coordinates.terms.tolist())


def pair_labels(fitted: FittedRegression) -> list[str]:
    """The pairs that earned a place, the largest first."""
    pairs = sorted(
        sorted(earned_terms(fitted, SmoothKind.PAIR)), key=lambda at: -fitted.whole.term_edf(at)
    )
    return [fitted.working.design.labels[term] for term in pairs]


def shape_facts(fitted: FittedRegression, shapes: pd.DataFrame) -> dict[str, str]:
    """The columns of each shape, and the pairs."""
    facts = {}
    for shape in SHAPES:
        if columns := shapes.index[shapes["shape"] == shape].tolist():
            facts[shape.capitalize()] = listing(columns, shown=_SHOWN)
    if any(atom.may_pair for atom in fitted.rows.wanted.formula.atoms):
        found = listing(pair_labels(fitted), shown=_SHOWN) or "none"
        facts["Pairs"] = f"{found}, of {len(fitted.rows.wanted.pairs):,} tried"
    return facts


def shape_notes(fitted: FittedRegression, shapes: pd.DataFrame) -> list[str]:
    """How to read the shapes or, for columns that may not bend, whether they should."""
    notes = []
    if len(shapes):
        notes.append(
            "Shapes and pairs are those that the data establish, given the other terms. Fainter "
            "effects are shrunk, not dropped. A curved column's coefficient is its overall slope."
        )
    if not fitted.is_perfect and (missed := missed_curves(fitted.loss, fitted.whole)):
        gain = "" if fitted.outcome else f", by about {missed.gain:.0%} of the squared error"
        terms = " + ".join(f"s({number.argument.code})" for number in missed.columns)
        notes.append(
            f"Curves would clearly predict held-out rows better{gain}. The fit misses a bend in "
            f"{listing([number.label for number in missed.columns])}. Write "
            f"{terms}, or s(.) to let every column bend."
        )
    return notes
