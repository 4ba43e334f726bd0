"""Means of rows that are not normal: `groups`, `sd=` with `n=`, and errors computed from them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

import shrinkwise as sw
from benchmarks.scenarios import SCENARIOS

STARS = np.arange(1.0, 6)


def revenue(rng, sizes):
    truth = rng.gamma(4, 0.25, len(sizes))
    return truth, (rng.random(sizes.sum()) < 0.1) * rng.exponential(np.repeat(truth, sizes) / 0.1)


def stars(rng, sizes):
    shares = rng.dirichlet(8 * np.array([0.03, 0.02, 0.03, 0.1, 0.82]), len(sizes))
    rows = [rng.choice(STARS, n, p=p) for n, p in zip(sizes, shares, strict=True)]
    return shares @ STARS, np.concatenate(rows)


def counts(rng, sizes):
    truth = rng.gamma(1, 0.7, len(sizes))
    return truth, rng.poisson(np.repeat(truth, sizes))


def delays(rng, sizes):
    truth = rng.normal(10, 5, len(sizes))
    return truth, np.repeat(truth, sizes) + 15 * (rng.lognormal(-0.5, 1, sizes.sum()) - 1)


def unequal_spreads(rng, sizes):
    truth, spread = rng.normal(0, 1, len(sizes)), rng.lognormal(1, 0.8, len(sizes))
    return truth, rng.normal(np.repeat(truth, sizes), np.repeat(spread, sizes))


def heavy_tails(rng, sizes):
    truth = rng.normal(0, 0.5, len(sizes))
    return truth, np.repeat(truth, sizes) + rng.laplace(size=sizes.sum())


def draw(law, seed, groups=300, least=1):
    rng = np.random.default_rng(seed)
    sizes = least - 1 + np.ceil(rng.lognormal(2, 0.8, groups)).astype(int)
    truth, values = law(rng, sizes)
    return truth, pd.DataFrame({"g": np.repeat(np.arange(groups), sizes), "y": values})


def random_intercepts(rows, weight=1.0):
    """lme4's model, by a direct search of its restricted likelihood."""
    rows = rows.assign(w=weight, wy=weight * rows.y)
    total = rows.groupby("g").w.sum()
    mean = rows.groupby("g").wy.sum() / total
    within = rows.w @ (rows.y - mean[rows.g].to_numpy()) ** 2

    def parts(log_ratio):
        precision = 1 / (1 / total + np.exp(log_ratio))
        return precision, np.average(mean, weights=precision)

    def deviance(log_ratio):
        precision, centre = parts(log_ratio)
        squares = within + precision @ (mean - centre) ** 2
        return (len(rows) - 1) * np.log(squares) - np.log(precision).sum() + np.log(precision.sum())

    best = optimize.minimize_scalar(deviance, bounds=(-15, 10)).x
    precision, centre = parts(best)
    return (centre + np.exp(best) * precision * (mean - centre)).to_numpy()


def covered(fit, truth):
    return np.mean((fit.lower <= truth) & (truth <= fit.upper))


def summarised(rows):
    return rows.groupby("g").y.agg(["mean", "std", "sem", "size"])


@pytest.mark.parametrize(
    ("law", "most"),
    [
        (revenue, 1.03),
        (stars, 1.04),
        (counts, 1.03),
        (delays, 1.03),
        (heavy_tails, 1.05),
        (unequal_spreads, 0.75),
    ],
)
def test_groups_match_or_beat_the_pooled_rule_cover_and_know_their_gain(law, most):
    seen = []
    for seed in range(4):
        truth, rows = draw(law, seed)
        fit, table = sw.groups(rows, value="y", by="g"), summarised(rows)
        estimates = fit.estimate, random_intercepts(rows), table["mean"]
        errors = [np.mean((each - truth) ** 2) for each in estimates]
        seen.append([*errors, covered(fit, truth), fit.risk.relative])
    ours, pooled, raw, coverage, reported = np.mean(seen, axis=0)
    assert ours < most * pooled
    assert coverage > 0.925
    assert reported == pytest.approx(ours / raw, abs=0.1)


@pytest.mark.parametrize(("law", "low", "high"), [(revenue, 0, np.inf), (stars, 1, 5)])
@pytest.mark.parametrize("method", ["auto", "reml"])
def test_results_keep_the_total_and_stay_within_what_the_values_allow(law, low, high, method):
    _, rows = draw(law, 7)
    fit = sw.groups(rows, value="y", by="g", method=method)
    assert fit.estimate @ fit.table().n == pytest.approx(rows.y.sum(), rel=1e-3)
    assert fit.lower.min() >= low
    assert fit.upper.max() <= high
    assert low in fit.lower or high in fit.upper
    assert_allclose(fit.prob_above(low - 0.01), 1)
    assert "pooled" in " ".join(fit.summary().notes)


def test_a_new_group_beyond_a_bound_is_not_held_to_it():
    fit = sw.groups(draw(stars, 0)[1], value="y", by="g")
    assert fit.predict(pd.DataFrame({"g": 0, "y": np.tile([8.0, 9], 50)})).estimate[0] > 7


@pytest.mark.parametrize("is_weighted", [False, True])
def test_reml_on_skewed_rows_is_the_random_intercept_model(rng, is_weighted):
    _, rows = draw(revenue, 1)
    weight = rng.uniform(0.5, 3, len(rows)) if is_weighted else None
    fit = sw.groups(rows, value="y", by="g", weights=weight, method="reml")
    expected = random_intercepts(rows, 1.0 if weight is None else weight)
    assert_allclose(fit.estimate, expected, atol=1e-4)


def test_weights_are_precisions(rng):
    truth, rows = draw(lambda rng, sizes: (rng.normal(size=300), np.zeros(sizes.sum())), 2)
    rows["w"] = rng.lognormal(0, 1.2, len(rows))
    rows["y"] = rng.normal(truth[rows.g], 2 / np.sqrt(rows.w))
    fit, plain = (sw.groups(rows, value="y", by="g", weights=each) for each in ("w", None))
    assert np.mean((fit.estimate - truth) ** 2) < 0.6 * np.mean((plain.estimate - truth) ** 2)
    assert covered(fit, truth) > 0.92
    scaled = sw.groups(rows.assign(w=1_024 * rows.w), value="y", by="g", weights="w")
    assert_allclose(scaled.estimate, fit.estimate, atol=1e-4)


def test_a_weight_of_zero_leaves_a_row_out_and_a_missing_one_is_named():
    _, rows = draw(counts, 3, least=2)
    rows["w"] = np.where(rows.g.duplicated(), 2.0, 0.0)
    fit = sw.groups(rows, value="y", by="g", weights="w")
    without = sw.groups(rows[rows.w > 0], value="y", by="g")
    assert_allclose(fit.estimate, without.estimate, atol=1e-5)
    assert "300 empty or weightless" in " ".join(fit.summary().notes)
    with pytest.raises(
        sw.ShrinkwiseError, match="'w' has a missing, negative or extreme weight at row 4"
    ):
        sw.groups(rows.assign(w=rows.w.mask(rows.index == 4)), value="y", by="g", weights="w")


@pytest.mark.parametrize("rate", [0.0, 0.02, 0.4])
@pytest.mark.parametrize("kind", [bool, int, "boolean"])
def test_yes_no_rows_give_what_rates_gives_on_their_totals(rng, rate, kind):
    group = np.repeat(np.arange(60), rng.integers(20, 80, 60))
    won = pd.Series(rng.random(len(group)) < rate * rng.uniform(0.5, 1.5, 60)[group]).astype(kind)
    rows = pd.DataFrame(
        {"g": group, "y": won.mask(won.index % 9 == 0) if kind == "boolean" else won}
    )
    totals = rows.astype(float).groupby("g").y.agg(["sum", "count", "mean", "std"])
    expected = sw.rates(totals, successes="sum", trials="count")
    for fit in (
        sw.groups(rows, value="y", by="g"),
        sw.means(totals, estimate="mean", sd="std", n="count"),
    ):
        for part in ("estimate", "lower", "upper"):
            assert_allclose(getattr(fit, part), getattr(expected, part), atol=1e-9)


def test_a_model_of_yes_no_rows_refuses_other_values(rng):
    rows = pd.DataFrame({"g": np.arange(400) % 20, "y": rng.random(400) < 0.3})
    with pytest.raises(sw.ShrinkwiseError, match="fitted to yes/no rows"):
        sw.groups(rows, value="y", by="g").predict(rows.assign(y=rng.normal(size=400)))


@pytest.mark.parametrize(
    ("law", "method"), [(unequal_spreads, "auto"), (revenue, "reml"), (counts, "reml")]
)
def test_summaries_give_what_their_rows_give(law, method):
    _, rows = draw(law, 4)
    table = summarised(rows)
    assert table["std"].isna().any()
    fit = sw.means(table, estimate="mean", sd="std", n="size", method=method)
    expected = sw.groups(rows, value="y", by="g", method=method)
    assert_allclose([fit.estimate, fit.upper], [expected.estimate, expected.upper], atol=1e-5)
    assert (fit.table().status == "ok").all()


def test_summaries_may_be_long_and_predict_from_arrays():
    tables = [summarised(draw(law, seed, 80)[1]) for seed, law in enumerate((counts, revenue))]
    long = pd.concat(tables, keys=["visits", "spend"], names=["metric"]).reset_index()
    fit = sw.means(long, estimate="mean", sd="std", n="size", id="g", outcome="metric", corr=0)
    assert fit.lower.min() >= 0
    alone = sw.means(tables[0], estimate="mean", sd="std", n="size")
    assert np.corrcoef(fit.estimate[:80], alone.estimate)[0, 1] > 0.95
    columns = {"estimate": "mean", "sd": "std", "n": "size"}
    again = alone.predict(**{key: tables[0][name].to_numpy() for key, name in columns.items()})
    assert_allclose(again.upper, alone.upper)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sd": [1, 1, 1]}, "sd= and n= go together"),
        ({"se": [1, 1, 1], "n": 5}, "sd= and n= go together"),
        ({"sd": [1, -1, 1], "n": 5}, "negative standard deviation at row 1"),
        ({"sd": [1, 1, 1], "n": [5, 0.2, 5]}, "something other than a count at row 1"),
        ({"sd": [0, 0, 0], "n": 5}, "never varies"),
    ],
)
def test_bad_summaries_are_named(options, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.means(estimate=[1.5, 2, 4], **options)


def test_a_standard_error_of_zero_is_ordinary_with_degrees_of_freedom(rng):
    rows = np.round(rng.normal(rng.normal(size=(200, 1)), 0.7, (200, 3)))
    se = rows.std(axis=1, ddof=1) / np.sqrt(3)
    fit = sw.means(estimate=rows.mean(axis=1), se=se, df=2)
    assert fit.sd[se == 0].min() > 0.2


@pytest.mark.parametrize("law", [revenue, stars, counts, delays])
def test_errors_computed_from_skewed_rows_neither_lose_the_total_nor_undercover(law):
    seen = []
    for seed in range(3):
        truth, rows = draw(law, seed, least=5)
        table = summarised(rows)
        fit = sw.means(estimate=table["mean"], se=table["sem"].clip(lower=1e-4))
        lost = (fit.estimate - table["mean"]).sum() / np.hypot.reduce(table["sem"])
        seen.append([covered(fit, truth), lost])
    coverage, lost = np.mean(seen, axis=0)
    assert coverage > 0.91
    assert abs(lost) < 1
    assert "computed from skewed" in " ".join(fit.summary().notes)


@pytest.mark.parametrize("name", [name for name, each in SCENARIOS.items() if each.follows])
@pytest.mark.parametrize("follows", [False, True])
def test_known_errors_are_kept_where_precision_predicts_the_truth(rng, name, follows):
    data = SCENARIOS[name].draw(rng, 300)
    assert_allclose(data.fit(follows).by_unit.se[:, 0] ** 2, data.variance)


def test_skewed_rows_take_covariates_a_trend_with_size_and_a_second_outcome(rng):
    sizes, region = rng.integers(2, 60, 300), np.arange(300) % 6
    truth = rng.gamma(30, 1 / 30, 300) * (1 + region / 3 + np.log(sizes) / 2)
    group = np.repeat(np.arange(300), sizes)
    rows = pd.DataFrame({"g": group, "region": region[group].astype(str)})
    rows["y"], rows["z"] = rng.exponential(truth[group]), rng.normal(size=len(group))
    pooled = np.mean((random_intercepts(rows) - truth) ** 2)
    for value in (["y"], ["y", "z"]):
        fit = sw.groups(rows, value=value, by="g", covariates="~ region").by_unit
        assert np.mean((fit.estimate[:, 0] - truth) ** 2) < 0.7 * pooled
        assert np.mean((fit.lower[:, 0] <= truth) & (truth <= fit.upper[:, 0])) > 0.91


@pytest.mark.parametrize("seed", range(4))
def test_one_tiny_group_does_not_own_the_reported_gain(seed):
    rng = np.random.default_rng(seed)
    se = np.r_[0.55, 0.75 / np.sqrt(rng.integers(30, 120, 60))]
    y = np.r_[-1.6, rng.normal(0, np.hypot(0.3, se[1:]))]
    expected = np.sum(se**2 * 0.09 / (0.09 + se**2)) / np.sum(se**2)
    assert sw.means(estimate=y, se=se).risk.relative == pytest.approx(expected, abs=0.2)


@settings(max_examples=8)
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from([revenue, stars, delays]),
    st.integers(3, 60),
    st.sampled_from([2.0**-40, 2.0**40]),
)
def test_row_order_and_the_units_of_measurement_change_nothing(seed, law, groups, factor):
    _, rows = draw(law, seed, groups, least=6)
    fit = sw.groups(rows, value="y", by="g")
    other = sw.groups(rows.assign(y=factor * rows.y)[::-1], value="y", by="g")
    assert_allclose(other.estimate[::-1] / factor, fit.estimate, atol=1e-3 * fit.sd.min())


@pytest.mark.parametrize("wrap", [pl.from_pandas, lambda rows: dd.from_pandas(rows, npartitions=3)])
def test_other_frames_give_the_same(wrap):
    _, rows = draw(revenue, 6, 80)
    rows["w"] = 1.0 + rows.index % 3
    fits = [sw.groups(each, value="y", by="g", weights="w") for each in (rows, wrap(rows))]
    assert_allclose(fits[0].upper, fits[1].upper, atol=1e-5)


def test_positive_means_of_rows_of_both_signs_are_not_bounded(rng):
    fit = sw.means(estimate=rng.uniform(0.05, 3, 40), sd=np.full(40, 4.0), n=25)
    assert fit.lower.min() < 0


def test_no_rows_give_no_groups():
    _, rows = draw(revenue, 0, 40)
    assert sw.groups(rows, value="y", by="g").predict(rows[:0]).table().empty


def test_one_far_row_alone_in_its_group_does_not_stop_the_shrinking():
    truth, rows = draw(revenue, 8, 40, least=3)
    rows = pd.concat([rows, pd.DataFrame({"g": [40], "y": [90.0]})], ignore_index=True)
    truth = np.append(truth, 1.5)
    fit = sw.groups(rows, value="y", by="g")
    error = np.mean((fit.estimate - truth) ** 2)
    assert error < 0.2 * np.mean((random_intercepts(rows) - truth) ** 2)
    assert fit.estimate @ fit.table().n == pytest.approx(rows.y.sum(), rel=1e-3)


@pytest.mark.parametrize("units", [10, 50])
def test_errors_that_grow_with_the_values_do_not_erase_the_largest(rng, units):
    truth = np.exp(np.linspace(0, 6, units) ** 2 / 6)
    rows = truth * rng.lognormal(0, 0.15, (4, units))
    y = rows.mean(axis=0)
    fit = sw.means(estimate=y, se=rows.std(axis=0, ddof=1) / 2, df=3)
    assert fit.estimate.sum() == pytest.approx(y.sum(), rel=0.01)
    assert fit.estimate[-1] == pytest.approx(y[-1], rel=0.05)


def test_a_level_whose_rows_are_all_zero_has_data(rng):
    rows = pd.DataFrame({"g": np.arange(30).repeat(40)})
    rows["region"] = np.array(["north", "south", "west"])[rows.g // 10]
    rows["y"] = rng.binomial(1, np.where(rows.region == "west", 0, 0.3))
    totals = rows.groupby("g").agg(k=("y", "sum"), n=("y", "size"), region=("region", "first"))
    fit = sw.groups(rows, value="y", by="g", covariates="~ region")
    same = sw.rates(totals, successes="k", trials="n", covariates="~ region")
    assert (fit.table().status == "ok").all()
    assert_allclose(fit.estimate, same.estimate, rtol=0.02)
