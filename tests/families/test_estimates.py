"""Separation, overdispersion, shrinkage and calibration."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import shrinkwise as sw
from shrinkwise.regression.glm import losses


def test_complete_separation_is_finite_and_stated(simulate):
    frame = simulate(60, [0, 0])
    frame["y"] = frame.x1 > 0
    fit = sw.regress("y ~ .", frame)
    assert fit.separated
    assert "from the rest by x1, so" in str(fit.summary()).replace("\n  ", " ")
    slope = fit.table().loc["x1"]
    assert 0 < slope.full_lower < slope.full < 25
    assert ((fit.fitted > 0.5) == frame.y).mean() > 0.9


@pytest.mark.parametrize(("response", "family"), [("died", "binomial"), ("claims", "poisson")])
def test_a_level_with_no_events_gets_about_half_of_one(data, response, family):
    data.loc[:9, ["g", response]] = "none", 0
    fit = sw.regress(f"{response} ~ g", data, family=family, estimator="full")
    assert fit.separated
    assert 0.4 < fit.fitted[:10].sum() < 0.5
    assert fit.fitted.mean() == pytest.approx(data[response].mean(), rel=0.01)
    assert fit.table().full_se["g[T.none]"] > 1.4  # that of the log of half an event
    rebased = sw.regress(f"{response} ~ C(g, 'none')", data, family=family, estimator="full")
    assert_allclose(rebased.fitted, fit.fitted)


def test_one_far_row_is_not_taken_for_separation(data):
    near = sw.regress("died ~ x1", data[1:], estimator="full")
    data.loc[0, ["x1", "died"]] = 1e3, 1
    fit = sw.regress("died ~ x1", data, estimator="full")
    assert not fit.separated
    assert_allclose(fit.coef, near.coef)


@given(st.integers(0, 1_000), st.integers(6, 40), st.sampled_from(["binomial", "poisson"]))
def test_tiny_tables_get_finite_predictions(seed, rows, family):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_t(2, (rows, 1 + seed % 8))).add_prefix("x")
    frame["y"] = np.append([0, 1], rng.random(rows - 2) < expit(3 * frame.x0[2:] - seed % 5))
    made = sw.regress("y ~ .", frame, family=family, folds=3).predict(frame, interval=True)
    assert np.isfinite(made).all(axis=None)
    assert ((made.lower <= made.prediction) & (made.prediction <= made.upper)).all()


def test_swapping_the_labels_mirrors_the_blend_of_ordered_folds(data):
    fit = sw.regress("died ~ x1 + x2 + x3 + g", data, cluster="firm")
    mirrored = sw.regress("died == 0 ~ x1 + x2 + x3 + g", data, cluster="firm")
    assert_allclose(fit.coef, -mirrored.coef, atol=1e-6)


def test_a_model_with_a_coefficient_for_each_row_has_the_familys_errors():
    table = {"arm": ["a", "b"], "cured": [10, 30], "n": [50, 60]}
    fit = sw.regress("cured ~ arm", table, trials="n", estimator="full")
    assert fit.ratios().estimate.item() == pytest.approx(4)
    assert fit.table().full_se.iloc[1] == pytest.approx(np.sqrt(1 / 10 + 1 / 40 + 2 / 30))


def test_overdispersed_counts_get_intervals_that_cover(rng):
    def draw(rows):
        x = rng.normal(size=rows)
        return pd.DataFrame({"y": rng.poisson(np.exp(2 + x / 2) * rng.gamma(2, 0.5, rows)), "x": x})

    slopes, counts = [], []
    for _ in range(60):
        fit, new = sw.regress("y ~ x", draw(200), family="poisson", estimator="full"), draw(100)
        slope, made = fit.table().loc["x"], fit.predict(new, interval=True)
        slopes.append(slope.full_lower < 0.5 < slope.full_upper)
        counts.append(new.y.between(made.lower, made.upper).mean())
    assert np.mean(slopes) > 0.88
    assert 0.945 < np.mean(counts) < 0.985
    assert any("overdispersed" in note for note in fit.summary().notes)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_blend_is_nearer_the_truth_than_maximum_likelihood(simulate, family):
    truth, errors = [0.8, -0.5, *[0] * 13], 0
    for _ in range(4):
        fits = sw.regress(simulate(120, truth, family), family=family).coefficients()
        errors += (fits[1:].sub(truth, axis=0) ** 2).sum()
    assert errors["blend"] < 0.5 * errors["full"]


def test_more_columns_than_rows(simulate):
    frame = simulate(560, [3, *[0] * 79])
    fit = sw.regress(frame[:60], folds=5)
    assert fit.coef[1:].abs().idxmax() == "x1"
    made = fit.predict(frame[:60], interval=True)
    assert ((made.lower > 0) & (made.upper < 1) & (made.upper - made.lower > 0.01)).all()


def test_compare_gives_the_log_loss_and_slope_of_refitted_folds(simulate):
    frame = simulate(300, [1, *[0] * 14]).assign(fold=np.arange(300) % 5)
    table = sw.regress("y ~ .", frame, cluster="fold", folds=5, estimator="full").compare("full")
    linear = np.zeros(300)
    for fold in range(5):
        held = frame.fold == fold
        refit = sw.regress("y ~ . - fold", frame[~held], estimator="full")
        linear[held] = frame[held].drop(columns=["y", "fold"]) @ refit.coef[1:] + refit.coef.iloc[0]
    slope = sw.regress("y ~ linear", frame.assign(linear=linear), estimator="full").coef["linear"]
    assert table.attrs["error"] == "log loss"
    log_loss = np.mean(np.logaddexp(0, linear) - frame.y * linear)
    assert_allclose(table.loc["full", ["cv_error", "calibration_slope"]], [log_loss, slope], 5e-3)


def test_a_spline_finds_a_curve_in_the_log_odds(rng):
    x = rng.uniform(-2, 2, 1_500)
    truth = expit(2 * np.sin(2 * x))
    fit = sw.regress("y ~ s(x)", {"x": x, "y": rng.binomial(1, truth)}, estimator="full")
    assert np.std(fit.fitted - truth) < 0.04
    assert fit.curves()["s(x)"].p_value < 0.001


def test_the_blend_does_not_compound_effects_far_past_any_rate_seen(rng):
    a = rng.uniform(0, 10, 300)
    frame = pd.DataFrame({"a": a, "b": a + rng.normal(size=300)})
    frame["y"] = rng.poisson(np.exp(2 + 0.6 * (frame.a - frame.b)))
    fit = sw.regress("y ~ .", frame, family="poisson")
    with pytest.warns(sw.ShrinkwiseWarning, match="twice the highest"):
        made = fit.predict_table({"a": [5, 9], "b": [5, 1]})
    assert made.status.tolist() == ["ok", "extrapolated"]
    assert made.y_predicted[1] == pytest.approx(2 * fit.fitted.max())


def test_but_a_trend_goes_on_growing(rng):
    days = np.arange(40)
    fit = sw.regress("y ~ day", {"day": days, "y": rng.poisson(np.exp(days / 6))}, family="poisson")
    assert fit.predict({"day": [55]}) == pytest.approx(np.exp(55 / 6), rel=0.2)


def test_a_streamed_table_agrees_with_one_that_is_kept_in_few_passes(simulate, monkeypatch):
    frame, reads = simulate(4_000, [1, -0.5, 0.1, 0, 0]), []
    kept = sw.regress("y ~ .", frame)
    monkeypatch.setattr(losses, "_MOST_SAMPLED_CELLS", 6_000)
    lazy = dd.from_map(lambda number: reads.append(number) or frame, [0], meta=frame[:0])
    with dask.config.set(scheduler="synchronous"):
        fit = sw.regress("y ~ .", lazy)
        assert len(reads) < 30
        assert_allclose(fit.coef, kept.coef, atol=0.005)
        assert_allclose(fit.compare().cv_error, kept.compare().cv_error, rtol=2e-4)
        assert_allclose(fit.predict(lazy).compute(), fit.fitted.compute())


def test_huge_counts_are_cross_validated_to_their_own_precision(simulate, rng):
    frame = simulate(200, [0, 0, 0])
    frame["y"] = rng.poisson(1e7 * np.exp(frame.x1 - frame.x2 / 2))
    errors = sw.regress(frame, family="poisson", folds=4).compare().cv_error
    assert errors.between(0.7, 1.4).all()


def test_two_way_clusters_combine_the_one_way_covariances(data):
    def covariance(cluster, count):
        fit = sw.regress("died ~ x1 + x2", data, estimator="full", cluster=cluster, se="cr1")
        return fit.vcov * (count - 1) / count

    data["cell"] = data.firm * 10_000 + data.year
    firms, years, cells = (data[name].nunique() for name in ("firm", "year", "cell"))
    expected = covariance("firm", firms) + covariance("year", years) - covariance("cell", cells)
    assert_allclose(covariance(["firm", "year"], firms), expected, rtol=1e-6)


def test_every_column_may_bend(simulate, rng):
    frame = simulate(900, [0, 0, 0])
    frame["y"] = rng.binomial(1, expit(frame.x1 + 1 - frame.x2**2))
    facts = sw.regress("y ~ s(.)", frame, folds=3).summary().facts
    assert (facts["Straight"], facts["Curved"], facts["Absent"]) == ("x1", "x2", "x3")


def test_a_long_tailed_column_that_separates_keeps_its_sign():
    rng = np.random.default_rng(0)
    income, accepted = rng.lognormal(0, 0.5, 600), rng.random(600) < 0.75
    spent = np.where(accepted & (rng.random(600) < 0.97), rng.lognormal(4, 1.5, 600), 0)
    table = {"accepted": accepted, "spent": spent, "share": spent / income, "income": income}
    fit = sw.regress("accepted ~ spent + share + income", table, estimator="full")
    assert fit.separated and fit.coef["spent"] + fit.coef["share"] > 0
    assert np.quantile(np.asarray(fit.fitted)[spent > 0], 0.1) > 0.9
