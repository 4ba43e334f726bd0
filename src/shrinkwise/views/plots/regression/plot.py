"""Plots of a regression."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.views.fits import ViewedRegression
from shrinkwise.views.plots import style
from shrinkwise.views.plots.kinds import Plot, draw
from shrinkwise.views.plots.regression.calibration import calibration
from shrinkwise.views.plots.regression.curves import effect_label, plot_curve
from shrinkwise.views.plots.regression.effects import plot_effects
from shrinkwise.views.plots.style import BAND, BLUE, DASHES, GREY, ORANGE, PALE, literal

# More than these could not be told apart in one figure.
_MOST_COEFFICIENTS = 20
_MOST_NAMED_PATHS = 6

# A local mean of the residuals needs this many rows to be steady, and a line needs three of them.
_ROWS_PER_LOCAL_MEAN = 40
_LEAST_LOCAL_MEANS, _MOST_LOCAL_MEANS = 3, 20
# Of a Dask fit: far more than are drawn, since the local means use them all.
_SAMPLED_ROWS = 25 * style.MOST_POINTS


class RegressionPlotOptions(TypedDict, total=False):
    """The options of `plot`."""

    estimators: Sequence[str] | None
    term: str | None
    estimator: str | None
    loss: str


def plot(
    fit: ViewedRegression,
    kind: str | None = None,
    ax: Axes | None = None,
    **options: Unpack[RegressionPlotOptions],
) -> Axes:
    """Draw one view of a regression.

    Parameters
    ----------
    fit : RegressionFit
    kind : str, optional
        "coefficients", across estimators; a spline's "curve" or surface; a factor's "effects";
        "residuals" against fitted values; "calibration", a yes/no or count model's held-out
        predictions against what happened; the lasso "path"; cross-validated error along that
        path, "cv", or by estimator, "compare"; or the asymptotic "risk" curve. By default the
        coefficients, or else the curve or the effects.
    ax : matplotlib Axes, optional
        Where to draw. By default, on a new figure.
    **options
        `estimators`, a list, for "coefficients" and "compare". `term`, a spline or its variable,
        for "curve", and a factor for "effects". `estimator`, "lasso" or "ridge", for "path" and
        "cv". `loss`, "prediction" or "coefficients", for "risk".

    Returns
    -------
    matplotlib Axes
    """
    return draw(_PLOTS, _default_kind(fit) if kind is None else kind, ax, fit, options)


def _default_kind(fit: ViewedRegression) -> str:
    if slopes(fit):
        return "coefficients"
    if splines(fit):
        return "curve"
    return "effects" if fit.factors else "residuals"


def splines(fit: ViewedRegression) -> list[str]:
    """The formula's spline terms."""
    design = fit.model.design
    return [label for term, label in enumerate(design.labels) if design.spline_of(term)]


def slopes(fit: ViewedRegression) -> list[str]:
    """The coefficients that can be read one at a time: all but the intercept and the splines'."""
    design = fit.model.design
    linear = [term for term in range(len(design.terms)) if not design.spline_of(term)]
    names = [design.names[column] for term in linear for column in design.columns_of(term)]
    return [name for name in names if name not in fit.aliased]


def _coefficients(
    ax: Axes, fit: ViewedRegression, *, estimators: Sequence[str] | None = None
) -> None:
    names = slopes(fit)
    if not names:
        raise ShrinkwiseError("The model has no linear terms whose coefficients could be drawn.")
    table = fit.table().loc[names]
    if "full_se" in table and table["full_se"].notna().any():
        table = table.dropna(subset="full_se")  # clusters' own effects would crowd out the rest
    has_errors = "full_se" in table and (table["full_se"] > 0).all()
    if estimators is None:
        others = table.filter(["full", "sub"])
    else:
        others = fit.coefficients(estimators).loc[table.index]
    values = others.drop(columns=fit.estimator, errors="ignore")
    values[fit.estimator] = table["estimate"]
    # Coefficients come in different units; their standard errors give them a common one.
    unit = table["full_se"] if has_errors else 1.0
    values = values.div(unit, axis=0)
    shown = values.abs().max(axis=1).nlargest(_MOST_COEFFICIENTS).index
    rows, count = np.arange(len(shown)), values.shape[1]
    shifts = np.linspace(-1, 1, count) * min(0.09 * (count - 1), 0.35)

    ax.axvline(0, color=GREY, linewidth=0.8)
    looks = itertools.cycle(zip(style.PALETTE[1:], style.MARKERS[1:], strict=True))
    for shift, (estimator, column) in zip(shifts, values.loc[shown].items(), strict=True):
        if estimator == fit.estimator:
            colour, marker, label = BLUE, "o", f"{estimator} (this fit)"
        else:
            colour, marker = next(looks)
            label = estimator
        if has_errors and f"{estimator}_lower" in table:  # not all estimators have intervals
            ends = [(table[f"{estimator}_{end}"] / unit)[shown] for end in ("lower", "upper")]
            ax.hlines(rows + shift, *ends, color=colour, linewidth=1.2)
        ax.plot(column, rows + shift, marker, color=colour, markersize=4.5, label=label)
    style.name_rows(ax, shown)
    title = "Coefficients" + style.share_shown(len(shown), len(names), "shown")
    scale = "in standard errors of the full model" if has_errors else "per unit of the term"
    style.label(ax, title, f"{effect_label(fit)},\n{scale}")
    style.legend(ax)


def _residuals(ax: Axes, fit: ViewedRegression) -> None:
    fitted, residuals = _fitted_and_residuals(fit)
    shown = style.sample(len(fitted))
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.scatter(fitted[shown], residuals[shown], color=BLUE, **style.dots(len(shown)))
    count = min(len(fitted) // _ROWS_PER_LOCAL_MEAN, _MOST_LOCAL_MEANS)
    if count >= _LEAST_LOCAL_MEANS:
        bands = np.array_split(np.argsort(fitted), count)
        means = [[values[band].mean() for band in bands] for values in (fitted, residuals)]
        ax.plot(*means, "s-", color=ORANGE, markersize=4, label="local mean")
        style.legend(ax)
    title = "Residuals" + style.share_shown(len(shown), fit.rows_used, "rows")
    style.label(ax, title, f"fitted {literal(fit.response)}", f"{literal(fit.response)} − fitted")


def _fitted_and_residuals(fit: ViewedRegression) -> tuple[Floats, Floats]:
    """Of the rows used; for a Dask fit, of a sample of them."""
    pair: Sequence[pd.Series] = [fit.fitted, fit.residuals]
    if not isinstance(fit.fitted, np.ndarray):
        import dask

        share = min(1, _SAMPLED_ROWS / fit.rows_used)
        pair = dask.compute(*(each.sample(frac=share, random_state=0) for each in pair))
    fitted, residuals = map(np.asarray, pair)
    used = np.isfinite(residuals)
    return fitted[used], residuals[used]


def _path(ax: Axes, fit: ViewedRegression, *, estimator: str | None = None) -> None:
    estimator = _path_estimator(fit, estimator)
    path = fit.path(estimator)
    lines = path.standardised
    if lines.empty:
        raise ShrinkwiseError("The model has no penalised terms, so it has no path.")
    named = lines.abs().mean().nlargest(_MOST_NAMED_PATHS).index
    if len(rest := lines.columns.difference(named)):
        ax.plot(lines.index, lines[rest], color=PALE, linewidth=0.8, rasterized=len(rest) > 50)
    for name, dashes, colour in zip(named, DASHES, style.PALETTE, strict=False):
        # matplotlib hides a legend entry that starts with an underscore, hence the space.
        ax.plot(lines[name], color=colour, linestyle=dashes, label=f" {literal(name, 24)}")
    _penalty_axis(ax, path.penalty, f"The {estimator} path", "coefficient × sd of its column")
    style.legend(ax, columns=3 if named.str.len().max() <= 12 else 2)


def _cv(ax: Axes, fit: ViewedRegression, *, estimator: str | None = None) -> None:
    estimator = _path_estimator(fit, estimator)
    path = fit.path(estimator)
    error, se = path.errors["cv_error"], path.errors["cv_se"]
    ax.fill_between(error.index, error - se, error + se, **BAND)
    ax.plot(error, color=BLUE, linewidth=2)
    title = f"Cross-validated error of {estimator}"
    _penalty_axis(ax, path.penalty, title, f"{path.errors.attrs['error']}, ± 1 se")


def _path_estimator(fit: ViewedRegression, estimator: str | None) -> str:
    """The estimator asked for, or the fit's own if it has a penalty, or else the lasso."""
    if estimator:
        return estimator
    return "lasso" if fit.penalty is None else fit.estimator


def _penalty_axis(ax: Axes, chosen: float, title: str, y: str) -> None:
    ax.set_xscale("log")
    if chosen > 0:
        ax.axvline(chosen, color=GREY, linestyle=":")
    style.label(ax, title, f"penalty λ (dotted: {chosen:.3g})", y)


def _compare(ax: Axes, fit: ViewedRegression, *, estimators: Sequence[str] | None = None) -> None:
    table = fit.compare(estimators)
    style.compare_errors(ax, table["cv_error"], table["cv_se"], fit.estimator)
    style.label(
        ax, f"Cross-validated error in {literal(fit.response)}", f"{table.attrs['error']}, ± 1 se"
    )


def _risk(ax: Axes, fit: ViewedRegression, *, loss: str = "prediction") -> None:
    risks = fit.risk_curve(loss)
    ax.axhline(1, color=GREY, linewidth=0.8)
    others = risks.drop(columns="full")
    for name, dashes, colour in zip(others, DASHES, style.PALETTE, strict=False):
        width = 2.5 if name == fit.estimator else 1.3
        ax.plot(others[name], color=colour, linestyle=dashes, linewidth=width, label=name)
    delta = risks.attrs["delta"]
    is_on_axis = delta <= risks.index.max()
    if is_on_axis:
        ax.axvline(delta, color=GREY, linestyle=":")
    # The sub-model's risk grows without bound, and would flatten the rest.
    ax.set_ylim(0.95 * risks.min(axis=None), 1.12 * risks.drop(columns="sub").max(axis=None))
    where = f"these data: {delta:.3g}, {'dotted' if is_on_axis else 'off the axis'}"
    x = f"Δ, how wrong the sub-model is\n({where})"
    style.label(ax, "Risk for this design", x, "risk relative to the full model")
    style.legend(ax)


_PLOTS: dict[str, Plot] = {
    "coefficients": _coefficients,
    "curve": plot_curve,
    "effects": plot_effects,
    "residuals": _residuals,
    "calibration": calibration,
    "path": _path,
    "cv": _cv,
    "compare": _compare,
    "risk": _risk,
}
