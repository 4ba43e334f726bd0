"""The one way in which this package compiles a function.

Numba's disk cache does not notice edits in other files. The only kernels called from another
file are in `estimates/kernels/lanes.py` and `simd.py`; `make test` drops caches older than they.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit
# Sums may be reordered so that loops vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}


class _LogCompiling(event.Listener):
    """Logs each kernel that is compiled rather than found in the cache, to explain the wait."""

    def on_start(self, compiling: Any) -> None:
        function = compiling.data["dispatcher"].py_func
        if str(function.__module__).startswith("shrinkwise."):
            logging.getLogger(__name__).info("Compiling %s", function.__qualname__)

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _LogCompiling())


def kernel(function: Function) -> Function:
    """Compile `function` on first use, to run without the GIL."""
    return _compile(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so is spared the counting of references."""
    return _compile(function, _nrt=False)


def helper(function: Function) -> Function:
    """A function that allocates nothing and that only kernels call. It is inlined into them."""
    return _njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def _compile(function: Function, **options: bool) -> Function:
    try:
        return _njit(cache=True, **options, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        return _njit(**options, **_OPTIONS)(function)
