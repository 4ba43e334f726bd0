"""Dates that a spreadsheet has turned into its count of days, such as 45322 for 2024-01-31."""

import re

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats

_SERIAL_OF_EPOCH = 25_569  # 1970-01-01
# 1980 to 2059. R counts days from 1970, and SAS and Stata from 1960, so theirs are smaller.
_FIRST, _LAST = 29_221, 58_440
_NAME = re.compile(r"(?<![a-z])(?:[dD]ate|DATE|[dD]atum|[fF]echa)(?![a-z])|(?<=[a-z])Date(?![a-z])")
_AMOUNT = re.compile(r"[^\W_](?:[\W_]+(?i:to|per|by|on)|To|Per|By|On)[\W_]*(?i:date)")


def is_named_as_date(name: str) -> bool:
    """Whether a heading says that the column holds dates, as order_date or StartDate does.

    One such as sales_to_date does not.
    """
    return _NAME.search(name) is not None and _AMOUNT.search(name) is None


def are_serials(values: pd.Series) -> bool:
    """Whether a column holds numbers, all of which could be a spreadsheet's dates."""
    return values.dtype.kind in "fiu" and bool(
        values.count() and values.min() >= _FIRST and values.max() <= _LAST
    )


def serial_days(texts: pd.Series) -> Floats:
    """Days since 1970-01-01 for the texts that are such numbers, and NaN for the others."""
    numerals = texts.where(texts.str.fullmatch(r"[0-9]{5}(?:\.[0-9]+)?"))
    numbers = numerals.astype(float).to_numpy()
    return np.where((numbers >= _FIRST) & (numbers <= _LAST), numbers - _SERIAL_OF_EPOCH, np.nan)
