"""`method="reml"` and `"ml"` against lme4 and metafor."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import shrinkwise as sw
from tests.mixed.tables import pupils, trials

R = json.loads((Path(__file__).parent / "fixtures" / "lme4.json").read_text())
FULL = {
    "by": "teacher",
    "adjust": "~ prior + sex + (1|marker)",
    "covariates": "~ years + (1|school)",
}
FITS = {
    "reml": ({"value": "score", "weights": "weight", "method": "reml"}, 1e-4),
    "ml": ({"value": "score", "weights": "weight", "method": "ml"}, 1e-4),
    "binomial": ({"value": "passed", "method": "reml"}, 5e-3),
    "poisson": ({"value": "absences", "exposure": "hours", "method": "reml"}, 5e-3),
}


def effects_of(name, factor, labels):
    return pd.Series(R[name]["effects"][factor])[labels.astype(str)].to_numpy()


@pytest.mark.parametrize("name", FITS)
def test_groups_equal_lme4(name):
    (given, tolerance), rows, expected = FITS[name], pupils(), R[name]
    fit = sw.groups(rows, **FULL, **given)
    assert fit.variances.to_dict() == pytest.approx(expected["variances"], tolerance, abs=1e-8)
    coefficients = fit.coefficients()
    np.testing.assert_allclose(coefficients.estimate, expected["coefficients"], atol=tolerance / 4)
    np.testing.assert_allclose(coefficients.se, expected["se"], rtol=4 * tolerance)
    for factor in ("teacher", "school", "marker"):
        found = fit.effects(factor).estimate
        np.testing.assert_allclose(found, effects_of(name, factor, found.index), atol=tolerance / 4)

    # An estimate is the mean of R's prediction, had the unit seen every row.
    table, (intercept, prior, girl, years) = fit.table(), expected["coefficients"]
    own = intercept + years * table.years.to_numpy() + effects_of(name, "teacher", table.teacher)
    own += effects_of(name, "school", table.school)
    risk = prior * rows.prior + np.where(rows.sex == "girl", girl, 0)
    predictor = own[:, None] + risk.to_numpy() + effects_of(name, "marker", rows.marker)
    means = {"binomial": expit, "poisson": np.exp}.get(name, np.asarray)(predictor)
    weights = rows.get(given.get("weights") or given.get("exposure"))
    np.testing.assert_allclose(fit.estimate, np.average(means, 1, weights), rtol=2 * tolerance)


def test_three_levels_equal_rma_mv():
    expected, given = R["three_level"], {"estimate": "y", "se": "se", "method": "reml"}
    fit = sw.means(trials(), **given, covariates="~ dose + (1|study)")
    np.testing.assert_allclose(
        fit.variances[["study", "residual"]], expected["variances"], rtol=1e-4
    )
    np.testing.assert_allclose(fit.coefficients().estimate, expected["coefficients"], rtol=1e-5)
    np.testing.assert_allclose(fit.coefficients().se, expected["se"], rtol=1e-4)
    np.testing.assert_allclose(fit.estimate, expected["estimates"], atol=1e-5)
    assert fit.heterogeneity().q == pytest.approx(expected["q"], rel=1e-6)
    assert fit.heterogeneity().tau ** 2 == pytest.approx(sum(expected["variances"]), rel=1e-4)

    # metafor's spelling names the unit itself, which then names its variance.
    named = sw.means(trials().reset_index(), **given, covariates="~ dose + (1|study/index)")
    assert list(named.variances.index) == ["index:study", "study"]
    np.testing.assert_allclose(named.estimate, fit.estimate)


def test_rates_equal_glmer():
    counts = {"successes": "events", "trials": "size", "method": "reml"}
    fit = sw.rates(trials(), **counts, covariates="~ dose + (1|study)")
    assert fit.variances.to_dict() == pytest.approx(R["rates"]["variances"], rel=5e-3)
    np.testing.assert_allclose(fit.coefficients().estimate, R["rates"]["coefficients"], atol=1e-3)
