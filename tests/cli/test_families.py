import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import shrinkwise as sw


@pytest.fixture
def clinics(tmp_path, rng):
    """clinics.csv: a yes or no, successes of trials, and counts."""
    table = pd.DataFrame({"x": rng.normal(size=120), "n": rng.integers(1, 20, 120)})
    table["closed"] = np.where(rng.random(120) < expit(table.x), "Yes", "No")
    table["cured"] = rng.binomial(table.n, expit(table.x))
    table = table.assign(failed=table.n - table.cured, calls=rng.poisson(table.n * np.exp(table.x)))
    table.to_csv(tmp_path / "clinics.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("formula", "line", "options"),
    [
        ("closed ~ x", "", {}),
        ("cured ~ x", "--trials n", {"trials": "n"}),
        ("cbind(cured, failed) ~ x", "", {}),
        ("calls ~ x", "--exposure n", {"exposure": "n"}),
        ("calls ~ x", "--family poisson", {"family": "poisson"}),
    ],
)
def test_a_model_is_fitted_saved_and_applied(run, clinics, formula, line, options):
    summary = run(f"regress clinics.csv '{formula}' {line} --estimator full --save m.json --json")
    fit = sw.regress(formula, clinics, estimator="full", **options)
    assert summary.json["family"] == fit.family != "gaussian"
    assert summary.json["coef"] == pytest.approx(fit.coef.to_dict())
    predicted = run("predict m.json clinics.csv --out -").table
    assert_allclose(predicted.iloc[:, -4:-1], fit.predict(clinics, interval=True))


def test_the_comparison_says_what_it_measures(run, clinics):
    tables = run("regress clinics.csv 'closed ~ x' --folds 3 --compare --json").json["tables"]
    assert {"Odds ratios", "Cross-validated log loss"} <= set(tables)
