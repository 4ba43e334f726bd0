"""`restrict=`, `test` and `vcov`."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import shrinkwise as sw
from shrinkwise.theory.stein import STEIN_FAMILY

FORMULA = "y ~ x1 + x2 + log(u) + I(x3**2) + `net pay` + g + x1:g"


@pytest.fixture
def data(data):
    return data.assign(**{"net pay": data.x4})


@pytest.mark.parametrize(
    ("text", "multipliers", "value"),
    [
        ("x1 = x2", {"x1": 1, "x2": -1}, 0),
        ("2 x1 + (x2 - 1) / 4 == 1e-1", {"x1": 2, "x2": 0.25}, 0.35),
        ("log( u ) - I(x3^2) = 1", {"log(u)": 1, "I(x3 ** 2)": -1}, 1),
        ("`net pay` = -Intercept", {"net pay": 1, "Intercept": 1}, 0),
        ("x1 + x1:g[T.b] = g[T.c]*3", {"x1": 1, "x1:g[T.b]": 1, "g[T.c]": -3}, 0),
        ("x2", {"x2": 1}, 0),
    ],
)
def test_an_equation_is_tested_with_vcov(data, text, multipliers, value):
    fit = sw.regress(FORMULA, data)
    row = np.array([multipliers.get(name, 0) for name in fit.coef.index])
    expected = (row @ fit.table()["full"] - value) ** 2 / (row @ fit.vcov @ row)
    assert fit.test(text).statistic == pytest.approx(expected)
    assert fit.test((row, value)).statistic == pytest.approx(expected)
    assert_allclose(np.sqrt(np.diag(fit.vcov)), fit.table().full_se)


@pytest.mark.parametrize("estimator", [*STEIN_FAMILY, "blend"])
def test_zeros_are_the_same_as_dropping_terms(data, estimator):
    formula = "y ~ x1 + x2 + x7 + x8 + g"
    fit = sw.regress(formula, data, restrict=["x7 = x8 = 0", "g = 0"], estimator=estimator)
    dropped = sw.regress(formula, data, sub="~ x1 + x2", estimator=estimator)
    assert_allclose(fit.coef, dropped.coef, atol=1e-10)
    assert_allclose(fit.risk_curve(), dropped.risk_curve())
    assert "restrict=" in fit.call
    assert fit.summary()


def test_the_theory_covers_a_restricted_intercept(data):
    text = "Intercept = 1, x1 + x2 = 0.4, x3 = x4"
    fit = sw.regress("y ~ x1 + x2 + x3 + x4", data, restrict=text)
    assert fit.risk_curve()["sub"].iloc[0] == pytest.approx(2 / 5)
    assert fit.summary().facts["Sub-model"] == f"{text} (given)"


@settings(max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.integers(-9, 9), min_size=3, max_size=3).filter(any), st.integers(-5, 5))
def test_the_sub_model_meets_any_equation(data, multipliers, value):
    text = " + ".join(f"{each} * x{at + 1}" for at, each in enumerate(multipliers))
    fit = sw.regress("y ~ x1 + x2 + x3", data, restrict=f"{text} = {value}", estimator="sub")
    assert fit.coef[1:] @ multipliers == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"restrict": "x1 + lg(u) = 1"}, r"'lg\(u\)', which is not a coefficient.*'log\(u\)'"),
        ({"restrict": "x1 * x2 = 1"}, "linear equations"),
        ({"restrict": "x1 = "}, "linear equations"),
        ({"restrict": "1 = 1"}, "needs a coefficient"),
        ({"restrict": "x1 = 1, x1 = 2"}, "contradict"),
        ({"restrict": "copy = 1"}, "'copy', which the model leaves out"),
        ({"restrict": ([1, 2], 0)}, "each of the 4 coefficients"),
        ({"restrict": "x1 = 0", "sub": "~ x1"}, "Pass one"),
        ({"restrict": "x1 = 0", "estimator": "lasso"}, "cannot honour restrict="),
    ],
)
def test_bad_equations(data, options, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.regress("y ~ x1 + x2 + log(u) + copy", data.assign(copy=data.x1), **options)
