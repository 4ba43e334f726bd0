"""The one way in which this package compiles a function.

Numba's disk cache does not notice edits in other files. The only kernels called from another
file are those of `estimates/kernels/lanes.py`; `make test` drops caches that are older than it.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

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
    compile_: Any = numba.njit
    try:
        return compile_(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        return compile_(**_OPTIONS)(function)
