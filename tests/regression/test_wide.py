"""Designs with too many columns for a Gram matrix, and the searches of wide but long ones."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw
from shrinkwise.regression.estimators.lasso import lasso_path
from shrinkwise.regression.sums import kept_rows
from shrinkwise.sklearn import ShrinkageRegressor


def draw(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width)) + 0.7 * rng.normal(size=(rows, 1))
    frame = pd.DataFrame(x * rng.uniform(0.5, 20, width) + 3).add_prefix("x")
    return pd.concat([pd.Series(rng.normal(x[:, :3] @ [3, -2, 2]), name="y"), frame], axis=1)


def awkward(rows=50, width=400):
    """With a factor, a constant, a column that one row decides, a gap and unequal weights."""
    rng, index = np.random.default_rng(1), np.arange(rows)
    frame = draw(rows, width).assign(
        g=rng.choice(list("abcd"), rows), x7=2.5, x8=1.0 * (index == 4)
    )
    return frame.assign(
        y=frame.y + 4 * (frame.g == "a"),
        x9=frame.x9.mask(index == 11),
        w=rng.uniform(0.2, 3, rows) * (index != 20),
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ . - w", {}),
        ("y ~ .", {"weights": "w", "keep": ["x0", "x5"]}),
        ("y ~ . - w - 1", {"estimator": "lasso"}),
        ("y ~ . - w + g:x1 + s(x0, intervals=2)", {"estimator": "ridge"}),
        ("y ~ . - w", {"cluster": np.arange(50) // 3, "estimator": "lasso"}),
        ("y ~ .", {"time": "w", "folds": 4}),
    ],
)
def test_kept_rows_give_what_gram_matrices_do(formula, options, monkeypatch):
    def results():
        fit = sw.regress(formula, frame, **options)
        assert "full model cannot be fitted" in " ".join(str(fit.summary()).split())
        return fit.coef, fit.predict(frame, interval=True), fit.path().errors, fit.loglik

    frame = awkward()
    expected = results()
    monkeypatch.setattr(kept_rows, "MAX_DESIGN_COLUMNS", 100)
    for found, wanted in zip(results(), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-5, atol=1e-7)


def test_rows_are_kept_from_every_partition(monkeypatch):
    frame = draw(30, 60)
    expected = sw.regress(frame).coef
    monkeypatch.setattr(kept_rows, "MAX_DESIGN_COLUMNS", 50)
    assert_allclose(sw.regress(dd.from_pandas(frame, npartitions=3)).coef, expected, atol=1e-8)


@pytest.fixture(scope="module")
def wide():
    return draw(40, 2_500).assign(x2400=lambda frame: -2 * frame.x0)


@pytest.mark.parametrize("penalty", [50.0, 0.4, 1e-3, 0.0])
def test_the_lasso_meets_its_conditions_in_every_column(wide, penalty):
    fit = sw.regress(wide, estimator="lasso", penalty=penalty)
    x, slopes = wide.to_numpy()[:, 1:], fit.coef.to_numpy()[1:]
    correlations = fit.residuals @ ((x - x.mean(axis=0)) / x.std(axis=0)) / len(x)
    assert abs(correlations).max() <= penalty + 1e-9
    assert_allclose(correlations[slopes != 0], penalty * np.sign(slopes[slopes != 0]), atol=1e-9)


def test_ridge_has_its_closed_form(wide):
    x, y = wide.to_numpy()[:, 1:], wide.y.to_numpy()
    scaled = (x - x.mean(axis=0)) / x.std(axis=0)
    expected = scaled.T @ np.linalg.solve(scaled @ scaled.T + 40 * 3 * np.eye(40), y - y.mean())
    fit = sw.regress(wide, estimator="ridge", penalty=3)
    assert_allclose(fit.coef[1:] * x.std(axis=0), expected, atol=1e-10)


def test_every_kind_of_input_and_a_saved_model_agree(wide, tmp_path):
    fit, matrix = sw.regress(wide), wide.to_numpy()
    for data in (matrix, pl.from_pandas(wide)):
        assert_allclose(sw.regress(data).coef, fit.coef, atol=1e-9)
    adapter = ShrinkageRegressor().fit(matrix[:, 1:], matrix[:, 0])
    assert_allclose(adapter.predict(matrix[:, 1:]), fit.fitted, atol=1e-8)
    fit.save(tmp_path / "model.json")
    loaded = sw.load(tmp_path / "model.json")
    assert_allclose(loaded.predict(wide, interval=True), fit.predict(wide, interval=True))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(y > 0) ~ .", {"family": "binomial"}, "yes/no or count response, the limit is 2,000"),
        ("y ~ . + s(x0)", {}, "penalised spline, the limit is 2,000"),
        ("y ~ .", {"missing": "impute"}, "Fill in the gaps"),
        ("y ~ .", {"restrict": "x0 = x1"}, "restrict=, the limit"),
        ("y ~ .", {"keep": "~ ."}, "Keep fewer"),
        ("y ~ .", {"estimator": "full"}, "more rows than columns"),
    ],
)
def test_what_needs_a_gram_matrix_is_refused(wide, formula, options, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.regress(formula, wide, **options)


def test_so_many_columns_must_outnumber_the_rows():
    with pytest.raises(sw.ShrinkwiseError, match="2,016 columns; the limit is 2,000, or 100,000"):
        sw.regress("y ~ .^2", draw(2_100, 63))


def test_a_long_path_meets_its_conditions_and_can_be_resumed():
    values = np.corrcoef(draw(400, 300).to_numpy().T)
    gram, target = values[1:, 1:], values[0, 1:]
    grid = np.geomspace(abs(target).max(), 1e-5, 30)
    path = lasso_path(gram, target, grid, 400)
    correlations = (target[:, None] - gram @ path) / grid
    assert abs(correlations).max() < 1 + 1e-6
    assert_allclose(correlations[path != 0], np.sign(path[path != 0]), atol=1e-6)
    assert_allclose(lasso_path(gram, target, grid[15:], 400, path[:, 14]), path[:, 15:], atol=1e-9)


def test_ridge_on_many_columns_has_its_closed_form():
    frame = draw(300, 160)
    values = np.corrcoef(frame.to_numpy().T)
    expected = np.linalg.solve(values[1:, 1:] + 0.2 * np.eye(160), values[0, 1:])
    fit, sds = sw.regress(frame, estimator="ridge", penalty=0.2), frame.std(ddof=0)
    assert_allclose(fit.coef[1:] * sds[1:] / sds.y, expected, atol=1e-10)


@pytest.mark.parametrize("spread", [0.0, 2.0])
def test_the_search_is_exact_around_a_factor_of_many_levels(spread):
    rng, levels = np.random.default_rng(2), np.arange(1_230) % 410
    frame = draw(1_230, 4).assign(g=[f"g{level}" for level in levels])
    frame["y"] += spread * rng.normal(size=410)[levels]
    columns = {name: frame[[name]].to_numpy() for name in frame.columns[1:-1]}
    columns["g"] = np.eye(410)[levels, 1:]

    def aic(terms):
        x = np.hstack([np.ones((len(frame), 1)), *map(columns.get, terms)])
        residuals = frame.y - x @ np.linalg.solve(x.T @ x, x.T @ frame.y)
        return len(x) * np.log(residuals @ residuals) + 2 * x.shape[1]

    subsets = (each for size in range(6) for each in itertools.combinations(columns, size))
    fit = sw.regress(frame, estimator="sub")
    assert fit.sub_terms == list(min(subsets, key=aic))
    assert "exact search" in fit.summary().facts["Sub-model"]


def test_no_single_move_improves_the_search_among_many_columns():
    frame = draw(700, 410)
    gram = np.cov(frame.to_numpy().T)

    def bic(terms):
        own = [1 + term for term in terms]
        error = gram[0, 0] - gram[0, own] @ np.linalg.solve(gram[np.ix_(own, own)], gram[0, own])
        return 700 * np.log(error) + np.log(700) * len(own)

    found = {int(term[1:]) for term in sw.regress(frame, estimator="sub", select="bic").sub_terms}
    assert found >= {0, 1, 2}
    assert min(bic(found ^ {term}) for term in range(410)) > bic(found)
