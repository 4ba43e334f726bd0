"""Each spline's fitted curve, with its band."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.dates import as_moments
from shrinkwise.formula.splines import Spline
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.inference.nonlinearity import nonlinearity_p_value

_MOST_POINTS = 100_000


@dataclass(frozen=True)
class Curve:
    """One spline's contribution to the fit, measured from its mean over the training rows.

    Attributes
    ----------
    term, variable : str
        The formula's term, and what it is a curve in.
    table : DataFrame
        `x`; `estimate`, the fit's curve; and `full`, `lower` and `upper`, the full model's curve
        and its pointwise band. Those three are NaN when the full model cannot be fitted.
    edf : float
        Effective degrees of freedom: 1 is a straight line.
    p_value : float
        For the hypothesis that the curve is a straight line, in the full model.
    penalised : bool
    """

    term: str
    variable: str
    table: pd.DataFrame
    edf: float
    p_value: float
    penalised: bool


def spline_curves(fitted: FittedRegression, points: int) -> dict[str, Curve]:
    """See `RegressionFit.curves`."""
    if not isinstance(points, int) or not 2 <= points <= _MOST_POINTS:
        raise ShrinkwiseError(
            f"points={points!r} must be a whole number from 2 to {_MOST_POINTS:,}."
        )
    design = fitted.working.design
    return {
        spline.label: _curve(fitted, term, spline, points)
        for term in range(len(design.terms))
        if isinstance(spline := design.spline_of(term), Spline)
    }


def _curve(fitted: FittedRegression, term: int, spline: Spline, points: int) -> Curve:
    working, whole, x = fitted.working, fitted.whole, np.linspace(*spline.limits, points)
    contrasts = working.term_contrasts(term, spline.at(x).T - working.term_means(term))
    full = half = np.full(points, np.nan)
    p_value = np.nan
    if covariance := fitted.covariance:
        full = contrasts @ whole.full
        half = covariance.half_widths(contrasts, fitted.options.level)
        robust = fitted.options.test.is_robust
        p_value = nonlinearity_p_value(fitted.covariances, term, spline, robust)
    shown = as_moments(x) if spline.argument.label in working.design.dates else x
    table = pd.DataFrame({"x": shown, "estimate": contrasts @ fitted.coefficients, "full": full})
    table = table.assign(lower=full - half, upper=full + half)
    edf = whole.column_edf[working.coordinates.terms[whole.columns] == term].sum()
    return Curve(spline.label, spline.argument.label, table, edf, p_value, bool(spline.penalty))
