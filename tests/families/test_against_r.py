"""Fits equal those of glm, sandwich and glmnet, whether the rows are kept or streamed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw
from shrinkwise.regression.glm import losses

NUMBERS = "x1 + x2 + x3 + x4"
CASES = {
    "yes_no": ("died ~ {}", {}),
    "weighted": ("died ~ {}", {"weights": "w"}),
    "offset": ("died ~ {} + offset(years)", {}),
    "trials": ("cured ~ {}", {"trials": "n"}),
    "counts": ("claims ~ {}", {"exposure": "years"}),
}
each_case = pytest.mark.parametrize("case", CASES)


@pytest.fixture(params=["kept", "streamed"])
def tolerance(request, monkeypatch):
    """That of standard errors, which a streamed fit takes from the start of its last step."""
    if request.param == "kept":
        return 1e-7
    monkeypatch.setattr(losses, "_MOST_SAMPLED_CELLS", 1_000)
    monkeypatch.setattr(losses, "_MOST_HELD_CELLS", 0)
    return 1e-4


def fit_case(case, data, terms=f"{NUMBERS} + g", **options):
    formula, own = CASES[case]
    return sw.regress(formula.format(terms), data, **own, **options)


@each_case
def test_the_full_model_is_glms(data, from_r, case, tolerance):
    fit, expected = fit_case(case, data, estimator="full", se="classical"), from_r[case]
    assert_allclose(fit.coef, expected["coef"], atol=1e-8)
    assert_allclose(fit.table().full_se, expected["classical"], rtol=tolerance)
    assert_allclose([fit.loglik, fit.deviance], [expected["loglik"], expected["deviance"]])
    assert_allclose([fit.fitted[:5], fit.predict(data[:5])], [expected["fitted"]] * 2)
    explained = 1 - expected["deviance"] / expected["null_deviance"]
    assert fit.summary().values["r_squared"] == pytest.approx(explained)


@each_case
def test_robust_errors_are_sandwichs(data, from_r, case, tolerance):
    kinds = {
        "hc3": {},
        "cr1": {"cluster": "firm", "se": "cr1"},
        "newey_west": {"time": "day", "lags": 3},
    }
    for kind, options in kinds.items():
        errors = fit_case(case, data, estimator="full", **options).table().full_se
        assert_allclose(errors, from_r[case][kind], rtol=tolerance)


@each_case
def test_the_sub_model_is_glms_and_is_tested_by_the_likelihood_ratio(data, from_r, case, tolerance):
    fit = fit_case(case, data, estimator="sub", sub="~ x1 + x2 + g")
    assert_allclose(fit.coef.drop(["x3", "x4"]), from_r[case]["sub"], atol=1e-8)
    assert fit.statistic * fit.dispersion == pytest.approx(from_r[case]["likelihood_ratio"])


@each_case
@pytest.mark.parametrize(("estimator", "penalty"), [("lasso", 0.03), ("ridge", 0.1)])
def test_penalised_fits_are_glmnets(data, from_r, case, tolerance, estimator, penalty):
    fit = fit_case(case, data, NUMBERS, estimator=estimator, penalty=penalty)
    assert_allclose(fit.coef, from_r[case][estimator], atol=1e-7)


def test_every_point_of_a_path_is_exact(data):
    path = fit_case("yes_no", data, estimator="lasso").path()
    for penalty, coefficients in path.coefficients.iloc[[0, 7, 30]].iterrows():
        alone = fit_case("yes_no", data, estimator="lasso", penalty=penalty)
        assert_allclose(coefficients, alone.coef, atol=1e-8)
    assert np.count_nonzero(path.coefficients.iloc[:2].abs() > 1e-9, axis=1).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("formula", "options", "case"),
    [
        ("cbind(cured, n - cured) ~ {}", {}, "trials"),
        ("I(cured / n) ~ {}", {"weights": "n", "family": "binomial"}, "trials"),
        ("claims ~ {} + offset(log(years))", {"family": "poisson"}, "counts"),
    ],
)
def test_rs_own_spellings(data, from_r, formula, options, case):
    fit = sw.regress(formula.format(f"{NUMBERS} + g"), data, estimator="full", **options)
    assert_allclose(fit.coef, from_r[case]["coef"], atol=1e-8)


def test_no_intercept_raw_powers_and_a_restriction(data, from_r, tolerance):
    fit = sw.regress("claims ~ 0 + g + x1", data, family="poisson", estimator="full")
    assert_allclose(fit.coef, from_r["no_intercept"], atol=1e-8)
    fit = sw.regress("died ~ year + I(year**2) + I(year**3) + x1", data, estimator="full")
    assert_allclose(fit.fitted[:5], from_r["cubic"], atol=1e-7)
    fit = sw.regress("died ~ x1 + x2 + x3", data, restrict="x1 + x2 = 0.5", estimator="sub")
    assert_allclose(fit.fitted[:5], from_r["restricted"], atol=1e-8)


def test_the_interval_of_a_probability_is_glms(data, from_r):
    fit = sw.regress("died ~ x1 + g", data, estimator="full")
    assert_allclose(fit.predict(data[:5], interval=True).upper, from_r["upper"], rtol=1e-7)
