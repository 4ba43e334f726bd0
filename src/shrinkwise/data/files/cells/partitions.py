"""Missing codes and a condition, applied to a streamed table a partition at a time."""

from dataclasses import replace
from functools import partial

import pandas as pd

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.cells.codes import MissingCodes
from shrinkwise.data.files.request import InputTable, ReadRequest, RowFilter


def refined(table: InputTable, request: ReadRequest) -> InputTable:
    """The lazy table as the request wants it. Counting the rows left out takes one pass."""
    data, left_out = table.data, dict(table.left_out)
    if request.na:
        mask = partial(_without_codes, request=request)
        data = data.map_partitions(mask, meta=mask(data._meta))
    if request.where is not None:
        tested = data[list(request.where.columns)]
        is_kept = tested.map_partitions(_holds, request.where, meta=(None, bool))
        counts = is_kept.value_counts().compute()
        if not counts.get(True):
            raise ShrinkwiseError(f"No row meets the condition {request.where.text}.")
        left_out[f"by the condition {request.where.text}"] = int(counts.get(False, 0))
        data = data.map_partitions(_rows_kept, request.where, meta=data._meta)
    return replace(table, data=data, left_out=left_out)


def _without_codes(part: pd.DataFrame, request: ReadRequest) -> pd.DataFrame:
    kinds, result = request.kinds(list(part.columns)), part.copy(deep=False)
    for name in part.columns if request.all_columns else kinds:
        codes = MissingCodes.of(request.na, name, kinds.get(name), part.columns)
        column = codes.without_words(part[name])
        if codes.numbers:
            # A partition without a code must have the same type as one with a gap.
            can_hold_gaps = column.astype("Int64") if column.dtype.kind in "iu" else column
            column = codes.without_numbers(can_hold_gaps)
        result[name] = column
    return result


def _holds(part: pd.DataFrame, where: RowFilter) -> pd.Series:
    return pd.Series(where.holds(part), part.index)


def _rows_kept(part: pd.DataFrame, where: RowFilter) -> pd.DataFrame:
    return part.loc[where.holds(part)]
