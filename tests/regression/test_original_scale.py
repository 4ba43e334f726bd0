"""Means on the original scale: with weights, with errors that defeat smearing, and refusals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw


def weighted_rows(rng, count, power, weight_spread):
    """The variance of log(y) is proportional to w ** -power. `truth` is the mean of y."""
    x, w = rng.normal(size=count), np.exp(rng.normal(0, weight_spread, count))
    variances = 0.25 * w**-power
    y = np.exp(1 + 0.5 * x + rng.normal(0, np.sqrt(variances)))
    return pd.DataFrame(
        {"x": x, "w": 1e5 * w, "y": y, "truth": np.exp(1 + 0.5 * x + variances / 2)}
    )


def spending(rng, count):
    """Many rows spend nothing, so that the log has two humps far apart."""
    x = rng.normal(size=count)
    chance, amount = 1 / (1 + np.exp(-1 - 1.5 * x)), 200 * np.exp(0.2 * x)
    y = np.where(rng.random(count) < chance, amount * rng.gamma(2, 0.5, count), 0.0)
    return pd.DataFrame({"x": x, "y": y, "truth": chance * amount})


def assert_right_by_third(rows, means, by, rtol):
    thirds = pd.qcut(rows[by], 3)
    assert_allclose(
        pd.Series(means).groupby(thirds).mean(), rows.truth.groupby(thirds).mean(), rtol
    )


@pytest.mark.parametrize("se", [{}, {"se": "classical"}])
@pytest.mark.parametrize(("power", "weight_spread"), [(0, 2.0), (0.5, 1.2), (1, 0.8)])
def test_means_are_right_whatever_the_weights_say_of_the_noise(rng, power, weight_spread, se):
    rows = weighted_rows(rng, 3_000, power, weight_spread)
    fit = sw.regress("log(y) ~ x", rows, weights="w", **se)
    assert_right_by_third(rows, fit.predict(rows, scale="original"), "w", rtol=0.1)


@pytest.mark.parametrize("power", [0, 1])
def test_intervals_cover_light_and_heavy_rows(rng, power):
    rows = weighted_rows(rng, 3_000, power, 1.0)
    made = sw.regress("log(y) ~ x", rows, weights="w").predict(rows, interval=True)
    hits = np.log(rows.y).between(made.lower, made.upper)
    assert_allclose(hits.groupby(pd.qcut(rows.w, 3)).mean(), 0.95, atol=0.025)


def test_few_rows_with_population_weights_give_sane_means(rng):
    rows = weighted_rows(rng, 25, 0, 3.0)
    means = sw.regress("log(y) ~ x", rows, weights="w").predict(rows, scale="original")
    assert (means / rows.truth).max() < 5


def test_a_tiny_new_weight_does_not_blow_up_the_mean(rng):
    rows = weighted_rows(rng, 500, 1, 0.8)
    fit = sw.regress("log(y) ~ x", rows, weights="w")
    assert fit.predict({"x": 0, "w": 1}, scale="original")[0] < 20


@pytest.mark.parametrize("se", [{}, {"se": "classical"}])
@pytest.mark.parametrize("response", ["log(y + 0.01)", "log1p(y)", "arcsinh(y)", "I(-log1p(y))"])
def test_means_of_a_response_with_many_zeros_are_right(rng, response, se):
    fit, new = sw.regress(f"{response} ~ x", spending(rng, 4_000), **se), spending(rng, 4_000)
    means = fit.predict(new, scale="original")
    assert means.mean() == pytest.approx(new.truth.mean(), rel=0.08)
    assert_right_by_third(new, means, "x", rtol=0.2)


@pytest.mark.filterwarnings("ignore:Far beyond")
def test_corrected_means_follow_a_trend_beyond_the_training_rows(rng):
    rows = spending(rng, 1_000)
    means = sw.regress("log1p(y) ~ x", rows).predict({"x": [2, 6, 10]}, scale="original")
    assert means[0] < means[1] < means[2]
    assert means[2] > rows.y.max()


def test_sound_means_are_not_shifted(rng):
    fit = sw.regress("log(y) ~ x", weighted_rows(rng, 1_000, 0, 1.0))
    assert fit.model.predictor.error.mean_shift is None


def test_the_corrections_are_saved(rng, tmp_path):
    rows = spending(rng, 1_000).assign(w=np.exp(rng.normal(0, 2, 1_000)))
    fit = sw.regress("log(y + 0.01) ~ x", rows, weights="w")
    fit.save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    assert model.predictor.error.mean_shift and model.predictor.error.interval_weight_law
    pd.testing.assert_frame_equal(model.predict_table(rows), fit.predict_table(rows))


@pytest.mark.parametrize(
    "response",
    ["I(1 / u)", "I(u ** 2)", "I(u * u)", "I(u ** -1)", "log(1 / u)", "I((u / w) ** 2)"],
)
def test_leftover_arithmetic_is_refused(data, response):
    fit = sw.regress(f"{response} ~ x1", data)
    with pytest.raises(sw.ShrinkwiseError, match="cannot undo"):
        fit.predict(data, scale="original")
    assert fit.predict_table(data).columns.str.endswith("_predicted").sum() == 1


def test_a_ratio_of_columns_and_a_negative_factor_are_taken(data):
    ratio = sw.regress("I(u / w) ~ x1", data)
    assert_allclose(ratio.predict(data, scale="original"), ratio.fitted)
    negated = sw.regress("I(-2 * y) ~ x1", data, se="classical")
    assert_allclose(negated.predict(data, scale="original"), negated.fitted / -2)
