"""The reducer: run a function of one block of rows over all rows, on threads or on Dask."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np
import pandas as pd

from shrinkwise.core.threads import in_threads, single_blas_thread
from shrinkwise.core.turns import ask, take_turns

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

Check = Callable[[Any], None]  # raises if a partition is not what it was when first read
_Passed = tuple[list[Any], dict[int, Check]]  # the results of some partitions, and their new checks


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
    refuse_changes: Callable[[], None] | None = None  # called before each pass

    def map(self, function: Callable[[Block], Other]) -> InMemory[Other]:
        """Turn the rows into other rows."""
        return InMemory(self._read(function), self.refuse_changes)

    def reduce(
        self,
        function: Callable[[Block], Result],
        combine: Callable[[Result, Result], Result] = add,
        size: int = BLOCK_ROWS,
    ) -> Result:
        """Combine `function` of each block of at most `size` rows, in row order: one pass."""
        self._check()
        whole = cast(Rows, self.whole)
        if len(whole) <= size:
            return function(self.whole)
        blocks = spans(len(whole), size)
        results = in_threads(lambda span: function(cast(Block, whole.rows(*span))), blocks)
        return functools.reduce(combine, results)

    def frame(self, function: Callable[[Block], pd.DataFrame]) -> pd.DataFrame:
        """Per-row output."""
        return self._read(function)

    def array(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        """Per-row numbers."""
        return self._read(function)

    def _read(self, function: Callable[[Block], Result]) -> Result:
        self._check()
        return function(self.whole)

    def _check(self) -> None:
        if self.refuse_changes:
            self.refuse_changes()


class _Reduction(NamedTuple):
    """What one caller wants of a pass."""

    convert: Callable[[Any], Any]
    function: Callable[[Any], Any]
    combine: Callable[[Any, Any], Any]
    size: int


@dataclass(frozen=True)
class Partitioned(Generic[Block]):
    """Rows held as lazy Dask partitions, with the methods of `InMemory`.

    Partitions may be empty, and functions must be picklable by cloudpickle. Every pass reads
    them anew, so the first takes a check of each, which all later ones must pass.
    """

    parts: Sequence[Any]  # as they are read, before `convert`
    empty: Callable[[], Block]  # no rows, but the right columns and types
    watch: Callable[[Any], Check]
    convert: Callable[[Any], Block] = lambda part: part
    # By each part's position. All sources that are mapped from one another share it.
    checks: dict[int, Check] = field(default_factory=dict)
    sample: Callable[[], Block] | None = None  # random rows that the driver holds, mapped likewise

    def map(self, function: Callable[[Block], Other]) -> Partitioned[Other]:
        """Turn the rows into other rows, lazily."""
        convert, empty, sample = self.convert, self.empty, self.sample
        return Partitioned(
            self.parts,
            lambda: function(empty()),
            self.watch,
            lambda part: function(convert(part)),
            self.checks,
            None if sample is None else lambda: function(sample()),
        )

    def holding(self, sample: Block) -> Partitioned[Block]:
        """The same rows, with a random sample of them at hand."""
        return replace(self, sample=lambda: sample)

    def reduce(
        self,
        function: Callable[[Block], Result],
        combine: Callable[[Result, Result], Result] = add,
        size: int = BLOCK_ROWS,
    ) -> Result:
        """Combine `function` of each block in a tree, so that one result reaches the driver."""
        reduction = _Reduction(self.convert, function, combine, size)
        return ask(self.parts, [reduction], self._pass)[0]

    def together(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        """See `sharing_passes`."""
        return take_turns(self.parts, jobs, self._pass)

    def _pass(self, reductions: list[_Reduction]) -> list[Any]:
        from dask import delayed

        watch, reduce_part = self.watch, functools.partial(_reduce_part, reductions)
        combines = [each.combine for each in reductions]

        def of_part(part: Any, at: int, check: Check | None) -> _Passed:
            return _on_worker(reduce_part, part, check), {} if check else {at: watch(part)}

        def merged(*pairs: _Passed) -> _Passed:
            results, checks = zip(*pairs, strict=True)
            combined = map(functools.reduce, combines, zip(*results, strict=True))
            return list(combined), functools.reduce(operator.or_, checks)

        task, merge = delayed(of_part), delayed(merged)
        level = [task(part, at, self.checks.get(at)) for at, part in enumerate(self.parts)]
        while len(level) > 1:
            level = [merge(*level[start:stop]) for start, stop in spans(len(level), _FAN_IN)]
        result, new_checks = level[0].compute()
        self.checks.update(new_checks)
        return result

    def frame(self, function: Callable[[Block], pd.DataFrame]) -> Any:
        """Per-row output, as a lazy Dask DataFrame."""
        from dask import dataframe

        parts = self._lazily(function)
        return dataframe.from_delayed(parts, meta=function(self.empty()), verify_meta=False)

    def array(self, function: Callable[[Block], np.ndarray]) -> Any:
        """Per-row numbers, as a lazy Dask array."""
        from dask import array

        example = function(self.empty())
        shape = (np.nan, *example.shape[1:])
        parts = [array.from_delayed(part, shape, example.dtype) for part in self._lazily(function)]
        return array.concatenate(parts)

    def _lazily(self, function: Callable[[Block], Result]) -> list[Any]:
        from dask import delayed

        task = delayed(functools.partial(_on_worker, self.map(function).convert))
        return [task(part, self.checks.get(at)) for at, part in enumerate(self.parts)]


Source = InMemory[Block] | Partitioned[Block]


def reduce_whole(
    source: Source[Block],
    function: Callable[[Block], Result],
    combine: Callable[[Result, Result], Result] = add,
) -> Result:
    """One pass, which takes each partition whole."""
    return source.map(lambda rows: [function(rows)]).reduce(operator.itemgetter(0), combine)


def sharing_passes(source: Source[Any], *jobs: Callable[[], Any]) -> list[Any]:
    """The results of jobs that do not depend on one another.

    On Dask they take only as many passes over the rows behind `source` as the longest of them.
    """
    return [job() for job in jobs] if isinstance(source, InMemory) else source.together(jobs)


def _reduce_part(reductions: list[_Reduction], part: Any) -> list[Any]:
    rows = functools.lru_cache(maxsize=1)(lambda convert: InMemory(convert(part)))
    return [
        rows(each.convert).reduce(each.function, each.combine, each.size) for each in reductions
    ]


def _on_worker(function: Callable[[Any], Result], part: Any, check: Check | None) -> Result:
    if check:
        check(part)
    with single_blas_thread():
        return function(part)


def header(source: Source[Block]) -> Block:
    """A block that shows the columns and their types, without a pass over the rows."""
    return source.whole if isinstance(source, InMemory) else source.empty()
