"""Which files of a folder hold its table, and what the names of their subfolders add to it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from shrinkwise.core.errors import ShrinkwiseError

_EXTENSIONS = (".parquet", ".parq", ".pq")
_MAGIC = b"PAR1"
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
# These keep old versions' files beside the current ones, and only their log tells them apart.
_TABLE_FORMATS = {
    "Delta Lake": "_delta_log",
    "Iceberg": "metadata/*.metadata.json*",
    "Hudi": ".hoodie",
}


def find_parts(path: Path) -> tuple[list[Path], list[Path]]:
    """The Parquet files, whatever their names, with part 2 before part 10; and the other files."""
    if path.is_file():
        return [path], []
    for folder in _enclosing_table_folders(path.resolve()):
        _refuse_table_format(folder)
    try:
        files = sorted(_visible_files(path), key=_natural_order)
        parts = [file for file in files if _is_parquet(file)]
    except OSError as error:
        raise ShrinkwiseError(f"Cannot read {error.filename!r}: {error.strerror}.") from error
    if not parts:
        raise ShrinkwiseError(f"There are no Parquet files to stream in {str(path)!r}.")
    _refuse_copies(parts)
    return parts, sorted(set(files) - set(parts))


def key_columns(folder: Path, parts: Sequence[Path]) -> list[dict[str, pa.Scalar]]:
    """For each file, the columns that subfolders such as year=2020 give all of its rows."""
    texts = [_keys(file.relative_to(folder).parent) for file in parts]
    names = dict.fromkeys(name for keys in texts for name in keys)
    columns = {name: _typed([keys.get(name) for keys in texts]) for name in names}
    return [{name: columns[name][at] for name in keys} for at, keys in enumerate(texts)]


def _visible_files(folder: Path) -> Iterator[Path]:
    """Writers mark their logs and unfinished files with a leading dot or underscore."""
    _refuse_table_format(folder)
    for entry in folder.iterdir():
        is_key = "=" in entry.name and entry.is_dir()
        if entry.name.startswith(".") or (entry.name.startswith("_") and not is_key):
            continue
        if not entry.is_dir():
            yield entry
        elif folder.resolve().is_relative_to(entry.resolve()):
            raise ShrinkwiseError(f"{str(entry)!r} links to a folder above it. Remove the link.")
        else:
            yield from _visible_files(entry)


def _natural_order(file: Path) -> list[str | int]:
    pieces = re.split("([0-9]+)", str(file))
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]


def _is_parquet(file: Path) -> bool:
    """One that is named so counts even if it is damaged, so that its rows are not passed over."""
    if file.suffix.lower() in _EXTENSIONS:
        return True
    if not file.is_file():
        return False
    with file.open("rb") as content:
        return content.read(len(_MAGIC)) == _MAGIC


def _refuse_copies(parts: Sequence[Path]) -> None:
    """A link to another part, or a name such as a.parquet.bak beside a.parquet, repeats rows."""
    originals: dict[str, Path] = {}
    for file in parts:
        name = re.sub(r"(?<=\.parquet)(~|\.[A-Za-z]+)$", "", os.path.realpath(file))
        if (original := originals.setdefault(name, file)) != file:
            raise ShrinkwiseError(
                f"{str(file)!r} looks like a copy of {str(original)!r}, so their rows would count "
                "twice. Move it out of the folder or, if its rows are its own, rename it."
            )


def _enclosing_table_folders(folder: Path) -> Iterator[Path]:
    """The folders of which this one is a partition, or Iceberg's `data`."""
    while "=" in folder.name or folder.name == "data":
        folder = folder.parent
        yield folder


def _refuse_table_format(folder: Path) -> None:
    for name, log in _TABLE_FORMATS.items():
        if any(folder.glob(log)):
            raise ShrinkwiseError(
                f"{str(folder)!r} is a table in the {name} format, whose files also hold rows that "
                f"were deleted or replaced. Read it with a library for {name}, and pass that "
                "frame in Python or save it as plain Parquet."
            )


def _keys(subfolders: Path) -> dict[str, str | None]:
    pairs = (name.split("=", 1) for name in subfolders.parts if "=" in name)
    return {unquote(name): None if text == _NULL_KEY else unquote(text) for name, text in pairs}


def _typed(texts: Sequence[str | None]) -> pa.Array:
    """The first type that gives every text back, so that 2020 is a number and 007 is not."""
    cells = pa.array(texts, pa.string())
    for kind in (pa.int64(), pa.float64(), pa.bool_(), pa.date32()):
        with suppress(pa.ArrowInvalid):
            typed = cells.cast(kind)
            spelt = typed.cast(pa.string()).to_pylist()
            if all(map(_is_spelling, texts, spelt)):
                return typed
    return cells


def _is_spelling(text: str | None, of_arrow: str | None) -> bool:
    """Spark spells a whole float 2.0, and Python a Boolean True."""
    return text in (of_arrow, f"{of_arrow}.0", str(of_arrow).title())
