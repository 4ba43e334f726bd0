"""The one way in which this package compiles a function.

Numba's disk cache does not notice edits in other files, so a kernel calls only kernels of its
own file.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that loops vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, to run without the GIL."""
    compile_: Any = numba.njit
    try:
        return compile_(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        return compile_(**_OPTIONS)(function)
