"""What a regression's summary says of the rows, the terms and the standard errors."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shrinkwise.core.errors import listing
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.inference.covariance import CR1, TWO_WAY, Covariance
from shrinkwise.regression.inference.diagnostics import collinear_terms, serial_correlation
from shrinkwise.regression.sums.incomplete import IMPUTE_REMEDY, count_listing
from shrinkwise.results.regression.curves import Curve
from shrinkwise.results.regression.model import RegressionModel
from shrinkwise.theory.stein import FEWEST_TO_SHRINK

_FEW_CLUSTERS = 30  # the usual rule of thumb for CR1's bias
_SHOWN_COLLINEAR = 6
# A spline that uses this share of its columns may be held back by them, unless they are so few
# that a simple curve would use them too.
_NEARLY_ALL_COLUMNS, _FEW_EDF = 0.85, 5


def missing_value_notes(fitted: FittedRegression) -> list[str]:
    """The columns that cost rows, and those that were imputed."""
    rows, notes = fitted.rows, []
    incomplete, gaps = rows.incomplete, rows.wanted.gaps
    if incomplete.lost:
        remedy = f" {IMPUTE_REMEDY}" if incomplete.can_impute(rows.reader.roles) else ""
        notes.append(f"Missing values cost rows in {count_listing(incomplete.by_column)}.{remedy}")
    if gaps is None:
        return notes
    if imputed := {name: count for name, count in gaps.counts.items() if name not in gaps.empty}:
        notes.append(
            f"Imputed at the column's average, with a missing() term to mark the rows: "
            f"{count_listing(imputed)}."
        )
    if gaps.empty:
        notes.append(f"Left out, having no values: {listing([repr(name) for name in gaps.empty])}.")
    return notes


def dependence_notes(fitted: FittedRegression) -> list[str]:
    """Terms that all but repeat each other, and rows that do."""
    working, roles, notes = fitted.working, fitted.rows.reader.roles, []
    labels = working.design.labels
    if kept := sorted(fitted.rows.cluster_effects & working.fixed_terms):
        notes.append(
            "Kept in every model, as the clusters' own effects: "
            f"{listing([labels[at] for at in kept])}."
        )
    if fitted.whole.is_wide:
        return notes
    if collinear := collinear_terms(fitted.whole):
        parts = [
            f"{labels[each.term]} ({each.inflation:,.0f}×, with "
            f"{listing([labels[at] for at in each.partners], shown=3)})"
            for each in collinear
        ]
        notes.append(
            f"Near-collinear terms, with their variance inflation: "
            f"{listing(parts, shown=_SHOWN_COLLINEAR)}. Each can look unimportant even if it "
            "matters, because others all but determine it. Test them together, or leave one out."
        )
    if not (roles.time or roles.cluster or roles.factors or fitted.is_perfect):
        sample = fitted.loss.residual_sample(fitted.whole.full)
        if (correlation := serial_correlation(sample.residuals, sample.positions)) is not None:
            notes.append(
                f"The residuals are correlated in row order ({correlation:.2f} with the next "
                "row's), so standard errors and cross-validation may mislead. If the rows run in "
                "time, name that column with time=; if they come in groups, with cluster=."
            )
    return notes


def describe_errors(covariance: Covariance) -> str:
    """The kind of standard errors, in a few words."""
    if covariance.clusters:
        return f"{covariance.kind.label}, {covariance.clusters:,} clusters"
    if covariance.lags is not None:
        return f"{covariance.kind.label}, {covariance.lags:,} lags"
    return covariance.kind.label


def standard_error_notes(covariance: Covariance, errors: pd.Series) -> list[str]:
    """Where the standard errors are poor, or there are none."""
    notes = []
    if covariance.kind in (CR1, TWO_WAY) and (covariance.clusters or 0) < _FEW_CLUSTERS:
        notes.append(
            f"With fewer than {_FEW_CLUSTERS} clusters, CR1's intervals tend to be too narrow."
        )
    if unknown := errors.index[np.isnan(errors)].tolist():
        unit = "cluster" if covariance.clusters else "time"
        notes.append(
            f"No standard error can be estimated for {listing(unknown)}: each rests on what a "
            f"single {unit} decides, which leaves no residual to measure it by."
        )
    return notes


def design_notes(model: RegressionModel) -> list[str]:
    """The terms that were left out."""
    design, notes = model.design, list(model.design.notes)
    if model.aliased:
        levels = model.predictor.levels
        others = " or the absorbed factors" if levels and levels.absorbs else ""
        notes.append(
            f"Left out as aliased, being constant or collinear with other columns{others}: "
            f"{listing(model.aliased, shown=20)}. Degrees of freedom count the rest."
        )
    empty = [label for label, width in zip(design.labels, design.widths, strict=True) if not width]
    if empty:
        notes.append(f"Left out as constant, having a single level: {listing(empty)}.")
    return notes


def fit_notes(fitted: FittedRegression) -> list[str]:
    """Where the estimator cannot do what it is for."""
    working, line, kind, notes = fitted.working, fitted.line, fitted.estimator.stein_type, []
    if line and kind and kind.shrinks and line.rule.restrictions < FEWEST_TO_SHRINK:
        notes.append(
            f"Stein shrinkage needs at least {FEWEST_TO_SHRINK} doubtful columns or restrictions, "
            f"and there are {line.rule.restrictions}, so it leaves the full model as it is. To "
            "impose the sub-model, use estimator='sub'."
        )
    if fitted.whole.is_wide:
        notes.append(
            f"With {working.unpenalised:,} columns and {working.count:,} rows the full model "
            "cannot be fitted, so coefficients have no intervals and only lasso and ridge apply."
        )
    elif fitted.is_perfect:
        notes.append("The full model fits perfectly, so tests and intervals mean little.")
    if copies := fitted.rows.copies:
        notes.append(
            f"{copies:,} rows are exact copies of others. Cross-validation keeps them together, "
            "but standard errors count each. If they are not separate observations, remove them."
        )
    return notes


def spline_notes(fitted: FittedRegression, curves: dict[str, Curve]) -> list[str]:
    """The splines that are aliased, or may need more columns."""
    design, notes = fitted.working.design, []
    for term, (label, width) in enumerate(zip(design.labels, design.widths, strict=True)):
        if label not in curves or not curves[label].penalised:
            continue
        if np.count_nonzero(fitted.working.coordinates.terms == term) < width:
            other = " or an absorbed factor" if fitted.rows.reader.roles.absorbed else ""
            notes.append(
                f"The straight part of {label} is aliased with an earlier spline's{other}."
            )
        if (
            curves[label].other is None
            and curves[label].edf > _NEARLY_ALL_COLUMNS * width > _FEW_EDF
        ):
            notes.append(
                f"{label} uses nearly all of its {width} columns. If the curve should bend more, "
                f"give it more, with k={2 * width + 2}."
            )
    return notes
