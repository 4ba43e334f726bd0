"""The loops over rows, and over the entries of sparse matrices."""

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.jit import lean_kernel

# A compressed sparse row matrix: where each row starts, and its entries' columns and values.
SparseRows = tuple[Ints, Ints, Floats]


@lean_kernel
def add_by_level(columns: Floats, levels: Ints, sums: Floats) -> None:
    """Add each row of `columns` (width, rows) to `sums` (levels, width) at its level."""
    for row in range(len(levels)):
        level = levels[row]
        for column in range(len(columns)):
            sums[level, column] += columns[column, row]


@lean_kernel
def subtract_by_level(columns: Floats, levels: Ints, effects: Floats) -> None:
    """Take `effects` (levels, width) from each row of `columns` (width, rows) that has a level."""
    for row in range(len(levels)):
        level = levels[row]
        if level >= 0:
            for column in range(len(columns)):
                columns[column, row] -= effects[level, column]


@lean_kernel
def subtract_outer_products(rows: SparseRows, divisors: Floats, lower: Floats) -> None:
    """Take from a lower triangle each row's product with itself. Columns must be sorted."""
    starts, columns, values = rows
    for row in range(len(divisors)):
        for first in range(starts[row], starts[row + 1]):
            scaled, at = values[first] / divisors[row], columns[first]
            for second in range(starts[row], first + 1):
                lower[at, columns[second]] -= scaled * values[second]


@lean_kernel
def bilinear_forms(left: SparseRows, matrix: Floats, right: SparseRows, out: Floats) -> None:
    """The diagonal of left · matrix · right'."""
    starts, columns, values = left
    other_starts, other_columns, other_values = right
    for row in range(len(out)):
        total = 0.0
        for first in range(starts[row], starts[row + 1]):
            inner, at = 0.0, columns[first]
            for second in range(other_starts[row], other_starts[row + 1]):
                inner += matrix[at, other_columns[second]] * other_values[second]
            total += values[first] * inner
        out[row] = total
