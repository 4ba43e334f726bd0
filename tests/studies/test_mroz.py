import numpy as np
import pytest
from scipy import stats

import shrinkwise as sw

BIC_SET = {"wc", "nwifeinc", "mtr", "exper"}
AIC_SET = BIC_SET | {"unem", "k5", "age"}
LASSO_SET = AIC_SET | {"hc"}


@pytest.fixture(scope="module")
def tables():
    return sw.studies.mroz(repeats=2).tables


def as_sets(terms):
    return terms.str.split(", ").map(set)


def test_aic_and_bic_choose_the_printed_sets(tables):
    chosen = as_sets(tables["selection"].set_index("chosen_by")["terms"])
    assert (chosen["AIC"], chosen["BIC"]) == (AIC_SET, BIC_SET)
    assert chosen["lasso"] != LASSO_SET


def test_the_printed_lasso_set_is_on_the_path(tables):
    path = tables["lasso-path"]
    stretch = path[as_sets(path["terms"]) == LASSO_SET].squeeze()
    assert (stretch["down_to"], stretch["from"]) == pytest.approx((31, 40), abs=2)


def test_a_cubics_nonlinearity_is_the_textbook_f_test(tables):
    women = sw.datasets.mroz()
    line = women.drop(columns="hours").assign(intercept=1.0)
    cubic = line.assign(square=women.nwifeinc**2, cube=women.nwifeinc**3)
    rss_line, rss_cubic = (np.linalg.lstsq(x, women.hours)[1][0] for x in (line, cubic))
    df = len(women) - cubic.shape[1]
    expected = stats.f.sf((rss_line - rss_cubic) / 2 / (rss_cubic / df), 2, df)
    p_values = tables["nonlinearity"].set_index("spline")["p_value"]
    assert p_values["s(nwifeinc, intervals=1)"] == pytest.approx(expected)


def test_choosing_inside_the_folds_removes_the_sub_models_gain(tables):
    comparison = tables["comparison"].set_index(["sub_model", "estimator"])
    fixed, chosen = comparison.loc["fixed"], comparison.loc["BIC in each fold"]
    assert len(fixed) == 9
    assert fixed.loglik["sub"] == pytest.approx(chosen.loglik["sub"])  # the same set on all rows
    assert fixed.relative["sub"] < 1 < chosen.relative["sub"]
    assert chosen.relative["full"] == pytest.approx(1)
    assert 0 < fixed.loglik_lost["positive"] < fixed.loglik_lost["sub"]
