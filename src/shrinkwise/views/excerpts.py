"""Arrange a table of results for someone who will see only part of it."""

from collections.abc import Sequence
from typing import Any

import pandas as pd


def leading_rows(table: Any, count: int) -> pd.DataFrame:
    """The first rows of a table. Of a Dask one, no more partitions are computed than needed."""
    if isinstance(table, pd.DataFrame):
        return table.head(count)
    parts = [table._meta]
    for part in table.to_delayed():
        if sum(map(len, parts)) >= count:
            break
        parts.append(part.head(count).compute())
    return pd.concat(parts[1:] or parts).head(count)


def result_columns(table: pd.DataFrame, ids: Sequence[str] = ()) -> list[int]:
    """The positions of the columns that name a row, and of each outcome with its results."""
    names = [str(name) for name in table.columns]
    stems = [
        name.removesuffix(ending)
        for ending in ("_shrunk", "_predicted")
        for name in names
        if name.endswith(ending)
    ]
    results = [
        at
        for stem in stems
        for at, name in enumerate(names)
        if name.casefold() == stem.casefold() or name.startswith(f"{stem}_")
    ]
    results += [at for at, name in enumerate(names) if name in ("selected", "status")]
    labels = [at for at, name in enumerate(names) if name.casefold() in map(str.casefold, ids)]
    if not labels and 0 not in results and table.dtypes.iloc[0].kind != "f":
        labels = [0]
    return list(dict.fromkeys([*labels, *results]))


def results_first(table: pd.DataFrame, ids: Sequence[str] = ()) -> pd.DataFrame:
    """All columns, with the `result_columns` moved to the front."""
    return table.iloc[:, list(dict.fromkeys([*result_columns(table, ids), *range(table.shape[1])]))]
