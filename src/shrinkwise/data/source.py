"""The user's table as a source of blocks, in memory or on Dask."""

import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import pandas as pd
from narwhals.typing import IntoFrame

from shrinkwise.core.blocks import InMemory, Partitioned, Source
from shrinkwise.data.table import Table

# A pandas, polars, Arrow or Dask frame, or a dict of columns.
Data: TypeAlias = pd.DataFrame | IntoFrame | Mapping[str, Any] | Table


def is_dask(data: object) -> bool:
    """Whether `data` is a Dask DataFrame, without importing Dask."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def open_source(data: Any, id: str | None = None) -> Source[Table]:
    """Wrap the user's table. Errors about its rows name them by the column `id`."""
    if not is_dask(data):
        return InMemory(Table.of(data, id))
    from dask import delayed

    meta = data._meta
    parts = [delayed(Table.of)(part, id, number) for number, part in enumerate(data.to_delayed())]
    return Partitioned(parts, lambda: Table.of(meta, id))
