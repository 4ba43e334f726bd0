"""The user's table as a source of blocks, in memory or on Dask."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from narwhals.typing import IntoFrame

from shrinkwise.core.blocks import InMemory, Partitioned, Source
from shrinkwise.data.fingerprints import PartitionFingerprint
from shrinkwise.data.table import Table, free_name

# A pandas, polars, Arrow or Dask frame, or a dict of columns.
Data: TypeAlias = pd.DataFrame | IntoFrame | Mapping[str, Any] | Table

_PARTITION_STRIDE = 2**40  # more than a partition has rows


def is_dask(data: object) -> bool:
    """Whether `data` is a Dask DataFrame, without importing Dask."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def open_source(data: Any, id: str | None = None, together: Sequence[str] = ()) -> Source[Table]:
    """Wrap the user's table. Errors about its rows name them by the column `id`.

    Rows that agree in the columns `together` are brought into one partition.
    """
    if not is_dask(data):
        return InMemory(Table.of(data, id))
    from dask import delayed

    meta, parts = data._meta, data.to_delayed()
    watch = partial(_watch, is_shuffled=_has_shuffle(parts[0].dask))
    if together:
        parts = gathered(data, together).to_delayed()
    tables = [delayed(Table.of)(part, id, number) for number, part in enumerate(parts)]
    return Partitioned(tables, lambda: Table.of(meta, id), watch)


def gathered(frame: Any, keys: Sequence[str]) -> Any:
    """A Dask frame shuffled by its keys, and then put in a fixed order, which Dask does not do."""
    for name in keys:
        Table.of(frame._meta).require(name)
    position = free_name("position", frame.columns)

    def numbered(part: pd.DataFrame, partition_info: Mapping[str, int]) -> pd.DataFrame:
        first = partition_info["number"] * _PARTITION_STRIDE
        return part.assign(**{position: first + np.arange(len(part))})

    def in_order(part: pd.DataFrame) -> pd.DataFrame:
        return part.sort_values(position).drop(columns=position)

    with_positions = frame.map_partitions(numbered, meta=frame._meta.assign(**{position: 0}))
    return with_positions.shuffle(on=list(keys)).map_partitions(in_order, meta=frame._meta)


def _has_shuffle(graph: Mapping[Any, Any]) -> bool:
    """Dask's joins, sorts and large group-bys all run tasks that are named for their shuffle."""
    return any("shuffle" in str(key) for key in graph)


def _watch(table: Table, is_shuffled: bool) -> Callable[[Table], None]:
    fingerprint = PartitionFingerprint(table.frame, is_shuffled)
    return lambda later: fingerprint.refuse_changes(later.frame, later.partition)
