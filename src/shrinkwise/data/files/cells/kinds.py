"""What a column's cells are, in a file where text and true numbers may be mixed."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwise.core.arrays import LARGEST_EXACT_WHOLE, Bools


def has_text(column: pd.Series) -> bool:
    """Whether any cell is text."""
    if column.dtype == object:
        return any(isinstance(cell, str) for cell in column)
    return isinstance(column.dtype, pd.StringDtype)


def text_cells(column: pd.Series) -> pd.Series:
    """The cells that are text. In a workbook, others of the same column may be true numbers."""
    if column.dtype == object:
        column = column.where([isinstance(cell, str) for cell in column])
    return column.astype("str")


def is_blank(column: pd.Series) -> Bools:
    """Which cells show nothing."""
    blank = column.isna()
    if has_text(column):
        blank |= text_cells(column).str.strip() == ""
    return blank.to_numpy()


def matches(texts: pd.Series | pd.Index | np.ndarray | list[str], pattern: str) -> Bools:
    """Where a pattern is found. Arrow is asked directly: pandas may refuse its Unicode classes."""
    found = pc.match_substring_regex(pa.array(texts, pa.large_string()), pattern)
    return np.asarray(pc.fill_null(found, False), bool)


def with_own_type(column: pd.Series) -> pd.Series:
    """Objects of one type get that type; a mixture stays a mixture."""
    if column.dtype != object:
        return column
    has_gaps = column.hasnans and pd.api.types.infer_dtype(column) == "integer"
    return column.astype("Int64") if has_gaps else column.infer_objects()


def with_whole_numbers(column: pd.Series) -> pd.Series:
    """Integers, if a column of floats has nothing else. Many formats store the id 7 as 7.0."""
    if column.dtype.kind != "f":
        return column
    values = column.to_numpy(float, na_value=np.nan)
    present = values[~np.isnan(values)]
    is_whole = (present.round() == present) & (abs(present) < LARGEST_EXACT_WHOLE)
    if not len(present) or not is_whole.all():
        return column
    return column.astype("Int64" if column.hasnans else "int64")
