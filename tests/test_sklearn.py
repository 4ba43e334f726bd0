import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import shrinkwise as sw
from shrinkwise.sklearn import ShrinkageClassifier, ShrinkageRegressor


@parametrize_with_checks([ShrinkageRegressor(), ShrinkageClassifier()])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without which one check skips
    check(estimator)


def test_the_lasso_is_scikit_learns_on_standardised_columns(rng):
    x = StandardScaler().fit_transform(rng.normal(size=(80, 10)))
    y = x[:, 0] + rng.normal(size=80)
    ours, theirs = ShrinkageRegressor("lasso", penalty=0.1), Lasso(0.1, tol=1e-12)
    assert_allclose(ours.fit(x, y).coef_, theirs.fit(x, y).coef_, atol=1e-9)
    assert_allclose(ours.intercept_, theirs.intercept_)


def test_a_grid_search_over_a_pipeline_finds_the_curve(rng):
    x = rng.normal(size=(200, 3))
    y = x[:, 0] ** 2 + rng.normal(size=200)
    grid = {"shrinkageregressor__terms": [".", ". + I(x0**2)"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), ShrinkageRegressor()), grid, cv=3)
    assert search.fit(x, y).best_index_ == 1


def test_a_frame_keeps_its_names_and_factors(rng):
    frame = pd.DataFrame({"y": rng.normal(size=60), "g": np.resize(list("abc"), 60)})
    target = frame.y + (frame.g == "b") + rng.normal(size=60)
    expected = sw.regress("target ~ y + g", frame.assign(target=target), sub="~ y")
    assert_allclose(
        ShrinkageRegressor(sub="~ y").fit(frame, target).predict(frame), expected.fitted
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_coefficients_line_up_with_the_features(rng, convert):
    columns = {"g": rng.choice(list("abcd"), 90).tolist(), "x": rng.normal(size=90)}
    columns |= {"unused": rng.normal(size=90), "z": rng.normal(size=90)}
    y = 2 * columns["x"] - columns["z"] + 5 * (np.array(columns["g"]) == "b")
    model = ShrinkageRegressor("full", terms="z + g + x").fit(convert(columns), y)
    assert list(model.feature_names_in_) == ["g", "x", "unused", "z"]
    assert_allclose(model.coef_, [np.nan, 2, 0, -1])


def test_weights_sparse_input_and_intervals(rng):
    x, y, weights = sparse.random(80, 4, 0.5, rng=rng), rng.normal(size=80), rng.uniform(1, 3, 80)
    ours = ShrinkageRegressor("full").fit(x, y, sample_weight=weights)
    assert_allclose(ours.coef_, LinearRegression().fit(x.toarray(), y, weights).coef_)
    fit = sw.regress(np.c_[y, x.toarray()], estimator="full", weights=weights)
    assert_allclose(ours.predict(x, interval=True), fit.predict(x.toarray(), interval=True))


@pytest.mark.parametrize("columns", [["x"], ["x", "g"]])
def test_one_rule_for_nan(rng, columns):
    whole = pd.DataFrame({"x": rng.normal(size=60), "g": np.resize(list("abc"), 60)})[columns]
    holed, y = whole.assign(x=whole.x.mask(whole.index == 4)), rng.normal(size=60)
    message = "'x' has NaN or no value at row 4.*missing='impute'"
    with pytest.raises(sw.ShrinkwiseError, match=message):
        ShrinkageRegressor().fit(holed, y)
    with pytest.raises(sw.ShrinkwiseError, match=message):
        ShrinkageRegressor().fit(whole, y).predict(holed)
    assert np.isfinite(ShrinkageRegressor(missing="impute").fit(holed, y).predict(holed)).all()


def test_the_classifier_is_logistic_regression_and_the_regressor_stays_linear(rng):
    x = rng.normal(size=(150, 3))
    y = x[:, 0] + rng.logistic(size=150) > 0
    labels = np.where(y, "no", "maybe")
    ours = ShrinkageClassifier("full").fit(x, labels)
    theirs = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(x, labels)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-8)
    linear = LinearRegression().fit(x, y)
    assert_allclose(ShrinkageRegressor("full").fit(x, y).predict(x), linear.predict(x))
