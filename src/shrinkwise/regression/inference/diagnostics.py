"""Signs that a fit's standard errors or coefficients need care."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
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
    inverse, gram = whole.inverse_root @ whole.inverse_root.T, whole.gram + np.diag(whole.penalties)
    if design.has_intercept:  # working weights move the columns' means
        gram = gram - np.outer(gram[0], gram[0]) / gram[0, 0]
    roots = {term: np.linalg.qr(whole.inverse_root[own].T)[0] for term, own in columns.items()}
    inputs = [
        {name for part in parts for name in design.bases[part.basis].argument.columns}
        for parts in design.terms
    ]
    found = []
    for term, own in columns.items():
        block = np.ix_(own, own)
        log_inflation = np.linalg.slogdet(gram[block])[1] + np.linalg.slogdet(inverse[block])[1]
        inflation = float(np.exp(log_inflation / len(own)))
        if inflation < _HIGH_INFLATION or design.spline_of(term) or len(columns) == 1:
            continue
        shares = {
            at: float(((roots[term].T @ roots[at]) ** 2).sum()) for at in columns if at != term
        }
        ranked = sorted(shares, key=lambda at: -shares[at])
        partners = [at for at in ranked if shares[at] >= _PARTNER_SHARE * shares[ranked[0]]]
        if not inputs[term] & inputs[ranked[0]]:
            found.append(Collinear(term, inflation, partners))
    return sorted(found, key=lambda each: -each.inflation)
