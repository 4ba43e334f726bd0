"""A call of an entry point as code, for reports."""

import inspect
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from shrinkwise.data.arguments import names_in

_MOST_NAMES = 2_500
_MOST_NUMBERS = 25


def call_text(
    function: Callable[..., object],
    positional: Sequence[str],
    keywords: Mapping[str, object],
    per_row: Sequence[str] = (),
) -> str:
    """The call with defaults left out. `positional` is already code.

    An array stands as its option's name if it is large, or if the option is among `per_row`,
    so that a report repeats no data that it was not asked to show.
    """
    parts = list(positional)
    for name, default in (inspect.unwrap(function).__kwdefaults__ or {}).items():
        text = _as_code(name, keywords.get(name, default), name in per_row)
        if text != repr(default):
            parts.append(f"{name}={text}")
    return f"sw.{function.__name__}({', '.join(parts)})"


def report_text(fitting: str, decisions: Mapping[str, object], per_row: Sequence[str]) -> str:
    """The call that made a fit, followed by that of its report if that has `decisions`."""
    parts = [f"{name}={_as_code(name, each, name in per_row)}" for name, each in decisions.items()]
    return f"{fitting}.report(path, {', '.join(parts)})" if parts else fitting


def _as_code(name: str, value: object, is_per_row: bool) -> str:
    if (names := names_in(value)) is not None:
        return repr(value) if len(names) <= _MOST_NAMES else name
    if value is None or np.isscalar(value):
        return repr(np.asarray(value).tolist())
    if is_per_row or np.size(value) > _MOST_NUMBERS:  # type: ignore[arg-type]
        return name
    return repr(np.asarray(value).tolist())
