"""Dates as people type them, as days since 1970-01-01. Times are those on the local clock."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.centuries import (
    CENTURY,
    USUAL_FIRST_YEAR,
    SeenYears,
    are_months_of_years,
    in_full,
)
from shrinkwise.data.serial_dates import serial_days
from shrinkwise.data.table import FIX_CELLS, Table

# For dates such as 01/02/03: which of their three numbers are the year, the month and the day.
DATE_ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}

_EPOCH, _DAY = pd.Timestamp("1970-01-01").as_unit("s"), pd.Timedelta(days=1).as_unit("s")
_FIRST_LOOK = 200  # values: enough to tell dates from other text
_FIRST_GLANCE = 10  # if none of so many has a date in it, the column is spared the slower look
_FIX_DATES = f"{FIX_CELLS} Dates can always be written as 2024-01-31 or 2024-01-31 14:30."

_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_QUARTER_STARTS = {"1": "-01", "2": "-04", "3": "-07", "4": "-10"}
_MONTH = rf"(?:{'|'.join(_MONTH_NAMES)})[a-z]{{0,6}}\.?"
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_DAY_OF_MONTH = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_CLOCK = r"(?:(?:t|,? )\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?)?"
_ZONE = r"(:\d\d(?:\.\d+)?(?: ?[ap]m)?) ?(?:z|utc|msk|[a-z]{1,4}t|[-+]\d\d(?::?\d\d)?)$"
_THREE_NUMBERS = rf"\d{{1,2}}[-/.] ?\d{{1,2}}[-/.] ?(?:\d\d)?\d\d{_CLOCK}"
# With points and a short year it needs every digit, or it is more likely a version, as 1.2.10 is.
_SURE_THREE_NUMBERS = (
    rf"(?:\d{{1,2}}[-/]\d{{1,2}}[-/]\d\d|\d\d\.\d\d\.\d\d|\d{{1,2}}[-/.] ?\d{{1,2}}[-/.] ?\d{{4}})"
    rf"{_CLOCK}"
)
_MONTH_AND_NUMBER = rf"{_MONTH}[- ]\d\d"
# Its groups are the text before a two-digit year, that year, and the time.
_NAMED_WITH_SHORT_YEAR = (
    rf"^({_DAY_OF_MONTH}[-/ ]?{_MONTH},?[-/ ]?|{_MONTH}[- ](?:{_DAY_OF_MONTH},?[- ])?)"
    rf"(\d\d)({_CLOCK})$"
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
_DAYS = f"(?:{_SURE_THREE_NUMBERS})|(?:{_PLAIN_DAY})"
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
    return _mostly_match(values, f"{_DAYS}|{_PERIOD}|{_MONTH_AND_NUMBER}")


def may_spell_dates(values: pd.Series) -> bool:
    """The same for a column that cannot be one of labels, so that 1.2.10 counts too."""
    return spells_dates(values) or _mostly_match(values, _THREE_NUMBERS)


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
class DateReading:
    """What a column's dates may leave unsaid, settled once for all its blocks and for new rows."""

    order: str | None = None  # of day, month and year
    first_year: int = USUAL_FIRST_YEAR  # of the hundred that two digits stand for
    short_months: bool = False  # whether Jan-10 is January 2010, or else not a date


@dataclass(frozen=True)
class DateEvidence:
    """What some dates say of how to read them. Adding two gives that of both."""

    orders: OrderEvidence
    years: tuple[SeenYears, ...]  # under each of `DATE_ORDERS`
    months: frozenset[tuple[int, int]]  # the number and the month of those such as Jan-10
    has_days: bool

    @classmethod
    def of(cls, values: pd.Series) -> DateEvidence:
        """That of one column."""
        if has_date_type(values):  # new rows may yet come as text, with short years
            ends = pd.Series([values.min(), values.max()]).dropna()
            texts = pd.Series([f"{each.year}" for each in ends], dtype="str")
        else:
            texts = _distinct(values)[1].dropna()
        needs_order = texts.str.fullmatch(_THREE_NUMBERS)
        numbers, others = _three_numbers(texts[needs_order]), texts[~needs_order]
        short = others.str.extract(_NAMED_WITH_SHORT_YEAR)[1].dropna()
        others = others[np.isnan(serial_days(others))]
        full = others.drop(short.index).str.extract(r"([12]\d{3})")[0].dropna()
        plain = frozenset(map(int, [*short.unique(), *full.unique()]))
        years = tuple(
            SeenYears(plain.union(map(int, numbers[place].unique())))
            for place, _, _ in DATE_ORDERS.values()
        )
        months = frozenset(
            (int(text[-2:]), _MONTH_NAMES.index(text[:3]))
            for text in others[others.str.fullmatch(_MONTH_AND_NUMBER)]
        )
        has_days = bool(needs_order.any() or others.str.fullmatch(_PLAIN_DAY).any())
        return cls(OrderEvidence.of(texts[needs_order]), years, months, has_days)

    def __add__(self, other: DateEvidence) -> DateEvidence:
        years = tuple(own + more for own, more in zip(self.years, other.years, strict=True))
        months, has_days = self.months | other.months, self.has_days or other.has_days
        return DateEvidence(self.orders + other.orders, years, months, has_days)

    def reading(self, name: str, order: str | None) -> DateReading:
        """The one reading that fits, in `order` if that is given."""
        short_months = bool(self.months) and not self.has_days  # among days, they lack a year
        if short_months and not are_months_of_years(self.months):
            number, month = min(self.months)
            raise ShrinkwiseError(
                f"Column {name!r} has dates such as '{_MONTH_NAMES[month].title()}-{number:02}', "
                "whose number could be a year or a day. Write the years in full, as in Jan 2024 "
                "or 2024-01-31."
            )
        order = order or self.orders.order(name)
        years = self.years[list(DATE_ORDERS).index(order) if order else 0]
        return DateReading(order, years.first_year(name), short_months)


@dataclass(frozen=True)
class OrderEvidence:
    """What some dates such as 01/02/2024 say of their order. Adding two gives that of both."""

    example: str | None
    failures: Floats  # for each of `DATE_ORDERS`, the values that it cannot read
    ends: Floats  # (orders, 2): the first and the last day under each

    @classmethod
    def of(cls, texts: pd.Series) -> OrderEvidence:
        """That of tidied dates, each of which is three numbers."""
        if texts.empty:
            return cls(None, np.zeros(len(DATE_ORDERS)), np.full((len(DATE_ORDERS), 2), np.nan))
        days = np.array([_parse(texts, DateReading(order)) for order in DATE_ORDERS])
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


def read_days(table: Table, name: str, reading: DateReading | None) -> Floats:
    """A column's dates, NaN where missing. They must show whatever `reading` does not give."""
    values = table.series(name)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    if has_date_type(values):
        return _as_days(pd.DatetimeIndex(values).tz_localize(None))
    reading = reading or DateEvidence.of(values).reading(name, None)
    codes, texts = _distinct(values)
    needs_order = texts.str.fullmatch(_THREE_NUMBERS)
    order = reading.order or OrderEvidence.of(texts[needs_order]).order(name)
    days = np.fmax(_parse(texts, replace(reading, order=order)), serial_days(texts))
    unreadable = np.append(np.isnan(days) & texts.notna(), False)[codes]
    problem = f"a value that is not a date{f' in the order {order}' if order else ''}"
    table.refuse(unreadable, name, problem, _FIX_DATES)
    return np.append(days, np.nan)[codes]


def day_of(text: str) -> float:
    """One date that needs no order, or NaN if the text is not one."""
    return float(_parse(_tidy(pd.Series([text])), DateReading())[0])


def _parse(texts: pd.Series, reading: DateReading) -> Floats:
    if not reading.short_months:
        texts = texts.mask(texts.str.fullmatch(_MONTH_AND_NUMBER))
    texts = _with_full_years(texts, reading.first_year)
    is_plain = texts.str.fullmatch(f"(?:{_PLAIN_DAY}|{_PERIOD}|{_COMPACT_DAY})")
    needs_order = texts.str.fullmatch(_THREE_NUMBERS)
    spelt = texts.where(is_plain)
    if reading.order is not None and needs_order.any():
        spelt[needs_order] = _year_first(texts[needs_order], reading.order, reading.first_year)
    spelt = spelt.str.replace(r"q([1-4])$", lambda at: _QUARTER_STARTS[at[1]], regex=True)
    return _as_days(pd.to_datetime(pd.Index(spelt.str.upper()), format="mixed", errors="coerce"))


def _with_full_years(texts: pd.Series, first_year: int) -> pd.Series:
    """Dates that name their month. Left short, their years would depend on today's date."""
    years = in_full(np.arange(CENTURY), first_year)
    is_short = texts.str.fullmatch(_NAMED_WITH_SHORT_YEAR)
    if not is_short.any():
        return texts
    full = texts[is_short].str.replace(
        _NAMED_WITH_SHORT_YEAR, lambda at: f"{at[1]}{years[int(at[2])]}{at[3]}", regex=True
    )
    return texts.mask(is_short, full)


def _three_numbers(texts: pd.Series) -> pd.DataFrame:
    """Each date's three numbers as text, and then its time."""
    return texts.str.extract(r"(\d+)\D+(\d+)\D+(\d+),?(.*)")


def _year_first(texts: pd.Series, order: str, first_year: int) -> pd.Series:
    parts = _three_numbers(texts)
    year, month, day = (parts[place].astype(int) for place in DATE_ORDERS[order])
    year = pd.Series(in_full(year.to_numpy(), first_year), index=year.index)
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
