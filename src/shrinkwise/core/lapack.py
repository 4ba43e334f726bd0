"""SciPy's BLAS and LAPACK routines, called in place and without the GIL.

The wrappers in `scipy.linalg.lapack` hold the GIL, so threads that use them only take turns.
"""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cython_blas, cython_lapack

from shrinkwise.core.arrays import Floats

Argument = bytes | int | float | Floats
_ITEM_BYTES = np.dtype(float).itemsize


def blas(name: str, *arguments: Argument) -> None:
    """Call a routine. A matrix stands for two of its arguments: itself and its leading dimension.

    So each column of a matrix must be contiguous, as in the transpose of a C-ordered array.
    A number's Python type decides its C type.
    """
    _routine(cython_blas.__name__, name)(*_by_reference(arguments))


def lapack(name: str, *arguments: Argument) -> None:
    """As `blas`, without the routine's last argument: its status, which must be success."""
    if status := lapack_status(name, *arguments):
        raise np.linalg.LinAlgError(f"LAPACK's {name} failed with the status {status}.")


def lapack_status(name: str, *arguments: Argument) -> int:
    """The same, for a routine whose failure is an answer."""
    status = ctypes.c_int()
    _routine(cython_lapack.__name__, name)(*_by_reference(arguments), ctypes.byref(status))
    return status.value


def with_contiguous_rows(matrix: Floats) -> Floats:
    """The matrix or, if its transpose is not as routines need it, a copy."""
    return matrix if _has_contiguous_columns(matrix.T) else np.array(matrix, float, order="C")


def _has_contiguous_columns(matrix: Floats) -> bool:
    (rows, columns), (down, across) = matrix.shape, matrix.strides
    is_strided = (down == _ITEM_BYTES or rows == 1) and (
        across >= rows * _ITEM_BYTES or columns == 1
    )
    return matrix.dtype == float and (is_strided or not matrix.size)


@cache
def _routine(module: str, name: str) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None)(get_cython_function_address(module, name))


def _by_reference(arguments: tuple[Argument, ...]) -> list[Any]:
    references: list[Any] = []
    for each in arguments:
        if not isinstance(each, np.ndarray):
            references.append(_scalar(each))
            continue
        references.append(ctypes.c_void_p(each.ctypes.data))
        if each.ndim == 1:
            assert each.dtype == float and each.flags.contiguous
        else:
            assert _has_contiguous_columns(each)
            references.append(_scalar(max(each.strides[1] // _ITEM_BYTES, len(each), 1)))
    return references


@lru_cache(maxsize=1024, typed=True)
def _scalar(value: bytes | int | float) -> Any:
    if isinstance(value, bytes):
        return value
    return ctypes.byref(ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int(value))
