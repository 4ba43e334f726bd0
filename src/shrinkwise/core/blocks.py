"""The reducer: run a function of one block of rows over all rows, on threads or on Dask."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar, cast

import numpy as np
import pandas as pd

from shrinkwise.core.threads import in_threads, single_blas_thread

# Fixed, so that sums do not depend on the number of threads.
BLOCK_ROWS = 65_536
_FAN_IN = 8  # results merged by one Dask task: a shallow tree, with few results held at once


class Rows(Protocol):
    """What `reduce` needs: anything that can be cut into blocks of rows."""

    def __len__(self) -> int: ...
    def rows(self, start: int, stop: int) -> Self: ...


Block = TypeVar("Block")
Other = TypeVar("Other")
Result = TypeVar("Result")


def add(left: Any, right: Any) -> Any:
    """Add two block results: tuples field by field, anything else with `+`."""
    if not isinstance(left, tuple):
        return left + right
    fields = map(add, left, right)
    return left._make(fields) if hasattr(left, "_make") else tuple(fields)


def spans(count: int, size: int = BLOCK_ROWS) -> list[tuple[int, int]]:
    """The start and stop of each block. No rows make one empty block."""
    return [(start, min(start + size, count)) for start in range(0, max(count, 1), size)]


@dataclass(frozen=True)
class InMemory(Generic[Block]):
    """Rows held by this process."""

    whole: Block

    def map(self, function: Callable[[Block], Other]) -> InMemory[Other]:
        """Turn the rows into other rows."""
        return InMemory(function(self.whole))

    def reduce(
        self,
        function: Callable[[Block], Result],
        combine: Callable[[Result, Result], Result] = add,
        size: int = BLOCK_ROWS,
    ) -> Result:
        """Combine `function` of each block of at most `size` rows, in row order: one pass."""
        whole = cast(Rows, self.whole)
        if len(whole) <= size:
            return function(self.whole)
        blocks = spans(len(whole), size)
        results = in_threads(lambda span: function(cast(Block, whole.rows(*span))), blocks)
        return functools.reduce(combine, results)

    def frame(self, function: Callable[[Block], pd.DataFrame]) -> pd.DataFrame:
        """Per-row output."""
        return function(self.whole)

    def array(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        """Per-row numbers."""
        return function(self.whole)


@dataclass(frozen=True)
class Partitioned(Generic[Block]):
    """Rows held as lazy Dask partitions, with the methods of `InMemory`.

    Partitions may be empty, and functions must be picklable by cloudpickle.
    """

    parts: Sequence[Any]
    empty: Callable[[], Block]  # no rows, but the right columns and types

    def map(self, function: Callable[[Block], Other]) -> Partitioned[Other]:
        """Turn the rows into other rows, lazily."""
        from dask import delayed

        task = delayed(functools.partial(_on_worker, function))
        return Partitioned([task(part) for part in self.parts], lambda: function(self.empty()))

    def reduce(
        self,
        function: Callable[[Block], Result],
        combine: Callable[[Result, Result], Result] = add,
        size: int = BLOCK_ROWS,
    ) -> Result:
        """Combine `function` of each block in a tree, so that one result reaches the driver."""
        from dask import delayed

        def reduce_partition(part: Block) -> Result:
            return _on_worker(lambda rows: InMemory(rows).reduce(function, combine, size), part)

        task = delayed(reduce_partition)
        merge = delayed(lambda *results: functools.reduce(combine, results))
        level = [task(part) for part in self.parts]
        while len(level) > 1:
            level = [merge(*level[start:stop]) for start, stop in spans(len(level), _FAN_IN)]
        return level[0].compute()

    def frame(self, function: Callable[[Block], pd.DataFrame]) -> Any:
        """Per-row output, as a lazy Dask DataFrame."""
        from dask import dataframe, delayed

        task = delayed(functools.partial(_on_worker, function))
        parts = [task(part) for part in self.parts]
        return dataframe.from_delayed(parts, meta=function(self.empty()), verify_meta=False)

    def array(self, function: Callable[[Block], np.ndarray]) -> Any:
        """Per-row numbers, as a lazy Dask array."""
        from dask import array

        example = function(self.empty())
        shape = (np.nan, *example.shape[1:])
        parts = [
            array.from_delayed(part, shape, example.dtype) for part in self.map(function).parts
        ]
        return array.concatenate(parts)


Source = InMemory[Block] | Partitioned[Block]


def _on_worker(function: Callable[[Block], Result], part: Block) -> Result:
    with single_blas_thread():
        return function(part)


def header(source: Source[Block]) -> Block:
    """A block that shows the columns and their types, without a pass over the rows."""
    return source.whole if isinstance(source, InMemory) else source.empty()
