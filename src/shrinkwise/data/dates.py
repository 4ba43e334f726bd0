"""Dates as people type them, as days since 1970-01-01. Times are those on the local clock."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.table import FIX_CELLS, Table

# For dates such as 01/02/03: which of their three numbers are the year, the month and the day.
DATE_ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}

_EPOCH, _DAY = pd.Timestamp("1970-01-01").as_unit("s"), pd.Timedelta(days=1).as_unit("s")
_FIRST_LOOK = 200  # values: enough to tell dates from other text
_FIRST_GLANCE = 10  # if none of so many has a date in it, the column is spared the slower look
_CENTURY_PIVOT = 69  # as in POSIX, the year 68 is 2068 and 69 is 1969

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_DAY_OF_MONTH = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_CLOCK = r"(?:(?:t|,? )\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?)?"
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)$"
# With points and a short year it needs every digit, or it is more likely a version, as 1.2.10 is.
_THREE_NUMBERS = (
    rf"(?:\d{{1,2}}[-/]\d{{1,2}}[-/]\d\d|\d\d\.\d\d\.\d\d|\d{{1,2}}[-/.] ?\d{{1,2}}[-/.] ?\d{{4}})"
    rf"{_CLOCK}"
)
_PLAIN_DAY = (
    rf"(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|\d{{4}}[- ]{_MONTH}[- ]\d{{1,2}}"
    rf"|{_DAY_OF_MONTH}[-/ ]?{_MONTH},?[-/ ]?(?:\d\d)?\d\d"
    rf"|{_MONTH}[- ]{_DAY_OF_MONTH},?[- ](?:\d\d)?\d\d){_CLOCK}"
)
_PERIOD = (
    rf"[12]\d{{3}}(?:[-/m](?:0?[1-9]|1[0-2])|q[1-4]|[- ]{_MONTH})"
    rf"|(?:{_MONTH},?[- ]|(?:0?[1-9]|1[0-2])/)[12]\d{{3}}"
)
_DAYS = f"(?:{_THREE_NUMBERS})|(?:{_PLAIN_DAY})"
_COMPACT_DAY = r"(?:1[89]|2[01])\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_RESPELLINGS = {
    r"\s+": " ",
    _WEEKDAY: "",
    _ZONE: r"\1",
    r"^(\d{4})[- ](q[1-4])$": r"\1\2",
    r"^(q[1-4])[-/ ](\d{4})$": r"\2\1",
    r"^(\d{4})m(\d\d?)$": r"\1-\2",
    r"^(\d{8})\.0$": r"\1",
}


def has_date_type(values: pd.Series) -> bool:
    """Whether the column's own type is a date, a moment or a period."""
    return values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype)


def spells_days(values: pd.Series) -> bool:
    """Whether most of a column's first values are dates with a day in them."""
    return _mostly_match(values, _DAYS)


def spells_dates(values: pd.Series) -> bool:
    """Whether most of a column's first values are days, months or quarters."""
    return _mostly_match(values, f"{_DAYS}|{_PERIOD}")


def spells_compact_days(values: pd.Series) -> bool:
    """Whether most of a column's first values are like 20240131."""
    return _mostly_match(values, _COMPACT_DAY)


def _mostly_match(values: pd.Series, pattern: str) -> bool:
    first = values.iloc[:_FIRST_LOOK].dropna()
    if first.empty:
        first = values.dropna().iloc[:_FIRST_LOOK]
    glance = (" ".join(str(value).lower().split()) for value in first.tolist()[:_FIRST_GLANCE])
    if not any(re.search(f"{pattern}|q[1-4]", text) for text in glance):
        return False
    texts = _tidy(first).dropna()
    return 2 * int(np.count_nonzero(texts.str.fullmatch(f"(?:{pattern})"))) > len(texts)


def _tidy(values: pd.Series) -> pd.Series:
    texts = values.astype("str").str.normalize("NFKC").str.strip().str.lower()
    for pattern, replacement in _RESPELLINGS.items():
        texts = texts.str.replace(pattern, replacement, regex=True)
    return texts.mask(texts == "")


def _distinct(values: pd.Series) -> tuple[np.ndarray, pd.Series]:
    codes, distinct = pd.factorize(values)
    return codes, _tidy(pd.Series(distinct))


@dataclass(frozen=True)
class OrderEvidence:
    """What some dates such as 01/02/2024 say of their order. Adding two gives that of both."""

    example: str | None
    failures: Floats  # for each of `DATE_ORDERS`, the values that it cannot read
    ends: Floats  # (orders, 2): the first and the last day under each

    @classmethod
    def of(cls, values: pd.Series) -> OrderEvidence:
        """That of one column."""
        texts = _distinct(values)[1]
        texts = texts[texts.str.fullmatch(_THREE_NUMBERS)]
        if texts.empty:
            return cls(None, np.zeros(len(DATE_ORDERS)), np.full((len(DATE_ORDERS), 2), np.nan))
        days = np.array([_parse(texts, order) for order in DATE_ORDERS])
        ends = np.column_stack([np.fmin.reduce(days, axis=1), np.fmax.reduce(days, axis=1)])
        return cls(texts.iloc[0], np.count_nonzero(np.isnan(days), axis=1), ends)

    def __add__(self, other: OrderEvidence) -> OrderEvidence:
        first = np.fmin(self.ends[:, 0], other.ends[:, 0])
        last = np.fmax(self.ends[:, 1], other.ends[:, 1])
        failures = self.failures + other.failures
        return OrderEvidence(self.example or other.example, failures, np.c_[first, last])

    def order(self, name: str) -> str | None:
        """The one order that fits, or None if no date needs one."""
        if self.example is None:
            return None
        spans = dict(zip(DATE_ORDERS, self.ends[:, 1] - self.ends[:, 0], strict=True))
        fewest = self.failures.min()
        fitting = [
            each for each, count in zip(DATE_ORDERS, self.failures, strict=True) if count == fewest
        ]
        # A short year seldom comes first, so that counts only if it brings the dates closer.
        if "ymd" in fitting[1:] and not spans["ymd"] < spans[fitting[0]]:
            fitting.remove("ymd")
        if len(fitting) == 1 or fewest > 0:  # what no order can read is reported with its row
            return fitting[0]
        parts = "year and day" if "ymd" in fitting else "day and month"
        choices = " or ".join(f"date_order={order!r}" for order in fitting)
        raise ShrinkwiseError(
            f"Column {name!r} has dates such as {self.example!r}, whose {parts} could be swapped. "
            f"Give their order with {choices}, or write them as 2024-01-31."
        )


def read_days(table: Table, name: str, order: str | None) -> Floats:
    """A column's dates, NaN where missing. Without an `order`, they must show their own."""
    values = table.series(name)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    if has_date_type(values):
        return _as_days(pd.DatetimeIndex(values).tz_localize(None))
    order = order or OrderEvidence.of(values).order(name)
    codes, texts = _distinct(values)
    days = _parse(texts, order)
    unreadable = np.append(np.isnan(days) & texts.notna(), False)[codes]
    problem = f"a value that is not a date{f' in the order {order}' if order else ''}"
    table.refuse(unreadable, name, problem, FIX_CELLS)
    return np.append(days, np.nan)[codes]


def day_of(text: str) -> float:
    """One date that needs no order, or NaN if the text is not one."""
    return float(_parse(_tidy(pd.Series([text])), None)[0])


def _parse(texts: pd.Series, order: str | None) -> Floats:
    is_plain = texts.str.fullmatch(f"(?:{_PLAIN_DAY}|{_PERIOD}|{_COMPACT_DAY})")
    needs_order = texts.str.fullmatch(_THREE_NUMBERS)
    spelt = texts.where(is_plain)
    if order is not None and needs_order.any():
        spelt[needs_order] = _year_first(texts[needs_order], order)
    return _as_days(pd.to_datetime(pd.Index(spelt.str.upper()), format="mixed", errors="coerce"))


def _year_first(texts: pd.Series, order: str) -> pd.Series:
    parts = texts.str.extract(r"(\d+)\D+(\d+)\D+(\d+),?(.*)")
    year, month, day = (parts[place].astype(int) for place in DATE_ORDERS[order])
    year = year.where(year >= 100, year + np.where(year < _CENTURY_PIVOT, 2000, 1900))
    # pandas would swap an impossible month with the day, where this refuses it.
    dates = pd.to_datetime({"year": year, "month": month, "day": day}, errors="coerce")
    return (dates.dt.strftime("%Y-%m-%d") + parts[3]).where(day <= 31)


def _as_days(moments: pd.DatetimeIndex) -> Floats:
    return np.asarray((moments - _EPOCH) / _DAY, dtype=np.float64)


def as_moments(days: Floats) -> pd.DatetimeIndex:
    """Days as moments, to the second."""
    return pd.to_datetime(np.round(days * _DAY.total_seconds()), unit="s")


def _part(attribute: str, offset: int = 0) -> Callable[[Floats], Floats]:
    return lambda days: np.asarray(getattr(as_moments(days), attribute), dtype=float) + offset


DATE_PARTS = {
    **{name: _part(name) for name in ("year", "quarter", "month", "day", "hour")},
    "dayofyear": _part("day_of_year"),
    "weekday": _part("day_of_week", offset=1),  # Monday is 1, as in ISO 8601
}
