"""Each estimator against its definition, computed directly from the rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import shrinkwise as sw

SIX = ["full", "sub", "stein", "positive", "pretest", "improved-pretest"]


def least_squares(frame, columns):
    matrix = np.column_stack([np.ones(len(frame)), frame[columns]])
    coefficients = np.linalg.lstsq(matrix, frame.y)[0]
    return coefficients, float(((frame.y - matrix @ coefficients) ** 2).sum())


@pytest.mark.parametrize("test", ["F", "chisq"])
@pytest.mark.parametrize("doubtful", [0.0, 0.08, 0.5])
def test_six_estimators_follow_their_formulas(simulate, test, doubtful):
    frame, q, df = simulate(80, [1, -1] + [doubtful] * 5), 5, 72
    full, full_error = least_squares(frame, list(frame.columns[1:]))
    sub, sub_error = least_squares(frame, ["x1", "x2"])
    sub = np.append(sub, np.zeros(q))
    psi = (sub_error - full_error) / (full_error / (df if test == "F" else 80))
    stein = 1 - (q - 2) * (df / (df + 2) if test == "F" else 1) / psi
    rejects = psi > (q * stats.f.ppf(0.9, q, df) if test == "F" else stats.chi2.ppf(0.9, q))
    assert rejects or doubtful < 0.5
    weights = [1, 0, stein, max(stein, 0), rejects, rejects * stein]
    for estimator, weight in zip(SIX, weights, strict=True):
        fit = sw.regress("y ~ .", frame, sub="~ x1 + x2", estimator=estimator, test=test, alpha=0.1)
        assert fit.weight == pytest.approx(float(weight))
        assert_allclose(fit.coef, sub + weight * (full - sub), atol=1e-11)


def test_stein_is_the_full_model_below_three_doubtful_columns(simulate):
    fit = sw.regress("y ~ .", simulate(50, [1, 0, 0]), sub="~ x1")
    assert fit.weight == 1
    assert "at least 3 doubtful columns" in fit.summary().notes[0]


@given(seed=st.integers(0, 10**6), rows=st.integers(8, 60), width=st.integers(1, 70))
def test_lasso_meets_its_optimality_conditions(seed, rows, width):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))) * rng.lognormal(size=width)
    y = x[:, 0] / x[:, 0].std() + rng.normal(size=rows)
    penalty = 10 ** rng.uniform(-2.5, 0)
    fit = sw.regress(np.column_stack([y, x]), estimator="lasso", penalty=penalty)
    pulls, slopes = x.T @ fit.residuals / rows / x.std(axis=0) / penalty, fit.coef.to_numpy()[1:]
    assert_allclose(pulls[slopes != 0], np.sign(slopes[slopes != 0]), atol=1e-6)
    assert abs(pulls).max() <= 1 + 1e-6


@pytest.mark.parametrize("rows", [12, 90])
def test_ridge_is_its_closed_form_with_a_column_for_every_level(simulate, rows):
    frame = simulate(rows, [1, 0.5] + [0] * 18).assign(g=np.resize(list("abcab"), rows))
    fit = sw.regress("y ~ . + g:x2", frame, estimator="ridge", penalty=0.3, keep="x1")
    levels = pd.get_dummies(frame.g).to_numpy(float)
    numbers = frame.drop(columns=["y", "g"]).to_numpy()
    matrix = np.column_stack([np.ones(rows), numbers, levels, levels * frame[["x2"]].to_numpy()])
    penalties = 0.3 * rows * matrix.var(axis=0) * (np.arange(matrix.shape[1]) > 1)
    expected = np.linalg.solve(matrix.T @ matrix + np.diag(penalties), matrix.T @ frame.y)
    assert_allclose(fit.fitted, matrix @ expected, atol=1e-9)


def test_kept_terms_and_splines_survive_any_penalty(data):
    formula = "y ~ x1 + x2 + x8 + s(t, intervals=3)"
    fit = sw.regress(formula, data, estimator="lasso", penalty=1e6, keep=["x8"])
    expected = sw.regress("y ~ x8 + s(t, intervals=3)", data, estimator="full")
    assert_allclose(fit.fitted, expected.fitted, atol=1e-10)
    assert fit.sub_terms == ["x8", "s(t, intervals=3)"]


def test_the_path_holds_the_fit_at_its_least_error(simulate):
    frame = simulate(120, [1, 0.5, 0, 0, 0, 0])
    fit = sw.regress("y ~ .", frame, estimator="lasso")
    path = fit.path()
    assert fit.penalty == path.penalty == path.errors.cv_error.idxmin()
    assert_allclose(path.coefficients.loc[fit.penalty], fit.coef)
    assert abs(path.standardised.iloc[0]).max() < 1e-12
    chosen = sw.regress("y ~ .", frame, estimator="sub", select="lasso")
    assert chosen.sub_terms == [name for name in frame.columns[1:] if fit.coef[name]]


def test_the_blend_is_the_weighted_sum_of_its_candidates(simulate):
    frame = simulate(100, [1, 0.5, 0.2, 0.1, 0, 0, 0, 0])
    fit, total = sw.regress("y ~ .", frame), 0
    for candidate, weight in fit.blend_weights.items():
        estimator, _, select = candidate.rstrip(")").partition(" (")
        options = {"estimator": estimator, "select": select or None}
        if estimator == "minimal":
            options = {"estimator": "sub", "sub": "~ 1"}
        total += weight * sw.regress("y ~ .", frame, **options).coef
    assert fit.blend_weights.sum() == pytest.approx(1)
    assert fit.blend_weights.min() >= 0
    assert_allclose(fit.coef, total, atol=1e-10)


def test_compare_equals_refitting_without_each_fold(simulate):
    # With a cluster for each fold, the folds are known, and so are the inner ones.
    frame = simulate(100, [1, 0.5, 0.2, 0, 0, 0]).assign(fold=np.arange(100) % 5)
    names = ["full", "sub"]
    table = sw.regress("y ~ .", frame, cluster="fold", folds=5).compare(names)
    for name in names:
        errors = []
        for _, held in frame.groupby("fold"):
            fit = sw.regress("y ~ . - fold", frame.drop(held.index), estimator=name)
            errors.append(((held.y - fit.predict(held)) ** 2).mean())
        assert table.cv_error[name] == pytest.approx(np.mean(errors))
        assert table.cv_se[name] == pytest.approx(stats.sem(errors))


def test_compare_does_not_flatter_tuning_on_pure_noise(simulate):
    excess = []
    for _ in range(25):
        frame = simulate(50, [0] * 15)
        errors = sw.regress("y ~ .", frame).compare().cv_error
        excess.append(errors / sw.regress("y ~ 1", frame).compare(["full"]).cv_error["full"])
    assert pd.concat(excess, axis=1).mean(axis=1).min() > 1


def test_the_blend_beats_the_full_model_where_selection_does_not(simulate):
    truth, losses = np.array([2, -2] * 10) / np.sqrt(200), 0
    for _ in range(30):
        fits = sw.regress("y ~ .", simulate(200, truth)).coefficients(["full", "positive", "blend"])
        losses += (fits[1:].sub(truth, axis=0) ** 2).sum()
    assert losses["blend"] < losses["full"] < losses["positive"]


def test_with_two_columns_the_blend_stays_near_least_squares(simulate):
    truth, losses = np.array([0.2, 0.2]), 0
    for _ in range(150):
        fits = sw.regress("y ~ .", simulate(100, truth)).coefficients(["full", "lasso", "blend"])
        losses += (fits[1:].sub(truth, axis=0) ** 2).sum()
    assert losses["blend"] < 1.05 * losses["full"] < losses["lasso"]


def test_the_robust_test_holds_its_level_on_clustered_data(rng):
    firm, rejected = np.repeat(np.arange(80), 6), []
    for _ in range(200):
        values = rng.normal(size=(80, 4))[firm] + 0.5 * rng.normal(size=(480, 4))
        rejected.append(
            [
                sw.regress(values, sub="~ 1", cluster=cluster).p_value < 0.05
                for cluster in (firm, None)
            ]
        )
    clustered, naive = np.mean(rejected, axis=0)
    assert clustered < 0.12 < 0.4 < naive


@pytest.mark.parametrize(("rows", "width"), [(150, 10), (60, 80)])
def test_prediction_intervals_cover(simulate, rows, width):
    covered = []
    for _ in range(20):
        frame = simulate(rows + 200, [1, 1, 0.5] + [0] * (width - 3))
        bounds = sw.regress("y ~ .", frame[:rows]).predict(frame[rows:], interval=True, level=0.9)
        covered.append(frame.y[rows:].between(bounds.lower, bounds.upper).mean())
    assert 0.86 < np.mean(covered) < 0.94
