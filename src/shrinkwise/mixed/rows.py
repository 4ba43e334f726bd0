"""The rows of a mixed model, as a source of blocks that can be read again and again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.mixed.equations import Effects
from shrinkwise.mixed.sums import BlockSums, LevelSums, block_size, level_spans

Result = TypeVar("Result")

_BLOCK_CELLS, _SHORTEST_BLOCK = 2**22, 4_096  # so that wide rows come in shorter blocks


class Observations(NamedTuple):
    """A block of rows, all finite. A row that is not used has a weight of 0."""

    columns: Floats  # (width, rows): ones, the other columns of X, and the response; writable
    weight: Floats | None  # None if all are 1
    offset: Floats | float
    codes: Sequence[Ints]  # for each factor, each row's level

    @property
    def response(self) -> Floats:
        """y."""
        return self.columns[-1]

    @property
    def weights(self) -> Floats:
        """Each row's."""
        return self.columns[0] if self.weight is None else self.weight

    def predictor(self, effects: Effects, sizes: Sequence[int]) -> Floats:
        """Xβ + Zu, with the offset."""
        total = effects.coef @ self.columns[:-1] + self.offset
        for codes, span in zip(self.codes, level_spans(sizes), strict=True):
            total += effects.levels[span].take(codes)
        return total


@dataclass(frozen=True)
class MixedRows:
    """Blocks of any kind, and the way to their observations."""

    source: Source[Any]
    read: Callable[[Any], Observations]
    sizes: tuple[int, ...]  # each factor's number of levels
    width: int  # of X

    def reduce(self, function: Callable[[Observations], Result]) -> Result:
        """Add up a function of each block: one pass."""
        read = self.read  # a task must not carry the whole source
        size = min(block_size(self.sizes), max(_BLOCK_CELLS // self.width, _SHORTEST_BLOCK))
        return self.source.reduce(lambda block: function(read(block)), size=size)

    def linear_sums(self) -> LevelSums:
        """The sums for normal noise, with any offset taken from the response."""
        sizes = self.sizes

        def block(rows: Observations) -> BlockSums:
            if np.any(rows.offset):
                rows.columns[-1] -= rows.offset
            return BlockSums.of(rows.columns, rows.weight, rows.codes, sizes)

        return self.reduce(block).finished()
