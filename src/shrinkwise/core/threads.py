"""The package's worker threads: safe from several callers and after a fork."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_SETTINGS = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_this_thread = threading.local()


def thread_count() -> int:
    """The first of the usual settings that is set, or else the cores this process may use."""
    for setting in _SETTINGS:
        value = os.environ.get(setting, "")
        if value.isdigit() and int(value) > 0:
            return int(value)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "shrinkwise", initializer=_become_worker)


def _become_worker() -> None:
    _this_thread.is_worker = True
    with _blas.lock:
        if _blas.callers > 0:  # some BLAS libraries keep a limit for each thread
            _set_blas_threads([1] * len(_blas_libraries()))


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order. Calls from a worker run serially."""
    size = thread_count()
    if size == 1 or len(items) < 2 or getattr(_this_thread, "is_worker", False):
        yield from map(function, items)
        return
    # A short queue bounds the memory held in results, and lets Ctrl-C stop the work.
    running: deque[Future[Result]] = deque()
    with single_blas_thread():
        for item in items:
            running.append(_pool(size).submit(function, item))
            if len(running) > 2 * size:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class _BlasLimit:
    """A count of the callers that want BLAS on one thread, which OpenBLAS sets process-wide."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.original: list[int] = []


_blas = _BlasLimit()


@cache
def _blas_libraries() -> list[LibController]:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, found only once loaded)

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=True):
        library.set_num_threads(count)
    # threadpoolctl ignores every thread but the first to set a limit, until that one lets go.
    # Callers overlap, so the last to leave may be another thread than the first to come.
    OpenBLASController.clear_controlling_thread()


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Keep BLAS from competing with our threads, and results from depending on its count."""
    with _blas.lock:
        if _blas.callers == 0:
            _blas.original = [library.num_threads for library in _blas_libraries()]
            _set_blas_threads([1] * len(_blas.original))
        _blas.callers += 1
    try:
        yield
    finally:
        with _blas.lock:
            _blas.callers -= 1
            if _blas.callers == 0:
                _set_blas_threads(_blas.original)


def _forget_parent_threads() -> None:
    _pool.cache_clear()
    _blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)
