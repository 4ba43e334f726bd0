"""Conjugate gradients for several right-hand sides at once, and draws from the same recurrence."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.core.blocks import spans
from shrinkwise.core.errors import warn
from shrinkwise.core.threads import in_threads, thread_count

Times = Callable[[Floats], Floats]  # a symmetric positive definite matrix times (size, columns)

_SOLVED, _MOST_STEPS = 1e-7, 5_000  # the residual, relative to the right-hand side
# A draw needs few digits. One cut short is too small only in the least determined directions.
_DRAWN, _MOST_DRAWING_STEPS = 1e-2, 200
_KEPT_NUMBERS = 2**25  # in the Lanczos vectors of the draws that are made together
_FEWEST_COLUMNS = 4  # for a thread; each reads the whole matrix


class _Step(NamedTuple):
    """The arrays have a column, or an entry, for each right-hand side."""

    residual: Floats  # before the step
    squares: Floats  # its squared length
    direction: Floats
    length: Floats


def conjugate_gradients(times: Times, right: Floats) -> Floats:
    """The solution. Failure to converge gives a warning."""

    def solve(columns: Floats) -> tuple[Floats, int]:
        solution, count = np.zeros_like(columns), 0
        for step in itertools.islice(_steps(times, columns, _SOLVED), _MOST_STEPS):
            solution += step.length * step.direction
            count += 1
        return solution, count

    solutions, counts = zip(*in_threads(solve, _shared_out(right, right.shape[1])), strict=True)
    if max(counts) == _MOST_STEPS:
        warn(
            "The equations of the crossed factors did not converge, so the effects may be wrong. "
            "Their levels have too few rows in common: leave one factor out."
        )
    return np.hstack(solutions)


def inverse_root_times(times: Times, normals: Floats) -> Floats:
    """The matrix to the power −½, times each column, by Lanczos's method."""
    most = max(_KEPT_NUMBERS // (_MOST_DRAWING_STEPS * len(normals)), 1)
    parts = _shared_out(normals, most)
    return np.hstack(list(in_threads(lambda columns: _inverse_root(times, columns), parts)))


def _shared_out(columns: Floats, most: int) -> list[Floats]:
    """Runs of columns for the threads. Each column's result is its own, however they are cut."""
    count = columns.shape[1]
    size = min(max(-(-count // thread_count()), _FEWEST_COLUMNS), most)
    return [np.ascontiguousarray(columns[:, start:stop]) for start, stop in spans(count, size)]


def _steps(times: Times, right: Floats, tolerance: float) -> Iterator[_Step]:
    """A column that has converged takes steps of length 0."""
    residual = direction = right
    squares = _dots(residual, residual)
    goal = tolerance**2 * squares
    while (going := squares > goal).any():
        image = times(direction)
        length = np.where(going, squares / (_dots(direction, image) + TINY), 0)
        yield _Step(residual, squares, direction, length)
        residual = residual - length * image
        squares, before = _dots(residual, residual), squares
        direction = residual + np.where(going, squares / (before + TINY), 0) * direction


def _inverse_root(times: Times, normals: Floats) -> Floats:
    """The residuals are Lanczos's vectors, and the step lengths give its tridiagonal matrix."""
    taken = itertools.islice(_steps(times, normals, _DRAWN), _MOST_DRAWING_STEPS)
    residuals, *numbers = zip(*((s.residual, s.squares, s.length) for s in taken), strict=True)
    weights = np.zeros((len(residuals), normals.shape[1]))
    for column, (squares, length) in enumerate(np.transpose(numbers, (2, 0, 1))):
        squares, length = squares[length > 0], length[length > 0]
        ratio = squares[1:] / squares[:-1]
        diagonal = 1 / length + np.append(0, ratio / length[:-1])
        below = -np.sqrt(ratio) / length[:-1]
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(below, -1))
        first = vectors @ (vectors[0] / np.sqrt(values))
        weights[: len(first), column] = first * np.sqrt(squares[0] / squares)
    return sum(map(np.multiply, residuals, weights), np.zeros_like(normals))


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->j", left, right)
