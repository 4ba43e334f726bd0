"""`read`: the command line's reader, for Python."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from shrinkwise.core.errors import check_choice
from shrinkwise.data.files.read import read_table
from shrinkwise.data.files.request import DECIMAL_MARKS, ColumnKind, ReadRequest
from shrinkwise.data.files.spelling import for_python
from shrinkwise.formula.conditions import Condition

Codes = str | float | Iterable[str | float]

_CHOICES = {
    "decimal": tuple(DECIMAL_MARKS),
    "percent": ("points", "fraction"),
    "brackets": ("negative", "positive"),
    "quotes": ("ignore", "trust"),
}


def read(
    file: str | os.PathLike[str],
    columns: str | Sequence[str] | None = None,
    *,
    na: Codes | Mapping[str, Codes] = (),
    where: str | None = None,
    text: str | Sequence[str] = (),
    flag: str | Sequence[str] = (),
    sheet: str | None = None,
    lines: str | None = None,
    decimal: str | None = None,
    percent: str | None = None,
    brackets: str | None = None,
    quotes: str | None = None,
    encoding: str | None = None,
    keep_totals: bool = False,
    keep_codes: bool = False,
) -> pd.DataFrame:
    """Read a table as its publisher saved it, with the checks that the commands make.

    Titles, notes and further headings are passed over. Where a file can be read in two ways, the
    error names the line and the keyword that settles it.

    Parameters
    ----------
    file : str or path
        Delimited text, a workbook, Parquet, or Stata, SPSS or SAS data; gzipped or not.
    columns : str or list of str, optional
        The columns wanted, which also identify the header row, the table and the sheet. By
        default, all columns of the first table.
    na : code, list of codes, or dict of them by column
        Words and numbers that stand for a missing value, such as ``["SUPP", -999]``.
    where : str, optional
        Keeps the rows that meet a condition, such as ``"level == 'school' and pupils >= 30"``.
    text : str or list of str
        Columns that are labels, though they look like numbers.
    flag : str or list of str
        Marks to ignore after a number, such as the "p" of ``2738 p``.
    sheet : str, optional
        The sheet of a workbook, if several fit.
    lines : str, optional
        The lines or rows to read, header included, such as ``"3-40"`` or ``"1,3-"``.
    decimal : {"point", "comma"}, optional
        The decimal mark, if the file leaves it in doubt.
    percent : {"points", "fraction"}, optional
        Whether 12% is 12, the default, or 0.12.
    brackets : {"negative", "positive"}, optional
        What a number in brackets is, if the file leaves it in doubt.
    quotes : {"ignore", "trust"}, optional
        Whether quotes are ordinary characters, or enclose cells even if those look like rows.
    encoding : str, optional
        Needed for text that is not UTF-8, UTF-16 or Windows-1252.
    keep_totals, keep_codes : bool, default False
        Take rows that look like totals, or values such as -999, for data.

    Returns
    -------
    DataFrame
        Its ``attrs["notes"]`` lists whatever was not plain about the reading.
    """
    chosen = {"decimal": decimal, "percent": percent, "brackets": brackets, "quotes": quotes}
    for option, value in chosen.items():
        if value is not None:
            check_choice(option, value, _CHOICES[option])
    labels = dict.fromkeys(_listed(text), ColumnKind.TEXT)
    names = _listed(columns or ())
    request = ReadRequest(
        dict.fromkeys(names, ColumnKind.ANY) | labels,
        all_columns=not names,
        other_kind=ColumnKind.ANY,
        sheet=sheet,
        encoding=encoding,
        decimal=DECIMAL_MARKS[decimal] if decimal else None,
        percent=percent,
        brackets=brackets,
        quotes=quotes,
        lines=lines,
        na=tuple(_codes(na)),
        flag=tuple(_listed(flag)),
        where=None if where is None else Condition.parse(where),
        keep_totals=keep_totals,
        keep_codes=keep_codes,
        spell=for_python,
    )
    table = read_table(os.fspath(file), request)
    frame = (table.data[names] if names else table.data).reset_index(drop=True)
    left_out = [f"left out {table.left_out_text}"] if table.left_out else []
    frame.attrs["notes"] = [*table.notes, *left_out]
    return frame


def _listed(values: Codes) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [str(values)]
    return [str(value) for value in values]


def _codes(na: Codes | Mapping[str, Codes]) -> list[str]:
    if isinstance(na, Mapping):
        return [f"{column}={code}" for column, codes in na.items() for code in _listed(codes)]
    return _listed(na)
