"""The correlations among a unit's errors: binding the argument, and checking each unit."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import spans
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.arguments import Arguments, Bound, as_array, names_in
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.numbers import gather
from shrinkwise.estimates.units import Units, correlation_matrices

# Singular noise is valid but cannot be inverted, so it is moved inside by this much.
_MARGIN = 1e-7
_LARGEST = 1 + _MARGIN / 2
_SQUARED_ROUNDING = 1e-12  # of the difference between a correlation and its mirror image
_BLOCK_CELLS = 2**19


def bind(arguments: Arguments, corr: Any, d: int) -> tuple[Bound, ...]:
    """A column or a number for each pair of outcomes."""
    first, second = np.triu_indices(d, 1)
    if d == 1:
        if corr is not None:
            raise ShrinkwiseError("corr= relates several outcomes, but there is only one.")
        return ()
    if corr is None:
        raise ShrinkwiseError(
            "With several outcomes, corr= is needed: the correlation of their errors within a "
            "unit, as a number, columns or a matrix. Say corr=0 if they are independent; a wrong "
            "zero mistakes shared noise for shared truth."
        )
    if names_in(corr) is not None:
        return arguments.columns(
            "corr", [corr] * len(first) if isinstance(corr, str) else corr, len(first)
        )
    array = as_array("corr", corr)
    if array.shape in ((d, d), (arguments.length, d, d)) and array.dtype.kind in "fiu":
        refuse_asymmetry("corr", array)
        if not np.allclose(np.diagonal(array, axis1=-2, axis2=-1), 1):
            raise ShrinkwiseError("corr= must have ones on its diagonal. For covariances use cov=.")
        array = array[..., first, second]
        if array.ndim == 1:
            return tuple(array.astype(float).tolist())
    return arguments.columns("corr", array, len(first))


def refuse_asymmetry(option: str, matrices: np.ndarray) -> None:
    """Raise unless each of the (..., d, d) matrices is symmetric."""
    stack = matrices.reshape(-1, *matrices.shape[-2:])
    for a, b in zip(*np.triu_indices(stack.shape[1], 1), strict=True):
        upper, lower = stack[:, a, b], stack[:, b, a]
        if np.array_equal(upper, lower):
            continue
        with np.errstate(invalid="ignore"):
            unequal = (upper - lower) ** 2 > _SQUARED_ROUNDING * np.abs(
                stack[:, a, a] * stack[:, b, b]
            )
        if unequal.any():
            row = int(unequal.argmax())
            place = f" in row {row}" if matrices.ndim == 3 else ""
            raise ShrinkwiseError(
                f"{option}= is not symmetric{place}: outcomes {a + 1} and {b + 1} have both "
                f"{upper[row]:g} and {lower[row]:g}. Fill in both halves."
            )


def attach(
    table: Table,
    units: Units,
    outcomes: tuple[str, ...],
    columns: tuple[Bound, ...],
    covariances: bool,
) -> Units:
    """The units with their checked correlations, read from `columns` of either kind."""
    if not columns:
        return units
    is_shared = not covariances and not any(isinstance(each, str) for each in columns)
    if is_shared:
        corr = np.array([columns], float)
        largest = np.abs(corr).max()
    else:
        corr, largest = _read_each(table, units, columns, covariances)

    def place(where: Bools, values: Floats | None = None) -> str:
        return "for every unit" if is_shared else f"at {table.name_rows(where, values)}"

    first, second = np.triu_indices(units.d, 1)
    if not largest <= _LARGEST:
        bad = ~(np.abs(corr) <= _LARGEST)
        pair = int(bad.any(axis=0).argmax())
        column = columns[pair]
        source = f"column {column!r}" if isinstance(column, str) else f"the value {column:g}"
        raise ShrinkwiseError(
            f"The correlation of {outcomes[first[pair]]!r} and {outcomes[second[pair]]!r}, from "
            f"{source}, is missing or beyond ±1 {place(bad[:, pair], corr[:, pair])}, so the "
            "covariance is not positive semi-definite. Correct it."
        )
    if units.d > 2 or largest >= 1 - _MARGIN:
        least = _least_eigenvalues(corr, units.d)
        if (bad := least < -_MARGIN).any():
            axis = np.linalg.eigh(correlation_matrices(corr[bad.argmax()], units.d))[1][:, 0]
            worst = int(np.argmin(axis[first] * axis[second] * corr[bad.argmax()]))
            raise ShrinkwiseError(
                f"The covariance is not positive semi-definite {place(bad)}: the correlation of "
                f"{outcomes[first[worst]]!r} and {outcomes[second[worst]]!r} "
                f"({corr[bad.argmax(), worst]:.3g}) cannot hold together with the others. Check "
                "their order, and give more digits if they were rounded."
            )
        corr[least < _MARGIN] *= 1 - 2 * _MARGIN
    return replace(units, corr=corr)


def _read_each(
    table: Table, units: Units, columns: tuple[Bound, ...], covariances: bool
) -> tuple[Floats, float]:
    """Each unit's own correlations, and the largest in size."""
    pairs = list(enumerate(zip(*np.triu_indices(units.d, 1), strict=True)))
    corr, low, high = gather(table, columns)
    largest = max(-low, high)
    if covariances:
        with np.errstate(invalid="ignore"):
            for pair, (a, b) in pairs:
                corr[:, pair] /= units.se[:, a] * units.se[:, b]
        largest = np.abs(corr).max(initial=0)
    # A pair with a missing outcome has no correlation to check or to use.
    if units.d > 2 or not largest < 1 - _MARGIN or np.isnan(corr.sum()):
        seen = units.seen
        for pair, (a, b) in pairs:
            corr[~(seen[:, a] & seen[:, b]), pair] = 0
        largest = np.abs(corr).max(initial=0)
    return corr, largest


def _least_eigenvalues(corr: Floats, d: int) -> Floats:
    """Each unit's, or 1 wherever a cheaper test shows that it is safely positive."""
    least = np.ones(len(corr))
    for start, stop in spans(len(corr), _BLOCK_CELLS // d**2):
        matrices = correlation_matrices(corr[start:stop], d)
        try:
            np.linalg.cholesky(matrices - _MARGIN * np.eye(d))
        except np.linalg.LinAlgError:
            least[start:stop] = np.linalg.eigvalsh(matrices)[:, 0]
    return least
