"""Clusters and time: standard errors against R, their coverage, and what cannot be estimated."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import shrinkwise as sw

FORMULA, NAMES = "y ~ x1 + x3 + x4 + x5 + g", ["x3", "x4", "x5"]
FROM_R = json.loads((Path(__file__).parent / "fixtures" / "robust.json").read_text())


@pytest.fixture
def data(data):
    day = data.t.rank(method="first")
    return data.assign(few=data.firm % 10, day=day, week=day // 7)


@pytest.fixture
def panel(rng):
    """States that pass a law in some year. The law does nothing, but goes with high states."""
    state, year = np.divmod(np.arange(600), 15)
    level = rng.normal(0, 3, 40)
    law = (year > 7 - 2 * level[state]).astype(float)
    y = level[state] + 0.1 * year + rng.normal(0, 0.3, 600)
    frame = {"y": y, "law": law, "x": rng.normal(size=600), "year": year}
    return pd.DataFrame(frame).assign(state=[f"s{each}" for each in state])


@pytest.mark.parametrize(
    ("name", "formula"), [("plain", FORMULA), ("fixed_effects", "y ~ x1 + x3 + x4 + x5 + C(few)")]
)
def test_cr2_and_its_degrees_of_freedom_are_clubsandwichs(data, name, formula):
    fit, expected = sw.regress(formula, data, estimator="full", cluster="few"), FROM_R[name]
    assert_allclose(fit.vcov.loc[NAMES, NAMES], expected["vcov"], rtol=1e-8)
    assert_allclose(fit.table().full_upper[NAMES], expected["upper"], rtol=1e-8)
    test = fit.test("x3 = x4 = x5 = 0")
    assert_allclose([test.f, test.df, test.p_value], [expected[k] for k in ("f", "df", "p_value")])


def test_weighted_cr2(data):
    fit = sw.regress(FORMULA, data, estimator="full", cluster="few", weights="w")
    assert_allclose(fit.vcov, FROM_R["weighted"], rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("newey_west", {"time": "day", "lags": 5}),
        ("weighted_newey_west", {"time": "day", "lags": 5, "weights": "w"}),
        ("driscoll_kraay", {"time": "week", "lags": 2}),
    ],
)
def test_newey_west_is_sandwichs(data, name, options):
    assert_allclose(sw.regress(FORMULA, data, estimator="full", **options).vcov, FROM_R[name], 1e-8)


def test_a_restricted_fit_is_rs(data):
    fit = sw.regress(
        FORMULA, data, restrict="x1 + x3 = 1, x4 = x5", estimator="sub", se="classical"
    )
    assert_allclose(fit.fitted, FROM_R["restricted"]["fitted"], rtol=1e-9)
    assert fit.statistic / 2 == pytest.approx(FROM_R["restricted"]["f"])
    assert fit.test(["x1 + x3 = 1", "x4 = x5"]).f == pytest.approx(FROM_R["restricted"]["f"])


def covers_zero(fit):
    row = fit.table().loc["x"]
    return row.full_lower < 0 < row.full_upper


def test_intervals_cover_with_ten_unequal_clusters(rng):
    group = np.repeat(range(10), [3, 4, 5, 6, 8, 10, 14, 20, 30, 50])
    hits = []
    for _ in range(300):
        x, y = rng.normal(size=(2, 10))[:, group] + rng.normal(0, 0.7, (2, len(group)))
        hits.append(
            covers_zero(sw.regress("y ~ x", {"x": x, "y": y}, estimator="full", cluster=group))
        )
    assert np.mean(hits) > 0.91


def test_intervals_cover_when_errors_persist(rng):
    hits = []
    for _ in range(200):
        x, y = lfilter([1], [1, -0.7], rng.normal(size=(2, 300)))
        hits.append(
            covers_zero(
                sw.regress("y ~ x", {"x": x, "y": y}, estimator="full", time=np.arange(300))
            )
        )
    assert np.mean(hits) > 0.89


@pytest.mark.parametrize("se", ["cr2", "cr1"])
def test_the_clusters_own_effects_have_no_test_and_no_error(panel, se):
    options = {"cluster": "state", "se": se}
    with pytest.raises(sw.ShrinkwiseError, match="single clusters can never be tested"):
        sw.regress("y ~ law + state", panel, sub="~ law", **options)
    fit = sw.regress("y ~ law + state", panel, sub="~ law", estimator="full", **options)
    assert fit.table().full_se.dropna().index.tolist() == ["law"]
    assert fit.statistic is fit.p_value is None
    assert "No standard error can be estimated" in " ".join(fit.summary().notes)
    with pytest.raises(sw.ShrinkwiseError, match="single clusters"):
        fit.test("state[T.s1] = 0")


@pytest.mark.parametrize("keep", [None, "law"])
def test_the_blend_keeps_the_clusters_effects(panel, keep):
    formula = "y ~ law + x + state + C(year)"
    fit, shuffled = (
        sw.regress(formula, rows, cluster="state", keep=keep)
        for rows in (panel, panel.sample(frac=1, random_state=0))
    )
    row = fit.table().loc["law"]
    assert row.full_lower < row.estimate < row.full_upper
    assert_allclose(shuffled.coef, fit.coef, atol=1e-8)


@pytest.mark.parametrize("se", ["cr2", "cr1"])
def test_two_clusters_give_no_standard_error_of_zero(rng, se):
    rows = pd.DataFrame({"region": np.repeat(["a", "b"], 36), "month": np.tile(range(36), 2)})
    rows = rows.assign(x=rng.normal(size=72), y=rng.normal(size=72))
    fit = sw.regress("y ~ x + region + C(month)", rows, cluster="region", estimator="full", se=se)
    assert np.isnan(fit.table().full_se["x"])


@pytest.mark.parametrize("is_lazy", [False, True])
def test_the_clusters_effects_are_kept_in_forward_folds_too(panel, is_lazy):
    panel["is_last"] = np.where(panel.state == "s39", "yes", "no")
    rows = dd.from_pandas(panel, npartitions=3) if is_lazy else panel
    fit = sw.regress(
        "y ~ law + state + C(year) + is_last:C(x > 0)", rows, cluster="state", time="year"
    )
    assert "as the clusters' own effects: state." in " ".join(fit.summary().notes)
    row = fit.table().loc["law"]
    assert row.full_lower < row.estimate < row.full_upper


@pytest.mark.parametrize("is_lazy", [False, True])
def test_the_times_own_effects_have_no_test_and_no_error(panel, is_lazy):
    rows = dd.from_pandas(panel, npartitions=3) if is_lazy else panel
    fit = sw.regress("y ~ law + x + C(year)", rows, time="year", estimator="full")
    assert fit.table().full_se.dropna().index.tolist() == ["law", "x"]
    assert "a single time decides" in " ".join(fit.summary().notes)
    with pytest.raises(sw.ShrinkwiseError, match="single times can never be tested"):
        fit.test("C(year)[T.5] = 0")


@pytest.mark.parametrize("options", [{"time": "year"}, {"cluster": "year", "se": "cr1"}])
def test_only_what_one_group_decides_lacks_an_error(panel, options):
    panel = panel.assign(one=1.0 * (panel.year == 3), two=1.0 * panel.year.isin([7, 8]))
    fit = sw.regress("y ~ s(x) + one + two", panel, estimator="full", **options)
    errors = fit.table().full_se
    assert errors.index[errors.isna()].tolist() == ["one"]


def series_with_event(rng, day, size):
    rows = pd.DataFrame(rng.normal(size=(100, 7)), columns=list("yabcdef"))
    rows = rows.assign(day=range(100), event=np.eye(100)[day])
    return rows.assign(y=rows.y + size * rows.event)


def test_an_event_in_one_row_gets_a_typical_residual(rng):
    rows = series_with_event(rng, 40, 0)
    in_time, classical = (
        sw.regress("y ~ a + event", rows, estimator="full", **options).table().full_se["event"]
        for options in ({"time": "day"}, {"se": "classical"})
    )
    assert in_time == pytest.approx(classical, rel=0.05)


@pytest.mark.parametrize("day", [10, 70])
def test_the_blend_keeps_a_large_event_whenever_it_is(rng, day):
    row = sw.regress("y ~ .", series_with_event(rng, day, 10), time="day").table().loc["event"]
    assert row.full_lower < row.estimate < row.full_upper


def test_forward_folds_see_only_the_past(rng):
    rows = pd.DataFrame({"day": range(220), "x": rng.normal(size=220)})
    rows["y"] = rows.x + rng.normal(size=220).cumsum()
    errors = []
    for start in range(70, 220, 15):
        past, next_days = rows[:start], rows[start : start + 15]
        errors += list(np.polyval(np.polyfit(past.x, past.y, 1), next_days.x) - next_days.y)
    fit = sw.regress("y ~ .", rows.sample(frac=1, random_state=0), time="day")
    assert fit.compare().cv_error["full"] == pytest.approx(np.mean(np.square(errors)))


def test_time_exposes_a_curve_that_only_interpolates(rng):
    rows = pd.DataFrame(
        {"date": pd.date_range("2020-01-01", periods=400), "x": rng.normal(size=400)}
    )
    rows["y"] = rows.x + 3 * np.sin(np.arange(400) / 12) + rng.normal(0, 0.5, 400)
    shuffled, forward = (
        sw.regress("y ~ x + s(date)", rows, time=time).compare(["full"]).cv_error.item()
        for time in (None, "date")
    )
    assert forward > 5 * shuffled


@pytest.mark.parametrize(("correlation", "is_noted"), [(0.6, True), (0.0, False)])
@pytest.mark.parametrize("count", [300, 30_000])
def test_correlation_in_row_order_is_noted(rng, correlation, is_noted, count):
    rows = {
        "x": rng.normal(size=count),
        "y": lfilter([1], [1, -correlation], rng.normal(size=count)),
    }
    assert (
        "correlated in row order" in " ".join(sw.regress("y ~ x", rows).summary().notes)
    ) == is_noted
    assert "row order" not in sw.regress("y ~ x", rows, time=np.arange(count)).summary()


@pytest.mark.parametrize("options", [{"time": "date"}, {"time": "date", "cluster": "few"}])
def test_dask_gives_the_same_forecasts(data, options):
    dates = pd.Timestamp("2021-01-01") + pd.to_timedelta(data.day, "D")
    data = data.assign(date=dates.dt.strftime("%d/%m/%Y"), x3=data.x3.mask(data.index % 9 == 0))
    lazy = dd.from_pandas(data, npartitions=3)
    fit, spread = (
        sw.regress(f"{FORMULA} + date", each, missing="impute", **options) for each in (data, lazy)
    )
    assert_allclose(spread.table(), fit.table(), rtol=1e-6, atol=1e-9)
    assert_allclose(
        spread.predict(lazy, interval=True).compute(), fit.predict(data, interval=True), 1e-6
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "g"}, "'g' has a value that is not a date.*written as 2024-01-31"),
        ({"time": "day", "test": "F"}, "Use test='robust'"),
        ({"time": "day", "se": "hc3"}, "Remove se="),
        ({"time": np.ones(160)}, "at least 3 times"),
        ({"lags": 3}, "need time="),
        ({"time": "day", "lags": -1}, "lags=-1"),
        ({"se": "cr2"}, "Add cluster="),
    ],
)
def test_bad_requests(data, options, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.regress("y ~ x1", data, **options)
