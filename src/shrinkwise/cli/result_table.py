"""The table that a command writes: the input as it was typed, and then the results."""

import re

import pandas as pd

from shrinkwise.core.errors import listing, warn
from shrinkwise.data.files.request import InputTable
from shrinkwise.data.source import is_dask

_CLASH = re.compile(r"_(shrunk|predicted)_+$")  # how `free_name` renames a taken column


def as_typed(table: pd.DataFrame, file: InputTable) -> pd.DataFrame:
    """Put the file's own names and cells back in a table that starts with the input's columns."""
    inputs = list(file.data.columns)
    if renamed := [name for name in table.columns[len(inputs) :] if _CLASH.search(name)]:
        warn(
            f"The input already has results. They are kept; the new ones are in {listing(renamed)}."
        )
    if is_dask(table):
        return table.rename(columns=dict(zip(inputs, file.as_typed.columns, strict=True)))
    results = table.iloc[:, len(inputs) :].set_axis(file.data.index)
    return pd.concat([file.as_typed, results], axis=1)
