"""Sparing Python's collector of cycles, while many objects are built that hold none."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """An object for each of 20,000 columns would otherwise set off two searches of all memory.

    If callers overlap, the one that paused the collector is the one that resumes it.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
