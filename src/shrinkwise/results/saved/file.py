"""The file of a saved model: versioned JSON with numbers and text, never code or training rows."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from shrinkwise.core.atomic import atomic_path
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.schema import Field, Json, SchemaError
from shrinkwise.core.version import __version__

FORMAT = "shrinkwise-model"
FORMAT_VERSION = 2

_OPENING_BYTES = 16  # room for a byte-order mark and white space

Model = TypeVar("Model")


@dataclass(frozen=True)
class Schema(Generic[Model]):
    """How one kind of model is written and read."""

    kind: str
    write: Callable[[Model], Json]  # which may hold NumPy arrays and numbers
    read: Callable[[Field], Model]
    migrations: Sequence[Callable[[Field], Json]]  # from format 1 to 2, from 2 to 3, and so on


def write_model(path: str | os.PathLike[str], schema: Schema[Model], model: Model) -> None:
    """Write a model, having checked that it would load again."""
    saved = _as_plain_json(schema.write(model))
    try:
        schema.read(Field(saved))
    except SchemaError as error:
        raise ShrinkwiseError(
            f"This model could not be opened again, so it was not saved: {error}."
        ) from error
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "kind": schema.kind,
        "checksum": checksum(saved),
        "model": saved,
    }
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def read_model(path: str | os.PathLike[str], schemas: Sequence[Schema[Any]]) -> Any:
    """The model in a file, of whichever of these kinds it is."""
    name = repr(str(path))
    try:
        document = _read_document(path, name)
        by_kind = {schema.kind: schema for schema in schemas}
        schema = by_kind[document["kind"].choice(by_kind)]
        saved = document["model"].value
        document["checksum"].require(
            document["checksum"].value == checksum(saved), "match its contents"
        )
        for migrate in schema.migrations[document["format_version"].value - 1 :]:
            saved = _as_plain_json(migrate(Field(saved)))
        return schema.read(Field(saved))
    except OSError as error:
        raise ShrinkwiseError(f"Cannot read {name}: {error.strerror}.") from error
    except (SchemaError, json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise ShrinkwiseError(f"{name} is damaged: {error}. Save the model again.") from error


def checksum(saved: object) -> str:
    """SHA-256 of a model's JSON, which catches damage and stray edits."""
    return hashlib.sha256(json.dumps(saved, sort_keys=True).encode()).hexdigest()


def _read_document(path: str | os.PathLike[str], name: str) -> Field:
    content = Path(path).read_bytes()
    # A table given in the model's place is not a damaged model. An empty file may be one.
    is_other = content.strip() and b"{" not in content[:_OPENING_BYTES]
    document = {} if is_other else json.loads(content)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ShrinkwiseError(f"{name} is not a shrinkwise model. Make one with fit.save().")
    fields = Field(document, "file")
    if (version := fields["format_version"].whole(low=1)) > FORMAT_VERSION:
        raise ShrinkwiseError(
            f"{name} has format version {version}, from a newer shrinkwise; this one reads up to "
            f"version {FORMAT_VERSION}. Upgrade shrinkwise."
        )
    return fields


def _as_plain_json(saved: Json) -> Json:
    return json.loads(json.dumps(saved, default=lambda array: array.tolist()))
