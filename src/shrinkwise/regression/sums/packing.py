"""Copy many separate columns into one matrix, in a single call that releases the GIL."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.jit import kernel
from shrinkwise.formula.columns import Columns

# About 3 MB: enough rows to hide Python's overhead, and few enough to stay in cache.
_CHUNK_CELLS = 400_000
_FEWEST_CHUNK_ROWS, _MOST_CHUNK_ROWS = 2_048, 32_768
_SMALL_TABLE_ROWS = 8_192  # a copy of so many is too small to matter
_FEWEST_CHUNKS = 32  # of a large table, so that each thread's copy is a small share of it


def chunk_rows(width: int, rows: Columns) -> int:
    """How many rows of `width` columns to pack at a time: never much of a large table."""
    share = max(len(rows.whole) // _FEWEST_CHUNKS, _SMALL_TABLE_ROWS)
    return max(min(_CHUNK_CELLS // width, share, _MOST_CHUNK_ROWS), _FEWEST_CHUNK_ROWS)


def pack(pieces: Sequence[Floats], shift: Floats, order: Ints) -> tuple[Floats, bool]:
    """Stack a row of ones and the (columns, rows) float64 `pieces`, less `shift`.

    Takes the rows in `order`. Also says whether every value is finite. `shift[0]` is unused.
    """
    # Many short pieces cost less to copy than to locate.
    if pieces and len(pieces) > pieces[0].shape[1]:
        pieces = [np.concatenate(pieces)]
    layout = [(piece.ctypes.data, len(piece), *piece.strides) for piece in pieces]
    packed = np.empty((1 + sum(map(len, pieces)), len(order)))
    packed[0] = 1.0
    layout_array = np.array(layout, dtype=np.int64).reshape(-1, 4)
    total = _gather(layout_array, np.array(shift), order, packed)
    return packed, bool(np.isfinite(total))


@intrinsic
def _float_at(typing_context: Any, address: Any) -> Any:
    """Read a float64 from memory. Numba would compile anew for each count of array arguments."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(types.float64).as_pointer()
        return builder.load(builder.inttoptr(arguments[0], pointer), align=1)

    return types.float64(types.int64), generate


@kernel
def _gather(layout: Ints, shift: Floats, order: Ints, packed: Floats) -> float:
    """Fill `packed` and return its sum. `layout` has each piece's address, width and strides."""
    total, column = 0.0, 1
    for piece in range(len(layout)):
        address, width = layout[piece, 0], layout[piece, 1]
        column_step, row_step = layout[piece, 2], layout[piece, 3]
        for within in range(width):
            start, offset = address + within * column_step, shift[column]
            for row in range(len(order)):
                value = _float_at(start + order[row] * row_step) - offset  # type: ignore[call-arg]
                packed[column, row] = value
                total += value
            column += 1
    return total
