"""The one way in which this package compiles a function, and the cache of what it compiled.

Numba judges a cached kernel by the kernel's own file alone, though the machine code includes
helpers and constants from other files, and its cache outlives an upgrade. So each kernel is
cached here under a fingerprint of all that it includes.
"""

import hashlib
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile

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
    """A function that allocates nothing and that only kernels call. It is inlined into them.

    It counts no references, so it must not return a view of an array that it was given.
    """
    _read_sources(function)
    return _njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def _compile(function: Function, **options: bool) -> Function:
    _read_sources(function)
    compiled = _njit(**options, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache folder is writable, so each process compiles
        compiled._cache = _FingerprintedCache(function)
    return compiled


class _FingerprintedCache(FunctionCache):
    """Numba's cache, with the fingerprint in the names of its files, so old ones are never read.

    The fingerprint waits for the first call, since a kernel may stand above its helpers.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._function = function
        self._numba_stamp = self._impl.locator.get_source_stamp()
        file = Path(function.__code__.co_filename).stem
        self._kernel_name = f"{file}.{function.__name__}.{sys.implementation.cache_tag}"

    @cached_property
    def _file_stem(self) -> str:
        return f"{self._kernel_name}.{_fingerprint(self._function)}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba always looks here before it compiles and saves."""
        self._cache_file = IndexDataCacheFile(self.cache_path, self._file_stem, self._numba_stamp)
        return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        """Save, and delete what was saved under other fingerprints."""
        super().save_overload(sig, data)
        for path in Path(self.cache_path).glob(f"{self._kernel_name}.*.nb[ic]"):
            if not path.name.startswith(self._file_stem):
                with suppress(OSError):
                    path.unlink()


def _fingerprint(function: FunctionType) -> str:
    """A digest of this file, which holds the compile options, and of what `function` includes."""
    parts = [_source_digest(__name__), *_Inclusions(function).of(function)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class _Inclusions:
    """Follows the names that a kernel uses, and those that its helpers use, within its package.

    Constants count by their value, and functions, classes and modules by their source file.
    """

    def __init__(self, kernel: FunctionType) -> None:
        self.package = _package(kernel.__module__)
        self.visited: set[FunctionType] = set()

    def of(self, value: Any, names: tuple[str, ...] = ()) -> Iterator[object]:
        """What stands for `value` in a fingerprint. `names` are the attributes that may be read."""
        value = getattr(value, "__wrapped__", value)  # the Python behind a helper or an intrinsic
        if isinstance(value, np.ndarray):
            yield value.dtype, value.shape, value.tobytes()
        elif isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | None):
            yield value
        elif isinstance(value, tuple | list):
            yield len(value), getattr(value, "_fields", None)
            for item in value:
                yield from self.of(item, names)
        elif _package(_home(value)) != self.package:
            yield _home(value), getattr(value, "__name__", None)
        elif isinstance(value, FunctionType):
            yield from self._of_function(value)
        else:
            yield _source_digest(_home(value)), getattr(value, "__name__", None)
            if isinstance(value, ModuleType):
                yield from self._of_names(names, vars(value))

    def _of_function(self, function: FunctionType) -> Iterator[object]:
        yield _source_digest(function.__module__), function.__code__.co_firstlineno
        if function not in self.visited:
            self.visited.add(function)
            yield from self._of_names(_names_in(function.__code__), function.__globals__)
            yield from self.of(function.__defaults__)
            yield from self.of([cell.cell_contents for cell in function.__closure__ or ()])

    def _of_names(self, names: tuple[str, ...], namespace: dict[str, Any]) -> Iterator[object]:
        for name in names:
            if name in namespace:
                # Leaving the name out ends the search among modules that import each other.
                others = tuple(other for other in names if other != name)
                yield from self.of(namespace[name], others)


def _names_in(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that `code` reads, with those of the functions inside it."""
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return code.co_names + tuple(name for each in inner for name in _names_in(each))


def _read_sources(function: Any) -> None:
    """Digest now the files that `function` may draw on: an upgrade may replace them mid-process.

    Read any later, new files would lend their fingerprint to the old code that is in memory.
    """
    package = _package(function.__module__)
    homes = {__name__, function.__module__, *map(_home, list(function.__globals__.values()))}
    for home in homes:
        if home == __name__ or _package(home) == package:
            _source_digest(home)


@cache
def _source_digest(module: str) -> str | None:
    """None for a module without a file, as in a frozen program, which Numba stamps as a whole."""
    try:
        return hashlib.sha256(Path(sys.modules[module].__file__ or "").read_bytes()).hexdigest()
    except (AttributeError, KeyError, OSError):
        return None


def _home(value: object) -> str:
    """The name of the module that defines `value`."""
    if isinstance(value, ModuleType):
        return value.__name__
    return str(getattr(value, "__module__", ""))


def _package(module: str) -> str:
    return module.partition(".")[0]
