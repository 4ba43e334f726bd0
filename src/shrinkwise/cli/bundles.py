"""Let commands share options: a parameter whose type is a dataclass stands for its fields.

Annotations are read at run time, so the modules that hold options do not postpone them.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from typing import Any

from typer import Option


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with one parameter for each field of each bundle."""

    @functools.wraps(command)
    def with_bundles(**values: Any) -> None:
        _call(command, values)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in _plain_parameters(command)]
    with_bundles.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_bundles.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_bundles


def _plain_parameters(function: Any) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        if is_dataclass(parameter.annotation):
            yield from _plain_parameters(parameter.annotation)
        else:
            yield parameter


def _call(function: Any, values: dict[str, Any]) -> Any:
    arguments = {
        name: _call(each.annotation, values) if is_dataclass(each.annotation) else values[name]
        for name, each in inspect.signature(function).parameters.items()
    }
    return function(**arguments)


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set, so that the library's own defaults apply to the rest."""
    return {name: value for name, value in options.items() if value is not None}


def panel(title: str) -> Callable[..., Any]:
    """A maker of options, `(metavar, help, *names)`, that the help lists under `title`."""

    def option(metavar: str | None, help: str, *names: str) -> Any:
        return Option(*names, metavar=metavar or " ", help=help, rich_help_panel=title)

    return option
