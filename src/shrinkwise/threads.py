"""The package's worker threads: safe from several callers and after a fork."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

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
    return ThreadPoolExecutor(
        size, "shrinkwise", initializer=lambda: setattr(_this_thread, "is_worker", True)
    )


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
    """A count of the callers that want BLAS on one thread, which is a process-wide setting."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.limit: Any = None


_blas = _BlasLimit()


@cache
def _blas_libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, found only once loaded)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Keep BLAS from competing with our threads, and results from depending on its count."""
    with _blas.lock:
        if _blas.callers == 0:
            _blas.limit = _blas_libraries().limit(limits=1)
        _blas.callers += 1
    try:
        yield
    finally:
        with _blas.lock:
            _blas.callers -= 1
            if _blas.callers == 0:
                _blas.limit.restore_original_limits()


def _forget_parent_threads() -> None:
    _pool.cache_clear()
    _blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)
