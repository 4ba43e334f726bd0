"""Saved models: versioned JSON that holds numbers and text, never code or training rows."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shrinkwise import __version__
from shrinkwise.errors import ShrinkwiseError
from shrinkwise.io.atomic import atomic_path

if TYPE_CHECKING:
    from shrinkwise.estimates.model import MeansModel
    from shrinkwise.regression.model import RegressionModel

_OPENING_BYTES = 16  # room for a byte-order mark and white space
FORMAT_VERSION = 1


def save_model(path: str | os.PathLike[str], kind: str, model: dict[str, Any]) -> None:
    """Write a model, having checked that it would load again."""
    text = json.dumps(model, allow_nan=False, default=lambda array: array.tolist())
    model = json.loads(text)
    _build(kind, model)
    document = {
        "format": "shrinkwise-model",
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "kind": kind,
        "checksum": _checksum(model),
        "model": model,
    }
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def load(path: str | os.PathLike[str]) -> MeansModel | RegressionModel:
    """Open a model written by `fit.save`. No code from the file is run.

    Parameters
    ----------
    path : str or path
        The JSON file.

    Returns
    -------
    MeansModel or RegressionModel
        A model with `predict` and `summary`.

    Raises
    ------
    ShrinkwiseError
        If the file is unreadable, damaged, or from a newer version.
    """
    name = repr(str(path))
    try:
        content = Path(path).read_bytes()
        # A table given in the model's place is not a damaged model. An empty file may be one.
        is_other = content.strip() and b"{" not in content[:_OPENING_BYTES]
        document = {} if is_other else json.loads(content)
        if not isinstance(document, dict) or document.get("format") != "shrinkwise-model":
            raise ShrinkwiseError(f"{name} is not a shrinkwise model. Make one with fit.save().")
        if document["format_version"] > FORMAT_VERSION:
            raise ShrinkwiseError(
                f"{name} has format version {document['format_version']}, from a newer "
                f"shrinkwise; this one reads up to version {FORMAT_VERSION}. Upgrade shrinkwise."
            )
        model = _build(document["kind"], document["model"])
        if document["checksum"] != _checksum(document["model"]):
            raise ValueError("its contents do not match its checksum")
    except ShrinkwiseError:
        raise
    except OSError as error:
        raise ShrinkwiseError(f"Cannot read {name}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ShrinkwiseError(
            f"{name} is damaged ({type(error).__name__}: {error}). Save the model again."
        ) from error
    return model


def _checksum(model: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()


def _build(kind: str, model: dict[str, Any]) -> MeansModel | RegressionModel:
    if kind == "means":
        from shrinkwise.estimates.model import MeansModel

        return MeansModel.from_dict(model)
    if kind == "regression":
        from shrinkwise.regression.model import RegressionModel

        return RegressionModel.from_dict(model)
    raise ValueError(f"the kind {kind!r} is unknown")
