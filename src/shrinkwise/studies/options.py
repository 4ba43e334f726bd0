"""Checks of the options that the studies share."""

from collections.abc import Callable, Iterable

from shrinkwise.core.errors import ShrinkwiseError, check_whole

Progress = Callable[[int, int], None]


def checked_sizes(sizes: Iterable[int], least: int) -> list[int]:
    """The sample sizes in the order given, each once."""
    given = list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    if not given:
        raise ShrinkwiseError("sizes= is empty. Give at least one sample size, as in sizes=[50].")
    for size in given:
        check_whole("sizes", size, least)
    return list(dict.fromkeys(map(int, given)))


def checked_progress(progress: Progress | None) -> Progress:
    """The user's callback, or one that does nothing."""
    if progress is None:
        return lambda done, total: None
    if not callable(progress):
        raise ShrinkwiseError(f"progress={progress!r} must be a function of (done, total).")
    return progress
