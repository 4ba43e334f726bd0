"""Agreement with R on the bundled Mroz data. fixtures/make_mroz.R has the R code."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw

FROM_R = json.loads((Path(__file__).parent / "fixtures" / "mroz.json").read_text())
ROWS = FROM_R["rows"]
LINEAR = "hours ~ wc + mtr + exper + unem + k5 + age + k618 + hc"
SUB = "~ wc + mtr + exper"
SPLINE = "s(nwifeinc, knots=[13, 17, 24])"
FORMULAS = {"linear": LINEAR, "spline": f"{LINEAR} + {SPLINE}"}

each_case = pytest.mark.parametrize("case", FORMULAS)


def fit_mroz(case, **options):
    return sw.regress(FORMULAS[case], sw.datasets.mroz(), **options)


@each_case
@pytest.mark.parametrize("model", ["full", "sub"])
def test_least_squares(case, model):
    fit, expected = fit_mroz(case, sub=SUB, estimator=model), FROM_R[case][model]
    assert_allclose(fit.coef[fit.coef != 0], expected["coef"], rtol=1e-8)
    assert_allclose(fit.fitted[ROWS], expected["fitted"], rtol=1e-9)
    assert fit.loglik == pytest.approx(expected["loglik"], rel=1e-10)


@each_case
def test_hc3_and_the_tests_of_the_sub_model(case):
    fit, expected = fit_mroz(case, sub=SUB), FROM_R[case]
    assert_allclose(fit.table().full_se, expected["hc3"], rtol=1e-8)
    assert fit.p_value == pytest.approx(expected["p_value"], rel=1e-8)
    robust = fit_mroz(case, sub=SUB, test="robust")
    assert robust.statistic == pytest.approx(expected["wald"], rel=1e-8)


@each_case
@pytest.mark.parametrize("estimator", ["stein", "positive", "pretest"])
def test_stein(case, estimator):
    fit = fit_mroz(case, sub=SUB, estimator=estimator)
    assert_allclose(fit.coef, FROM_R[case][estimator], rtol=1e-7, atol=1e-11)


@each_case
@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_subsets(case, criterion):
    fit = fit_mroz(case, estimator="positive", select=criterion)
    assert set(fit.sub_terms) - {SPLINE} == set(FROM_R[case][criterion])


@each_case
def test_lasso(case):
    for penalty, expected in zip([40, 5], FROM_R[case]["lasso"], strict=True):
        assert_allclose(
            fit_mroz(case, estimator="lasso", penalty=penalty).coef, expected, rtol=1e-7
        )


def test_penalised_spline():
    data = sw.datasets.mroz()
    same = sw.regress(f"{LINEAR} + s(nwifeinc, bs='ps', k=10)", data, estimator="full")
    assert_allclose(same.fitted[ROWS], FROM_R["p_spline"]["fitted"], atol=0.05)
    default = sw.regress(f"{LINEAR} + s(nwifeinc)", data, estimator="full")
    for expected in (FROM_R["thin_plate"], FROM_R["p_spline"]):
        assert np.std(default.fitted[ROWS] - expected["fitted"]) < 0.01 * np.sqrt(expected["scale"])
        assert default.curves()["s(nwifeinc)"].edf == pytest.approx(expected["edf"], abs=0.3)


def test_a_saved_models_intervals_cover_new_rows(tmp_path):
    data = sw.datasets.mroz()
    sw.regress(f"{LINEAR} + s(exper) - exper", data[::2]).save(tmp_path / "hours.json")
    new = data[1::2].query(f"exper <= {data.exper[::2].max()}")
    table = sw.load(tmp_path / "hours.json").predict_table(new)
    assert 0.92 < table.hours.between(table.hours_lower, table.hours_upper).mean() < 0.99
