"""Refuse, before any work, an output file that could not or should not be written."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from shrinkwise.core.errors import ShrinkwiseError


class Destination(NamedTuple):
    """A path to be written, and the option that named it."""

    option: str
    path: Path
    holds_table: bool = False
    may_be_folder: bool = False


def check_destinations(destinations: Iterable[Destination], inputs: Iterable[str]) -> None:
    """Each must be writable, suit what it will hold, and spare the inputs and the others."""
    owners = {name: f"the input {name!r}" for name in inputs}
    for destination in destinations:
        option, path = destination.option, destination.path
        for name, owner in owners.items():
            if _overlap(path, name):
                raise ShrinkwiseError(
                    f"{option} {str(path)!r} would write over or into {owner}. Choose another name."
                )
        _check_path(destination)
        owners[str(path)] = option


def _check_path(destination: Destination) -> None:
    from shrinkwise.data.files.write import SUFFIXES

    option, path, holds_table, may_be_folder = destination
    folder = Path(os.path.realpath(path)).parent
    if str(path) == "-":
        raise ShrinkwiseError(f"{option} needs a file name: only --out takes -.")
    if os.path.isdir(path) and not may_be_folder:  # noqa: PTH112  (False for an impossible name)
        raise ShrinkwiseError(f"{option} {str(path)!r} is a folder. Name a file.")
    if not holds_table and path.name.lower().endswith(SUFFIXES):
        raise ShrinkwiseError(
            f"{option} {str(path)!r} is named like a table, but would not be one. Write a table "
            "with --out, a page with --report FILE.html, and a model with --save FILE.json."
        )
    if not os.access(folder, os.W_OK):
        raise ShrinkwiseError(
            f"Cannot write {str(path)!r}: the folder {str(folder)!r} is missing or read-only."
        )


def _overlap(path: Path, other: str) -> bool:
    """Whether writing `path` would change `other`: a file, a folder, or "-" for standard input."""
    try:
        if os.path.samestat(path.stat(), os.fstat(0) if other == "-" else Path(other).stat()):
            return True
    except OSError:  # one of them does not exist yet
        pass
    target, source = Path(os.path.realpath(path)), Path(os.path.realpath(other))
    return other != "-" and (target.is_relative_to(source) or source.is_relative_to(target))
