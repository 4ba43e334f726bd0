"""Signs that a fit's standard errors or coefficients need care."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.grams import block, formed
from shrinkwise.regression.estimators.least_squares import LeastSquares

# A correlation below 0.1 changes a standard error by under a tenth. The score is that of 0.1%.
_LEAST_CORRELATION, _LEAST_SCORE = 0.1, 3.29
_HIGH_INFLATION = 10.0  # the usual rule of thumb: the other terms explain 90%
_PARTNER_SHARE = 0.5  # of the strongest partner's partial R²


class Collinear(NamedTuple):
    """A term that others all but determine."""

    term: int
    inflation: float  # of its coefficients' variance
    partners: list[int]


def serial_correlation(residuals: Floats, positions: Ints) -> float | None:
    """That of each residual with the next row's, if it is large and beyond chance."""
    residuals = residuals[np.argsort(positions)]
    follows = np.diff(np.sort(positions)) == 1
    earlier, later = residuals[:-1][follows], residuals[1:][follows]
    size = np.linalg.norm(earlier) * np.linalg.norm(later)
    if not size > 0:
        return None
    products = earlier * later / size
    correlation = float(products.sum())
    # Against the products' own spread, so that noise that comes in bursts is not taken for it.
    is_clear = abs(correlation) > max(_LEAST_CORRELATION, _LEAST_SCORE * np.linalg.norm(products))
    return correlation if is_clear else None


def collinear_terms(whole: LeastSquares) -> list[Collinear]:
    """The terms with a high variance inflation, the worst first.

    For several columns it is Fox and Monette's, per column. Terms made from the same input,
    such as x and x², are collinear by design, and are not reported for that.
    """
    working, design = whole.working, whole.working.design
    owners = working.coordinates.terms[:-1]
    columns = {
        term: np.flatnonzero(owners == term) for term in np.unique(owners[owners >= 0]).tolist()
    }
    root, gram = whole.inverse_root, formed(whole.gram)

    @cache
    def partial_shares() -> Floats:
        """(terms, terms): each pair's partial R², or -1 for a term with itself or no columns."""
        bases = np.hstack([np.linalg.qr(root[own].T)[0] for own in columns.values()])
        starts = np.cumsum([0, *map(len, columns.values())])[:-1]
        sums = np.add.reduceat(np.add.reduceat((bases.T @ bases) ** 2, starts), starts, axis=1)
        shares = np.full((len(design.terms), len(design.terms)), -1.0)
        shares[np.ix_(list(columns), list(columns))] = sums
        np.fill_diagonal(shares, -1.0)
        return shares

    def inflation_of(own: Ints) -> float:
        products = block(gram, own) + np.diag(whole.penalties[own])
        if design.has_intercept:  # working weights move the columns' means
            products -= np.outer(gram[0, own], gram[0, own] / gram[0, 0])
        rows = root[own]
        logs = np.linalg.slogdet(products)[1] + np.linalg.slogdet(rows @ rows.T)[1]
        return float(np.exp(logs / len(own)))

    inputs = [
        {name for part in parts for name in design.bases[part.basis].argument.columns}
        for parts in design.terms
    ]
    found = []
    for term, own in columns.items():
        if len(columns) == 1 or design.spline_of(term):
            continue
        if (inflation := inflation_of(own)) < _HIGH_INFLATION:
            continue
        shares = partial_shares()[term]
        ranked = np.argsort(-shares, kind="stable")
        partners = ranked[shares[ranked] >= _PARTNER_SHARE * shares[ranked[0]]].tolist()
        if not inputs[term] & inputs[ranked[0]]:
            found.append(Collinear(term, inflation, partners))
    return sorted(found, key=lambda each: -each.inflation)
