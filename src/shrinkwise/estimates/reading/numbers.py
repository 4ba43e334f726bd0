"""Columns of a table as one array that nothing else shares."""

from collections.abc import Sequence

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import spans
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.threads import in_threads
from shrinkwise.data.arguments import Bound
from shrinkwise.data.table import Table

LARGEST = 1e60  # so that fourth powers stay finite

_BLOCK_CELLS, _SHORTEST_BLOCK = 2**17, 1_024  # so that a block is still in the cache for its range


def gather(table: Table, columns: Sequence[Bound]) -> tuple[Floats, float, float]:
    """A copy (n, columns), with its least and greatest values, which ignore NaN.

    The extremes let callers skip their row-by-row checks on clean data.
    """
    count = len(table)
    if not columns:
        return np.empty((count, 0)), np.inf, -np.inf
    sources = [
        table.numbers(each) if isinstance(each, str) else np.broadcast_to(each, count)
        for each in columns
    ]
    out = np.empty((count, len(sources)))

    def copy(span: tuple[int, int]) -> tuple[float, float]:
        block = out[slice(*span)]
        for column, source in enumerate(sources):
            block[:, column] = source[slice(*span)]
        flat = block.ravel()
        low, high = flat.min(initial=np.inf), flat.max(initial=-np.inf)
        if np.isnan(low):
            return np.fmin.reduce(flat, initial=np.inf), np.fmax.reduce(flat, initial=-np.inf)
        return low, high

    size = max(_BLOCK_CELLS // len(sources), _SHORTEST_BLOCK)
    lows, highs = zip(*in_threads(copy, spans(count, size)), strict=True)
    return out, float(min(lows)), float(max(highs))


def refuse(
    table: Table, where: np.ndarray, columns: Sequence[Bound], problem: str, fix: str
) -> None:
    """Raise for the first of `columns` in which the mask (n, columns) holds."""
    for column, mask in zip(columns, where.T, strict=True):
        if isinstance(column, str):
            table.refuse(mask, column, problem, fix)
        elif mask.any():
            raise ShrinkwiseError(f"The value {column:g} is {problem}. {fix}")
