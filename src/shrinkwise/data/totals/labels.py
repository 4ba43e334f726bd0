"""The words by which publishers and spreadsheets mark a row that summarises others."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwise.core.arrays import Bools

_IN_OTHER_LANGUAGES = (
    *("totale", "totales", "totais", "totaal", "totalt", "eindtotaal", "i alt", "yhteensä"),
    *("insgesamt", "gesamt", "gesamtergebnis", "zusammen", "summe", "razem", "ogółem", "celkem"),
    *("összesen", "toplam", "итого", "всего"),
    *("合计", "合計", "总计", "總計", "総計", "総数", "합계"),
)
_AVERAGES = ("sum", "average", "avg", "mean", "median")
# These may also name a unit, so the numbers must bear them out.
_HINTS = ("all", "both sexes", "pooled", "combined", "ensemble")
_WORDS = ("total", "overall", *_IN_OTHER_LANGUAGES, *_AVERAGES, *_HINTS)
_ANY = rf"(?i)\b(?:sub)?totals?\b|\saverage$|^\W*(?:{'|'.join(_WORDS)})(?:\W|$)"

_TOTALS = "|".join(["totals?", "overall", *_IN_OTHER_LANGUAGES])
_GRAND = r"\b(?:grand|sub|overall)[ -]?totals?\b|^totale? (?:g[eé](?:n[eé])?ral|complessivo)$"
_SUMMARIES = rf"{'|'.join(_AVERAGES)}|[\w ]+ average|totals?\W+(?:and )?averages?"
_SPREADS = r"s\.?[de]|st(?:d|andard)?\W*(?:dev|err)\w*|std|var(?:iance)?|m(?:in|ax)(?:imum)?|count"


def _label(pattern: str) -> re.Pattern[str]:
    """A whole cell, but for any signs around it and a remark in brackets."""
    return re.compile(rf"\W*(?:{pattern})(?:\s*\(.*\))?\W*", re.IGNORECASE)


TOTAL = _label(f"{_TOTALS}|all")
SUMMARY = _label(_SUMMARIES)
STATISTIC = _label(f"{_TOTALS}|{_SUMMARIES}|{_SPREADS}")
SUBTOTAL = re.compile(_GRAND, re.IGNORECASE)
HAS_TOTAL = re.compile(rf"\b(?:subtotals?|{_TOTALS})\b", re.IGNORECASE)


def any_marked(column: pd.Series | pd.Index) -> bool:
    """Whether `marked` would find a label in a short column."""
    if column.dtype.kind not in "OU":
        return False
    cells = {cell for cell in column.tolist() if isinstance(cell, str)}
    text = "\n".join(cells).lower()
    # Plain searches first: Arrow takes longer to prepare the pattern than a small table to fit.
    return any(word in text for word in _WORDS) and any(map(re.compile(_ANY).search, cells))


def marked(column: pd.Series | pd.Index) -> Bools:
    """Which labels have any of the words."""
    if not isinstance(column.dtype, pd.StringDtype):
        cells = column.tolist()
        column = pd.Index([cell if isinstance(cell, str) else "" for cell in cells], dtype="str")
    return np.asarray(pc.match_substring_regex(pa.array(column), _ANY).fill_null(False))
