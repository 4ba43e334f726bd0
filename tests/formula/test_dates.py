"""Dates as people type them."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import shrinkwise as sw
from shrinkwise.data.dates import read_days
from shrinkwise.data.table import Table

DATES = pd.Series(pd.date_range("2023-11-20", periods=90))
DAYS = (DATES - pd.Timestamp("1970-01-01")).dt.days.to_numpy()
SPELLINGS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y"]
SPELLINGS += ["%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %B %Y", "%d%b%Y", " %Y-%m-%dT00:00:00Z"]
SPELLINGS += ["%m/%d/%Y 12:00 AM", "%Y-%m-%d 00:00:00+10:00", "%Y-%m-%d 00:00:00 EST"]
SPELLINGS += ["%m/%d/%Y 12:00 AM CEST"]


def assert_is_a_daily_trend(dates, **options):
    fit = sw.regress("y ~ date", {"y": 2.0 * DAYS, "date": dates}, estimator="full", **options)
    assert_allclose(fit.coef, [0, 2], atol=1e-6)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_text(spelling):
    assert_is_a_daily_trend(DATES.dt.strftime(spelling))


@pytest.mark.parametrize(
    "dates", [DATES, DATES.dt.date, DATES.dt.to_period("D"), DATES.dt.tz_localize("Asia/Tokyo")]
)
def test_types(dates):
    assert_is_a_daily_trend(dates)


def test_polars_and_digits():
    frame = pl.DataFrame({"y": 2.0 * DAYS, "date": DATES.dt.date.tolist()})
    assert sw.regress("y ~ date", frame).coef["date"] == pytest.approx(2)
    assert_is_a_daily_trend(DATES.dt.strftime("%Y%m%d").astype(int), time="date")


@pytest.mark.parametrize(
    "text", ["2024-04", "Apr 2024", "2024 Q2", "Q2 2024", "04/2024", "2024M04"]
)
def test_a_period_is_its_first_day(text):
    assert read_days(Table.of({"date": [text]}), "date", None) == 19_814


@settings(max_examples=40, deadline=None)
@given(
    st.lists(
        st.dates(datetime.date(1800, 1, 1), datetime.date(2200, 1, 1)), min_size=1, max_size=5
    ),
    st.sampled_from(["{0.day}/{0.month}/{0.year}", "{0.month}-{0.day}-{0.year}"]),
)
def test_a_date_is_read_rightly_or_not_at_all(dates, spelling):
    table = Table.of({"date": [spelling.format(date) for date in dates]})
    if max(date.day for date in dates) <= 12:
        with pytest.raises(sw.ShrinkwiseError, match="day and month could be swapped"):
            read_days(table, "date", None)
    else:
        expected = [(date - datetime.date(1970, 1, 1)).days for date in dates]
        assert read_days(table, "date", None).tolist() == expected


def test_an_order_that_is_in_doubt_is_asked_for():
    months = pd.date_range("2020-01-01", periods=30, freq="MS")
    rows = {"y": months.month, "date": months.strftime("%d/%m/%Y")}
    with pytest.raises(
        sw.ShrinkwiseError, match=r"'01/01/2020'.*date_order='dmy' or date_order='mdy'"
    ):
        sw.regress("y ~ date", rows)
    assert sw.regress("y ~ month(date)", rows, date_order="dmy").coef.iloc[1] == pytest.approx(1)
    with pytest.raises(sw.ShrinkwiseError, match="year and day could be swapped"):
        assert_is_a_daily_trend(DATES.dt.strftime("%y-%m-%d")[:30].repeat(3).to_numpy())


@pytest.mark.parametrize("cell", ["31/02/2024", "12/25/2023", "soon", "Nov-27"])
def test_a_bad_date_is_named(cell):
    with pytest.raises(sw.ShrinkwiseError, match=f"not a date in the order dmy at row 7 .'{cell}'"):
        assert_is_a_daily_trend(DATES.dt.strftime("%d/%m/%Y").mask(DATES.index == 7, cell))


def days_of(dates):
    return (dates - pd.Timestamp("1970-01-01")).days.to_numpy()


@pytest.mark.parametrize("spelling", ["%d/%m/%y", "%d-%b-%y", "%b %d, %y 00:00"])
@pytest.mark.parametrize("start", ["1950-01-15", "1960-01-15", "1990-01-15"])
def test_short_years_stay_together(tmp_path, spelling, start):
    dates = pd.date_range(start, periods=100, freq="90D")
    rows = pd.DataFrame({"y": days_of(dates), "date": dates.strftime(spelling)})
    fit = sw.regress("y ~ I(date)", rows, estimator="full")
    assert_allclose(fit.coef, [0, 1], atol=1e-6)
    fit.save(tmp_path / "model.json")
    for model in (fit, sw.load(tmp_path / "model.json")):
        assert_allclose(model.predict(rows[:1]), rows.y[:1])


@pytest.mark.parametrize("order", [None, "dmy"])
def test_partitions_and_new_rows_share_the_century(order):
    dates = pd.date_range("1930-01-15", periods=100, freq="200D")
    rows = pd.DataFrame({"y": days_of(dates), "date": dates.strftime("%d/%m/%y")})
    lazy = dd.from_pandas(rows, npartitions=4)
    fit = sw.regress("y ~ I(date)", lazy, estimator="full", date_order=order)
    assert_allclose(fit.coef, [0, 1], atol=1e-6)
    assert_allclose(fit.predict(lazy, date_order=order).compute(), rows.y)
    typed = sw.regress("y ~ date", rows.assign(date=dates), estimator="full")
    assert_allclose(typed.predict(rows), rows.y)


def test_centuries_that_cannot_be_told_are_refused():
    dates = pd.date_range("1900-01-15", periods=130, freq="365D")
    with pytest.raises(sw.ShrinkwiseError, match=r"two-digit years.*Write the years in full"):
        sw.regress("y ~ date", {"y": days_of(dates), "date": dates.strftime("%d-%b-%y")})


@pytest.mark.parametrize(("start", "count"), [("2010", 40), ("2001", 300), ("1965", 90)])
def test_months_as_excel_shows_them(tmp_path, start, count):
    dates = pd.date_range(start, periods=count, freq="MS")
    rows = {"y": days_of(dates), "date": dates.strftime("%b-%y")}
    fit = sw.regress("y ~ date", rows, time="date", estimator="full")
    assert_allclose(fit.coef, [0, 1], atol=1e-6)
    fit.save(tmp_path / "model.json")
    new = {"date": rows["date"][-1:]}
    assert_allclose(sw.load(tmp_path / "model.json").predict(new), rows["y"][-1:])


@pytest.mark.parametrize(("count", "step"), [(20, "D"), (365, "D"), (250, "B"), (50, "W")])
def test_days_of_months_are_not_taken_for_years(count, step):
    dates = pd.date_range("2023", periods=count, freq=step)
    with pytest.raises(sw.ShrinkwiseError, match="could be a year or a day"):
        sw.regress("y ~ 1", {"y": days_of(dates), "date": dates.strftime("%b-%d")}, time="date")


def test_short_dates_with_points_are_read_as_times():
    texts = [f"{date.day}.{date.month}.{date:%y}" for date in DATES]
    assert_is_a_daily_trend(texts, time="date")


def test_parts_and_comparisons():
    y = DATES.dt.month + 3 * (DATES.dt.day_name() == "Sunday") + 5 * (DATES >= "2024-01-10")
    formula = "y ~ month(date) + I(weekday(date) == 7) + I(date >= '2024-01-10')"
    fit = sw.regress(formula, {"y": y, "date": DATES.astype(str)}, estimator="full")
    assert_allclose(fit.coef, [0, 1, 3, 5], atol=1e-9)


@pytest.mark.parametrize(
    ("term", "labels"),
    [
        ("C(g)", ["2024-01-01", "2024-01-02", "2024-01-03"]),
        ("g", ["2024-01", "2024-02", "2024-03"]),
        ("g", ["1.2.10", "1.3.11", "2.1.12"]),
        ("g", ["May", "June", "July"]),
    ],
)
def test_labels_stay_labels(rng, term, labels):
    assert len(sw.regress(f"y ~ {term}", {"y": rng.normal(size=30), "g": labels * 10}).coef) == 3


def test_dask_is_told_what_text_dates_are_for():
    rows = pd.DataFrame({"y": 2.0 * DAYS, "date": DATES.astype(str)})
    lazy = dd.from_pandas(pd.concat([rows, rows], ignore_index=True), npartitions=2)
    with pytest.raises(sw.ShrinkwiseError, match=r"write I\(date\) for a trend"):
        sw.regress("y ~ date", lazy)
    assert sw.regress("y ~ I(date)", lazy).coef.iloc[1] == pytest.approx(2)
    assert np.isfinite(sw.regress("y ~ C(date)", lazy).coef).all()
