"""The tables and the words that only yes/no and count regressions have."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shrinkwise.core.errors import ShrinkwiseError, check_whole, listing
from shrinkwise.regression.estimators.catalogue import Estimator
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.glm.deviance import Deviance
from shrinkwise.regression.glm.families import POISSON
from shrinkwise.regression.inference.covariance import CLASSICAL
from shrinkwise.regression.inference.families.reliability import (
    calibration_bands,
    calibration_slope,
    held_out_rows,
)

_NOTABLE_DISPERSION = 1.2  # with less, intervals change by under a tenth
_SEPARATING_SHARE = 0.2  # of the largest part that any term has in the endless step


def _family_loss(fitted: FittedRegression, wanted: str) -> Deviance:
    if not isinstance(fitted.loss, Deviance):
        raise ShrinkwiseError(
            f"{wanted} for family='binomial' or 'poisson', and this fit is by least squares."
        )
    return fitted.loss


def ratio_table(fitted: FittedRegression, coefficients: pd.DataFrame) -> pd.DataFrame:
    """See `RegressionFit.ratios`."""
    _family_loss(fitted, "Odds and rate ratios are")
    design = fitted.working.design
    hidden = [*design.spline_names, *(["Intercept"] if design.has_intercept else [])]
    logs = coefficients.drop(hidden, errors="ignore").drop(columns="full_se", errors="ignore")
    with np.errstate(over="ignore"):
        return logs.map(np.exp)


def calibration_slopes(fitted: FittedRegression, estimators: Sequence[Estimator]) -> list[float]:
    """That of each estimator's held-out predictions."""
    loss = _family_loss(fitted, "Calibration is")
    return [calibration_slope(held_out_rows(fitted.fitter, loss, each)) for each in estimators]


def calibration_table(fitted: FittedRegression, bands: int) -> pd.DataFrame:
    """See `RegressionFit.calibration`."""
    check_whole("bands", bands, 1)
    loss = _family_loss(fitted, "Calibration is")
    if obstacle := fitted.obstacle(fitted.estimator, folds_held=1):
        raise ShrinkwiseError(obstacle)
    rows = held_out_rows(fitted.fitter, loss, fitted.estimator)
    dispersion = fitted.covariances.noise_variance
    found = calibration_bands(rows, min(bands, len(rows)), dispersion, fitted.options.level)
    table = pd.DataFrame(found._asdict()).astype({"rows": int}).rename_axis("band")
    table.attrs["slope"] = calibration_slope(rows)
    return table


def describe_family(fitted: FittedRegression) -> str:
    """The family, and what its coefficients and predictions are."""
    outcome = _family_loss(fitted, "A link is").outcome
    text = f"{outcome.family.name}, for {outcome.predicted}"
    if outcome.levels:
        text += f" rather than {outcome.levels[0]}"
    if outcome.trials:
        text += f" ({outcome.trials} trials)"
    if outcome.exposure:
        text += f", in proportion to {outcome.exposure}"
    return f"{text}; coefficients are on the scale of the {outcome.family.scale}"


def family_notes(fitted: FittedRegression) -> list[str]:
    """Separation, overdispersion, and the meaning of weights."""
    outcome = fitted.outcome
    if outcome is None:
        return []
    notes = []
    if fitted.is_separated:
        notes.append(_separation_note(fitted, is_count=outcome.family is POISSON))
    dispersion = fitted.covariances.noise_variance
    if outcome.is_counted and dispersion > _NOTABLE_DISPERSION and not fitted.whole.is_wide:
        allowed = "Standard errors, tests, shrinkage and intervals allow for that."
        if fitted.options.errors is CLASSICAL:
            allowed = "Classical standard errors ignore that, and are too small: remove se=."
        notes.append(
            f"The counts are overdispersed: their variance is {dispersion:.3g} times what the "
            f"family gives them. {allowed}"
        )
    if outcome.levels and fitted.rows.reader.roles.weights:
        notes.append(
            "Each row counts as one observation, whatever its weight. If the weights are numbers "
            "of cases, give the successes as the response, with trials=."
        )
    return notes


def separating_terms(fitted: FittedRegression) -> list[str]:
    """Those along which maximum likelihood would be infinite."""
    working, step = fitted.working, fitted.whole.endless_step
    if step is None:
        return []
    owners, parts = working.coordinates.terms[:-1], {}
    for term in np.unique(owners[owners >= 0]).tolist():
        own = np.where(owners == term, step, 0.0)
        parts[working.design.labels[term]] = np.sqrt(abs(own @ working.gram[:-1, :-1] @ own))
    largest = max(parts.values(), default=0.0)
    return [label for label, part in parts.items() if part >= _SEPARATING_SHARE * largest]


def _separation_note(fitted: FittedRegression, is_count: bool) -> str:
    terms = separating_terms(fitted)
    rows = "rows whose counts are all 0" if is_count else "rows whose outcomes are all alike"
    return (
        f"Separation: some {rows} can be told from the rest by {listing(terms) or 'the model'}, "
        "so maximum likelihood would be infinite. The full model and sub-models have a weak prior "
        "instead, of half an event for each coefficient. It sets the sizes of those effects and, "
        "if their columns are skewed or correlated with others, can even reverse their signs."
    )
