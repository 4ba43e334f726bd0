"""Agreement with other programs on public data, when that folder is present."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw

NAMES = ["prostate", "bodyfat", "mroz_linear", "mroz_spline"]
SPLINE = "s(nwifeinc, knots=[13, 17, 24])"


def formula_of(response, columns):
    terms = [name for name in columns if name != "(Intercept)" and not name.startswith("B")]
    return f"{response} ~ " + " + ".join(terms + [SPLINE] * ("B1" in columns))


@pytest.fixture(params=NAMES)
def case(request, shared):
    name = request.param
    lm = shared.reference(f"lm_{name}")
    data = sw.datasets.mroz() if "mroz" in name else shared.data(name)
    full, sub = (formula_of(lm["response"], lm[model]["coef"]) for model in ("full", "sub"))
    return name, data, full, sub, lm


def test_least_squares_and_hc3(case):
    _, data, full, sub, lm = case
    for model in ("full", "sub"):
        fit = sw.regress(full, data, sub=sub, estimator=model)
        assert_allclose(fit.coef[fit.coef != 0], list(lm[model]["coef"].values()), rtol=1e-8)
        assert_allclose(fit.fitted, lm[model]["fitted"], rtol=1e-9)
        assert fit.loglik == pytest.approx(lm[model]["loglik"], rel=1e-10)
    assert_allclose(fit.table().full_se, list(lm["full"]["se_hc3"].values()), rtol=1e-8)
    assert fit.p_value == pytest.approx(lm["nested_test"]["p"], rel=1e-8)
    robust = sw.regress(full, data, sub=sub, test="robust")
    assert robust.statistic == pytest.approx(lm["nested_test"]["wald_hc3_chisq"], rel=1e-8)


def test_stein(case, shared):
    name, data, full, sub, _ = case
    expected = shared.reference(f"stein_{name}")["coef"]
    ours = sw.regress(full, data, sub=sub).coefficients(["stein", "positive", "pretest"])
    for estimator, key in zip(ours, ["stein", "positive_stein", "pretest_0.05"], strict=True):
        assert_allclose(ours[estimator], list(expected[key].values()), rtol=1e-7, atol=1e-11)


@pytest.mark.parametrize("criterion", ["AIC", "BIC"])
def test_subsets(case, shared, criterion):
    name, data, full, _, _ = case
    fit = sw.regress(full, data, estimator="positive", select=criterion.lower())
    expected = shared.reference(f"subsets_{name}")[criterion]["top3"][0]["terms"]
    assert set(fit.sub_terms) - {SPLINE} == set(expected)


def test_lasso(case, shared):
    name, data, full, _, _ = case
    (run,) = [run for run in shared.reference(f"lasso_{name}")["runs"] if run["standardize"]]
    for expected in run["fits"]:
        fit = sw.regress(full, data, estimator="lasso", penalty=expected["lambda"])
        assert_allclose(fit.coef, list(expected["coef"].values()), rtol=1e-7)


def test_penalised_spline(shared):
    thin_plate, _, p_spline = shared.reference("mgcv_mroz")["fits"]
    linear = "hours ~ wc + mtr + exper + unem + k5 + age + k618 + hc"
    same = sw.regress(
        f"{linear} + s(nwifeinc, bs='ps', k=10)", sw.datasets.mroz(), estimator="full"
    )
    assert_allclose(same.fitted, p_spline["fitted"], atol=0.05)
    default = sw.regress(f"{linear} + s(nwifeinc)", sw.datasets.mroz(), estimator="full")
    for expected in (thin_plate, p_spline):
        assert np.std(default.fitted - expected["fitted"]) < 0.01 * np.sqrt(expected["scale"])
        assert default.curves()["s(nwifeinc)"].edf == pytest.approx(expected["edf_smooth"], abs=0.3)


def test_fit_save_and_predict_next_months_wages(shared, tmp_path):
    wages = shared.data("cps1985")
    this_month, next_month = wages[::2], wages[1::2]
    fit = sw.regress("log(wage) ~ . + s(experience)", this_month)
    fit.save(tmp_path / "wages.json")
    table = sw.load(tmp_path / "wages.json").predict_table(next_month)
    inside = np.log(table.wage).between(table["log(wage)_lower"], table["log(wage)_upper"])
    assert 0.92 < inside.mean() < 0.99
