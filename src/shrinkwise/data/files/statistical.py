"""Read the data files of Stata, SPSS and SAS."""

import io
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.data.files.cells.codes import is_missing_word
from shrinkwise.data.files.cells.kinds import with_own_type, with_whole_numbers
from shrinkwise.data.files.header import names_found
from shrinkwise.data.files.request import ColumnKind, FileCells, ReadRequest

# By its first bytes, each format's name and its reader in pyreadstat.
_FORMATS = {
    rb"<stata_dta>|[h-s][\x01\x02]\x01\x00": ("Stata", "read_dta"),
    rb"\$FL[23]": ("SPSS", "read_sav"),
    rb"\x00{12}\xc2\xea\x81\x60": ("SAS", "read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": ("SAS transport", "read_xport"),
}


def read_statistical(content: bytes, request: ReadRequest) -> FileCells | None:
    """The file's columns, with labels in place of codes; None if it is in no such format."""
    found = [each for start, each in _FORMATS.items() if re.match(start, content)]
    if not found:
        return None
    import pyreadstat

    program, reader = found[0]
    try:
        frame, about = getattr(pyreadstat, reader)(
            io.BytesIO(content), encoding=request.encoding, dates_as_pandas_datetime=True
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise ShrinkwiseError(
            f"The file cannot be read as {program} data: {error}. If its text is not in the "
            f"encoding that it states, name that, as in {request.spell('encoding', 'latin1')}."
        ) from error
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))
    amounts = [name for name, kind in request.columns.items() if kind is ColumnKind.NUMBER]
    notes = [f"{program} data"]
    for name in frame.columns:
        column, labels = (
            with_whole_numbers(with_own_type(frame[name])),
            about.variable_value_labels.get(name, {}),
        )
        present = column.dropna().unique().tolist() if labels else []
        labels = {code: labels[code] for code in sorted(present) if code in labels}
        answers = [code for code in present if not is_missing_word(labels.get(code, ""))]
        if names_found([name], amounts) or not labels.keys() >= set(answers):
            # Numbers, among which a label such as "Refused" must not pass for its code.
            meanings = [f"{code} is {labels.pop(code)!r}" for code in answers if code in labels]
            if meanings and (request.all_columns or names_found([name], request.names)):
                notes.append(f"{name!r} read as its codes, where {listing(meanings)}")
        frame[name] = _labelled(column, labels)
    descriptions = tuple(label or "" for label in about.column_labels)
    return FileCells(frame, tuple(notes), descriptions=descriptions)


def _labelled(column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    if not labels:
        return column
    cells = column.astype(object).where(column.notna(), None)
    return with_own_type(cells.mask(column.isin(list(labels)), column.map(labels)))
