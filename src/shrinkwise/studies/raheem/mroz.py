"""The application: hours worked by 428 married women."""

from functools import partial
from itertools import groupby, product
from typing import Any

import pandas as pd

from shrinkwise.core.errors import check_whole
from shrinkwise.datasets import mroz as mroz_data
from shrinkwise.results.regression import regress
from shrinkwise.studies.options import Progress, checked_progress
from shrinkwise.studies.raheem.figures import income_curve, prediction_errors
from shrinkwise.studies.study import Study

_FORMULA = "hours ~ wc + {income} + mtr + exper + unem + k5 + age + k618 + hc"
_LINEAR = _FORMULA.format(income="nwifeinc")
_CURVED = _FORMULA.format(income="s(nwifeinc)")

# The test of nonlinearity is repeated on each, to show how far it depends on the basis.
_SPLINES = (
    "s(nwifeinc)",
    "s(nwifeinc, bs='ps', k=10)",
    *(f"s(nwifeinc, intervals={intervals})" for intervals in (1, 2, 3, 5, 7)),
)
_SUB_MODELS: dict[str, dict[str, Any]] = {
    "fixed": {"sub": "~ wc + mtr + exper"},
    "BIC in each fold": {"select": "bic"},
    "AIC in each fold": {"select": "aic"},
}


def mroz(*, seed: int = 0, repeats: int = 10, progress: Progress | None = None) -> Study:
    """Select terms, test the curve in other income, and compare estimators on the Mroz data.

    Parameters
    ----------
    seed : int, default 0
        For the folds.
    repeats : int, default 10
        How many deals of ten folds the prediction errors are averaged over.
    progress : callable, optional
        Called as ``progress(done, total)``.

    Returns
    -------
    Study
        `selection` has the terms that AIC, BIC and the cross-validated lasso keep, with
        `nwifeinc` linear, and `lasso-path` the order in which they enter. `nonlinearity` tests
        several splines against a straight line. `comparison` has each estimator's held-out
        error and log-likelihood, each also against the full model's (`relative`, `loglik_lost`),
        with the source's sub-model fixed and with one chosen in each fold. The figures are
        `curve` and `comparison`.
    """
    check_whole("seed", seed, 0)
    check_whole("repeats", repeats, 1)
    women = mroz_data()
    comparison = _comparison(women, range(seed, seed + repeats), checked_progress(progress))
    tables = {
        "selection": _selection(women, seed),
        "lasso-path": _lasso_path(women, seed),
        "nonlinearity": _nonlinearity(women),
        "comparison": comparison,
    }
    drawings = {
        "curve": partial(income_curve, regress(_CURVED, women, **_SUB_MODELS["fixed"])),
        "comparison": partial(prediction_errors, comparison),
    }
    return Study(tables, drawings)


def _selection(women: pd.DataFrame, seed: int) -> pd.DataFrame:
    rows = []
    for name, select in (("AIC", "aic"), ("BIC", "bic"), ("lasso", "lasso")):
        fit = regress(_LINEAR, women, estimator="sub", select=select, seed=seed)
        rows.append({"chosen_by": name, "terms": ", ".join(fit.sub_terms)})
    return pd.DataFrame(rows)


def _lasso_path(women: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A row for each stretch of the grid of penalties over which the lasso keeps the same terms."""
    path = regress(_LINEAR, women, estimator="lasso", seed=seed).path()
    kept = path.standardised != 0

    def terms_at(penalty: float) -> str:
        return ", ".join(kept.columns[kept.loc[penalty]])

    rows = []
    for terms, stretch in groupby(kept.index, terms_at):
        penalties = list(stretch)
        rows.append({"from": penalties[0], "down_to": penalties[-1], "terms": terms or "none"})
    return pd.DataFrame(rows)


def _nonlinearity(women: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for spline in _SPLINES:
        fit = regress(_FORMULA.format(income=spline), women, estimator="full")
        (curve,) = fit.curves().values()
        rows.append({"spline": spline, "edf": curve.edf, "p_value": curve.p_value})
    return pd.DataFrame(rows)


def _comparison(women: pd.DataFrame, seeds: range, progress: Progress) -> pd.DataFrame:
    runs, tables = list(product(_SUB_MODELS, seeds)), []
    for done, (name, seed) in enumerate(runs, start=1):
        fit = regress(_CURVED, women, estimator="positive", seed=seed, **_SUB_MODELS[name])
        tables.append(fit.compare().reset_index().assign(sub_model=name))
        progress(done, len(runs))
    table = pd.concat(tables).groupby(["sub_model", "estimator"], sort=False).mean()
    full = table.loc["fixed", "full"]  # the same whatever the sub-model
    table["relative"] = table["cv_error"] / full["cv_error"]
    table["loglik_lost"] = full["loglik"] - table["loglik"]
    return table[["cv_error", "cv_se", "relative", "loglik", "loglik_lost"]].reset_index()
