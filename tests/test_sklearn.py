import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import shrinkwise as sw
from shrinkwise.sklearn import ShrinkageRegressor


@parametrize_with_checks([ShrinkageRegressor()])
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
