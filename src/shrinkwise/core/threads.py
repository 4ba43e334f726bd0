"""The package's worker threads: safe from several callers and after a fork."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

from shrinkwise.core.arrays import Floats

Item = TypeVar("Item")
Result = TypeVar("Result")

_SETTINGS = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# Seconds between looks at another thread's limit on BLAS: short at first, since most end soon.
_FIRST_PAUSE, _PAUSE_GROWTH, _LONGEST_PAUSE = 1e-3, 1.01, 1.0
# A product of fewer multiplications is not worth sharing out, so many rows at a time.
_THREADED_PRODUCTS, _PRODUCT_ROWS = 10**8, 256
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


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order. Calls from a worker run serially."""
    size = thread_count()
    if size == 1 or len(items) < 2 or getattr(_this_thread, "is_worker", False):
        yield from map(function, items)
        return
    # A short queue bounds the memory held in results, and lets Ctrl-C stop the work.
    running: deque[Future[Result]] = deque()
    # Each task holds the limit, since an error can leave this generator suspended for good.
    task = single_blas_thread()(function)
    for item in items:
        running.append(_pool(size).submit(task, item))
        if len(running) > 2 * size:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def run_each(
    function: Callable[[Item], Result], items: Sequence[Item], *, is_threaded: bool
) -> list[Result]:
    """The results in order, for work that is only sometimes worth sharing out."""
    return list((in_threads if is_threaded else map)(function, items))


def product(left: Floats, right: Floats) -> Floats:
    """left @ right, with the rows of a large one shared among the threads."""
    if left.size * right.shape[1] < _THREADED_PRODUCTS:
        return left @ right
    parts = np.split(left, range(_PRODUCT_ROWS, len(left), _PRODUCT_ROWS))
    return np.vstack(list(in_threads(lambda rows: rows @ right, parts)))


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Keep BLAS from competing with our threads, and results from depending on its count."""
    shared = _shared_limit  # a forked child gets a new one, which this caller never entered
    own = _limit(_blas_libraries(per_thread=True))
    shared.enter()
    try:
        yield
    finally:
        shared.leave()
        _restore(own)


class _SharedLimit:
    """The limit on libraries that have one count for the process, held while any caller is in."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.callers = 0
        self.original: dict[LibController, int] = {}  # the counts that we have yet to put back
        self.is_waiting = False

    def enter(self) -> None:
        libraries = _blas_libraries(per_thread=False)
        with self.lock:
            if self.callers == 0 and not _another_thread_limits_blas():
                self.original |= _limit(libraries)
            self.callers += 1

    def leave(self) -> None:
        with self.lock:
            self.callers -= 1
            if not self._settle() and not self.is_waiting:
                self.is_waiting = True
                threading.Thread(target=self._settle_later, daemon=True).start()

    def _settle(self) -> bool:
        """Put the counts back, if that is due. False if it has to wait for another thread."""
        if self.callers or not self.original:
            return True
        if _another_thread_limits_blas():
            return False
        _restore(self.original)
        self.original = {}
        return True

    def _settle_later(self) -> None:
        """A limit that began inside ours took 1 for the user's count, and puts that back.

        threadpoolctl gives no notice of when it does so.
        """
        pause = _FIRST_PAUSE
        while True:
            time.sleep(pause)
            pause = min(pause * _PAUSE_GROWTH, _LONGEST_PAUSE)
            with self.lock:
                if self._settle():
                    self.is_waiting = False
                    return


_shared_limit = _SharedLimit()


@cache
def _blas_libraries(per_thread: bool) -> list[LibController]:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, found only once loaded)

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in found if _counts_per_thread(library) == per_thread]


def _counts_per_thread(library: LibController) -> bool:
    if isinstance(library, OpenBLASController):
        return library.threading_layer == "openmp"
    return library.internal_api == "mkl"


def _another_thread_limits_blas() -> bool:
    """threadpoolctl ignores every thread but the first to set a limit, until that one lets go."""
    holder = OpenBLASController._SHARED_STATE.controlling_thread
    return holder not in (None, threading.current_thread()) and holder.is_alive()


def _limit(libraries: list[LibController]) -> dict[LibController, int]:
    """Put the libraries on one thread, and return the counts of those that had more."""
    original = {library: count for library in libraries if (count := library.num_threads) != 1}
    for library in original:
        _set_count(library, 1)
    return original


def _restore(original: dict[LibController, int]) -> None:
    for library, count in original.items():
        if library.num_threads == 1:  # any other count has since been chosen by the user
            _set_count(library, count)


def _set_count(library: LibController, count: int) -> None:
    library.set_num_threads(count)
    # Callers overlap, so the last to leave may be another thread than the first to come.
    OpenBLASController.clear_controlling_thread()


def _start_afresh_in_child() -> None:
    """The parent's threads are gone, so no fit of theirs will end and lift the limit."""
    global _shared_limit
    inherited, _shared_limit = _shared_limit, _SharedLimit()
    _pool.cache_clear()
    _restore(inherited.original)
    inherited.original = {}
    inherited.lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(  # under the lock, so that the child inherits no half-made change
        before=lambda: _shared_limit.lock.acquire(),
        after_in_parent=lambda: _shared_limit.lock.release(),
        after_in_child=_start_afresh_in_child,
    )
