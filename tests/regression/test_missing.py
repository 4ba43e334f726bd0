"""Missing values: what they cost, and imputing them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import shrinkwise as sw


@pytest.fixture
def holed(data):
    return data.assign(
        x1=data.x1.mask(data.index % 3 == 0),
        x2=data.x2.mask(data.index % 4 == 0),
        g=data.g.mask(data.index % 7 == 0),
    )


def test_losing_most_rows_needs_a_choice(holed):
    message = r"cost 91 of the 160 rows: 'x1' \(54\), 'x2' \(40\).*missing='impute'.*missing='drop'"
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.regress("y ~ x1 + x2 + g", holed)
    assert sw.regress("y ~ x1 + x2 + g", holed, missing="drop").rows_used == 69
    assert "cost rows in 'x1' (54)" in sw.regress("y ~ x1 + x3", holed).summary().notes[0]


def test_weightless_rows_are_not_lost_to_missing_values(holed):
    fit = sw.regress("y ~ x1", holed, weights=np.where(holed.index < 120, 0, 1))
    assert fit.rows_used == holed.x1[120:].count()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_imputing_is_least_squares_with_means_and_indicators(holed, convert):
    holed.loc[5, "y"] = np.nan
    fit = sw.regress("y ~ x1 + g", convert(holed), missing="impute", estimator="full")
    used = holed.drop(5)
    matrix = np.c_[
        used.x1.fillna(used.x1.mean()), used.x1.isna(), pd.get_dummies(used.g, dummy_na=True)
    ]
    expected = np.linalg.lstsq(matrix.astype(float), used.y)[0]
    assert_allclose(np.delete(fit.fitted, 5), matrix.astype(float) @ expected)
    assert_allclose(fit.coef[["x1", "missing(x1)"]], expected[:2])
    assert_allclose(fit.predict(used), np.delete(fit.fitted, 5))


@pytest.mark.parametrize("together", [False, True])
def test_each_fold_imputes_from_its_training_rows(holed, together):
    if together:
        holed["x2"] = holed.x3.mask(holed.x1.isna())
    holed = holed[:132].copy()
    holed["day"], options = range(132), {"missing": "impute", "estimator": "ridge", "penalty": 0.5}
    errors = []
    for start in range(42, 132, 9):
        past, later = holed[:start], holed[start : start + 9]
        errors += list(sw.regress("y ~ x1 + x2", past, **options).predict(later) - later.y)
    compared = sw.regress("y ~ x1 + x2", holed, time="day", **options).compare(["ridge"])
    assert compared.cv_error.item() == pytest.approx(np.mean(np.square(errors)), rel=1e-9)


def test_an_indicator_follows_its_column_into_the_sub_model(holed):
    fit = sw.regress("y ~ none + x1 + x2", holed.assign(none=np.nan), sub="~ x1", missing="impute")
    assert fit.sub_terms == ["x1", "missing(x1)"]
    assert "Left out, having no values: 'none'." in fit.summary().notes


def test_a_gap_that_training_lacked_widens_the_interval(data):
    fit = sw.regress("y ~ x1", data, missing="impute", estimator="full")
    made = fit.predict({"x1": [np.nan, data.x1.mean()]}, interval=True)
    assert made.prediction[0] == pytest.approx(made.prediction[1])
    assert made.upper[0] > made.upper[1]


@settings(max_examples=15, deadline=None)
@given(seed=st.integers(0, 10**6), share=st.floats(0.01, 0.9))
def test_any_pattern_of_gaps_is_kept_and_row_order_changes_nothing(seed, share):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"a": rng.normal(size=120), "t": rng.uniform(size=120)})
    rows["g"] = rng.choice(list("pqr"), 120)
    rows = rows.mask(rng.uniform(size=rows.shape) < share).assign(y=rng.normal(rows.a))
    fit, reverse = (
        sw.regress("y ~ a + g + s(t)", each, missing="impute") for each in (rows, rows[::-1])
    )
    assert np.isfinite(fit.predict(rows, interval=True)).all(axis=None)
    assert_allclose(reverse.fitted[::-1], fit.fitted, atol=1e-4)
