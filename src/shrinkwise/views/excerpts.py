"""Arrange a table of results for someone who will see only part of it."""

from collections.abc import Sequence

import pandas as pd

from shrinkwise.data.source import is_dask


def leading_rows(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first rows of a table. Of a Dask one, no more partitions are computed than needed."""
    if not is_dask(table):
        return table.head(count)
    parts: list[pd.DataFrame] = []
    for partition in table.to_delayed():
        if sum(map(len, parts)) >= count:
            break
        parts.append(partition.head(count).compute())
    return pd.concat(parts).head(count) if parts else table._meta


def main_columns(table: pd.DataFrame, ids: Sequence[str] = ()) -> list[int]:
    """The positions of the columns that name a row, and of each outcome with its results."""
    names = [str(name) for name in table.columns]
    outcomes = [
        name.removesuffix(ending)
        for ending in ("_shrunk", "_predicted")
        for name in names
        if name.endswith(ending)
    ]
    results = [
        at
        for outcome in outcomes
        for at, name in enumerate(names)
        if name.casefold() == outcome.casefold() or name.startswith(f"{outcome}_")
    ]
    results += [at for at, name in enumerate(names) if name in ("selected", "status")]
    labels = [at for at, name in enumerate(names) if name.casefold() in map(str.casefold, ids)]
    first_could_name_rows = 0 not in results and table.dtypes.iloc[0].kind != "f"
    if not labels and first_could_name_rows:
        labels = [0]
    return list(dict.fromkeys([*labels, *results]))


def results_first(table: pd.DataFrame, ids: Sequence[str] = ()) -> pd.DataFrame:
    """All columns, with the `main_columns` moved to the front."""
    main = main_columns(table, ids)
    others = [at for at in range(table.shape[1]) if at not in main]
    return table.iloc[:, main + others]
