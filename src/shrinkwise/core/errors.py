"""Errors and warnings about the user's input, and the phrases they share."""

import difflib
import warnings
from collections.abc import Collection, Iterable, Sequence
from inspect import currentframe
from numbers import Integral, Real

_OUR_FRAMES = ("shrinkwise.", "contextlib", "functools")


class ShrinkwiseError(ValueError):
    """The input or the options cannot be used. The message says where, why and what to do."""


class ShrinkwiseWarning(UserWarning):
    """A result was produced, but something about it needs attention."""


def warn(message: str) -> None:
    """Issue a `ShrinkwiseWarning` that points at the user's own line."""
    frame, level = currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(_OUR_FRAMES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ShrinkwiseWarning, stacklevel=level)


def listing(items: Sequence[object], total: int | None = None, shown: int = 5) -> str:
    """Join the first few items: "a, b, c and 4 more"."""
    hidden = (len(items) if total is None else total) - min(len(items), shown)
    text = ", ".join(map(str, items[:shown]))
    return f"{text} and {hidden:,} more" if hidden > 0 else text


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known name nearest to `name`, or else lists the known ones."""
    names = {str(each).casefold(): str(each) for each in known}
    nearest = difflib.get_close_matches(str(name).casefold(), names, n=1)
    if nearest:
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"Choose from {listing([repr(each) for each in names.values()], shown=12)}."


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value of `option` that is not among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ShrinkwiseError(f"{option}={value!r} is not known. {suggest(value, choices)}")


def check_whole(option: str, value: object, least: int) -> None:
    """Refuse a value of `option` that is not a whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise ShrinkwiseError(f"{option}={value!r} must be a whole number, {least} or more.")


def check_fraction(option: str, value: object, example: float) -> None:
    """Refuse a value of `option` that is not strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ShrinkwiseError(
            f"{option}={value!r} must lie strictly between 0 and 1, such as {option}={example}."
        )
